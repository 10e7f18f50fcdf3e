"""A plan as it was really carried out. The next decision builds on that, and status shows it."""

from dataclasses import replace

from shorttail.decide.plan import GroupPlan, Plan
from shorttail.decide.state import FALLBACK_TARGET, State, Weights
from shorttail.decide.traffic import overflow
from shorttail.decide.traffic.shares import in_proportion


def with_weights(plan: Plan, before: State, live: Weights, now: float) -> Plan:
    """For when the route does not take the plan's weights. `live` has those that it does have.

    Demand is worked out from the share of traffic that was sent away, so a share that was only
    meant to go would inflate it.
    """
    sent = {name: live.get(name, 0) for name in plan.state.overflow_weights}
    others = []
    if fallback := plan.fallback:
        own = {each.pool.name: live.get(each.pool.name, 0) for each in fallback.pools}
        sent[FALLBACK_TARGET] = sum(own.values())
        within_group = in_proportion(own) if sent[FALLBACK_TARGET] else {}
        others = [_with_pool_weights(fallback, own, within_group, before)]
    primary = replace(_with_pool_weights(plan.primary, live, live, before), overflow_weights=sent)
    groups = (primary, *others)
    state = replace(
        plan.state,
        groups={each.group.role: each.state for each in groups},
        overflow_weights=sent,
        overflow_history=overflow.history_with(primary.group.policy, before, sent, now),
        fallback_since=(before.fallback_since or now) if sent.get(FALLBACK_TARGET) else None,
    )
    moved = sent != before.overflow_weights
    moved |= any((each.weight or 0) != (each.before.weight or 0) for each in primary.pools)
    return replace(plan, groups=groups, shift=plan.shift if moved else None, state=state)


def _with_pool_weights(plan: GroupPlan, shown: Weights, kept: Weights, before: State) -> GroupPlan:
    pools = tuple(
        replace(
            each,
            weight=shown.get(each.pool.name, 0) if shown else None,
            after=replace(
                each.after,
                weight=kept.get(each.pool.name, 0) if kept else None,
                callers=each.before.callers,
            ),
        )
        for each in plan.pools
    )
    since = before.of(plan.group.role).weights_since
    after = {each.pool.name: each.after for each in pools}
    return replace(plan, pools=pools, state=replace(plan.state, pools=after, weights_since=since))
