"""A report's figures in words, for the table and for the page."""

import math
from collections import defaultdict
from collections.abc import Iterator

from shorttail.api.conditions import Diagnosis, Reason, SlaState
from shorttail.api.durations import spell
from shorttail.decide.assess.verdict import worst
from shorttail.explain.history import UNEXPLAINED, Symptom
from shorttail.explain.wording import plural
from shorttail.report.figures import BRIDGED_SECONDS, GpuFigures, Incident, Report
from shorttail.report.queries import Subject

Rows = tuple[list[str], list[list[str]]]
"""The headings, and the cells."""

VERDICTS = {
    SlaState.MET: "Met",
    SlaState.BREACHED: "Missed",
    SlaState.UNCERTAIN: "Uncertain",
    SlaState.IDLE: "No traffic",
}
_NOT_MET = {
    SlaState.BREACHED: "The SLA was missed by {}.",
    SlaState.UNCERTAIN: "The metrics do not prove that the SLA was met by {}.",
    SlaState.UNKNOWN: "There are no latency metrics of {}.",
    SlaState.IDLE: "No request was measured for {}.",
}
_SYMPTOMS: dict[str, str] = {
    Symptom.DOWN: "No replica was serving",
    Symptom.STALLED: "Requests got no answer",
    Symptom.BREACHED: "The SLA was breached",
}
_CAUSES: dict[str, str] = {
    Diagnosis.OVERLOADED: "more traffic came than the replicas could serve",
    Diagnosis.SLOW: "a pool was slow, and its load did not explain that",
    Diagnosis.FAILING: "requests failed",
    Diagnosis.STALLED: "a pod made no progress",
    Diagnosis.SLOW_RETRIEVAL: "searches of the vector index were slow",
    Reason.BAD_REVISION: "a rollout made it worse",
    Reason.SLOW_POD: "a pod was far slower than the others",
    Reason.FAILING_POD: "requests failed",
    Reason.STALLED_POD: "a pod made no progress",
    Reason.BAD_NODE: "pods on one node kept going bad",
    Reason.AT_MAXIMUM: "it needed more replicas than its maximum",
    Reason.GPU_UNAVAILABLE: "the cluster had no free GPU",
    Reason.UNSCHEDULABLE: "the scheduler found no node for its pods",
    Reason.SCHEDULING_GATED: "its pods waited for a scheduling gate",
    Reason.ROLLOUT_BLOCKED: "a rollout waited for a GPU",
    Reason.SHORT_OF_GPUS: "its GPU budget had too few GPUs",
    Reason.GAVE_WAY: "it gave GPUs to another model",
    Reason.PREWARM_LATE: "a scheduled window opened before its replicas were ready",
    Reason.POD_FAILING: "pods crashed or could not start",
    Reason.NODE_LOST: "a node was lost",
    Reason.FRONT_DOOR_DOWN: "the front door was down",
    Reason.ALL_POOLS_FULL: "every pool was full",
    Reason.FALLBACK_REFUSED: "the fallback could not be used",
    Reason.NO_ENDPOINTS: "its pods were gone or starting",
    UNEXPLAINED: "the metrics show no cause",
}
_MOST_NAMED, _MOST_ACTIONS = 5, 8
_WHOLE = 0.99


def name(report: Report, subject: Subject) -> str:
    several = len({each.subject.cluster for each in report.resources}) > 1
    return f"{subject.namespace}/{subject.name}" + f" in {subject.cluster}" * several


def span(report: Report) -> str:
    period = report.period
    return f"From {period.local(period.start)} to {period.local(period.end)}, {period.zone}."


def conclusion(report: Report) -> str:
    gpus, count = report.gpus, len(report.incidents)
    cost = f" They cost {money(report, gpus.hours)}." if report.price is not None else ""
    used = f"The models held {hours(gpus.hours)} GPU-hours, of which {idle(gpus)} were idle.{cost}"
    incidents = f"There {'was' if count == 1 else 'were'} {plural(count, 'incident')}"
    if down := sum(e.end - e.start for e in report.incidents if e.symptom is Symptom.DOWN):
        incidents += f". Outages, in which a model stopped serving, lasted {length(down)}"
    parts = (*_sla(report), used if gpus.hours else "The models held no GPUs.", f"{incidents}.")
    return " ".join(parts)


def _sla(report: Report) -> Iterator[str]:
    by_state = defaultdict(list)
    for resource in report.resources:
        states = [each.state for each in resource.objectives] or [SlaState.UNKNOWN]
        by_state[worst(states)].append(name(report, resource.subject))
    if (met := len(by_state[SlaState.MET])) == len(report.resources):
        yield "The SLA was met."
    elif met:
        yield f"The SLA was met by {met} of {len(report.resources)} models."
    for state, sentence in _NOT_MET.items():
        if names := by_state[state]:
            more = f" and {len(names) - _MOST_NAMED} more" * (len(names) > _MOST_NAMED)
            yield sentence.format(", ".join(names[:_MOST_NAMED]) + more)
    shares = [each.data_share for resource in report.resources for each in resource.objectives]
    if (least := min(shares, default=1)) < _WHOLE:
        whose = "The figures cover" if len(shares) == 1 else "Some figures cover as little as"
        yield f"{whose} {percent(least, 0)} of the period."


