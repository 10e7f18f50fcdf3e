"""From the members' requests to an answer for each pool."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

from shorttail.api.gpubudget import GPUBudgetSpec, Spare
from shorttail.decide.gpus.allocator import Bid, Grants, allocate, least_gpus
from shorttail.decide.gpus.allotment import Answer, Limit
from shorttail.decide.gpus.nodes import Footprint, NodeRoom, allocate_where_it_fits, fits_beside
from shorttail.decide.tuning import Tuning
from shorttail.gpubudget.claimants import Claimant, least_in_rollout
from shorttail.reconcile.board import PoolRequest

_MOST_NAMED = 3

Nodes = Callable[[], Mapping[str, NodeRoom]]
"""It reads every pod, so it is called only when needed."""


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
    nodes: Nodes,
) -> Division:
    """`orphans` are the GPUs of pods that still drain, of pools that have been deleted."""
    in_use = orphans + sum(each.in_use for each in claimants)
    while True:
        result = _allocate(tuning, spec, claimants, spec.gpus - in_use, nodes)
        # A refused rollout's pod still holds its GPUs, which may leave none for the next rollout.
        refusing = [replace(c, refused_rollouts=result.refused_rollouts(c)) for c in claimants]
        if refusing == list(claimants):
            return Division(result.answers(), result.grants.minimums_fit, in_use, result.spare)
        claimants = refusing


def _allocate(
    tuning: Tuning,
    spec: GPUBudgetSpec,
    claimants: Sequence[Claimant],
    free_gpus: int,
    nodes: Nodes,
) -> "_Result":
    offers = [offer for each in claimants for offer in each.bids(spec.gpus)]
    bids, footprints = [bid for bid, _ in offers], {bid.name: each for bid, each in offers}
    pools = [pool for each in claimants for pool in each.pools.values()]
    lost = sum(pool.use.lost for pool in pools)
    known = max(0, spec.gpus - lost - sum(each.unread_gpus for each in claimants))
    total = known + sum(each.overcharged_gpus for each in claimants)

    starved = filter(None, map(_needed_pending_pod, pools))
    without_spare = {bid.name: bid.wanted for bid in bids}
    spare_would_help = any(fits_beside(pod, without_spare, footprints, nodes()) for pod in starved)
    # While a needed pod is Pending, only the GPUs that pods hold are known to exist.
    on_nodes = sum(pool.use.scheduled for pool in pools) - lost
    doubtful = max(0, known - on_nodes) if spare_would_help else 0

    def share(gpus: int, among: Sequence[Bid]) -> tuple[Grants, set[str]]:
        warm = spec.spare is Spare.WARM
        how = partial(
            allocate, tuning, gpus, warm_spare=warm, doubtful_gpus=doubtful, free_gpus=free_gpus
        )
        return allocate_where_it_fits(how, among, footprints, nodes)

    gpus = max(0, total - sum(each.immovable_gpus for each in claimants))
    grants, held_back = share(gpus, bids)
    serving = min(total, sum(min(b.replicas, b.wanted) * b.gpus_per_replica for b in bids))
    if serving > gpus and least_gpus(bids) <= total and not _is_worth_the_cuts(bids, grants):
        # Immovable GPUs have put the budget over, and cutting replicas would do more harm.
        gpus = serving
        as_they_are = [replace(b, max_replicas=min(b.replicas, b.max_replicas)) for b in bids]
        grants, _ = share(gpus, as_they_are)
    claimed: Counter[str] = Counter()
    for bid in bids:
        claimed[bid.member] += grants.needed(bid) * bid.gpus_per_replica
    spare = max(0, gpus - doubtful - claimed.total())
    stuck = _stuck_rollouts(claimants, bids, grants, footprints, nodes)
    return _Result(spec.gpus, claimants, grants, held_back, stuck, claimed, spare)


def _losers(bids: Sequence[Bid], grants: Grants) -> list[Bid]:
    """The bids that must give up a replica that is not spare."""
    return [bid for bid in bids if grants.entitled[bid.name] < min(bid.replicas, bid.wanted)]


def _is_worth_the_cuts(bids: Sequence[Bid], grants: Grants) -> bool:
    """Some bid gains a replica that it wants, and no bid of a higher priority loses one."""
    gainers = (bid for bid in bids if grants.needed(bid) > bid.replicas)
    first = min((bid.priority for bid in gainers), default=None)
    return first is not None and all(first <= bid.priority for bid in _losers(bids, grants))


def _stuck_rollouts(
    claimants: Sequence[Claimant],
    bids: Sequence[Bid],
    grants: Grants,
    footprints: Mapping[str, Footprint],
    nodes: Nodes,
) -> set[str]:
    """The bids whose rollout's pod would find no node, although replicas are to be cut."""
    if not _losers(bids, grants):
        return set()
    needed = {bid.name: grants.needed(bid) for bid in bids}

    def fits(pod: Footprint, pool: PoolRequest, bid: str) -> bool:
        # The Pending pod is one of the replicas that its own bid keeps.
        kept = max(0, needed[bid] - 1)
        if any(size < pool.use.unplaced for size in pool.use.sizes):
            # A pool gives up its smaller replicas one division at a time, until the pod fits.
            kept = min(kept, least_in_rollout(pool))
        return fits_beside(pod, needed | {bid: kept}, footprints, nodes())

    return {
        each.bid_name(name)
        for each in claimants
        for name, pool in each.pools.items()
        if pool.use.surges
        and (pod := _needed_pending_pod(pool))
        and not fits(pod, pool, each.bid_name(name))
    }


