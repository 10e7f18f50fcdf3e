"""A work queue: each key waits once, runs alone, and a change goes ahead of the routine pass."""

import asyncio
from collections.abc import Hashable
from typing import Generic, TypeVar

K = TypeVar("K", bound=Hashable)


class WorkQueue(Generic[K]):
    def __init__(self) -> None:
        self._urgent: dict[K, None] = {}
        self._routine: dict[K, None] = {}
        self._running: set[K] = set()
        self._stirred = asyncio.Event()

    def add(self, key: K) -> None:
        self._urgent[key] = None
        self._stirred.set()

    def add_routine(self, key: K) -> None:
        self._routine[key] = None
        self._stirred.set()

    def make_routine(self) -> None:
        self._routine |= self._urgent
        self._urgent.clear()

    async def take(self) -> K:
        while True:
            for waiting in (self._urgent, self._routine):
                for key in waiting:
                    if key not in self._running:
                        self._urgent.pop(key, None)
                        self._routine.pop(key, None)
                        self._running.add(key)
                        return key
            self._stirred.clear()
            await self._stirred.wait()

    def done(self, key: K) -> None:
        self._running.discard(key)
        self._stirred.set()
