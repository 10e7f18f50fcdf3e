"""The little that the operator keeps of each object that it watches."""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from shorttail.api import names, overrides
from shorttail.api.conditions import Problem, Reason
from shorttail.api.times import moment
from shorttail.kube import kinds
from shorttail.kube.kinds import Body, Kind

_ORDINARY_WAITS = ("ContainerCreating", "PodInitializing")


@dataclass(frozen=True, slots=True)
class Record:
    name: str
    uid: str
    owner: str | None
    """The uid of its controller."""
    revision: int
    """Changes when the object is edited: its generation or, lacking one, its resource version."""

    @property
    def groups(self) -> tuple[str, ...]:
        """What it is looked up by, besides its name."""
        return (self.owner,) if self.owner else ()


@dataclass(frozen=True, slots=True)
class Resource(Record):
    spec: Body
    deleting: bool
    created: str
    overrides: dict[str, str]
    status: str = field(compare=False)
    """As JSON, which is far smaller, as it is read only once."""

    @property
    def groups(self) -> tuple[str, ...]:
        tiers = (self.spec.get(tier, {}) for tier in ("model", "fallback"))
        scaled = (
            scaling(entry["deployment"]) for tier in tiers for entry in tier.get("existing", ())
        )
        index = self.spec.get("retrieval", {}).get("index")
        route = self.spec.get("routing", {}).get("existing")
        return tuple(
            {
                *scaled,
                *([weighing(route["name"], route.get("rule"))] if route else ()),
                *([reading(index)] if index else ()),
            }
        )


@dataclass(frozen=True, slots=True)
class Index(Resource):
    """A VectorIndex, with the part of its status that inference follows."""

    primary_regions: list[str]
    usable_in: frozenset[str]
    reads: dict[str, str]
    """The Service of the copy that each region reads."""
    port: int | None
    trouble: str | None


@dataclass(frozen=True, slots=True)
class Deployment(Record):
    """A Deployment, or a StatefulSet."""

    replicas: int
    region: str | None
    failure: Problem | None
    template: str | None
    """A digest of the pod template that the operator last wrote, without the helper's image."""
    helper_image: str | None
    index_link: str | None
    tier: str | None
    """What it is, if not a pool of the primary."""
    made_for: str | None
    """The AIDeployment whose pool it is."""
    other_writer: str | None
    claims: list[Body]
    """A StatefulSet's volume claim templates, which cannot be changed."""
    latest_template: str | None = None
    rolled_out: bool = True
    """Every pod that it counts has the latest template."""


@dataclass(frozen=True, slots=True)
class Service(Record):
    ports: dict[int, int | str]
    """Each port, and the pods' port that it leads to."""
    port_names: dict[int, str]
    selector: dict[str, str]
    external_name: str | None


@dataclass(frozen=True, slots=True)
class Pod(Record):
    workload: str
    """Its Deployment or, as `replica_pods` spells it, its StatefulSet."""
    node: str | None
    address: str | None
    created_at: float
    changed_at: float
    """When it last became ready, or ceased to be."""
    ready_at: float | None
    """None unless it is ready now."""
    restarts: int
    leaving: bool
    obstacle: Problem | None
    gone_at: float | None = None
    first_ready_at: float | None = None
    witnessed: bool = False
    """The operator saw it before it was ready."""

    def following(self, earlier: "Pod | None") -> "Pod":
        """With what only its earlier states can tell."""
        if earlier is None:
            return replace(self, first_ready_at=self.ready_at, witnessed=self.ready_at is None)
        first = earlier.first_ready_at or self.ready_at
        return replace(self, first_ready_at=first, witnessed=earlier.witnessed)

    @property
    def groups(self) -> tuple[str, ...]:
        return (self.workload,)

    @property
    def ready(self) -> bool:
        return self.ready_at is not None and not self.leaving


class Endpoint(NamedTuple):
    pod: str | None
    node: str | None
    address: str | None = None


