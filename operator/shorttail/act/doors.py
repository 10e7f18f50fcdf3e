"""A region's front door. Its configuration is all in its pod template, so it needs no rights."""

import hashlib
import math
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from kubernetes.utils import parse_quantity

from shorttail.act import pods, queues, renderings
from shorttail.act.manifests import Owner
from shorttail.act.renderings import Rules
from shorttail.api import names
from shorttail.api.aideployment import AIDeploymentSpec
from shorttail.api.durations import seconds
from shorttail.api.frontdoor import Behaviour, DoorConfig, FrontDoor, Upstream
from shorttail.api.model import Engine, SecretKey
from shorttail.api.sla import Metric
from shorttail.decide.policy import Objective
from shorttail.kube.kinds import Body
from shorttail.observe.cache.records import Deployment
from shorttail.observe.doors import port_name
from shorttail.observe.pools import Site

_SECRETS, _MODELS = "/run/shorttail/secrets", "/run/shorttail/models"
_OWN_ADDRESS: Body = {"name": "POD_IP", "valueFrom": {"fieldRef": {"fieldPath": "status.podIP"}}}


def configuration(
    owner: Owner,
    spec: AIDeploymentSpec,
    door: FrontDoor,
    name: str,
    sites: Sequence[Site],
    cluster_domain: str,
) -> DoorConfig:
    ways_in = [(site, site.entrance) for site in sites if site.entrance]
    upstreams, fallback, hosted = [], spec.any_fallback, door.hosted_fallback
    for site, way_in in ways_in:
        pool, model = site.pool, fallback if fallback and site.pool.fallback else spec.model
        others = {
            each.pool.name: other.url
            for each, other in ways_in
            if door.hedging and each is not site and not (each.pool.fallback or pool.fallback)
        }
        short = model.engine in (Engine.VLLM, Engine.SGLANG) or (hosted and pool.fallback)
        upstream = Upstream(
            pool=pool.name,
            port=way_in.port,
            url=hosted.url.rstrip("/")
            if hosted and pool.fallback
            else f"http://{site.service}:{pods.port(model) if pool.managed else site.port}",
            model=model.name if pool.fallback else None,
            fallback=pool.fallback,
            hosted=bool(hosted and pool.fallback),
            source=model.source if door.cache else None,
            short_completions=bool(door.max_output_tokens and short) or None,
            hedge_to=others,
            overflow_to=queues.other_doors(spec, site, sites, fallback=False),
            fallback_to=queues.other_doors(spec, site, sites, fallback=True),
            only_pool=sum(not s.pool.fallback for s, _ in ways_in) == 1 if door.queue else None,
            pods=queues.pods_of(owner, spec, model, site, cluster_domain) if door.queue else None,
        )
        upstreams += [upstream] if way_in.door == name else []
    edges = defaultdict(list)
    for each in map(Objective.of, spec.sla.objectives):
        if each.metric not in (Metric.ERROR_RATE, Metric.HISTOGRAM):
            edges[each.metric.value].append(each.threshold)
    return DoorConfig(
        **{field: getattr(door, field) for field in Behaviour.model_fields},
        name=f"{owner.namespace}/{owner.name}",
        model=spec.public_name,
        upstreams=upstreams,
        edges=edges,
        fallback_percent=fallback.max_traffic_percent if fallback else 0,
        drain_seconds=seconds(spec.model.drain or "2m"),
        # No client can know the resource's UID, and it needs no Secret to be kept.
        hedge_key=hashlib.sha256(owner.uid.encode()).hexdigest()
        if door.hedging or door.queue
        else None,
        doors_host=queues.host(owner, name, cluster_domain) if door.queue else None,
    )


def service(owner: Owner, name: str, config: DoorConfig) -> Body:
    # By name, so that a new port leads only to the pods that have it.
    ports = [
        {"name": (n := port_name(u.port)), "port": u.port, "targetPort": n}
        for u in config.upstreams
    ]
    labels = owner.pool_labels(name)
    return {"metadata": owner.metadata(name, labels), "spec": {"selector": labels, "ports": ports}}


