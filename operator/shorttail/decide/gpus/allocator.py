"""Who gets the GPUs of a budget.

First each model's entitlement is worked out, as if every GPU were free. A model above its
entitlement gives way at once. One below it grows only into GPUs that are free now.
"""

import heapq
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from shorttail.decide.tuning import Tuning


@dataclass(frozen=True, slots=True)
class Bid:
    """What one model has and wants. Each claim is a total number of replicas."""

    name: str
    priority: int
    gpus_per_replica: int
    replicas: int
    gpus_in_use: int
    """Its replicas' GPUs, and those of pods that still drain."""
    minimum: int
    demand: int
    """For live demand, and for a window."""
    headroom: int
    """What it would order with no budget, by its forecast."""
    max_gpus: int
    """No claim goes beyond this, not even its minimum."""
    late_rps: Callable[[int], float] | None
    """The requests a second that are expected to be late with so many replicas. A model with no
    forecast has none, and so gets no spare GPUs. All that it would order counts as demand."""

    @property
    def max_replicas(self) -> int:
        return self.max_gpus // self.gpus_per_replica


@dataclass(frozen=True, slots=True)
class Grants:
    entitled: Mapping[str, int]
    replicas: Mapping[str, int]
    """What each model may order now."""
    minimums_fit: bool


def allocate(tuning: Tuning, gpus: int, bids: Sequence[Bid], *, warm_spare: bool) -> Grants:
    division, priorities = _Division(gpus, bids), sorted({bid.priority for bid in bids})

    def by_demand(bid: Bid, has: int) -> float:
        # A replica that is there already wins a close call, so that noise moves none.
        lead = tuning.kept_share_replicas if has < bid.replicas else tuning.new_share_replicas
        return (has + lead) / max(1, bid.demand)

    def by_risk(bid: Bid, has: int) -> float:
        # A GPU that changes hands serves nobody for a cold start.
        bonus = tuning.kept_replica_advantage if has < bid.replicas else 1
        weight = tuning.lower_priority_weight ** priorities.index(bid.priority)
        return -bonus * weight * bid.late_rps(has) / bid.gpus_per_replica if bid.late_rps else 0

    tiers = [[bid for bid in bids if bid.priority == priority] for priority in priorities]
    least = sum(min(b.minimum, b.max_replicas) * b.gpus_per_replica for b in bids)
    if least > gpus:
        # Taking a serving replica would only leave another model under its minimum.
        division.keep_what_runs()
    for tier in tiers:
        division.hand_out(tier, lambda bid: bid.minimum, by_demand)
    for tier in tiers:
        division.hand_out(tier, lambda b: b.demand if b.late_rps else b.headroom, by_demand)
        division.hand_out(tier, lambda bid: bid.headroom, by_risk)
    if warm_spare:
        division.hand_out([b for b in bids if b.late_rps], lambda bid: bid.max_replicas, by_risk)
    return Grants(division.entitled, _within_free(gpus, bids, division), least <= gpus)


class _Division:
    """Entitlements, handed out one replica at a time."""

    def __init__(self, gpus: int, bids: Sequence[Bid]) -> None:
        self._left, self._bids = gpus, bids
        self.entitled = {bid.name: 0 for bid in bids}
        self.growth: list[Bid] = []
        """Each replica that its model does not have yet, the strongest claim first."""

    def keep_what_runs(self) -> None:
        for bid in self._bids:
            self.entitled[bid.name] = min(bid.replicas, bid.max_replicas)
            self._left -= self.entitled[bid.name] * bid.gpus_per_replica

    def hand_out(
        self, bids: Sequence[Bid], claim: Callable[[Bid], int], order: Callable[[Bid, int], float]
    ) -> None:
        """The next replica goes to the bid for which `order` is lowest."""
        has = self.entitled
        most = [min(claim(bid), bid.max_replicas) for bid in bids]
        waiting = [(order(b, has[b.name]), n) for n, b in enumerate(bids) if has[b.name] < most[n]]
        heapq.heapify(waiting)
        while waiting and self._left > 0:
            bid = bids[number := heapq.heappop(waiting)[1]]
            if bid.gpus_per_replica > self._left:
                continue
            self._left -= bid.gpus_per_replica
            has[bid.name] += 1
            self.growth += [bid] * (has[bid.name] > bid.replicas)
            if has[bid.name] < most[number]:
                heapq.heappush(waiting, (order(bid, has[bid.name]), number))


def _within_free(gpus: int, bids: Sequence[Bid], division: _Division) -> dict[str, int]:
    """A GPU that is given up now is not free until its pod has drained."""
    replicas = {bid.name: min(bid.replicas, division.entitled[bid.name]) for bid in bids}
    free = gpus - sum(max(bid.gpus_in_use, bid.replicas * bid.gpus_per_replica) for bid in bids)
    for bid in division.growth:
        # What is free is kept for a strong claim that needs more, and not used by a weaker one.
        if (free := free - bid.gpus_per_replica) < 0:
            break
        replicas[bid.name] += 1
    return replicas
