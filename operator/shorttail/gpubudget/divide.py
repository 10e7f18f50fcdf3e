"""From the members' requests to an answer for each pool."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

from shorttail.api.gpubudget import GPUBudgetSpec, Spare
from shorttail.decide.gpus.allocator import Grants, allocate
from shorttail.decide.gpus.allotment import Answer, Limit
from shorttail.decide.gpus.nodes import NodeRoom, allocate_where_it_fits
from shorttail.decide.tuning import Tuning
from shorttail.gpubudget.claimants import Claimant

_MOST_NAMED = 3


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
    offers = [offer for each in claimants for offer in each.bids(spec.gpus)]
    bids, footprints = [bid for bid, _ in offers], {bid.name: each for bid, each in offers}
    lost = sum(pool.use.lost for each in claimants for pool in each.pools.values())
    gpus = max(0, spec.gpus - lost - sum(each.unread_gpus for each in claimants))
    doubtful = _doubtful_gpus(gpus, claimants)
    among = partial(
        allocate,
        tuning,
        gpus,
        warm_spare=spec.spare is Spare.WARM,
        doubtful_gpus=doubtful,
        occupied_gpus=orphans + sum(each.foreign_gpus for each in claimants),
    )
    grants, held_back = allocate_where_it_fits(among, bids, footprints, nodes)
    claimed: Counter[str] = Counter()
    for bid in bids:
        needed = min(grants.entitled[bid.name], max(bid.headroom, bid.surge))
        claimed[bid.member] += needed * bid.gpus_per_replica
    result = _Result(claimants, grants, held_back, claimed)
    answers = [{name: result.answer(each, name) for name in each.pools} for each in claimants]
    return Division(
        _with_rations(claimants, answers),
        grants.minimums_fit,
        in_use=orphans + sum(each.in_use for each in claimants),
        spare=max(0, gpus - doubtful - claimed.total()),
    )


def _doubtful_gpus(gpus: int, claimants: Sequence[Claimant]) -> int:
    """While a pod that is needed finds no GPU, only those that pods hold are known to exist."""
    pools = [pool for each in claimants for pool in each.pools.values()]
    starved = any(
        pool.use.finds_no_gpu
        and (pool.extras or pool.use.surges or pool.claim.wanted > len(pool.use.footprint.placed))
        for pool in pools
    )
    return (
        max(0, gpus - sum(pool.use.scheduled - pool.use.lost for pool in pools)) if starved else 0
    )


@dataclass(frozen=True, slots=True)
class _Result:
    claimants: Sequence[Claimant]
    grants: Grants
    held_back: set[str]
    claimed: Mapping[str, int]
    """The GPUs that each member is entitled to, without spare ones."""

    def answer(self, claimant: Claimant, name: str) -> Answer:
        pool, grants = claimant.pools[name], self.grants
        now, entitled = (
            max(0, granted[claimant.bid_name(name)] - int(pool.use.surges))
            for granted in (grants.replicas, grants.entitled)
        )
        limit: Limit | None = Limit.DRAINING if now < pool.claim.wanted else None
        ahead: list[Claimant] = []
        if entitled < pool.claim.wanted:
            limit, ahead = self._limit(claimant, name)
        extras = {extra: claimant.bid_name(name, extra) for extra in pool.extras}
        return Answer(
            now,
            entitled,
            rationed=entitled < pool.claim.wanted,
            limit=limit,
            ahead=_as_seen_by(claimant, ahead),
            granted_extras=frozenset(e for e, bid in extras.items() if grants.replicas[bid]),
            refused_extras=frozenset(e for e, bid in extras.items() if not grants.entitled[bid]),
        )

    def _limit(self, claimant: Claimant, name: str) -> tuple[Limit, list[Claimant]]:
        cap, size = claimant.spec.max_gpus, claimant.pools[name].use.per_replica
        if cap is not None and self._gpus(claimant) + size > cap:
            return Limit.MAX_GPUS, []
        if claimant.bid_name(name) in self.held_back:
            return Limit.NO_NODE, []
        if not self.grants.minimums_fit:
            return Limit.MINIMUMS, []
        others = [
            e for e in self.claimants if _resource(e) != _resource(claimant) and self._gpus(e)
        ]
        others.sort(key=self._gpus, reverse=True)
        first = [each for each in others if each.spec.priority < claimant.spec.priority]
        return (Limit.PRIORITY, first) if first else (Limit.SHARED, others)

    def _gpus(self, claimant: Claimant) -> int:
        return self.claimed[str(claimant.number)]


def _with_rations(
    claimants: Sequence[Claimant], answers: Sequence[Mapping[str, Answer]]
) -> list[dict[str, Answer]]:
    """What one pool is denied must not be ordered in another that would be denied it too."""
    pairs = list(zip(claimants, answers, strict=True))
    short = [(c, a.limit) for c, own in pairs for a in own.values() if a.rationed and a.limit]
    entries = {claimant.number for claimant, _ in short}
    resources = {_resource(claimant) for claimant, limit in short if not limit.is_its_own}
    return [
        {
            name: replace(answer, rationed=each.number in entries or _resource(each) in resources)
            for name, answer in own.items()
        }
        for each, own in pairs
    ]


def _resource(claimant: Claimant) -> tuple[str, str]:
    return claimant.namespace, claimant.spec.name


def _as_seen_by(claimant: Claimant, others: Sequence[Claimant]) -> tuple[str | None, ...]:
    """A member learns no name from another namespace."""
    near = [each.spec.name for each in others if each.namespace == claimant.namespace]
    named = tuple(dict.fromkeys(near))[:_MOST_NAMED]
    return (*named, None) if len(near) < len(others) else named
