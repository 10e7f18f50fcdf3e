"""Prometheus's answers, filed by namespace so that a resource can only look up its own."""

import json
import math
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from itertools import accumulate
from sys import intern
from typing import Any

import numpy as np

from shorttail.api.conditions import Problem, Reason, shortened
from shorttail.api.names import workload_of_pod
from shorttail.decide.histogram import Histogram
from shorttail.forecast import Floats, Minutes
from shorttail.observe.metrics.lineage import Lineage
from shorttail.observe.metrics.promql import PART

MOST_BUCKETS = 1000
_LARGEST = 1e18
"""No real count or time is larger, or smaller than its inverse. Such numbers overflow ratios."""
_NOT_ASKED = Problem(Reason.AWAITING_METRICS, "Prometheus has not been asked yet.")


@dataclass(frozen=True, slots=True)
class Table:
    """One namespace's part of an answer, by pod."""

    numbers: dict[str, float] = field(default_factory=dict)
    histograms: dict[str, Histogram] = field(default_factory=dict)
    parts: dict[str, dict[str, float]] = field(default_factory=dict)
    """For a counter that is split by a label: its number for each LABEL=VALUE."""
    unreadable: dict[str, str] = field(default_factory=dict)
    """What is wrong with a pod's histogram."""
    _workloads: dict[str, list[str]] = field(default_factory=dict)

    def pods_of(self, lineage: Lineage) -> list[str]:
        """Pods by name alone, for history that outlives them."""
        if not self._workloads:
            for pod in (*self.numbers, *self.histograms, *self.parts):
                self._workloads.setdefault(workload_of_pod(pod), []).append(pod)
        alike = (pod for prefix in lineage.prefixes for pod in self._workloads.get(prefix, ()))
        return list(filter(lineage.has, alike))


Row = tuple[str, str, str, str, float]
"""Namespace, pod, bucket edge if any, part if any, and value."""
Result = Mapping[str, Table | Problem] | Problem
ByMinute = dict[str, dict[str, dict[int, float]]]
"""A figure for each minute, by namespace and then by workload."""


@dataclass(frozen=True, slots=True)
class Readings:
    results: Mapping[str, Result] = field(default_factory=dict)
    otherwise: Problem = _NOT_ASKED
    """For a query that has no answer here."""

    def covers(self, queries: Iterable[str], namespace: str) -> bool:
        return all(self.table(query, namespace) is not _NOT_ASKED for query in queries)

    def table(self, query: str, namespace: str) -> Table | Problem:
        result = self.results.get(query, self.otherwise)
        return result if isinstance(result, Problem) else result.get(namespace, _NOT_ASKED)


def slim(decoded: dict[str, Any]) -> Row | dict[str, Any]:
    """For the JSON decoder. Kept whole, a large fleet's buckets take 45 MiB for each query."""
    if not isinstance(labels := decoded.get("metric"), dict) or "values" in decoded:
        return decoded
    namespace, pod = intern(labels.get("namespace", "")), intern(labels.get("pod", ""))
    le, part = intern(labels.get("le", "")), intern(labels.get(PART, ""))
    # A native histogram has no value.
    return namespace, pod, le, part, float(decoded["value"][1]) if "value" in decoded else math.nan


def parse(result: Iterable[Row], namespaces: Iterable[str]) -> dict[str, Table]:
    """NaN and infinity are left out, as if the series were absent: they are not figures."""
    tables = {namespace: Table() for namespace in namespaces}
    buckets: dict[tuple[str, str], dict[str, float]] = {}
    for namespace, pod, le, part, value in result:
        if namespace not in tables or not abs(value) < _LARGEST:
            continue
        value = value if abs(value) >= 1 / _LARGEST else 0.0
        if part:
            tables[namespace].parts.setdefault(pod, {})[part] = max(0.0, value)
        elif le:
            buckets.setdefault((namespace, pod), {})[le] = value
        else:
            tables[namespace].numbers[pod] = value

    layouts: dict[tuple[float, ...], tuple[float, ...]] = {}
    for (namespace, pod), spelled in buckets.items():
        try:
            counts = _by_edge(spelled)
        except ValueError as error:
            tables[namespace].unreadable[pod] = str(error)
            continue
        if math.inf in counts:
            edges = tuple(sorted(counts))
            rising = tuple(accumulate((counts[edge] for edge in edges), max))
            tables[namespace].histograms[pod] = Histogram(layouts.setdefault(edges, edges), rising)
    return tables


def _by_edge(spelled: Mapping[str, float]) -> dict[float, float]:
    if len(spelled) > MOST_BUCKETS:
        raise ValueError(f"more than {MOST_BUCKETS} buckets")
    counts: dict[float, float] = {}
    for le, count in spelled.items():
        try:
            edge = float(le)
        except ValueError:
            edge = math.nan
        if not (edge == math.inf or abs(edge) < _LARGEST):
            raise ValueError(
                f"the bucket edge le={json.dumps(shortened(le, 40))}, which is no time"
            )
        # Prometheus 3 spells "1" as "1.0", so across an upgrade one edge has two series.
        counts[edge] = counts.get(edge, 0) + max(0, count)
    return counts


def add_minutes(found: ByMinute, result: Iterable[Mapping[str, Any] | Row]) -> None:
    # A series of native histograms has no values, and is decoded as a Sample.
    for series in (each for each in result if not isinstance(each, tuple)):
        labels = series["metric"]
        workloads = found.setdefault(labels.get("namespace", ""), {})
        minutes = workloads.setdefault(labels.get("workload", ""), {})
        for end, text in series["values"]:
            if abs(value := float(text)) < _LARGEST:
                minute = round(end / 60) - 1
                minutes[minute] = minutes.get(minute, 0) + value


def total(parts: Iterable[Mapping[int, float]]) -> tuple[Minutes, Floats]:
    """Minutes for which no part has a figure are left out: they are gaps, not silence."""
    sums: Counter[int] = Counter()
    for part in parts:
        sums.update(part)
    minutes = sorted(sums)
    return np.array(minutes, dtype=np.int64), np.maximum(0.0, [sums[minute] for minute in minutes])
