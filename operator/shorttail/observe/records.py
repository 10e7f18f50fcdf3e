"""The little that the operator keeps of each object that it watches."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

from shorttail.api import names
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
    def group(self) -> str | None:
        """What it is looked up by, besides its name."""
        return self.owner


@dataclass(frozen=True, slots=True)
class Resource(Record):
    spec: Body
    deleting: bool
    status: Body = field(compare=False)


@dataclass(frozen=True, slots=True)
class Deployment(Record):
    replicas: int
    region: str | None
    failure: Problem | None
    template: str | None
    """A digest of the pod template that the operator last wrote, without the helper's image."""
    helper_image: str | None


@dataclass(frozen=True, slots=True)
class Service(Record):
    ports: tuple[int, ...]


@dataclass(frozen=True, slots=True)
class Pod(Record):
    deployment: str
    created_at: float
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
    def group(self) -> str:
        return self.deployment

    @property
    def ready(self) -> bool:
        return self.ready_at is not None and not self.leaving


@dataclass(frozen=True, slots=True)
class Endpoints(Record):
    service: str
    ready_on: tuple[str | None, ...]
    """The node of each ready endpoint."""

    @property
    def group(self) -> str:
        return self.service


@dataclass(frozen=True, slots=True)
class Node(Record):
    region: str | None


@dataclass(frozen=True, slots=True)
class Route(Record):
    answered: bool
    """A gateway has judged the current generation."""
    refusal: str | None


def condition(body: Body, kind: str) -> Body:
    conditions = body.get("status", {}).get("conditions") or ()
    return next((c for c in conditions if c["type"] == kind), {})


def _controller(body: Body) -> Body:
    return next((o for o in body["metadata"].get("ownerReferences", ()) if o.get("controller")), {})


def _identity(body: Body, *, edits: bool = True) -> tuple[str, str, str | None, int]:
    metadata = body["metadata"]
    revision = metadata.get("generation") or int(metadata["resourceVersion"])
    return metadata["name"], metadata["uid"], _controller(body).get("uid"), revision if edits else 0


def _resource(body: Body) -> Resource:
    deleting = "deletionTimestamp" in body["metadata"]
    return Resource(*_identity(body), body["spec"], deleting, body.get("status", {}))


def _deployment(body: Body) -> Deployment:
    failure = None
    refused, progress = condition(body, "ReplicaFailure"), condition(body, "Progressing")
    if refused.get("status") == "True":
        failure = Problem(Reason.POD_FAILING, f"Pods cannot be created: {refused.get('message')}")
    elif progress.get("reason") == "ProgressDeadlineExceeded":
        failure = Problem(Reason.POD_FAILING, f"The rollout is stuck: {progress.get('message')}")
    annotations = body["metadata"].get("annotations", {})
    return Deployment(
        *_identity(body),
        replicas=body["spec"].get("replicas", 1),
        region=annotations.get(names.REGION_ANNOTATION),
        failure=failure,
        template=annotations.get(names.TEMPLATE_ANNOTATION),
        helper_image=annotations.get(names.HELPER_ANNOTATION),
    )


def _service(body: Body) -> Service:
    return Service(*_identity(body), tuple(p["port"] for p in body["spec"].get("ports", ())))


def _pod(body: Body) -> Pod | None:
    metadata, status, controller = body["metadata"], body.get("status", {}), _controller(body)
    template_hash = metadata.get("labels", {}).get("pod-template-hash")
    if controller.get("kind") != "ReplicaSet" or not template_hash:
        return None
    ready = condition(body, "Ready")
    containers = [*status.get("initContainerStatuses", ()), *status.get("containerStatuses", ())]
    return Pod(
        *_identity(body, edits=False),
        deployment=controller["name"].removesuffix(f"-{template_hash}"),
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
        return Problem(reason, f"The scheduler says: {said}")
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
    ready = (e for e in body.get("endpoints") or () if e.get("conditions", {}).get("ready"))
    nodes = tuple(endpoint.get("nodeName") for endpoint in ready)
    return Endpoints(*_identity(body, edits=False), service, nodes) if service else None


def _node(body: Body) -> Node:
    region = body["metadata"].get("labels", {}).get(names.NODE_REGION_LABEL)
    return Node(*_identity(body, edits=False), region)


def _route(body: Body) -> Route:
    conditions = [
        condition
        for parent in body.get("status", {}).get("parents", ())
        for condition in parent.get("conditions", ())
        if condition.get("observedGeneration") == body["metadata"]["generation"]
        and condition["type"] in ("Accepted", "ResolvedRefs")
    ]
    refusals = (f"{c['reason']}: {c.get('message')}" for c in conditions if c["status"] == "False")
    return Route(*_identity(body), bool(conditions), next(refusals, None))


READERS: dict[Kind, Callable[[Body], Record | None]] = {
    kinds.NODE: _node,
    kinds.POD: _pod,
    kinds.ENDPOINT_SLICE: _endpoints,
    kinds.SERVICE: _service,
    kinds.DEPLOYMENT: _deployment,
    kinds.DISRUPTION_BUDGET: lambda body: Record(*_identity(body)),
    kinds.HTTP_ROUTE: _route,
    kinds.GATEWAY: lambda body: Record(*_identity(body, edits=False)),
    kinds.POD_MONITOR: lambda body: Record(*_identity(body)),
    kinds.VECTOR_INDEX: _resource,
    kinds.AI_DEPLOYMENT: _resource,
}
