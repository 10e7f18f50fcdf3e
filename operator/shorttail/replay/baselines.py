"""Other autoscalers, as their published control laws at one-minute steps.

Each sees true demand, which a real one has to infer from a metric. Each is run at every setting,
so that the best can be picked with hindsight, which no user could do.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime

import numpy as np

from shorttail.forecast import Floats
from shorttail.replay.fleet import Fleet, Orders

TARGETS = np.arange(20, 111, 2)
"""Percent of capacity."""
HOLDS = (1, 3, 5, 10, 30, 60)
"""Minutes for which the highest proposal stands."""
_TOLERANCE = 0.1
_CRON_LEAD_MINUTES = 10


@dataclass(frozen=True)
class Baseline:
    name: str
    settings: list[str]
    orders: Orders
    default: int
    """The column of its usual setting."""


def all_baselines(fleet: Fleet) -> Iterator[Baseline]:
    need = _seen(fleet)
    counts = np.arange(fleet.policy.min_replicas, _bounded(fleet, need.max(keepdims=True))[0] + 1)
    fixed = np.broadcast_to(counts.astype(np.int16), (len(need), len(counts)))
    yield Baseline("Fixed", [f"{count} replicas" for count in counts], fixed, len(counts) - 1)
    # The HPA has no default target. 80% is what `kubectl autoscale` gives it. Unlike KEDA and
    # Knative, it cannot go to zero.
    yield _swept("HPA", _hpa(fleet, need, np.zeros_like(need)).clip(1), target=80, hold=5)
    yield _swept("KEDA with cron", _hpa(fleet, need, _timetable(fleet, need)), target=80, hold=5)
    yield _swept("Knative", _knative(fleet, need), target=70, hold=1)


def _swept(name: str, orders: Orders, target: int, hold: int) -> Baseline:
    grid = [(t, h) for h in HOLDS for t in TARGETS.tolist()]
    settings = [f"target {t}%, " + (f"{h}m delay" if h > 1 else "no delay") for t, h in grid]
    return Baseline(name, settings, orders.reshape(len(orders), -1), grid.index((target, hold)))


def _seen(fleet: Fleet) -> Floats:
    """Replicas' worth of work in the minute before each, held across gaps."""
    rates = np.concatenate([[0], fleet.trace.rates[:-1]])
    latest = np.maximum.accumulate(np.where(np.isnan(rates), 0, np.arange(len(rates))))
    need: Floats = rates[latest] / fleet.capacity
    return need


def _bounded(fleet: Fleet, replicas: Floats) -> Orders:
    return (
        np.ceil(replicas)
        .clip(fleet.policy.min_replicas, fleet.policy.max_replicas)
        .astype(np.int16)
    )


def _hpa(fleet: Fleet, need: Floats, cron: Floats) -> Orders:
    """KEDA is an HPA that takes the larger of its triggers."""
    exact = 100 * np.maximum(need, cron)[:, None] / TARGETS
    proposals = _bounded(fleet, exact)
    orders = np.empty((len(need), len(HOLDS), len(TARGETS)), dtype=np.int16)
    current = np.tile(proposals[0], (len(HOLDS), 1))
    # The last hour's proposals. Each setting forgets its own after its delay.
    recent = np.zeros((HOLDS[-1], *current.shape), dtype=np.int16)
    settings, holds = np.arange(len(HOLDS)), np.array(HOLDS)
    for minute in range(len(need)):
        close = abs(exact[minute] - current) <= _TOLERANCE * current
        proposal = np.where(close, current, proposals[minute])
        recent[minute % holds, settings] = proposal
        current = orders[minute] = np.maximum(proposal, np.minimum(current, recent.max(0)))
    return orders


def _timetable(fleet: Fleet, need: Floats) -> Floats:
    """A cron trigger for every hour of working days and of weekends, from the learning period."""
    zone = fleet.policy.schedule.zone
    times = (datetime.fromtimestamp(60 * minute, zone) for minute in fleet.trace.minutes.tolist())
    slots = np.array([time.hour + 24 * (time.weekday() >= 5) for time in times])
    known_slots, known_need = slots[: fleet.learning_minutes], need[: fleet.learning_minutes]
    usual = np.zeros(48)
    for slot in set(known_slots.tolist()):
        usual[slot] = np.median(known_need[known_slots == slot])
    ahead = np.arange(len(slots)) + fleet.cold_start_minutes + _CRON_LEAD_MINUTES
    timetable: Floats = np.maximum(usual[slots], usual[slots.take(ahead, mode="clip")])
    return timetable


def _knative(fleet: Fleet, need: Floats) -> Orders:
    """Its panic mode and rate limits act within seconds, so at this step only the delay shows."""
    proposals = _bounded(fleet, 100 * need[:, None] / TARGETS)
    held, orders = proposals.copy(), []
    for ago in range(1, HOLDS[-1] + 1):
        if ago in HOLDS:
            orders.append(held.copy())
        np.maximum(held[ago:], proposals[:-ago], out=held[ago:])
    return np.stack(orders, axis=1)
