"""The whole status."""

from collections.abc import Sequence

from shorttail.api.conditions import Condition, ConditionType, Reason
from shorttail.api.durations import spell
from shorttail.api.sla import RETRIEVAL_STAGE
from shorttail.api.status import (
    AIDeploymentStatus,
    CapacityStatus,
    ColdStartStatus,
    CutStatus,
    Decision,
    FallbackStatus,
    MetricsStatus,
    PeerStatus,
    PoolStatus,
    ReplicaStatus,
    ShortageStatus,
)
from shorttail.api.times import stamp
from shorttail.decide.memory import Cut
from shorttail.decide.outlets import peer_key
from shorttail.decide.plan import Plan, PoolPlan
from shorttail.decide.policy import Policy
from shorttail.decide.snapshot import Peer
from shorttail.decide.traffic import FALLBACK
from shorttail.explain import conditions, events, forecast, narrative, requests, sla, wording
from shorttail.explain.events import Event
from shorttail.explain.situation import Situation

REMEMBERED_DECISIONS = 10


def describe(
    situation: Situation, previous: AIDeploymentStatus
) -> tuple[AIDeploymentStatus, list[Event]]:
    plan, memory = situation.plan, situation.plan.memory
    current = conditions.derive(situation, previous.conditions)
    decided = list(events.decisions(situation))
    made = [
        Decision(time=stamp(situation.now), reason=d.reason, message=d.message) for d in decided
    ]
    carried_out = situation.outcome.complete and not (situation.blocker or situation.observing)
    references = previous.applied_references if situation.blocker else list(situation.references)
    status = AIDeploymentStatus(
        observed_generation=situation.generation,
        applied_generation=situation.generation if carried_out else previous.applied_generation,
        applied_references=references or None,
        conditions=current,
        summary=_summary(situation, current),
        reason=_headline(situation, current),
        warnings=list(situation.warnings) or None,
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
        requests=requests.requests_status(situation),
        capacity=_capacity(situation.policy, plan),
        forecast=forecast.forecast_status(situation),
        cold_start=_cold_start(plan),
        signals=sla.signals(situation),
        metrics=MetricsStatus(
            scraped=f"{situation.background.scraped}/{plan.ready}",
            scrape_interval=situation.scrape_interval,
            matchers=situation.matchers,
        ),
        pools=[_pool(pool) for pool in plan.all_pools],
        fallback=_fallback(situation),
        peers=[_peer(peer, plan) for peer in plan.peers] or None,
        decisions=[*previous.decisions, *made][-REMEMBERED_DECISIONS:],
    )
    fresh = (text for text in situation.warnings if text not in (previous.warnings or ()))
    warned = (Event(Reason.SPEC_WARNING, text, warning=True) for text in fresh)
    return status, [*decided, *warned, *events.transitions(previous.conditions, current)]


def _headline(situation: Situation, current: Sequence[Condition]) -> str:
    if situation.overrides.paused_until or situation.overrides.pinned_until:
        return Reason.PAUSED if situation.overrides.paused_until else Reason.PINNED
    failed = {c.type: c.reason for c in current if c.status == "False"}
    if failed.get(ConditionType.SLA_MET) != Reason.NO_PROGRESS:
        failed.pop(ConditionType.SLA_MET, None)
    if failed:
        return next(iter(failed.values()))
    for plan in situation.plan.pools:
        if (cut := plan.after.cut) and 100 * cut.limit < plan.usual_weight:
            cause = Reason.SLOW_RETRIEVAL if cut.retrieval else Reason.TRAFFIC_CUT
            return Reason.TRAFFIC_RETURNING if cut.rising else cause
    overflowing = any(situation.plan.memory.outlets.values())
    return Reason.OVERFLOWING if overflowing else situation.plan.sizing.reason


def _summary(situation: Situation, current: Sequence[Condition]) -> str:
    ready, sla_met = current[:2]
    if ready.status != "True":
        return ready.message
    plan = situation.plan
    verdict = sla_met.message.partition(". ")[0].removesuffix(".")
    moved = f", with traffic shifted to {where}" if (where := narrative.shifted(plan)) else ""
    return f"{verdict}; {plan.ready} of {plan.replicas} replicas ready{moved}."


def _fallback(situation: Situation) -> FallbackStatus | None:
    policy, small, memory = (
        situation.policy.fallback,
        situation.plan.fallback,
        situation.plan.memory,
    )
    if policy is None or small is None:
        return None
    return FallbackStatus(
        traffic_percent=memory.outlets[FALLBACK],
        since=stamp(memory.fallback_since) if memory.fallback_since else None,
        serves_name=small.withheld is None,
        capacity=_capacity(policy, small),
        cold_start=_cold_start(small),
    )


def _peer(peer: Peer, plan: Plan) -> PeerStatus:
    cut, note = plan.memory.peer_cuts.get(peer_key(peer.region)), None
    if peer.problem:
        note = peer.problem.message
    elif peer.spare is None:
        note = "Its figures are stale, or its capacity is not known yet."
    elif cut and cut.limit < 1:
        note = f"It has lately been down, so it is limited to {cut.limit:.0%} of traffic."
    return PeerStatus(
        region=peer.region,
        weight=plan.memory.outlets[peer_key(peer.region)],
        spare_requests_per_second=peer.spare and wording.rounded(peer.spare),
        note=note,
        cut=cut and _cut(cut),
    )


def _cold_start(plan: Plan) -> ColdStartStatus:
    starts = plan.memory.cold_starts
    return ColdStartStatus(
        lead_time=spell(round(plan.lead_seconds)),
        recent_seconds=[round(seconds) for seconds in starts.seconds],
        measured_until=stamp(starts.until) if starts.until else None,
    )


def _capacity(policy: Policy, plan: Plan) -> CapacityStatus:
    learned = plan.memory.learned
    if policy.capacity:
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
    short = plan.after.shortage
    arriving = None if pool.blind else pool.load.arriving
    return PoolStatus(
        name=pool.name,
        region=pool.region,
        fallback=pool.fallback or None,
        replicas=plan.replicas,
        ready=pool.ready,
        weight=plan.weight if pool.fallback else plan.after.weight,
        requests_per_second=arriving and wording.rounded(arriving),
        state=plan.health.state,
        objectives=[wording.judgement(wording.subject(v.goal), v) for v in plan.health.verdicts],
        retrieval=searches and wording.judgement(RETRIEVAL_STAGE, searches),
        callers_percent=round(100 * plan.after.callers) or None,
        stalled_pods=list(pool.stalled) or None,
        note=narrative.note(plan),
        over_capacity=plan.after.swamped_at is not None or None,
        shortage=short
        and ShortageStatus(
            fits=short.fits,
            since=stamp(short.since),
            reason=short.problem.reason,
            message=short.problem.message,
        ),
        cut=cut and _cut(cut),
    )


def _cut(cut: Cut) -> CutStatus:
    return CutStatus(
        limit_percent=round(100 * cut.limit, 1),
        since=stamp(cut.since),
        relapses=cut.relapses,
        rising=cut.rising,
        overloaded=cut.overloaded,
        retrieval=cut.retrieval,
        mostly_late=cut.mostly_late or None,
    )
