"""A trace from a file with a row for each step of time, or for each request."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import tzinfo
from functools import partial
from pathlib import Path

import numpy as np

from shorttail import tables
from shorttail.api.durations import spell
from shorttail.forecast import Floats
from shorttail.replay import ReplayError, headings, offsets, timestamps
from shorttail.replay.trace import Trace, from_arrivals, from_samples, require_short
from shorttail.tables import NoHeaderError, Table, TableError

_FRACTION = re.compile(r"[.,](?!0+$|\d{3}\b|\d+[eE])\d")
_TOTAL = re.compile(
    r"(grand |sub)?(totals?|sum|average|mean|summe|gesamt\w*|totaa?le?):?", re.IGNORECASE
)
_HEADINGS_SHOWN = 20
_NOTHING = {"", "-", "null", "nan", "n/a", "na", "#n/a", "none", "undefined"}
_MOSTLY = 0.9


@dataclass(frozen=True)
class CsvOptions:
    column: str | None = None
    time_column: str | None = None
    per_second: bool | None = None
    zone: tzinfo | None = None
    day_first: bool | None = None
    per_request: bool = False
    time_unit: str | None = None


def from_csv(path: Path, options: CsvOptions) -> Trace:
    table = _read(path, options)
    times_at = headings.time_columns(table.header, options.time_column)
    table, notes = _without_totals(table, times_at[0])
    trace = _from_log(table, times_at, options) or _from_series(table, times_at, options)
    return replace(trace, notes=(*trace.notes, *notes))


def _read(path: Path, options: CsvOptions) -> Table:
    expected = "a column of times. Name it with --time-column"
    read = partial(tables.read, path, expected=expected, check_top=partial(_check_top, options))
    try:
        return read(partial(_is_header, options.time_column))
    except NoHeaderError:
        # A log may hold nothing but times. Tried first, that would take a title for the header.
        return read(partial(_is_lone_heading, options.time_column))


def _is_header(wanted: str | None, cells: Sequence[str]) -> bool:
    # A line such as "Date,2025-01-01" above the table has a value where a heading would be.
    named = [cell for cell in cells if re.search(r"[^\W\d]", cell) and not cell[0].isdigit()]
    return 0 < len(headings.time_columns(named, wanted)) < len(named)


def _is_lone_heading(wanted: str | None, cells: Sequence[str]) -> bool:
    plain = all(re.fullmatch(r"@?[^\W\d][\w ()]*", cell) for cell in cells)
    return plain and 0 < len(headings.time_columns(cells, wanted)) == len(cells)


def _check_top(options: CsvOptions, top: Table) -> None:
    # Later rows may settle a date that is ambiguous here, so only the span is judged.
    try:
        times_at = headings.time_columns(top.header, options.time_column)
        times, _ = _times(top, times_at, options, log=True)
    except (TableError, ReplayError):
        return
    require_short(f"{top.path.name}, by line {top.lines[-1]},", np.ptp(times))


def _without_totals(table: Table, time_column: int) -> tuple[Table, list[str]]:
    """A spreadsheet's total has a label in place of its time, or is the last row and has none."""
    cells = table.cells(time_column)
    is_total = np.fromiter((bool(_TOTAL.fullmatch(cell)) for cell in cells), bool)
    if len(untimed := np.flatnonzero(cells == "")):
        labels = table.cells(0)[untimed]
        is_total[untimed] = [bool(_TOTAL.fullmatch(label)) for label in labels]
        is_total[-1] |= untimed[-1] == len(cells) - 1
    if is_total.all():
        raise ReplayError(f"{table.path} has no times under {table.header[time_column]}")
    if not len(lines := table.lines[is_total]):
        return table, []
    which = f"Line {lines[0]}" + f", and {len(lines) - 1} more like it," * (len(lines) > 1)
    return table.only(~is_total), [
        f"{which} has no time and looks like a total, so it was skipped."
    ]


def _times(
    table: Table, times_at: list[int], options: CsvOptions, *, log: bool = False
) -> tuple[Floats, tuple[str, ...]]:
    column = times_at[0]
    if len(times_at) == 2:
        joined = map(timestamps.joined, *map(table.cells, times_at))
        cells = tables.as_cells(joined, len(table.lines))
        table = replace(table, columns=table.columns | {column: cells})
    elif found := offsets.read(table, column, options.time_unit):
        return found[0], (found[1],)
    return timestamps.read(table, column, options.zone, options.day_first, log=log), ()


