"""Starts the parts and keeps every resource's controller turning."""

import asyncio
import contextlib
import logging
import time
from collections.abc import Callable, Iterable
from typing import Any

import httpx

from shorttail import counters
from shorttail.api.durations import seconds
from shorttail.api.rights import EVICTION
from shorttail.api.settings import Settings
from shorttail.decide.tuning import DEFAULT_TUNING
from shorttail.explain.gauges import Sample
from shorttail.gpubudget.controller import GPUBudgetController
from shorttail.kube import kinds
from shorttail.kube.client import ApiError, Client
from shorttail.kube.kinds import Body
from shorttail.observe.cache.cluster import Cluster, Key
from shorttail.observe.cache.records import Resource
from shorttail.observe.metrics.prometheus import Prometheus
from shorttail.reconcile.aideployment import AIDeploymentController
from shorttail.reconcile.board import Board
from shorttail.reconcile.controller import Controller
from shorttail.reconcile.shared import Shared, pass_seconds
from shorttail.runtime.forecasts import Forecasts
from shorttail.runtime.polling import Poller
from shorttail.runtime.queue import WorkQueue
from shorttail.runtime.watches import Watches
from shorttail.vectorindex.controller import VectorIndexController

WORKERS = 8
MOST_PER_SECOND = 60
PASSES_PER_HISTORY_PASS = 30
STUCK_SECONDS = 120
SLOW_SECONDS = 0.5
"""A resource whose writes hang, as behind a dead webhook, holds a worker only this long."""

log = logging.getLogger(__name__)

_CONTROLLERS: dict[kinds.Kind, Callable[[Shared, Key, Resource, float], Controller[Any]]] = {
    kinds.VECTOR_INDEX: VectorIndexController,
    kinds.AI_DEPLOYMENT: AIDeploymentController,
    kinds.GPU_BUDGET: GPUBudgetController,
}


class Operator:
    def __init__(self, settings: Settings, client: Client, prometheus: Prometheus) -> None:
        self._scrape = scrape = seconds(settings.prometheus.scrape_interval)
        self._interval = pass_seconds(scrape)
        history_interval = PASSES_PER_HISTORY_PASS * self._interval
        self._queue = WorkQueue[Key]()
        self._recent = Poller(
            prometheus, self._interval, DEFAULT_TUNING.load_window_seconds(scrape) + self._interval
        )
        self._past = Poller(prometheus, history_interval, 3 * history_interval)
        self._forecasts = Forecasts(prometheus, self._queue.add_routine)
        self._shared = Shared(
            settings,
            client,
            Cluster(self._queue.add, settings.namespaces),
            self._recent,
            self._past,
            self._forecasts,
            http=httpx.AsyncClient(
                trust_env=False, verify=False, limits=httpx.Limits(max_keepalive_connections=0)
            ),
            wake=self._queue.add,
            board=Board(self._queue.add),
        )
        self._watches = Watches(client, self._shared.cluster, self._queue_all, self._shared.home)
        self._controllers: dict[Key, Controller[Any]] = {}
        self._progress_at: float | None = None
        self._passed_at = time.monotonic()

    def health(self) -> Body:
        """Liveness follows the loop. Prometheus errors are reported, and do not fail it."""
        idle = time.monotonic() - (self._progress_at or time.monotonic())
        problem = self._recent.problem
        return {
            "reconciling": idle < STUCK_SECONDS,
            "leading": self._progress_at is not None,
            "prometheus": problem and problem.message,
            "namespaces": self._shared.settings.namespaces,
            "optionalRights": [EVICTION.helm_value] * self._shared.settings.evict_pods,
        }

    def gauges(self) -> list[tuple[Key, Iterable[Sample]]]:
        return [(key, controller.gauges) for key, controller in list(self._controllers.items())]

    async def run(self) -> None:
        self._progress_at = time.monotonic()
        await self._watches.list_all()
        # Everything is news to a new leader, and a real change must not wait behind it all.
        self._queue.make_routine()
        self._recent.begin()
        log.info("Watching %d resources", len(self._resources()))
        # Work starts at once. Failover needs only the API server, and Prometheus may be hanging.
        async with asyncio.TaskGroup() as group:
            for loop in (
                self._watches.run(),
                self._poll(),
                self._forecasts.run(),
                self._keep_time(),
                *(self._work(group) for _ in range(WORKERS)),
            ):
                group.create_task(loop)

    async def _poll(self) -> None:
        # The first queries are for every resource, also those that no worker has reached yet.
        for key in self._resources():
            with contextlib.suppress(Exception):  # A worker will meet it too, and report it.
                if found := self._controller(key):
                    found[0].adopt(found[1])
            await asyncio.sleep(0)
        await asyncio.gather(
            self._recent.run(self._start_pass, soonest=self._interval / 2),
            self._past.run(lambda: None, soonest=3 * self._interval, in_turn=True),
        )

    def _resources(self) -> list[Key]:
        return [key for kind in _CONTROLLERS for key in self._shared.cluster.keys(kind)]

    def _queue_all(self) -> None:
        for key in self._resources():
            self._queue.add_routine(key)

    def _start_pass(self) -> None:
        self._passed_at = time.monotonic()
        counters.PASSES.inc()
        self._shared.cluster.forget_gone_pods(time.time())
        keys = self._resources()
        # A large fleet waits for the next scrape, where a small one can afford to look sooner.
        self._recent.interval = max(self._interval, min(self._scrape, len(keys) / MOST_PER_SECOND))
        self._queue_all()
        if not keys:
            self._progress_at = self._passed_at

    async def _keep_time(self) -> None:
        """Windows open on time even while Prometheus hangs."""
        while True:
            await asyncio.sleep(self._interval / 2)
            if time.monotonic() - self._passed_at > 1.5 * self._recent.interval:
                self._start_pass()

    async def _work(self, group: asyncio.TaskGroup) -> None:
        while True:
            task = group.create_task(self._reconcile(await self._queue.take()))
            await asyncio.wait([task], timeout=SLOW_SECONDS)

    async def _reconcile(self, key: Key) -> None:
        try:
            if found := self._controller(key):
                controller, resource = found
                sound = await controller.reconcile(resource, time.time())
                counters.RECONCILES.labels("done" if sound else "failed").inc()
        except ApiError as error:
            counters.RECONCILES.labels("postponed").inc()
            log.warning("%s/%s waits for the next pass: %s", key.namespace, key.name, error)
        except Exception:
            counters.RECONCILES.labels("failed").inc()
            log.exception("%s/%s could not be given a status", key.namespace, key.name)
        finally:
            self._queue.done(key)
            self._progress_at = time.monotonic()

    def _controller(self, key: Key) -> tuple[Controller[Any], Resource] | None:
        visible = self._watches.shows_all_of(key.namespace)
        resource = self._shared.cluster.get(key) if visible else None
        if not isinstance(resource, Resource) or resource.deleting:
            if gone := self._controllers.pop(key, None):
                gone.close()
            self._recent.forget(key)
            self._past.forget(key)
            self._forecasts.forget(key)
            return None
        if (earlier := self._controllers.get(key)) is None or earlier.uid != resource.uid:
            if earlier:
                earlier.close()
            build = _CONTROLLERS[key.kind]
            self._controllers[key] = build(self._shared, key, resource, time.time())
        return self._controllers[key], resource
