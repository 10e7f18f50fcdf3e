"""Keeps a query that fails on one namespace's series from failing for the others."""

from collections import deque
from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from typing import TypeVar

from shorttail.api.conditions import Problem, Reason
from shorttail.observe.promql import MOST_NAMESPACES

MOST_RETRIES = 100
"""Enough to find a few bad namespaces among a thousand, and a bound when the query always fails."""

T = TypeVar("T")


class QueryFailed(Problem):
    """Prometheus could not evaluate a query on the series that it found. It may quote them."""


_UNTOLD = Problem(
    Reason.QUERY_REFUSED,
    "Prometheus refuses a query for many namespaces. Its own log says why: check its query limits.",
)


async def asked_apart(
    ask: Callable[[Collection[str]], Awaitable[Mapping[str, T] | Problem]],
    namespaces: Collection[str],
) -> dict[str, T | Problem] | Problem:
    """Asks a query that has failed for ever fewer namespaces, until only the cause is left."""
    answers: dict[str, T | Problem] = dict.fromkeys(namespaces, _UNTOLD)
    waiting = deque(_parts(sorted(namespaces)))
    for _ in range(MOST_RETRIES):
        if not waiting:
            break
        answer = await ask(group := waiting.popleft())
        if isinstance(answer, QueryFailed) and len(group) > 1:
            waiting += _parts(group)
        elif isinstance(answer, QueryFailed):
            answers[group[0]] = answer
        elif isinstance(answer, Problem):
            return answer  # Prometheus itself is in trouble, and every further try would be slow.
        else:
            answers |= answer
    return answers


def _parts(group: Sequence[str]) -> list[list[str]]:
    size = min(MOST_NAMESPACES, (len(group) + 1) // 2)
    return [list(group[at : at + size]) for at in range(0, len(group), size)]
