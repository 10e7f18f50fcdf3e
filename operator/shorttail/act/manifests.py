"""The objects that a resource owns. None of its own labels or annotations is copied to them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from shorttail.act import pods
from shorttail.api import API_VERSION, names
from shorttail.api.aideployment import Routing
from shorttail.api.model import ModelSpec
from shorttail.kube import kinds
from shorttail.kube.kinds import Body


@dataclass(frozen=True, slots=True)
class Owner:
    namespace: str
    name: str
    uid: str

    @property
    def labels(self) -> dict[str, str]:
        return {names.OWNER_LABEL: names.owner_label(self.name)}

    def pool_labels(self, pool: str) -> dict[str, str]:
        return self.labels | {names.POOL_LABEL: pool}

    def metadata(self, name: str, labels: Mapping[str, str]) -> Body:
        reference = {
            "apiVersion": API_VERSION,
            "kind": kinds.AI_DEPLOYMENT.name,
            "name": self.name,
            "uid": self.uid,
            "controller": True,
        }
        return {
            "name": name,
            "namespace": self.namespace,
            "labels": {**labels, **self.labels, "app.kubernetes.io/managed-by": "shorttail"},
            "ownerReferences": [reference],
        }


@dataclass(frozen=True, slots=True)
class Backend:
    service: str
    port: int
    weight: int


def deployment(
    owner: Owner, model: ModelSpec, pool: str, region: str | None, replicas: int
) -> Body:
    labels = owner.pool_labels(pool)
    annotations = {"annotations": {names.REGION_ANNOTATION: region}} if region else {}
    return {
        "metadata": owner.metadata(pool, labels) | annotations,
        "spec": {
            "replicas": replicas,
            "selector": {"matchLabels": labels},
            # An old pod goes only when its successor is ready, so a bad edit serves on.
            "strategy": {
                "type": "RollingUpdate",
                "rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0},
            },
            "progressDeadlineSeconds": pods.STARTUP_SECONDS + 600,
            "template": pods.template(model, labels, region),
        },
    }


def service(owner: Owner, model: ModelSpec, pool: str) -> Body:
    labels = owner.pool_labels(pool)
    port = {"name": "http", "port": pods.port(model), "targetPort": "http"}
    return {"metadata": owner.metadata(pool, labels), "spec": {"selector": labels, "ports": [port]}}


def route(owner: Owner, routing: Routing, backends: Sequence[Backend]) -> Body:
    """Every default is written out, so that what is stored is what was sent."""
    gateway = {"group": kinds.GATEWAY.group, "kind": kinds.GATEWAY.name}
    rule = {
        "matches": [{"path": {"type": "PathPrefix", "value": "/"}}],
        # Some gateways cut a response after 15 s by default, and a stream is one response.
        "timeouts": {"request": "1h"},
        "backendRefs": [
            {"group": "", "kind": "Service", "name": b.service, "port": b.port, "weight": b.weight}
            for b in backends
        ],
    }
    spec: Body = {
        "parentRefs": [gateway | p.to_json() for p in routing.parent_refs],
        "rules": [rule],
    }
    if routing.hostnames:
        spec["hostnames"] = routing.hostnames
    return {"metadata": owner.metadata(owner.name, {}), "spec": spec}


def pod_monitor(owner: Owner, model: ModelSpec, labels: Mapping[str, str], interval: float) -> Body:
    endpoint = {"port": pods.metrics_port_name(model), "interval": f"{round(interval * 1000)}ms"}
    return {
        "metadata": owner.metadata(owner.name, labels),
        "spec": {"selector": {"matchLabels": owner.labels}, "podMetricsEndpoints": [endpoint]},
    }
