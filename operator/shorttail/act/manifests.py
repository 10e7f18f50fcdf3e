"""The objects that a resource owns. None of its own labels or annotations is copied to them."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from shorttail.act import pods
from shorttail.api import API_VERSION, names
from shorttail.api.aideployment import AIDeploymentSpec, Routing
from shorttail.api.model import ModelSpec
from shorttail.decide.snapshot import Pool
from shorttail.kube import kinds
from shorttail.kube.kinds import Body
from shorttail.observe.records import Deployment

NODE_AND_IMAGE_SECONDS = 600
"""What a rollout is allowed, beyond the startup timeout, before it counts as stuck."""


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
    owner: Owner,
    spec: AIDeploymentSpec,
    pool: Pool,
    replicas: int,
    live: Deployment | None,
    helper_image: str,
) -> Body:
    labels = owner.pool_labels(pool.name)
    annotations = {names.REGION_ANNOTATION: pool.region} if pool.region else {}
    if spec.prewarm.requests:
        # A new operator brings a new helper image, which must not restart every model at once.
        digest = names.digest(json.dumps(pods.template(spec, labels, pool.region, "")))
        if live and live.template == digest and live.helper_image:
            helper_image = live.helper_image
        annotations |= {names.TEMPLATE_ANNOTATION: digest, names.HELPER_ANNOTATION: helper_image}
    # With a surge, an old pod goes only when its successor is ready, so a bad edit serves on.
    surge = int(spec.model.rollout != "ReplaceFirst")
    return {
        "metadata": owner.metadata(pool.name, labels) | {"annotations": annotations},
        "spec": {
            "replicas": replicas,
            "selector": {"matchLabels": labels},
            "strategy": {
                "type": "RollingUpdate",
                "rollingUpdate": {"maxSurge": surge, "maxUnavailable": 1 - surge},
            },
            "progressDeadlineSeconds": pods.startup_seconds(spec.model) + NODE_AND_IMAGE_SECONDS,
            "template": pods.template(spec, labels, pool.region, helper_image),
        },
    }


def disruption_budget(owner: Owner, pool: str) -> Body:
    """One pod at a time, and broken ones at once, so that a node drain always ends."""
    labels = owner.pool_labels(pool)
    spec = {"selector": {"matchLabels": labels}, "maxUnavailable": 1}
    return {
        "metadata": owner.metadata(pool, labels),
        "spec": spec | {"unhealthyPodEvictionPolicy": "AlwaysAllow"},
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