@dataclass(frozen=True, slots=True)
class Endpoints(Record):
    service: str
    ready: tuple[Endpoint, ...]
    ports: dict[str, int]
    """The pods' port, by the name of the Service's."""
    nodes: frozenset[str] = frozenset()
    """Of every endpoint, ready or not."""
    address_type: str = "IPv4"

    @property
    def groups(self) -> tuple[str, ...]:
        return (self.service, self.owner) if self.owner else (self.service,)


@dataclass(frozen=True, slots=True)
class Autoscaler(Record):
    deployment: str

    @property
    def groups(self) -> tuple[str, ...]:
        return (scaling(self.deployment),)


@dataclass(frozen=True, slots=True)
class Node(Record):
    region: str | None


@dataclass(frozen=True, slots=True)
class Route(Record):
    answered: bool
    """A gateway has judged the current generation."""
    refusal: str | None
    rules: list[Body]
    """Only the name and the backends of each."""
    annotations: dict[str, str]
    other_writer: str | None
    version: str = field(compare=False)


def condition(body: Body, kind: str) -> Body:
    conditions = body.get("status", {}).get("conditions") or ()
    return next((c for c in conditions if c["type"] == kind), {})


def scaling(deployment: str) -> str:
    """The group of whatever scales a Deployment."""
    return f"deployment/{deployment}"


def weighing(route: str, rule: str | None) -> str:
    return f"route/{route}/{rule}"


def reading(index: str) -> str:
    return f"index/{index}"


def replica_pods(stateful_set: str) -> str:
    """The group of a StatefulSet's pods, which a Deployment of the same name does not share."""
    return f"statefulset/{stateful_set}"


def _controller(body: Body) -> Body:
    return next((o for o in body["metadata"].get("ownerReferences", ()) if o.get("controller")), {})


def _identity(body: Body, *, edits: bool = True) -> tuple[str, str, str | None, int]:
    metadata = body["metadata"]
    revision = metadata.get("generation") or int(metadata["resourceVersion"])
    return metadata["name"], metadata["uid"], _controller(body).get("uid"), revision if edits else 0


def _resource(body: Body) -> Resource:
    deleting = "deletionTimestamp" in body["metadata"]
    annotations = body["metadata"].get("annotations", {})
    given = {key: annotations[key] for key in overrides.ANNOTATIONS if key in annotations}
    return Resource(
        *_identity(body),
        body["spec"],
        deleting,
        body["metadata"].get("creationTimestamp", ""),
        given,
        json.dumps(body.get("status", {})),
    )


def _index(body: Body) -> Index:
    status = body.get("status", {})
    addresses = status.get("readAddresses", ())
    failed = (c["message"] for c in status.get("conditions", ()) if c["status"] == "False")
    return Index(
        *_identity(body),
        spec=body["spec"],
        deleting="deletionTimestamp" in body["metadata"],
        created=body["metadata"].get("creationTimestamp", ""),
        overrides={},
        status=json.dumps(status),
        primary_regions=status.get("primaryRegion", "").split(","),
        usable_in=frozenset(status.get("regions", ())),
        reads={address["region"]: address["leadsTo"] for address in addresses},
        port=next((address["port"] for address in addresses), None),
        trouble=next(failed, None),
    )


def _deployment(body: Body) -> Deployment:
    failure, controller = None, _controller(body)
    refused, progress = condition(body, "ReplicaFailure"), condition(body, "Progressing")
    if refused.get("status") == "True":
        failure = Problem(Reason.POD_FAILING, f"Pods cannot be created: {refused.get('message')}")
    elif progress.get("reason") == "ProgressDeadlineExceeded":
        failure = Problem(Reason.POD_FAILING, f"The rollout is stuck: {progress.get('message')}")
    annotations, status = body["metadata"].get("annotations", {}), body.get("status", {})
    return Deployment(
        *_identity(body),
        replicas=body["spec"].get("replicas", 1),
        region=annotations.get(names.REGION_ANNOTATION),
        failure=failure,
        template=annotations.get(names.TEMPLATE_ANNOTATION),
        helper_image=annotations.get(names.HELPER_ANNOTATION),
        index_link=annotations.get(names.INDEX_ANNOTATION),
        other_writer=_other_writer(body),
        made_for=controller["name"] if controller.get("kind") == kinds.AI_DEPLOYMENT.name else None,
        tier=annotations.get(names.TIER_ANNOTATION),
        claims=body["spec"].get("volumeClaimTemplates", []),
        latest_template=annotations.get(names.LATEST_TEMPLATE_ANNOTATION),
        rolled_out=status.get("observedGeneration") == body["metadata"].get("generation")
        and status.get("updatedReplicas") == status.get("replicas"),
    )


