"""Shares of traffic: the pools are filled in order of priority, each up to what it can serve."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from shorttail.api.conditions import Diagnosis
from shorttail.decide.inputs import Pool, tiers
from shorttail.decide.replicas.placement import Placement
from shorttail.decide.state import FALLBACK_TARGET, Weights
from shorttail.decide.tuning import Tuning

Shares = dict[str, float]
"""Fractions of the traffic, by pool or overflow target."""


@dataclass(frozen=True, slots=True)
class OverflowTarget:
    """Where traffic goes that the primary's pools have no room for: a peer, or the fallback."""

    name: str
    priority: int
    soft_limit: float
    """The share that it can take with slack to spare."""
    hard_limit: float
    """The share that it can take when it is full."""
    in_use: bool = False
    usable: bool = True
    reachable: bool = True
    """If so, a person may pin traffic to it, whatever its figures say."""


@dataclass(frozen=True, slots=True)
class Supply:
    """What a group's pools can take."""

    tuning: Tuning
    placement: Placement
    demand_rps: float
    capacity_rps: Mapping[str, float]
    """For one replica of each pool."""
    limits: Mapping[str, float] = field(default_factory=dict)
    """The shares that breakers allow."""
    needs_cover: Collection[str] = ()
    """Limited pools that other pools should warm up to replace."""
    slow_retrieval: Collection[str] = ()
    """Limited pools whose traffic moves only to replicas that are there already."""
    targets: Sequence[OverflowTarget] = ()

    @property
    def pools(self) -> Sequence[Pool]:
        return self.placement.pools

    def share_served(self, pool: Pool, replicas: float) -> float:
        """The share of demand that so many of the pool's replicas can serve."""
        each = self.capacity_rps[pool.name] / self.demand_rps if self.demand_rps else 100.0
        return replicas * each

    def by_capacity(self, replicas: Mapping[str, int]) -> dict[str, float]:
        """Pools' sizes, by which equals share the load."""
        return {name: count * self.placement.worth[name] for name, count in replicas.items()}

    def room(self, pool: Pool, replicas: float) -> float:
        return min(self.limits.get(pool.name, 1.0), self.share_served(pool, replicas))

    def utilisation(self, pool: Pool, *, slack: bool) -> float:
        if not slack:
            return 1.0
        draining = self.placement.group.pools[pool.name].diagnosis is Diagnosis.OVERLOADED
        return self.tuning.draining_utilisation if draining else self.tuning.target_utilisation

    def excess(self, *, slack: bool) -> float:
        """The share that no pool has room for, here or at a peer."""
        room = sum(target.soft_limit for target in self.targets if target.name != FALLBACK_TARGET)
        for pool in self.pools:
            # A smaller model would not mend slow retrieval, so that limit sends it nothing.
            limit = 1.0 if pool.name in self.slow_retrieval else self.limits.get(pool.name, 1.0)
            room += min(
                limit, self.share_served(pool, pool.serving * self.utilisation(pool, slack=slack))
            )
        return max(0.0, 1 - room)


def when_healthy(supply: Supply) -> Weights:
    """Where traffic goes once every replica is ready and no breaker is open."""
    baseline, pools = supply.placement.baseline_replicas, supply.placement.eligible
    shares = dict.fromkeys((pool.name for pool in supply.pools), 0.0)
    room = {pool.name: supply.share_served(pool, baseline[pool.name]) for pool in pools}
    _give_callers(shares, supply, room)
    _fill(shares, pools, room, sizes := supply.by_capacity(baseline))
    _spread_rest(shares, sizes)
    return in_proportion(shares) if any(baseline.values()) else {}


def for_now(supply: Supply) -> Weights | None:
    """Where traffic goes now, or None when nothing can take any."""
    shares = dict.fromkeys([p.name for p in supply.pools] + [t.name for t in supply.targets], 0.0)
    serving = [pool for pool in supply.pools if pool.serving]
    if not serving and any(target.usable for target in supply.targets):
        return _all_to_targets(shares, supply)
    pools = (
        [p for p in serving if p.max_replicas] or serving or [p for p in supply.pools if p.ready]
    )
    if not pools:
        return None
    baseline = supply.placement.baseline_replicas
    size = {pool.name: pool.serving or pool.ready for pool in pools}
    # Among equals, follow what a pool is going to keep, so that traffic leaves before replicas do.
    keeps = {name: max(1, min(count, baseline.get(name, count))) for name, count in size.items()}
    staying = [pool for pool in pools if pool.name in baseline]
    leaving = [pool for pool in pools if pool.name not in baseline]

    shares |= _to_targets(supply, staying)
    for some, slack in ((staying, True), (staying, False), (leaving, False)):
        room = {
            p.name: supply.room(p, size[p.name] * supply.utilisation(p, slack=slack)) for p in some
        }
        if some is staying:
            _give_callers(shares, supply, room)
        for tier in tiers(some):
            # A pool that is going to keep nothing gets only what its equals have no room for.
            for part in ([pool for pool in tier if baseline.get(pool.name)], tier):
                _fill(shares, part, room, supply.by_capacity(keeps))
    # Nothing has room. A slow answer from a limited pool beats overloading the healthy ones.
    full = {pool.name: supply.share_served(pool, size[pool.name]) for pool in pools}
    slow, sizes = {*supply.needs_cover, *supply.slow_retrieval}, supply.by_capacity(size)
    _fill(shares, [pool for pool in pools if pool.name not in slow], full, sizes)
    _fill(shares, pools, full, sizes)
    _spread_rest(shares, sizes)
    return in_proportion(shares)


