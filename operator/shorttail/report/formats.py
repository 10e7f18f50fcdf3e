"""A report as a table, as JSON and as one HTML page."""

import json
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from rich.console import RenderableType

from shorttail.api.conditions import SlaState
from shorttail.api.times import stamp
from shorttail.pages import html, plots, text
from shorttail.pages.plots import Plot
from shorttail.report import wording
from shorttail.report.figures import GpuFigures, Incident, Report, ResourceFigures

_COLOURS = (plots.BLUE, plots.ORANGE, plots.GREEN, plots.PINK, plots.AMBER)
_INCIDENT_COLOUR = "#f6cfcb"


def as_table(report: Report, printable: Callable[[str], str]) -> str:
    def table(rows: wording.Rows, text_columns: int) -> Iterator[RenderableType]:
        headings, cells = rows
        safe = (["\n".join(map(printable, cell.split("\n"))) for cell in row] for row in cells)
        yield from ("", text.table(headings, safe, text_columns)) if cells else ()

    return text.printed(
        printable(f"{report.title}. {wording.span(report)}"),
        "",
        printable(wording.conclusion(report)),
        *filter(None, [wording.reserved(report)]),
        *table(wording.objectives(report), 3),
        *table(wording.usage(report), 1),
        *table(wording.incidents(report), 5),
        "",
        *wording.method(report),
    )


def as_json(report: Report) -> str:
    data = {
        "start": stamp(report.period.start),
        "end": stamp(report.period.end),
        "conclusion": wording.conclusion(report),
        **_gpu_data(report, report.gpus),
        "budgetGPUHours": _rounded(report.reserved_hours),
        "resources": [_resource_data(report, each) for each in report.resources],
        "incidents": [_incident_data(each) for each in report.incidents],
        "method": list(wording.method(report)),
    }
    return json.dumps(data, indent=2) + "\n"


def _resource_data(report: Report, resource: ResourceFigures) -> dict[str, Any]:
    objectives = [
        {
            "objective": each.name,
            "state": each.state,
            "requests": round(each.judged.sum()),
            "compliancePercent": _rounded(each.compliance, 100),
            "requiredPercent": _rounded(each.required, 100),
            "errorBudgetLeftPercent": _rounded(each.budget_left, 100),
            "dataPercent": _rounded(each.data_share, 100),
        }
        for each in resource.objectives
    ]
    return resource.subject._asdict() | {
        "objectives": objectives,
        **_gpu_data(report, resource.gpus),
        "fallbackSeconds": round(resource.fallback_seconds),
        "dataPercent": _rounded(resource.data_share, 100),
    }


def _gpu_data(report: Report, gpus: GpuFigures) -> dict[str, float | None]:
    return {
        "gpuHours": _rounded(gpus.hours),
        "idleGPUHours": _rounded(gpus.idle_hours),
        "startingGPUHours": _rounded(gpus.starting_hours),
        "cost": _rounded(report.price, gpus.hours),
        "idleCost": _rounded(report.price, gpus.idle_hours),
    }


def _incident_data(incident: Incident) -> dict[str, Any]:
    return incident.subject._asdict() | {
        "start": stamp(incident.start),
        "seconds": round(incident.end - incident.start),
        "ongoing": incident.ongoing,
        "symptom": incident.symptom,
        "causes": incident.causes,
        "description": wording.cause(incident),
        "actions": [{"time": stamp(at), "action": text} for at, text in incident.actions],
    }


def _rounded(value: float | None, factor: float = 1) -> float | None:
    return None if value is None else round(float(value * factor), 5)


def as_html(report: Report) -> str:
    headings, objectives = wording.objectives(report)
    # A resource with no objective has a row too.
    states = (
        state
        for r in report.resources
        for state in [e.state for e in r.objectives] or [SlaState.UNKNOWN]
    )
    missed = [at for at, state in enumerate(states) if state is SlaState.BREACHED]
    usage, total = wording.usage(report), [len(report.resources)]
    return html.page(
        report.title,
        html.notes([wording.span(report)]),
        html.lead(wording.conclusion(report)),
        html.tiles(_key_figures(report)),
        html.heading("Did we meet the SLA?"),
        html.table(headings, objectives, 3, missed),
        _error_budgets(report),
        html.heading("What did it cost?"),
        html.notes(filter(None, [wording.reserved(report)])),
        html.table(*usage, 1, total),
        _gpus(report),
        *_incidents(report),
        html.heading("How this was measured"),
        html.notes(wording.method(report)),
    )


def _key_figures(report: Report) -> Iterator[tuple[str, str]]:
    states = [each.state for resource in report.resources for each in resource.objectives]
    judged = len(states) - states.count(SlaState.IDLE)
    yield "Objectives met", f"{states.count(SlaState.MET)} of {judged}"
    yield "Incidents", f"{len(report.incidents):,}"
    yield "GPU-hours", wording.hours(report.gpus.hours)
    if report.price is not None:
        yield "Cost", wording.money(report, report.gpus.hours)
    if report.gpus.hours:
        yield "Idle", wording.idle(report.gpus)


def _incidents(report: Report) -> Iterator[str]:
    headings, rows = wording.incidents(report)
    if rows:
        yield html.heading("What went wrong?")
        yield html.table(headings, rows, len(headings))


def _error_budgets(report: Report) -> str:
    """The objectives that have used most, as a page has room for only a few lines."""
    period = report.period
    used = {
        f"{wording.name(report, resource.subject)}: {each.name}": np.append(
            0, 100 * each.missed.cumsum() / each.allowed.sum()
        )
        for resource in report.resources
        for each in resource.objectives
        if each.allowed.sum()
    }
    if not (worst := sorted(used, key=lambda label: -used[label][-1])[: len(_COLOURS)]):
        return ""
    top = 1.05 * max(100, used[worst[0]][-1])
    title = "Error budget used" + f", for the {len(worst)} worst" * (len(used) > len(worst))
    plot = Plot(title, (period.start, period.end), (0, top))
    for label, colour in zip(worst, _COLOURS, strict=False):
        plot.line(label, colour, zip(period.edges.tolist(), used[label].tolist(), strict=True))
    plot.line("All that the SLA allows", "#222222", [(period.start, 100), (period.end, 100)])
    return _over_time(report, plot, plots.round_ticks(0, top, "%"))


def _gpus(report: Report) -> str:
    period, gpus = report.period, report.gpus
    if not gpus.hours:
        return ""
    step_hours = np.where(gpus.seconds > 0, gpus.seconds, np.nan) / 3600
    top = 1.05 * float(np.nanmax(gpus.held / step_hours))
    plot = Plot("GPUs", (period.start, period.end), (0, top))
    middles = (period.edges[1:] + period.edges[:-1]) / 2
    for label, colour, hours in (("Held", plots.BLUE, gpus.held), ("Busy", plots.GREEN, gpus.busy)):
        plot.line(label, colour, zip(middles, hours / step_hours, strict=True))
    return _over_time(report, plot, plots.round_ticks(0, top))


def _over_time(report: Report, plot: Plot, y_ticks: plots.Ticks) -> str:
    period = report.period
    for incident in report.incidents:
        plot.band("Incident", _INCIDENT_COLOUR, incident.start, incident.end)
    x_ticks = plots.time_ticks(period.start, period.end, period.zone)
    return plot.html(x_ticks, y_ticks, str(period.zone))