def _service(body: Body) -> Service:
    spec = body["spec"]
    ports = {port["port"]: port.get("targetPort", port["port"]) for port in spec.get("ports", ())}
    named = {port["port"]: port.get("name", "") for port in spec.get("ports", ())}
    return Service(
        *_identity(body), ports, named, spec.get("selector", {}), spec.get("externalName")
    )


def _pod(body: Body) -> Pod | None:
    metadata, status, controller = body["metadata"], body.get("status", {}), _controller(body)
    labels = metadata.get("labels", {})
    if controller.get("kind") == "ReplicaSet" and "pod-template-hash" in labels:
        workload = controller["name"].removesuffix(f"-{labels['pod-template-hash']}")
    elif controller.get("kind") == kinds.STATEFUL_SET.name:
        workload = replica_pods(controller["name"])
    else:
        return None
    ready = condition(body, "Ready")
    containers = [*status.get("initContainerStatuses", ()), *status.get("containerStatuses", ())]
    return Pod(
        *_identity(body, edits=False),
        workload=workload,
        node=body["spec"].get("nodeName"),
        address=status.get("podIP"),
        changed_at=moment(ready.get("lastTransitionTime") or metadata["creationTimestamp"]),
        created_at=moment(metadata["creationTimestamp"]),
        ready_at=moment(ready["lastTransitionTime"]) if ready.get("status") == "True" else None,
        restarts=sum(container["restartCount"] for container in containers),
        leaving="deletionTimestamp" in metadata or status.get("phase") in ("Failed", "Succeeded"),
        obstacle=_obstacle(body, containers),
    )


def _obstacle(pod: Body, containers: list[Body]) -> Problem | None:
    scheduled = condition(pod, "PodScheduled")
    if scheduled.get("reason") == "Unschedulable":
        said = scheduled.get("message", "").partition(" preemption:")[0]
        limits = (c.get("resources", {}).get("limits", {}) for c in pod["spec"]["containers"])
        no_gpu = any(f"Insufficient {r}" in said for limit in limits for r in limit if "/" in r)
        reason = Reason.GPU_UNAVAILABLE if no_gpu else Reason.UNSCHEDULABLE
        region = pod["spec"].get("nodeSelector", {}).get(names.NODE_REGION_LABEL)
        if region and re.match(r"0/(\d+) nodes are available: \1 node\(s\) didn't match", said):
            said += f" Check that some node is labelled {names.NODE_REGION_LABEL}={region}."
        return Problem(reason, f"The scheduler says: {said}")
    ready = condition(pod, "Ready")
    gated = ready.get("reason") == "ReadinessGatesNotReady"
    if (
        ready.get("status") == "False"
        and condition(pod, "ContainersReady").get("status") == "True"
        and not gated
    ):
        return Problem(
            Reason.NODE_LOST, f"Node {pod['spec'].get('nodeName')} has stopped reporting."
        )
    for container in containers:
        waiting = container.get("state", {}).get("waiting", {}).get("reason")
        if waiting and waiting not in _ORDINARY_WAITS:
            name = pod["metadata"]["name"]
            return Problem(
                Reason.POD_FAILING, f"Pod {name} is in {waiting}: describe it to see why."
            )
    return None


