"""Replicas for the queue that builds while others load.

A pool that is sized for its arrivals alone has next to nothing left to work that queue off with,
so its requests stay late long after the replicas have come.
"""

import math
from collections.abc import Sequence

from shorttail.decide.demand import chance
from shorttail.decide.policy import Policy
from shorttail.decide.snapshot import Pool


def replicas(
    policy: Policy,
    pools: Sequence[Pool],
    rate: float,
    capacity: float,
    before: int,
    cold_start: float,
    now: float,
) -> int:
    """Enough to serve `rate` and clear the queue within one more cold start. Zero with no queue."""
    loads = [pool.load for pool in pools if not pool.stalled]
    if not (waiting := sum(load.waiting for load in loads)):
        return 0
    arriving = min(rate, sum(max(load.arriving or 0, load.latest) for load in loads))
    room = capacity * sum(pool.serving for pool in pools)
    # Requests that clients give up on count as finished, and do not pile up.
    growth = max(0.0, arriving - max(room, sum(load.finishing for load in loads)))
    loading_for = max(now - (pool.loading_since or now) for pool in pools)
    queue = waiting + growth * max(0.0, cold_start - loading_for)
    needed = math.ceil((rate + queue / max(cold_start, policy.window_seconds)) / capacity)

    standing = [load for load in loads if load.standing_queue]
    if arriving > room + chance(room, policy.load_window_seconds):
        return max(needed, before) if standing else needed
    # A queue that load does not explain orders nothing, and only keeps what is there.
    if any(load.queue_growth < 0 for load in standing):
        return before
    return min(needed, before) if standing else 0
