"""What the Deployment controller, the scheduler and the kubelets do with a Deployment."""

import itertools
import json
import math
import random
from collections import defaultdict
from dataclasses import dataclass, field
from functools import lru_cache

from shorttail.act.pods import ENDPOINT_REMOVAL_SECONDS
from shorttail.api.names import NODE_REGION_LABEL, digest
from shorttail.api.times import stamp
from shorttail.kube import kinds
from shorttail.kube.kinds import Body
from shorttail.sandbox.engine import options
from shorttail.sandbox.engine.batching import Hardware
from shorttail.sim.apiserver import ApiServer
from shorttail.sim.engines import Engine, Faults

NAMESPACE = "sim"
EVICTION_SECONDS = 300
"""Kubernetes' default toleration for a node that has stopped reporting."""
_DOOR_START_SECONDS = 2
_NO_FAULTS = Faults()


@dataclass
class Region:
    """Each engine's pod takes a node with one GPU: the first that is free, as "east-0"."""

    gpus: float = math.inf
    """Lowering it preempts the newest pods."""
    lost: bool = False
    """Its nodes have stopped, and their pods with them."""
    cold_start_seconds: float | None = None


@dataclass(eq=False)
class Pod:
    name: str
    deployment: str
    template: str
    """A digest."""
    spec: Body
    created_at: float
    labels: dict[str, str] = field(default_factory=dict)
    node: str | None = None
    scheduled_at: float = 0
    restarts: int = 0
    ready_at: float = math.inf
    """When it has loaded, or will have. Infinite until it is scheduled."""
    running: bool = False
    engine: Engine | None = None
    """None in a front door's pod, which `sim.doors` runs."""
    lost_at: float | None = None
    deleted_at: float | None = None
    region: str = field(init=False)

    def __post_init__(self) -> None:
        selector = dict(self.spec.get("nodeSelector", {}))
        self.region = "/".join(
            filter(None, [selector.pop(NODE_REGION_LABEL, ""), *selector.values()])
        )

    @property
    def scheduled(self) -> bool:
        return self.ready_at < math.inf

    @property
    def ready(self) -> bool:
        return self.running and self.deleted_at is None

    @property
    def is_door(self) -> bool:
        return bool(self.spec["containers"][0].get("name") == "door")


