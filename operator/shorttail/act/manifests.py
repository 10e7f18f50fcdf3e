"""The objects that a resource owns. None of its own labels or annotations is copied to them."""

import contextlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from pydantic import ValidationError

from shorttail.act import pods, renderings
from shorttail.act.merging import overlay
from shorttail.api import API_VERSION, names
from shorttail.api.aideployment import AIDeploymentSpec
from shorttail.api.durations import seconds
from shorttail.api.revisions import LONGEST_TEXT, Revision
from shorttail.api.settings import Settings
from shorttail.decide.inputs import Pool
from shorttail.kube import kinds
from shorttail.kube.kinds import Body, Kind
from shorttail.observe.cache.records import Deployment
from shorttail.observe.retrieval import IndexView

NODE_AND_IMAGE_SECONDS = 600
"""What a rollout is allowed, beyond the startup timeout, before it counts as stuck."""


@dataclass(frozen=True, slots=True)
class Owner:
    namespace: str
    name: str
    uid: str
    kind: Kind = kinds.AI_DEPLOYMENT

    @property
    def labels(self) -> dict[str, str]:
        return {names.OWNER_LABEL: names.owner_label(self.name)}

    def pool_labels(self, pool: str) -> dict[str, str]:
        return self.labels | {names.POOL_LABEL: pool}

    def pod_labels(self, pool: Pool) -> dict[str, str]:
        """A region's variants have the pool label that it has without them, and so its Service."""
        if pool.variant and pool.entry:
            return self.pool_labels(pool.entry) | {names.VARIANT_LABEL: pool.variant}
        return self.pool_labels(pool.name)

    def metadata(self, name: str, labels: Mapping[str, str]) -> Body:
        reference = {
            "apiVersion": API_VERSION,
            "kind": self.kind.name,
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


def index_link(
    spec: AIDeploymentSpec, region: str | None, source: IndexView | None, live: Deployment | None
) -> pods.IndexLink | None:
    """It stays as it was for as long as it works: a copy that comes or goes restarts no model."""
    if not (spec.retrieval and region):
        return None
    host, port = names.read_service(spec.retrieval.index, region), source and source.index.port
    link = None
    with contextlib.suppress(ValidationError):
        link = pods.IndexLink.model_validate_json((live and live.index_link) or "")
    if not (source and port) or (link and (link.host, link.port) == (host, port)):
        return link
    return pods.IndexLink(host=host, port=port, near=source.selectors(region))


def deployment(
    owner: Owner,
    spec: AIDeploymentSpec,
    pool: Pool,
    replicas: int,
    live: Deployment | None,
    helper_image: str,
    link: pods.IndexLink | None = None,
) -> Body:
    labels = owner.pod_labels(pool)
    annotations = {names.REGION_ANNOTATION: pool.region} if pool.region else {}
    if pool.fallback:
        annotations[names.TIER_ANNOTATION] = "fallback"
    elif len(text := Revision.of(spec).text) <= LONGEST_TEXT:
        annotations[names.REVISION_ANNOTATION] = text
        if live and live.pod_fields:
            changed = live.pod_fields != text
            if previous := names.digest(live.pod_fields) if changed else live.previous_revision:
                annotations[names.PREVIOUS_REVISION_ANNOTATION] = previous
    if link:
        annotations[names.INDEX_ANNOTATION] = link.model_dump_json()
    template, rendering = renderings.kept(
        partial(pods.template, pods.for_variant(spec, pool.variant), labels, pool.region, link),
        live,
        helper_image,
    )
    annotations |= rendering
    if not spec.prewarm.requests:
        del annotations[names.HELPER_ANNOTATION]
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
            # Gateways must have heard of a new pod before they hear that an old one is going.
            "minReadySeconds": pods.ENDPOINT_REMOVAL_SECONDS,
            "progressDeadlineSeconds": pods.startup_seconds(spec.model) + NODE_AND_IMAGE_SECONDS,
            "template": template,
        },
    }


def trial(
    owner: Owner, spec: AIDeploymentSpec, pool: Pool, helper_image: str, link: pods.IndexLink | None
) -> Body:
    """One pod of a new revision. It has the pool's labels, so the pool's Services lead to it."""
    body = deployment(owner, spec, pool, 1, None, helper_image, link)
    marked = {names.TRIAL_LABEL: "true"}
    changes = {
        "metadata": {
            "name": names.trial_name(pool.name),
            "labels": marked,
            "annotations": {names.TIER_ANNOTATION: "trial"},
        },
        "spec": {
            "selector": {"matchLabels": marked},
            # A second edit must not need a second spare GPU.
            "strategy": {"rollingUpdate": {"maxSurge": 0, "maxUnavailable": 1}},
            "template": {
                "metadata": {"labels": marked | {names.REVISION_LABEL: Revision.of(spec).name}}
            },
        },
    }
    merged: Body = overlay(body, changes, renderings.LATEST)
    return merged


def disruption_budget(owner: Owner, pool: Pool, surge: int = 0) -> Body:
    """One pod at a time, and broken ones at once, so that a node drain always ends.

    A replica that was added to replace a bad pod counts as missing while it loads, so it is allowed
    for. As many pods must stay as before.
    """
    labels = owner.pod_labels(pool)
    # A trial pod that is loading would use up the budget, and no pod can be evicted under two.
    others = [key for key in (names.TRIAL_LABEL, names.VARIANT_LABEL) if key not in labels]
    not_those = [{"key": key, "operator": "DoesNotExist"} for key in others]
    selector = {"matchLabels": labels, "matchExpressions": not_those}
    spec = {"selector": selector, "maxUnavailable": 1 + surge}
    return {
        "metadata": owner.metadata(pool.name, labels),
        "spec": spec | {"unhealthyPodEvictionPolicy": "AlwaysAllow"},
    }


def service(
    owner: Owner, spec: AIDeploymentSpec, pool: Pool, in_use: Mapping[int, str] | None = None
) -> Body:
    """`in_use` names the ports that traffic may be using, which all lead to the same pods.

    They keep their names, as a renamed port has no endpoints for a moment.
    """
    labels, number, kept = owner.pod_labels(pool), pods.port(spec.model), dict(in_use or {})
    target = (spec.retrieval and spec.retrieval.port) or "http"
    named = {number: f"http-{number}" if "http" in kept.values() else "http"} | kept
    ports = [{"name": name, "port": port, "targetPort": target} for port, name in named.items()]
    return {
        "metadata": owner.metadata(pool.name, labels),
        "spec": {"selector": labels, "ports": ports},
    }


def pod_monitor(
    owner: Owner, name: str, pods_with: str, ports: Sequence[str], settings: Settings
) -> Body:
    """For the owner's pods that have the label `pods_with`."""
    interval = f"{round(seconds(settings.prometheus.scrape_interval) * 1000)}ms"
    selector = {
        "matchLabels": owner.labels,
        "matchExpressions": [{"key": pods_with, "operator": "Exists"}],
    }
    endpoints = [{"port": port, "interval": interval} for port in dict.fromkeys(ports)]
    return {
        "metadata": owner.metadata(name, settings.pod_monitors.labels),
        "spec": {"selector": selector, "podMetricsEndpoints": endpoints},
    }
