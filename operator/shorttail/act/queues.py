"""What a front door's queue is told of the pods and of the other regions."""

from collections.abc import Mapping, Sequence

from shorttail.act import pods
from shorttail.act.engines import LAUNCHES
from shorttail.act.manifests import Owner
from shorttail.api import names
from shorttail.api.aideployment import AIDeploymentSpec
from shorttail.api.frontdoor import EngineGauge, Pods
from shorttail.api.model import Engine, ModelSpec
from shorttail.kube.kinds import Body
from shorttail.observe.metrics.presets import preset_for
from shorttail.observe.metrics.signals import Signal
from shorttail.observe.pools import Site


def host(owner: Owner, workload: str, cluster_domain: str) -> str:
    """The name is given in full, so that a Service with no pods is told from a failure of DNS."""
    return f"{names.headless_service(workload)}.{owner.namespace}.svc.{cluster_domain}."


def headless_service(owner: Owner, workload: str, selector: Mapping[str, str], port: int) -> Body:
    spec = {"clusterIP": "None", "selector": selector, "ports": [{"name": "tcp", "port": port}]}
    return {"metadata": owner.metadata(names.headless_service(workload), {}), "spec": spec}


def pods_of(
    owner: Owner, spec: AIDeploymentSpec, model: ModelSpec, site: Site, cluster_domain: str
) -> Pods | None:
    """None for a hosted API, and for pods that cannot be addressed."""
    if site.own_pods:
        port = metrics_port = site.own_pods.port
    elif site.pool.managed:
        port = (spec.retrieval and spec.retrieval.port) or pods.port(model)
        metrics_port = pods.port(model)
    else:
        return None
    preset = preset_for(model)
    return Pods(
        host=host(owner, site.pool.name, cluster_domain),
        port=port,
        concurrency=model.capacity_of(site.pool.variant).concurrency,
        vllm=model.engine is Engine.VLLM
        and not (spec.retrieval and spec.retrieval.application == "InPod"),
        metrics_port=LAUNCHES[model.engine].metrics_port or metrics_port,
        running=_gauge(preset.running),
        waiting=_gauge(preset.waiting),
    )


def other_doors(
    spec: AIDeploymentSpec, site: Site, sites: Sequence[Site], *, fallback: bool
) -> dict[str, str] | None:
    """The pools in other regions that a primary pool may overflow to, the preferred first."""
    # Only a route can say which regions have a usable index now.
    if not spec.queue or site.pool.fallback or (spec.retrieval and not spec.routing):
        return None
    priorities = {region.name: region.priority for region in spec.local_regions}
    ranked = sorted(
        sites,
        key=lambda each: (priorities.get(each.pool.region or "", 0), each.pool.variant_priority),
    )
    return {
        each.pool.name: each.entrance.url
        for each in ranked
        if each.entrance and each.service and each is not site and each.pool.fallback == fallback
        if not fallback or each.pool.region != site.pool.region
    } or None


def _gauge(signal: Signal) -> EngineGauge | None:
    if not signal:
        return None
    first = signal.names[0]
    labels = {each.label: each.value for each in first.matchers}
    spellings = [each.name for each in signal.names]
    return EngineGauge(names=spellings, labels=labels, repeated=bool(first.ranks))
