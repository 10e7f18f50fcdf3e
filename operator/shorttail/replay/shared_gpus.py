"""Several models on a fixed number of GPUs. A GPU that is released is free a minute later."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from shorttail.decide.gpus.allocator import Bid, allocate
from shorttail.decide.tuning import DEFAULT_TUNING
from shorttail.replay.fleet import Fleet, Orders, Wish


@dataclass(frozen=True)
class Member:
    name: str
    fleet: Fleet
    priority: int
    gpus_per_replica: int
    wishes: Sequence[Wish]

    def bid(self, minute: int, replicas: int) -> Bid:
        wish, policy = self.wishes[minute], self.fleet.policy
        return Bid(
            self.name,
            self.priority,
            self.gpus_per_replica,
            replicas,
            gpus_in_use=replicas * self.gpus_per_replica,
            minimum=policy.min_replicas,
            demand=min(wish.for_demand, wish.replicas),
            headroom=wish.replicas,
            max_replicas=policy.max_replicas,
            member=self.name,
            max_gpus=policy.max_replicas * self.gpus_per_replica,
            late_rps=wish.risk.late_rps if wish.risk else None,
        )

    def holds_shortfall(self, orders: Orders) -> bool:
        return bool(self.fleet.late_share(orders) <= (self.fleet.policy.shortfall or 0))


@dataclass(frozen=True)
class SharedGpus:
    members: Sequence[Member]
    warm_spare: bool

    def run(self, gpus: int) -> Orders:
        """A row for each member, and a column for each minute."""
        replicas, minutes = [member.fleet.policy.min_replicas for member in self.members], []
        for minute in range(len(self.members[0].wishes)):
            bids = [m.bid(minute, has) for m, has in zip(self.members, replicas, strict=True)]
            granted = allocate(DEFAULT_TUNING, gpus, bids, warm_spare=self.warm_spare).replicas
            minutes.append(replicas := [granted[member.name] for member in self.members])
        return np.array(minutes, dtype=np.int16).T

    @property
    def least_gpus(self) -> int:
        return sum(m.fleet.policy.min_replicas * m.gpus_per_replica for m in self.members)

    @property
    def ample_gpus(self) -> int:
        """Twice what the models would order if all their peaks came at once."""
        return 2 * sum(max(w.replicas for w in m.wishes) * m.gpus_per_replica for m in self.members)

    def fewest_gpus(self, gpus: int) -> int | None:
        """By bisection on one side of `gpus`. One GPU less than this misses some shortfall."""

        def enough(total: int) -> bool:
            return all(map(Member.holds_shortfall, self.members, self.run(total)))

        below, above = range(self.least_gpus, gpus + 1), range(gpus + 1, self.ample_gpus + 1)
        sizes = below if enough(gpus) else above
        found = bisect_left(sizes, True, key=enough)
        return sizes[found] if found < len(sizes) else None
