"""How many replicas the resource needs in total."""

import math
from dataclasses import dataclass

from shorttail.api.conditions import Reason
from shorttail.decide import backlog, capacity, coldstart, placement
from shorttail.decide.demand import chance
from shorttail.decide.memory import Memory
from shorttail.decide.policy import Policy
from shorttail.decide.review import Review
from shorttail.decide.snapshot import Snapshot
from shorttail.decide.windows import Opening
from shorttail.forecast.config import ForecastConfig

TARGET_UTILISATION = 0.9
"""Where there is no forecast to set the headroom."""
RELEASE_BAND = 0.3
"""Replicas' worth of room beyond the need before one is let go."""
_SILENCE = 0.002
"""Requests a second below which a forecast is of no traffic at all."""


@dataclass(frozen=True, slots=True)
class Sizing:
    """The largest of minimum, window, forecast, demand and queue, within the maximum."""

    minimum: int
    window: Opening | None
    for_forecast: int | None
    for_demand: int
    for_queue: int
    maximum: int
    planned_rate: float
    """Requests a second to have ready, headroom included."""

    @property
    def floor(self) -> int:
        return max(self.minimum, self.window.replicas if self.window else 0)

    @property
    def for_load(self) -> int:
        return max(self.for_demand, self.for_queue, self.for_forecast or 0)

    @property
    def wanted(self) -> int:
        return max(self.floor, self.for_load)

    @property
    def total(self) -> int:
        return min(self.wanted, self.maximum)

    @property
    def reason(self) -> Reason:
        if self.for_load > self.floor:
            live = max(self.for_demand, self.for_queue)
            return Reason.DEMAND if live == self.for_load else Reason.FORECAST
        return Reason.WINDOW if self.floor > self.minimum else Reason.MINIMUM


def size(
    policy: Policy, snapshot: Snapshot, seen: Review, before: int, rate: float, now: float
) -> Sizing:
    """`before` is what the load last asked for."""
    forecast, capacity, for_forecast = snapshot.forecast, seen.capacity, None
    live = _less_noise(policy, rate, before * (capacity or 0), has_forecast=forecast is not None)
    if capacity is None:
        for_demand = _without_capacity(snapshot, rate)
    elif forecast is None:
        for_demand = replicas_for(live, capacity * TARGET_UTILISATION, before)
    else:
        for_demand = replicas_for(live, capacity)
        ahead = forecast.rate if forecast.expected > _SILENCE else 0
        for_forecast = replicas_for(max(live, ahead), capacity, before)
    # A queue that passes is no reason to tell anyone to raise a maximum.
    for_queue = min(
        backlog.replicas(policy, snapshot.pools, seen, rate, before, now),
        sum(pool.max_replicas for pool in placement.eligible(snapshot.pools)),
        policy.max_replicas,
    )
    if policy.holds and any(pool.load.held for pool in snapshot.pools):
        for_demand = max(1, for_demand)
    window = policy.schedule.due(now, seen.lead_seconds)
    return Sizing(
        minimum=policy.min_replicas,
        window=window,
        for_forecast=for_forecast,
        for_demand=for_demand,
        for_queue=for_queue,
        maximum=policy.max_replicas,
        planned_rate=max(live, forecast.rate) if forecast else live / TARGET_UTILISATION,
    )


def _less_noise(policy: Policy, rate: float, room: float, *, has_forecast: bool) -> float:
    """Noise is for the headroom to cover. A replica ordered for it is cancelled while it loads."""
    full = room if has_forecast else room * TARGET_UTILISATION
    doubt = chance(room, policy.load_window_seconds)
    # Only a forecast would notice demand that stays just beyond capacity.
    believed_from = full + doubt if has_forecast else min(full + doubt, room)
    return min(rate, full) if rate < believed_from else rate


def replicas_for(rate: float, capacity: float, before: int | None = None) -> int:
    need = round(rate / capacity, 9)  # Or else exactly three replicas' worth may come to four.
    return max(math.ceil(need), min(before or 0, math.ceil(need + RELEASE_BAND) if need else 0))


def _without_capacity(snapshot: Snapshot, rate: float) -> int:
    pools = snapshot.pools
    # A standby region's minimum is not there for the load.
    preferred = min((pool.priority for pool in placement.eligible(pools)), default=0)
    standby = sum(min(p.replicas, p.min_replicas) for p in pools if p.priority > preferred)
    ordered = sum(pool.replicas for pool in pools) - standby
    ready = max(0, sum(pool.ready for pool in pools) - standby)
    in_flight = sum(pool.load.running + pool.load.waiting for pool in pools)
    if snapshot.blind or not (rate or in_flight):
        return 0
    if any(pool.load.arriving is not None for pool in pools):
        return ordered
    # An engine that counts no requests has only its queue and its slots to show its load.
    if any(pool.load.standing_queue and not pool.stalled for pool in pools):
        return max(ordered, ready + 1)
    return min(ordered, math.ceil(2 * in_flight))


def forecast_config(policy: Policy, memory: Memory) -> ForecastConfig | None:
    if policy.shortfall is None:
        return None
    cold_start = coldstart.longest_seconds(memory.cold_starts)
    per_replica = capacity.figure(policy, memory.learned)
    return ForecastConfig(policy.schedule.zone, cold_start, policy.shortfall, per_replica)
