"""The virtual clock, and the operator that runs against it."""

import asyncio
import contextlib
import math
import weakref
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from datetime import UTC, datetime
from typing import Any

import httpx

from shorttail.api import metrics
from shorttail.api.aideployment import AIDeploymentSpec
from shorttail.api.conditions import Problem
from shorttail.api.gpubudget import GPUBudgetStatus
from shorttail.api.model import Engine
from shorttail.api.settings import PrometheusSettings, Settings
from shorttail.api.sla import Metric
from shorttail.api.status import AIDeploymentStatus
from shorttail.api.times import stamp
from shorttail.decide.tuning import DEFAULT_TUNING, Tuning
from shorttail.explain.gauges import Sample
from shorttail.gpubudget.controller import GPUBudgetController
from shorttail.kube import kinds
from shorttail.kube.client import ApiError
from shorttail.kube.kinds import Body, Kind
from shorttail.observe.cache.cluster import Cluster, Key
from shorttail.observe.cache.reading import READERS
from shorttail.observe.cache.records import Resource
from shorttail.observe.metrics import peers
from shorttail.observe.metrics.results import Table
from shorttail.reconcile.aideployment import AIDeploymentController
from shorttail.reconcile.board import Board
from shorttail.reconcile.controller import Controller
from shorttail.reconcile.intent import Intent, interpret
from shorttail.reconcile.shared import Shared, pass_seconds
from shorttail.sim.apiserver import ApiServer
from shorttail.sim.clients import Clients
from shorttail.sim.doors import Doors
from shorttail.sim.engines import CoarseEngine, SteppedEngine
from shorttail.sim.forecasts import Forecasts
from shorttail.sim.gateway import Gateway
from shorttail.sim.kubernetes import NAMESPACE, Kubernetes
from shorttail.sim.prometheus import Prometheus, Results

MONDAY = datetime(2025, 6, 2, tzinfo=UTC).timestamp()
"""Midnight, when every simulation starts."""
_DOOR_STEP, _COARSE_DOOR_STEP = 0.01, 0.05
"""The seconds after which a front door hears of a token, or of a slot that has come free."""
_CONTROLLERS: dict[Kind, Callable[[Shared, Key, Resource, float], Controller[Any]]] = {
    kinds.AI_DEPLOYMENT: AIDeploymentController,
    kinds.GPU_BUDGET: GPUBudgetController,
}


