"""A trace from a file with a row for each step of time, or for each request."""

import contextlib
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
    r"\b((sub)?totals?|sum|average|mean|summe|gesamt\w*|totaa?le?)\b", re.IGNORECASE
)
_MOST_UNTIMED_AT_END = 3
_SHORTEST_BUCKET_SECONDS = 5
_LONG_SILENCE_SECONDS = 3600
_MOST_CLOCKS = 8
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
    times_at = _time_columns(table, options)
    table, notes = _without_totals(table, times_at[0])
    read = _from_log if _is_log(table, times_at, options) else _from_series
    trace = read(table, times_at, options)
    return replace(trace, notes=(*trace.notes, *notes))


def _read(path: Path, options: CsvOptions) -> Table:
    """Each way of finding the header is likelier than the one before to take a title for it."""
    expected, wanted = "a column of times. Name it with --time-column", options.time_column
    read = partial(tables.read, path, expected=expected, check_top=partial(_check_top, options))
    for sure in (True, False):
        with contextlib.suppress(NoHeaderError):
            return read(partial(_is_header, wanted, sure))
    return read(partial(_has_only_times, wanted))


def _is_header(wanted: str | None, sure: bool, cells: Sequence[str]) -> bool:
    # A line such as "Date,2025-01-01" above the table has a value where a heading would be.
    named = [cell for cell in cells if re.search(r"[^\W\d]", cell) and not cell[0].isdigit()]
    found = headings.time_columns(named, wanted, sure=sure)
    return bool(found) and len(found[0]) < len(named)


def _has_only_times(wanted: str | None, cells: Sequence[str]) -> bool:
    plain = all(re.fullmatch(r"@?[^\W\d][\w ()]*", cell) for cell in cells)
    found = headings.time_columns(cells, wanted)
    return plain and bool(found) and len(found[0]) == len(cells)


def _time_columns(table: Table, options: CsvOptions) -> list[int]:
    """Of columns such as `response_time` and `start_time`, the one with dates is the clock."""
    found = headings.time_columns(table.header, options.time_column)

    def doubts(columns: list[int]) -> tuple[bool, bool]:
        is_small = bool(re.fullmatch(r"-|\d{0,4}([.,]\d+)?", table.cells(columns[0])[0]))
        return is_small, is_small and headings.may_be_duration(table.header[columns[0]])

    return (
        found[0]
        if len(found) == 1 or not any(doubts(found[0]))
        else min(found[:_MOST_CLOCKS], key=doubts)
    )


def _check_top(options: CsvOptions, top: Table) -> None:
    # Later rows may settle a date that is ambiguous here, so only the span is judged.
    try:
        times, _ = _times(top, _time_columns(top, options), options, log=True)
    except (TableError, ReplayError):
        return
    require_short(f"{top.path.name}, by line {top.lines[-1]},", np.ptp(times))


def _without_totals(table: Table, time_column: int) -> tuple[Table, list[str]]:
    """A spreadsheet's total has a label in place of its time, or is at the end and has none."""
    cells = table.cells(time_column)
    is_total = np.fromiter((bool(_TOTAL.search(cell)) for cell in cells), bool)
    if len(untimed := np.flatnonzero(cells == "")):
        labels = table.cells(0)[untimed]
        is_total[untimed] = [bool(_TOTAL.search(label)) for label in labels]
        last_timed = np.flatnonzero(cells != "").max(initial=-1)
        is_total[last_timed + 1 :] |= len(cells) - 1 - last_timed <= _MOST_UNTIMED_AT_END
    if is_total.all():
        raise ReplayError(f"{table.path} has no times under {table.header[time_column]}")
    if not len(lines := table.lines[is_total]):
        return table, []
    which = f"Line {lines[0]}" + f", and {len(lines) - 1} more like it," * (len(lines) > 1)
    return table.only(~is_total), [
        f"{which} has no time. It was skipped as a total, or as unfinished."
    ]


