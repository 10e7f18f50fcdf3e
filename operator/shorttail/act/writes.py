"""The writes that a plan comes to, as data, in the order in which they are safe."""

from collections.abc import Iterator
from dataclasses import dataclass

from shorttail.act import manifests
from shorttail.act.manifests import Backend, Owner
from shorttail.api.aideployment import AIDeploymentSpec
from shorttail.api.durations import seconds
from shorttail.api.settings import Settings
from shorttail.decide.plan import Plan
from shorttail.kube import kinds
from shorttail.kube.kinds import Body, Kind
from shorttail.observe.cluster import View
from shorttail.observe.pools import Layout
from shorttail.observe.records import Deployment, Record


@dataclass(frozen=True, slots=True)
class Apply:
    kind: Kind
    name: str
    body: Body


@dataclass(frozen=True, slots=True)
class Scale:
    name: str
    replicas: int
    kind: Kind = kinds.DEPLOYMENT


@dataclass(frozen=True, slots=True)
class Delete:
    kind: Kind
    name: str
    uid: str


Write = Apply | Scale | Delete


def needed(
    owner: Owner, spec: AIDeploymentSpec, settings: Settings, layout: Layout, plan: Plan, view: View
) -> Iterator[Write]:
    """The route goes first, as it only names what is ready. Deletions go last."""

    def free(kind: Kind, name: str) -> bool:
        """A team's own budget or monitor of the same name does the job, and is left alone."""
        other = view.get(kind, name, Record)
        return other is None or other.owner == owner.uid

    backends = [
        Backend(site.service, site.port, pool.weight)
        for site, pool in zip(layout.sites, plan.pools, strict=True)
        # Some gateways fail the whole route for one empty backend, even at weight 0.
        if site.port
        and pool.weight is not None
        and pool.pool.ready
        and (pool.eligible or pool.weight)
    ]
    if spec.routing and backends:
        yield Apply(kinds.HTTP_ROUTE, owner.name, manifests.route(owner, spec.routing, backends))

    kept = set()
    for site, pool in zip(layout.sites, plan.pools, strict=True):
        name = pool.pool.name
        if pool.pool.managed and pool.pool.in_spec and pool.eligible:
            live = view.get(kinds.DEPLOYMENT, name, Deployment)
            body = manifests.deployment(
                owner, spec, pool.pool, pool.replicas, live, settings.helper_image
            )
            yield Apply(kinds.SERVICE, name, manifests.service(owner, spec.model, name))
            yield Apply(kinds.DEPLOYMENT, name, body)
            if free(kinds.DISRUPTION_BUDGET, name):
                yield Apply(kinds.DISRUPTION_BUDGET, name, manifests.disruption_budget(owner, name))
        elif site.exists and pool.replicas != pool.pool.replicas:
            yield Scale(name, pool.replicas)
        if pool.eligible or pool.pool.replicas:
            kept.add(name)

    monitored = (
        settings.pod_monitors.enabled
        and kinds.POD_MONITOR in view.cluster.served
        and spec.model.image is not None
        and free(kinds.POD_MONITOR, owner.name)
    )
    if monitored:
        interval = seconds(settings.prometheus.scrape_interval)
        body = manifests.pod_monitor(owner, spec.model, settings.pod_monitors.labels, interval)
        yield Apply(kinds.POD_MONITOR, owner.name, body)

    for kind, wanted in (
        (kinds.HTTP_ROUTE, {owner.name} if spec.routing else set()),
        (kinds.POD_MONITOR, {owner.name} if monitored else set()),
        (kinds.DEPLOYMENT, kept),
        (kinds.SERVICE, kept),
        (kinds.DISRUPTION_BUDGET, kept),
    ):
        for record in view.group(kind, owner.uid, Record):
            if record.name not in wanted:
                yield Delete(kind, record.name, record.uid)
