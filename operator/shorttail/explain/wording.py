"""Verdicts and figures as people read them."""

import math

from shorttail.api.conditions import Reason, SlaState
from shorttail.api.durations import spell
from shorttail.api.sla import Metric
from shorttail.api.status import Judgement
from shorttail.decide.assess.verdict import Verdict, samples_needed
from shorttail.decide.policy import Objective

_NAMES = {
    Metric.TIME_TO_FIRST_TOKEN: "time to first token",
    Metric.INTER_TOKEN_LATENCY: "inter-token latency",
    Metric.OUTPUT_TOKENS_PER_SECOND: "output speed",
    Metric.END_TO_END: "end-to-end time",
}
_EDGE_FIELDS = {
    Metric.TIME_TO_FIRST_TOKEN: "timeToFirstToken",
    Metric.INTER_TOKEN_LATENCY: "interTokenLatency",
    Metric.OUTPUT_TOKENS_PER_SECOND: "interTokenLatency",
    Metric.END_TO_END: "endToEnd",
}


def rounded(value: float, figures: int = 2) -> float:
    return float(f"{value:.{figures}g}")


def plural(count: float, noun: str) -> str:
    return f"{count:g} {noun}" + ("" if count == 1 else "s")


def between(lower: float, upper: float) -> str:
    if math.isinf(upper):
        return f">{spell(lower)}"
    if lower == 0:
        return f"<{spell(upper)}"
    low, high = spell(lower), spell(upper)
    for unit in ("ms", "s"):
        if all(text.removesuffix(unit).replace(".", "").isdigit() for text in (low, high)):
            return f"{low.removesuffix(unit)}-{high}"
    return f"{low}-{high}"


def subject(objective: Objective) -> str:
    if objective.metric is Metric.ERROR_RATE:
        return "error rate"
    return f"p{objective.percentile:g} {objective.histogram or _NAMES[objective.metric]}"


def target(objective: Objective) -> str:
    if objective.metric is Metric.ERROR_RATE:
        return f"{objective.allowed_share * 100:g}%"
    if objective.metric is Metric.OUTPUT_TOKENS_PER_SECOND:
        return f"{1 / objective.threshold:.4g}tok/s"
    return spell(objective.threshold)


def name_of(objective: Objective) -> str:
    """As a metric's label has it."""
    return f"{subject(objective)} {target(objective)}"


def observed(verdict: Verdict) -> str | None:
    objective, samples = verdict.objective, verdict.samples
    if not verdict.has_figure:
        return None
    if objective.metric is Metric.ERROR_RATE:
        return f"{rounded(100 * verdict.over / samples.count):g}%"
    lower, upper = samples.bounds(objective.percentile)
    if objective.metric is not Metric.OUTPUT_TOKENS_PER_SECOND:
        return between(lower, upper)
    slowest, fastest = (f"{rounded(1 / edge, 3):g}" if edge else "" for edge in (upper, lower))
    if not lower:
        return f">{slowest}tok/s"
    return f"<{fastest}tok/s" if math.isinf(upper) else f"{slowest}-{fastest}tok/s"


def reading(verdict: Verdict) -> str | None:
    """For the LATENCY column."""
    objective, figure = verdict.objective, observed(verdict)
    label = "errors" if objective.metric is Metric.ERROR_RATE else f"p{objective.percentile:g}"
    return f"{label} {figure}" if figure else None


def judgement(name: str, verdict: Verdict) -> Judgement:
    known = verdict.state is not SlaState.UNKNOWN
    return Judgement(
        name=name,
        state=verdict.state,
        reason=verdict.reason,
        target=target(verdict.objective),
        observed=observed(verdict),
        samples=int(rounded(verdict.samples.count)) if known else None,
    )


def sentence(verdict: Verdict, *, takes_edges: bool = False) -> str:
    objective = verdict.objective
    if verdict.problem:
        return verdict.problem.message
    if verdict.state is SlaState.IDLE:
        return f"Under {samples_needed(objective)} samples, too few to judge {subject(objective)}."
    if verdict.reason is Reason.CLIENTS_LEFT:
        return (
            f"Too many clients left unanswered to judge {subject(objective)}. The metrics do not"
            f" show whether they had waited {target(objective)}. A front door would settle it."
        )
    stated = f"{subject(objective)} is {observed(verdict)}"
    if verdict.state is SlaState.MET:
        return f"{stated}, which meets {target(objective)}."
    if verdict.state is SlaState.UNCERTAIN:
        field = _EDGE_FIELDS.get(objective.metric) if takes_edges else None
        where = f"spec.model.bucketEdges.{field}" if field else "the histogram"
        return (
            f"{stated}, and {target(objective)} lies inside that bucket. An edge at"
            f" {spell(objective.threshold)} in {where} would settle it,"
            " as would a target on an edge."
        )
    by_chance = ", though by no more than chance" if verdict.reason is Reason.WITHIN_CHANCE else ""
    return f"{stated}, which misses {target(objective)}{by_chance}{_unanswered(verdict)}."


def _unanswered(verdict: Verdict) -> str:
    """The kinds of miss that matter. Figures are left to `status.requests`, as they wander."""
    untimed = verdict.samples.untimed
    kinds = {
        "are refused": untimed.refused,
        "fail": untimed.failed * (verdict.objective.metric is not Metric.ERROR_RATE),
        "are abandoned after the target": untimed.abandoned,
    }
    named = [kind for kind, count in kinds.items() if count > verdict.over / 4]
    return f": requests {' or '.join(named)}" if named else ""
