"""The clients' side: a place for each request, and no reading or writing without a deadline."""

import asyncio
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import cast

from aiohttp import web
from aiohttp.http import StreamWriter

from shorttail.api.frontdoor import DoorConfig
from shorttail.frontdoor.bodies import Body
from shorttail.frontdoor.budget import Budget
from shorttail.frontdoor.call import Refusal
from shorttail.frontdoor.stalls import Awaited, Stalls
from shorttail.frontdoor.wire import PIECE_BYTES

UPLOAD_SECONDS, WRITE_SECONDS = 20, 300
SLOWEST_UPLOAD = 32 << 10
"""Bytes a second. Every byte that comes extends the deadline, so a large body has longer."""
REQUEST_BYTES = 48 << 10
"""A request's objects, and a piece that its client has not taken yet."""
_HEADER_COPIES, _HEADER_OBJECT_BYTES = 4, 128


class Clients:
    def __init__(self, config: DoorConfig) -> None:
        self.stalls = Stalls()
        self.budget = Budget(config.buffered_mebibytes << 20, self.stalls.free_bytes)
        self.visits: set[Visit] = set()
        self._most = config.max_requests

    @contextmanager
    def admitted(self, request: web.BaseRequest) -> Iterator["Visit"]:
        while len(self.visits) >= self._most:
            if not self.stalls.free_a_place():
                raise Refusal(429, "queue_full", "The front door has too many open requests.")
        self.visits.add(visit := Visit(self, request))
        try:
            yield visit
        finally:
            visit.end()


class Visit:
    """One request, from its headers to the end of its answer."""

    def __init__(self, clients: Clients, request: web.BaseRequest) -> None:
        self.request, self._clients = request, clients
        self._body: Body | None = None
        headers = (len(name) + len(v) + _HEADER_OBJECT_BYTES for name, v in request.raw_headers)
        self._least = REQUEST_BYTES + _HEADER_COPIES * (sum(headers) + len(request.raw_path))
        self._claim = clients.budget.claim(self._least)

    def keep(self, size: int) -> None:
        """Says how much the request keeps besides its headers. Raises Refusal with no room."""
        self._claim.resize(self._least + size)

    def release_body(self) -> None:
        body, self._body = self._body, None
        if body:
            body.release()

    def end(self) -> None:
        self.release_body()
        self._claim.release()
        self._clients.visits.discard(self)

    async def body(self, most_mebibytes: int) -> Body:
        request, most = self.request, most_mebibytes << 20
        if (request.content_length or 0) > most:
            raise _too_large(most_mebibytes)
        if request.headers.get("Expect", "").lower() == "100-continue" and request.transport:
            request.transport.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        body, began = bytearray(), time.monotonic()
        try:
            while part := request.content.read_nowait() or await self._next_part(body, began):
                if len(body) + len(part) > most:
                    raise _too_large(most_mebibytes)
                # The buffer counts twice, because it is copied as it grows and when it is whole.
                self.keep(2 * (len(body) + len(part)))
                body += part
                del part  # A stalled upload would keep its last part twice.
            self.keep(0)
            self._body = Body(bytes(body), self._clients.budget)
            return self._body
        except web.RequestPayloadError as error:
            raise Refusal(400, "invalid_body", "The request's body cannot be decoded.") from error
        finally:
            body.clear()

    async def write(self, chunk: bytes) -> None:
        """Continues an answer. Only a write that must wait pays for a deadline."""
        writer = cast(StreamWriter, self.request.writer)
        for start in range(0, len(chunk), PIECE_BYTES):
            await writer.write(chunk[start : start + PIECE_BYTES], drain=False)
            if self.request.protocol.writing_paused:
                with self.writing():
                    await writer.drain()

    def writing(self) -> AbstractContextManager[None]:
        """A client that does not take what is written meanwhile is hung up on."""
        return self._clients.stalls.waiting(
            Awaited.READER, WRITE_SECONDS, self._claim, self._hang_up
        )

    def _hang_up(self, _: bool) -> None:
        self.end()
        # Closing would wait for the client to take what is buffered.
        if self.request.transport:
            self.request.transport.abort()

    async def _next_part(self, body: bytearray, began: float) -> bytes:
        if self.request.content.at_eof():
            return b""
        dropped: list[bool] = []

        def drop(stalled: bool) -> None:
            dropped.append(stalled)
            body.clear()
            self.end()
            reading.reschedule(0)

        ahead = began + len(body) / SLOWEST_UPLOAD - time.monotonic()
        try:
            async with asyncio.timeout(None) as reading:
                with self._clients.stalls.waiting(
                    Awaited.UPLOAD, UPLOAD_SECONDS + min(0, ahead), self._claim, drop
                ):
                    part = await self.request.content.readany()
        except TimeoutError:
            part = b""
        if not dropped:
            return part
        if dropped[0]:
            raise Refusal(408, "request_timeout", "The request's body came too slowly.")
        raise Refusal(429, "queue_full", "The front door has too many open requests.")


def _too_large(mebibytes: int) -> Refusal:
    return Refusal(413, "request_too_large", f"The request is over the limit of {mebibytes} MiB.")
