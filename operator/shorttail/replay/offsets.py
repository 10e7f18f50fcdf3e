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


def read(table: Table, column: int, unit: str | None) -> tuple[Floats, str] | None:
    """The times in epoch seconds, and a note on how they were read. None if they are dates."""
    heading, first = table.header[column], table.cells(column)[0]
    if not _NUMBER.fullmatch(first) or first.count(".") > 1 or re.match(r"(19|20)\d{10}", first):
        return None
    values = np.asarray(table.numbers(column))
    may_be_days = values.min() >= _SPREADSHEET_DAYS[0] and values.max() < _SPREADSHEET_DAYS[1]
    if values.min() > _EPOCH_SECONDS and not headings.is_offset(heading):
        return None
    if not (unit or headings.is_offset(heading)):
        # One small number among dates is a mistake in that row, and is reported as that.
        mostly = np.median(values)
        if may_be_days or (mostly > _EPOCH_SECONDS and np.sort(values)[1] > _EPOCH_SECONDS):
            return None
    # A column headed `minute` may hold the minute of the hour.
    words = [] if heading.lower() == "minute" else headings.words(heading)
    named = (unit for unit, word in _WORDS.items() if any(re.fullmatch(word, w) for w in words))
    # Programs write finer units as whole numbers.
    if not (unit := unit or next(named, "s" if (values % 1).any() else None)):
        raise ReplayError(
            f"{table.path}: {heading!r} is not a date or an epoch time. If it counts from the"
            " start of the file, give its unit, such as --time-unit s or --time-unit ms"
        )
    seconds = values * UNITS[unit]
    if seconds.min() > _EPOCH_SECONDS:
        return None
    note = f"{heading!r} was read as offsets in {unit}, counted from {START:%A %Y-%m-%d} 00:00 UTC."
    return START.timestamp() + seconds, note
