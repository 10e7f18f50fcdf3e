"""From the members' requests to an answer for each pool."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from shorttail.api.conditions import Reason
from shorttail.api.gpubudget import GPUBudgetSpec, Member, Spare
from shorttail.decide.gpus.allocator import Bid, Grants, allocate
from shorttail.decide.gpus.allotment import Answer, Extra, Limit
from shorttail.decide.gpus.nodes import Footprint, NodeRoom, allocate_where_it_fits
from shorttail.decide.tuning import Tuning
from shorttail.reconcile.board import PoolRequest

_MOST_NAMED = 3
_NOWHERE = Footprint("", (), {}, (), refused=False)


@dataclass(frozen=True, slots=True)
class Claimant:
    """One entry of spec.members, and what is known of it."""

    number: int
    namespace: str
    spec: Member
    pools: Mapping[str, PoolRequest] = field(default_factory=dict)
    trouble: Reason | None = None
    last_known_gpus: int = 0
    """What it had when it could last be read, if it cannot be now."""

    @property
    def in_use(self) -> int:
        pools = self.pools.values()
        return self.last_known_gpus + sum(_in_use(pool) + pool.use.lost for pool in pools)


@dataclass(frozen=True, slots=True)
class Division:
    answers: Sequence[Mapping[str, Answer]]
    """For each claimant, by pool."""
    minimums_fit: bool
    in_use: int
    spare: int


def divide(
    tuning: Tuning,
    spec: GPUBudgetSpec,
    claimants: Sequence[Claimant],
    orphans: int,
    nodes: Callable[[], Mapping[str, NodeRoom]],
) -> Division:
    """`orphans` are the GPUs of pods that still drain, of pools that have been deleted."""
    pools = [(each, name, pool) for each in claimants for name, pool in each.pools.items()]
    bids, footprints = [], {}
    for each, name, pool in pools:
        own, *extras = _bids(each, name, pool, spec.gpus)
        bids += [own, *extras]
        footprints[own.name] = pool.use.footprint
        footprints |= {bid.name: _beside(pool, bid) for bid in extras}
    if orphans:
        bids.append(Bid("", 0, 1, 0, orphans, 0, 0, 0, 0, "", 0, None))
        footprints[""] = _NOWHERE
    fixed = sum(each.last_known_gpus for each in claimants) + sum(p.use.lost for *_, p in pools)
    gpus, warm = max(0, spec.gpus - fixed), spec.spare is Spare.WARM
    grants, held_back = allocate_where_it_fits(
        partial(allocate, tuning, gpus, warm_spare=warm), bids, footprints, nodes
    )
    claimed = dict.fromkeys((str(each.number) for each in claimants), 0) | {"": 0}
    for bid in bids:
        needed = min(grants.entitled[bid.name], max(bid.headroom, bid.surge))
        claimed[bid.member] += needed * bid.gpus_per_replica
    result = _Result(claimants, grants, held_back, claimed)
    return Division(
        [{name: result.answer(each, name) for name in each.pools} for each in claimants],
        grants.minimums_fit,
        in_use=orphans + sum(each.in_use for each in claimants),
        spare=max(0, gpus - sum(claimed.values())),
    )


def _name(claimant: Claimant, pool: str, extra: Extra | None = None) -> str:
    return f"{claimant.number}/{pool}/{extra}"


def _in_use(pool: PoolRequest) -> int:
    """A replica counts from when it is ordered until its pod has gone."""
    ordered = pool.claim.replicas + sum(has for has, _ in pool.extras.values())
    return max(ordered * pool.use.per_replica, pool.use.staying) + pool.use.draining


def _bids(claimant: Claimant, name: str, pool: PoolRequest, total: int) -> Iterator[Bid]:
    """The pool's own, and then one for each kind of extra pod."""
    claim, size, cap = pool.claim, pool.use.per_replica, claimant.spec.max_gpus
    untouchable = sum(p.claim.untouchable * p.use.per_replica for p in claimant.pools.values())
    least = sum(p.claim.minimum * p.use.per_replica for p in claimant.pools.values())
    own = Bid(
        _name(claimant, name),
        claimant.spec.priority,
        size,
        claim.replicas,
        gpus_in_use=_in_use(pool) - size * sum(has for has, _ in pool.extras.values()),
        minimum=claim.minimum,
        demand=claim.demand,
        headroom=claim.wanted,
        max_replicas=claim.most,
        member=str(claimant.number),
        max_gpus=max(untouchable, max(total, least, claimant.in_use) if cap is None else cap),
        late_rps=claim.late_rps,
        keeps_spare=claim.keeps_spare,
    )
    yield own
    for extra, (has, wants) in pool.extras.items():
        bare = replace(own, gpus_in_use=0, minimum=0, demand=0, headroom=0, late_rps=None)
        yield replace(
            bare, name=_name(claimant, name, extra), replicas=has, surge=wants, max_replicas=wants
        )


def _beside(pool: PoolRequest, extra: Bid) -> Footprint:
    """Where an extra pod runs is not followed, so giving it up is taken to free no node."""
    return replace(pool.use.footprint, placed=((),) * extra.replicas)


@dataclass(frozen=True, slots=True)
class _Result:
    claimants: Sequence[Claimant]
    grants: Grants
    held_back: set[str]
    claimed: Mapping[str, int]
    """The GPUs that each member is entitled to, without spare ones."""

    def answer(self, claimant: Claimant, name: str) -> Answer:
        entitled, now = self.grants.entitled, self.grants.replicas
        extras = {extra: _name(claimant, name, extra) for extra in claimant.pools[name].extras}
        limit, ahead = self._limit(claimant, name)
        return Answer(
            now[_name(claimant, name)],
            entitled[_name(claimant, name)],
            rationed=any(
                entitled[_name(claimant, each)] < pool.claim.wanted
                for each, pool in claimant.pools.items()
            ),
            limit=limit,
            ahead=_as_seen_by(claimant, ahead),
            granted_extras=frozenset(extra for extra, bid in extras.items() if now[bid]),
            refused_extras=frozenset(extra for extra, bid in extras.items() if not entitled[bid]),
        )

    def _limit(self, claimant: Claimant, name: str) -> tuple[Limit | None, list[Claimant]]:
        pool, bid, cap = claimant.pools[name], _name(claimant, name), claimant.spec.max_gpus
        if self.grants.entitled[bid] >= pool.claim.wanted:
            return Limit.DRAINING if self.grants.replicas[bid] < pool.claim.wanted else None, []
        if cap is not None and self._gpus(claimant) + pool.use.per_replica > cap:
            return Limit.MAX_GPUS, []
        if bid in self.held_back:
            return Limit.NO_NODE, []
        if not self.grants.minimums_fit:
            return Limit.MINIMUMS, []
        others = [each for each in self.claimants if each is not claimant and self._gpus(each)]
        others.sort(key=self._gpus, reverse=True)
        first = [each for each in others if each.spec.priority < claimant.spec.priority]
        return (Limit.PRIORITY, first) if first else (Limit.SHARED, others)

    def _gpus(self, claimant: Claimant) -> int:
        return self.claimed[str(claimant.number)]


def _as_seen_by(claimant: Claimant, others: Sequence[Claimant]) -> tuple[str | None, ...]:
    """A member learns no name from another namespace."""
    near = [each.spec.name for each in others if each.namespace == claimant.namespace]
    named = tuple(dict.fromkeys(near))[:_MOST_NAMED]
    return (*named, None) if len(near) < len(others) else named
