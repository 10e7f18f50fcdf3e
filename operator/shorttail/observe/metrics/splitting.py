"""Keeps a query that fails on one namespace's series from failing for the others."""

from collections import deque
from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from typing import TypeVar

from shorttail.api.conditions import Problem, Reason
from shorttail.observe.metrics.promql import MOST_NAMESPACES

MOST_RETRIES = 100
"""Enough to find a few bad namespaces among a thousand, and a bound when the query always fails."""

T = TypeVar("T")


class QueryFailed(Problem):
    """Prometheus could not evaluate a query on the series that it found. It may quote them."""


_UNTOLD = Problem(
    Reason.QUERY_REFUSED,
    "Prometheus refuses a query for many namespaces. Its own log says why: check its query limits.",
)


async def by_namespace(
    query_for: Callable[[Collection[str]], Awaitable[Mapping[str, T] | Problem]],
    namespaces: Collection[str],
) -> Mapping[str, T | Problem] | Problem:
    """Runs a query for all namespaces. If it fails, halves them until only the cause is left."""
    whole = await query_for(namespaces)
    if not isinstance(whole, QueryFailed) or len(namespaces) == 1:
        return whole
    results: dict[str, T | Problem] = dict.fromkeys(namespaces, _UNTOLD)
    waiting = deque(_parts(sorted(namespaces)))
    for _ in range(MOST_RETRIES):
        if not waiting:
            break
        result = await query_for(group := waiting.popleft())
        if isinstance(result, QueryFailed) and len(group) > 1:
            waiting += _parts(group)
        elif isinstance(result, QueryFailed):
            results[group[0]] = result
        elif isinstance(result, Problem):
            return result  # Prometheus itself is in trouble, and every further try would be slow.
        else:
            results |= result
    return results


def _parts(group: Sequence[str]) -> list[list[str]]:
    size = min(MOST_NAMESPACES, (len(group) + 1) // 2)
    return [list(group[at : at + size]) for at in range(0, len(group), size)]
