"""How long a pool takes over a request once it has a slot, going by the length of its prompt."""

from collections import deque

_FIT_SAMPLES = 200
_RECENT_SAMPLES, _LEAST_SAMPLES = 20, 3
_PESSIMISM = 0.75
"""The quantile of recent errors that is added to the fitted line."""


class Latency:
    """A straight line that is fitted over a long time, corrected by the last few samples.

    Those samples expire. So a pool that was avoided for being slow is tried again.
    """

    def __init__(self, memory_seconds: float) -> None:
        self._memory_seconds = memory_seconds
        self._recent: deque[tuple[float, float, float]] = deque(maxlen=_RECENT_SAMPLES)
        self._count = 0
        self._mean_size = self.mean_seconds = self._variance = self._covariance = 0.0

    def add(self, size: float, seconds: float, now: float) -> None:
        self._recent.append((now, size, seconds))
        self._count = min(self._count + 1, _FIT_SAMPLES)
        pull = 1 / self._count
        wider, longer = size - self._mean_size, seconds - self.mean_seconds
        self._mean_size += pull * wider
        self.mean_seconds += pull * longer
        self._variance = (1 - pull) * (self._variance + pull * wider * wider)
        self._covariance = (1 - pull) * (self._covariance + pull * wider * longer)

    def expected(self, size: float, now: float) -> float:
        while self._recent and now - self._recent[0][0] > self._memory_seconds:
            self._recent.popleft()
        if len(self._recent) < _LEAST_SAMPLES:
            return 0.0
        # An empty prompt cannot take less than no time, which bounds the slope of a poor fit.
        steepest = min(seconds / max(1, each) for _, each, seconds in self._recent)
        slope = max(0.0, min(steepest, self._covariance / (self._variance or 1)))
        rests = sorted(seconds - slope * each for _, each, seconds in self._recent)
        return slope * size + rests[int(_PESSIMISM * (len(rests) - 1))]
