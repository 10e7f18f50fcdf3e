"""Line plots as SVG. The lines stretch to the page's width, and the text keeps its size."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import datetime, tzinfo
from html import escape
from itertools import groupby

Point = tuple[float, float]
Ticks = Sequence[tuple[float, str]]

BLUE, ORANGE, GREEN, PINK, AMBER = "#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00"
GREY, LIGHT_GREY = "#777777", "#aaaaaa"
_TOP, _BOTTOM, _HEIGHT, _UNITS = 20, 250, 290, 1000
_DAY = 86400


@dataclass
class Plot:
    title: str
    x_range: Point
    y_range: Point
    _lines: list[str] = field(default_factory=list)
    _marks: list[str] = field(default_factory=list)
    _legend: dict[str, str] = field(default_factory=dict)

    def line(self, label: str, colour: str, points: Iterable[Point]) -> None:
        """It is broken where a value is NaN."""
        for is_gap, part in groupby(points, key=lambda point: math.isnan(point[1])):
            if not is_gap:
                path = [f"{_UNITS * self._x(x):.1f},{self._y(y):.1f}" for x, y in part]
                # With its first point twice, a line of one point shows as a dot.
                self._lines.append(
                    f'<polyline points="{path[0]} {" ".join(path)}" fill="none" stroke="{colour}"'
                    ' stroke-width="1.5" stroke-linecap="round"'
                    ' vector-effect="non-scaling-stroke"/>'
                )
        self._legend[label] = colour

    def dot(self, label: str, colour: str, x: float, y: float) -> None:
        place = f'cx="{self._x(x):.2%}" cy="{self._y(y):.1f}"'
        self._marks.append(f'<circle {place} r="6" fill="{colour}"/>')
        self._legend[label] = colour

    def band(self, label: str, colour: str, start: float, end: float) -> None:
        left, width = self._x(start), max(self._x(end) - self._x(start), 2 / _UNITS)
        area = f'x="{left:.2%}" y="{_TOP}" width="{width:.2%}" height="{_BOTTOM - _TOP}"'
        self._marks.append(f'<rect {area} fill="{colour}"/>')
        self._legend[label] = colour

    def html(self, x_ticks: Ticks, y_ticks: Ticks, x_label: str) -> str:
        grid, labels = [], [_text("50%", _HEIGHT - 4, x_label, 'text-anchor="middle"')]
        for value, label in y_ticks:
            y = self._y(value)
            grid.append(f'<rect y="{y:.1f}" width="100%" height="1" fill="#e5e5e5"/>')
            labels.append(_text("0", y - 3, label, 'stroke="white" stroke-width="3"'))
        for number, (value, label) in enumerate(x_ticks):
            x = self._x(value)
            anchor = "start" if x < 0.06 else "end" if x > 0.94 else "middle"
            style = f'text-anchor="{anchor}"' + ' class="minor"' * (number % 2)
            grid.append(f'<rect x="{x:.2%}" y="{_BOTTOM}" width="1" height="4" fill="#999"/>')
            labels.append(_text(f"{x:.2%}", _BOTTOM + 17, label, style))
        height = _BOTTOM + 2
        stretched = f'height="{height}" viewBox="0 0 {_UNITS} {height}" preserveAspectRatio="none"'
        legend = (
            f'<span><i style="background:{colour}"></i>{escape(label)}</span>'
            for label, colour in self._legend.items()
        )
        return (
            f"<figure><figcaption><b>{escape(self.title)}</b><br>{''.join(legend)}</figcaption>"
            f'<svg width="100%" height="{_HEIGHT}" role="img" aria-label="{escape(self.title)}"'
            f' font-size="12" paint-order="stroke">{"".join((*grid, *self._marks))}'
            f"<svg {stretched}>{''.join(self._lines)}</svg>{''.join(labels)}</svg></figure>"
        )

    def _x(self, value: float) -> float:
        low, high = self.x_range
        return (value - low) / (high - low)

    def _y(self, value: float) -> float:
        low, high = self.y_range
        return _BOTTOM - (_BOTTOM - _TOP) * (value - low) / (high - low)


def round_ticks(low: float, high: float, unit: str = "") -> Ticks:
    power = 10 ** math.floor(math.log10((high - low) / 6))
    step = next(power * factor for factor in (1, 2, 5, 10) if (high - low) / (power * factor) <= 7)
    steps = range(math.ceil(low / step), math.floor(high / step) + 1)
    return [(count * step, f"{count * step:,g}{unit}") for count in steps]


def time_ticks(start: float, end: float, zone: tzinfo) -> Ticks:
    """Up to eight round times on the local clock, between two epoch seconds."""
    steps = (60, 300, 900, 1800, 3600, 3 * 3600, 6 * 3600, 12 * 3600, _DAY)
    step = next(
        (s for s in steps if end - start <= 8 * s), _DAY * math.ceil((end - start) / 8 / _DAY)
    )
    offset = datetime.fromtimestamp(start, zone).utcoffset()
    first = start - (start + (offset.total_seconds() if offset else 0)) % -min(step, _DAY)
    pattern = "%d %b" if step >= _DAY else "%H:%M" if end - start <= _DAY else "%d %b %H:%M"
    times = [first + step * count for count in range(int((end - first) // step) + 1)]
    # After the clocks change, a day's tick is an hour off midnight, and noon still names its day.
    late = _DAY / 2 * (step >= _DAY)
    return [(at, f"{datetime.fromtimestamp(at + late, zone):{pattern}}") for at in times]


def _text(x: str, y: float, text: str, attributes: str) -> str:
    return f'<text x="{x}" y="{y:.1f}" fill="#555" {attributes}>{escape(text)}</text>'
