"""What the controllers of all resources share. The operator and the simulator each provide it."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Protocol

import httpx

from shorttail.api.settings import Settings
from shorttail.decide.tuning import DEFAULT_TUNING, Tuning
from shorttail.forecast.config import ForecastConfig
from shorttail.forecast.forecaster import Forecaster
from shorttail.kube.client import Client
from shorttail.observe.cache.cluster import Cluster, Key
from shorttail.observe.metrics.lineage import Lineage
from shorttail.observe.metrics.results import Readings
from shorttail.reconcile.board import Board


class Results(Protocol):
    """The latest results of the queries that resources want."""

    @property
    def readings(self) -> Readings: ...

    def want(self, key: Key, queries: Collection[str]) -> None: ...

    def awaits_first_results(self, key: Key) -> bool: ...


class Forecasters(Protocol):
    """A forecaster for each resource, kept up to date with its traffic."""

    def follow(
        self, key: Key, query: str, lineage: Lineage, config: ForecastConfig
    ) -> Forecaster | None: ...

    def forget(self, key: Key) -> None: ...


@dataclass(frozen=True, slots=True)
class Shared:
    settings: Settings
    client: Client
    cluster: Cluster
    recent: Results
    """For the load window and the SLA window."""
    past: Results
    """For the compliance period, which only status shows."""
    forecasts: Forecasters
    http: httpx.AsyncClient
    wake: Callable[[Key], None]
    board: Board
    tuning: Tuning = DEFAULT_TUNING

    @property
    def home(self) -> str:
        """The operator's own namespace."""
        return self.settings.lease.namespace or self.client.default_namespace


def pass_seconds(scrape_seconds: float) -> float:
    """How often Prometheus is read and every resource is reconciled."""
    return min(max(scrape_seconds, 2), 10)
