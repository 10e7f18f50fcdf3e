"""A comparison as one self-contained HTML page."""

from collections.abc import Iterable
from html import escape

import numpy as np

from shorttail.replay import plots, report
from shorttail.replay.comparison import Comparison

_STYLE = """
body { font: 15px/1.5 sans-serif; max-width: 900px; margin: 2em auto; padding: 0 1em; color: #222 }
table { border-collapse: collapse; width: 100% }
th, td { padding: .25em .6em; border-bottom: 1px solid #e5e5e5; text-align: right }
th:nth-child(-n+2), td:nth-child(-n+2) { text-align: left }
tr:nth-child(2) { font-weight: bold }
body > svg { margin-top: 2em }
"""


def as_html(comparison: Comparison) -> str:
    fleet = comparison.fleet
    first, last = fleet.learning_minutes, len(fleet.trace.rates)
    peak = first + int(np.nan_to_num(fleet.trace.rates[first:]).argmax())
    around_peak = (max(first, peak - 360), min(last, peak + 360))
    parts = (
        '<!doctype html><html lang="en"><meta charset="utf-8">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f"<title>Shorttail replay: {escape(fleet.trace.name)}</title><style>{_STYLE}</style>",
        "<h1>What Shorttail would have saved</h1>",
        f"<p>{escape(report.conclusion(comparison))}</p>",
        f"<table>{_row('th', report.HEADINGS)}",
        *(_row("td", cells) for cells in report.rows(comparison)),
        "</table>",
        plots.cost_against_lateness(comparison),
        plots.timeline(comparison, "Replicas around the highest peak", *around_peak),
        plots.timeline(comparison, "Replicas over the scored period", first, last),
        "<h2>Method</h2>",
        *(f"<p>{escape(note)}</p>" for note in report.method(comparison)),
        "</html>\n",
    )
    return "\n".join(parts)


def _row(tag: str, cells: Iterable[str]) -> str:
    return f"<tr>{''.join(f'<{tag}>{escape(cell)}</{tag}>' for cell in cells)}</tr>"
