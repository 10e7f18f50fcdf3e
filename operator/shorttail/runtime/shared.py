"""What the controllers of all resources share."""

from collections.abc import Callable
from dataclasses import dataclass

import httpx

from shorttail.api.settings import Settings
from shorttail.kube.client import Client
from shorttail.observe.cluster import Cluster, Key
from shorttail.runtime.forecasts import Forecasts
from shorttail.runtime.polling import Poller


@dataclass(frozen=True, slots=True)
class Shared:
    settings: Settings
    client: Client
    cluster: Cluster
    recent: Poller
    past: Poller
    forecasts: Forecasts
    http: httpx.AsyncClient
    wake: Callable[[Key], None]
