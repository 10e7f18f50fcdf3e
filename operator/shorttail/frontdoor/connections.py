"""Kept-alive connections to a Service, renewed often enough to follow its pods."""

import asyncio
import math
import time
from collections import Counter
from collections.abc import Callable
from typing import Any
from weakref import WeakSet

import aiohttp
from aiohttp.abc import AbstractStreamWriter
from aiohttp.connector import Connection

from shorttail.frontdoor.bodies import Body
from shorttail.frontdoor.wire import PIECE_BYTES

RENEW_SECONDS = 3
"""A connection stays with one pod. Reused for longer, it would starve new pods, and keep sending
to one that is draining."""
_CONNECT_SECONDS = 5
STALE_SECONDS = 1
"""A connection that was already closed fails within a round trip."""


class _InPieces(aiohttp.Payload):
    """Written in one go, a body would be copied whole into the socket's buffer."""

    _autoclose = True

    def __init__(self, body: Body) -> None:
        super().__init__(body, content_type="application/octet-stream")
        self._body, self._size = body, len(body.raw)

    def decode(self, encoding: str = "utf-8", errors: str = "strict") -> str:
        return self._body.raw.decode(encoding, errors)

    async def write(self, writer: AbstractStreamWriter) -> None:
        # An engine may begin its answer before it has read the whole request.
        self._body.hold()
        try:
            for start in range(0, len(self._body.raw), PIECE_BYTES):
                await writer.write(self._body.raw[start : start + PIECE_BYTES])
                await writer.drain()
        finally:
            self._body.release()


def payload(body: Body) -> aiohttp.Payload | bytes | None:
    return _InPieces(body) if len(body.raw) > PIECE_BYTES else body.raw or None


class _Connector(aiohttp.TCPConnector):
    """Sends a request again only if it met a kept connection that the pod had just closed."""

    def __init__(self, resolver: aiohttp.ThreadedResolver) -> None:
        super().__init__(limit=0, resolver=resolver)
        self._used: WeakSet[object] = WeakSet()
        self._on_kept: WeakSet[aiohttp.ClientRequest] = WeakSet()

    async def connect(self, req: aiohttp.ClientRequest, *rest: Any, **named: Any) -> Connection:
        connection = await super().connect(req, *rest, **named)
        if connection.protocol in self._used:
            self._on_kept.add(req)
        elif connection.transport:
            connection.transport.set_write_buffer_limits(PIECE_BYTES)
        self._used.add(connection.protocol)
        return connection

    async def send(
        self, request: aiohttp.ClientRequest, attempt: aiohttp.ClientHandlerType
    ) -> aiohttp.ClientResponse:
        began = time.monotonic()
        try:
            try:
                return await attempt(request)
            except aiohttp.ClientConnectorError:
                pass  # Nothing was sent, and the Service may lead to another pod.
            except (aiohttp.ServerDisconnectedError, aiohttp.ClientOSError):
                if request not in self._on_kept or time.monotonic() - began > STALE_SECONDS:
                    raise
            return await attempt(request)
        except aiohttp.ClientConnectorError:
            raise
        except (aiohttp.ServerDisconnectedError, aiohttp.ClientOSError) as error:
            # After either of these, aiohttp would itself repeat a GET, a PUT or a DELETE.
            raise aiohttp.ClientConnectionError from error


class Connections:
    def __init__(
        self, renew_seconds: float = RENEW_SECONDS, connect_seconds: float = _CONNECT_SECONDS
    ) -> None:
        self._connect_seconds = connect_seconds
        self._renew_seconds, self._renew_at = renew_seconds, -math.inf
        self._current: aiohttp.ClientSession | None = None
        self._users: Counter[aiohttp.ClientSession] = Counter()
        self._closing: set[asyncio.Task[None]] = set()
        self._resolver = aiohttp.ThreadedResolver()

    def borrow(self) -> tuple[aiohttp.ClientSession, Callable[[], None]]:
        """A session, and what to call when its answer has ended."""
        if self._current is None or time.monotonic() >= self._renew_at:
            old, self._current = self._current, self._open()
            self._renew_at = time.monotonic() + self._renew_seconds
            self._users[self._current] += 1
            if old:
                self._give_back(old)
        session = self._current
        self._users[session] += 1
        return session, lambda: self._give_back(session)

    async def close(self) -> None:
        await asyncio.gather(*(session.close() for session in self._users), *self._closing)

    def _give_back(self, session: aiohttp.ClientSession) -> None:
        self._users[session] -= 1
        if not self._users[session]:
            del self._users[session]
            self._closing.add(task := asyncio.create_task(session.close()))
            task.add_done_callback(self._closing.discard)

    def _open(self) -> aiohttp.ClientSession:
        connector = _Connector(self._resolver)
        return aiohttp.ClientSession(
            connector=connector,
            middlewares=[connector.send],
            read_bufsize=PIECE_BYTES // 4,
            timeout=aiohttp.ClientTimeout(sock_connect=self._connect_seconds),
            # One client's cookies must not become another's.
            cookie_jar=aiohttp.DummyCookieJar(),
            auto_decompress=False,
            skip_auto_headers=("Accept-Encoding", "User-Agent", "Content-Type"),
        )
