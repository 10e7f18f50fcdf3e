"""The real controllers on a fake API server, in virtual time, with pods that start at once."""

import asyncio
import contextlib
import json
from functools import lru_cache
from types import SimpleNamespace

from shorttail.api.names import NODE_REGION_LABEL
from shorttail.api.status import AIDeploymentStatus
from shorttail.api.times import stamp
from shorttail.gpubudget.controller import GPUBudgetController
from shorttail.kube import kinds
from shorttail.kube.client import ApiError
from shorttail.observe.cache.cluster import Cluster, Key
from shorttail.observe.cache.reading import READERS
from shorttail.observe.metrics.results import Readings, Table
from shorttail.reconcile.aideployment import AIDeploymentController
from shorttail.reconcile.board import Board
from shorttail.reconcile.intent import Intent, interpret
from shorttail.reconcile.shared import Shared
from shorttail.runtime.forecasts import Forecasts
from shorttail.vectorindex.controller import VectorIndexController
from tests.support.fake_api import FakeApi
from tests.support.objects import HEALTHY, NOW, SETTINGS, readings_of
from tests.support.specs import raw_spec

CONTROLLERS = {
    kinds.VECTOR_INDEX: VectorIndexController,
    kinds.AI_DEPLOYMENT: AIDeploymentController,
    kinds.GPU_BUDGET: GPUBudgetController,
}
POD_SUFFIX = "-5d8f7c9b6d-"


class Platform(FakeApi):
    """An API server, and what Kubernetes' own controllers and a gateway would write to it."""

    def __init__(self):
        super().__init__()
        self.down = set()
        """The workloads whose pods are gone."""
        self.put(kinds.GATEWAY, "sandbox", namespace="default")
        for region in ("east", "west"):
            self.put(kinds.NODE, region, {"labels": {NODE_REGION_LABEL: region}}, namespace="")

    def put(self, kind, name, metadata=None, namespace="ns", **rest):
        identity = {"name": name, "namespace": namespace}
        return self.store(kind, {"metadata": identity | (metadata or {})} | rest)

    def apply_resource(self, name="chat", namespace="ns", **changes):
        self.put(kinds.AI_DEPLOYMENT, name, namespace=namespace, spec=raw_spec(**changes))

    def add_workload(self, name, port=8000):
        """A team's own Deployment and Service."""
        self.put(kinds.DEPLOYMENT, name, spec={"replicas": 1})
        self.put(kinds.SERVICE, name, spec={"ports": [{"port": port}], "selector": {"app": name}})

    def run_pods(self):
        for (kind, namespace, name), body in list(self.objects.items()):
            if kind in (kinds.DEPLOYMENT, kinds.STATEFUL_SET):
                self._run(kind, namespace, name, body)
            elif kind is kinds.HTTP_ROUTE:
                seen = {"observedGeneration": body["metadata"]["generation"]}
                accepted = {"type": "Accepted", "status": "True"} | seen
                self.store(kind, body | {"status": {"parents": [{"conditions": [accepted]}]}})

    def pods(self, workload, namespace="ns"):
        prefix = (workload + POD_SUFFIX)[:58]
        ours = (name for kind, ns, name in self.objects if (kind, ns) == (kinds.POD, namespace))
        return [name for name in ours if name.startswith(prefix)]

    def status(self, name="chat", namespace="ns"):
        stored = self.objects[kinds.AI_DEPLOYMENT, namespace, name].get("status", {})
        return AIDeploymentStatus.model_validate(stored)

    def weights(self, name="chat", namespace="ns"):
        route = self.objects.get((kinds.HTTP_ROUTE, namespace, name))
        refs = route["spec"]["rules"][0]["backendRefs"] if route else ()
        return {ref["name"]: ref["weight"] for ref in refs}

    def replicas(self, name):
        return self[kinds.DEPLOYMENT, name]["spec"]["replicas"]

    def _run(self, kind, namespace, name, body):
        count = 0 if name in self.down else min(body["spec"]["replicas"], 30)
        wanted = [f"{(name + POD_SUFFIX)[:58]}{number:05}" for number in range(count)]
        for pod in set(self.pods(name, namespace)) - set(wanted):
            self.delete(kinds.POD, pod, namespace)
        owner = {"kind": "ReplicaSet", "name": f"{name}-abc", "uid": "rs", "controller": True}
        owner |= {"kind": kind.name, "name": name} if kind is kinds.STATEFUL_SET else {}
        metadata = {"labels": {"pod-template-hash": "abc"}, "ownerReferences": [owner]}
        ready = {"type": "Ready", "status": "True", "lastTransitionTime": stamp(NOW - 900)}
        template = body["spec"].get("template", {}).get("spec", {})
        node = "west" if "west" in name else "east"
        for pod in wanted:
            state = {"spec": template | {"nodeName": node}, "status": {"conditions": [ready]}}
            self.put(kinds.POD, pod, metadata, namespace, **state)
        seen = {"observedGeneration": body["metadata"]["generation"]}
        self.store(kind, body | {"status": seen})
        if service := self.objects.get((kinds.SERVICE, namespace, name)):
            listed = [{"targetRef": {"name": pod}, "nodeName": node} for pod in wanted]
            labels = {"labels": {"kubernetes.io/service-name": name}}
            ports = service["spec"]["ports"]
            self.put(kinds.ENDPOINT_SLICE, name, labels, namespace, endpoints=listed, ports=ports)


