"""Reads the operator's metrics for a period, in parts that keep within Prometheus's limits.

Every query takes the highest copy of each series first. A second operator pod, a second scrape job
or a pair of Prometheus servers then counts once.
"""

import asyncio
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from shorttail.api import metrics
from shorttail.api.conditions import Problem
from shorttail.api.metrics import Gauge
from shorttail.api.settings import PrometheusSettings
from shorttail.forecast import Floats
from shorttail.observe.metrics.prometheus import Prometheus
from shorttail.observe.metrics.promql import Matcher, equalities
from shorttail.report import ReportError
from shorttail.report.period import Period

_READINGS_PER_QUERY = 1440
"""For each series. Prometheus allows 11,000 points in an answer, and 50 million in its memory."""
_IDENTITY = ("cluster", *metrics.RESOURCE_LABELS)


class Subject(NamedTuple):
    cluster: str
    namespace: str
    name: str


Found = dict[tuple[Subject, tuple[str, ...]], Floats]
"""By resource and further labels: a row of time and value for each point, in order."""


@dataclass(frozen=True)
class Scope:
    name: str | None = None
    namespace: str | None = None
    budget: str | None = None
    """With a budget, the namespace is the budget's."""


@dataclass(frozen=True)
class History:
    """Sums and counts of readings are for each step of the period."""

    sample_sums: Found
    sample_readings: Found
    gpu_sums: Found
    gpu_readings: Found
    fallback_readings: Found
    reserved_sums: Found
    reserved_readings: Found
    incidents: Found
    """A point for each reading that shows one."""
    actions: Found


async def read(settings: PrometheusSettings, scope: Scope, period: Period) -> History:
    prometheus = Prometheus(settings)
    try:
        if problem := await prometheus.check():
            raise ReportError(problem.message)
        return await _Reader(prometheus, equalities(settings.matchers), scope, period).history()
    finally:
        prometheus.close()


class _Reader:
    def __init__(
        self, prometheus: Prometheus, matchers: Sequence[Matcher], scope: Scope, period: Period
    ) -> None:
        self._prometheus, self._matchers = prometheus, matchers
        self._scope, self._period = scope, period

    async def history(self) -> History:
        samples, gpus, held = metrics.SAMPLES, metrics.GPUS, Matcher("state", "held")
        judged, reserved = self._series(samples, Matcher("count", "all")), self._reserved()
        on_fallback = f"{self._series(metrics.FALLBACK_SECONDS)} > 0"
        # A resource's pools may be in several budgets, each with series of its own.
        gpu_sums = f"sum by ({','.join(_IDENTITY)},state) ({self._series(gpus)})"
        gpu_readings = f"max by ({','.join(_IDENTITY)}) ({self._series(gpus, held)})"
        return History(
            sample_sums=await self._by_step("sum", self._series(samples), samples.labels),
            sample_readings=await self._by_step("count", judged, ["objective"]),
            gpu_sums=await self._by_step("sum", gpu_sums, ["state"]),
            gpu_readings=await self._by_step("count", gpu_readings),
            fallback_readings=await self._by_step("count", on_fallback),
            reserved_sums=await self._by_step("sum", reserved) if reserved else {},
            reserved_readings=await self._by_step("count", reserved) if reserved else {},
            incidents=await self._each_reading(metrics.INCIDENT),
            actions=await self._each_reading(metrics.INCIDENT_ACTION),
        )

    def _series(self, gauge: Gauge, *more: Matcher, within: str = "{}") -> str:
        """`within` is a function to apply to the selector, such as `max_over_time({}[60s])`."""
        name, namespace, budget = self._scope.name, self._scope.namespace, self._scope.budget
        where = [*self._matchers, *more, *_named(None if budget else namespace, name)]
        series = _highest_copy(gauge, within.format(_selector(gauge, where)))
        if not budget:
            return series
        space = re.escape(namespace) if namespace else ".+"
        in_budget = Matcher("gpu_budget", f"{space}/{re.escape(budget)}", "=~")
        if gauge is metrics.GPUS:
            return _highest_copy(gauge, _selector(gauge, [*where, in_budget]))
        members = _selector(metrics.GPUS, [*self._matchers, in_budget, Matcher("state", "held")])
        return f"({series} and on ({','.join(_IDENTITY)}) {members})"

    def _reserved(self) -> str | None:
        """A budget's own size means something only beside all of its members."""
        scope, gauge = self._scope, metrics.BUDGET_GPUS
        if scope.name or not scope.budget:
            return None
        where = [*self._matchers, Matcher("state", "total"), *_named(scope.namespace, scope.budget)]
        return _highest_copy(gauge, _selector(gauge, where))

    async def _by_step(self, function: str, series: str, labels: Sequence[str] = ()) -> Found:
        period = self._period
        whole = range(period.start + period.step, period.end + 1, period.step)
        per_query = max(1, _READINGS_PER_QUERY * period.reading_seconds // period.step)
        parts = [(period.step, times) for times in _in_parts(whole, per_query)]
        if rest := period.seconds % period.step:
            parts.append((rest, range(period.end, period.end + 1)))
        # Prometheus 2 includes both ends of a range, and would count one reading in two steps.
        spans = ((f"{1000 * seconds - 1}ms:{period.reading_seconds}s", at) for seconds, at in parts)
        queries = ((f"{function}_over_time(({series})[{span}])", at) for span, at in spans)
        return await self._ask(queries, labels)

    async def _each_reading(self, gauge: Gauge) -> Found:
        """These series exist only during incidents, so the answers are small."""
        period, every = self._period, self._period.reading_seconds
        # An incident that is shorter than a minute could fall between two readings.
        within = f"max_over_time({{}}[{every}s])" if every >= 60 else "{}"
        times = range(period.start + every, period.end + 1, every)
        query = self._series(gauge, within=within)
        parts = _in_parts(times, _READINGS_PER_QUERY)
        return await self._ask(((query, part) for part in parts), gauge.labels)

    async def _ask(self, queries: Iterable[tuple[str, range]], labels: Sequence[str]) -> Found:
        parts = defaultdict(list)
        for batch in _in_pairs(list(queries)):
            calls = (self._prometheus.over_time(query, times) for query, times in batch)
            for answer in await asyncio.gather(*calls):
                if isinstance(answer, Problem):
                    raise ReportError(answer.message)
                for found, points in answer:
                    subject = Subject(*(str(found.get(name, "")) for name in _IDENTITY))
                    key = subject, tuple(str(found.get(name, "")) for name in labels)
                    parts[key].append(points[np.isfinite(points).all(axis=1)])
        return {key: np.concatenate(points) for key, points in parts.items()}


def _named(namespace: str | None, name: str | None) -> tuple[Matcher, ...]:
    given = zip(metrics.RESOURCE_LABELS, (namespace, name), strict=True)
    return equalities({label: value for label, value in given if value})


def _highest_copy(gauge: Gauge, series: str) -> str:
    return f"max by ({','.join((*_IDENTITY, *gauge.labels))}) ({series})"


def _selector(gauge: Gauge, matchers: Iterable[Matcher]) -> str:
    return f"{gauge.name}{{{','.join(map(str, matchers))}}}"


def _in_parts(times: range, size: int) -> Iterator[range]:
    return (times[at : at + size] for at in range(0, len(times), size))


def _in_pairs(queries: list[tuple[str, range]]) -> Iterator[list[tuple[str, range]]]:
    """Two at a time, so that a report leaves Prometheus room for its other work."""
    return (queries[at : at + 2] for at in range(0, len(queries), 2))
