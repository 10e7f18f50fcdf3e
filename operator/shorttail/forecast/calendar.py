"""Which earlier days to compare with, and how many minutes ago this time of day was on each."""

from dataclasses import dataclass
from datetime import datetime, timedelta, tzinfo

import numpy as np

from shorttail.forecast import Minutes

_DAYS_AGO = (1, 2, 3, 4, 5, 6, 7, 14)


@dataclass(frozen=True, slots=True)
class EarlierDays:
    lags: Minutes
    """The nearest first. Across a clock change, a day is not 1,440 minutes."""
    alike: list[int]
    """Positions of the days that are, like this one, working days or weekend days."""
    week_ago: int | None


def earlier_days(minute: int, oldest: int, zone: tzinfo) -> EarlierDays:
    today = datetime.fromtimestamp(minute * 60, zone)
    days = {ago: today - timedelta(days=ago) for ago in _DAYS_AGO}
    lags = {ago: minute - int(day.timestamp()) // 60 for ago, day in days.items()}
    known = [ago for ago in _DAYS_AGO if minute - lags[ago] >= oldest]
    weekend = today.weekday() >= 5
    alike = [at for at, ago in enumerate(known) if (days[ago].weekday() >= 5) == weekend]
    return EarlierDays(
        np.array([lags[ago] for ago in known], dtype=np.int64),
        alike or list(range(len(known))),
        known.index(7) if 7 in known else None,
    )
