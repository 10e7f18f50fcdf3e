"""/healthz and /metrics, which a standby serves too."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterable, Iterator
from contextlib import asynccontextmanager

from aiohttp import web
from prometheus_client import REGISTRY, generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from shorttail.api import metrics
from shorttail.explain.gauges import Sample
from shorttail.kube.kinds import Body
from shorttail.observe.cache.cluster import Key

Latest = Callable[[], Iterable[tuple[Key, Iterable[Sample]]]]


class _Figures(Collector):
    def __init__(self, latest: Latest) -> None:
        self._latest = latest

    def collect(self) -> Iterator[GaugeMetricFamily]:
        latest = list(self._latest())
        # One at a time, because a large fleet's samples are tens of megabytes together.
        for gauge in metrics.GAUGES:
            labelled = metrics.RESOURCE_LABELS + gauge.labels
            family = GaugeMetricFamily(gauge.name, gauge.meaning, labels=labelled)
            for key, gauges in latest:
                for _, labels, value in (each for each in gauges if each[0] is gauge):
                    family.add_metric((key.namespace, key.name, *labels), value)
            yield family


@asynccontextmanager
async def serving(
    port: int | None, health: Callable[[], Body], latest: Latest
) -> AsyncIterator[None]:
    async def healthz(_: web.Request) -> web.Response:
        report = health()
        return web.json_response(report, status=200 if report["reconciling"] else 503)

    async def exposition(_: web.Request) -> web.Response:
        return web.Response(
            body=await asyncio.to_thread(generate_latest), content_type="text/plain"
        )

    REGISTRY.register(_Figures(latest))
    application = web.Application()
    application.add_routes([web.get("/healthz", healthz), web.get("/metrics", exposition)])
    runner = web.AppRunner(application, access_log=None, shutdown_timeout=1)
    await runner.setup()
    try:
        if port:
            await web.TCPSite(runner, port=port).start()
        yield
    finally:
        await runner.cleanup()
