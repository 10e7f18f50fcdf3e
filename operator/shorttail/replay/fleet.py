"""A simulated fleet, a minute at a time.

A replica is paid for from the minute in which it is ordered, and serves one cold start later. The
newest are the first to go. Every request of a minute with more demand than capacity is late.
"""

import math
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from shorttail.api.conditions import Problem, Reason
from shorttail.decide.histogram import Samples
from shorttail.decide.inputs import Group, Load, Pool, Role, Snapshot
from shorttail.decide.loop import decide
from shorttail.decide.policy import Policy
from shorttail.decide.replicas.sizing import forecast_config
from shorttail.decide.state import ColdStarts, GroupState, State
from shorttail.forecast import DAY, Floats
from shorttail.forecast.forecaster import Forecaster
from shorttail.forecast.risk import Risk
from shorttail.replay.trace import Trace

Orders = NDArray[np.int16]
"""Replicas ordered at the start of each minute. With two axes, a column for each setting."""

_SETTINGS_AT_ONCE = 300
"""Scoring takes eleven bytes a minute for each: 1.5 GB for a thousand settings over 100 days."""
_GAP = Problem(Reason.NOT_SCRAPED, "The trace has no figure for this minute.")


@dataclass(frozen=True)
class Fleet:
    trace: Trace
    policy: Policy
    capacity: float
    cold_start_seconds: float
    learning_minutes: int
    """The start of the trace, which every policy may learn from and none is scored on."""

    @property
    def scored_minutes(self) -> int:
        return len(self.trace.rates) - self.learning_minutes

    @property
    def cold_start_minutes(self) -> int:
        return math.ceil(self.cold_start_seconds / 60)

    def ready(self, orders: Orders) -> Orders:
        ready = orders.copy()
        for ago in range(1, self.cold_start_minutes + 1):
            np.minimum(ready[ago:], orders[:-ago], out=ready[ago:])
        return ready

    def late_share(self, orders: Orders) -> Floats:
        if orders.ndim == 2 and orders.shape[1] > _SETTINGS_AT_ONCE:
            halves = np.array_split(orders, 2, axis=1)
            return np.concatenate([self.late_share(half) for half in halves])
        demand = np.nan_to_num(self.trace.rates[self.learning_minutes :])
        needed = np.ceil(demand / self.capacity - 1e-9)
        short = needed > self.ready(orders)[self.learning_minutes :].T
        shares: Floats = short @ demand / (demand.sum() or 1)
        return shares

    def mean_replicas(self, orders: Orders) -> Floats:
        means: Floats = orders[self.learning_minutes :].mean(axis=0)
        return means

    def starts_per_day(self, orders: Orders) -> float:
        return float(np.diff(orders[self.learning_minutes :]).clip(0).mean() * DAY)


class Wish(NamedTuple):
    """What a model with no limit on its GPUs decides at the start of a minute."""

    replicas: int
    for_demand: int
    """The replicas for live demand, or for a window or the minimum if that is more."""
    risk: Risk | None


def run_shorttail(fleet: Fleet) -> Orders:
    return np.array([wish.replicas for wish in wishes(fleet)], dtype=np.int16)


def wishes(fleet: Fleet) -> Iterator[Wish]:
    """Each minute is decided by the operator's own code, from earlier minutes alone."""
    policy, minutes, rates = fleet.policy, fleet.trace.minutes, fleet.trace.rates
    known = GroupState(cold_starts=ColdStarts((fleet.cold_start_seconds,)))
    state, config = State({Role.PRIMARY: known}), forecast_config(policy, known)
    forecaster = Forecaster(config) if config else None
    evidence = (Samples(),) * len(policy.objectives)
    loading = deque([policy.min_replicas], maxlen=fleet.cold_start_minutes + 1)

    last_rate = math.nan
    for at, (minute, rate) in enumerate(zip(minutes.tolist(), rates.tolist(), strict=True)):
        gap = math.isnan(last_rate)
        pool = Pool(
            "replay",
            replicas=loading[-1],
            ready=min(loading),
            blind=_GAP if gap else None,
            load=Load() if gap else Load(arriving=last_rate),
            evidence=evidence,
        )
        forecast = forecaster.forecast(60 * minute) if forecaster else None
        group = Group(policy, (pool,), forecast=forecast)
        plan = decide(Snapshot((group,), evidence), state, 60 * minute)
        state, sizing, last_rate = plan.state, plan.primary.sizing, rate
        loading.append(plan.primary.replicas)
        yield Wish(
            plan.primary.replicas,
            plan.primary.replicas if gap else max(sizing.for_demand, sizing.floor),
            forecaster.risk(60 * minute, fleet.capacity) if forecaster else None,
        )
        if forecaster and not math.isnan(rate):
            forecaster.observe(minutes[at : at + 1], rates[at : at + 1])
