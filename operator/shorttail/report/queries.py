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
        samples, gpus, reserved = metrics.SAMPLES, metrics.GPUS, metrics.BUDGET_GPUS
        counted, held = Matcher("count", "all"), Matcher("state", "held")
        total, budgeted = Matcher("state", "total"), bool(self._scope.budget)
        on_fallback = f"{self._series(metrics.FALLBACK_SECONDS)} > 0"
        # A resource's pools may be in several budgets, each with series of its own.
        gpu_sums = f"sum by ({','.join(_IDENTITY)},state) ({self._series(gpus)})"
        gpu_readings = f"max by ({','.join(_IDENTITY)}) ({self._series(gpus, held)})"
        return History(
            await self._by_step("sum", self._series(samples), samples.labels),
            await self._by_step("count", self._series(samples, counted), ["objective"]),
            await self._by_step("sum", gpu_sums, ["state"]),
            await self._by_step("count", gpu_readings),
            await self._by_step("count", on_fallback),
            await self._by_step("sum", self._series(reserved, total)) if budgeted else {},
            await self._by_step("count", self._series(reserved, total)) if budgeted else {},
            await self._each_reading(metrics.INCIDENT),
            await self._each_reading(metrics.INCIDENT_ACTION),
        )

    def _series(self, gauge: Gauge, *more: Matcher, within: str = "{}") -> str:
        """`within` is a function to apply to the selector, such as `max_over_time({}[60s])`."""
        scope, identity = self._scope, ",".join(_IDENTITY)
        name = scope.budget if gauge is metrics.BUDGET_GPUS else scope.name
        namespace = scope.namespace if gauge is metrics.BUDGET_GPUS or not scope.budget else None
        named = dict(zip(metrics.RESOURCE_LABELS, (namespace, name), strict=True))
        where = [*self._matchers, *more, *equalities({k: v for k, v in named.items() if v})]
        members = ""
        if scope.budget and gauge is not metrics.BUDGET_GPUS:
            space = re.escape(scope.namespace) if scope.namespace else ".+"
            in_budget = Matcher("gpu_budget", f"{space}/{re.escape(scope.budget)}", "=~")
            if gauge is metrics.GPUS:
                where.append(in_budget)
            else:
                listed = (*self._matchers, in_budget, Matcher("state", "held"))
                members = f" and on ({identity}) {_selector(metrics.GPUS, listed)}"
        series = within.format(_selector(gauge, where))
        return f"(max by ({','.join((identity, *gauge.labels))}) ({series}){members})"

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


def _selector(gauge: Gauge, matchers: Iterable[Matcher]) -> str:
    return f"{gauge.name}{{{','.join(map(str, matchers))}}}"


def _in_parts(times: range, size: int) -> Iterator[range]:
    return (times[at : at + size] for at in range(0, len(times), size))


def _in_pairs(queries: list[tuple[str, range]]) -> Iterator[list[tuple[str, range]]]:
    """Two at a time, so that a report leaves Prometheus room for its other work."""
    return (queries[at : at + 2] for at in range(0, len(queries), 2))