def _needed_pending_pod(pool: PoolRequest) -> Footprint | None:
    """A pod that finds no GPU, unless it is only a spare replica."""
    use = pool.use
    needed = pool.extras or use.surges or pool.claim.wanted > len(use.footprint.placed)
    return replace(use.footprint, pod_gpus=(use.unplaced,)) if use.unplaced and needed else None


@dataclass(frozen=True, slots=True)
class _Result:
    total: int
    claimants: Sequence[Claimant]
    grants: Grants
    held_back: set[str]
    stuck_rollouts: set[str]
    claimed: Mapping[str, int]
    """The GPUs that each member is entitled to, without spare ones."""
    spare: int

    def refused_rollouts(self, claimant: Claimant) -> frozenset[str]:
        return claimant.refused_rollouts | {
            name
            for name, pool in claimant.pools.items()
            if claimant.bid_name(name) in self.stuck_rollouts
            or (
                pool.use.surges
                and self._of(self.grants.entitled, claimant, name) < least_in_rollout(pool)
            )
        }

    def answers(self) -> list[dict[str, Answer]]:
        """What one pool is denied must not be ordered in another that would be denied it too."""
        limits = [(c, self._limit(c, name)[0]) for c in self.claimants for name in c.pools]
        short = [(c, limit) for c, limit in limits if limit and limit is not Limit.DRAINING]
        entries = {claimant.number for claimant, _ in short}
        resources = {_resource(claimant) for claimant, limit in short if not limit.is_its_own}
        return [
            {
                name: self._answer(
                    each, name, each.number in entries or _resource(each) in resources
                )
                for name in each.pools
            }
            for each in self.claimants
        ]

    def _answer(self, claimant: Claimant, name: str, rationed: bool) -> Answer:
        pool, grants = claimant.pools[name], self.grants
        limit, ahead = self._limit(claimant, name)
        extras = {extra: claimant.bid_name(name, extra) for extra in pool.extras}
        return Answer(
            had=pool.claim.had,
            replicas=self._of(grants.replicas, claimant, name),
            entitled=self._of(grants.entitled, claimant, name),
            rationed=rationed,
            limit=limit,
            ahead=_as_seen_by(claimant, ahead),
            granted_extras=frozenset(e for e, bid in extras.items() if grants.replicas[bid]),
            refused_extras=frozenset(e for e, bid in extras.items() if not grants.entitled[bid]),
        )

    def _of(self, granted: Mapping[str, int], claimant: Claimant, name: str) -> int:
        return max(0, granted[claimant.bid_name(name)] - claimant.offset(name))

    def _limit(self, claimant: Claimant, name: str) -> tuple[Limit | None, list[Claimant]]:
        """What keeps a pool from all that it wants, and the members that have the GPUs instead."""
        pool = claimant.pools[name]
        if self._of(self.grants.replicas, claimant, name) >= pool.claim.wanted:
            return None, []
        entitled = self._of(self.grants.entitled, claimant, name)
        if entitled >= pool.claim.wanted:
            return Limit.DRAINING, []
        if claimant.spec.max_gpus is not None and (
            entitled >= claimant.max_replicas(name)
            or self._gpus(claimant) + pool.use.per_replica > claimant.max_gpus(self.total)
        ):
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


def _resource(claimant: Claimant) -> tuple[str, str]:
    return claimant.namespace, claimant.spec.name


def _as_seen_by(claimant: Claimant, others: Sequence[Claimant]) -> tuple[str | None, ...]:
    """A member learns no name from another namespace."""
    near = [each.spec.name for each in others if each.namespace == claimant.namespace]
    named = tuple(dict.fromkeys(near))[:_MOST_NAMED]
    return (*named, None) if len(near) < len(others) else named
