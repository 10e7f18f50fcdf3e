"""A plan as it was really carried out. The next decision builds on that, and status shows it."""

from dataclasses import replace

from shorttail.decide import outlets
from shorttail.decide.memory import Memory
from shorttail.decide.plan import Plan
from shorttail.decide.policy import Policy
from shorttail.decide.traffic import FALLBACK, Weights, in_proportion


def with_weights(policy: Policy, plan: Plan, before: Memory, live: Weights, now: float) -> Plan:
    """For when the route does not take the plan's weights. `live` has those that it does have.

    Demand is worked out from the share of traffic that was sent away, so a share that was only
    meant to go would inflate it.
    """
    away = {name: live.get(name, 0) for name in plan.memory.outlets}
    plan = _with_pool_weights(plan, live, live)
    if small := plan.fallback:
        theirs = {each.pool.name: live.get(each.pool.name, 0) for each in small.pools}
        away[FALLBACK] = sum(theirs.values())
        # Within the fallback, remembered weights are shares of its own traffic.
        small = _with_pool_weights(small, theirs, in_proportion(theirs) if away[FALLBACK] else {})
    memory = replace(
        plan.memory,
        weights_since=before.weights_since,
        outlets=away,
        away=outlets.remember(policy, before, away, now) if away else (),
        fallback=small.memory if small else None,
        fallback_since=(before.fallback_since or now) if away.get(FALLBACK) else None,
    )
    return replace(plan, fallback=small, memory=memory)


def _with_pool_weights(plan: Plan, shown: Weights, remembered: Weights) -> Plan:
    pools = tuple(
        replace(
            each,
            weight=shown.get(each.pool.name, 0) if shown else None,
            after=replace(
                each.after,
                weight=remembered.get(each.pool.name, 0) if remembered else None,
                callers=each.before.callers,
            ),
        )
        for each in plan.pools
    )
    memory = replace(plan.memory, pools={each.pool.name: each.after for each in pools})
    return replace(plan, pools=pools, memory=memory)
