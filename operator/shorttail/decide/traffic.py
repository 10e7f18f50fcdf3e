"""Shares of traffic: fill the pools in order, each up to what it can safely serve."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from shorttail.decide import placement
from shorttail.decide.sizing import TARGET_UTILISATION
from shorttail.decide.snapshot import Pool

Shares = dict[str, float]
Weights = dict[str, int]

DEADBAND_PERCENT = 5


@dataclass(frozen=True, slots=True)
class Supply:
    """What the pools can take."""

    pools: Sequence[Pool]
    home: Mapping[str, int]
    """The replicas of each eligible pool when all is well. Other pools are on their way out."""
    limits: Mapping[str, float]
    slow: Collection[str]
    """The limited pools that more replicas would not mend."""
    demand: float
    capacity: float
    """Requests a second for one replica."""
    callers: Shares = field(default_factory=dict)
    """The traffic that asks for a pool's region, which the pool takes before any other."""

    @property
    def share_per_replica(self) -> float:
        return self.capacity / self.demand if self.demand else 100.0

    @property
    def eligible(self) -> list[Pool]:
        return [pool for pool in self.pools if pool.name in self.home]

    def room(self, pool: Pool, replicas: float) -> float:
        return min(self.limits.get(pool.name, 1.0), replicas * self.share_per_replica)


def usual(supply: Supply) -> Weights:
    """Where traffic goes once every replica is ready and no pool is cut."""
    shares = dict.fromkeys((pool.name for pool in supply.pools), 0.0)
    room = {name: count * supply.share_per_replica for name, count in supply.home.items()}
    _take_callers(shares, supply, room)
    _fill(shares, supply.eligible, room, supply.home)
    _overflow(shares, supply.home)
    return in_proportion(shares) if any(supply.home.values()) else {}


def actual(supply: Supply) -> Weights | None:
    """Where traffic goes now, or None when no pool can take any."""
    pools = [p for p in supply.pools if p.serving] or [p for p in supply.pools if p.ready]
    if not pools:
        return None
    size = {pool.name: pool.serving or pool.ready for pool in pools}
    # Among equals, follow what a pool is going to keep, so that traffic leaves before replicas do.
    keeps = {name: max(1, min(count, supply.home.get(name, count))) for name, count in size.items()}
    staying = [pool for pool in pools if pool.name in supply.home]
    leaving = [pool for pool in pools if pool.name not in supply.home]

    shares = dict.fromkeys((pool.name for pool in supply.pools), 0.0)
    for group, utilisation in ((staying, TARGET_UTILISATION), (staying, 1.0), (leaving, 1.0)):
        room = {pool.name: supply.room(pool, size[pool.name] * utilisation) for pool in group}
        if group is staying:
            _take_callers(shares, supply, room)
        _fill(shares, group, room, keeps)
    # Nobody has room: a slow answer from a cut pool beats overloading the healthy ones.
    full = {name: count * supply.share_per_replica for name, count in size.items()}
    _fill(shares, [pool for pool in pools if pool.name not in supply.slow], full, size)
    _fill(shares, pools, full, size)
    _overflow(shares, size)
    return in_proportion(shares)


def intended(supply: Supply, stuck: Mapping[str, int]) -> Shares:
    """Where traffic should go once other pools have warmed up to cover for those in trouble.

    `stuck` has the replicas of the pools that cannot get more.
    """
    pools = supply.eligible
    shares = dict.fromkeys((pool.name for pool in supply.pools), 0.0)
    most = {pool.name: stuck.get(pool.name, pool.max_replicas) for pool in pools}
    room = {pool.name: supply.room(pool, most[pool.name] * TARGET_UTILISATION) for pool in pools}
    _take_callers(shares, supply, room)
    _fill(shares, pools, room, {name: max(1, count) for name, count in supply.home.items()})
    return shares


def in_proportion(parts: Mapping[str, float], whole: int = 100) -> Weights:
    """Whole numbers that add up to `whole`, by largest remainder."""
    total = sum(parts.values())
    exact = {name: part * whole / total for name, part in parts.items()}
    weights = {name: math.floor(share + 1e-6) for name, share in exact.items()}
    behind = sorted(exact, key=lambda name: weights[name] - exact[name])
    for name in behind[: whole - sum(weights.values())]:
        weights[name] += 1
    return weights


def steady(supply: Supply, old: Weights, new: Weights, settled: bool, at_home: bool) -> Weights:
    """Keep the old weights through noise in demand, for as long as they are safe."""
    if sum(old.values()) != 100:
        return new
    change = max(abs(new[name] - old[name]) for name in new)
    for pool in supply.pools:
        if old[pool.name] <= new[pool.name]:
            continue
        limit = round(100 * supply.limits.get(pool.name, 1.0))
        if not pool.serving or new[pool.name] <= limit < old[pool.name]:
            return new
        overloaded = old[pool.name] > 100 * pool.serving * supply.share_per_replica
        if change >= DEADBAND_PERCENT and (overloaded or pool.name not in supply.home):
            return new
    return new if settled and (at_home or change >= DEADBAND_PERCENT) else old


def _take_callers(shares: Shares, supply: Supply, room: Mapping[str, float]) -> None:
    for name, share in supply.callers.items():
        left = max(0.0, 1 - sum(shares.values()))
        shares[name] += max(0.0, min(min(share, room.get(name, 0)) - shares[name], left))


def _fill(
    shares: Shares, pools: Sequence[Pool], room: Mapping[str, float], sizes: Mapping[str, int]
) -> None:
    """Pour the traffic that is left into each tier in turn, in proportion to size."""
    for tier in placement.tiers(pools):
        names = [p.name for p in tier if sizes[p.name] and room[p.name] > shares[p.name]]
        names.sort(key=lambda name: (room[name] - shares[name]) / sizes[name])
        size = sum(sizes[name] for name in names)
        for name in names:
            left = max(0.0, 1 - sum(shares.values()))
            shares[name] += min(room[name] - shares[name], left * sizes[name] / size)
            size -= sizes[name]


def _overflow(shares: Shares, sizes: Mapping[str, int]) -> None:
    left, size = 1 - sum(shares.values()), sum(sizes.values())
    if left > 1e-9 and size:
        for name, count in sizes.items():
            shares[name] += left * count / size
