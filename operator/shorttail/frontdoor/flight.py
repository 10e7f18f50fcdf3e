"""One answer, read by everyone who asked for it while it was being made."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from functools import partial

from multidict import CIMultiDict

from shorttail.frontdoor import racing
from shorttail.frontdoor.bodies import Body
from shorttail.frontdoor.budget import Claim
from shorttail.frontdoor.call import Answer, Refusal
from shorttail.frontdoor.wire import PIECE_BYTES

LONGEST_KEPT = 16 << 20
"""A stream is many times longer than the answer that it carries."""

Landed = Callable[[Answer | None, bytearray], None]


class Flight:
    """It moves at the pace of its quickest reader, and is cancelled when the last one leaves.

    When there is no room to keep it whole, it is not stored or joined, and keeps only what some
    reader has yet to take. When there is no room for that, those who are furthest behind are cut.
    """

    def __init__(
        self, opening: Awaitable[Answer], body: Body, landed: Landed, claim: Claim
    ) -> None:
        """`landed` is called once: with the whole answer, or with None if there will be none."""
        self._opening = asyncio.ensure_future(opening)
        # The client that sent the body may leave while others still wait for its answer.
        body.hold()
        self._opening.add_done_callback(lambda _: body.release())
        self._landed: Landed | None = landed
        self._claim = claim
        self._kept, self._forgotten = bytearray(), 0
        self._positions: dict[int, int] = {}
        self._joined, self._complete = 0, False
        self._pulling: asyncio.Task[None] | None = None
        self._heard: float | None = None
        self.began = time.monotonic()

    @property
    def silent_seconds(self) -> float:
        """The time since the answer's last bytes, or 0 before its first."""
        return 0 if self._heard is None else time.monotonic() - self._heard

    async def join(self) -> Answer:
        reader, self._joined = self._joined, self._joined + 1
        self._positions[reader] = 0
        try:
            source = await asyncio.shield(self._opening)
        except BaseException:
            self._leave(reader)
            raise
        headers = CIMultiDict(source.headers)
        if reader:
            headers.popall("Set-Cookie", None)
        read, leave = partial(self._read, source, reader), partial(self._leave, reader)
        joined = Answer(source.status, headers, read, leave, uncounted=source.uncounted)
        if not reader:
            joined.pool, joined.stand_in = source.pool, source.stand_in
            joined.overflowed = source.overflowed
        return joined

    async def _read(self, source: Answer, reader: int) -> bytes:
        while (start := self._positions[reader] - self._forgotten) == len(self._kept):
            if self._complete:
                return b""
            self._pulling = self._pulling or asyncio.create_task(self._pull(source))
            await asyncio.shield(self._pulling)
        if start < 0:
            raise Refusal(502, "answer_cut", "The client fell too far behind a shared answer.")
        piece = bytes(self._kept[start : start + PIECE_BYTES])
        self._positions[reader] += len(piece)
        return piece

    async def _pull(self, source: Answer) -> None:
        """After a failure the task stays in place, so that every reader meets it."""
        try:
            chunk = await source.next()
        except BaseException:
            self._end(None)
            raise
        self._make_room(len(chunk))
        self._kept += chunk
        self._pulling, self._complete, self._heard = None, not chunk, time.monotonic()
        # Many clients hang up at [DONE], without waiting for the end of the body.
        if not chunk or self._kept[-32:].rstrip().endswith(b"data: [DONE]"):
            self._end(source)

    def _make_room(self, more: int) -> None:
        def fits(*, optional: bool = False) -> bool:
            size = len(self._kept) + more
            # A buffer is allocated up to an eighth larger than what it holds.
            return size <= LONGEST_KEPT and self._claim.try_resize(size * 9 // 8, optional=optional)

        if self._landed and fits(optional=True):
            return
        self._end(None)
        for position in sorted(set(self._positions.values())):
            del self._kept[: max(0, position - self._forgotten)]
            self._forgotten = max(self._forgotten, position)
            if fits():
                return

    def _leave(self, reader: int) -> None:
        if self._positions.pop(reader, None) is None or self._positions:
            return
        self._end(None)
        self._kept.clear()
        self._claim.release()
        if self._pulling:
            self._pulling.cancel()
        racing.abandon(self._opening)

    def _end(self, whole: Answer | None) -> None:
        landed, self._landed = self._landed, None
        if landed:
            landed(whole, self._kept)