def _endpoints(body: Body) -> Endpoints | None:
    service = body["metadata"].get("labels", {}).get("kubernetes.io/service-name")
    listed = body.get("endpoints") or ()
    ready = tuple(
        Endpoint(e.get("targetRef", {}).get("name"), e.get("nodeName"), *e.get("addresses", ())[:1])
        for e in listed
        if _takes_traffic(e.get("conditions") or {})
    )
    ports = {port.get("name", ""): port.get("port") for port in body.get("ports") or ()}
    nodes = frozenset(e["nodeName"] for e in listed if "nodeName" in e)
    ours = _controller(body).get("kind") == kinds.VECTOR_INDEX.name
    family = body.get("addressType", "IPv4")
    identity = _identity(body, edits=ours)
    return Endpoints(*identity, service, ready, ports, nodes, family) if service else None


def _takes_traffic(conditions: Body) -> bool:
    """With publishNotReadyAddresses, `ready` is always true and only the other two are honest."""
    unready = False in (conditions.get("ready"), conditions.get("serving"))
    return not (unready or conditions.get("terminating"))


def _autoscaler(body: Body) -> Autoscaler | None:
    target = body["spec"].get("scaleTargetRef", {})
    if target.get("kind", kinds.DEPLOYMENT.name) != kinds.DEPLOYMENT.name:
        return None
    return Autoscaler(*_identity(body, edits=False), target.get("name", ""))


def _other_writer(body: Body) -> str | None:
    """The last field manager but us to have written to the spec, or to its replicas."""
    entries = (
        e
        for e in body["metadata"].get("managedFields", ())
        if e.get("manager") != names.FIELD_MANAGER
    )
    fields = [(entry.get("fieldsV1", {}).get("f:spec"), entry) for entry in entries]
    ranked = sorted(
        ("f:replicas" in spec, e.get("time", ""), e.get("manager", ""))
        for spec, e in fields
        if spec
    )
    return ranked[-1][2] if ranked else None


def _monitor(body: Body) -> Record:
    """Prometheus chooses monitors by their labels, and editing those makes no new generation."""
    return Record(*_identity(body)[:3], int(body["metadata"]["resourceVersion"]))


def _node(body: Body) -> Node:
    region = body["metadata"].get("labels", {}).get(names.NODE_REGION_LABEL)
    return Node(*_identity(body, edits=False), region)


def read_route(body: Body) -> Route:
    conditions = [
        condition
        for parent in body.get("status", {}).get("parents", ())
        for condition in parent.get("conditions", ())
        if condition.get("observedGeneration") == body["metadata"]["generation"]
        and condition["type"] in ("Accepted", "ResolvedRefs")
    ]
    refusals = (f"{c['reason']}: {c.get('message')}" for c in conditions if c["status"] == "False")
    return Route(
        *_identity(body),
        answered=bool(conditions),
        refusal=next(refusals, None),
        rules=[
            {"name": rule.get("name"), "backendRefs": rule.get("backendRefs", [])}
            for rule in body["spec"].get("rules", ())
        ],
        annotations=body["metadata"].get("annotations", {}),
        other_writer=_other_writer(body),
        version=body["metadata"]["resourceVersion"],
    )


READERS: dict[Kind, Callable[[Body], Record | None]] = {
    kinds.NODE: _node,
    kinds.POD: _pod,
    kinds.ENDPOINT_SLICE: _endpoints,
    kinds.SERVICE: _service,
    kinds.DEPLOYMENT: _deployment,
    kinds.STATEFUL_SET: _deployment,
    kinds.DISRUPTION_BUDGET: lambda body: Record(*_identity(body)),
    kinds.HTTP_ROUTE: read_route,
    kinds.GATEWAY: lambda body: Record(*_identity(body, edits=False)),
    kinds.POD_MONITOR: _monitor,
    kinds.AUTOSCALER: _autoscaler,
    kinds.SCALED_OBJECT: _autoscaler,
    kinds.VECTOR_INDEX: _index,
    kinds.AI_DEPLOYMENT: _resource,
}
