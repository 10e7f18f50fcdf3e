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
DRAINING_UTILISATION = 0.8
"""Every request is late until a queue has gone, so a pool with one is left more slack."""
FALLBACK = "/fallback"
"""Outlets share a key space with pools, whose names have no slash."""


@dataclass(frozen=True, slots=True)
class Outlet:
    """A peer, or the fallback's pools as one."""

    name: str
    priority: int
    room: float
    """The share that it can take with slack to spare."""
    most: float
    in_use: bool = False
    usable: bool = True
    reachable: bool = True
    """If so, a person may pin traffic to it, whatever its figures say."""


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
    outlets: Sequence[Outlet] = ()
    slow_retrieval: Collection[str] = ()
    """The pools whose limit sends nothing to the fallback."""

    @property
    def share_per_replica(self) -> float:
        return self.capacity / self.demand if self.demand else 100.0

    @property
    def eligible(self) -> list[Pool]:
        return [pool for pool in self.pools if pool.name in self.home]

    def room(self, pool: Pool, replicas: float) -> float:
        return min(self.limits.get(pool.name, 1.0), replicas * self.share_per_replica)

    def overflow(self, *, slack: bool) -> float:
        """The share that no primary pool has room for, here or at a peer."""
        room = sum(outlet.room for outlet in self.outlets if outlet.name != FALLBACK)
        for pool in self.pools:
            limit = 1.0 if pool.name in self.slow_retrieval else self.limits.get(pool.name, 1.0)
            room += min(limit, pool.serving * _use(pool, slack) * self.share_per_replica)
        return max(0.0, 1 - room)


def _use(pool: Pool, slack: bool) -> float:
    if not slack:
        return 1.0
    return DRAINING_UTILISATION if pool.load.standing_queue else TARGET_UTILISATION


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
    serving = [p for p in supply.pools if p.serving]
    pools = (
        [p for p in serving if p.max_replicas] or serving or [p for p in supply.pools if p.ready]
    )
    shares = dict.fromkeys([p.name for p in supply.pools] + [o.name for o in supply.outlets], 0.0)
    usable = {outlet.name: max(0.01, outlet.most) for outlet in supply.outlets if outlet.usable}
    if usable and not any(pool.serving for pool in pools):
        for outlet in sorted(supply.outlets, key=lambda o: (o.name == FALLBACK, o.priority)):
            shares[outlet.name] = min(outlet.most, 1 - sum(shares.values()))
        # A cap limits what is given up for speed. It is no reason to fail the rest.
        _overflow(shares, {FALLBACK: 1} if FALLBACK in usable else usable)
        return in_proportion(shares)
    if not pools:
        return None
    size = {pool.name: pool.serving or pool.ready for pool in pools}
    # Among equals, follow what a pool is going to keep, so that traffic leaves before replicas do.
    keeps = {name: max(1, min(count, supply.home.get(name, count))) for name, count in size.items()}
    staying = [pool for pool in pools if pool.name in supply.home]
    leaving = [pool for pool in pools if pool.name not in supply.home]

    shares |= _sent_away(supply, staying)
    for group, slack in ((staying, True), (staying, False), (leaving, False)):
        room = {pool.name: supply.room(pool, size[pool.name] * _use(pool, slack)) for pool in group}
        if group is staying:
            _take_callers(shares, supply, room)
        _fill(shares, group, room, keeps)
    # Nobody has room: a slow answer from a cut pool beats overloading the healthy ones.
    full = {name: count * supply.share_per_replica for name, count in size.items()}
    _fill(shares, [pool for pool in pools if pool.name not in supply.slow], full, size)
    _fill(shares, pools, full, size)
    _overflow(shares, size)
    return in_proportion(shares)


def _sent_away(supply: Supply, staying: Sequence[Pool]) -> Shares:
    """An outlet opens when the pools ahead of it are full, and then leaves them some slack."""
    away: Shares = {}
    peers = (outlet for outlet in supply.outlets if outlet.name != FALLBACK)
    for peer in sorted(peers, key=lambda outlet: outlet.priority):
        ahead = [pool for pool in staying if pool.priority <= peer.priority]
        beyond_full, beyond_slack = (
            1 - sum(away.values()) - sum(supply.room(p, p.serving * _use(p, slack)) for p in ahead)
            for slack in (False, True)
        )
        if peer.in_use or beyond_full > 1e-9:
            away[peer.name] = max(0.0, min(peer.room, beyond_slack))
    for small in (outlet for outlet in supply.outlets if outlet.name == FALLBACK):
        beyond_full, beyond_slack = supply.overflow(slack=False), supply.overflow(slack=True)
        if small.in_use or beyond_full > 1e-9:
            wanted = max(min(small.room, beyond_slack), min(small.most, beyond_full))
            away[FALLBACK] = max(0.0, min(wanted, 1 - sum(away.values())))
    return away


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


def steady(supply: Supply, old: Weights, new: Weights, windows: float, at_home: bool) -> Weights:
    """Keep the old weights through noise in demand, for as long as they are safe.

    `windows` is how many load windows they have stood. The smaller a change, the longer it waits.
    """
    if sum(old.values()) != 100:
        return new
    change = max(abs(new[name] - old[name]) for name in new)
    if any(
        old[outlet.name] > max(new[outlet.name], round(100 * outlet.most))
        for outlet in supply.outlets
    ):
        return new
    for pool in supply.pools:
        if old[pool.name] <= new[pool.name]:
            continue
        limit = round(100 * supply.limits.get(pool.name, 1.0))
        if not (pool.serving and pool.max_replicas) or new[pool.name] <= limit < old[pool.name]:
            return new
        overloaded = old[pool.name] > 100 * pool.serving * supply.share_per_replica
        if change >= DEADBAND_PERCENT and (overloaded or pool.name not in supply.home):
            return new
    wait = 1 if at_home or change >= 4 * DEADBAND_PERCENT else 4
    return new if windows >= wait and (at_home or change >= 2 * DEADBAND_PERCENT) else old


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


def _overflow(shares: Shares, sizes: Mapping[str, float]) -> None:
    left, size = 1 - sum(shares.values()), sum(sizes.values())
    if left > 1e-9 and size:
        for name, count in sizes.items():
            shares[name] += left * count / size
