"""Replicas for the queue that builds while others load.

A pool that is sized for its arrivals alone has next to nothing left to work that queue off with,
so its requests stay late long after the replicas have come.
"""

import math
from collections.abc import Sequence

from shorttail.decide import coldstart
from shorttail.decide.capacity import has_slowed
from shorttail.decide.demand import chance
from shorttail.decide.policy import Policy
from shorttail.decide.review import Review
from shorttail.decide.snapshot import Pool

_MOST_TIMES_DEMAND = 1.5
"""A queue passes, so it must not order a fleet. A longer one takes longer to clear."""


def replicas(
    policy: Policy, pools: Sequence[Pool], seen: Review, rate: float, before: int, now: float
) -> int:
    """Enough to serve `rate` and clear the queue in one more cold start, within a bound."""
    loads, capacity = [pool.load for pool in pools if not pool.stalled], seen.capacity
    if not (capacity and (waiting := sum(load.waiting for load in loads))):
        return 0
    arriving = min(rate, sum(max(load.arriving or 0, load.latest) for load in loads))
    room = capacity * sum(pool.serving for pool in pools)
    # Requests that are refused, or that clients give up on, do not pile up.
    growth = max(0.0, arriving - max(room, sum(load.finishing + load.unserved for load in loads)))
    cold_start = coldstart.longest_seconds(seen.cold_starts)
    loading_for = max(now - (pool.loading_since or now) for pool in pools)
    queue = waiting + growth * max(0.0, cold_start - loading_for)
    needed = math.ceil((rate + queue / max(cold_start, policy.window_seconds)) / capacity)
    for_rate = math.ceil(rate / capacity)
    needed = min(needed, max(for_rate + 1, math.floor(_MOST_TIMES_DEMAND * for_rate)))

    standing = [load for load in loads if load.standing_queue]
    overloaded = arriving > room + chance(room, policy.load_window_seconds)
    if overloaded and not any(_at_fault(pool, seen, capacity) for pool in pools):
        # One is kept to spare, so that noise cancels no replica that is about to be ready.
        return max(needed, min(before, needed + 1))
    # A queue that load alone does not explain orders nothing, and only keeps what is there.
    if not overloaded and any(load.queue_growth < 0 for load in standing):
        return before
    return min(needed, before) if standing else 0


def _at_fault(pool: Pool, seen: Review, capacity: float) -> bool:
    """Replicas for the queue would go to this pool too, and be of no use there."""
    cut = seen.cuts.get(pool.name)
    slow = has_slowed(pool, capacity) or (cut and cut.limit < 1 and not cut.overloaded)
    return bool(slow or pool.stalled or (pool.obstacle and not pool.unschedulable))
