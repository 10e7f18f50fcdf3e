"""What has changed and is worth an Event. The decisions among them are also kept in status."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from shorttail.api.conditions import Condition, ConditionType, Reason, shortened
from shorttail.decide.plan import PoolPlan
from shorttail.explain import narrative, wording
from shorttail.explain.situation import Situation

_PASSING = (Reason.STARTING, Reason.AWAITING_GATEWAY, Reason.WITHIN_CHANCE, Reason.SEEDING)
_CUTS = (Reason.TRAFFIC_CUT, Reason.SLOW_RETRIEVAL)


@dataclass(frozen=True, slots=True)
class Event:
    reason: str
    message: str
    warning: bool = False


def decisions(situation: Situation) -> Iterator[Event]:
    if situation.blocker:
        return
    plan, observing = situation.plan, situation.observing
    for pool in plan.all_pools:
        before = pool.pool.replicas
        news = pool.replicas != pool.before.ordered and pool.replicas != before
        if news if observing else pool.pool.name in situation.outcome.scaled:
            verb = "Would scale" if observing else "Scaled"
            done = f"{verb} {pool.pool.label} from {before} to {pool.replicas}."
            yield Event(pool.reason, f"{done} {_why_scaled(situation, pool)}")

    moved = any(p.weight is not None and p.weight != (p.before.weight or 0) for p in plan.pools)
    moved |= any(w != plan.outlets_before.get(name, 0) for name, w in plan.memory.outlets.items())
    if moved and situation.has_choice and (observing or situation.outcome.rerouted):
        pools = {p.pool.label: p.weight for p in plan.pools}
        split = narrative.in_percent(pools | narrative.outlets(plan))
        reason, why = _why_moved(situation)
        verb = "Would set" if observing else "Set"
        yield Event(reason, f"{verb} traffic to {split}. {why}", reason in _CUTS)


def transitions(previous: Sequence[Condition], current: Sequence[Condition]) -> Iterator[Event]:
    """A condition is news when it starts to warn, warns of something else, or stops warning."""
    before = {condition.type: condition for condition in previous}
    for condition in current:
        was = before.get(condition.type)
        warned = was.reason if was and _warns(was) else None
        if _warns(condition):
            if condition.reason != warned:
                yield Event(condition.reason, condition.message, warning=True)
        elif warned or (
            (condition.type, condition.status) == (ConditionType.READY, "True")
            and (was is None or was.status != "True")
        ):
            yield Event(condition.reason, condition.message)


def damage(fields: Sequence[str]) -> Iterator[Event]:
    if fields:
        named = shortened(", ".join(f"status.{field}" for field in fields), 600)
        said = f"Left out of the stored status, as unreadable: {named}. The rest is kept."
        yield Event(Reason.STATUS_DAMAGED, said, warning=True)


def _warns(condition: Condition) -> bool:
    return condition.status == "False" and condition.reason not in _PASSING


def _why_scaled(situation: Situation, plan: PoolPlan) -> str:
    if plan.reason is Reason.LEAVING_REGION:
        return narrative.note(plan) or ""
    if plan.reason is Reason.TAKING_OVER:
        return "It is to take traffic from a pool in trouble."
    if plan.reason is Reason.PINNED:
        return "An annotation pins the replicas."
    if plan.after.shortage:
        return f"The scheduler has found room for {plan.after.shortage.fits} there."
    small = situation.plan.fallback
    return narrative.arithmetic(small if small and plan.pool.fallback else situation.plan)


def _why_moved(situation: Situation) -> tuple[Reason, str]:
    pools, before = situation.plan.pools, situation.plan.outlets_before
    if situation.overrides.weights:
        return Reason.PINNED, "An annotation pins the weights."
    losing = [p for p in pools if (p.weight or 0) < (p.before.weight or 0)]
    gaining = [p for p in pools if (p.weight or 0) > (p.before.weight or 0)]
    for plan in losing:
        pool, cut = plan.pool, plan.after.cut
        if pool.stalled:
            return Reason.TRAFFIC_CUT, f"In {pool.label}, {pool.stalled[0]} is stalled."
        if not pool.ready:
            return Reason.TRAFFIC_CUT, f"{pool.label} has no ready endpoint."
        if plan.health.slow_retrieval and (searches := plan.health.retrieval):
            return Reason.SLOW_RETRIEVAL, f"In {pool.label}, {wording.sentence(searches)}"
        errors = plan.health.errors if plan.health.own_failures else None
        for verdict in (*plan.health.enforced, errors):
            if verdict and verdict.significant:
                return Reason.TRAFFIC_CUT, f"In {pool.label}, {wording.sentence(verdict)}"
        if plan.health.failures_unexplained:
            return Reason.REBALANCED, f"Requests fail in {pool.label}, so others are tried too."
        if plan.health.backed_up:
            return Reason.TRAFFIC_CUT, f"In {pool.label}, the queue grows and will miss the target."
        if not plan.eligible:
            return Reason.LEAVING_REGION, f"{pool.label}: {narrative.note(plan)}"
        if cut and cut.limit < 1:
            return Reason.REBALANCED, f"{pool.label} has not recovered yet."
    for plan in gaining:
        if plan.pool.stalled:
            return Reason.REBALANCED, f"{plan.pool.label} is tried, to see if it is still stalled."
        if plan.after.cut and plan.after.cut.rising:
            return Reason.TRAFFIC_RETURNING, f"{plan.pool.label} shows no breach."
    if any(w > before.get(name, 0) for name, w in situation.plan.memory.outlets.items()):
        return Reason.OVERFLOWING, "The primary's pools here have no room for the rest."
    return Reason.REBALANCED, "Shares follow what each pool can serve."
