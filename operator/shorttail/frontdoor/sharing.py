"""The cache shared through Valkey. Whatever goes wrong there is a miss."""

import asyncio
import logging
import math
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import Any

import numpy as np
from valkey import ResponseError, ValkeyError
from valkey.asyncio import ConnectionPool, SSLConnection, Valkey

from shorttail import completions
from shorttail.frontdoor.stores import QUESTIONS, Entry, Question

READ_SECONDS = 0.05
COMMAND_SECONDS, BLOCK_SECONDS = 1, 5
REST_SECONDS = 2
"""After a read that had no answer, so that an outage does not cost every request a timeout."""
_READS_AT_ONCE = 16
_FAILURES = (ValkeyError, OSError, ValueError, KeyError)

log = logging.getLogger(__name__)


class Shared:
    def __init__(
        self, url: str, password: str | None, name: str, embedding: str, failed: Callable[[], None]
    ) -> None:
        self._valkey = Valkey.from_pool(_pool(url, password))
        self._prefix = f"shorttail:{name}:"
        # Vectors of different models mean nothing to each other.
        self._stream = f"{self._prefix}questions:{embedding}"
        self._failed, self._resting_until = failed, 0.0
        self._turns = asyncio.Semaphore(_READS_AT_ONCE)
        self._reads: set[asyncio.Task[Entry | None]] = set()

    async def get(self, key: str) -> Entry | None:
        if time.monotonic() < self._resting_until:
            return None
        # A late read goes on, or a TLS handshake that takes longer than this would never finish.
        self._reads.add(read := asyncio.create_task(self._read(key)))
        read.add_done_callback(self._reads.discard)
        await asyncio.wait([read], timeout=READ_SECONDS)
        if read.done():
            return read.result()
        self._note(TimeoutError(), rest=True)
        return None

    async def put(self, key: str, entry: Entry, question: Question | None) -> None:
        async with (
            self._forgiving(COMMAND_SECONDS),
            self._valkey.pipeline(transaction=False) as batch,
        ):
            milliseconds = max(1, round(1000 * (entry.expires_at - time.time())))
            batch.set(
                self._prefix + key, b"%f %s" % (entry.expires_at, entry.content), px=milliseconds
            )
            if question:
                fields: dict[Any, Any] = {
                    "key": key,
                    "scope": question.scope,
                    "until": entry.expires_at,
                }
                fields |= {"vector": question.vector.tobytes(), "text": question.text}
                batch.xadd(self._stream, fields, maxlen=QUESTIONS)
                batch.pexpire(self._stream, milliseconds)
            await batch.execute()

    async def follow(self, learn: Callable[[Question], None]) -> None:
        """Each front door keeps its own copy of the questions, so a search costs no round trip."""
        position = b"0"
        while True:
            found = None
            async with self._forgiving(2 * BLOCK_SECONDS):
                block = round(1000 * BLOCK_SECONDS)
                found = await self._valkey.xread({self._stream: position}, 200, block=block) or []
            if found is None:
                await asyncio.sleep(REST_SECONDS)
            for position, fields in found[0][1] if found else ():  # noqa: B007
                try:
                    learn(_question(fields))
                except (ValueError, KeyError) as error:
                    self._note(error)

    async def close(self) -> None:
        for read in self._reads:
            read.cancel()
        await self._valkey.aclose()

    async def _read(self, key: str) -> Entry | None:
        try:
            async with asyncio.timeout(COMMAND_SECONDS + READ_SECONDS), self._turns:
                stored = await self._valkey.get(self._prefix + key)
            return _entry(stored) if stored else None
        except _FAILURES as error:
            # A server that answers, if only about one bad entry, may have the next.
            self._note(error, rest=not isinstance(error, ResponseError | ValueError))
            return None

    @asynccontextmanager
    async def _forgiving(self, seconds: float) -> AsyncIterator[None]:
        """Reads go on, because a server that is full or read-only still has answers."""
        try:
            async with asyncio.timeout(seconds):
                yield
        except _FAILURES as error:
            self._note(error)

    def _note(self, error: Exception, *, rest: bool = False) -> None:
        log.warning("Valkey failed: %r", error)
        self._failed()
        if rest:
            self._resting_until = time.monotonic() + REST_SECONDS


def _pool(url: str, password: str | None) -> ConnectionPool:
    pool = ConnectionPool.from_url(url, password=password)
    options = pool.connection_kwargs
    # Each command has its own deadline, and the client's would end a blocking read early.
    options["socket_timeout"] = None
    if pool.connection_class is SSLConnection:
        options.setdefault("ssl_check_hostname", options.get("ssl_cert_reqs") != "none")
        context = SSLConnection(**options).ssl_context

        class Secured(SSLConnection):
            """The client would load every trusted certificate again for each connection."""

            def __init__(self, **given: Any) -> None:
                super().__init__(**given)
                self.ssl_context = context

        pool.connection_class = Secured
    return pool


def _entry(stored: bytes) -> Entry | None:
    until, _, content = stored.partition(b" ")
    if not (math.isfinite(expires_at := float(until[:32])) and completions.replayable(content)):
        raise ValueError("The entry is not a whole answer.")
    return Entry(content, expires_at) if expires_at > time.time() else None


def _question(fields: dict[bytes, bytes]) -> Question:
    key, scope, text = (fields[name].decode() for name in (b"key", b"scope", b"text"))
    vector = np.frombuffer(fields[b"vector"], np.float32)
    return Question(key, scope, float(fields[b"until"]), vector, text)
