"""Whatever is waiting for a client. Each has a deadline, and gives way when room is short."""

import asyncio
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

GRACE_SECONDS = 1
"""A healthy client pauses too, so a shorter wait is no stall."""


@dataclass(frozen=True, slots=True, eq=False)
class _Wait:
    since: float
    drop: Callable[[bool], None]
    upload: bool


class Stalls:
    def __init__(self) -> None:
        self._waits: dict[_Wait, None] = {}
        """The longest first."""

    @contextmanager
    def waiting(
        self, seconds: float, drop: Callable[[bool], None], *, upload: bool = False
    ) -> Iterator[None]:
        """`drop` must free at once what the client holds. It is told if the client had stalled."""
        self._waits[wait := _Wait(time.monotonic(), drop, upload)] = None
        deadline = asyncio.get_running_loop().call_later(seconds, self._drop, wait, True)
        try:
            yield
        finally:
            deadline.cancel()
            self._waits.pop(wait, None)

    def drop_longest(self, for_a_small_request: bool) -> bool:
        """An upload gives way to a small request at once, as no work has been done for it yet."""
        stalled_before = time.monotonic() - GRACE_SECONDS
        for wait in self._waits:
            stalled = wait.since <= stalled_before
            if stalled or (wait.upload and for_a_small_request):
                self._drop(wait, stalled)
                return True
        return False

    def _drop(self, wait: _Wait, stalled: bool) -> None:
        if wait in self._waits:
            del self._waits[wait]
            wait.drop(stalled)
