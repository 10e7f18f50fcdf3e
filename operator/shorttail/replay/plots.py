"""The report's plots, as SVG that needs no script, font or network."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from html import escape

import numpy as np

from shorttail.replay.comparison import SHORTTAIL, Comparison

Point = tuple[float, float]
Ticks = Sequence[tuple[float, str]]

_WIDTH, _HEIGHT, _LEFT, _RIGHT, _TOP, _BOTTOM = 860, 340, 60, 840, 52, 298
_COLOURS = {
    SHORTTAIL: "#0072b2",
    "Fixed": "#777777",
    "HPA": "#d55e00",
    "KEDA with cron": "#009e73",
    "Knative": "#cc79a7",
}
_DEMAND = "#aaaaaa"
_MOST_POINTS = 900


@dataclass
class _Plot:
    title: str
    x_range: Point
    y_range: Point
    marks: list[str] = field(default_factory=list)
    legend: list[tuple[str, str]] = field(default_factory=list)

    def line(self, label: str, colour: str, points: Iterable[Point]) -> None:
        path = " ".join(f"{self._x(x):.1f},{self._y(y):.1f}" for x, y in points)
        self.marks.append(
            f'<polyline points="{path}" fill="none" stroke="{colour}" stroke-width="1.5"/>'
        )
        self.legend.append((label, colour))

    def dot(self, label: str, colour: str, x: float, y: float) -> None:
        self.marks.append(
            f'<circle cx="{self._x(x):.1f}" cy="{self._y(y):.1f}" r="6" fill="{colour}"/>'
        )
        self.legend.append((label, colour))

    def svg(self, x_ticks: Ticks, y_ticks: Ticks, x_label: str) -> str:
        parts = ['<rect width="100%" height="100%" fill="white"/>']
        parts.append(_text(_LEFT, 18, self.title, 'font-size="14" font-weight="bold"'))
        for value, label in y_ticks:
            y = self._y(value)
            parts.append(f'<path d="M{_LEFT} {y:.1f}H{_RIGHT}" stroke="#e5e5e5"/>')
            parts.append(_text(_LEFT - 6, y + 4, label, 'text-anchor="end"'))
        centred = 'text-anchor="middle"'
        parts += [_text(self._x(value), _BOTTOM + 16, label, centred) for value, label in x_ticks]
        parts.append(_text((_LEFT + _RIGHT) / 2, _BOTTOM + 34, x_label, centred))
        left = _LEFT
        for label, colour in self.legend:
            parts.append(f'<rect x="{left}" y="29" width="10" height="10" fill="{colour}"/>')
            parts.append(_text(left + 14, 38, label))
            left += 34 + 7 * len(label)
        area = f"{_LEFT} {_TOP - 7} {_RIGHT - _LEFT} {_BOTTOM - _TOP + 14}"
        box = 'x="{}" y="{}" width="{}" height="{}"'.format(*area.split())
        parts.append(f'<svg {box} viewBox="{area}">{"".join(self.marks)}</svg>')
        return (
            f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {_WIDTH} {_HEIGHT}" role="img"'
            f' font-family="sans-serif" font-size="12"><title>{escape(self.title)}</title>'
            f"{''.join(parts)}</svg>"
        )

    def _x(self, value: float) -> float:
        low, high = self.x_range
        return _LEFT + (_RIGHT - _LEFT) * (value - low) / (high - low)

    def _y(self, value: float) -> float:
        low, high = self.y_range
        return _BOTTOM - (_BOTTOM - _TOP) * (value - low) / (high - low)


def cost_against_lateness(comparison: Comparison) -> str:
    def height(share: float) -> float:
        return math.log10(max(share, 1e-4))

    ours = comparison.entries[0]
    span = (0.8 * ours.mean_replicas, 1.5 * ours.mean_replicas + 0.1)
    plot = _Plot("Late requests against cost, at each baseline's best settings", span, (-4, 0))
    plot.dot(SHORTTAIL, _COLOURS[SHORTTAIL], ours.mean_replicas, height(ours.late_share))
    for name, frontier in comparison.frontiers.items():
        plot.line(name, _COLOURS[name], ((mean, height(late)) for mean, late in frontier))
    y_ticks = [(power, f"{100 * 10.0**power:g}%") for power in range(-4, 1)]
    return plot.svg(_round_ticks(*span), y_ticks, "Mean replicas")


def timeline(comparison: Comparison, title: str, first: int, last: int) -> str:
    fleet = comparison.fleet
    lines = {"Needed": (_DEMAND, np.nan_to_num(fleet.trace.rates) / fleet.capacity)}
    for entry in filter(None, (comparison.best_baseline, comparison.entries[0])):
        lines[f"Ready with {entry.label}"] = (
            _COLOURS[entry.policy],
            fleet.ready(entry.orders).astype(float),
        )
    top = 1.05 * max(1, *(values[first:last].max() for _, values in lines.values()))
    plot = _Plot(title, (first, last), (0, top))
    starts = np.arange(first, last, math.ceil((last - first) / _MOST_POINTS))
    for label, (colour, values) in lines.items():
        plot.line(
            label, colour, zip(starts, np.maximum.reduceat(values[:last], starts), strict=True)
        )

    zone, x_ticks = fleet.policy.schedule.zone, []
    for at in np.linspace(first, last, 8)[:-1]:
        moment = datetime.fromtimestamp(60 * (fleet.trace.first_minute + at), zone)
        x_ticks.append((at, f"{moment:%d %b %H:%M}"))
    return plot.svg(x_ticks, _round_ticks(0, top), str(zone))


def _round_ticks(low: float, high: float) -> Ticks:
    unit = 10 ** math.floor(math.log10((high - low) / 6))
    step = next(unit * factor for factor in (1, 2, 5, 10) if (high - low) / (unit * factor) <= 7)
    steps = range(math.ceil(low / step), math.floor(high / step) + 1)
    return [(count * step, f"{count * step:g}") for count in steps]


def _text(x: float, y: float, text: str, attributes: str = "") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" {attributes}>{escape(text)}</text>'
