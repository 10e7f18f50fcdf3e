"""Whatever is waiting for a client. Each has a deadline, and gives way when room is short."""

import asyncio
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from enum import Enum, auto

from shorttail.frontdoor.budget import Claim

GRACE_SECONDS = 1
"""A healthy sender pauses too, so a shorter wait is no stall."""
WRITE_GRACE_SECONDS = 5
"""A steady reader looks stalled for longer, as its kernel asks for more only in large steps."""


class Awaited(Enum):
    HEADERS = auto()
    UPLOAD = auto()
    READER = auto()


@dataclass(frozen=True, slots=True, eq=False)
class _Wait:
    awaited: Awaited
    stalled_at: float
    claim: Claim
    drop: Callable[[bool], None]


class Stalls:
    def __init__(self) -> None:
        self._waits: dict[_Wait, None] = {}
        """The longest wait comes first."""

    @contextmanager
    def waiting(
        self, awaited: Awaited, seconds: float, claim: Claim, drop: Callable[[bool], None]
    ) -> Iterator[None]:
        """`drop` must release `claim` at once. It is told whether the client had stalled."""
        grace = WRITE_GRACE_SECONDS if awaited is Awaited.READER else GRACE_SECONDS
        self._waits[wait := _Wait(awaited, time.monotonic() + grace, claim, drop)] = None
        deadline = asyncio.get_running_loop().call_later(seconds, self._drop, wait, True)
        try:
            yield
        finally:
            deadline.cancel()
            self._waits.pop(wait, None)

    def free_bytes(self, lacking: int, for_a_small_request: bool) -> bool:
        """Drops nobody unless that frees enough."""
        chosen = []
        for wait, stalled in self._giving_way(for_a_small_request):
            chosen.append((wait, stalled))
            if (lacking := lacking - wait.claim.size) <= 0:
                for each in chosen:
                    self._drop(*each)
                return True
        return False

    def free_a_place(self) -> bool:
        for wait, stalled in self._giving_way(for_a_small_request=True):
            # A connection has no place among the open requests until its headers are whole.
            if wait.awaited is not Awaited.HEADERS:
                self._drop(wait, stalled)
                return True
        return False

    def _giving_way(self, for_a_small_request: bool) -> Iterator[tuple[_Wait, bool]]:
        """An upload gives way to a small request at once, as no work has been done for it yet."""
        now = time.monotonic()
        for wait in self._waits:
            stalled = wait.stalled_at <= now
            if stalled or (wait.awaited is Awaited.UPLOAD and for_a_small_request):
                yield wait, stalled

    def _drop(self, wait: _Wait, stalled: bool) -> None:
        if wait in self._waits:
            del self._waits[wait]
            wait.drop(stalled)
