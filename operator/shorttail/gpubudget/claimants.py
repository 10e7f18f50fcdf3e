"""A budget's members, and the bids that their requests come to."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

from shorttail.api.conditions import Reason
from shorttail.api.gpubudget import Member
from shorttail.decide.gpus.allocator import Bid
from shorttail.decide.gpus.allotment import Extra
from shorttail.decide.gpus.nodes import Footprint
from shorttail.reconcile.board import ExtraPod, PoolRequest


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
    overdue_gpus: Mapping[str, int] = field(default_factory=dict)
    """By pool, of the pods that should have stopped long ago."""
    refused_rollouts: frozenset[str] = frozenset()
    """The pools whose rollout has its extra pod although the budget has no GPUs for that."""

    @property
    def in_use(self) -> int:
        own = sum(in_use(pool) + pool.use.lost for pool in self.pools.values())
        return own + self.unread_gpus + self.foreign_gpus

    @property
    def immovable_gpus(self) -> int:
        """Those that it holds outside its bids. No answer can make them free."""
        return self.foreign_gpus + sum(map(self._gpus_outside_bid, self.pools))

    @property
    def overcharged_gpus(self) -> int:
        return sum(map(_overcharge, self.pools.values()))

    @property
    def gpus_over_cap(self) -> int:
        return sum(self._over_cap(name) * pool.use.per_replica for name, pool in self.pools.items())

    def bid_name(self, pool: str, extra: Extra | None = None) -> str:
        return f"{self.number}/{pool}/{extra}"

    def offset(self, pool: str) -> int:
        """How many more replicas the pool's bid counts than the pool does."""
        return self._is_charged_for_rollout(pool) - self._over_cap(pool)

    def max_gpus(self, total: int) -> int:
        """The cap takes no replica to pay for a rollout."""
        pools = self.pools.items()
        least = sum(pool.claim.minimum * pool.use.per_replica for _, pool in pools)
        cap = max(total, least, self.in_use) if self.spec.max_gpus is None else self.spec.max_gpus
        rollouts = sum(p.use.per_replica for name, p in pools if self._is_charged_for_rollout(name))
        return cap + rollouts + self.overcharged_gpus

    def max_replicas(self, name: str) -> int:
        """In a rollout to larger replicas, a pool grows only to what maxGPUs allows of those."""
        pool, cap = self.pools[name], self.spec.max_gpus
        if cap is None or not _overcharge(pool):
            return pool.claim.most
        return min(pool.claim.most, max(pool.claim.replicas, cap // pool.use.per_replica))

    def bids(self, total: int) -> Iterator[tuple[Bid, Footprint]]:
        """For each pool, its own bid and one for each extra pod."""
        for name, pool in self.pools.items():
            # A refused rollout's pod is on no node while it is Pending.
            pending = name in self.refused_rollouts and bool(pool.use.unplaced)
            placed = pool.use.footprint.placed[self._replicas_outside_bid(name) - pending :]
            yield self._own_bid(name, pool, total), replace(pool.use.footprint, placed=placed)
            for extra, pod in pool.extras.items():
                # Where such a pod runs is not followed, so giving it up is taken to free no node.
                footprint = replace(pool.use.footprint, placed=((),) if pod.exists else ())
                if pod.gpus != pool.use.per_replica:
                    footprint = replace(footprint, pod_gpus=(pod.gpus,))
                yield self._extra_bid(self.bid_name(name, extra), pod, total), footprint

    def _is_charged_for_rollout(self, pool: str) -> bool:
        """Nothing can withdraw a rollout's pod, so its pool pays for it as for one more replica."""
        return self.pools[pool].use.surges and pool not in self.refused_rollouts

    def _replicas_outside_bid(self, pool: str) -> int:
        return self._over_cap(pool) + (pool in self.refused_rollouts)

    def _gpus_outside_bid(self, pool: str) -> int:
        size = self.pools[pool].use.per_replica
        return self._replicas_outside_bid(pool) * size + self.overdue_gpus.get(pool, 0)

    def _over_cap(self, pool: str) -> int:
        """Replicas that cannot be taken away. They are no claim, or pausing would lift the cap."""
        if self.spec.max_gpus is None:
            return 0
        room, over = self.spec.max_gpus + self.overcharged_gpus, {}
        for name, each in self.pools.items():
            within = min(each.claim.untouchable, room // each.use.per_replica)
            room, over[name] = room - within * each.use.per_replica, each.claim.untouchable - within
        return over[pool]

    def _own_bid(self, name: str, pool: PoolRequest, total: int) -> Bid:
        claim, offset, over = pool.claim, self.offset(name), self._over_cap(name)
        late_rps = claim.late_rps
        return Bid(
            name=self.bid_name(name),
            priority=self.spec.priority,
            gpus_per_replica=pool.use.per_replica,
            replicas=claim.replicas + offset,
            gpus_in_use=in_use(pool) - _of_extras(pool) - self._gpus_outside_bid(name),
            untouchable=claim.untouchable - over,
            minimum=claim.minimum - over,
            rollout_minimum=(least_in_rollout(pool) + offset) * self._is_charged_for_rollout(name),
            demand=claim.demand + offset,
            headroom=claim.wanted + offset,
            max_replicas=self.max_replicas(name) + offset,
            member=str(self.number),
            max_gpus=self.max_gpus(total),
            late_rps=(lambda replicas: late_rps(max(0, replicas - offset))) if late_rps else None,
            keeps_spare=claim.keeps_spare,
        )

    def _extra_bid(self, name: str, pod: ExtraPod, total: int) -> Bid:
        return Bid(
            name=name,
            priority=self.spec.priority,
            gpus_per_replica=pod.gpus,
            replicas=int(pod.exists),
            gpus_in_use=pod.gpus * pod.exists,
            minimum=0,
            demand=0,
            headroom=0,
            surge=1,
            max_replicas=1,
            member=str(self.number),
            max_gpus=self.max_gpus(total),
            late_rps=None,
        )


def in_use(pool: PoolRequest) -> int:
    """A replica counts from when it is ordered until its pod has gone."""
    ordered = (pool.claim.replicas + pool.use.surges) * pool.use.per_replica - _overcharge(pool)
    draining = sum(gpus for gpus, _ in pool.use.draining)
    return max(ordered + _of_extras(pool), pool.use.staying) + draining


def least_in_rollout(pool: PoolRequest) -> int:
    """A pool does not pay for its rollout's pod with its minimum, or with its last replica."""
    return min(pool.claim.replicas, max(1, pool.claim.minimum))


def _overcharge(pool: PoolRequest) -> int:
    """A bid has one size, the largest. This is what its smaller replicas do not really hold."""
    kept = sorted(pool.use.sizes, reverse=True)[: pool.claim.replicas + pool.use.surges]
    return sum(pool.use.per_replica - size for size in kept)


def _of_extras(pool: PoolRequest) -> int:
    return sum(pod.gpus for pod in pool.extras.values() if pod.exists)
