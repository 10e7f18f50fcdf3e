"""Scrapes the engines, and works out what the operator's queries would return.

It knows each query by its purpose and does not parse PromQL. `tests/cluster/test_queries.py` holds
the text of the queries to the real Prometheus.
"""

import math
from collections import deque
from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import accumulate, islice
from operator import sub
from typing import TypeVar

from shorttail.api.conditions import Problem, Reason
from shorttail.api.frontdoor import Ending
from shorttail.decide.histogram import Histogram
from shorttail.observe.cache.cluster import Key
from shorttail.observe.metrics import promql
from shorttail.observe.metrics.queries import LOST_REQUESTS, Buckets, Count, PodMetric, Queries
from shorttail.observe.metrics.results import Readings, Result, Table
from shorttail.observe.metrics.work import WorkMetric
from shorttail.reconcile.intent import Intent
from shorttail.sim import engines
from shorttail.sim.door_counters import DoorScrape
from shorttail.sim.engines import Scrape, Sums
from shorttail.sim.kubernetes import NAMESPACE, Pod

S = TypeVar("S", Scrape, DoorScrape)

_DOWN = Problem(Reason.PROMETHEUS_UNREACHABLE, "Prometheus is down.")


class Results:
    """Stands in for the operator's poller."""

    def __init__(self) -> None:
        self.readings = Readings()
        self.wanted: dict[Key, Collection[str]] = {}

    def want(self, key: Key, queries: Collection[str]) -> None:
        self.wanted[key] = queries

    def awaits_first_results(self, key: Key) -> bool:
        return not self.readings.covers(self.wanted[key], key.namespace)


