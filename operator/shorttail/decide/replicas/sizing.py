"""How many replicas a group needs in total."""

import math
from dataclasses import dataclass, replace

from shorttail.api.conditions import Reason
from shorttail.decide.assess import capacity, coldstart
from shorttail.decide.assess.assessment import Assessment
from shorttail.decide.assess.demand import poisson_stddev
from shorttail.decide.inputs import eligible
from shorttail.decide.policy import Policy
from shorttail.decide.replicas import backlog
from shorttail.decide.replicas.windows import Opening
from shorttail.decide.state import GroupState
from shorttail.decide.traffic.breaker import Breakers
from shorttail.decide.tuning import Tuning
from shorttail.forecast.config import ForecastConfig


@dataclass(frozen=True, slots=True)
class Sizing:
    """The largest of minimum, scheduled window, forecast, demand and queue, within the maximum."""

    demand_rps: float
    planned_rps: float
    """What to have ready: demand or the forecast, with headroom."""
    minimum: int
    window: Opening | None
    for_forecast: int | None
    for_demand: int
    for_queue: int
    maximum: int
    unrounded: float
    """The replicas that the load needs, as a fraction. Another variant rounds it differently."""

    def for_present_traffic(self) -> "Sizing":
        unrounded = min(self.unrounded, self.for_demand)
        return replace(self, for_forecast=None, for_queue=0, unrounded=unrounded)

    def for_minimum(self) -> "Sizing":
        return replace(self.for_present_traffic(), window=None, for_demand=0, unrounded=0)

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


def size(group: Assessment, demand_rps: float, breakers: Breakers, now: float) -> Sizing:
    policy, forecast, pools = group.policy, group.observed.forecast, group.observed.pools
    tuning, before = policy.tuning, group.before.load_replicas or 0
    live_rps, for_forecast = _without_noise(group, demand_rps), None
    planned_rps = live_rps / tuning.target_utilisation
    if (capacity_rps := group.capacity_rps) is None:
        for_demand = _without_capacity(group, demand_rps)
    elif forecast is None:
        for_demand = replicas_for(tuning, planned_rps, capacity_rps, before)
    else:
        for_demand = replicas_for(tuning, live_rps, capacity_rps)
        ahead_rps = forecast.rate if forecast.expected > tuning.silent_forecast_rps else 0
        planned_rps = max(live_rps, ahead_rps)
        for_forecast = replicas_for(tuning, planned_rps, capacity_rps, before)
    if policy.holds and any(pool.load.held or pool.load.overflowed for pool in pools):
        for_demand = max(1, for_demand)
    # A queue passes, so it is no reason to tell anyone to raise a maximum.
    allowed = min(policy.max_replicas, sum(pool.max_replicas for pool in eligible(pools)))
    for_queue = min(allowed, backlog.replicas(group, demand_rps, breakers, now))
    unrounded = planned_rps / capacity_rps if capacity_rps else 0
    return Sizing(
        demand_rps=demand_rps,
        planned_rps=max(live_rps, forecast.rate) if forecast else planned_rps,
        minimum=policy.min_replicas,
        window=policy.schedule.due(now, group.lead_seconds),
        for_forecast=for_forecast,
        for_demand=for_demand,
        for_queue=for_queue,
        maximum=policy.max_replicas,
        unrounded=max(unrounded or for_demand, for_queue if for_queue > for_demand else 0),
    )


def replicas_for(tuning: Tuning, rps: float, capacity_rps: float, before: int = 0) -> int:
    """Enough for the rate. Of `before` replicas, one goes only if the rest have room to spare."""
    need = round(rps / capacity_rps, 9)  # Or else exactly three replicas' worth may come to four.
    kept = min(before, math.ceil(need + tuning.release_band_replicas)) if need else 0
    return max(math.ceil(need), kept)


def forecast_config(policy: Policy, state: GroupState) -> ForecastConfig | None:
    """What to ask the forecaster for. None if the spec turns the forecast off."""
    if policy.shortfall is None:
        return None
    cold_start = coldstart.longest_seconds(policy, state.cold_starts)
    capacity_rps = capacity.known_rps(policy, state.learned)
    return ForecastConfig(policy.schedule.zone, cold_start, policy.shortfall, capacity_rps)


def _without_noise(group: Assessment, demand_rps: float) -> float:
    """Ignores a rise in demand that is within sampling noise. The headroom covers that.

    A replica that was ordered for noise would be cancelled before it had loaded.
    """
    policy, has_forecast = group.policy, group.observed.forecast is not None
    room = (group.before.load_replicas or 0) * (group.capacity_rps or 0)
    full = room if has_forecast else room * policy.tuning.target_utilisation
    doubt = poisson_stddev(room, policy.load_window_seconds)
    # Only a forecast would notice demand that stays just beyond capacity.
    believed_from = full + doubt if has_forecast else min(full + doubt, room)
    return min(demand_rps, full) if demand_rps < believed_from else demand_rps


def _without_capacity(assessed: Assessment, demand_rps: float) -> int:
    """Until a replica's capacity is known, a group with traffic keeps what it has."""
    group, pools = assessed.observed, assessed.observed.pools
    # A standby region's minimum is not there for the load.
    first = min((pool.rank for pool in eligible(pools)), default=(0, 0))
    standby = sum(min(p.replicas, p.min_replicas) for p in pools if p.rank > first)
    ordered = sum(each.own_replicas for each in assessed.pools.values()) - standby
    ready = max(0, sum(pool.ready for pool in pools) - standby)
    in_flight = sum(pool.load.running + pool.load.waiting for pool in pools)
    if group.blind or not (demand_rps or in_flight):
        return 0
    if any(pool.load.arriving is not None for pool in pools):
        return ordered
    # An engine that counts no requests has only its queue and its slots to show its load.
    if any(pool.load.standing_queue and not pool.stalled for pool in pools):
        return max(ordered, ready + 1)
    return min(ordered, math.ceil(group.policy.tuning.replicas_per_request_in_flight * in_flight))
