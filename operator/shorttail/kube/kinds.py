"""The kinds that Shorttail touches, and where the API serves them."""

from dataclasses import dataclass
from functools import cache
from typing import Any

from shorttail.api import GROUP, VERSION

Body = dict[str, Any]


@dataclass(frozen=True, eq=False)
class Kind:
    group: str
    version: str
    plural: str
    name: str
    namespaced: bool = True

    @property
    def api_version(self) -> str:
        return f"{self.group}/{self.version}" if self.group else self.version

    def path(self, namespace: str | None = None, *rest: str) -> str:
        scope = ["namespaces", namespace] if namespace else []
        root = "/apis" if self.group else "/api"
        return "/".join([root, self.api_version, *scope, self.plural, *rest])


AI_DEPLOYMENT = Kind(GROUP, VERSION, "aideployments", "AIDeployment")
VECTOR_INDEX = Kind(GROUP, VERSION, "vectorindexes", "VectorIndex")
GPU_BUDGET = Kind(GROUP, VERSION, "gpubudgets", "GPUBudget")
DEPLOYMENT = Kind("apps", "v1", "deployments", "Deployment")
STATEFUL_SET = Kind("apps", "v1", "statefulsets", "StatefulSet")
SERVICE = Kind("", "v1", "services", "Service")
POD = Kind("", "v1", "pods", "Pod")
NODE = Kind("", "v1", "nodes", "Node", namespaced=False)
EVENT = Kind("", "v1", "events", "Event")
DISRUPTION_BUDGET = Kind("policy", "v1", "poddisruptionbudgets", "PodDisruptionBudget")
ENDPOINT_SLICE = Kind("discovery.k8s.io", "v1", "endpointslices", "EndpointSlice")
HTTP_ROUTE = Kind("gateway.networking.k8s.io", "v1", "httproutes", "HTTPRoute")
GATEWAY = Kind("gateway.networking.k8s.io", "v1", "gateways", "Gateway")
POD_MONITOR = Kind("monitoring.coreos.com", "v1", "podmonitors", "PodMonitor")
AUTOSCALER = Kind("autoscaling", "v2", "horizontalpodautoscalers", "HorizontalPodAutoscaler")
SCALED_OBJECT = Kind("keda.sh", "v1alpha1", "scaledobjects", "ScaledObject")
LEASE = Kind("coordination.k8s.io", "v1", "leases", "Lease")
CRD = Kind("apiextensions.k8s.io", "v1", "customresourcedefinitions", "CustomResourceDefinition")


@cache
def discovered(api_version: str, plural: str, name: str) -> Kind:
    """Kinds are told apart by identity, so each is made once."""
    group, _, version = api_version.rpartition("/")
    return Kind(group, version, plural, name)


def condition(body: Body, kind: str) -> Body:
    conditions = body.get("status", {}).get("conditions") or ()
    return next((c for c in conditions if c["type"] == kind), {})
