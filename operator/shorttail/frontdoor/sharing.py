"""The cache shared through Valkey. Whatever goes wrong there is a miss."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import Any

import numpy as np
from valkey import ValkeyError
from valkey.asyncio import Valkey

from shorttail.frontdoor.stores import QUESTIONS, Entry, Question

READ_SECONDS = 0.05
WRITE_SECONDS = 1
REST_SECONDS = 2
"""After a failure, so that an outage does not cost every request a timeout."""

log = logging.getLogger(__name__)


class Shared:
    def __init__(
        self, url: str, password: str | None, name: str, embedding: str, failed: Callable[[], None]
    ) -> None:
        self._valkey = Valkey.from_url(url, password=password)
        self._prefix = f"shorttail:{name}:"
        # Vectors of different models mean nothing to each other.
        self._stream = f"{self._prefix}questions:{embedding}"
        self._failed, self._resting_until = failed, 0.0

    async def get(self, key: str) -> Entry | None:
        found = None
        if time.monotonic() >= self._resting_until:
            async with self._forgiving(READ_SECONDS):
                if stored := await self._valkey.get(self._prefix + key):
                    expires_at, _, content = stored.partition(b" ")
                    found = Entry(content, float(expires_at))
        return found

    async def put(self, key: str, entry: Entry, question: Question | None) -> None:
        async with (
            self._forgiving(WRITE_SECONDS),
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
                batch.xadd(self._stream, fields, maxlen=QUESTIONS).pexpire(
                    self._stream, milliseconds
                )
            await batch.execute()

    async def follow(self, learn: Callable[[Question], None]) -> None:
        """Each front door keeps its own copy of the questions, so a search costs no round trip."""
        position = b"0"
        while True:
            async with self._forgiving(10):
                for _, entries in await self._valkey.xread(
                    {self._stream: position}, 200, block=5000
                ):
                    for position, fields in entries:  # noqa: B007
                        key, scope, text = (
                            fields[name].decode() for name in (b"key", b"scope", b"text")
                        )
                        vector = np.frombuffer(fields[b"vector"], np.float32)
                        learn(Question(key, scope, float(fields[b"until"]), vector, text))
            await asyncio.sleep(self._resting_until - time.monotonic())

    async def close(self) -> None:
        await self._valkey.aclose()

    @asynccontextmanager
    async def _forgiving(self, seconds: float) -> AsyncIterator[None]:
        try:
            async with asyncio.timeout(seconds):
                yield
        except (ValkeyError, OSError, ValueError, KeyError) as error:
            log.warning("Valkey failed: %r", error)
            self._failed()
            self._resting_until = time.monotonic() + REST_SECONDS
