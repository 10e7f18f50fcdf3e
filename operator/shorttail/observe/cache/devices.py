"""The extended resources, such as GPUs, that a pod asks for and a node offers."""

from collections import Counter
from sys import intern

from kubernetes.utils import parse_quantity

from shorttail.kube.kinds import Body, condition
from shorttail.observe.cache.records import Devices


def of_pod(spec: Body) -> Devices:
    """Kubernetes requires a limit for an extended resource, and its request to be the same."""
    total: Counter[str] = Counter()
    for container in spec.get("containers", ()):
        total.update(dict(_extended(container.get("resources", {}).get("limits", {}))))
    return tuple(total.items())


def of_node(node: Body) -> Devices:
    cordoned = node.get("spec", {}).get("unschedulable")
    if cordoned or condition(node, "Ready").get("status") != "True":
        return ()
    return _extended(node["status"].get("allocatable", {}))


def _extended(amounts: Body) -> Devices:
    return tuple(
        (intern(name), int(parse_quantity(n))) for name, n in amounts.items() if "/" in name
    )
