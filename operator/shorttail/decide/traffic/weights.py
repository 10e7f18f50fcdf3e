"""A group's weights: its shares of traffic after pins, damping and probes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from shorttail.decide.assess.assessment import Assessment
from shorttail.decide.inputs import preferred
from shorttail.decide.replicas.placement import Placement
from shorttail.decide.state import State, Weights
from shorttail.decide.traffic import shares
from shorttail.decide.traffic.breaker import Breakers, limited_pools
from shorttail.decide.traffic.shares import OverflowTarget, Supply


@dataclass(frozen=True, slots=True)
class Routing:
    supply: Supply
    weights: Weights | None
    """None when there is no route, or nothing could take any traffic."""
    usual: Weights
    """The weights for when nothing is wrong. Status reports any others as a shift."""


def route(
    group: Assessment,
    placement: Placement,
    demand_rps: float,
    breakers: Breakers,
    targets: Sequence[OverflowTarget],
    state: State,
    now: float,
) -> Routing:
    capacities = {name: each.capacity_rps for name, each in group.pools.items()}
    own = {name: breakers[name] for name in group.pools if name in breakers}
    limits = {name: breaker.limit for name, breaker in own.items() if breaker.is_limiting}
    slow = limited_pools(group, breakers)
    supply = Supply(group.policy.tuning, placement, demand_rps, capacities, limits, *slow, targets)
    if not group.policy.routed:
        return Routing(supply, None, {})
    usual = shares.when_healthy(
        replace(supply, placement=placement.ignoring_shortage_in(*group.pools))
    )
    if not (weights := shares.for_now(supply)):
        return Routing(supply, _waking(group, supply), usual)
    if pinned := _pinned(group, supply, weights):
        return Routing(supply, pinned, usual)
    urgent = any(breaker.since == now for breaker in own.values())
    urgent |= any(each.callers != each.before.callers for each in group.pools.values())
    old = {n: state.overflow_weights.get(n) or group.before.of(n).weight or 0 for n in weights}
    age = (now - group.before.weights_since) / group.policy.load_window_seconds
    if (
        not urgent
        and _are_safe(supply, old, weights)
        and not _is_due(supply, old, weights, usual, age)
    ):
        weights = old
    return Routing(supply, _with_probes(group, supply, weights), usual)


def _waking(group: Assessment, supply: Supply) -> Weights | None:
    """With no replica ready, a front door can hold requests for the first pool while it starts."""
    if not (group.policy.holds and (first := preferred(supply.pools))):
        return None
    names = [pool.name for pool in supply.pools] + [target.name for target in supply.targets]
    return dict.fromkeys(names, 0) | {first[0].name: 100}


def _pinned(group: Assessment, supply: Supply, weights: Weights) -> Weights | None:
    """An annotation's weights hold against load and breaches, but send nothing to a dead end."""
    able = {p.name for p in supply.pools if p.ready} | {
        t.name for t in supply.targets if t.reachable
    }
    pinned = {name: group.policy.pinned_weights.get(name, 0) * (name in able) for name in weights}
    return shares.in_proportion(pinned) if any(pinned.values()) else None


def _are_safe(supply: Supply, old: Weights, new: Weights) -> bool:
    """Whether the old weights may stand: they pass no limit, and overload no pool by much."""
    if sum(old.values()) != 100:
        return False
    if any(old[t.name] > max(new[t.name], round(100 * t.hard_limit)) for t in supply.targets):
        return False
    matters = _change(old, new) >= supply.tuning.deadband_percent
    for pool in (pool for pool in supply.pools if old[pool.name] > new[pool.name]):
        limit = round(100 * supply.limits.get(pool.name, 1.0))
        if not (pool.serving and pool.max_replicas) or new[pool.name] <= limit < old[pool.name]:
            return False
        too_much = old[pool.name] > supply.share_served(pool, 100 * pool.serving)
        if matters and (too_much or pool.name not in supply.placement.baseline_replicas):
            return False
    return True


def _is_due(supply: Supply, old: Weights, new: Weights, usual: Weights, age: float) -> bool:
    """The smaller a change, the longer it waits. `age` is the old weights', in load windows."""
    tuning, change = supply.tuning, _change(old, new)
    back_to_usual = all(weight == usual.get(name, 0) for name, weight in new.items())
    if back_to_usual or change >= tuning.large_change_percent:
        return age >= 1
    return change >= tuning.small_change_percent and age >= tuning.small_change_load_windows


def _change(old: Weights, new: Weights) -> int:
    return max(abs(new[name] - old[name]) for name in new)


def _with_probes(group: Assessment, supply: Supply, weights: Weights) -> Weights:
    """Adds a trickle of traffic for each place that can be judged only by trying it."""
    tuning, pools = supply.tuning, supply.placement.eligible
    least = {
        pool.name: tuning.stalled_probe_percent
        for pool in pools
        if pool.ready and not (pool.serving or pool.load.running or pool.load.waiting)
    }
    if any(each.health.failures_unexplained for each in group.pools.values()):
        rooms = {
            p.name: supply.room(p, p.serving)
            for p in pools
            if p.serving and p.name not in supply.limits and not group.pools[p.name].health.breached
        }
        # A smaller model's answers are worse, so it is tried only if no other pool can be.
        if len(rooms) <= 1:
            rooms |= {target.name: target.soft_limit for target in supply.targets if target.usable}
        least |= {n: min(tuning.comparison_percent, int(100 * room)) for n, room in rooms.items()}
    weights = dict(weights)
    for name, percent in least.items():
        for _ in range(percent - weights[name]):
            weights[max(weights, key=weights.__getitem__)] -= 1
            weights[name] += 1
    return weights
