"""Asks Prometheus on behalf of the whole fleet, and keeps the latest answers."""

import asyncio
import contextlib
import time
from collections import defaultdict
from collections.abc import Callable, Collection

from shorttail.api.conditions import Problem, Reason
from shorttail.observe.cache.cluster import Key
from shorttail.observe.metrics.prometheus import Prometheus
from shorttail.observe.metrics.results import Readings


class Poller:
    def __init__(self, prometheus: Prometheus, interval: float, shelf_life: float) -> None:
        self.problem: Problem | None = None
        """Why Prometheus could not be read on the last pass."""
        self._prometheus, self.interval, self._shelf_life = prometheus, interval, shelf_life
        self._wanted: dict[Key, Collection[str]] = {}
        self._readings, self._read_at = Readings(), time.monotonic()
        self._began = self._read_at
        self._missed: set[str] = set()
        self._news = asyncio.Event()

    def begin(self) -> None:
        """A standby may have waited for days before it leads."""
        self._began = self._read_at = time.monotonic()

    @property
    def readings(self) -> Readings:
        if time.monotonic() - self._read_at <= self._shelf_life:
            return self._readings
        late = Problem(Reason.STALE_METRICS, "Prometheus answers too slowly. Check its load.")
        return Readings(otherwise=late)

    def want(self, key: Key, queries: Collection[str]) -> None:
        self._wanted[key] = queries
        if not self._covers(key):
            self._news.set()

    def awaits_first_results(self, key: Key) -> bool:
        """Whether this leader has yet to hear about the resource, and it is too soon to worry."""
        return time.monotonic() - self._began <= self._shelf_life and not self._covers(key)

    def _covers(self, key: Key) -> bool:
        return self._readings.covers(self._wanted.get(key, ()), key.namespace)

    def forget(self, key: Key) -> None:
        self._wanted.pop(key, None)

    async def poll(self, *, in_turn: bool = False) -> None:
        """Queries that are asked in turn leave the other connections free for urgent ones."""
        self._news.clear()
        namespaces: defaultdict[str, set[str]] = defaultdict(set)
        for key, queries in self._wanted.items():
            for query in queries:
                namespaces[query].add(key.namespace)
        started = time.monotonic()
        # One cheap query first, so that an outage costs one timeout and not one for each query.
        now = await self._prometheus.now()
        self.problem = now if isinstance(now, Problem) else None
        if isinstance(now, Problem):
            self._take(Readings(dict.fromkeys(namespaces, now)))
        else:
            self._take(await self._prometheus.read(namespaces, now, in_turn=in_turn))
        self._read_at = started

    def _take(self, fresh: Readings) -> None:
        """One miss keeps the last answer. Else it would rewrite the whole fleet's status, twice."""
        missed = {
            query
            for query, result in fresh.results.items()
            if isinstance(result, Problem) and result.reason is Reason.PROMETHEUS_UNREACHABLE
        }
        earlier = self.readings.results
        kept = {query: earlier[query] for query in (missed - self._missed) & earlier.keys()}
        self._readings, self._missed = Readings({**fresh.results, **kept}), missed

    async def run(
        self, on_answers: Callable[[], None], *, soonest: float, in_turn: bool = False
    ) -> None:
        """A resource with new questions cuts the wait short, but not below `soonest`."""
        while True:
            await self.poll(in_turn=in_turn)
            on_answers()
            await asyncio.sleep(soonest)
            if not self.problem:
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(self._news.wait(), self.interval - soonest)