class Kubernetes:
    def __init__(
        self, api: ApiServer, engine: type[Engine], cold_start_seconds: float, seed: int
    ) -> None:
        self.cold_start_seconds = cold_start_seconds
        self.regions: defaultdict[str, Region] = defaultdict(Region)
        """By the values of a pod's node selector, the region's first: "", "east" or "east/h100"."""
        self.faults: dict[str, Faults] = {}
        """By the name of a pod, node, image, Deployment or region. The first of those applies."""
        self.pods: list[Pod] = []
        self.endpoints: dict[str, list[Pod]] = {}
        """The ready pods of each Service. One with no selector has its namesake Deployment's."""
        self.warm = False
        """While this is set, a pod is made as if it had been ordered one cold start ago."""
        self._api, self._engine, self._chance = api, engine, random.Random(seed)
        api.may_disrupt = self.may_disrupt
        self._numbers = itertools.count()
        self._deployments: dict[str, tuple[Body, str]] = {}
        self._selectors: dict[str, dict[str, str]] = {}
        self._published: dict[str, object] = {}

    def next_ready_at(self, now: float) -> float:
        return min((pod.ready_at for pod in self.pods if pod.ready_at > now), default=math.inf)

    def on_deployment(self, change: str, body: Body) -> None:
        name = body["metadata"]["name"]
        spec = body["spec"] | {"replicas": 0} if change == "DELETED" else body["spec"]
        self._deployments[name] = spec, digest(json.dumps(spec["template"]))

    def on_service(self, body: Body) -> None:
        if (selector := body["spec"].get("selector")) and "clusterIP" not in body["spec"]:
            self._selectors[body["metadata"]["name"]] = selector

    def may_disrupt(self, name: str) -> bool:
        """By the budget that the operator writes, if the pod's Deployment has one."""
        deployment = next(pod.deployment for pod in self.pods if pod.name == name)
        if not (budget := self._api.objects.get((kinds.DISRUPTION_BUDGET, NAMESPACE, deployment))):
            return True
        ready = sum(pod.ready for pod in self.pods if pod.deployment == deployment)
        missing = self._deployments[deployment][0]["replicas"] - ready
        return bool(missing < budget["spec"]["maxUnavailable"])

    def evict(self, name: str, now: float) -> None:
        for pod in (pod for pod in self.pods if pod.name == name):
            pod.deleted_at = pod.deleted_at or now

    def sync(self, now: float) -> None:
        for pod in list(self.pods):
            self._run(pod, now)
        for name, (spec, template) in self._deployments.items():
            self._scale(name, spec, template, now)
        for name, region in list(self.regions.items()):
            self._schedule(region, [pod for pod in self.pods if pod.region == name], now)
        for pod in self.pods:
            self._publish_pod(pod)
        ready = [pod for pod in self.pods if pod.ready]
        for name in self._deployments | self._selectors:
            if selector := self._selectors.get(name):
                self.endpoints[name] = [p for p in ready if p.labels.items() >= selector.items()]
            else:
                self.endpoints[name] = [pod for pod in ready if pod.deployment == name]
            self._publish_endpoints(name)
            self._publish_rollout(name)

    def _run(self, pod: Pod, now: float) -> None:
        if self.regions[pod.region].lost:
            if pod.scheduled and pod.lost_at is None:
                self._stop(pod)
                pod.lost_at = now
            if pod.lost_at is not None and now - pod.lost_at >= EVICTION_SECONDS:
                self._remove(pod)
                return
        elif pod.lost_at is not None:
            # The node is back with nothing running, so the pod is replaced.
            self._remove(pod)
            return
        elif not pod.running and pod.ready_at <= now and self._faults_of(pod).crashes:
            pod.ready_at, pod.restarts = now + self.cold_start_seconds, pod.restarts + 1
        elif not pod.running and pod.ready_at <= now and pod.deleted_at is None:
            pod.running, arguments = True, tuple(pod.spec["containers"][0].get("args", ()))
            if not pod.is_door:
                pod.engine = self._engine(*_engine_settings(arguments), self._chance)
        if pod.engine:
            pod.engine.faults = self._faults_of(pod)
        if pod.deleted_at is not None:
            waited, grace = now - pod.deleted_at, pod.spec.get("terminationGracePeriodSeconds", 30)
            drained = not (pod.engine and pod.engine.connections)
            if waited >= (ENDPOINT_REMOVAL_SECONDS if drained else grace):
                self._remove(pod)

    def _faults_of(self, pod: Pod) -> Faults:
        keys = (
            pod.name,
            pod.node,
            pod.spec["containers"][0].get("image"),
            pod.deployment,
            pod.region,
        )
        return next((self.faults[key] for key in keys if key in self.faults), _NO_FAULTS)

    def _scale(self, name: str, spec: Body, template: str, now: float) -> None:
        """A rolling update takes one pod at a time."""
        pods = [pod for pod in self.pods if pod.deployment == name and pod.deleted_at is None]
        replicas, new = spec.get("replicas", 1), [pod for pod in pods if pod.template == template]
        if len(pods) == len(new) == replicas:
            return
        surge = int(spec.get("strategy", {}).get("rollingUpdate", {}).get("maxSurge") != 0)
        # Kubernetes deletes first the pods that have got least far, and then the newest.
        pods.sort(key=lambda pod: (pod.scheduled, pod.ready, -pod.created_at))
        spare = sum(pod.ready for pod in pods) - (replicas - 1 + surge)
        old = [pod for pod in pods if pod.template != template]
        going = [pod for pod in pods if pod in new][: max(0, len(new) - replicas)]
        going += [pod for pod in old if not pod.ready] + [p for p in old if p.ready][
            : max(0, spare)
        ]
        for pod in going:
            pod.deleted_at = now
        created_at = now - self.warm * self.cold_start_seconds
        for _ in range(min(replicas - len(new), replicas + surge - len(pods) + len(going))):
            pod_name = f"{name}-5d8f7c9b6d-{next(self._numbers):05}"
            labels = spec["template"].get("metadata", {}).get("labels", {})
            pod = Pod(pod_name, name, template, spec["template"]["spec"], created_at, labels)
            self.pods.append(pod)
            self.regions.setdefault(pod.region, Region())

    def _schedule(self, region: Region, pods: list[Pod], now: float) -> None:
        placed = [pod for pod in pods if pod.scheduled and not pod.is_door]
        while len(placed) > region.gpus:
            self._remove(placed.pop())
        for pod in (pod for pod in pods if not pod.scheduled and pod.deleted_at is None):
            if (pod.is_door or len(placed) < region.gpus) and not region.lost:
                nodes = (f"{pod.region or 'node'}-{number}" for number in itertools.count())
                pod.node = next(n for n in nodes if all(n != other.node for other in placed))
                placed += [pod] * (not pod.is_door)
                self._publish_node(pod)
                start = (
                    _DOOR_START_SECONDS
                    if pod.is_door
                    else region.cold_start_seconds or self.cold_start_seconds
                )
                pod.ready_at = now + (not self.warm) * start
                pod.scheduled_at = pod.ready_at - start
                self._run(pod, now)

    def _stop(self, pod: Pod) -> None:
        if pod.engine:
            pod.engine.kill()
        pod.running, pod.engine = False, None

    def _remove(self, pod: Pod) -> None:
        self._stop(pod)
        self.pods.remove(pod)
        if self._published.pop(pod.name, None):
            self._api.delete(kinds.POD, pod.name, NAMESPACE)

    def _publish_node(self, pod: Pod) -> None:
        """For a GPUBudget, which looks for room on nodes. Only `Region.gpus` limits pods here."""
        if (kinds.NODE, "", pod.node) not in self._api.objects:
            status = {
                "allocatable": {"nvidia.com/gpu": "64"},
                "conditions": [{"type": "Ready", "status": "True"}],
            }
            metadata = {"name": pod.node, "labels": pod.spec.get("nodeSelector", {})}
            self._api.store(kinds.NODE, {"metadata": metadata, "status": status})

    def _publish_pod(self, pod: Pod) -> None:
        lost = self.regions[pod.region].lost
        phase = pod.ready_at, pod.running, pod.lost_at, pod.deleted_at, lost
        if self._published.get(pod.name) == phase:
            return
        self._published[pod.name] = phase
        owner = {
            "kind": "ReplicaSet",
            "name": f"{pod.deployment}-{pod.template}",
            "controller": True,
        }
        metadata = {
            "name": pod.name,
            "namespace": NAMESPACE,
            "creationTimestamp": stamp(pod.created_at),
            "labels": pod.labels | {"pod-template-hash": pod.template},
            "ownerReferences": [owner],
        }
        if pod.deleted_at is not None:
            grace = pod.spec.get("terminationGracePeriodSeconds", 30)
            metadata["deletionTimestamp"] = stamp(pod.deleted_at + grace)
        spec = pod.spec | ({"nodeName": pod.node} if pod.scheduled else {})
        restarts = [{"restartCount": pod.restarts}]
        status = {"conditions": self._conditions(pod, lost), "containerStatuses": restarts}
        self._api.store(kinds.POD, {"metadata": metadata, "spec": spec, "status": status})

    def _conditions(self, pod: Pod, lost: bool) -> list[Body]:
        if not pod.scheduled:
            why = "had untolerated taint" if lost else "Insufficient nvidia.com/gpu"
            refused = {"reason": "Unschedulable", "message": f"0/1 nodes are available: 1 {why}."}
            return [{"type": "PodScheduled", "status": "False"} | refused]
        changed_at = (
            pod.ready_at if pod.running else pod.lost_at or pod.ready_at - self.cold_start_seconds
        )
        ready = {"status": str(pod.running), "lastTransitionTime": stamp(changed_at)}
        # A node that has stopped reporting leaves the containers' own condition as it was.
        containers = {"status": str(pod.running or pod.lost_at is not None)}
        placed = {
            "type": "PodScheduled",
            "status": "True",
            "lastTransitionTime": stamp(pod.scheduled_at),
        }
        return [placed, {"type": "Ready"} | ready, {"type": "ContainersReady"} | containers]

    def _publish_rollout(self, name: str) -> None:
        if body := self._api.objects.get((kinds.DEPLOYMENT, NAMESPACE, name)):
            templates = [p.template for p in self.pods if p.deployment == name and not p.deleted_at]
            status = {
                "observedGeneration": body["metadata"]["generation"],
                "replicas": len(templates),
                "updatedReplicas": templates.count(self._deployments[name][1]),
            }
            if body.get("status") != status:
                self._api.store(kinds.DEPLOYMENT, body | {"status": status})

    def _publish_endpoints(self, name: str) -> None:
        service = self._api.objects.get((kinds.SERVICE, NAMESPACE, name))
        if service is None or self._published.get(name) == self.endpoints[name]:
            return
        self._published[name] = self.endpoints[name]
        labels = {"kubernetes.io/service-name": name}
        body = {
            "metadata": {"name": name, "namespace": NAMESPACE, "labels": labels},
            "endpoints": [{"targetRef": {"name": pod.name}} for pod in self.endpoints[name]],
            "ports": service["spec"]["ports"],
        }
        self._api.store(kinds.ENDPOINT_SLICE, body)


@lru_cache
def _engine_settings(arguments: tuple[str, ...]) -> tuple[Hardware, float]:
    given = options.parse(arguments)
    return options.hardware(given), given.max_num_queued_reqs