def deployment(
    owner: Owner,
    name: str,
    region: str | None,
    door: FrontDoor,
    config: DoorConfig,
    live: Deployment | None,
    helper_image: str,
) -> Body:
    labels = owner.pool_labels(name)

    def render(rules: Rules, image: str) -> Body:
        generated = _template(config, door.image or image, rules, _memory_limit(door))
        return pods.finished(generated, door.pod_template, labels, region, {}, rules)

    template, annotations = renderings.kept(render, live, helper_image)
    annotations[names.PORTS_ANNOTATION] = ",".join(f"{u.pool}={u.port}" for u in config.upstreams)
    return {
        "metadata": owner.metadata(name, labels)
        | {"annotations": annotations | {names.TIER_ANNOTATION: "door"}},
        "spec": {
            "replicas": door.replicas,
            "selector": {"matchLabels": labels},
            "strategy": {
                "type": "RollingUpdate",
                "rollingUpdate": {"maxSurge": "100%", "maxUnavailable": 0},
            },
            "template": template,
        },
    }


def _memory_limit(door: FrontDoor) -> float:
    """In MiB, the lowest that a podTemplate sets for the door's container or for its pod."""
    spec = (door.pod_template or {}).get("spec")
    containers = spec.get("containers") if isinstance(spec, dict) else None
    listed = containers if isinstance(containers, list) else []
    limits = [math.inf]
    for each in (spec, *(c for c in listed if isinstance(c, dict) and c.get("name") == "door")):
        match each:
            case {"resources": {"limits": {"memory": str() | int() | float() as quantity}}}:
                # What is no quantity is left for the API server to refuse.
                with suppress(ValueError, ArithmeticError):
                    limits.append(max(0, int(parse_quantity(quantity)) >> 20))
    return min(limits)


def _template(config: DoorConfig, image: str, rules: Rules, limit: float = math.inf) -> Body:
    cache = config.cache
    keys = {
        "hosted": config.hosted_fallback and config.hosted_fallback.api_key,
        "valkey": cache and cache.valkey and cache.valkey.password,
        "warm": cache and cache.warm and cache.warm.api_key,
    }
    secrets = [
        {"secret": {"name": key.name, "items": [{"key": key.key, "path": path}]}}
        for path, key in keys.items()
        if isinstance(key, SecretKey)
    ]
    embeds = bool((cache and cache.semantic) or (config.easy and config.easy.examples))
    mebibytes = 128 + 256 * embeds + (cache.memory_mebibytes if cache else 0)
    later: dict[str, Any] | None = None
    if rules is Rules.FIRST:
        later = {"upstreams": {"__all__": {"short_completions"}}, "hedge_key": True}
    else:
        # The API server refuses a request that is above its limit.
        mebibytes = int(min(mebibytes + config.buffered_mebibytes, limit))
    text = config.model_dump_json(by_alias=True, exclude_none=True, exclude=later)
    container = {
        "name": "door",
        "image": image,
        "command": ["python3", "-m", "shorttail.frontdoor"],
        # The kubelet would read $(NAME) in a question as a variable.
        "args": [text.replace("$", "$$"), _SECRETS],
        "env": [{"name": "HF_HOME", "value": _MODELS}] + [_OWN_ADDRESS] * bool(config.queue),
        "ports": [
            *({"name": port_name(u.port), "containerPort": u.port} for u in config.upstreams),
            {"name": "metrics", "containerPort": config.metrics_port},
        ],
        "readinessProbe": {"tcpSocket": {"port": "metrics"}, "periodSeconds": 2},
        "lifecycle": {"preStop": {"sleep": {"seconds": pods.ENDPOINT_REMOVAL_SECONDS}}},
        "resources": {"requests": {"cpu": "250m", "memory": f"{mebibytes}Mi"}},
        "securityContext": pods.RESTRICTED,
        "volumeMounts": [
            {"name": "secrets", "mountPath": _SECRETS},
            {"name": "models", "mountPath": _MODELS},
        ],
    }
    annotations = {"prometheus.io/scrape": "true", "prometheus.io/port": str(config.metrics_port)}
    return {
        "metadata": {"annotations": annotations},
        "spec": {
            "containers": [container],
            "enableServiceLinks": False,
            "automountServiceAccountToken": False,
            "terminationGracePeriodSeconds": 2 * pods.ENDPOINT_REMOVAL_SECONDS
            + math.ceil(config.drain_seconds),
            "volumes": [
                {"name": "secrets"}
                | ({"projected": {"sources": secrets}} if secrets else {"emptyDir": {}}),
                {"name": "models", "emptyDir": {}},
            ],
        },
    }
