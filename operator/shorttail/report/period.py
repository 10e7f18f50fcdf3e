"""The time that a report covers, and how finely it is read."""

import re
from dataclasses import dataclass
from datetime import datetime, timedelta, tzinfo

import numpy as np
from numpy.typing import NDArray

from shorttail.api.durations import seconds
from shorttail.report import ReportError

LONGEST_DAYS = 400
_DAY = 86400
_STEPS = (1, 5, 15, 60, 300, 900, 3600, 6 * 3600, _DAY)
_MOST_STEPS = 800
_COARSEST_READING = 60


@dataclass(frozen=True)
class Period:
    start: int
    end: int
    zone: tzinfo

    @property
    def seconds(self) -> int:
        return self.end - self.start

    @property
    def step(self) -> int:
        """Prometheus adds the readings up over so many seconds: an hour, for a month."""
        return next(step for step in _STEPS if self.seconds <= _MOST_STEPS * step)

    @property
    def reading_seconds(self) -> int:
        """How far apart the metrics are read."""
        return min(max(1, self.step // 15), _COARSEST_READING)

    @property
    def edges(self) -> NDArray[np.int64]:
        """Where each step starts, and where the last one ends. The last may be short."""
        return np.append(np.arange(self.start, self.end, self.step), self.end)

    def local(self, moment: float) -> str:
        pattern = "%Y-%m-%d %H:%M" + ":%S" * (self.reading_seconds < _COARSEST_READING)
        return f"{datetime.fromtimestamp(moment, self.zone):{pattern}}"


def of_month(month: str, zone: tzinfo, now: float) -> Period:
    if month == "last":
        month = f"{datetime.fromtimestamp(now, zone).replace(day=1) - timedelta(1):%Y-%m}"
    if not (found := re.fullmatch(r"(2[0-9]{3})-(0?[1-9]|1[0-2])", month)):
        raise ReportError(f"--month is {month!r}. Give a month such as 2025-01, or: last")
    first = datetime(int(found[1]), int(found[2]), 1, tzinfo=zone)
    following = (first + timedelta(31)).replace(day=1)
    return _checked(first.timestamp(), following.timestamp(), zone, now)


def between(since: str, until: str | None, zone: tzinfo, now: float) -> Period:
    """Each is a time, or a duration that says how long ago."""
    end = _moment("--until", until, zone, now) if until else now
    return _checked(_moment("--since", since, zone, now), end, zone, now)


def _moment(option: str, text: str, zone: tzinfo, now: float) -> float:
    try:
        if text[-1:] in "smhd":
            return now - seconds(text)
        moment = datetime.fromisoformat(text)
        return moment.replace(tzinfo=moment.tzinfo or zone).timestamp()
    except (ValueError, OverflowError) as error:
        raise ReportError(
            f"{option} is {text!r}. Give a duration such as 30d or 12h, or a time such as"
            " 2025-01-31 or 2025-01-31T14:00"
        ) from error


def _checked(start: float, end: float, zone: tzinfo, now: float) -> Period:
    end = min(end, now)
    if end - start < 1:
        raise ReportError("the period must start in the past, and before it ends")
    if end - start > LONGEST_DAYS * _DAY or start < 0:
        raise ReportError(f"a report covers at most {LONGEST_DAYS} days, and none before 1970")
    return Period(int(start), int(end), zone)
