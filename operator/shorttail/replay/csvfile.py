"""A trace from a CSV file, as dashboards and spreadsheets export it."""

import contextlib
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import tzinfo
from functools import partial
from pathlib import Path

import numpy as np

from shorttail import tables
from shorttail.replay import ReplayError, timestamps
from shorttail.replay.trace import Trace, from_samples, require_short
from shorttail.tables import Table, TableError

_TIME = re.compile("(date)?time(stamp)?|date|ts|ds|epoch")
_TIME_LIKE = re.compile(
    "(time|date|epoch|unix)(?!range|period).*|.*(time|date)|minute|bucket|start"
)
_PER_LONGER = re.compile(r"per[ _]?(min|h|day)|/ ?(m|min|h|hr)\b|rpm|\* ?(60|3600)", re.IGNORECASE)
_PER_SECOND = re.compile(r"\brate\b|_rate|rate_|[rq]ps|per[ _]?sec|/ ?s(ec)?\b", re.IGNORECASE)
_COUNT = re.compile("(total|num|numberof)?(requests?|count|hits|calls)(count)?")
_RATE = re.compile("[rq]ps|req(uest)?s?(per)?s(ec(ond)?)?|requestrate")
_FRACTION = re.compile(r"[.,](?!0+$|\d{3}\b|\d+[eE])\d")
_HEADINGS_SHOWN = 20
_NOTHING = {"", "-", "null", "nan", "n/a", "na", "#n/a", "none", "undefined"}


@dataclass(frozen=True)
class CsvOptions:
    column: str | None = None
    time_column: str | None = None
    per_second: bool | None = None
    zone: tzinfo | None = None
    day_first: bool | None = None


def from_csv(path: Path, options: CsvOptions) -> Trace:
    is_header = partial(_is_header, options.time_column)
    expected = "a time column and one of requests. See --time-column"
    table = tables.read(path, is_header, expected, partial(_check_top, options))
    table, time_column, column = _with_figures(table, options)
    if not len(table.lines):
        raise ReplayError(f"{path} has no figures under {table.header[column]}")
    per_second = _per_second(table, column) if options.per_second is None else options.per_second

    times = timestamps.read(table, time_column, options.zone, options.day_first)
    order = times.argsort(kind="stable")
    if len(twice := np.flatnonzero(np.diff(times[order]) == 0)):
        complaint = "which comes twice. Sum the series or, for local times, give --time-zone"
        raise table.error(order[twice[0] + 1], time_column, complaint)
    grouped = not per_second and table.has_comma(column)
    values = np.asarray(table.numbers(column, whole=grouped))[order]
    rises = np.diff(values)
    if (
        not per_second
        and len(rises)
        and (rises >= 0).mean() > 0.98
        and 0 < 20 * rises.max() < values[-1]
    ):
        raise ReplayError(f"{path}: {table.header[column]} is a running total. Export its rate")
    return from_samples(path.name, times[order], values, per_second=per_second)


def _with_figures(table: Table, options: CsvOptions) -> tuple[Table, int, int]:
    """The rows that have a figure, then the column of their times and that of the figures."""
    times_at = _time_columns(table.header, options.time_column)
    column = _value_column(table, times_at, options.column)
    filled = (cell.lower() not in _NOTHING for cell in table.cells(column))
    table = table.only(np.fromiter(filled, bool))
    if len(times_at) == 2 and len(table.lines):
        table = _with_one_time_column(table, *times_at)
    return table, times_at[0], column


def _check_top(options: CsvOptions, top: Table) -> None:
    top, time_column, _ = _with_figures(top, options)
    # Later rows may settle a date that is ambiguous here, so only the span is judged.
    with contextlib.suppress(TableError):
        if len(top.lines):
            times = timestamps.read(top, time_column, options.zone, options.day_first)
            require_short(f"{top.path.name}, by line {top.lines[-1]},", np.ptp(times))


def _word(heading: str) -> str:
    return tables.plain(re.sub(r"\((UTC|GMT|local|s|ms)\)", "", heading, flags=re.IGNORECASE))


def _time_columns(header: Sequence[str], wanted: str | None) -> list[int]:
    """One column, or those of the date and of the time of day."""
    words = [_word(heading) for heading in header]
    if wanted:
        return [at for at, heading in enumerate(header) if heading == wanted][:1]
    for clock in ("time", "hour"):
        if "date" in words and clock in words:
            return [words.index("date"), words.index(clock)]
    return [at for kind in (_TIME, _TIME_LIKE) for at, w in enumerate(words) if kind.fullmatch(w)][
        :1
    ]


def _is_header(wanted: str | None, cells: Sequence[str]) -> bool:
    # A line such as "Date,2025-01-01" above the table has a value where a heading would be.
    headings = [cell for cell in cells if re.search(r"[^\W\d]", cell) and not cell[0].isdigit()]
    return 0 < len(_time_columns(headings, wanted)) < len(headings)


def _with_one_time_column(table: Table, dates: int, clocks: int) -> Table:
    joined = map(timestamps.joined, table.cells(dates), table.cells(clocks))
    cells = tables.as_cells(joined, len(table.lines))
    return replace(table, columns=table.columns | {dates: cells})


def _value_column(table: Table, times: list[int], wanted: str | None) -> int:
    others = {at: heading for at, heading in enumerate(table.header) if heading and at not in times}
    choices = [at for at, heading in others.items() if wanted in (None, heading)]
    if len(choices) > 1:
        words = {at: tables.plain(others[at]) for at in choices}
        counts = [at for at in choices if _COUNT.fullmatch(words[at])]
        choices = counts or [at for at in choices if _RATE.fullmatch(words[at])]
    if len(choices) != 1:
        headings = ", ".join(map(repr, list(others.values())[:_HEADINGS_SHOWN]))
        if (more := len(others) - _HEADINGS_SHOWN) > 0:
            headings += f" and {more:,} more"
        raise ReplayError(f"{table.path}: say with --column which holds the requests: {headings}")
    return choices[0]


def _per_second(table: Table, column: int) -> bool:
    heading = table.header[column]
    if _PER_SECOND.search(heading) and not _PER_LONGER.search(heading):
        return True
    fractions = map(_FRACTION.search, table.cells(column))
    if _COUNT.fullmatch(tables.plain(heading)) and not any(fractions):
        return False
    raise ReplayError(
        f"{table.path}: {heading!r} may be requests a second, or a count for each row."
        " Add --rate or --count"
    )
