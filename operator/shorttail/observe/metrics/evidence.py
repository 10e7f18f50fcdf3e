"""A histogram's samples, from the answer to its query."""

from collections.abc import Callable, Collection, Iterable
from functools import lru_cache

from shorttail.api.conditions import Problem, Reason
from shorttail.api.durations import exact
from shorttail.decide.histogram import Histogram, Samples
from shorttail.decide.inputs import Evidence
from shorttail.observe.metrics.queries import Buckets
from shorttail.observe.metrics.results import Readings, Table

Choice = Callable[[Table], Iterable[str]]
"""Picks the pods to count."""


def gather(
    query: Buckets, readings: Readings, namespace: str, choose: Choice, *, past: bool = False
) -> Evidence | None:
    """None when none of the chosen pods exports the metric."""
    table = readings.table(query.past if past else query.recent, namespace)
    if isinstance(table, Problem):
        return table
    pods = list(choose(table))
    if pod := next((pod for pod in pods if pod in table.unreadable), None):
        return Problem(
            Reason.METRIC_UNREADABLE,
            f"Pod {pod} exports {query.metric} with {table.unreadable[pod]}. Correct the program"
            " that exports it.",
        )
    found = [h for pod in pods if (h := table.histograms.get(pod))]
    scaled = (Histogram(_in_seconds(h.edges, query.unit_seconds), h.counts) for h in found)
    return Samples.of(scaled) if found else None


def these(pods: Collection[str]) -> Choice:
    return lambda _: pods


def everyone(table: Table) -> Iterable[str]:
    return (*table.histograms, *table.unreadable)


@lru_cache(maxsize=256)
def _in_seconds(edges: tuple[float, ...], unit_seconds: float) -> tuple[float, ...]:
    return tuple(exact(edge * unit_seconds) for edge in edges)
