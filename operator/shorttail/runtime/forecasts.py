"""Feeds each resource's forecast from Prometheus: its history once, then a minute at a time."""

import asyncio
import logging
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from shorttail import counters
from shorttail.api.conditions import Problem
from shorttail.decide.forecast import DAY, history
from shorttail.decide.forecast.forecaster import Forecaster, Terms
from shorttail.observe import answers, promql
from shorttail.observe.answers import ByMinute
from shorttail.observe.cluster import Key
from shorttail.observe.prometheus import Prometheus

BATCH = 10
LOAD_ATTEMPTS = 3
CATCH_UP_MINUTES = 30
CORE_SHARE = 0.09
"""For loading history, once the first few seconds' worth has been spent."""
_CREDIT_SECONDS = 5.0
_TICK_SECONDS = 0.5

log = logging.getLogger(__name__)


@dataclass
class _Followed:
    key: Key
    query: str
    workloads: frozenset[str]
    terms: Terms
    forecaster: Forecaster
    loaded: bool = False
    failures: int = 0
    busy: bool = False
    """A thread is teaching the forecaster, so nothing else may touch it."""

    @property
    def usable(self) -> bool:
        return self.loaded and not self.busy and self.forecaster.fits(self.terms)

    @property
    def rate(self) -> float:
        outlook = self.forecaster.outlook(time.time())
        return outlook.rate if outlook else 0

    def take(self, found: ByMinute) -> None:
        self.forecaster.adopt(self.terms)
        parts = (found.get((self.key.namespace, workload), {}) for workload in self.workloads)
        self.forecaster.observe(*answers.total(parts))


class Forecasts:
    def __init__(self, prometheus: Prometheus, changed: Callable[[Key], None]) -> None:
        self._prometheus, self._changed = prometheus, changed
        self._followed: dict[Key, _Followed] = {}

    def follow(
        self, key: Key, query: str, workloads: frozenset[str], terms: Terms
    ) -> Forecaster | None:
        """None while its history is loading."""
        entry = self._followed.get(key)
        if entry is None or entry.query != query:
            entry = self._followed[key] = _Followed(key, query, workloads, terms, Forecaster(terms))
        entry.workloads, entry.terms = workloads, terms
        return entry.forecaster if entry.usable else None

    def forget(self, key: Key) -> None:
        self._followed.pop(key, None)

    async def run(self) -> None:
        updated, credit = _last_whole_minute(), _CREDIT_SECONDS
        while True:
            began = time.monotonic()
            if (minute := _last_whole_minute()) > updated:
                await self._update(minute)
                updated = minute
            rest = _TICK_SECONDS
            if credit > 0:
                used, loading = _cpu_of_workers(), time.monotonic()
                await self._load_a_batch(updated)
                credit -= _cpu_of_workers() - used
                # As long again at rest, so that history never takes more than half of Prometheus.
                rest = max(rest, min(20, time.monotonic() - loading))
            await asyncio.sleep(rest)
            credit = min(_CREDIT_SECONDS, credit + CORE_SHARE * (time.monotonic() - began))

    async def _update(self, minute: int) -> None:
        alike = defaultdict(list)
        for entry in self._followed.values():
            if entry.usable:
                alike[entry.query].append(entry)
        for query, entries in alike.items():
            # A short outage is filled in afterwards. One resource that is silent does not count.
            newest = max(entry.forecaster.last_minute or 0 for entry in entries)
            span = range(min(minute, max(newest + 1, minute - CATCH_UP_MINUTES)), minute + 1)
            found = await self._prometheus.minutes(query, _namespaces(entries), span)
            for entry in entries:
                if entry.usable and not isinstance(found, Problem):
                    before = entry.rate
                    entry.take(found)
                    # A rise is ordered for at once. Anything else can wait for the next pass.
                    if entry.rate > before:
                        self._changed(entry.key)
                    await asyncio.sleep(0)

    async def _load_a_batch(self, minute: int) -> None:
        waiting = [entry for entry in self._followed.values() if not entry.usable]
        counters.HISTORY_PENDING.set(len(waiting))
        batch = [entry for entry in waiting if entry.query == waiting[0].query][:BATCH]
        if not batch or await self._prometheus.check():
            return
        minutes = CATCH_UP_MINUTES if all(e.loaded for e in batch) else history.DAYS * DAY + 60
        found = await self._prometheus.minutes(
            batch[0].query,
            _namespaces(batch),
            range(minute - minutes, minute + 1),
            promql.pods_of({workload for entry in batch for workload in entry.workloads}),
        )
        for entry in batch:
            if isinstance(found, Problem):
                log.warning("History for %s/%s: %s", *entry.key[1:], found.message)
                entry.failures += 1
                if entry.failures < LOAD_ATTEMPTS:
                    continue
            entry.busy = True
            await asyncio.to_thread(entry.take, {} if isinstance(found, Problem) else found)
            entry.busy, entry.loaded = False, True
            self._changed(entry.key)


def _cpu_of_workers() -> float:
    """History is decoded and fitted in threads. The event loop meanwhile does other work."""
    return time.process_time() - time.thread_time()


def _last_whole_minute() -> int:
    return int(time.time() // 60) - 1


def _namespaces(entries: Sequence[_Followed]) -> set[str]:
    return {entry.key.namespace for entry in entries}
