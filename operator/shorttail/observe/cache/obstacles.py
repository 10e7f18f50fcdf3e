"""What keeps a pod from serving, where waiting will not mend it."""

import re

from shorttail.api.conditions import Problem, Reason
from shorttail.api.names import NODE_REGION_LABEL
from shorttail.kube.kinds import Body, condition

_ORDINARY_WAITS = ("ContainerCreating", "PodInitializing")
_REMEDIES_TRIED = re.compile(r"(no new claims to deallocate,?| preemption:).*", re.DOTALL)
"""The scheduler goes on to say what it tried, which only repeats the cause."""


def of_pod(pod: Body, containers: list[Body]) -> Problem | None:
    name, spec = pod["metadata"]["name"], pod["spec"]
    if gates := ", ".join(gate["name"] for gate in spec.get("schedulingGates", ())):
        return Problem(
            Reason.SCHEDULING_GATED,
            f"Pods wait for the scheduling gate {gates}. Ask the controller that removes it, such"
            " as a quota or queueing system, why they are not admitted.",
        )
    scheduled, ready = condition(pod, "PodScheduled"), condition(pod, "Ready")
    if scheduled.get("reason") == "Unschedulable":
        return _unschedulable(spec, scheduled.get("message", ""))
    containers_ready = condition(pod, "ContainersReady").get("status") == "True"
    gated = ready.get("reason") == "ReadinessGatesNotReady"
    if ready.get("status") == "False" and containers_ready and not gated:
        return Problem(Reason.NODE_LOST, f"Node {spec.get('nodeName')} has stopped reporting.")
    for container in containers:
        waiting = container.get("state", {}).get("waiting", {}).get("reason")
        if waiting and waiting not in _ORDINARY_WAITS:
            return Problem(
                Reason.POD_FAILING, f"Pod {name} is in {waiting}: describe it to see why."
            )
    return None


def _unschedulable(spec: Body, message: str) -> Problem:
    said = _REMEDIES_TRIED.sub("", message).rstrip(" ,.") + "."
    limits = (c.get("resources", {}).get("limits", {}) for c in spec["containers"])
    no_gpu = any(f"Insufficient {r}" in said for limit in limits for r in limit if "/" in r)
    region = spec.get("nodeSelector", {}).get(NODE_REGION_LABEL)
    if region and re.match(r"0/(\d+) nodes are available: \1 node\(s\) didn't match", said):
        said += f" Check that some node is labelled {NODE_REGION_LABEL}={region}."
    reason = Reason.GPU_UNAVAILABLE if no_gpu else Reason.UNSCHEDULABLE
    return Problem(reason, f"The scheduler says: {said}")
