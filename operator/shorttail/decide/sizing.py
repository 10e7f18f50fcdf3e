"""How many replicas the resource needs in total."""

import math
from dataclasses import dataclass

from shorttail.api.conditions import Reason
from shorttail.decide.memory import Memory
from shorttail.decide.policy import Policy
from shorttail.decide.snapshot import Snapshot
from shorttail.decide.windows import Opening

TARGET_UTILISATION = 0.9
RELEASE_BAND = 0.3
"""Replicas' worth of room beyond the need before one is let go."""


@dataclass(frozen=True, slots=True)
class Sizing:
    """The largest of minimum, window and demand, within the maximum."""

    minimum: int
    window: Opening | None
    for_demand: int
    maximum: int

    @property
    def floor(self) -> int:
        return max(self.minimum, self.window.replicas if self.window else 0)

    @property
    def wanted(self) -> int:
        return max(self.floor, self.for_demand)

    @property
    def total(self) -> int:
        return min(self.wanted, self.maximum)

    @property
    def reason(self) -> Reason:
        if self.for_demand > self.floor:
            return Reason.DEMAND
        return Reason.WINDOW if self.floor > self.minimum else Reason.MINIMUM


def demand(snapshot: Snapshot, memory: Memory) -> float:
    """Arrivals over all pools. It is held when they cannot all be counted."""
    counted = sum(pool.load.arriving or 0 for pool in snapshot.pools)
    if snapshot.blind or not any(pool.ready for pool in snapshot.pools):
        return max(counted, memory.demand)
    return counted


def replicas_for(rate: float, capacity: float, before: int | None = None) -> int:
    need = rate / (capacity * TARGET_UTILISATION)
    return max(math.ceil(need), min(before or 0, math.ceil(need + RELEASE_BAND) if need else 0))


def feel_the_way(
    policy: Policy, snapshot: Snapshot, memory: Memory, rate: float, proven: float, calm: bool
) -> int:
    """Replicas for demand while capacity is unknown: one fewer at a time, while all is well."""
    pools = snapshot.pools
    ordered, ready = sum(p.replicas for p in pools), sum(p.ready for p in pools)
    if not snapshot.blind and not rate and not any(p.load.running or p.load.waiting for p in pools):
        return 0
    if any(p.load.standing_queue and p.load.arriving is None and not p.stalled for p in pools):
        # With no request counter, a queue is the only sign of load.
        return max(ordered, ready + 1)
    if not calm:
        return ordered if memory.for_demand is None else min(ordered, memory.for_demand + 1)
    return min(ordered - 1, math.ceil(rate / proven) if proven else policy.max_replicas)
