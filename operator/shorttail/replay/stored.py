"""A trace from the user's own Prometheus."""

import asyncio
import time
from collections.abc import Iterable

from shorttail.api.conditions import Problem
from shorttail.api.settings import PrometheusSettings
from shorttail.forecast import DAY
from shorttail.observe.metrics import results
from shorttail.observe.metrics.lineage import Lineage, Series
from shorttail.observe.metrics.prometheus import Prometheus
from shorttail.replay import ReplayError
from shorttail.replay.trace import Trace, from_samples


def from_prometheus(
    settings: PrometheusSettings, query: str, namespace: str, workloads: set[str] | None, days: int
) -> Trace:
    """With no workloads, every series of the query counts."""

    async def fetch() -> results.ByMinute | Problem:
        prometheus, now = Prometheus(settings), int(time.time() // 60)
        try:
            return await prometheus.minutes(query, [namespace], range(now - days * DAY, now))
        finally:
            prometheus.close()

    found = asyncio.run(fetch())
    if isinstance(found, Problem):
        raise ReplayError(found.message)
    wanted: Iterable[Series] = (series for each in found.values() for series in each.values())
    if workloads is not None:
        wanted = Lineage(frozenset(workloads)).series(found.get(namespace, {}))
    minutes, rates = results.total(wanted)
    if not len(minutes):
        raise ReplayError(f"Prometheus has no requests for this in the last {days} days")
    return from_samples("Prometheus", 60 * minutes.astype(float), rates, per_second=True)
