"""Two weeks of demand, a minute at a time, in 40 KiB."""

import numpy as np
from numpy.typing import NDArray

from shorttail.decide.forecast import DAY, Floats, Minutes

DAYS = 14
_LENGTH = DAYS * DAY + 320  # The rest is for smoothing, clock changes and one lesson.
# Gaps are stored negative, and zero has no sign to go by.
_TINY = 1e-4


class History:
    def __init__(self, minute: int, rate: float) -> None:
        self.first = self.last = minute
        self._roots = np.full(_LENGTH, -(rate**0.5) - _TINY, dtype=np.float16)
        self._roots[minute % _LENGTH] *= -1

    def add(self, minutes: Minutes, rates: Floats) -> None:
        """Minutes ascend from after `last`. Gaps are bridged by a line, and marked."""
        roots = np.sqrt(rates) + _TINY
        if minutes[-1] - self.last > len(minutes):
            span = np.arange(max(self.last + 1, minutes[-1] - _LENGTH + 1), minutes[-1] + 1)
            before = abs(float(self._roots[self.last % _LENGTH]))
            bridge = np.interp(span, [self.last, *minutes], [before, *roots])
            self._roots[span % _LENGTH] = -bridge
        self._roots[minutes % _LENGTH] = roots
        self.last = int(minutes[-1])

    def roots(self, minutes: Minutes) -> Floats:
        return np.abs(self._roots[minutes % _LENGTH].astype(np.float64))

    def measured(self, minutes: Minutes) -> NDArray[np.bool_]:
        return self._roots[minutes % _LENGTH] > 0

    def export(self) -> tuple[Minutes, Floats]:
        span = np.arange(max(self.first, self.last - _LENGTH + 1), self.last + 1)
        minutes = span[self.measured(span)]
        return minutes, np.maximum(0, self.roots(minutes) - _TINY) ** 2
