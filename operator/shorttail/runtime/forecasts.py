"""Feeds each resource's forecast from Prometheus: its history once, then a minute at a time."""

import asyncio
import logging
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass

from shorttail import counters
from shorttail.api.conditions import Problem
from shorttail.forecast import DAY, history
from shorttail.forecast.config import ForecastConfig
from shorttail.forecast.forecaster import Forecaster
from shorttail.observe.cache.cluster import Key
from shorttail.observe.metrics import promql, results, splitting
from shorttail.observe.metrics.lineage import Lineage, Series
from shorttail.observe.metrics.prometheus import Prometheus
from shorttail.observe.metrics.results import ByMinute

BATCH = 10
LOAD_ATTEMPTS = 3
"""After this many, the forecast starts without its history, so that pools may shrink again."""
LONGEST_RETRY_SECONDS = 600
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
    lineage: Lineage
    config: ForecastConfig
    forecaster: Forecaster
    started: bool = False
    """The forecaster has its history, or has been set going without."""
    has_history: bool = False
    failures: int = 0
    retry_at: float = 0.0
    busy: bool = False
    """A thread is feeding the forecaster, so nothing else may touch it."""

    @property
    def usable(self) -> bool:
        return self.started and not self.busy and self.forecaster.fits(self.config)

    @property
    def rate(self) -> float:
        forecast = self.forecaster.forecast(time.time())
        return forecast.rate if forecast else 0

    def feed(self, forecaster: Forecaster, found: Mapping[str, Series]) -> None:
        """`found` is its namespace's part of an answer."""
        try:
            forecaster.adopt(self.config)
            forecaster.observe(*results.total(self.lineage.series(found)))
        except Exception:
            # One resource's forecast must not end the loop that feeds all the others.
            log.exception("The forecast for %s/%s starts afresh", *self.key[1:])
            forecaster = Forecaster(self.config)
        self.forecaster = forecaster


class Forecasts:
    def __init__(
        self,
        prometheus: Prometheus,
        changed: Callable[[Key], None],
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._prometheus, self._changed, self._clock = prometheus, changed, clock
        self._followed: dict[Key, _Followed] = {}

    def follow(
        self, key: Key, query: str, lineage: Lineage, config: ForecastConfig
    ) -> Forecaster | None:
        """None while its history is loading."""
        entry = self._followed.get(key)
        if entry is None or entry.query != query:
            entry = self._followed[key] = _Followed(key, query, lineage, config, Forecaster(config))
        entry.lineage, entry.config = lineage, config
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
            found = await self._fetch(query, entries, span)
            for entry in entries:
                if entry.usable and not isinstance(own := found[entry.key.namespace], Problem):
                    before = entry.rate
                    entry.feed(entry.forecaster, own)
                    # A rise is ordered for at once. Anything else can wait for the next pass.
                    if entry.rate > before:
                        self._changed(entry.key)
                    await asyncio.sleep(0)

    async def _load_a_batch(self, minute: int) -> None:
        entries, now = self._followed.values(), self._clock()
        waiting = [entry for entry in entries if not entry.usable]
        counters.HISTORY_PENDING.set(len(waiting))
        # A query that keeps failing may be too large, so it is tried again for one resource alone.
        retries = [e for e in entries if not e.has_history and e.retry_at <= now][:1]
        batch = [entry for entry in waiting if entry.query == waiting[0].query][:BATCH] or retries
        if not batch or await self._prometheus.check():
            return
        whole = not all(entry.has_history for entry in batch)
        span = range(minute - (history.DAYS * DAY + 60 if whole else CATCH_UP_MINUTES), minute + 1)
        pods = promql.pods_of({prefix for entry in batch for prefix in entry.lineage.prefixes})
        found = await self._fetch(batch[0].query, batch, span, pods)
        for entry in batch:
            await self._load(entry, found[entry.key.namespace])

    async def _load(self, entry: _Followed, found: Mapping[str, Series] | Problem) -> None:
        forecaster = entry.forecaster
        if isinstance(found, Problem):
            log.warning("History for %s/%s: %s", *entry.key[1:], found.message)
            entry.failures += 1
            entry.retry_at = self._clock() + min(LONGEST_RETRY_SECONDS, 5 * entry.failures**2)
            if entry.failures < LOAD_ATTEMPTS or entry.usable:
                return
            found = {}
        elif not entry.has_history:
            # A forecaster learns only forwards, so one that has started cannot take a past.
            forecaster, entry.has_history = Forecaster(entry.config), True
        entry.busy = forecaster is entry.forecaster
        await asyncio.to_thread(entry.feed, forecaster, found)
        entry.busy, entry.started = False, True
        self._changed(entry.key)

    async def _fetch(
        self, query: str, entries: Sequence[_Followed], span: range, *where: promql.Matcher
    ) -> Mapping[str, Mapping[str, Series] | Problem]:
        async def query_for(some: Collection[str]) -> ByMinute | Problem:
            found = await self._prometheus.minutes(query, some, span, *where)
            return found if isinstance(found, Problem) else {n: found.get(n, {}) for n in some}

        namespaces = {entry.key.namespace for entry in entries}
        found = await splitting.by_namespace(query_for, namespaces)
        return dict.fromkeys(namespaces, found) if isinstance(found, Problem) else found


def _cpu_of_workers() -> float:
    """History is decoded and fitted in threads. The event loop meanwhile does other work."""
    return time.process_time() - time.thread_time()


def _last_whole_minute() -> int:
    return int(time.time() // 60) - 1
