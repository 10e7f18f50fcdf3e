"""A replica's life: it stands by, leads, and ends when told to or when another has led."""

import asyncio
import gc
import logging
import signal
from collections.abc import Coroutine
from typing import Any

from pythonjsonlogger.json import JsonFormatter

from shorttail import counters
from shorttail.api import crds
from shorttail.api.settings import Settings
from shorttail.kube import kinds
from shorttail.kube.client import ApiError, Client, connect
from shorttail.observe.metrics.prometheus import Prometheus
from shorttail.runtime.lease import Lease
from shorttail.runtime.operator import Operator
from shorttail.runtime.serving import serving

log = logging.getLogger(__name__)


def log_to_stderr(settings: Settings) -> None:
    handler, fields = logging.StreamHandler(), "%(asctime)s %(levelname)s %(message)s"
    if settings.log_format == "JSON":
        renamed = {"asctime": "time", "levelname": "level"}
        handler.setFormatter(JsonFormatter(fields, "%Y-%m-%dT%H:%M:%S%z", rename_fields=renamed))
    logging.basicConfig(level=logging.INFO, format=fields, handlers=[handler])
    logging.captureWarnings(True)
    logging.getLogger("httpx").setLevel(logging.WARNING)


async def run(settings: Settings, health_port: int | None) -> None:
    # A pass makes no cycles, and by default would have the whole fleet searched for them.
    gc.set_threshold(10_000)
    prometheus, stop = Prometheus(settings.prometheus), asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    async with connect() as client:
        await _check_crds(client)
        lease = Lease(
            client, settings.lease.namespace or client.default_namespace, settings.lease.name
        )
        operator = Operator(settings, client.fenced(lease.seconds_left), prometheus)
        counters.LEADER.set_function(lambda: lease.seconds_left() > 0)
        # Figures that have stopped moving would mislead peers and alerts.
        async with serving(
            health_port,
            operator.health,
            lambda: operator.gauges() if lease.seconds_left() > 0 else (),
        ):
            try:
                await _first(stop.wait(), lease.acquire())
                if not stop.is_set():
                    await _first(stop.wait(), _keep(lease), operator.run())
            finally:
                await lease.release()
                prometheus.close()


async def _keep(lease: Lease) -> None:
    await lease.keep()
    log.warning("Another replica has taken the Lease. Ending, to start again as a standby")


async def _first(*work: Coroutine[Any, Any, object]) -> None:
    tasks = [asyncio.create_task(each) for each in work]
    done, pending = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    for task in pending:
        task.cancel()
    await asyncio.wait(tasks)
    for task in done:
        task.result()


async def _check_crds(client: Client) -> None:
    for wanted in crds.definitions():
        try:
            installed = await client.get(kinds.CRD, None, wanted["metadata"]["name"])
        except ApiError as error:
            if error.status != 404:
                raise
            if wanted["metadata"]["name"] in crds.OPTIONAL:
                continue
            raise ApiError(
                404, f"the cluster has no {wanted['metadata']['name']}. {crds.UPGRADE}"
            ) from error
        if skew := crds.skew(wanted, installed):
            log.error("%s", skew)
