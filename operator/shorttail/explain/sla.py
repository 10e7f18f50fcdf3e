"""`status.sla` and `status.signals`."""

import math

from shorttail.api.conditions import SlaState
from shorttail.api.durations import seconds, spell
from shorttail.api.model import Engine
from shorttail.api.sla import Metric
from shorttail.api.status import BudgetStatus, LatencyChange, ObjectiveStatus, Signals, SlaStatus
from shorttail.api.times import stamp
from shorttail.decide.assess.verdict import Verdict, samples_needed
from shorttail.decide.histogram import Samples
from shorttail.decide.state import peer_target
from shorttail.explain import budget, requests, wording
from shorttail.explain.situation import Situation

REMEMBERED_CHANGES = 20
TIMEOUT_MARGIN = 1.5


def sla_status(situation: Situation, previous: SlaStatus | None) -> SlaStatus:
    plan, background = situation.plan, situation.background
    first = plan.verdicts[0]
    return SlaStatus(
        state=plan.sla_state,
        latency=wording.reading(first),
        target=wording.target(first.objective),
        window=spell(situation.policy.window_seconds),
        compliance_period=_period_covered(situation),
        objectives=[
            _objective(situation, *parts)
            for parts in zip(plan.verdicts, background.past, background.vantages, strict=True)
        ],
        budget=_budget(situation),
        recent=_recent(previous.recent if previous else [], situation),
    )


def sentence(situation: Situation, verdict: Verdict) -> str:
    model = situation.spec.model
    takes_edges = (
        bool(model.image)
        and not situation.spec.front_door
        and model.engine in (Engine.VLLM, Engine.SGLANG)
    )
    return wording.sentence(verdict, takes_edges=takes_edges)


def signals(situation: Situation) -> Signals | None:
    if situation.blind:
        return None
    background = situation.background
    loads = [plan.pool.load for plan in situation.plan.primary.pools]
    prompt = _weighted([(load.prompt_tokens, load.finishing) for load in loads])
    output = _weighted([(load.output_tokens, load.finishing) for load in loads])
    account = requests.account(situation)
    sees_leavers = account.ended and not all(load.hides_leavers for load in loads)
    return Signals(
        waiting=int(wording.rounded(sum(load.waiting for load in loads))),
        queue_growth_per_minute=int(wording.rounded(60 * sum(x.queue_growth for x in loads))),
        tail_ratio=_tail_ratio(situation),
        cancelled_percent=wording.rounded(100 * account.left / account.ended)
        if sees_leavers
        else None,
        prompt_tokens=int(wording.rounded(prompt)) if prompt else None,
        prompt_trend_percent=_trend(prompt, background.usual_prompt_tokens),
        output_tokens=int(wording.rounded(output)) if output else None,
        output_trend_percent=_trend(output, background.usual_output_tokens),
        suggested_timeout=_suggested_timeout(background.past_end_to_end),
    )


def _period_covered(situation: Situation) -> str:
    """Rounded down coarsely, so that it is seldom rewritten while it grows."""
    wanted, covered = situation.spec.sla.compliance_period, situation.background.past_seconds
    if covered is None or covered >= 0.98 * seconds(wanted):
        return wanted
    unit = next((unit for unit in "dhm" if covered >= seconds(f"1{unit}")), "m")
    count = max(1, int(covered / seconds(f"1{unit}")))
    return f"{count if count < 10 or unit == 'd' else count // 10 * 10}{unit}"