def after_cover(supply: Supply, stuck: Mapping[str, int]) -> Shares:
    """Where traffic should go once other pools have warmed up to cover for those in trouble.

    `stuck` has the replicas of the pools that cannot get more.
    """
    pools, utilisation = supply.placement.eligible, supply.tuning.target_utilisation
    shares = dict.fromkeys((pool.name for pool in supply.pools), 0.0)
    room = {
        p.name: supply.share_served(p, stuck.get(p.name, p.max_replicas) * utilisation)
        for p in pools
    }
    room |= {
        name: min(supply.limits[name], room[name]) for name in room if name in supply.needs_cover
    }
    room = {name: min(1.0, share) for name, share in room.items()}
    sizes = {name: max(1, count) for name, count in supply.placement.baseline_replicas.items()}
    _give_callers(shares, supply, room)
    _fill(shares, pools, room, supply.by_capacity(sizes))
    return shares


def in_proportion(parts: Mapping[str, float], whole: int = 100) -> Weights:
    """Whole numbers that add up to `whole`, by largest remainder."""
    total = sum(parts.values())
    exact = {name: part * whole / total for name, part in parts.items()}
    weights = {name: math.floor(share + Tuning.ROUNDING_EPSILON) for name, share in exact.items()}
    behind = sorted(exact, key=lambda name: weights[name] - exact[name])
    for name in behind[: whole - sum(weights.values())]:
        weights[name] += 1
    return weights


def _to_targets(supply: Supply, staying: Sequence[Pool]) -> Shares:
    """A target opens when the pools ahead of it are full, and then leaves those some slack."""
    sent: Shares = {}
    peers = (target for target in supply.targets if target.name != FALLBACK_TARGET)
    for peer in sorted(peers, key=lambda target: target.priority):
        ahead = [pool for pool in staying if pool.priority <= peer.priority]
        beyond_full, beyond_slack = (
            1
            - sum(sent.values())
            - sum(supply.room(p, p.serving * supply.utilisation(p, slack=slack)) for p in ahead)
            for slack in (False, True)
        )
        if peer.in_use or beyond_full > Tuning.EPSILON:
            sent[peer.name] = max(0.0, min(peer.soft_limit, beyond_slack))
    for fallback in (target for target in supply.targets if target.name == FALLBACK_TARGET):
        beyond_full, beyond_slack = supply.excess(slack=False), supply.excess(slack=True)
        if fallback.in_use or beyond_full > Tuning.EPSILON:
            wanted = max(
                min(fallback.soft_limit, beyond_slack), min(fallback.hard_limit, beyond_full)
            )
            sent[FALLBACK_TARGET] = max(0.0, min(wanted, 1 - sum(sent.values())))
    return sent


def _all_to_targets(shares: Shares, supply: Supply) -> Weights:
    """With no pool serving here, the targets' caps are passed rather than fail requests."""
    for target in sorted(supply.targets, key=lambda t: (t.name == FALLBACK_TARGET, t.priority)):
        shares[target.name] = min(target.hard_limit, 1 - sum(shares.values()))
    least = supply.tuning.least_probe_share
    usable = {t.name: max(least, t.hard_limit) for t in supply.targets if t.usable}
    _spread_rest(shares, {FALLBACK_TARGET: 1} if FALLBACK_TARGET in usable else usable)
    return in_proportion(shares)


def _give_callers(shares: Shares, supply: Supply, room: Mapping[str, float]) -> None:
    """A pool takes the traffic that names its region before any other."""
    for name, share in supply.placement.callers.items():
        left = max(0.0, 1 - sum(shares.values()))
        shares[name] += max(0.0, min(min(share, room.get(name, 0)) - shares[name], left))


def _fill(
    shares: Shares, pools: Sequence[Pool], room: Mapping[str, float], sizes: Mapping[str, float]
) -> None:
    """Gives the traffic that is left to each tier in turn, and within a tier by size."""
    for tier in tiers(pools):
        names = [p.name for p in tier if sizes[p.name] and room[p.name] > shares[p.name]]
        names.sort(key=lambda name: (room[name] - shares[name]) / sizes[name])
        size = sum(sizes[name] for name in names)
        for name in names:
            left = max(0.0, 1 - sum(shares.values()))
            shares[name] += min(room[name] - shares[name], left * sizes[name] / size)
            size -= sizes[name]


def _spread_rest(shares: Shares, sizes: Mapping[str, float]) -> None:
    left, size = 1 - sum(shares.values()), sum(sizes.values())
    if left > Tuning.EPSILON and size:
        for name, count in sizes.items():
            shares[name] += left * count / size
