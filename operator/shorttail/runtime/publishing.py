"""Writes a resource's status: changes of state at once, and mere figures now and then."""

import time
from collections.abc import Callable, Iterable
from typing import Generic, TypeVar

from shorttail.act.writer import Writer
from shorttail.api.fields import Model
from shorttail.explain.notices import Notice
from shorttail.explain.status import worth_writing

S = TypeVar("S", bound=Model)


class Publisher(Generic[S]):
    def __init__(self, writer: Writer, stored: S, states: Callable[[S], object]) -> None:
        self.latest = stored
        """What was last stored or, after a failed write, what should have been."""
        self._writer, self._stored, self._states = writer, stored, states
        self._written_at = time.monotonic()

    async def publish(self, new: S, news: Iterable[Notice], now: float) -> None:
        if worth_writing(self._stored, new, time.monotonic() - self._written_at, self._states):
            # Kept until it is stored, so that a failed write loses no decision.
            self.latest = new
            await self._writer.announce(news, now)
            await self._writer.status(new)
            self._stored, self._written_at = new, time.monotonic()
        self.latest = self._stored