class FixedResults:
    """Stands in for a Poller. Every query is answered, with nothing unless a test says what."""

    def __init__(self):
        self.readings, self.wanted = Readings(), {}

    def want(self, key, queries):
        self.wanted[key] = queries

    def awaits_first_results(self, key):
        return False


class Controllers:
    def __init__(self):
        self.api, self.now = Platform(), NOW
        self.figures = lambda pod: HEALTHY
        self.results = {}
        """Tables for other queries than the pods' own figures."""
        self.bugs = 0
        self.restart()

    def restart(self):
        self.cluster, self._controllers, self._seen = Cluster(lambda key: None), {}, 0
        self.cluster.served |= set(READERS)
        unasked = SimpleNamespace(stream=None)
        forecasts = Forecasts(None, lambda key: None)
        self.shared = Shared(
            SETTINGS,
            self.api,
            self.cluster,
            FixedResults(),
            FixedResults(),
            forecasts,
            unasked,
            lambda key: None,
            Board(lambda key: None),
        )

    def run(self, passes=1, seconds_apart=10):
        """Returns the writes that were tried."""
        before = len(self.api.writes)
        asyncio.run(self._run(passes, seconds_apart))
        return self.api.writes[before:]

    async def _run(self, passes, seconds_apart):
        for _ in range(passes):
            self.now += seconds_apart
            self.api.run_pods()
            self._catch_up()
            keys = [key for kind in CONTROLLERS for key in self.cluster.keys(kind)]
            self.shared.recent.readings = self._readings(keys)
            await asyncio.gather(*map(self._reconcile, keys))

    def _catch_up(self):
        for change, kind, body in self.api.changes[self._seen :]:
            if change == "DELETED":
                self.cluster.remove(Key.of(kind, body), self.now - 1000)
            else:
                self.cluster.put(kind, body)
        self._seen = len(self.api.changes)
        self.cluster.forget_gone_pods(self.now)

    def _readings(self, keys):
        figures = {key.name: self.figures(key.name) for key in self.cluster.keys(kinds.POD)}
        wanted = (query for queries in self.shared.recent.wanted.values() for query in queries)
        results = {query: {"ns": self.results.get(query, Table())} for query in wanted}
        for key in (key for key in keys if key.kind is kinds.AI_DEPLOYMENT):
            intent = _interpreted(json.dumps(self.cluster.get(key).spec))
            for tier in (
                filter(None, (intent, intent.fallback)) if isinstance(intent, Intent) else ()
            ):
                results |= readings_of(tier.queries, figures).results
        return Readings(results)

    async def _reconcile(self, key):
        resource = self.cluster.get(key)
        if key not in self._controllers:
            self._controllers[key] = CONTROLLERS[key.kind](self.shared, key, resource, self.now)
        with contextlib.suppress(ApiError):  # The status could not be written.
            self.bugs += not await self._controllers[key].reconcile(resource, self.now)


@lru_cache(maxsize=16)
def _interpreted(spec):
    return interpret(json.loads(spec), SETTINGS)
