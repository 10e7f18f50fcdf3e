"""Replicas for the queue that builds while other replicas load.

A pool that is sized for its arrivals alone has next to nothing left to work that queue off with,
so its requests stay late long after the replicas have come.
"""

import math

from shorttail.decide.assess import coldstart
from shorttail.decide.assess.assessment import Assessment, PoolAssessment
from shorttail.decide.assess.demand import poisson_stddev
from shorttail.decide.traffic.breaker import Breakers


def replicas(group: Assessment, demand_rps: float, breakers: Breakers, now: float) -> int:
    """Enough to serve demand and clear the queue in one more cold start, within a bound."""
    policy, pools, capacity_rps = group.policy, group.observed.pools, group.capacity_rps
    loads, before = [p.load for p in pools if not p.stalled], group.before.load_replicas or 0
    # Behind a front door's queue, old requests hold up no new one, and are gone within `maxWait`.
    # A queue that stands with none demoted has no deadlines, or is still in the engines.
    if policy.queues and not any(load.standing_queue and not load.demoted for load in loads):
        return 0
    if not (capacity_rps and (waiting := sum(load.waiting for load in loads))):
        return 0
    arriving = min(demand_rps, sum(load.most_arriving for load in loads))
    room = sum(each.capacity_rps * each.pool.serving for each in group.pools.values())
    # Requests that are refused, or that clients give up on, do not pile up.
    growth = max(0.0, arriving - max(room, sum(load.finishing + load.unserved for load in loads)))
    cold_start = coldstart.longest_seconds(policy, group.cold_starts)
    loading_for = max(now - (pool.loading_since or now) for pool in pools)
    queue = waiting + growth * max(0.0, cold_start - loading_for)
    needed = math.ceil((demand_rps + queue / max(cold_start, policy.window_seconds)) / capacity_rps)
    for_demand = math.ceil(demand_rps / capacity_rps)
    most = max(for_demand + 1, math.floor(policy.tuning.backlog_most_multiple * for_demand))
    needed = min(needed, most)

    standing = [load for load in loads if load.standing_queue]
    growing = arriving > room + poisson_stddev(room, policy.load_window_seconds)
    if growing and not any(_at_fault(each, breakers) for each in group.pools.values()):
        # One more that is already ordered is kept, so that noise cancels none while it loads.
        return max(needed, min(before, needed + 1))
    # A queue that load alone does not explain orders nothing, and only keeps what is there.
    if not growing and any(load.queue_growth < 0 for load in standing):
        return before
    return min(needed, before) if standing else 0


def _at_fault(each: PoolAssessment, breakers: Breakers) -> bool:
    """Replicas for the queue would go to this pool too, and be of no use there."""
    pool, breaker = each.pool, breakers.get(each.pool.name)
    cannot_start = pool.obstacle and not pool.unschedulable
    return each.diagnosis.is_fault or bool(cannot_start or (breaker and breaker.is_limiting))
