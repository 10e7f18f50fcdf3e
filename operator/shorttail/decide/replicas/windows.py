"""Scheduled windows. Every pass asks whether now is inside one, so no opening can be missed."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import MAXYEAR, MINYEAR, date, datetime, time, timedelta, tzinfo
from typing import get_args

from shorttail.api.aideployment import Day, Window
from shorttail.decide.tuning import Tuning


@dataclass(frozen=True, slots=True)
class Span:
    name: str
    start: timedelta
    end: timedelta
    """Both are wall-clock times, counted from midnight of the day on which the window starts."""
    replicas: int
    weekdays: frozenset[int] = frozenset(range(Tuning.DAYS_IN_WEEK))
    only_on: date | None = None

    @classmethod
    def of(cls, window: Window) -> "Span":
        start, end = _since_midnight(window.start), _since_midnight(window.end)
        days = get_args(Day)
        return cls(
            window.name,
            start,
            end if end >= start else end + timedelta(days=1),
            window.replicas,
            frozenset(map(days.index, window.days or days)),
            window.date,
        )


@dataclass(frozen=True, slots=True)
class Opening:
    """One occurrence of a window."""

    name: str
    start: float
    end: float
    replicas: int


@dataclass(frozen=True, slots=True)
class Schedule:
    zone: tzinfo
    spans: tuple[Span, ...] = ()

    def due(self, now: float, lead_seconds: float) -> Opening | None:
        """The largest window that is open, or that opens within the lead time."""
        near = (o for o in self._openings(now, days=1) if o.start - lead_seconds <= now)
        return max(near, key=lambda opening: opening.replicas, default=None)

    def upcoming(self, now: float) -> Opening | None:
        later = (
            opening
            for opening in self._openings(now, days=Tuning.DAYS_IN_WEEK)
            if opening.start > now
        )
        return min(later, key=lambda opening: opening.start, default=None)

    def _openings(self, now: float, days: int) -> Iterator[Opening]:
        """Those that have not ended, and start within so many days after today."""
        for span in self.spans:
            today = datetime.fromtimestamp(now, self.zone).date()
            dates = [today + timedelta(days=ahead) for ahead in range(-1, days + 1)]
            for day in [span.only_on] if span.only_on else dates:
                # The first and last days of the calendar cannot be told in every time zone.
                if day.weekday() not in span.weekdays or not MINYEAR < day.year < MAXYEAR:
                    continue
                # On the night the clocks change, a wall time has two readings. Taking the earlier
                # start and the later end keeps the window whole, and opens it once.
                end = max(self._readings(day, span.end))
                if end > now:
                    start = min(self._readings(day, span.start))
                    yield Opening(span.name, start, end, span.replicas)

    def _readings(self, day: date, since_midnight: timedelta) -> tuple[float, float]:
        wall = datetime.combine(day, time(), self.zone) + since_midnight
        return wall.timestamp(), wall.replace(fold=1).timestamp()


def _since_midnight(clock: str) -> timedelta:
    hours, minutes, *seconds = map(int, clock.split(":"))
    return timedelta(hours=hours, minutes=minutes, seconds=sum(seconds))
