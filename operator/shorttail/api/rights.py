"""What the operator may do in the cluster. The chart's role and `shorttail doctor` follow it."""

from dataclasses import dataclass
from typing import Literal

from shorttail.api import GROUP

_READ = ("list", "watch")
# Server-side apply needs `create` as well as `patch` for an object that does not exist yet.
_OWN = (*_READ, "create", "patch", "delete")


@dataclass(frozen=True)
class Right:
    group: str
    resources: tuple[str, ...]
    verbs: tuple[str, ...]
    purpose: str
    scope: Literal["Watched", "Cluster", "Own"] = "Watched"
    """The namespaces that are watched, the cluster, or the operator's own namespace."""
    helm_value: str | None = None
    """The value that grants it, if it is not always granted."""


EVICTION = Right(
    "", ("pods/eviction",), ("create",), "Replace a bad pod", helm_value="rbac.evictPods"
)
RIGHTS = (
    Right(GROUP, ("aideployments", "vectorindexes"), _READ, "Read what is asked for"),
    Right(GROUP, ("aideployments/status", "vectorindexes/status"), ("patch",), "Report"),
    # A budget for several namespaces is in the operator's own, which need not be watched.
    *(
        right
        for scope in ("Watched", "Own")
        for right in (
            Right(GROUP, ("gpubudgets",), _READ, "Read how GPUs are shared", scope),
            Right(GROUP, ("gpubudgets/status",), ("patch",), "Report who has the GPUs", scope),
        )
    ),
    Right("", ("events",), ("create",), "Record that a GPUBudget is short", "Own"),
    Right("apps", ("deployments",), _OWN, "Run the pools"),
    Right("apps", ("deployments/scale", "statefulsets/scale"), ("patch",), "Size your workloads"),
    Right(
        "leaderworkerset.x-k8s.io",
        ("leaderworkersets/scale",),
        ("get", "patch"),
        "Size your LeaderWorkerSets",
    ),
    Right("apps", ("statefulsets",), _OWN, "Run an index's read replicas"),
    Right("", ("services",), _OWN, "Give each pool, replica and region an address"),
    Right("policy", ("poddisruptionbudgets",), _OWN, "Have node drains take one pod at a time"),
    Right("", ("pods",), _READ, "Join metrics to pools, and time cold starts"),
    EVICTION,
    Right("", ("nodes",), _READ, "Read region labels, and count GPUs", "Cluster"),
    Right(
        "discovery.k8s.io",
        ("endpointslices",),
        _OWN,
        "See what can take traffic, and lead reads to one region of a Service",
    ),
    Right("gateway.networking.k8s.io", ("httproutes",), _OWN, "Move traffic"),
    Right("gateway.networking.k8s.io", ("gateways",), _READ, "Check that a Gateway exists"),
    Right("monitoring.coreos.com", ("podmonitors",), _OWN, "Have the pools scraped"),
    Right("autoscaling", ("horizontalpodautoscalers",), _READ, "Notice another scaler"),
    Right("keda.sh", ("scaledobjects",), _READ, "Notice another scaler"),
    Right(
        "coordination.k8s.io", ("leases",), ("get", "create", "update"), "Have one writer", "Own"
    ),
    Right(
        "", ("events",), ("create", "list"), "Record decisions, and find why a replica has no pod"
    ),
    Right(
        "apiextensions.k8s.io",
        ("customresourcedefinitions",),
        ("get",),
        "Notice CRDs that are older than the operator",
        "Cluster",
    ),
)
