"""From an object as the API server gives it to its Record."""

import json
import logging
import re
from collections.abc import Callable
from dataclasses import replace
from sys import intern

from pydantic import ValidationError

from shorttail.api import names, overrides
from shorttail.api.conditions import Problem, Reason
from shorttail.api.gpubudget import GPUBudgetSpec
from shorttail.api.times import moment
from shorttail.api.vectorindex import VectorIndexStatus
from shorttail.kube import kinds
from shorttail.kube.kinds import Body, Kind, condition
from shorttail.observe.cache import devices, obstacles
from shorttail.observe.cache.records import (
    Autoscaler,
    Deployment,
    Endpoint,
    Endpoints,
    GpuBudget,
    Index,
    Node,
    Pod,
    Record,
    Resource,
    Route,
    Service,
    listing,
    reading,
    replica_pods,
    scaling,
    weighing,
)

_TEMPLATE_LABELS = (
    names.REVISION_LABEL,
    "leaderworkerset.sigs.k8s.io/template-revision-hash",
    "rollouts-pod-template-hash",
    "pod-template-hash",
    "controller-revision-hash",
)

_PORT = re.compile("([-a-z0-9.]+)=(8[0-9]{3})")

log = logging.getLogger(__name__)


def read(kind: Kind, body: Body, earlier: Record | None) -> Record | None:
    """An object that cannot be understood keeps its earlier record or, failing that, its name."""
    try:
        record = READERS[kind](body)
    except Exception as error:
        where = body["metadata"].get("namespace", ""), body["metadata"]["name"]
        log.warning("%s %s/%s cannot be read: %r", kind.name, *where, error)
        return earlier or Record(*_identity(body))
    if isinstance(record, Pod):
        return record.following(earlier if isinstance(earlier, Pod) else None)
    return record


def _controller(body: Body) -> Body:
    return next((o for o in body["metadata"].get("ownerReferences", ()) if o.get("controller")), {})


def _identity(body: Body, *, edits: bool = True) -> tuple[str, str, str | None, int]:
    metadata = body["metadata"]
    revision = metadata.get("generation") or int(metadata["resourceVersion"])
    return metadata["name"], metadata["uid"], _controller(body).get("uid"), revision if edits else 0


def _resource(body: Body) -> Resource:
    deleting = "deletionTimestamp" in body["metadata"]
    given = overrides.meant_for_shorttail(body["metadata"].get("annotations", {}))
    return Resource(
        *_identity(body),
        body.get("spec", {}),
        deleting,
        body["metadata"].get("creationTimestamp", ""),
        given,
        json.dumps(body.get("status", {})),
        _claims(body.get("spec", {})),
    )


def _claims(spec: Body) -> tuple[str, ...]:
    """A spec of another shape claims nothing, and its own status says what is wrong with it."""
    try:
        models = [spec.get(field, {}) for field in ("model", "fallback")]
        claims = {scaling(e["deployment"]) for model in models for e in model.get("existing", ())}
        targets = (e["scaleTargetRef"] for each in models for e in each.get("workloads", ()))
        claims |= {scaling(target["name"], target["kind"]) for target in targets}
        if route := spec.get("routing", {}).get("existing"):
            claims.add(weighing(route["name"], route.get("rule")))
        if index := spec.get("retrieval", {}).get("index"):
            claims.add(reading(index))
    except (AttributeError, KeyError, TypeError):
        return ()
    return tuple(sorted(claims))


def _index(body: Body) -> Index:
    status = VectorIndexStatus.readable(body.get("status", {}))
    return Index(
        *_identity(body),
        spec=body.get("spec", {}),
        deleting="deletionTimestamp" in body["metadata"],
        created=body["metadata"].get("creationTimestamp", ""),
        overrides={},
        status=json.dumps(body.get("status", {})),
        claims=(),
        primary_regions=(status.primary_region or "").split(","),
        usable_in=frozenset(status.regions),
        reads={address.region: address.leads_to for address in status.read_addresses},
        port=next((address.port for address in status.read_addresses), None),
        trouble=next((c.message for c in status.conditions if c.status == "False"), None),
    )


def _gpu_budget(body: Body) -> GpuBudget:
    metadata = body["metadata"]
    try:
        parsed = GPUBudgetSpec.model_validate(body.get("spec"))
    except ValidationError:
        parsed = None
    members = parsed.members if parsed else ()
    listed = {listing(each.namespace or metadata["namespace"], each.name) for each in members}
    return GpuBudget(
        *_identity(body),
        spec=body.get("spec", {}),
        deleting="deletionTimestamp" in metadata,
        created=metadata.get("creationTimestamp", ""),
        overrides={},
        status=json.dumps(body.get("status", {})),
        claims=tuple(sorted(listed)),
        parsed=parsed,
    )