class Simulation:
    """One namespace of one cluster. The same seeds give the same run.

    In coarse mode, engines take two events for each request instead of every forward pass, and the
    operator reconciles once for each scrape.
    """

    def __init__(
        self,
        *,
        coarse: bool = False,
        scrape_seconds: float = 15,
        cold_start_seconds: float = 300,
        seed: int = 0,
        tuning: Tuning = DEFAULT_TUNING,
        may_evict: bool = True,
    ) -> None:
        self.now = MONDAY
        self.pass_seconds = scrape_seconds if coarse else pass_seconds(scrape_seconds)
        self.api = ApiServer(stamp(MONDAY))
        engine = CoarseEngine if coarse else SteppedEngine
        self.kubernetes = Kubernetes(self.api, engine, cold_start_seconds, seed)
        self.doors = Doors(self.kubernetes, seed)
        self.gateway = Gateway(self.api, self.kubernetes.endpoints, self.doors)
        self.prometheus = Prometheus(scrape_seconds)
        self.forecasts = Forecasts(self.prometheus, tuning.load_window_seconds(scrape_seconds))
        self.clients: dict[str, Clients] = {}
        """By the route that they call or, if there is none of that name, the Service."""
        self.replica_seconds: defaultdict[str, float] = defaultdict(float)
        """By Deployment. A replica is paid for from when it is ordered."""
        self.unscraped: set[str] = set()
        """The resources whose operator's own metrics do not reach their peers."""
        prometheus = PrometheusSettings(url="http://sim", scrape_interval=f"{scrape_seconds:g}s")
        self._settings, self._tuning = Settings(prometheus=prometheus, evict_pods=may_evict), tuning
        self._door_step = _COARSE_DOOR_STEP if coarse else _DOOR_STEP
        self._scrape_seconds, self._next_scrape = scrape_seconds, MONDAY + scrape_seconds / 2
        self._exported: defaultdict[metrics.Gauge, dict[str, float]] = defaultdict(dict)
        self._loop = asyncio.new_event_loop()
        weakref.finalize(self, self._loop.close)
        self._start_operator()

    def put(self, kind: Kind, name: str, metadata: Body | None = None, **fields: object) -> None:
        """Creates or replaces an object, as `kubectl apply` would."""
        identity = {"name": name, "namespace": NAMESPACE}
        self.api.store(kind, {"metadata": identity | (metadata or {})} | fields)

    def apply(self, name: str, spec: Body, annotations: Mapping[str, str] | None = None) -> None:
        """Creates or edits an AIDeployment, and any Gateway that it names."""
        if isinstance(intent := interpret(spec, self._settings), Problem):
            raise ValueError(intent.message)
        if lacking := ", ".join(_not_simulated(intent.spec)):
            raise ValueError(f"The simulator has no model of {lacking}.")
        for parent in (intent.spec.routing and intent.spec.routing.parent_refs) or ():
            self.put(kinds.GATEWAY, parent.name, {"namespace": parent.namespace or NAMESPACE})
        self.put(kinds.AI_DEPLOYMENT, name, {"annotations": dict(annotations or {})}, spec=spec)

    def status(self, name: str) -> AIDeploymentStatus:
        stored = self.api.objects[kinds.AI_DEPLOYMENT, NAMESPACE, name].get("status", {})
        return AIDeploymentStatus.model_validate(stored)

    def gauges(self, name: str) -> Iterable[Sample]:
        return self._controllers[Key(kinds.AI_DEPLOYMENT, NAMESPACE, name)].gauges

    def budget_status(self, name: str) -> GPUBudgetStatus:
        stored = self.api.objects[kinds.GPU_BUDGET, NAMESPACE, name].get("status", {})
        return GPUBudgetStatus.model_validate(stored)

    def restart_operator(self) -> None:
        """It loses everything but what is in status and in Prometheus."""
        for key in self._cache.keys(kinds.AI_DEPLOYMENT):
            self.forecasts.forget(key)
        self._start_operator()

    def run(self, seconds: float) -> None:
        """To the first pass that is at least so much later."""
        self._loop.run_until_complete(self._run(math.ceil(seconds / self.pass_seconds)))

    def _start_operator(self) -> None:
        self._changed: set[Key] = set()
        self._cache = Cluster(self._changed.add)
        self._cache.served |= set(READERS)
        for (kind, _, _), body in self.api.objects.items():
            self._cache.put(kind, body)
        self._controllers: dict[Key, Controller[Any]] = {}
        self._answered: set[Key] = set()
        self._results = Results()
        no_network = httpx.AsyncClient(transport=httpx.AsyncBaseTransport(), trust_env=False)
        sources = self._results, Results(), self.forecasts, no_network
        wakers = self._changed.add, Board(self._answered.add)
        self._shared = Shared(
            self._settings, self.api, self._cache, *sources, *wakers, self._tuning
        )

    async def _run(self, passes: int) -> None:
        self._sync()
        await self._reconcile_changed()
        for _ in range(passes):
            next_pass = self.now + self.pass_seconds
            while self.now < next_pass:
                minute, ready_at = (
                    60 * (self.now // 60 + 1),
                    self.kubernetes.next_ready_at(self.now),
                )
                self._advance(min(next_pass, self._next_scrape, minute, ready_at))
                if self.now == minute:
                    self.forecasts.on_minute(self.now)
                if self.now == next_pass:
                    self._poll()
                await self._reconcile_changed()

    def _advance(self, until: float) -> None:
        for pod in self.kubernetes.pods:
            if pod.deleted_at is None and not pod.is_door:
                self.replica_seconds[pod.deployment] += until - self.now
        engines = [pod.engine for pod in self.kubernetes.pods if pod.engine]
        while self.now < until:
            end = min(until, self.now + self._door_step) if self.doors.running else until
            for name, clients in self.clients.items():
                self.gateway.send(name, clients.send(self.now, end))
            for engine in engines:
                engine.run(self.now, end)
            self.doors.run(end)
            self.now = end
        if until == self._next_scrape:
            self._next_scrape += self._scrape_seconds
            windows = (intent.policy.window_seconds for intent in self._intents())
            keep_seconds = max([60, *windows]) + self._scrape_seconds
            self.prometheus.scrape(
                self.kubernetes.pods, self.doors.scrape(until), until, keep_seconds
            )
            self._scrape_operator()
        self._sync()

    def _sync(self) -> None:
        """Kubernetes, the gateway and the operator's watches catch up with the API server."""
        self._deliver()
        self.kubernetes.sync(self.now)
        self.doors.sync(self.now)
        self._deliver()

    def _deliver(self) -> None:
        while self.api.changes:
            change, kind, body = self.api.changes.pop(0)
            if change == "EVICTED":
                self.kubernetes.evict(body["metadata"]["name"], self.now)
                continue
            if kind is kinds.DEPLOYMENT:
                self.kubernetes.on_deployment(change, body)
            elif kind is kinds.SERVICE and change != "DELETED":
                self.kubernetes.on_service(body)
            elif kind is kinds.HTTP_ROUTE:
                self.gateway.on_route(change, body)
            if change == "DELETED":
                self._cache.remove(Key.of(kind, body), self.now)
            else:
                self._cache.put(kind, body)

    def _intents(self) -> list[Intent]:
        intents = (
            c.intent for c in self._controllers.values() if isinstance(c, AIDeploymentController)
        )
        return [intent for intent in intents if isinstance(intent, Intent)]

    def _scrape_operator(self) -> None:
        """Peers read these gauges. Here, resources of one namespace stand for two clusters."""
        for key, controller in self._controllers.items():
            for gauge, labels, value in () if key.name in self.unscraped else controller.gauges:
                if gauge in (metrics.DECIDED_AT, metrics.SPARE, metrics.INDEX_FRESH):
                    self._exported[gauge][f"{key.name}/{labels[0]}"] = value

    def _poll(self) -> None:
        others: dict[str, Table] = {}
        for intent in self._intents():
            if queries := peers.queries(intent.spec, intent.policy):
                ages = {
                    name: self.now - at for name, at in self._exported[metrics.DECIDED_AT].items()
                }
                figures = (ages, self._exported[metrics.SPARE], self._exported[metrics.INDEX_FRESH])
                others |= zip(queries, map(Table, figures), strict=True)
        self._results.readings = self.prometheus.read(self._intents(), others, self.now)
        self._cache.forget_gone_pods(self.now)
        self._changed.update(self._controllers)

    async def _reconcile_changed(self) -> None:
        """What a pass changes is seen at the next event, as the real watches take a moment too."""
        keys = sorted((key for key in self._changed if key.kind in _CONTROLLERS), key=str)
        self._changed.clear()
        # A budget and its members answer each other within the operator, with no watch between.
        while keys:
            for key in keys:
                self._answered.discard(key)
                await self._reconcile(key)
            keys = sorted(self._answered, key=str)
            if keys:
                self._sync()
        if self.api.changes:
            self._sync()

    async def _reconcile(self, key: Key) -> None:
        if not isinstance(resource := self._cache.get(key), Resource):
            if gone := self._controllers.pop(key, None):
                gone.close()
            return
        if key not in self._controllers:
            self._controllers[key] = _CONTROLLERS[key.kind](self._shared, key, resource, self.now)
        with contextlib.suppress(ApiError):  # The status could not be written.
            if not await self._controllers[key].reconcile(resource, self.now):
                raise RuntimeError(self.api.objects[key]["status"]["conditions"][0]["message"])
        await asyncio.sleep(0)  # For the task that checks the fallback's model name.


def _not_simulated(spec: AIDeploymentSpec) -> Iterator[str]:
    timed = (Metric.TIME_TO_FIRST_TOKEN, Metric.END_TO_END, Metric.ERROR_RATE)
    yield from (f"{o.metric} objectives" for o in spec.sla.objectives if o.metric not in timed)
    for model in filter(None, (spec.model, spec.fallback)):
        yield from [f"the engine {model.engine}"] * (model.engine is not Engine.VLLM)
        targets = (each.scale_target_ref.kind for each in model.workloads or ())
        yield from (f"the kind {kind}" for kind in targets if kind != kinds.DEPLOYMENT.name)
        yield from ["bucketEdges"] * bool(model.bucket_edges)
        yield from ["model.metrics"] * bool(model.metrics)
    for feature in ("cache", "easy", "hedging", "hostedFallback", "maxOutputTokens"):
        yield from [f"frontDoor.{feature}"] * bool(
            spec.front_door and feature in spec.front_door.to_json()
        )
    yield from ["routing.existing"] * bool(spec.routing and spec.routing.existing)