def _from_log(table: Table, times_at: list[int], options: CsvOptions) -> Trace | None:
    """None unless each row is one request."""
    others = _other_columns(table, times_at)
    if not options.per_request:
        told = options.column or options.per_second is not None
        described = not others or any(map(headings.describes_a_request, others.values()))
        if told or not described or _holding_requests(table, others):
            return None
    times, notes = _times(table, times_at, options, log=True)
    if not options.per_request and (step := _regular_step(times)):
        if not all(map(headings.counts_tokens, others.values())):
            return None
        raise ReplayError(
            f"{table.path} has rows every {spell(step)}, and no column that counts requests. Export"
            " the requests too. If each row really is one request, add --per-request"
        )
    trace = from_arrivals(table.path.name, times)
    mean = f"{len(times):,} in all, or {trace.rates.mean():.3g} a second"
    return replace(trace, notes=(f"Each row was read as one request: {mean}.", *notes))


def _regular_step(times: Floats) -> float | None:
    """Requests arrive unevenly, though a busy log that is kept in seconds has rows in every one."""
    moments, rows = np.unique(times, return_counts=True)
    if len(moments) < 2:
        return None
    step = float(np.median(steps := np.diff(moments)))
    even = np.isclose(steps, step, rtol=0.05).mean() > _MOSTLY
    alike = (rows == np.median(rows)).mean() > _MOSTLY
    return step if even and step >= 1 and (alike or step >= 60) else None


def _from_series(table: Table, times_at: list[int], options: CsvOptions) -> Trace:
    path, column = table.path, _value_column(table, times_at, options.column)
    table = table.only(np.fromiter((c.lower() not in _NOTHING for c in table.cells(column)), bool))
    if not len(table.lines):
        raise ReplayError(f"{path} has no figures under {table.header[column]}")
    per_second = _per_second(table, column) if options.per_second is None else options.per_second

    times, notes = _times(table, times_at, options)
    order = times.argsort(kind="stable")
    if len(twice := np.flatnonzero(np.diff(times[order]) == 0)):
        complaint = "which comes twice. Sum the series or, for local times, give --time-zone"
        raise table.error(order[twice[0] + 1], times_at[0], complaint)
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
    trace = from_samples(path.name, times[order], values, per_second=per_second)
    return replace(trace, notes=notes)


def _other_columns(table: Table, times_at: list[int]) -> dict[int, str]:
    return {
        at: heading for at, heading in enumerate(table.header) if heading and at not in times_at
    }


def _holding_requests(table: Table, columns: dict[int, str]) -> list[int]:
    """In a web server's log, `request` is the request itself, and no count."""
    counts = [at for at, heading in columns.items() if headings.counts_requests(heading)]
    counts = [at for at in counts if not re.match(r"[A-Z]+ +/", table.cells(at)[0])]
    return counts or [at for at, heading in columns.items() if headings.is_request_rate(heading)]


def _value_column(table: Table, times_at: list[int], wanted: str | None) -> int:
    others = _other_columns(table, times_at)
    named = {at: heading for at, heading in others.items() if wanted in (None, heading)}
    usable = {at: heading for at, heading in named.items() if not headings.counts_tokens(heading)}
    if named and not usable:
        raise ReplayError(
            f"{table.path}: {next(iter(named.values()))!r} counts tokens, not requests. If each row"
            " is one request, give --per-request, and none of --column, --rate and --count"
        )
    choices = list(usable) if len(named) == 1 else _holding_requests(table, usable)
    if len(choices) != 1:
        shown = ", ".join(map(repr, list(others.values())[:_HEADINGS_SHOWN]))
        if (more := len(others) - _HEADINGS_SHOWN) > 0:
            shown += f" and {more:,} more"
        raise ReplayError(
            f"{table.path}: add --per-request if each row is one request. Otherwise say with"
            f" --column which holds the requests: {shown or 'there is no other column'}"
        )
    return choices[0]


def _per_second(table: Table, column: int) -> bool:
    heading = table.header[column]
    if headings.is_per_second(heading):
        return True
    if headings.counts_requests(heading) and not any(map(_FRACTION.search, table.cells(column))):
        return False
    raise ReplayError(
        f"{table.path}: {heading!r} may be requests a second, or a count for each row."
        " Add --rate or --count. If each row is one request, add --per-request instead"
    )
