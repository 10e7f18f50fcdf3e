"""The longest wait of the last minute, which is long enough for every scrape to see it."""

from collections import deque

_SECONDS = 60


class Waits:
    def __init__(self) -> None:
        self._peaks: deque[tuple[float, float]] = deque()
        """When each ended and how long it was, of those that no later one was longer than."""

    def add(self, seconds: float, now: float) -> None:
        while self._peaks and self._peaks[-1][1] <= seconds:
            self._peaks.pop()
        self._peaks.append((now, seconds))
        self._forget(now)

    def longest(self, now: float) -> float:
        self._forget(now)
        return self._peaks[0][1] if self._peaks else 0

    def _forget(self, now: float) -> None:
        while self._peaks and now - self._peaks[0][0] > _SECONDS:
            self._peaks.popleft()
