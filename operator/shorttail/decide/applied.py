"""A plan as it was really carried out. The next decision builds on that, and status shows it."""

from dataclasses import replace

from shorttail.decide import splits
from shorttail.decide.memory import Memory
from shorttail.decide.plan import Plan
from shorttail.decide.traffic import FALLBACK


def with_old_weights(plan: Plan, before: Memory) -> Plan:
    """For when the route could not be written.

    Demand is worked out from the share of traffic that was sent away, so a share that was only
    meant to go would inflate it.
    """
    plan = _tier(plan, before)
    if plan.fallback:
        small = _tier(plan.fallback, before.fallback or Memory())
        weights = {p.pool.name: p.weight for p in small.pools if p.weight}
        shares = splits.spelled_out({FALLBACK: plan.memory.outlets[FALLBACK]}, weights)
        pools = tuple(replace(p, weight=shares.get(p.pool.name, 0)) for p in small.pools)
        memory = replace(plan.memory, fallback=small.memory, fallback_since=before.fallback_since)
        plan = replace(plan, fallback=replace(small, pools=pools), memory=memory)
    return plan


def _tier(plan: Plan, before: Memory) -> Plan:
    pools = tuple(
        replace(
            pool,
            weight=pool.before.weight,
            after=replace(pool.after, weight=pool.before.weight, callers=pool.before.callers),
        )
        for pool in plan.pools
    )
    memory = replace(
        plan.memory,
        pools={pool.pool.name: pool.after for pool in pools},
        weights_since=before.weights_since,
        outlets={name: before.outlets.get(name, 0) for name in plan.memory.outlets},
        away=before.away,
    )
    return replace(plan, pools=pools, memory=memory)
