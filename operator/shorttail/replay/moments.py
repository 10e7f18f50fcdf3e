"""A column of times, in whichever one way it is written."""

import itertools
import re
from collections.abc import Callable
from datetime import UTC, datetime, timedelta, tzinfo

from shorttail.tables import Table

_CLOCKS = ("%H:%M:%S", "%H:%M", "%I:%M:%S %p", "%I:%M %p", "%H:%M:%S.%f", "%H:%M:%S %z")
_PLAIN_DATES = ("%Y %m %d", "%d %b %Y", "%b %d %Y", "%d %B %Y", "%B %d %Y", "%d %b %y")
_DATES = {True: ("%d %m %Y", "%d %m %y"), False: ("%m %d %Y", "%m %d %y")}
_SPREADSHEET_EPOCH = datetime(1899, 12, 30, tzinfo=UTC)


def read(table: Table, column: int, zone: tzinfo | None, day_first: bool | None) -> list[float]:
    cells = [
        row[column].removesuffix(" UTC") + "Z" * row[column].endswith(" UTC") for row in table.rows
    ]
    if re.fullmatch(r"(19|20)\d\d[01]\d[0-3]\d(\d{4}|\d{6})", cells[0]):
        times = _written(table, column, [f"{cell[:8]}T{cell[8:]}" for cell in cells], day_first)
    elif re.fullmatch(r"\d[\d,]*([.,]\d+)?([eE]\+?\d+)?", cells[0]):
        values = table.numbers(column)
        for row in (i for i, value in enumerate(values) if not (3e4 < value < 1e5 or value > 1e8)):
            raise table.error(row, column, "which is not a date or an epoch time")
        times = [_numeric(value) for value in values]
    else:
        times = _written(table, column, cells, day_first)
    if times[0].replace(tzinfo=None) > times[-1].replace(tzinfo=None):
        return _in_zone(times[::-1], zone)[::-1]
    return _in_zone(times, zone)


def _numeric(value: float) -> datetime:
    if value < 100_000:  # A spreadsheet's own count of days, on the local clock.
        return _SPREADSHEET_EPOCH.replace(tzinfo=None) + timedelta(seconds=round(value * 86400))
    while value > 1e11:  # Milliseconds or finer.
        value /= 1000
    return datetime.fromtimestamp(value, UTC)


def _written(table: Table, column: int, cells: list[str], day_first: bool | None) -> list[datetime]:
    orders = _DATES.values() if day_first is None else [_DATES[day_first]]
    patterns = itertools.product([*_PLAIN_DATES, *itertools.chain(*orders)], _CLOCKS)
    parsers = [datetime.fromisoformat, *(_parser(date, clock) for date, clock in patterns)]
    # The second row, because a spreadsheet writes a first row at midnight with no time at all.
    sample = min(1, len(cells) - 1)
    likely = (parser for parser in parsers if _all(parser, [cells[sample]]))
    attempts = [_all(parser, cells) for parser in likely]
    complete = [times for times in attempts if len(times) == len(cells)]
    if not complete:
        row = max(map(len, attempts), default=sample)
        raise table.error(row, column, "which is not a time such as 2025-01-31 14:05")
    other = next((times for times in complete if times != complete[0]), None)
    if other and not _all(datetime.fromisoformat, cells[:1]):
        row = next(i for i, (a, b) in enumerate(zip(complete[0], other, strict=True)) if a != b)
        raise table.error(row, column, "which has two readings. Add --day-first or --month-first")
    return complete[0]


def _parser(date: str, clock: str) -> Callable[[str], datetime]:
    def parse(cell: str) -> datetime:
        day, time = re.split(r"[T\s,]+(?=\d{1,2}:)|$", cell, maxsplit=1)
        text = f"{' '.join(re.split(r'[-/., ]+', day))} {' '.join(time.split())}".strip()
        return datetime.strptime(text, f"{date} {clock}" if time else date)  # noqa: DTZ007

    return parse


def _all(parser: Callable[[str], datetime], cells: list[str]) -> list[datetime]:
    """As many as can be read, from the top."""
    times = []
    for cell in cells:
        try:
            times.append(parser(cell))
        except ValueError:
            break
    return times


def _in_zone(times: list[datetime], zone: tzinfo | None) -> list[float]:
    moments: list[float] = []
    for time in times:
        placed = time if time.tzinfo else time.replace(tzinfo=zone or UTC)
        # When the clocks go back an hour is listed twice, and only the order tells which is which.
        repeated = moments and placed.timestamp() <= moments[-1]
        moments.append((placed.replace(fold=1) if repeated else placed).timestamp())
    return moments
