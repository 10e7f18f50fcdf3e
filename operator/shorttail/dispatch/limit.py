"""Concurrency: how many requests a pod can run at once.

An engine's own gauges show it. If requests wait in the engine while the number that it runs has
stopped rising, that number is its limit, whether a batch size or memory sets it. The queue then
keeps the engine from showing more, so now and then one pod is tried with more than the limit.
"""

import math
from dataclasses import dataclass

FIRST_GUESS = 32
_UNPROVEN_MULTIPLE = 2
"""Until a pod has been full, it is sent this multiple of the most that any has run."""
_UNPROVEN_LOW_PRIORITY_MULTIPLE = 1.25
"""Work of a low priority must fill a pod to find its limit, and should not pass that by much."""
_LEAST_FULL_SECONDS, _FULL_PREFILLS = 0.35, 4
"""A queue in the engine must last for these seconds, and for so many usual prefills. Requests
also wait while other prompts are read, and the gauges stand still meanwhile."""
_MOST_FAILURES = 5
"""After so many readings in a row have failed, the pods are taken to have no gauges."""
_LARGEST_FALL = 0.75
"""The limit falls no lower than this share at a time, as a few long requests can fill memory."""
_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 1, 30
"""The time between trials that fail. Each can make a request late."""


@dataclass(frozen=True, slots=True)
class Reading:
    address: str
    running: float
    waiting: float
    own: int
    """How many of those requests came through this front door."""
    prefill_seconds: float = 0.0
    """How long a first token takes when there is room."""


class Limit:
    """One figure for all of a pool's pods, and for all front doors together."""

    def __init__(self, given: int | None, learns: bool) -> None:
        self.total: float = given or (FIRST_GUESS if learns else math.inf)
        self.known = given is not None
        self.trial = 0
        """The further slots that the pod of the last reading has, until the next one."""
        self.last: Reading | None = None
        self._most_running, self._failures = 0.0, 0
        self._full_since = math.inf
        self._pause, self._next_trial_at = _FIRST_PAUSE_SECONDS, 0.0

    @property
    def in_doubt(self) -> bool:
        """The same pod should be read again soon."""
        return bool(self.trial or (self.last and self.last.waiting))

    def for_class(self, share: float, doors: int) -> float:
        if self.known or self.total == math.inf or share == 1:
            return share * self.total
        return min(self.total, _UNPROVEN_LOW_PRIORITY_MULTIPLE * self._most_running + doors)

    def unreadable(self) -> None:
        """A guess must not hold requests back for long, and a known limit stands."""
        self.trial, self.last = 0, None
        self._failures += 1
        if not self.known and self._failures >= _MOST_FAILURES:
            self.total = math.inf

    def read(self, reading: Reading, doors: int, crowded: bool, now: float) -> None:
        """`crowded` says that requests are waiting at this front door."""
        last, self.last, self._failures = self.last, reading, 0
        level = last and last.address == reading.address and reading.running <= last.running
        if not (level and last and last.waiting and reading.waiting):
            self._full_since = now
        # Slots that other front doors leave unused may be taken, until the engine has a queue.
        own_running = min(reading.own - reading.waiting, reading.running)
        fits = max(reading.running, own_running * doors, 1)
        self._most_running = max(self._most_running, reading.running)
        proof_seconds = max(_LEAST_FULL_SECONDS, _FULL_PREFILLS * reading.prefill_seconds)
        if now - self._full_since >= proof_seconds:
            self._fall_to(fits, now)
        elif not self.known:
            self.total = max(FIRST_GUESS, _UNPROVEN_MULTIPLE * max(fits, self._most_running))
        else:
            before = self.total
            self.total = max(before, fits if self.trial else reading.running)
            self._try_more(reading, self.total > before, crowded, now)
            return
        self.trial = 0

    def _fall_to(self, fits: float, now: float) -> None:
        if fits < self.total:
            self._pause, self._next_trial_at = _FIRST_PAUSE_SECONDS, now + _FIRST_PAUSE_SECONDS
            self.total = max(fits, _LARGEST_FALL * self.total) if self.known else fits
        self.known, self._full_since = True, now

    def _try_more(self, reading: Reading, rose: bool, crowded: bool, now: float) -> None:
        if self.trial and rose and not reading.waiting:
            self.trial, self._pause = 2 * self.trial * crowded, _FIRST_PAUSE_SECONDS
        elif self.trial:
            self.trial, self._next_trial_at = 0, now + self._pause
            self._pause = min(2 * self._pause, _LONGEST_PAUSE_SECONDS)
        elif crowded and not reading.waiting and now >= self._next_trial_at:
            self.trial = 1


def share(total: float, doors: int, turn: int) -> float:
    """One front door's slots on a pod. Over all turns, the shares add up to `total`."""
    return total if total == math.inf else max(1, (math.floor(total) + turn % doors) // doors)
