"""Two weeks of demand, a minute at a time, in 40 KiB."""

import numpy as np
from numpy.typing import NDArray

from shorttail.forecast import DAY, Floats, Minutes

DAYS = 14
_LENGTH = DAYS * DAY + 320  # The rest is for smoothing, clock changes and one refit.
# Gaps are stored negative, and zero has no sign to go by.
_TINY = 1e-4
_HUGE = float(np.finfo(np.float16).max)


class History:
    def __init__(self, minute: int, rate: float) -> None:
        self.first = self.last = minute
        self._roots = np.full(_LENGTH, -_root(np.array(rate)), dtype=np.float16)
        self._roots[minute % _LENGTH] *= -1

    def add(self, minutes: Minutes, rates: Floats) -> None:
        """Minutes ascend from after `last`. Gaps are bridged by a line, and marked."""
        roots = _root(rates)
        if minutes[-1] - self.last > len(minutes):
            span = np.arange(max(self.last + 1, minutes[-1] - _LENGTH + 1), minutes[-1] + 1)
            before = abs(float(self._roots[self.last % _LENGTH]))
            bridge = np.interp(span, [self.last, *minutes], [before, *roots])
            self._roots[span % _LENGTH] = -bridge
        self._roots[minutes % _LENGTH] = roots
        self.last = int(minutes[-1])

    def roots(self, minutes: Minutes) -> Floats:
        return np.abs(self._roots[minutes % _LENGTH].astype(np.float64))

    def peak(self) -> float:
        """The highest root that was measured."""
        # Positive floats sort as their bits do, and numpy compares integers far faster.
        return float(self._roots.view(np.int16).max().view(np.float16))

    def measured(self, minutes: Minutes) -> NDArray[np.bool_]:
        return self._roots[minutes % _LENGTH] > 0

    def export(self) -> tuple[Minutes, Floats]:
        span = np.arange(max(self.first, self.last - _LENGTH + 1), self.last + 1)
        minutes = span[self.measured(span)]
        return minutes, np.maximum(0, self.roots(minutes) - _TINY) ** 2


def _root(rates: Floats) -> Floats:
    """A root above `_HUGE` would be stored as infinity, and spoil all that is learned after it."""
    return np.minimum(np.sqrt(rates) + _TINY, _HUGE)