def objectives(report: Report) -> Rows:
    headings = ["Resource", "Objective", "Result", "Within target", "Required", "Error budget left"]
    rows = []
    for resource in report.resources:
        who = name(report, resource.subject)
        for each in resource.objectives:
            digits = 2 if (each.required or 0) < 0.9995 else 4
            shares = (each.compliance, digits), (each.required, digits), (each.budget_left, 0)
            figures = (percent(*share) for share in (*shares, (each.data_share, 1)))
            rows.append([who, each.name, VERDICTS[each.state], *figures])
        if not resource.objectives:
            rows.append([who, "", "No data", "", "", "", percent(0, 1)])
    return [*headings, "Period with data"], rows


def usage(report: Report) -> Rows:
    def cells(gpus: GpuFigures) -> list[str]:
        cost = [money(report, gpus.hours)] if report.price is not None else []
        starting = percent(gpus.starting_hours / gpus.hours if gpus.hours else None, 0)
        return [hours(gpus.hours), *cost, idle(gpus), starting]

    headings = ["Resource", "GPU-hours", *["Cost"] * (report.price is not None), "Idle"]
    rows = [
        [
            name(report, r.subject),
            *cells(r.gpus),
            length(r.fallback_seconds),
            percent(r.data_share, 1),
        ]
        for r in report.resources
    ]
    if len(rows) > 1:
        rows.append(["Total", *cells(report.gpus), "", ""])
    return [*headings, "Starting or draining", "On the fallback", "Period with data"], rows


def reserved(report: Report) -> str | None:
    if not (total := report.reserved_hours):
        return None
    cost = f", which cost {money(report, total)}" if report.price is not None else ""
    unused = max(0, total - report.gpus.hours)
    return f"The budget had {hours(total)} GPU-hours{cost}. Of those, {hours(unused)} went unused."


def incidents(report: Report) -> Rows:
    rows = [
        [
            report.period.local(each.start),
            length(each.end - each.start) + " or more" * each.ongoing,
            name(report, each.subject),
            cause(each),
            "\n".join(_actions(each)),
        ]
        for each in report.incidents
    ]
    return ["Began", "Lasted", "Resource", "What happened", "What Shorttail did"], rows


def cause(incident: Incident) -> str:
    first, *others = dict.fromkeys(_CAUSES.get(each, each) for each in incident.causes)
    also = f" Later, {others[0]}." if others else ""
    return f"{_SYMPTOMS[incident.symptom]}: {first}.{also}"


def _actions(incident: Incident) -> Iterator[str]:
    yield from (f"{text}." for _, text in incident.actions[:_MOST_ACTIONS])
    if (more := len(incident.actions) - _MOST_ACTIONS) > 0:
        yield f"And {plural(more, 'more step')}."
    if not incident.actions:
        yield "It changed nothing."


def method(report: Report) -> Iterator[str]:
    yield (
        "A request is within target only if the metrics prove that. Failed and refused requests"
        " are misses. The error budget is the number of misses that the objective allows."
    )
    yield (
        "GPU-hours count every pod from when it gets a node until it has stopped. Idle is the part"
        " of the ready replicas that traffic did not use, which includes the headroom for bursts."
    )
    yield (
        "An incident lasts for as long as the SLA window shows it, so it ends up to one window"
        f" after the fault. Gaps in the data of up to {spell(BRIDGED_SECONDS)}"
        " are filled in. Longer ones are left out of every figure."
    )
    yield (
        "While a model has no ready replica, also when it is scaled to zero, only a front door can"
        " count the requests that fail. After an outage, the result is at best Uncertain."
    )


def percent(share: float | None, digits: int) -> str:
    """Rounded down, so that 100% means all."""
    if share is None:
        return ""
    return f"{math.floor(round(100 * share * 10**digits, 4)) / 10**digits:,.{digits}f}%"


def idle(gpus: GpuFigures) -> str:
    return percent(gpus.idle_hours / gpus.hours if gpus.hours else None, 0)


def hours(count: float) -> str:
    return f"{count:,.0f}" if count >= 100 else f"{count:.3g}"


def money(report: Report, gpu_hours: float) -> str:
    return f"{gpu_hours * (report.price or 0):,.2f}"


def length(seconds: float) -> str:
    return spell(round(seconds) if seconds < 3600 else 60 * round(seconds / 60))
