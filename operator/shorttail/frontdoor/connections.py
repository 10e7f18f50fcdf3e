"""Kept-alive connections to a Service, renewed often enough to follow its pods."""

import asyncio
import math
import time
from collections import Counter
from collections.abc import Callable

import aiohttp

RENEW_SECONDS = 3
"""A connection stays with one pod. Reused for longer, it would starve new pods, and keep sending
to one that is draining."""
_CONNECT_SECONDS = 5


class Connections:
    def __init__(self, renew_seconds: float = RENEW_SECONDS) -> None:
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
        return aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, resolver=self._resolver),
            timeout=aiohttp.ClientTimeout(sock_connect=_CONNECT_SECONDS),
            # One client's cookies must not become another's.
            cookie_jar=aiohttp.DummyCookieJar(),
            auto_decompress=False,
            skip_auto_headers=("Accept-Encoding", "User-Agent", "Content-Type"),
        )
