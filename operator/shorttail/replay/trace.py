"""Past traffic as requests a second, one figure a minute."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from shorttail.api.durations import spell
from shorttail.api.times import stamp
from shorttail.forecast import DAY, Floats, Minutes
from shorttail.replay import ReplayError

LONGEST_DAYS = 100
SHORTEST_MINUTES = 30
HIGHEST_RATE = 1e7
_RUN = 6


@dataclass(frozen=True)
class Trace:
    name: str
    first_minute: int
    rates: Floats
    """NaN where nothing was recorded."""
    bucket_seconds: float = 60
    notes: tuple[str, ...] = ()
    """What the reader should know of how its file was read."""

    @property
    def minutes(self) -> Minutes:
        return self.first_minute + np.arange(len(self.rates))


def from_samples(name: str, times: Floats, values: Floats, *, per_second: bool) -> Trace:
    """`times` ascend, and each is the start of the bucket that its value is for."""
    span = times[-1] - times[0] if len(times) else 0
    require_short(name, span)
    bucket = float(np.median(np.diff(times))) if len(times) > 1 else 0
    if span + bucket < SHORTEST_MINUTES * 60:
        raise ReplayError(f"{name} has under {SHORTEST_MINUTES} minutes of traffic")
    if not per_second:
        _require_one_step(name, times, bucket)
    rates = values if per_second else values / bucket
    if not 0 < rates.max() <= HIGHEST_RATE:
        raise ReplayError(f"{name} peaks at {rates.max():g} requests a second. Check the column")

    first = int(times[0] // 60)
    if bucket < 90:
        slots = (times // 60).astype(np.int64) - first
        counts = np.bincount(slots)
        by_minute = np.bincount(slots, rates) / np.where(counts, counts, np.nan)
        return Trace(name, first, by_minute, bucket)
    middles = 60 * np.arange(first, (times[-1] + bucket) // 60) + 30
    by_minute = np.interp(middles, times + bucket / 2, rates)
    since_sample = middles - times[np.maximum(0, times.searchsorted(middles) - 1)]
    return Trace(name, first, np.where(since_sample < 1.5 * bucket, by_minute, np.nan), bucket)


def from_arrivals(name: str, times: Floats) -> Trace:
    """A minute in which no request arrived had no traffic, and is no gap."""
    require_short(name, np.ptp(times))
    minutes = (times // 60).astype(np.int64)
    counts = np.bincount(minutes - minutes.min())
    if len(counts) < SHORTEST_MINUTES:
        raise ReplayError(f"{name} has under {SHORTEST_MINUTES} minutes of traffic")
    return Trace(name, int(minutes.min()), counts / 60)


def require_short(name: str, span_seconds: float) -> None:
    if (days := span_seconds / 60 / DAY) > LONGEST_DAYS:
        raise ReplayError(f"{name} spans {math.ceil(days)} days. The limit is {LONGEST_DAYS}")


def _require_one_step(name: str, times: Floats, bucket: float) -> None:
    """A count means nothing without its step. A gap is a single long step, not a run of them."""
    odd = abs(np.diff(times) - bucket) > 0.2 * bucket
    same = np.diff(times, 2) == 0
    if len(same) >= _RUN and len(
        runs := np.flatnonzero(sliding_window_view(odd[1:] & same, _RUN).all(1))
    ):
        raise ReplayError(
            f"{name} has a count every {spell(bucket)}, but another step from"
            f" {stamp(times[runs[0]])}. Use one step, or export a rate"
        )


def overlap(traces: Sequence[Trace]) -> list[Trace]:
    """Each trace, cut to the minutes that all of them span."""
    starts_last = max(traces, key=lambda trace: trace.first_minute)
    ends_first = min(traces, key=lambda trace: trace.minutes[-1])
    first, end = starts_last.first_minute, int(ends_first.minutes[-1]) + 1
    if end - first < SHORTEST_MINUTES:
        raise ReplayError(
            f"{ends_first.name} ends at {stamp(60 * end)}, and {starts_last.name} starts at"
            f" {stamp(60 * first)}. The files need {SHORTEST_MINUTES} minutes in common"
        )
    return [
        replace(t, first_minute=first, rates=t.rates[first - t.first_minute : end - t.first_minute])
        for t in traces
    ]