class Prometheus:
    def __init__(self, scrape_seconds: float) -> None:
        self.down = False
        """It answers no query, though it goes on scraping."""
        self.dropped: set[Count] = set()
        """Counters that the engines are taken not to export."""
        self._interval = scrape_seconds
        self._scraped_at = 0.0
        self.unscraped: set[str] = set()
        """The Deployments whose pods it has no targets for."""
        self._series: dict[str, tuple[str, deque[Scrape]]] = {}
        """For each pod, its Deployment and its scrapes, the newest first."""
        self._doors: dict[str, deque[DoorScrape]] = {}
        """The same for each pool's front doors."""

    def scrape(
        self, pods: Iterable[Pod], doors: Mapping[str, DoorScrape], now: float, keep_seconds: float
    ) -> None:
        self._scraped_at, kept = now, math.ceil(keep_seconds / self._interval) + 1
        self._doors = {
            pool: deque([each, *self._doors.get(pool, ())][:kept]) for pool, each in doors.items()
        }
        for pod in pods:
            if pod.engine and pod.deployment not in self.unscraped:
                scrapes = self._series.setdefault(pod.name, (pod.deployment, deque()))[1]
                scrapes.appendleft(pod.engine.scrape(now))
        for name, (_, scrapes) in list(self._series.items()):
            while scrapes and scrapes[-1].at < now - keep_seconds:
                scrapes.pop()
            if not scrapes:
                del self._series[name]

    def read(self, intents: Iterable[Intent], others: Mapping[str, Table], now: float) -> Readings:
        """`others` has the results of the queries that are not about engines."""
        if self.down:
            return Readings(otherwise=_DOWN)
        tables = dict(others)
        for intent in intents:
            # Resources that are alike have the same queries, and a query is for every pod.
            if not tables.keys() >= intent.queries.recent:
                tables |= self._tables(intent, now)
        results: dict[str, Result] = {query: {NAMESPACE: table} for query, table in tables.items()}
        return Readings(results)

    def arrivals(self, deployments: Collection[str], seconds: float, now: float) -> float | None:
        """Requests a second, as the forecast's history has them."""
        windows = (
            self._window(scrapes, seconds, now)
            for deployment, scrapes in self._series.values()
            if deployment in deployments
        )
        rates = [self._arrivals(window, seconds, now) for window in windows if len(window) > 1]
        doors = (
            self._window(self._doors[d], seconds, now) for d in deployments if d in self._doors
        )
        at_doors = [
            self._door_arrivals(window, seconds, now) for window in doors if len(window) > 1
        ]
        return max(0.0, sum(at_doors or rates)) if at_doors or rates else None

    def _tables(self, intent: Intent, now: float) -> dict[str, Table]:
        queries, policy = intent.queries, intent.policy
        tables = {query: Table() for query in queries.recent}
        figures = {metric: tables[query] for metric, query in queries.figures.items()}
        rates = {count: tables[query] for count, query in queries.rates.items()}
        counts = {count: tables[query] for count, query in queries.counts.items()}
        span = policy.load_window_seconds
        for pod, (_, scrapes) in self._series.items():
            if recent := self._window(scrapes, span, now):
                for metric, value in self._figures(recent, scrapes, span, now).items():
                    figures[metric].numbers[pod] = value
            if len(recent) > 1:
                self._count(rates, pod, recent, self._per_second(recent, span, now))
            if window := self._window(scrapes, policy.window_seconds, now):
                self._count(counts, pod, window, 1)
                _file_histograms(queries, tables, pod, window[0], window[-1])
            if len(window) > 1:
                scale = self._per_second(window, policy.window_seconds, now) * policy.window_seconds
                for work, value in _work(window[0], window[-1], scale).items():
                    tables[queries.work[work]].numbers[pod] = value
        for pool, scrapes_of_door in self._doors.items() if queries.door else ():
            self._file_door(intent, tables, promql.as_pod(pool), scrapes_of_door, now)
        for count in self.dropped:
            tables |= {q[count]: Table() for q in (queries.rates, queries.counts) if count in q}
        return tables

    def _file_door(
        self,
        intent: Intent,
        tables: Mapping[str, Table],
        door: str,
        scrapes: Sequence[DoorScrape],
        now: float,
    ) -> None:
        queries, span = intent.queries, intent.policy.load_window_seconds
        recent, half = (self._window(scrapes, seconds, now) for seconds in (span, span / 2))
        last, waiting = scrapes[0], [each.waiting for each in recent or scrapes]
        found = {
            PodMetric.HELD: last.held,
            PodMetric.DOOR_WAITING: last.waiting,
            PodMetric.DOOR_LEAST_WAITING: min(waiting),
            PodMetric.DOOR_MEAN_WAITING: sum(waiting) / len(waiting),
            PodMetric.LONGEST_WAIT: last.longest_wait,
            PodMetric.CONCURRENCY: last.concurrency,
            PodMetric.ADDRESSED_PODS: last.pods,
        }
        if len(recent) > 1:
            per_second = self._per_second(recent, span, now)
            found[PodMetric.DOOR_ARRIVALS] = self._door_arrivals(recent, span, now)
            found[PodMetric.DOOR_WAITING_GROWTH] = (waiting[0] - waiting[-1]) * per_second * span
            _count_at_door(queries.rates, tables, door, last, recent[-1], per_second)
        if len(half) > 1:
            found[PodMetric.LATEST_ARRIVALS] = self._door_arrivals(half, span / 2, now)
        for metric in found.keys() & queries.figures.keys():
            tables[queries.figures[metric]].numbers[door] = found[metric]
        if window := self._window(scrapes, intent.policy.window_seconds, now):
            _count_at_door(queries.counts, tables, door, last, window[-1], 1)
            _file_door_histograms(queries, tables, door, last, window[-1])

    def _door_arrivals(self, window: Sequence[DoorScrape], seconds: float, now: float) -> float:
        return (window[0].demand - window[-1].demand) * self._per_second(window, seconds, now)

    def _figures(
        self, window: Sequence[Scrape], scrapes: Sequence[Scrape], span: float, now: float
    ) -> dict[PodMetric, float]:
        last, first = window[0], window[-1]
        running, waiting = [s.running for s in window], [s.waiting for s in window]
        found: dict[PodMetric, float] = {
            PodMetric.UP: 1,
            PodMetric.SCRAPES: len(window),
            PodMetric.RUNNING: sum(running) / len(window),
            PodMetric.LEAST_RUNNING: min(running),
            PodMetric.MOST_RUNNING: max(running),
            PodMetric.MEAN_WAITING: sum(waiting) / len(window),
            PodMetric.LEAST_WAITING: min(waiting),
            PodMetric.MOST_WAITING: max(waiting),
            PodMetric.PROGRESS: last.progress - first.progress,
        }
        if len(window) > 1:
            per_second = self._per_second(window, span, now)
            found[PodMetric.WAITING_GROWTH] = (last.waiting - first.waiting) * per_second * span
            found[PodMetric.PROMPT_RATE] = (last.prompt_tokens - first.prompt_tokens) * per_second
            found[PodMetric.OUTPUT_RATE] = (last.output_tokens - first.output_tokens) * per_second
        if len(half := self._window(scrapes, span / 2, now)) > 1:
            found[PodMetric.LATEST_ARRIVALS] = self._arrivals(half, span / 2, now)
        # A target that has gone is marked stale at once, so it has no present value.
        if last.at == self._scraped_at:
            found |= {PodMetric.AGE: now - last.at, PodMetric.WAITING: last.waiting}
            if len(scrapes) > len(window):
                middle, start = scrapes[len(half)].connections, scrapes[len(window)].connections
                if min(last.connections - middle, middle - start) >= LOST_REQUESTS:
                    found[PodMetric.PILING_UP] = last.connections - middle
        return found

    def _count(
        self, tables: Mapping[Count, Table], pod: str, window: Sequence[Scrape], scale: float
    ) -> None:
        last, first = window[0], window[-1]
        tables[Count.FINISHED].numbers[pod] = (last.finished - first.finished) * scale
        tables[Count.ERRORS].numbers[pod] = 0
        tables[Count.REFUSED].numbers[pod] = (last.refused - first.refused) * scale
        tables[Count.FIRST_TOKENS].numbers[pod] = (last.first_tokens - first.first_tokens) * scale
        tables[Count.RUNNING_GROWTH].numbers[pod] = (last.running - first.running) * scale
        tables[Count.RESPONSES].parts[pod] = {
            "status=2xx": (last.http_ok - first.http_ok) * scale,
            "status=5xx": (last.http_errors - first.http_errors) * scale,
        }

    def _arrivals(self, window: Sequence[Scrape], seconds: float, now: float) -> float:
        """Requests that ended, plus the growth of those in flight."""
        by_http = Count.RESPONSES not in self.dropped
        last, first = (
            (s.http_ok + s.http_errors if by_http else s.finished + s.refused)
            + s.running
            + s.waiting
            for s in (window[0], window[-1])
        )
        return (last - first) * self._per_second(window, seconds, now)

    def _window(self, scrapes: Sequence[S], seconds: float, now: float) -> list[S]:
        within = math.ceil((seconds - (now - scrapes[0].at)) / self._interval)
        return list(islice(scrapes, max(0, within)))

    def _per_second(self, window: Sequence[S], seconds: float, now: float) -> float:
        """As `rate` does, this extrapolates to an end of the window only if a sample is near it."""
        last, first = window[0].at, window[-1].at
        gaps = (now - last, first - (now - seconds))
        reach = sum(gap if gap < 1.1 * self._interval else self._interval / 2 for gap in gaps)
        return (1 + reach / (last - first)) / seconds


