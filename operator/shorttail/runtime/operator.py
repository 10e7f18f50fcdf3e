"""Starts the parts and keeps every resource's controller turning."""

import asyncio
import logging
import time
from collections.abc import Iterable

import httpx

from shorttail import counters
from shorttail.api.durations import seconds
from shorttail.api.settings import Settings
from shorttail.decide.policy import load_window
from shorttail.explain.figures import Figure
from shorttail.kube import kinds
from shorttail.kube.client import ApiError, Client
from shorttail.kube.kinds import Body
from shorttail.observe.cluster import Cluster, Key
from shorttail.observe.prometheus import Prometheus
from shorttail.observe.records import Resource
from shorttail.runtime.aideployments import AIDeploymentController
from shorttail.runtime.forecasts import Forecasts
from shorttail.runtime.polling import Poller
from shorttail.runtime.queue import WorkQueue
from shorttail.runtime.shared import Shared
from shorttail.runtime.vectorindexes import VectorIndexController
from shorttail.runtime.watches import Watches

WORKERS = 8
MOST_PER_SECOND = 60
PASSES_PER_HISTORY_PASS = 30
STUCK_SECONDS = 120

log = logging.getLogger(__name__)

Controller = AIDeploymentController | VectorIndexController
_CONTROLLERS: dict[kinds.Kind, type[Controller]] = {
    kinds.VECTOR_INDEX: VectorIndexController,
    kinds.AI_DEPLOYMENT: AIDeploymentController,
}


class Operator:
    def __init__(self, settings: Settings, client: Client, prometheus: Prometheus) -> None:
        self._scrape = scrape = seconds(settings.prometheus.scrape_interval)
        self._interval = min(max(scrape, 2), 10)
        history_interval = PASSES_PER_HISTORY_PASS * self._interval
        self._queue = WorkQueue[Key]()
        self._shared = Shared(
            settings,
            client,
            Cluster(self._queue.add, settings.namespaces),
            recent=Poller(prometheus, self._interval, load_window(scrape) + self._interval),
            past=Poller(prometheus, history_interval, 3 * history_interval),
            forecasts=Forecasts(prometheus, self._queue.add_routine),
            http=httpx.AsyncClient(
                trust_env=False, verify=False, limits=httpx.Limits(max_keepalive_connections=0)
            ),
            wake=self._queue.add,
        )
        self._controllers: dict[Key, Controller] = {}
        self._progress_at: float | None = None
        self._passed_at = time.monotonic()

    def health(self) -> Body:
        """Liveness follows the loop. A restart would not mend Prometheus, so that is only told."""
        idle = time.monotonic() - (self._progress_at or time.monotonic())
        problem = self._shared.recent.problem
        return {
            "reconciling": idle < STUCK_SECONDS,
            "leading": self._progress_at is not None,
            "prometheus": problem and problem.message,
            "namespaces": self._shared.settings.namespaces,
        }

    def figures(self) -> list[tuple[Key, Iterable[Figure]]]:
        return [(key, controller.figures) for key, controller in list(self._controllers.items())]

    async def run(self) -> None:
        self._progress_at = time.monotonic()
        shared = self._shared
        watches = Watches(shared.client, shared.cluster)
        await watches.list_all()
        # Everything is news to a new leader, and a real change must not wait behind it all.
        self._queue.make_routine()
        # Nothing is decided before the first answers, so a restart never looks like an outage.
        for key in self._resources():
            self._controller(key)
        await asyncio.gather(shared.recent.poll(), shared.past.poll())
        log.info("Watching %d resources", len(self._controllers))

        async with asyncio.TaskGroup() as group:
            loops = (
                watches.keep_listing(),
                shared.recent.run(self._start_pass, soonest=self._interval / 2),
                shared.past.run(lambda: None, soonest=3 * self._interval, in_turn=True),
                shared.forecasts.run(),
                self._keep_time(),
                *(self._work() for _ in range(WORKERS)),
            )
            tasks = [group.create_task(loop) for loop in loops]
            await watches.watch()
            for task in tasks:
                task.cancel()

    def _resources(self) -> list[Key]:
        return [key for kind in _CONTROLLERS for key in self._shared.cluster.keys(kind)]

    def _start_pass(self) -> None:
        self._passed_at = time.monotonic()
        counters.PASSES.inc()
        keys = self._resources()
        # A large fleet waits for the next scrape, where a small one can afford to look sooner.
        self._shared.recent.interval = max(
            self._interval, min(self._scrape, len(keys) / MOST_PER_SECOND)
        )
        for key in keys:
            self._queue.add_routine(key)
        if not keys:
            self._progress_at = self._passed_at

    async def _keep_time(self) -> None:
        """Windows open on time even while Prometheus hangs."""
        while True:
            await asyncio.sleep(self._interval / 2)
            if time.monotonic() - self._passed_at > 1.5 * self._shared.recent.interval:
                self._start_pass()

    async def _work(self) -> None:
        while True:
            key = await self._queue.take()
            try:
                if found := self._controller(key):
                    controller, resource = found
                    await controller.reconcile(resource, time.time())
                    counters.RECONCILES.labels("done").inc()
            except ApiError as error:
                counters.RECONCILES.labels("postponed").inc()
                log.warning("%s/%s waits for the next pass: %s", key.namespace, key.name, error)
            except Exception:
                counters.RECONCILES.labels("failed").inc()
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
