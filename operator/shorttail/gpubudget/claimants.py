"""A budget's members, and the bids that their requests come to."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

from shorttail.api.conditions import Reason
from shorttail.api.gpubudget import Member
from shorttail.decide.gpus.allocator import Bid
from shorttail.decide.gpus.allotment import Extra
from shorttail.decide.gpus.nodes import Footprint
from shorttail.reconcile.board import PoolRequest


@dataclass(frozen=True, slots=True)
class Claimant:
    """One entry of spec.members, and what is known of it."""

    number: int
    namespace: str
    spec: Member
    pools: Mapping[str, PoolRequest] = field(default_factory=dict)
    trouble: Reason | None = None
    unread_gpus: int = 0
    """What it is taken to have, if the operator cannot work on it."""
    foreign_gpus: int = 0
    """Of its pools that an older budget governs."""

    @property
    def in_use(self) -> int:
        own = sum(in_use(pool) + pool.use.lost for pool in self.pools.values())
        return own + self.unread_gpus + self.foreign_gpus

    def bid_name(self, pool: str, extra: Extra | None = None) -> str:
        return f"{self.number}/{pool}/{extra}"

    def max_gpus(self, total: int) -> int:
        """The cap takes no replica that may not be touched, and none to pay for a rollout."""
        pools = self.pools.values()
        untouchable = sum(pool.claim.untouchable * pool.use.per_replica for pool in pools)
        least = sum(pool.claim.minimum * pool.use.per_replica for pool in pools)
        cap = max(total, least, self.in_use) if self.spec.max_gpus is None else self.spec.max_gpus
        return max(cap, untouchable) + sum(p.use.per_replica for p in pools if p.use.surges)

    def bids(self, total: int) -> Iterator[tuple[Bid, Footprint]]:
        """For each pool, its own bid and one for each extra pod."""
        for name, pool in self.pools.items():
            yield (own := self._own_bid(name, pool, total)), pool.use.footprint
            for extra, pod in pool.extras.items():
                bid = replace(own, name=self.bid_name(name, extra), gpus_per_replica=pod.gpus)
                bid = replace(bid, replicas=int(pod.exists), gpus_in_use=0, surge=1, max_replicas=1)
                # Where such a pod runs is not followed, so giving it up is taken to free no node.
                footprint = replace(pool.use.footprint, placed=((),) if pod.exists else ())
                if pod.gpus != pool.use.per_replica:
                    footprint = replace(footprint, pod_gpus=(pod.gpus,))
                yield replace(bid, minimum=0, demand=0, headroom=0, late_rps=None), footprint

    def _own_bid(self, name: str, pool: PoolRequest, total: int) -> Bid:
        # Nothing can withdraw a rollout's pod, so it is charged to the pool as one more replica.
        claim, surge = pool.claim, int(pool.use.surges)
        late_rps = claim.late_rps
        return Bid(
            name=self.bid_name(name),
            priority=self.spec.priority,
            gpus_per_replica=pool.use.per_replica,
            replicas=claim.replicas + surge,
            gpus_in_use=in_use(pool) - _of_extras(pool),
            minimum=claim.minimum + surge,
            demand=claim.demand + surge,
            headroom=claim.wanted + surge,
            max_replicas=claim.most + surge,
            member=str(self.number),
            max_gpus=self.max_gpus(total),
            late_rps=(lambda replicas: late_rps(max(0, replicas - surge))) if late_rps else None,
            keeps_spare=claim.keeps_spare,
        )


def in_use(pool: PoolRequest) -> int:
    """A replica counts from when it is ordered until its pod has gone."""
    ordered = pool.claim.replicas * pool.use.per_replica + _of_extras(pool)
    return max(ordered, pool.use.staying) + pool.use.draining


def _of_extras(pool: PoolRequest) -> int:
    return sum(pod.gpus for pod in pool.extras.values() if pod.exists)