def _objective(
    situation: Situation, verdict: Verdict, past: Samples, vantage: str | None
) -> ObjectiveStatus:
    objective = verdict.objective
    compliance = budget_left = None
    past = past.with_misses(objective.threshold)
    if (count := past.count + past.untimed.unknown) >= samples_needed(objective):
        met, missed = (
            past.surely_within(objective.threshold) / count,
            past.over(objective.threshold) / count,
        )
        # Rounded down, so that 100 means all of them.
        decimals = 10 if objective.allowed_share >= 0.01 else 1000
        compliance = math.floor(round(100 * met * decimals, 6)) / decimals
        budget_left = round(100 * (1 - missed / objective.allowed_share))
    return ObjectiveStatus(
        **dict(wording.judgement(wording.subject(objective), verdict)),
        message=sentence(situation, verdict),
        action="Enforce" if objective.enforced else "Report",
        measured_at=vantage,
        compliance_percent=compliance,
        error_budget_left_percent=budget_left,
    )


def _budget(situation: Situation) -> BudgetStatus | None:
    spec, background = situation.spec.sla.budget, situation.background
    if spec is None:
        return None
    serving = [p.pool for p in situation.plan.primary.pools if p.pool.ready and p.weight != 0]
    network = max((pool.remote or 0 for pool in serving), default=0)
    unseen = max((pool.unseen_network for pool in serving), default=0)
    for peer in situation.plan.peers:
        if situation.plan.state.overflow_weights[peer_target(peer.region)]:
            network, unseen = max(network, peer.round_trip), max(unseen, peer.round_trip)
    parts = budget.break_down(
        spec, situation.policy, background.stages, background.first_token, unseen
    )
    warning = None
    if (
        parts.planned_seconds > seconds(spec.target)
        or not parts.stages[budget.MODEL].objective.threshold
    ):
        warning = (
            f"The stages' targets add up to {spell(parts.planned_seconds)}, so meeting them all"
            f" cannot keep the first token within {spell(seconds(spec.target))}."
        )
    return BudgetStatus(
        state=parts.state,
        target=spell(seconds(spec.target)),
        estimate=wording.between(*parts.estimate) if parts.estimate else None,
        network=spell(network) if network else None,
        critical_path=parts.critical_path,
        blame=parts.blame,
        warning=warning,
        stages=[wording.judgement(name, verdict) for name, verdict in parts.stages.items()],
    )


def _recent(changes: list[LatencyChange], situation: Situation) -> list[LatencyChange]:
    """Only changes are kept, so that a steady reading writes nothing."""
    verdict = situation.plan.verdicts[0]
    objective, level = verdict.objective, None
    if verdict.has_figure:
        if objective.metric is Metric.ERROR_RATE:
            level = verdict.over / verdict.samples.count / objective.allowed_share
        else:
            lower, upper = verdict.samples.bounds(objective.percentile)
            level = (lower if math.isinf(upper) else upper) / objective.threshold
        level = wording.rounded(level)
    state = SlaState.STALLED if situation.plan.sla_state is SlaState.STALLED else verdict.state
    if changes and (changes[-1].state, changes[-1].level) == (state, level):
        return changes
    change = LatencyChange(time=stamp(situation.now), state=state, level=level)
    return [*changes, change][-REMEMBERED_CHANGES:]


def _tail_ratio(situation: Situation) -> float | None:
    timed = (v for v in situation.plan.verdicts if v.objective.metric is not Metric.ERROR_RATE)
    samples = next((verdict.samples for verdict in timed), Samples())
    if samples.count < 20 or not (median := samples.estimate(50)):
        return None
    return wording.rounded(samples.estimate(95) / median)


def _weighted(means: list[tuple[float | None, float]]) -> float | None:
    known = [(mean, weight) for mean, weight in means if mean and weight]
    total = sum(weight for _, weight in known)
    return sum(mean * weight for mean, weight in known) / total if known else None


def _trend(now: float | None, usual: float | None) -> int | None:
    return 5 * round(20 * (now / usual - 1)) if now and usual else None


def _suggested_timeout(end_to_end: Samples) -> str | None:
    if end_to_end.count < 100:
        return None
    _, p99 = end_to_end.bounds(99)
    return None if math.isinf(p99) else spell(math.ceil(TIMEOUT_MARGIN * p99))
