"""Samples for an objective or a stage, from the answers to its queries."""

from collections.abc import Callable, Collection, Iterable
from functools import lru_cache

from shorttail.api.conditions import Problem
from shorttail.api.durations import exact
from shorttail.decide.histogram import Histogram, Samples
from shorttail.decide.snapshot import Evidence
from shorttail.observe.answers import Readings, Table
from shorttail.observe.questions import Buckets, Source, queries

Choice = Callable[[Table], Iterable[str]]
"""Picks the pods to count."""


def gather(
    source: Source, readings: Readings, namespace: str, choose: Choice, *, past: bool = False
) -> Evidence | None:
    """None when none of the chosen pods exports the metric."""
    if isinstance(source, Problem):
        return source
    tables = []
    for query in queries(source, past=past):
        table = readings.table(query, namespace)
        if isinstance(table, Problem):
            return table
        tables.append(table)

    if isinstance(source, Buckets):
        found = [h for pod in choose(tables[0]) if (h := tables[0].histograms.get(pod))]
        scaled = (Histogram(_in_seconds(h.edges, source.unit_seconds), h.counts) for h in found)
        return Samples.of(scaled) if found else None
    totals, failures = ([t.numbers[pod] for pod in choose(t) if pod in t.numbers] for t in tables)
    total = sum(totals) + (sum(failures) if source.total_omits_failures else 0)
    exported = totals and (failures or source.silent_until_failure)
    return Samples.outcomes(total, sum(failures)) if exported else None


def these(pods: Collection[str]) -> Choice:
    return lambda _: pods


def everyone(table: Table) -> Iterable[str]:
    return table.histograms


@lru_cache(maxsize=256)
def _in_seconds(edges: tuple[float, ...], unit_seconds: float) -> tuple[float, ...]:
    return tuple(exact(edge * unit_seconds) for edge in edges)
