"""Who gets the GPUs of a budget.

First each model's entitlement is worked out, as if every GPU were free. A model above its
entitlement gives way at once. One below it grows only into GPUs that are free now.
"""

import heapq
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from shorttail.decide.tuning import Tuning


@dataclass(frozen=True, slots=True)
class Bid:
    """What one pool has and wants. Each claim is a total number of replicas."""

    name: str
    priority: int
    gpus_per_replica: int
    replicas: int
    gpus_in_use: int
    """The GPUs of the replicas that it has ordered, and those of pods that still drain."""
    minimum: int
    demand: int
    """For live demand, and for a window."""
    headroom: int
    """What it would order with no budget, by its forecast."""
    max_replicas: int
    member: str
    """The bids of one member share its `max_gpus`."""
    max_gpus: int
    """No claim goes beyond this, not even a minimum."""
    late_rps: Callable[[int], float] | None
    """The requests a second that are expected to be late with so many replicas. A model with no
    forecast has none. All that it would order then counts as demand, and it is last for spare."""
    surge: int = 0
    """For a pod that runs beside the others for a while, as in a trial."""
    rollout_minimum: int = 0
    """Its minimum together with a rollout's extra pod. It comes first within its priority."""
    untouchable: int = 0
    """Replicas that stay whatever the answer is, so they come before any other claim."""
    keeps_spare: bool = False
    """Its need for spare replicas cannot be judged now, so it loses them only to a real claim."""

    @property
    def wanted(self) -> int:
        """Any further replica is spare."""
        return max(self.minimum, self.headroom, self.surge)


@dataclass(frozen=True, slots=True)
class Grants:
    entitled: Mapping[str, int]
    replicas: Mapping[str, int]
    """What each model may order now."""
    minimums_fit: bool

    def needed(self, bid: Bid) -> int:
        """The replicas that a bid is entitled to, without spare ones."""
        return min(self.entitled[bid.name], bid.wanted)


def allocate(
    tuning: Tuning,
    gpus: int,
    bids: Sequence[Bid],
    *,
    warm_spare: bool,
    doubtful_gpus: int = 0,
    free_gpus: int | None = None,
) -> Grants:
    """`doubtful_gpus` may not really exist, so no spare replica counts on them.

    `free_gpus` are those that no pod holds now. By default, only the bids' pods hold any.
    """
    division, priorities = _Division(gpus, bids), sorted({bid.priority for bid in bids})

    by_demand = partial(_share_of_demand, tuning)

    def by_risk(bid: Bid, has: int) -> float:
        # A GPU that changes hands serves nobody for a cold start.
        bonus = tuning.kept_replica_advantage if has < bid.replicas else 1
        weight = tuning.lower_priority_weight ** priorities.index(bid.priority)
        return -bonus * weight * bid.late_rps(has) / bid.gpus_per_replica if bid.late_rps else 0

    tiers = [[bid for bid in bids if bid.priority == priority] for priority in priorities]
    least = least_gpus(bids)
    if least > gpus:
        # Taking a serving replica would only leave another model under its minimum.
        division.keep_what_runs()
    division.hand_out(bids, lambda bid: bid.untouchable, by_demand)
    for tier in tiers:
        division.hand_out(tier, lambda bid: bid.minimum, by_demand)
    for tier in tiers:
        division.hand_out(tier, lambda bid: bid.rollout_minimum, by_demand)
        division.hand_out(tier, lambda b: b.demand if b.late_rps else b.headroom, by_demand)
        division.hand_out(tier, lambda bid: bid.surge, by_demand)
        division.hand_out(tier, lambda bid: bid.headroom, by_risk)
    if warm_spare:
        division.set_aside(doubtful_gpus)
        division.hand_out([b for b in bids if b.keeps_spare], lambda bid: bid.replicas, by_demand)
        judged = [bid for bid in bids if not bid.keeps_spare]
        division.hand_out([b for b in judged if b.late_rps], lambda b: b.max_replicas, by_risk)
        division.hand_out(judged, lambda bid: bid.max_replicas, by_demand)
    if free_gpus is None:
        free_gpus = gpus - sum(bid.gpus_in_use for bid in bids)
    return Grants(division.entitled, _within_free(free_gpus, bids, division), least <= gpus)


def _share_of_demand(tuning: Tuning, bid: Bid, has: int) -> float:
    # A replica that is there already wins a close call, so that noise moves none.
    lead = tuning.kept_share_replicas if has < bid.replicas else tuning.new_share_replicas
    return (has + lead) / max(1, bid.demand)


def least_gpus(bids: Sequence[Bid]) -> int:
    """What the minimums come to, within each member's cap."""
    room = {bid.member: bid.max_gpus for bid in bids}
    total = sum(room.values())
    for bid in bids:
        replicas = min(bid.minimum, bid.max_replicas, room[bid.member] // bid.gpus_per_replica)
        room[bid.member] -= replicas * bid.gpus_per_replica
    return total - sum(room.values())


class _Division:
    """Entitlements, handed out one replica at a time."""

    def __init__(self, gpus: int, bids: Sequence[Bid]) -> None:
        self._left, self._bids = gpus, bids
        self._room = {bid.member: bid.max_gpus for bid in bids}
        self.entitled = {bid.name: 0 for bid in bids}
        self.growth: list[Bid] = []
        """Each replica that its model does not have yet, the strongest claim first."""

    def keep_what_runs(self) -> None:
        """All but spare replicas."""
        for bid in sorted(self._bids, key=lambda bid: not bid.untouchable):
            allowed = min(bid.max_replicas, self._room[bid.member] // bid.gpus_per_replica)
            self._give(bid, min(bid.replicas, bid.wanted, allowed))

    def set_aside(self, gpus: int) -> None:
        self._left -= gpus

    def _give(self, bid: Bid, replicas: int) -> None:
        self.entitled[bid.name] += replicas
        self._left -= replicas * bid.gpus_per_replica
        self._room[bid.member] -= replicas * bid.gpus_per_replica

    def hand_out(
        self, bids: Sequence[Bid], claim: Callable[[Bid], int], order: Callable[[Bid, int], float]
    ) -> None:
        """The next replica goes to the bid for which `order` is lowest, or else that has fewest."""
        has = self.entitled
        most = [min(claim(bid), bid.max_replicas) for bid in bids]
        wanting = ((n, bid, has[bid.name]) for n, bid in enumerate(bids) if has[bid.name] < most[n])
        waiting = [(order(bid, count), count, n) for n, bid, count in wanting]
        heapq.heapify(waiting)
        while waiting and self._left > 0:
            _, _, number = heapq.heappop(waiting)
            bid = bids[number]
            if bid.gpus_per_replica > min(self._left, self._room[bid.member]):
                continue
            self._give(bid, 1)
            if has[bid.name] > bid.replicas:
                self.growth.append(bid)
            if has[bid.name] < most[number]:
                heapq.heappush(waiting, (order(bid, has[bid.name]), has[bid.name], number))


def _within_free(free: int, bids: Sequence[Bid], division: _Division) -> dict[str, int]:
    """A GPU that is given up now is not free until its pod has drained."""
    replicas = {bid.name: min(bid.replicas, division.entitled[bid.name]) for bid in bids}
    held: Counter[str] = Counter()
    for bid in bids:
        held[bid.member] += bid.gpus_in_use
    for bid in division.growth:
        # What is free is kept for a strong claim that needs more, and not used by a weaker one.
        if (free := free - bid.gpus_per_replica) < 0:
            break
        held[bid.member] += bid.gpus_per_replica
        replicas[bid.name] += held[bid.member] <= bid.max_gpus
    return replicas
