"""Starts the parts and keeps every resource's controller turning."""

import asyncio
import logging
import time

import httpx
from aiohttp import web
from prometheus_client import REGISTRY, generate_latest

from shorttail.api.durations import seconds
from shorttail.api.settings import Settings
from shorttail.decide.policy import load_window
from shorttail.kube import kinds
from shorttail.kube.client import ApiError, Client, connect
from shorttail.observe.cluster import Cluster, Key
from shorttail.observe.prometheus import Prometheus
from shorttail.observe.records import Resource
from shorttail.runtime.aideployments import AIDeploymentController
from shorttail.runtime.exposition import Figures
from shorttail.runtime.forecasts import Forecasts
from shorttail.runtime.polling import Poller
from shorttail.runtime.queue import WorkQueue
from shorttail.runtime.shared import Shared
from shorttail.runtime.vectorindexes import VectorIndexController
from shorttail.runtime.watches import Watches

WORKERS = 8
PASSES_PER_HISTORY_PASS = 30
STUCK_SECONDS = 120

log = logging.getLogger(__name__)

Controller = AIDeploymentController | VectorIndexController
_CONTROLLERS: dict[kinds.Kind, type[Controller]] = {
    kinds.VECTOR_INDEX: VectorIndexController,
    kinds.AI_DEPLOYMENT: AIDeploymentController,
}


async def run(settings: Settings, health_port: int | None) -> None:
    prometheus = Prometheus(settings.prometheus)
    try:
        async with connect() as client:
            await Operator(settings, client, prometheus).run(health_port)
    finally:
        prometheus.close()


class Operator:
    def __init__(self, settings: Settings, client: Client, prometheus: Prometheus) -> None:
        scrape = seconds(settings.prometheus.scrape_interval)
        self._interval = min(max(scrape, 2), 10)
        history_interval = PASSES_PER_HISTORY_PASS * self._interval
        self._queue = WorkQueue[Key]()
        self._shared = Shared(
            settings,
            client,
            Cluster(self._queue.add),
            recent=Poller(prometheus, self._interval, load_window(scrape) + self._interval),
            past=Poller(prometheus, history_interval, 3 * history_interval),
            forecasts=Forecasts(prometheus, self._queue.add_routine),
            http=httpx.AsyncClient(
                trust_env=False, verify=False, limits=httpx.Limits(max_keepalive_connections=0)
            ),
            wake=self._queue.add,
        )
        self._controllers: dict[Key, Controller] = {}
        self._progress_at = self._passed_at = time.monotonic()

    async def run(self, health_port: int | None) -> None:
        shared = self._shared
        watches = Watches(shared.client, shared.cluster)
        await watches.list_all()
        # Nothing is decided before the first answers, so a restart never looks like an outage.
        for key in self._resources():
            self._controller(key)
        await shared.recent.poll()
        await shared.past.poll()
        server = await self._serve(health_port) if health_port else None
        log.info("Watching %d resources", len(self._controllers))

        async with asyncio.TaskGroup() as group:
            loops = (
                watches.keep_listing(),
                shared.recent.run(self._start_pass, soonest=self._interval / 2),
                shared.past.run(lambda: None, soonest=3 * self._interval),
                shared.forecasts.run(),
                self._keep_time(),
                *(self._work() for _ in range(WORKERS)),
            )
            tasks = [group.create_task(loop) for loop in loops]
            await watches.watch()
            for task in tasks:
                task.cancel()
        if server:
            await server.cleanup()

    def _resources(self) -> list[Key]:
        return [key for kind in _CONTROLLERS for key in self._shared.cluster.keys(kind)]

    def _start_pass(self) -> None:
        self._passed_at = time.monotonic()
        keys = self._resources()
        for key in keys:
            self._queue.add_routine(key)
        if not keys:
            self._progress_at = self._passed_at

    async def _keep_time(self) -> None:
        """Windows open on time even while Prometheus hangs."""
        while True:
            await asyncio.sleep(self._interval / 2)
            if time.monotonic() - self._passed_at > 1.5 * self._interval:
                self._start_pass()

    async def _work(self) -> None:
        while True:
            key = await self._queue.take()
            try:
                if found := self._controller(key):
                    controller, resource = found
                    await controller.reconcile(resource, time.time())
            except ApiError as error:
                log.warning("%s/%s waits for the next pass: %s", key.namespace, key.name, error)
            except Exception:
                # One bad resource must not hold up another.
                log.exception("%s/%s could not be reconciled", key.namespace, key.name)
            finally:
                self._queue.done(key)
                self._progress_at = time.monotonic()
            # A pass with nothing to write never waits, and would starve the watches.
            await asyncio.sleep(0)

    def _controller(self, key: Key) -> tuple[Controller, Resource] | None:
        resource = self._shared.cluster.get(key)
        if not isinstance(resource, Resource) or resource.deleting:
            self._controllers.pop(key, None)
            self._shared.recent.forget(key)
            self._shared.past.forget(key)
            self._shared.forecasts.forget(key)
            return None
        if key not in self._controllers or self._controllers[key].uid != resource.uid:
            self._controllers[key] = _CONTROLLERS[key.kind](self._shared, key, resource)
        return self._controllers[key], resource

    async def _serve(self, port: int) -> web.AppRunner:
        async def health(_: web.Request) -> web.Response:
            # Liveness follows the loop. A restart would not mend Prometheus, so that is only told.
            stuck = time.monotonic() - self._progress_at > STUCK_SECONDS
            problem = self._shared.recent.problem
            report = {"reconciling": not stuck, "prometheus": problem and problem.message}
            return web.json_response(report, status=503 if stuck else 200)

        async def metrics(_: web.Request) -> web.Response:
            return web.Response(body=generate_latest(), content_type="text/plain")

        REGISTRY.register(Figures(lambda: [(k, c.figures) for k, c in self._controllers.items()]))
        application = web.Application()
        application.router.add_get("/healthz", health)
        application.router.add_get("/metrics", metrics)
        runner = web.AppRunner(application, access_log=None)
        await runner.setup()
        await web.TCPSite(runner, port=port).start()
        return runner
