"""One answer, read by everyone who asked for it while it was being made."""

import asyncio
import time
from collections.abc import Awaitable, Callable

from multidict import CIMultiDict

from shorttail.frontdoor.call import Answer


class Flight:
    """It moves at the pace of its quickest reader, and is cancelled when the last one leaves."""

    def __init__(
        self, opening: Awaitable[Answer], landed: Callable[[Answer | None, bytes], None]
    ) -> None:
        """`landed` is called once: with the whole answer, or with None if there was none."""
        self._opening, self._landed = asyncio.ensure_future(opening), landed
        self._chunks: list[bytes] = []
        self._pulling: asyncio.Task[None] | None = None
        self._readers = self._joined = 0
        self._over, self.began = False, time.monotonic()

    async def join(self) -> Answer:
        self._readers, self._joined = self._readers + 1, self._joined + 1
        first, position = self._joined == 1, 0
        try:
            source = await asyncio.shield(self._opening)
        except BaseException:
            self._leave()
            raise

        async def read() -> bytes:
            nonlocal position
            while position == len(self._chunks):
                self._pulling = self._pulling or asyncio.create_task(self._pull(source))
                await asyncio.shield(self._pulling)
            position += 1
            return self._chunks[position - 1]

        headers = CIMultiDict(source.headers)
        if not first:
            headers.popall("Set-Cookie", None)
        return Answer(
            source.status, headers, read, self._leave, pool=source.pool if first else None
        )

    async def _pull(self, source: Answer) -> None:
        """After a failure the task stays in place, so that every reader meets it."""
        try:
            chunk = await source.next()
        except BaseException:
            self._end(None)
            raise
        self._chunks.append(chunk)
        self._pulling = None
        # Many clients hang up at [DONE], without waiting for the end of the body.
        if not chunk or chunk.rstrip().endswith(b"data: [DONE]"):
            self._end(source)

    def _leave(self) -> None:
        self._readers -= 1
        if self._readers:
            return
        self._end(None)
        if self._pulling:
            self._pulling.cancel()
        opening = self._opening
        if not opening.cancel() and not opening.cancelled() and not opening.exception():
            opening.result().close()

    def _end(self, whole: Answer | None) -> None:
        if not self._over:
            self._over = True
            self._landed(whole, b"".join(self._chunks))
