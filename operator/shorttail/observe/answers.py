"""Prometheus's answers, filed by namespace so that a resource can only look up its own."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from itertools import accumulate
from sys import intern
from typing import Any

import numpy as np

from shorttail.api.conditions import Problem, Reason
from shorttail.api.names import workload_of_pod
from shorttail.decide.forecast import Floats, Minutes
from shorttail.decide.histogram import Histogram
from shorttail.observe.promql import PART

_NOT_ASKED = Problem(Reason.AWAITING_METRICS, "Prometheus has not been asked yet.")


@dataclass(frozen=True, slots=True)
class Table:
    """One namespace's part of an answer, by pod."""

    numbers: dict[str, float] = field(default_factory=dict)
    histograms: dict[str, Histogram] = field(default_factory=dict)
    parts: dict[str, dict[str, float]] = field(default_factory=dict)
    """For a counter that is split by a label: its number for each LABEL=VALUE."""
    _workloads: dict[str, list[str]] = field(default_factory=dict)

    def pods_of(self, workloads: Iterable[str]) -> list[str]:
        """Pods by name alone, for history that outlives them."""
        if not self._workloads:
            for pod in (*self.numbers, *self.histograms, *self.parts):
                self._workloads.setdefault(workload_of_pod(pod), []).append(pod)
        return [pod for workload in workloads for pod in self._workloads.get(workload, ())]


Sample = tuple[str, str, str, str, float]
"""Namespace, pod, bucket edge if any, part if any, and value."""
Answer = Mapping[str, Table] | Problem
ByMinute = dict[tuple[str, str], dict[int, float]]
"""A figure for each minute, by namespace and workload."""


@dataclass(frozen=True, slots=True)
class Readings:
    answers: Mapping[str, Answer] = field(default_factory=dict)

    def covers(self, query: str, namespace: str) -> bool:
        return self.table(query, namespace) is not _NOT_ASKED

    def table(self, query: str, namespace: str) -> Table | Problem:
        answer = self.answers.get(query, _NOT_ASKED)
        return answer if isinstance(answer, Problem) else answer.get(namespace, _NOT_ASKED)


def slim(decoded: dict[str, Any]) -> Sample | dict[str, Any]:
    """For the JSON decoder. Kept whole, a large fleet's buckets take 45 MiB for each query."""
    if "value" not in decoded or not isinstance(labels := decoded.get("metric"), dict):
        return decoded
    namespace, pod = intern(labels.get("namespace", "")), intern(labels.get("pod", ""))
    le, part = intern(labels.get("le", "")), intern(labels.get(PART, ""))
    return namespace, pod, le, part, float(decoded["value"][1])


def parse(result: Iterable[Sample], namespaces: Iterable[str]) -> Answer:
    """NaN and infinity are left out, as if the series were absent: they are not figures."""
    tables = {namespace: Table() for namespace in namespaces}
    buckets: dict[tuple[str, str], dict[float, float]] = {}
    for namespace, pod, le, part, value in result:
        if namespace not in tables or not math.isfinite(value):
            continue
        if part:
            tables[namespace].parts.setdefault(pod, {})[part] = value
            continue
        if not le:
            tables[namespace].numbers[pod] = value
            continue
        # Prometheus 3 spells "1" as "1.0", so across an upgrade one edge has two series.
        counts, edge = buckets.setdefault((namespace, pod), {}), float(le)
        counts[edge] = counts.get(edge, 0) + value

    layouts: dict[tuple[float, ...], tuple[float, ...]] = {}
    for (namespace, pod), counts in buckets.items():
        if math.inf in counts:
            edges = tuple(sorted(counts))
            rising = tuple(accumulate((counts[edge] for edge in edges), max))
            tables[namespace].histograms[pod] = Histogram(layouts.setdefault(edges, edges), rising)
    return tables


def add_minutes(found: ByMinute, result: Iterable[Mapping[str, Any]]) -> None:
    for series in result:
        labels = series["metric"]
        minutes = found.setdefault((labels.get("namespace", ""), labels.get("workload", "")), {})
        for end, text in series["values"]:
            if math.isfinite(value := float(text)):
                minute = round(end / 60) - 1
                minutes[minute] = minutes.get(minute, 0) + value


def total(parts: Iterable[Mapping[int, float]]) -> tuple[Minutes, Floats]:
    """Minutes for which no part has a figure are left out: they are gaps, not silence."""
    sums: Counter[int] = Counter()
    for part in parts:
        sums.update(part)
    minutes = sorted(sums)
    return np.array(minutes, dtype=np.int64), np.maximum(0.0, [sums[minute] for minute in minutes])
