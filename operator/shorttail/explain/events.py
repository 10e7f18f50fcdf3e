"""What has changed and is worth an Event. The decisions among them are also kept in status."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from shorttail.api.conditions import Condition, ConditionType, Reason, shortened
from shorttail.api.remediation import RolloutStatus
from shorttail.decide.plan import Cause, PoolPlan, Shift
from shorttail.explain import gpus, narrative, pods, revisions, wording
from shorttail.explain.situation import Situation

_PASSING = (
    Reason.STARTING,
    Reason.AWAITING_GATEWAY,
    Reason.WITHIN_CHANCE,
    Reason.SEEDING,
    Reason.AWAITING_GPUS,
)
_CUTS = (Reason.TRAFFIC_CUT, Reason.SLOW_RETRIEVAL)
_SHIFTS = {
    Cause.PINNED: (Reason.PINNED, "An annotation pins the weights."),
    Cause.STALLED: (Reason.TRAFFIC_CUT, "In {pool}, {pod} is stalled."),
    Cause.NO_ENDPOINT: (Reason.TRAFFIC_CUT, "{pool} has no ready endpoint."),
    Cause.SLOW_RETRIEVAL: (Reason.SLOW_RETRIEVAL, "In {pool}, {verdict}"),
    Cause.BREACH: (Reason.TRAFFIC_CUT, "In {pool}, {verdict}"),
    Cause.COMPARING_FAILURES: (
        Reason.REBALANCED,
        "Requests fail in {pool}, so others are tried too.",
    ),
    Cause.QUEUE: (Reason.TRAFFIC_CUT, "In {pool}, the queue grows and will miss the target."),
    Cause.LEAVING: (Reason.LEAVING_REGION, "{pool}: {note}"),
    Cause.NOT_RECOVERED: (Reason.REBALANCED, "{pool} has not recovered yet."),
    Cause.PROBING_STALL: (Reason.REBALANCED, "{pool} gets a little, to see if it still stalls."),
    Cause.RECOVERING: (Reason.TRAFFIC_RETURNING, "{pool} is no longer in breach."),
    Cause.NO_ROOM: (Reason.OVERFLOWING, "The primary's pools here have no room for the rest."),
    Cause.CAPACITY: (Reason.REBALANCED, "Shares follow what each pool can serve."),
}


@dataclass(frozen=True, slots=True)
class Event:
    reason: str
    message: str
    warning: bool = False


def decisions(situation: Situation) -> Iterator[Event]:
    yield from _spare_taken_back(situation)
    if situation.blocker:
        return
    plan, observing = situation.plan, situation.observing
    for pool in plan.all_pools:
        before = pool.pool.replicas
        news = pool.replicas != pool.before.ordered and pool.replicas != before
        scaled = pool.pool.name in situation.outcome.scaled and pool.replicas != before
        if news if observing else scaled:
            verb = "Would scale" if observing else "Scaled"
            done = f"{verb} {pool.pool.label} from {before} to {pool.replicas}."
            yield Event(pool.reason, f"{done} {_why_scaled(situation, pool)}")

    if plan.shift and situation.has_choice and (observing or situation.outcome.rerouted):
        pools = {p.pool.label: p.weight for p in plan.primary.pools}
        split = narrative.in_percent(pools | narrative.overflow_weights(plan))
        reason, why = _why_shifted(plan.shift)
        verb = "Would set" if observing else "Set"
        yield Event(reason, f"{verb} traffic to {split}. {why}", reason in _CUTS)


def _spare_taken_back(situation: Situation) -> Iterator[Event]:
    for plan in situation.plan.all_pools if situation.blocker or situation.observing else ():
        pool, claim = plan.pool, plan.gpu_claim
        if claim and pool.allotment and pool.name in situation.outcome.scaled:
            yield Event(
                Reason.SPARE,
                f"Scaled {pool.label} from {pool.replicas} to {claim.replicas}. GPUBudget"
                f" {pool.allotment.budget} has taken back spare GPUs.",
            )


def remedies(situation: Situation, previous: RolloutStatus | None) -> Iterator[Event]:
    yield from (Event(step.reason, step.message) for step in pods.steps(situation))
    trial, found = situation.plan.state.remedies.trial, revisions.of_trial(situation)
    was = previous and (previous.revision, previous.phase)
    if trial and found and was != (trial.revision, trial.phase):
        yield Event(found.reason, found.message, warning=found.reason is Reason.ROLLED_BACK)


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
    if by_budget := gpus.why_scaled(plan):
        return by_budget
    if plan.reason is Reason.LEAVING_REGION:
        return narrative.note(plan) or ""
    if plan.reason is Reason.TAKING_OVER:
        return "It is to take traffic from a pool in trouble."
    if plan.reason is Reason.PINNED:
        return "An annotation pins the replicas."
    if plan.after.shortage:
        return f"The scheduler has found room for {plan.after.shortage.fits} there."
    fallback = situation.plan.fallback if plan.pool.fallback else None
    return narrative.arithmetic(fallback or situation.plan.primary)


def _why_shifted(shift: Shift) -> tuple[Reason, str]:
    reason, text = _SHIFTS[shift.cause]
    if shift.pool is None:
        return reason, text
    return reason, text.format(
        pool=shift.pool.pool.label,
        pod=next(iter(shift.pool.pool.stalled), None),
        verdict=shift.verdict and wording.sentence(shift.verdict),
        note=narrative.note(shift.pool),
    )