def _deployment(body: Body) -> Deployment:
    failure, controller = None, _controller(body)
    refused, progress = condition(body, "ReplicaFailure"), condition(body, "Progressing")
    if refused.get("status") == "True":
        failure = Problem(Reason.POD_FAILING, f"Pods cannot be created: {refused.get('message')}")
    elif progress.get("reason") == "ProgressDeadlineExceeded":
        failure = Problem(Reason.POD_FAILING, f"The rollout is stuck: {progress.get('message')}")
    annotations, status = body["metadata"].get("annotations", {}), body.get("status", {})
    pod = body["spec"].get("template", {}).get("spec", {})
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
        role=annotations.get(names.TIER_ANNOTATION),
        claims=body["spec"].get("volumeClaimTemplates", []),
        latest_template=annotations.get(names.LATEST_TEMPLATE_ANNOTATION),
        pod_kind=_pod_kind(pod),
        pod_fields=annotations.get(names.REVISION_ANNOTATION),
        previous_revision=annotations.get(names.PREVIOUS_REVISION_ANNOTATION),
        variant=body["metadata"].get("labels", {}).get(names.VARIANT_LABEL),
        ports={
            pool: int(port)
            for pool, port in _PORT.findall(annotations.get(names.PORTS_ANNOTATION, ""))
        },
        one_at_a_time=body["spec"].get("podManagementPolicy") == "OrderedReady",
        rolled_out=status.get("observedGeneration") == body["metadata"].get("generation")
        and status.get("updatedReplicas") == status.get("replicas"),
        devices=devices.of_pod(pod),
        node_selector=tuple(pod.get("nodeSelector", {}).items()),
    )


def read_scale(body: Body) -> Deployment:
    """A Scale leaves out its replicas when there are none."""
    replicas, selector = body["spec"].get("replicas", 0), body.get("status", {}).get("selector")
    return replace(_deployment(body), replicas=replicas, selector=selector, pod_kind=None)


def _pod_kind(pod: Body) -> str:
    """What can change a replica's speed. Its region, its sidecars and its annotations cannot."""
    containers = pod.get("containers", ())
    limits = ((each, each.get("resources", {}).get("limits", ())) for each in containers)
    with_gpus = [each for each, limited in limits if any("/" in name for name in limited)]
    engines = [
        [each.get(field) for field in ("image", "command", "args", "envFrom", "resources")]
        + [v for v in each.get("env", ()) if not v["name"].startswith("SHORTTAIL_")]
        for each in with_gpus or containers
    ]
    nodes = pod.get("nodeSelector", {}) | {names.NODE_REGION_LABEL: None}
    placed = nodes, pod.get("affinity", {}).get("nodeAffinity"), pod.get("resourceClaims")
    return names.digest(json.dumps([engines, placed], sort_keys=True))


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
    elif controller.get("kind") in ("Job", "DaemonSet", "Node") or not labels:
        return None
    else:
        workload = ""
    ready, scheduled = condition(body, "Ready"), condition(body, "PodScheduled")
    states = (each.get("state", {}) for each in status.get("containerStatuses", ()))
    starts = [moment(at) for each in states if (at := each.get("running", {}).get("startedAt"))]
    placed_at = scheduled.get("lastTransitionTime") if scheduled.get("status") == "True" else None
    changed_at = moment(ready.get("lastTransitionTime") or metadata["creationTimestamp"])
    containers = [*status.get("initContainerStatuses", ()), *status.get("containerStatuses", ())]
    finished = status.get("phase") in ("Failed", "Succeeded")
    deadline = metadata.get("deletionTimestamp")
    return Pod(
        *_identity(body, edits=False),
        workload=workload,
        node=body["spec"].get("nodeName"),
        address=status.get("podIP"),
        changed_at=changed_at,
        created_at=moment(metadata["creationTimestamp"]),
        ready_at=changed_at if ready.get("status") == "True" else None,
        restarts=sum(container["restartCount"] for container in containers),
        leaving=bool(deadline) or finished,
        grace_ends_at=moment(deadline) if deadline else None,
        obstacle=obstacles.of_pod(body, containers),
        template=intern(next((labels[key] for key in _TEMPLATE_LABELS if key in labels), "")),
        labels=()
        if names.OWNER_LABEL in labels
        else tuple((intern(k), intern(v)) for k, v in labels.items()),
        scheduled_at=moment(placed_at) if placed_at else None,
        started_at=max(starts) - _init_seconds(status) if starts else None,
        devices=() if finished else devices.of_pod(body["spec"]),
    )


def _init_seconds(status: Body) -> float:
    """An init container usually fetches the weights, which is loading and no part of the pull."""
    ends = (
        each.get("state", {}).get("terminated") for each in status.get("initContainerStatuses", ())
    )
    timed = (end for end in ends if end and end.get("startedAt") and end.get("finishedAt"))
    return sum(moment(end["finishedAt"]) - moment(end["startedAt"]) for end in timed)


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


def _autoscaler(body: Body) -> Autoscaler:
    target = body["spec"].get("scaleTargetRef", {})
    scaled = scaling(target.get("name", ""), target.get("kind", kinds.DEPLOYMENT.name))
    return Autoscaler(*_identity(body, edits=False), scaled)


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
    labels, offered = body["metadata"].get("labels", {}), devices.of_node(body)
    kept = tuple((intern(k), intern(v)) for k, v in labels.items()) if offered else ()
    return Node(*_identity(body, edits=False), labels.get(names.NODE_REGION_LABEL), offered, kept)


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
    kinds.GPU_BUDGET: _gpu_budget,
    kinds.AI_DEPLOYMENT: _resource,
}
