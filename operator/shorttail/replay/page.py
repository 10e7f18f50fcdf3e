"""A comparison as one self-contained HTML page."""

import math

import numpy as np

from shorttail.pages import html, plots
from shorttail.pages.plots import Plot
from shorttail.replay import report
from shorttail.replay.comparison import SHORTTAIL, Comparison

_COLOURS = {
    SHORTTAIL: plots.BLUE,
    "Fixed": plots.GREY,
    "HPA": plots.ORANGE,
    "KEDA with cron": plots.GREEN,
    "Knative": plots.PINK,
}
_MOST_POINTS = 900
_MINUTES_AROUND_PEAK = 360


def as_html(comparison: Comparison) -> str:
    fleet = comparison.fleet
    first, last = fleet.learning_minutes, len(fleet.trace.rates)
    peak = first + int(np.nan_to_num(fleet.trace.rates[first:]).argmax())
    near = max(first, peak - _MINUTES_AROUND_PEAK), min(last, peak + _MINUTES_AROUND_PEAK)
    return html.page(
        f"Shorttail replay: {fleet.trace.name}",
        html.lead(report.conclusion(comparison)),
        html.table(report.HEADINGS, report.rows(comparison), marked=[0]),
        _cost_against_lateness(comparison),
        _timeline(comparison, "Replicas around the highest peak", *near),
        _timeline(comparison, "Replicas over the scored period", first, last),
        html.heading("Method"),
        html.notes(report.method(comparison)),
    )


def _cost_against_lateness(comparison: Comparison) -> str:
    def height(share: float) -> float:
        return math.log10(max(share, 1e-4))

    ours = comparison.entries[0]
    span = (0.8 * ours.mean_replicas, 1.5 * ours.mean_replicas + 0.1)
    plot = Plot("Late requests against cost, at each autoscaler's best settings", span, (-4, 0))
    plot.dot(SHORTTAIL, _COLOURS[SHORTTAIL], ours.mean_replicas, height(ours.late_share))
    for name, frontier in comparison.frontiers.items():
        plot.line(name, _COLOURS[name], ((mean, height(late)) for mean, late in frontier))
    y_ticks = [(power, f"{100 * 10.0**power:g}%") for power in range(-4, 1)]
    return plot.html(plots.round_ticks(*span), y_ticks, "Mean replicas")


def _timeline(comparison: Comparison, title: str, first: int, last: int) -> str:
    fleet = comparison.fleet
    lines = {"Needed": (plots.LIGHT_GREY, np.nan_to_num(fleet.trace.rates) / fleet.capacity)}
    for entry in filter(None, (comparison.best_baseline, comparison.entries[0])):
        ready = fleet.ready(entry.orders).astype(float)
        lines[f"Ready with {entry.label}"] = _COLOURS[entry.policy], ready
    top = 1.05 * max(1, *(values[first:last].max() for _, values in lines.values()))
    start, end = (60 * (fleet.trace.first_minute + minute) for minute in (first, last))
    plot = Plot(title, (start, end), (0, top))
    starts = np.arange(first, last, math.ceil((last - first) / _MOST_POINTS))
    times = 60 * (fleet.trace.first_minute + starts)
    for label, (colour, values) in lines.items():
        plot.line(
            label, colour, zip(times, np.maximum.reduceat(values[:last], starts), strict=True)
        )
    zone = fleet.policy.schedule.zone
    return plot.html(plots.time_ticks(start, end, zone), plots.round_ticks(0, top), str(zone))