def _times(
    table: Table, times_at: list[int], options: CsvOptions, *, log: bool = False
) -> tuple[Floats, tuple[str, ...]]:
    column = times_at[0]
    if len(times_at) == 2:
        joined = map(timestamps.joined, *map(table.cells, times_at))
        cells = tables.as_cells(joined, len(table.lines))
        table = replace(table, columns=table.columns | {column: cells})
    elif offsets.are_in(table, column, options.time_unit):
        times, note = offsets.read(table, column, options.time_unit)
        return times, (note,)
    return timestamps.read(table, column, options.zone, options.day_first, log=log), ()


def _is_log(table: Table, times_at: list[int], options: CsvOptions) -> bool:
    """Whether each row is one request, as far as the headings tell."""
    if options.per_request or options.column or options.per_second is not None:
        return options.per_request
    others = _other_columns(table, times_at)
    described = not others or any(map(headings.describes_a_request, others.values()))
    return described and not _holding_requests(others)


def _from_log(table: Table, times_at: list[int], options: CsvOptions) -> Trace:
    times, notes = _times(table, times_at, options, log=True)
    if not options.per_request and (step := _regular_step(times)):
        raise ReplayError(
            f"{table.path} has rows every {spell(step)}, and no column that counts requests. Name"
            " that with --column, or export it. If each row is one request, add --per-request"
        )
    trace = from_arrivals(table.path.name, times)
    mean = f"{len(times):,} in all, or {trace.rates.mean():.3g} a second"
    notes = (f"Each row was read as one request: {mean}.", *notes)
    if (silence := np.diff(np.sort(times)).max()) >= _LONG_SILENCE_SECONDS:
        notes += (f"The longest time with no row, {spell(silence)}, was read as no traffic.",)
    return replace(trace, notes=notes)


def _regular_step(times: Floats) -> float | None:
    """Requests arrive unevenly, though a busy log that is kept in seconds has rows in every one."""
    moments, rows = np.unique(times, return_counts=True)
    if len(moments) < 2:
        return None
    steps = np.diff(moments)
    usual, least = float(np.median(steps)), float(steps.min())
    even = usual >= 1 and np.isclose(steps, usual, rtol=0.05).mean() > _MOSTLY
    if even and (usual >= _SHORTEST_BUCKET_SECONDS or (rows == np.median(rows)).mean() > _MOSTLY):
        return usual
    # An export of usage may leave out the steps in which there was none.
    whole = np.isclose(steps / least, (steps / least).round(), rtol=0, atol=0.01).all()
    return least if whole and least >= _SHORTEST_BUCKET_SECONDS else None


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
        raise ReplayError(
            f"{path}: {table.header[column]} is a running total. Export its rate or, if each row is"
            " one request, add --per-request"
        )
    trace = from_samples(path.name, times[order], values, per_second=per_second)
    return replace(trace, notes=notes)


def _other_columns(table: Table, times_at: list[int]) -> dict[int, str]:
    return {
        at: heading for at, heading in enumerate(table.header) if heading and at not in times_at
    }


def _holding_requests(columns: dict[int, str]) -> list[int]:
    """In a log, `request` is the request itself, or its number."""
    logged = sum(map(headings.describes_a_request, columns.values())) > 1
    named = {at: h for at, h in columns.items() if not (logged and h.lower() == "request")}
    kinds = (headings.counts_requests, headings.is_request_rate, headings.mentions_requests)
    found = ([at for at, heading in named.items() if holds(heading)] for holds in kinds)
    return next(filter(None, found), [])


def _value_column(table: Table, times_at: list[int], wanted: str | None) -> int:
    others = _other_columns(table, times_at)
    named = {at: heading for at, heading in others.items() if wanted in (None, heading)}
    usable = {at: heading for at, heading in named.items() if not headings.counts_tokens(heading)}
    if named and not usable:
        raise ReplayError(
            f"{table.path}: {next(iter(named.values()))!r} counts tokens, not requests. If each row"
            " is one request, give --per-request, and none of --column, --rate and --count"
        )
    choices = list(usable) if len(named) == 1 else _holding_requests(usable)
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
