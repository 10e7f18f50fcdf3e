"""The whole status."""

from collections.abc import Sequence

from shorttail.api.conditions import Condition, ConditionType, Reason
from shorttail.api.remediation import RolloutStatus
from shorttail.api.sla import RETRIEVAL_STAGE
from shorttail.api.status import (
    AIDeploymentStatus,
    Decision,
    FallbackStatus,
    MetricsStatus,
    PeerStatus,
    PoolStatus,
    ReplicaStatus,
)
from shorttail.api.times import stamp
from shorttail.decide.inputs import Peer
from shorttail.decide.plan import Plan, PoolPlan
from shorttail.decide.state import FALLBACK_TARGET, Phase, peer_target
from shorttail.explain import (
    causes,
    conditions,
    events,
    forecast,
    gpus,
    narrative,
    pods,
    queue,
    requests,
    revisions,
    sla,
    stored,
    stored_remedies,
    wording,
)
from shorttail.explain.events import Event
from shorttail.explain.situation import Situation

REMEMBERED_DECISIONS = 10
_MOST_PRESSING = (
    *(ConditionType.READY, ConditionType.REVISION_HEALTHY, ConditionType.SLA_MET),
    *(ConditionType.METRICS_AVAILABLE, ConditionType.PODS_HEALTHY),
)
_SAID_ONCE = {
    *(Reason.SLOW_POD, Reason.FAILING_POD, Reason.STALLED_POD),
    *(Reason.TRYING, Reason.PROMOTED, Reason.ROLLED_BACK),
}
"""These have Events of their own, which a change of condition need not repeat."""


def describe(
    situation: Situation, previous: AIDeploymentStatus
) -> tuple[AIDeploymentStatus, list[Event]]:
    """All that `changes.states` looks at. `with_figures` adds the rest."""
    plan, primary = situation.plan, situation.plan.primary
    current = conditions.derive(situation, previous.conditions)
    decided = [*events.decisions(situation), *events.remedies(situation, previous.rollout)]
    made = [
        Decision(time=stamp(situation.now), reason=d.reason, message=d.message) for d in decided
    ]
    warnings = [*situation.warnings, *narrative.unequal_variants(situation)]
    carried_out = situation.outcome.complete and not (situation.blocker or situation.observing)
    references = previous.applied_references if situation.blocker else list(situation.references)
    status = AIDeploymentStatus(
        observed_generation=situation.generation,
        applied_generation=situation.generation if carried_out else previous.applied_generation,
        applied_references=references or None,
        conditions=current,
        reason=_headline(situation, current),
        warnings=warnings or None,
        holding=narrative.holding(situation),
        sla=sla.sla_status(situation, previous.sla),
        capacity=stored.capacity_status(primary),
        # The end of loading is written at once. Its start is not, or a restart would write it all.
        forecast=previous.forecast if primary.group.history_pending else None,
        pools=[_pool(situation, pool) for pool in plan.all_pools],
        former_pools=stored.former_pools(previous, primary, situation.now) or None,
        variants=stored.variants_status(primary) or None,
        fallback=_fallback(plan),
        peers=[_peer(peer, plan) for peer in plan.peers] or None,
        rollout=_rollout(situation),
        decisions=[*previous.decisions, *made][-REMEMBERED_DECISIONS:],
    )
    fresh = (text for text in warnings if text not in (previous.warnings or ()))
    warned = (Event(Reason.SPEC_WARNING, text, warning=True) for text in fresh)
    named = [Event(each.reason, each.message, warning=True) for each in pods.news(situation)]
    said = {event.reason for event in (*named, *decided)} & _SAID_ONCE
    changed = (e for e in events.transitions(previous.conditions, current) if e.reason not in said)
    return status, [*named, *decided, *warned, *changed]


def with_figures(brief: AIDeploymentStatus, situation: Situation) -> AIDeploymentStatus:
    plan, primary = situation.plan, situation.plan.primary
    pools = [
        shown.model_copy(
            update={
                "cause": causes.cause(situation, each),
                "pods": pods.rows(situation, each) or None,
            }
        )
        for shown, each in zip(brief.pools, plan.all_pools, strict=True)
    ]
    figures = {
        "summary": _summary(situation, brief.conditions, pools),
        "pools": pools,
        "next": narrative.upcoming(situation),
        "replicas": ReplicaStatus(
            ready=primary.ready,
            desired=primary.replicas,
            display=f"{primary.ready}/{primary.replicas}",
            for_load=primary.state.load_replicas,
            arithmetic=narrative.arithmetic(primary),
        ),
        "shifted": narrative.shifted(plan),
        "requests_per_second": wording.rounded(plan.state.demand_rps),
        "requests": requests.requests_status(situation),
        "queue": queue.queue_status(situation),
        "forecast": forecast.forecast_status(situation),
        "cold_start": stored.cold_start_status(primary),
        "signals": sla.signals(situation),
        "metrics": MetricsStatus(
            scraped=f"{situation.background.scraped}/{primary.ready}",
            scrape_interval=situation.scrape_interval,
            matchers=situation.matchers,
        ),
    }
    return AIDeploymentStatus(**dict(brief) | figures)


