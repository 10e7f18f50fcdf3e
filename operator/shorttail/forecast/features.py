"""What the regressions see at each minute: recent levels, and the slopes of earlier hours and days.

Nearly every feature is a difference, so that a holiday's low level does not mislead: it only
borrows the shape of other days. Arrays are indexed by horizon, minute and feature.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from shorttail.forecast import Floats, Minutes
from shorttail.forecast.calendar import EarlierDays
from shorttail.forecast.history import History

Span = tuple[int, int]
"""First and last minute, counted from now."""

_RECENT = np.arange(-239, 1)
_LEVEL = (-2, 0)
_LAGS = (
    (0, 0),
    (-1, -1),
    (-4, -3),
    (-7, -5),
    (-11, -8),
    (-17, -12),
    (-29, -18),
    (-59, -30),
    (-179, -60),
)
_RISES = (((0, 0), (-5, -1)), (_LEVEL, (-11, -8)), (_LEVEL, (-59, -10)), (_LEVEL, (-29, -18)))
_HOURS = np.arange(60, 25 * 60, 60)
_PEAK_MINUTES = 30
_PEAK_HOURS = 12
"""A peak is taken to be hourly once it has come in each of this many hours."""
_NEW_HEIGHT = 1.5**0.5
"""In roots: half as much again as any earlier day had. A mere record day is no new height."""
_LOOK_BACK = 29
_LOOK_PAST_TARGET = 10
_OUTLIER = 4
"""A step counts towards volatility up to this many usual ones, so a spike is soon forgotten."""
_JUMP = 3
"""A move of this many usual steps is a change of level, not noise, and gets its own weight."""

TREND = _LAGS.index((-7, -5))
VOLATILITY = (1, 4)
"""Positions of the features that carry a forecast until there is history to learn from."""


@dataclass(frozen=True, slots=True)
class Features:
    level: Floats
    usual: Floats
    """The level that earlier days had one cold start after this time."""
    habit: Floats
    """The rise that most days like this one had from here."""
    peak: Floats
    """The busiest minute that could recur now: a recent one, an hourly one or a daily one."""
    plateau: NDArray[np.bool_]
    """Traffic has held still for half an hour, far above what earlier days had at this time."""
    change: Floats
    """For the regression of how far demand moves."""
    spread: Floats
    """For the regression of how large that one's error is."""


