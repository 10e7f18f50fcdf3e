"""A resource's pools as the cluster shows them, before any metric is read."""

from dataclasses import dataclass, replace

from shorttail.api import names
from shorttail.api.aideployment import AIDeploymentSpec, Region
from shorttail.api.conditions import Problem, Reason
from shorttail.decide.policy import Policy
from shorttail.decide.snapshot import Pool, Start
from shorttail.kube import kinds
from shorttail.kube.kinds import Kind
from shorttail.observe import retrieval, services
from shorttail.observe.cluster import Key, View
from shorttail.observe.records import Deployment, Pod, Record, Resource, Service

# A longer start is an outage, such as a wait for quota, and no guide to the next one.
_LONGEST_START_SECONDS = 3600


@dataclass(frozen=True, slots=True)
class Site:
    """A pool, and the objects behind it."""

    pool: Pool
    service: str
    port: int | None
    """None until a managed pool's Service exists."""
    pods: tuple[Pod, ...]
    exists: bool
    missing: Problem | None = None


@dataclass(frozen=True, slots=True)
class Layout:
    sites: tuple[Site, ...]
    blocker: Problem | None
    """Why the spec cannot be carried out at all."""
    missing: Problem | None
    """An object that the spec names and the cluster lacks."""
    index: retrieval.Source | Problem | None


def survey(resource: Resource, spec: AIDeploymentSpec, policy: Policy, view: View) -> Layout:
    regions = {region.name: region for region in spec.regions or ()}
    sites = []
    if spec.model.existing:
        for entry in spec.model.existing:
            pool = Pool(
                entry.deployment, entry.region, min_replicas=min(1, spec.model.replicas.min)
            )
            if entry.region in regions:
                pool = _pool(entry.deployment, regions[entry.region])
            sites.append(_site(replace(pool, managed=False), entry.service, entry.port, view))
    else:
        pools = [_pool(names.pool_name(resource.name, n), r) for n, r in regions.items()]
        for pool in pools or [Pool(names.pool_name(resource.name, None))]:
            sites.append(_site(pool, pool.name, None, view))
    blocker = _blocker(resource, spec, sites, view)

    wanted = {site.pool.name for site in sites}
    for old in view.group(kinds.DEPLOYMENT, resource.uid, Deployment):
        if old.name not in wanted:
            sites.append(_site(Pool(old.name, old.region, in_spec=False), old.name, None, view))

    if index := retrieval.find(spec, view):
        sites = [
            replace(site, pool=retrieval.placed(site.pool, spec, policy, index))
            if site.pool.in_spec
            else site
            for site in sites
        ]
    absent = (*(site.missing for site in sites), _missing_gateway(spec, view))
    missing = next(filter(None, absent), None)
    return Layout(tuple(sites), blocker, missing, index)


def _pool(name: str, region: Region) -> Pool:
    pool = Pool(name, region.name, region.priority, region.min_replicas)
    return replace(pool, max_replicas=region.max_replicas or pool.max_replicas)


def _site(pool: Pool, service_name: str, port: int | None, view: View) -> Site:
    deployment = view.get(kinds.DEPLOYMENT, pool.name, Deployment)
    pods = view.group(kinds.POD, pool.name, Pod)
    ready = sum(pod.ready for pod in pods)
    missing = services.problem(view, service_name, port)
    endpoints = 0 if missing else len(services.ready_endpoints(view, service_name))
    if pool.managed:
        service = view.get(kinds.SERVICE, service_name, Service)
        port, missing = next(iter(service.ports), None) if service else None, None
    elif deployment is None:
        missing = Problem(
            Reason.DEPLOYMENT_NOT_FOUND,
            f"There is no Deployment {pool.name} in this namespace."
            " Create it, or correct the name.",
        )

    present = [pod for pod in pods if not pod.leaving]
    obstacle = next(filter(None, (pod.obstacle for pod in present)), None)
    surging = deployment is not None and len(present) > ready >= deployment.replicas > 0
    if obstacle and obstacle.reason is Reason.GPU_UNAVAILABLE and surging:
        obstacle = Problem(
            Reason.ROLLOUT_BLOCKED,
            "The new pod needs a GPU that an old one holds. Free one, or set spec.model.rollout to"
            f" ReplaceFirst, which is downtime for a pool of one. {obstacle.message}",
        )
    starts = (
        Start(pod.first_ready_at, pod.first_ready_at - pod.created_at, pod.witnessed)
        for pod in pods
        if pod.first_ready_at is not None and not pod.restarts
    )
    observed = replace(
        pool,
        replicas=deployment.replicas if deployment else 0,
        ready=min(ready, endpoints),
        obstacle=missing or obstacle or (deployment.failure if deployment else None),
        starts=tuple(start for start in starts if start.seconds <= _LONGEST_START_SECONDS),
    )
    return Site(observed, service_name, port, tuple(pods), deployment is not None, missing)


def _blocker(
    resource: Resource, spec: AIDeploymentSpec, sites: list[Site], view: View
) -> Problem | None:
    claimed: list[tuple[Kind, str]] = [
        (kind, site.pool.name)
        for site in sites
        for kind in (kinds.DEPLOYMENT, kinds.SERVICE)
        if site.pool.managed
    ]
    if spec.routing:
        if kinds.HTTP_ROUTE not in view.cluster.served:
            return Problem(
                Reason.GATEWAY_API_MISSING,
                "spec.routing needs Gateway API, and this cluster has no HTTPRoute kind."
                " Install its CRDs and a gateway, or remove spec.routing.",
            )
        claimed.append((kinds.HTTP_ROUTE, resource.name))
    return name_taken(resource, claimed, view)


def name_taken(resource: Resource, claimed: list[tuple[Kind, str]], view: View) -> Problem | None:
    for kind, name in claimed:
        if (other := view.get(kind, name, Record)) and other.owner != resource.uid:
            return Problem(
                Reason.NAME_TAKEN,
                f"{kind.name} {name} exists and does not belong to this resource."
                " Delete it, or give this resource another name.",
            )
    return None


def _missing_gateway(spec: AIDeploymentSpec, view: View) -> Problem | None:
    for parent in spec.routing.parent_refs if spec.routing else ():
        key = Key(kinds.GATEWAY, parent.namespace or view.reader.namespace, parent.name)
        if view.cluster.get(key, view.reader) is None:
            return Problem(
                Reason.GATEWAY_NOT_FOUND,
                f"There is no Gateway {key.name} in namespace {key.namespace}."
                " Create it, or correct spec.routing.parentRefs.",
            )
    return None