def _headline(situation: Situation, current: Sequence[Condition]) -> str:
    if situation.overrides.paused_until or situation.overrides.pinned_until:
        return Reason.PAUSED if situation.overrides.paused_until else Reason.PINNED
    failed = {c.type: c.reason for c in current if c.status == "False"}
    if failed.get(ConditionType.SLA_MET) != Reason.NO_PROGRESS:
        failed.pop(ConditionType.SLA_MET, None)
    if failed:
        return next(failed[kind] for kind in (*_MOST_PRESSING, *failed) if kind in failed)
    for plan in situation.plan.primary.pools:
        if (breaker := plan.after.breaker) and 100 * breaker.limit < plan.usual_weight:
            cause = Reason.SLOW_RETRIEVAL if breaker.slow_retrieval else Reason.TRAFFIC_CUT
            return cause if breaker.phase is Phase.OPEN else Reason.TRAFFIC_RETURNING
    if situation.plan.state.remedies.running_trial:
        return Reason.TRYING
    overflowing = any(situation.plan.state.overflow_weights.values())
    return Reason.OVERFLOWING if overflowing else situation.plan.primary.sizing.reason


def _summary(
    situation: Situation, current: Sequence[Condition], pools: Sequence[PoolStatus]
) -> str:
    ready, sla_met = current[:2]
    if ready.status != "True":
        return ready.message
    plan, primary = situation.plan, situation.plan.primary
    shift = "with traffic shifted" if situation.policy.acting else "and traffic would be shifted"
    moved = f", {shift} to {where}" if (where := narrative.shifted(plan)) else ""
    replicas = f"{primary.ready} of {primary.replicas} replicas ready{moved}"
    kinds = (ConditionType.REVISION_HEALTHY, ConditionType.PODS_HEALTHY)
    culprits = [c.message for c in current if c.type in kinds and c.status != "True"]
    cause = [pool.cause for pool in pools if pool.cause and sla_met.status == "False"][:1]
    more = "".join(f" {_first_sentence(text)}." for text in (*culprits, *cause))
    return f"{_first_sentence(sla_met.message)}; {replicas}.{more}"


def _first_sentence(text: str) -> str:
    return text.partition(". ")[0].removesuffix(".")


def _rollout(situation: Situation) -> RolloutStatus | None:
    trial, found = situation.plan.state.remedies.trial, revisions.of_trial(situation)
    if not (trial and found):
        return None
    return stored_remedies.rollout_status(situation.policy, trial, found.message)


def _fallback(plan: Plan) -> FallbackStatus | None:
    if plan.fallback is None:
        return None
    since = plan.state.fallback_since
    return FallbackStatus(
        traffic_percent=plan.state.overflow_weights[FALLBACK_TARGET],
        since=stamp(since) if since else None,
        serves_name=plan.fallback.group.withheld is None,
        capacity=stored.capacity_status(plan.fallback),
        cold_start=stored.cold_start_status(plan.fallback),
    )


def _peer(peer: Peer, plan: Plan) -> PeerStatus:
    breaker, note = plan.state.peer_breakers.get(peer_target(peer.region)), None
    if peer.problem:
        note = peer.problem.message
    elif peer.spare is None:
        note = "Its figures are stale, or its capacity is not known yet."
    elif breaker and breaker.is_limiting:
        note = f"It has lately been down, so it is limited to {breaker.limit:.0%} of traffic."
    return PeerStatus(
        region=peer.region,
        weight=plan.state.overflow_weights[peer_target(peer.region)],
        spare_requests_per_second=peer.spare and wording.rounded(peer.spare),
        note=note,
        cut=breaker and stored.breaker_status(breaker),
    )


def _pool(situation: Situation, plan: PoolPlan) -> PoolStatus:
    remedy = situation.plan.state.remedies.of(plan.pool.name)
    pool, after, searches = plan.pool, plan.after, plan.health.retrieval
    arriving = None if pool.blind else pool.load.arriving
    verdicts = plan.health.verdicts
    return PoolStatus(
        name=pool.name,
        region=pool.region,
        variant=pool.variant,
        fallback=pool.fallback or None,
        replicas=plan.replicas,
        ready=pool.ready,
        weight=plan.weight if pool.fallback else after.weight,
        requests_per_second=arriving and wording.rounded(arriving),
        state=plan.health.state,
        objectives=[wording.judgement(wording.subject(v.objective), v) for v in verdicts],
        retrieval=searches and wording.judgement(RETRIEVAL_STAGE, searches),
        callers_percent=round(100 * after.callers) or None,
        stalled_pods=list(pool.stalled) or None,
        note=narrative.note(plan),
        diagnosis=plan.diagnosis,
        over_capacity=after.overload is not None or None,
        shortage=after.shortage and stored.shortage_status(after.shortage),
        cut=after.breaker and stored.breaker_status(after.breaker),
        bad_pods=list(map(stored_remedies.bad_pod_status, after.bad_pods)) or None,
        replacements=stored_remedies.replacements_status(remedy) or None,
        revision=after.revision and stored_remedies.revision_status(after.revision),
        losses=stored.loss_status(after.losses) if after.losses else None,
        last_start=situation.starts.get(pool.name),
        gpu_budget=gpus.share_status(plan),
    )
