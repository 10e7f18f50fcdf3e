"""The whole status, and when a new one is worth writing."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from shorttail.api.conditions import Condition, ConditionType, Reason, State
from shorttail.api.durations import spell
from shorttail.api.sla import RETRIEVAL_STAGE
from shorttail.api.status import (
    AIDeploymentStatus,
    CapacityStatus,
    ColdStartStatus,
    CutStatus,
    Decision,
    MetricsStatus,
    PoolStatus,
    ReplicaStatus,
)
from shorttail.api.times import stamp
from shorttail.decide.plan import PoolPlan
from shorttail.explain import conditions, forecast, narrative, notices, sla, wording
from shorttail.explain.notices import Notice
from shorttail.explain.situation import Situation

REMEMBERED_DECISIONS = 10
FIGURES_SECONDS = 60
"""Figures alone are written at most this often: each write wakes every GitOps tool."""

S = TypeVar("S")


def describe(
    situation: Situation, previous: AIDeploymentStatus
) -> tuple[AIDeploymentStatus, list[Notice]]:
    plan, memory = situation.plan, situation.plan.memory
    current = conditions.derive(situation, previous.conditions)
    decided = list(notices.decisions(situation))
    made = [
        Decision(time=stamp(situation.now), reason=d.reason, message=d.message) for d in decided
    ]
    carried_out = not (situation.blocker or situation.observing or situation.outcome.failure)
    status = AIDeploymentStatus(
        observed_generation=situation.generation,
        applied_generation=situation.generation if carried_out else previous.applied_generation,
        conditions=current,
        summary=_summary(situation, current),
        reason=_headline(situation, current),
        holding=narrative.holding(situation),
        next=narrative.upcoming(situation),
        sla=sla.sla_status(situation, previous.sla),
        replicas=ReplicaStatus(
            ready=plan.ready,
            desired=plan.replicas,
            display=f"{plan.ready}/{plan.replicas}",
            for_load=memory.for_load,
            arithmetic=narrative.arithmetic(plan),
        ),
        shifted=narrative.shifted(plan),
        requests_per_second=wording.rounded(memory.demand),
        capacity=_capacity(situation),
        forecast=forecast.forecast_status(situation),
        cold_start=ColdStartStatus(
            lead_time=spell(round(plan.lead_seconds)),
            recent_seconds=[round(seconds) for seconds in memory.cold_starts.seconds],
            measured_until=stamp(memory.cold_starts.until) if memory.cold_starts.until else None,
        ),
        signals=sla.signals(situation),
        metrics=MetricsStatus(
            scraped=f"{situation.background.scraped}/{plan.ready}",
            scrape_interval=situation.scrape_interval,
            matchers=situation.matchers,
        ),
        pools=[_pool(pool) for pool in plan.pools],
        decisions=[*previous.decisions, *made][-REMEMBERED_DECISIONS:],
    )
    return status, [*decided, *notices.transitions(previous.conditions, current)]


def worth_writing(old: S, new: S, seconds_since: float, states: Callable[[S], object]) -> bool:
    return states(old) != states(new) or (seconds_since >= FIGURES_SECONDS and old != new)


def states(status: AIDeploymentStatus) -> object:
    """What is written at once when it changes, as opposed to figures."""
    sla_status = status.sla
    budget = sla_status.budget if sla_status else None
    return (
        status.observed_generation,
        status.applied_generation,
        status.reason,
        [c.message for c in status.conditions[:1] if c.status == "False"],
        status.decisions,
        [(c.type, c.status, c.reason) for c in status.conditions],
        sla_status and (sla_status.state, [o.state for o in sla_status.objectives]),
        budget and (budget.state, budget.blame, [stage.state for stage in budget.stages]),
        status.capacity and status.capacity.source,
        [(p.name, p.replicas, p.ready, p.weight, p.stalled_pods, p.cut) for p in status.pools],
        # A pool on a trickle of traffic passes in and out of Idle, which is no news.
        [p.state for p in status.pools if p.state not in (State.IDLE, State.MET)],
        [
            (p.callers_percent, p.retrieval and p.retrieval.state is State.BREACHED)
            for p in status.pools
        ],
    )


def _headline(situation: Situation, current: Sequence[Condition]) -> str:
    failed = {c.type: c.reason for c in current if c.status == "False"}
    if failed.get(ConditionType.SLA_MET) != Reason.NO_PROGRESS:
        failed.pop(ConditionType.SLA_MET, None)
    if failed:
        return next(iter(failed.values()))
    for plan in situation.plan.pools:
        if (cut := plan.after.cut) and 100 * cut.limit < plan.usual_weight:
            cause = Reason.SLOW_RETRIEVAL if cut.retrieval else Reason.TRAFFIC_CUT
            return Reason.TRAFFIC_RETURNING if cut.rising else cause
    return situation.plan.sizing.reason


def _summary(situation: Situation, current: Sequence[Condition]) -> str:
    ready, sla_met = current[:2]
    if ready.status != "True":
        return ready.message
    plan = situation.plan
    verdict = sla_met.message.partition(". ")[0].removesuffix(".")
    moved = f", with traffic shifted to {where}" if (where := narrative.shifted(plan)) else ""
    return f"{verdict}; {plan.ready} of {plan.replicas} replicas ready{moved}."


def _capacity(situation: Situation) -> CapacityStatus:
    plan, learned = situation.plan, situation.plan.memory.learned
    if situation.policy.capacity:
        return CapacityStatus(requests_per_second=plan.capacity, source="Spec")
    return CapacityStatus(
        requests_per_second=plan.capacity and wording.rounded(plan.capacity),
        source="Learning" if learned.safe is None else "Learned",
        tokens_per_request=wording.rounded(learned.request_work, 3),
        best_tokens_per_second=wording.rounded(learned.best, 3),
        tokens_per_second=wording.rounded(learned.safe or learned.trusted, 3),
        learned_for=learned.workload,
    )


def _pool(plan: PoolPlan) -> PoolStatus:
    pool, cut, searches = plan.pool, plan.after.cut, plan.health.retrieval
    arriving = None if pool.blind else pool.load.arriving
    return PoolStatus(
        name=pool.name,
        region=pool.region,
        replicas=plan.replicas,
        ready=pool.ready,
        weight=plan.after.weight,
        requests_per_second=arriving and wording.rounded(arriving),
        state=plan.health.state,
        objectives=[wording.judgement(wording.subject(v.goal), v) for v in plan.health.verdicts],
        retrieval=searches and wording.judgement(RETRIEVAL_STAGE, searches),
        callers_percent=round(100 * plan.after.callers) or None,
        stalled_pods=list(pool.stalled) or None,
        note=narrative.note(plan),
        cut=cut
        and CutStatus(
            limit_percent=round(100 * cut.limit, 1),
            since=stamp(cut.since),
            relapses=cut.relapses,
            rising=cut.rising,
            overloaded=cut.overloaded,
            retrieval=cut.retrieval,
        ),
    )