def _work(last: Scrape, first: Scrape, scale: float) -> dict[WorkMetric, float]:
    sums, finished = Sums(*map(sub, last.sums, first.sums)), last.finished - first.finished
    means = {
        WorkMetric.FIRST_TOKEN_SECONDS: (sums.first_token, last.first_tokens - first.first_tokens),
        WorkMetric.QUEUE_SECONDS: (sums.queue, finished),
        WorkMetric.PREFILL_SECONDS: (sums.prefill, finished),
        WorkMetric.TOKEN_SECONDS: (sums.decode, sums.gaps),
    }
    return {metric: total / count for metric, (total, count) in means.items() if count} | {
        WorkMetric.PROMPT_TOKENS: (last.prompt_tokens - first.prompt_tokens) * scale,
        WorkMetric.OUTPUT_TOKENS: (last.output_tokens - first.output_tokens) * scale,
    }


def _file_histograms(
    queries: Queries, tables: Mapping[str, Table], pod: str, last: Scrape, first: Scrape
) -> None:
    def increase(edges: tuple[float, ...], field: str) -> Histogram:
        counts = map(sub, getattr(last, field), getattr(first, field))
        return Histogram(edges, tuple(accumulate(counts)))

    first_token = queries.first_token
    at_engine = (
        first_token.at_engine if queries.door and isinstance(first_token, Buckets) else first_token
    )
    for query in (*queries.at_pods, at_engine, queries.retrieval):
        if not isinstance(query, Buckets):
            continue
        if query is queries.retrieval:
            found = increase(engines.FIRST_TOKEN_EDGES, "search")
        elif query.metric == "vllm:time_to_first_token_seconds":
            found = increase(engines.FIRST_TOKEN_EDGES, "first_token")
        else:
            found = increase(engines.END_TO_END_EDGES, "end_to_end")
        tables[query.recent].histograms[pod] = found
    ended = last.http_ok + last.http_errors - first.http_ok - first.http_errors
    if ended > last.finished - first.finished:
        http, finished = (
            queries.counts[c] for c in (Count.HTTP_DURATIONS, Count.FINISHED_DURATIONS)
        )
        tables[http].histograms[pod] = increase(engines.HTTP_DURATION_EDGES, "http_duration")
        tables[finished].histograms[pod] = increase(engines.END_TO_END_EDGES, "end_to_end")


def _count_at_door(
    queries: Mapping[Count, str],
    tables: Mapping[str, Table],
    door: str,
    last: DoorScrape,
    first: DoorScrape,
    scale: float,
) -> None:
    ended = {f"outcome={e}": (last.endings[e] - first.endings[e]) * scale for e in Ending}
    tables[queries[Count.ENDINGS]].parts[door] = ended
    if Count.SLOT_SECONDS in queries:
        used = last.slot_seconds.items()
        parts = {f"priority={name}": (n - first.slot_seconds[name]) * scale for name, n in used}
        tables[queries[Count.SLOT_SECONDS]].parts[door] = parts
    if Count.DEMOTED in queries:
        tables[queries[Count.DEMOTED]].numbers[door] = (last.demoted - first.demoted) * scale


def _file_door_histograms(
    queries: Queries, tables: Mapping[str, Table], door: str, last: DoorScrape, first: DoorScrape
) -> None:
    names = {queries.counts[count]: "left" for count in (Count.LEFT, Count.LEFT_WITH_NO_TOKEN)}
    for query in (*queries.objectives, queries.first_token):
        if isinstance(query, Buckets):
            names[query.recent] = "first_token" if "first_token" in query.metric else "end_to_end"
    for text, name in names.items():
        (edges, counts), (_, before) = last.histograms[name], first.histograms[name]
        tables[text].histograms[door] = Histogram(
            edges, tuple(accumulate(map(sub, counts, before)))
        )
