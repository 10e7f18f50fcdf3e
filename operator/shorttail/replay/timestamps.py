"""A column of times, in whichever one way it is written."""

import itertools
import re
from array import array
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from functools import lru_cache, partial

import numpy as np
from numpy.typing import NDArray

from shorttail.forecast import Floats
from shorttail.tables import Table

_CLOCKS = (
    "%H:%M:%S",
    "%H:%M",
    "%I:%M:%S %p",
    "%I:%M %p",
    "%H:%M:%S.%f",
    "%H:%M:%S %z",
    "%I:%M:%S.%f %p",
)
_PLAIN_DATES = ("%Y %m %d", "%d %b %Y", "%b %d %Y", "%d %B %Y", "%B %d %Y", "%d %b %y")
_DATES = {True: ("%d %m %Y", "%d %m %y"), False: ("%m %d %Y", "%m %d %y")}
_BEFORE_CLOCK = re.compile(r"(?<![T\s,])[T\s,]++(?=\d{1,2}:)|$")
_LOGS_OWN_SEPARATOR = re.compile(r"(?<=/\d{4}):| @")
"""Web servers put a colon after the year, and Kibana an at sign."""
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_LOCAL_EPOCH = _EPOCH.replace(tzinfo=None)
_SPREADSHEET_DAYS = range(30_000, 100_000)
_SPREADSHEET_DAYS_TO_EPOCH = 25569
_YEARS = range(2, 9999)
"""The forecast looks weeks to either side, which the calendar's first and last years lack."""
_LOG_DISORDER = 900
"""Seconds. A request is logged when it ends, which may be long after a later one has."""

Parser = Callable[[str], datetime]


@dataclass(frozen=True)
class _Times:
    seconds: Floats
    local: NDArray[np.bool_]
    """Which of them name no zone, and so are counted from 1970 on the local clock."""


def read(
    table: Table, column: int, zone: tzinfo | None, day_first: bool | None, *, log: bool = False
) -> Floats:
    """In a `log`, times may repeat, and be a little out of order."""
    first = table.cells(column)[0]
    if re.fullmatch(r"(19|20)\d\d[01]\d[0-3]\d(\d{4}|\d{6})( UTC)?", first):
        times = _written(table, column, [_compact])
    elif re.fullmatch(r"\d[\d,]*+(\.\d+)?([eE]\+?\d+)?", first):
        times = _numeric(table, column)
    else:
        orders = _DATES.values() if day_first is None else [_DATES[day_first]]
        patterns = itertools.chain(_PLAIN_DATES, *orders)
        times = _written(table, column, [_iso, *(partial(_spelled, p) for p in patterns)])
    return times.seconds if zone in (None, UTC) else _in_zone(times, zone, _LOG_DISORDER * log)


def joined(day: str, clock: str) -> str:
    """One time from the cells of a date and of a time of day, which may be a bare hour."""
    if len(day) == 5 and day.isdecimal() and int(day) in _SPREADSHEET_DAYS:
        day = f"{_EPOCH + timedelta(int(day) - _SPREADSHEET_DAYS_TO_EPOCH):%Y-%m-%d}"
    return f"{day} {clock}:00" if clock.isdigit() else f"{day} {clock}"


def _numeric(table: Table, column: int) -> _Times:
    values = np.asarray(table.numbers(column))
    # A spreadsheet's own count of days is on the local clock.
    days = (values >= _SPREADSHEET_DAYS.start) & (values < _SPREADSHEET_DAYS.stop)
    epoch = (values > 1e8) & (values < 1e20)
    if not (known := days | epoch).all():
        raise table.error(
            int(known.argmin()),
            column,
            "which is not a date or an epoch time. If it is an offset, give --time-unit",
        )
    values[days] = np.round(values[days] * 86400) - _SPREADSHEET_DAYS_TO_EPOCH * 86400
    while (finer_than_seconds := values > 1e11).any():
        values[finer_than_seconds] /= 1000
    return _Times(values.round(6), days)


def _written(table: Table, column: int, parsers: list[Parser]) -> _Times:
    cells = table.cells(column)
    attempts = []
    for parser in parsers:
        attempts.append(times := _all(parser, cells))
        if parser is _iso and len(times.seconds) == len(cells):
            return times
    complete = [times for times in attempts if len(times.seconds) == len(cells)]
    if not complete:
        row = max(len(times.seconds) for times in attempts)
        raise table.error(row, column, "which is not a time such as 2025-01-31 14:05")
    for other in complete[1:]:
        if (differs := other.seconds != complete[0].seconds).any():
            complaint = "which has two readings. Add --day-first or --month-first"
            raise table.error(int(differs.argmax()), column, complaint)
    return complete[0]


def _all(parser: Parser, cells: Iterable[str]) -> _Times:
    """As many as can be read, from the top."""
    seconds, local = array("d"), array("b")
    for cell in cells:
        try:
            moment = parser(cell)
        except ValueError:
            break
        if moment.year not in _YEARS:
            break
        seconds.append((moment - (_EPOCH if moment.tzinfo else _LOCAL_EPOCH)).total_seconds())
        local.append(not moment.tzinfo)
    return _Times(np.asarray(seconds), np.asarray(local, bool))


def _iso(cell: str) -> datetime:
    return datetime.fromisoformat(cell.replace(" UTC", "Z"))


def _compact(cell: str) -> datetime:
    return _iso(f"{cell[:8]}T{cell[8:]}")


def _spelled(pattern: str, cell: str) -> datetime:
    day, clock = _BEFORE_CLOCK.split(_LOGS_OWN_SEPARATOR.sub(" ", cell.strip("[]")), maxsplit=1)
    return datetime.combine(_day(day, pattern), _clock(clock))


# strptime is slow, and a large file has few different days and clock readings.
@lru_cache(maxsize=1024)
def _day(text: str, pattern: str) -> date:
    return datetime.strptime(" ".join(re.split("[-/., ]+", text)).strip(), pattern).date()  # noqa: DTZ007


@lru_cache(maxsize=86400)
def _clock(text: str) -> time:
    # A spreadsheet writes midnight with no time at all.
    spaced = " ".join(text.replace(" UTC", " Z").split()) or "0:00"
    for pattern in _CLOCKS:
        # Counting the separators first spares most of the attempts that would fail.
        if pattern.count(" ") == spaced.count(" ") and ("." in pattern) == ("." in spaced):
            try:
                return datetime.strptime(spaced, pattern).timetz()  # noqa: DTZ007
            except ValueError:
                continue
    raise ValueError(text)


def _in_zone(times: _Times, zone: tzinfo | None, disorder: float) -> Floats:
    moments, origin = times.seconds.copy(), _EPOCH.replace(tzinfo=zone)
    rows, previous = np.flatnonzero(times.local), -np.inf
    for row in rows[::-1] if moments[0] > moments[-1] else rows:
        placed = origin + timedelta(seconds=moments[row])
        moment = placed.timestamp()
        # When the clocks go back an hour is listed twice, and only the order tells which is which.
        moments[row] = previous = (
            moment if moment > previous - disorder else placed.replace(fold=1).timestamp()
        )
    return moments
