"""Times that count from the start of a recording, and so have no date."""

import re
from datetime import UTC, datetime

import numpy as np

from shorttail.forecast import Floats
from shorttail.replay import ReplayError, headings
from shorttail.tables import Table

UNITS = {"s": 1.0, "ms": 1e-3, "us": 1e-6, "ns": 1e-9, "min": 60.0}
START = datetime(2024, 1, 1, tzinfo=UTC)
"""A Monday."""
_WORDS = {
    "s": "s|secs?|seconds?",
    "ms": "ms|msec|millis|milliseconds?",
    "us": "us|usec|micros|microseconds?",
    "ns": "ns|nanos|nanoseconds?",
    "min": "mins?|minutes?",
}
_NUMBER = re.compile(r"\d[\d,.]*+([eE][-+]?\d+)?")
_SPREADSHEET_DAYS, _EPOCH_SECONDS = (30_000, 100_000), 1e8


def are_in(table: Table, column: int, unit: str | None) -> bool:
    """Whether a column holds offsets, and not dates, epoch times or spreadsheet days."""
    first = table.cells(column)[0]
    if not _NUMBER.fullmatch(first) or first.count(".") > 1 or re.match(r"(19|20)\d{10}", first):
        return headings.is_offset(table.header[column]) and not re.search(r"\d[-:/]\d", first)
    # The second smallest, as one small number among dates is a mistake in that row.
    values = np.sort(table.numbers(column))
    low = values[min(1, len(values) - 1)]
    if unit or headings.is_offset(table.header[column]):
        return bool(values[0] * UNITS[unit or "s"] < _EPOCH_SECONDS)
    are_days = low >= _SPREADSHEET_DAYS[0] and values[-1] < _SPREADSHEET_DAYS[1]
    return bool(low < _EPOCH_SECONDS and not are_days)


def read(table: Table, column: int, given_unit: str | None) -> tuple[Floats, str]:
    """The times in epoch seconds, and a note on how they were read."""
    heading = table.header[column]
    # A column headed `minute` may hold the minute of the hour, and `time_to_x_ms` is no clock.
    is_vague = heading.lower() == "minute" or headings.may_be_duration(heading)
    words = [] if is_vague else headings.words(heading)
    named = (unit for unit, word in _WORDS.items() if any(re.fullmatch(word, w) for w in words))
    if not (unit := given_unit or next(named, None)):
        raise ReplayError(
            f"{table.path}: {heading!r} is not a date or an epoch time. If it counts from the start"
            " of the file, give its unit, such as --time-unit s or --time-unit ms. If the times are"
            " in another column, give --time-column"
        )
    note = f"{heading!r} was read as offsets in {unit}, counted from {START:%A %Y-%m-%d} 00:00 UTC."
    return START.timestamp() + np.asarray(table.numbers(column)) * UNITS[unit], note