def extract(
    history: History, now: Minutes, horizons: tuple[int, int], days: EarlierDays
) -> Features:
    shapes = _shapes(horizons)
    recent = history.roots(now[:, None] + _RECENT)
    summary = recent @ shapes.recent
    level, lags, rises = summary[:, 0], summary[:, 1:-4], summary[:, -4:]
    steps = _volatility(recent, 1) @ shapes.steps
    jumps = rises[:, :2]
    threshold = _JUMP * steps[:, 3:]
    up, down = np.maximum(0, jumps - threshold), np.minimum(0, jumps + threshold)
    shared_change = np.concatenate([lags, np.maximum(0, rises[:, ::2]), steps[:, 1:2], up, down], 1)
    shared_spread = np.concatenate(
        [up, abs(rises[:, 3:]), level[:, None], np.ones((len(now), 1))], 1
    )

    by_hour = history.roots(now[:, None, None] - _HOURS[:, None] + shapes.hour_offsets)
    hourly = by_hour @ shapes.hourly
    limit = _OUTLIER * _median(abs(hourly))[:, None]
    hourly = hourly.clip(-limit, limit)
    hour_slopes, hour_sizes = (x.sum(1) / len(_HOURS) for x in (hourly, abs(hourly)))
    peak = np.maximum(recent[:, -_PEAK_MINUTES:].max(1), by_hour[:, :_PEAK_HOURS].max(2).min(1))
    earlier, later = recent[:, -_PEAK_MINUTES:].reshape(len(now), 2, -1).mean(2).T
    plateau = abs(later - earlier) <= steps[:, 1]
    habit = np.zeros((2, len(now)))
    if len(days.lags):
        by_day = history.roots(now[:, None, None] - days.lags[:, None] + shapes.day_offsets)
        day_peak = by_day.max((1, 2))
        peak, plateau = np.maximum(peak, day_peak), plateau & (later > _NEW_HEIGHT * day_peak)
        daily = by_day @ shapes.daily
        typical, alike = _median(daily), _median(daily[:, days.alike])
        week_ago = alike if days.week_ago is None else daily[:, days.week_ago]
        day_sizes = _median(abs(daily))
        # What happened yesterday alone was a one-off. What happened a week ago may be weekly.
        yesterday = daily[:, 0].clip(-_OUTLIER * day_sizes, _OUTLIER * day_sizes)
        day_slopes = np.stack([yesterday, typical, alike, week_ago], 2)
        if len(days.alike) > 1:
            habit = np.sort(daily[:, days.alike, ::4], 1)[:, (len(days.alike) - 1) // 2].T
    else:
        day_slopes, day_sizes = np.zeros((len(now), 8, 4)), np.zeros((len(now), 8))
        day_slopes[:, 3::4] = level[:, None, None]

    change, spread = [], []
    for side, horizon in enumerate(horizons):
        slopes = day_slopes[:, 4 * side : 4 * side + 3].reshape(len(now), -1)
        anomaly = day_slopes[:, 4 * side + 3, 2:3] - level[:, None]
        change.append(
            np.concatenate(
                [shared_change, hour_slopes[:, 2 * side : 2 * side + 2], slopes, anomaly], 1
            )
        )
        moves = steps[:, 1:3] if horizon == 1 else _volatility(recent, horizon) @ shapes.moves
        seasonal = (
            abs(slopes[:, 6:7]),
            day_sizes[:, 4 * side + 1, None],
            hour_sizes[:, 2 * side, None],
        )
        spread.append(np.concatenate([steps[:, :3], moves, *seasonal, shared_spread], 1))
    usual = day_slopes[:, 7, 2]
    return Features(level, usual, habit, peak, plateau, np.array(change), np.array(spread))


def _volatility(recent: Floats, minutes: int) -> Floats:
    moves = abs(recent[:, minutes:] - recent[:, :-minutes])
    capped: Floats = np.minimum(moves, moves.sum(1, keepdims=True) * (_OUTLIER / moves.shape[1]))
    return capped


def _median(by_day: Floats) -> Floats:
    # np.median costs ten times as much on arrays this small.
    ordered, count = np.sort(by_day, axis=1), by_day.shape[1]
    return (ordered[:, (count - 1) // 2] + ordered[:, count // 2]) / 2


@dataclass(frozen=True, slots=True)
class _Shapes:
    """Each mean or slope over a window, as a column to multiply the window by."""

    recent: Floats
    steps: Floats
    moves: Floats
    hour_offsets: Minutes
    hourly: Floats
    day_offsets: Minutes
    daily: Floats


@lru_cache
def _shapes(horizons: tuple[int, int]) -> _Shapes:
    def mean(offsets: Minutes, span: Span) -> Floats:
        inside = (span[0] <= offsets) & (offsets <= span[1])
        weights: Floats = inside / inside.sum()
        return weights

    def slope(offsets: Minutes, to: Span, since: Span) -> Floats:
        return mean(offsets, to) - mean(offsets, since)

    far = horizons[1]
    hour = np.arange(-15, far + 1)
    day = np.arange(-_LOOK_BACK, far + _LOOK_PAST_TARGET + 1)
    wide = _LOOK_PAST_TARGET
    return _Shapes(
        recent=np.column_stack(
            [
                mean(_RECENT, _LEVEL),
                *(slope(_RECENT, lag, _LEVEL) for lag in _LAGS),
                *(slope(_RECENT, *rise) for rise in _RISES),
            ]
        ),
        steps=np.column_stack([mean(_RECENT[1:], (-back, 0)) for back in (4, 14, 59, 179)]),
        moves=np.column_stack([mean(_RECENT[far:], (-back, 0)) for back in (9, 59)]),
        hour_offsets=hour,
        hourly=np.column_stack(
            [slope(hour, (h, h), since) for h in horizons for since in (_LEVEL, (-15, 0))]
        ),
        day_offsets=day,
        daily=np.column_stack(
            [
                column
                for h in horizons
                for column in (
                    slope(day, (h, h), _LEVEL),
                    slope(day, (h - 3, h + 3), (-6, 0)),
                    slope(day, (h - wide, h + wide), (-_LOOK_BACK, 0)),
                    mean(day, (h - wide, h + wide)),
                )
            ]
        ),
    )
