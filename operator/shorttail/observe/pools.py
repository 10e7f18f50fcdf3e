"""A resource's pools as the cluster shows them, before any metric is read."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

from shorttail.api import names
from shorttail.api.aideployment import AIDeploymentSpec
from shorttail.api.conditions import Problem, Reason
from shorttail.api.model import ModelSpec, ScaleTarget
from shorttail.api.routing import BackendRef
from shorttail.api.status import AIDeploymentStatus
from shorttail.decide.inputs import Pool, Start
from shorttail.decide.policy import Policy
from shorttail.kube import kinds
from shorttail.kube.kinds import Body, Kind
from shorttail.observe import (
    conflicts,
    doors,
    gpus,
    retrieval,
    revisions,
    routes,
    services,
    wanted,
    workloads,
)
from shorttail.observe.cache.cluster import View
from shorttail.observe.cache.records import Deployment, Pod, Resource, Service, replica_pods
from shorttail.observe.wanted import Wanted
from shorttail.observe.workloads import Lookups

# A longer start is an outage, such as a wait for quota, and no guide to the next one.
_LONGEST_START_SECONDS = 3600
# A node autoscaler delivers sooner. A longer wait is for GPUs that could not be had at all.
_LONGEST_NODE_WAIT_SECONDS = 900
_NO_NODE = (Reason.GPU_UNAVAILABLE, Reason.UNSCHEDULABLE)


@dataclass(frozen=True, slots=True)
class Site:
    """A pool, and the objects behind it."""

    pool: Pool
    service: str | None
    port: int | None
    """None until a managed pool's Service exists."""
    pods: tuple[Pod, ...]
    exists: bool
    missing: Problem | None = None
    backend_ref: BackendRef | None = None
    conflict: Problem | None = None
    """Something else scales it."""
    entrance: doors.Entrance | None = None
    own_pods: doors.PodSelection | None = None
    """How a queue reaches the pods of an existing pool."""
    target: ScaleTarget | None = None
    """None for a hosted API."""
    kind: Kind = kinds.DEPLOYMENT
    one_at_a_time: bool = False
    gpu_use: gpus.GpuUse | None = None

    @property
    def behind_door(self) -> bool:
        return bool(self.entrance and self.entrance.open_since)

    @property
    def backend(self) -> Body:
        """As a route names it. While its front door is down, requests go round that."""
        service = {"group": "", "kind": "Service", "name": self.service, "port": self.port}
        if self.entrance and self.behind_door:
            return service | {"name": self.entrance.door, "port": self.entrance.port}
        return self.backend_ref.to_json() if self.backend_ref else service


@dataclass(frozen=True, slots=True)
class Layout:
    sites: tuple[Site, ...]
    fallback_sites: tuple[Site, ...]
    blocker: Problem | None
    """Why the spec cannot be carried out at all."""
    references: Mapping[str, Problem | None]
    """A digest for each existing pool and for the route, with what the cluster lacks for it."""
    index: retrieval.IndexView | Problem | None
    route_conflict: Problem | None

    @property
    def all_sites(self) -> tuple[Site, ...]:
        return self.sites + self.fallback_sites

    @property
    def missing(self) -> Problem | None:
        """An object that the spec names and the cluster lacks."""
        return next(filter(None, self.references.values()), None)

    def mistake(self, previous: AIDeploymentStatus, generation: int) -> Problem | None:
        """What an edit names for the first time, and is missing. Anything else is an outage."""
        if previous.applied_generation == generation:
            return None
        known = previous.applied_references or ()
        return next((p for name, p in self.references.items() if p and name not in known), None)


def survey(
    resource: Resource,
    spec: AIDeploymentSpec,
    fallback_spec: AIDeploymentSpec | None,
    policy: Policy,
    view: View,
    lookups: Lookups | None = None,
) -> Layout:
    index = retrieval.find(spec, view)

    def sites_of(own: AIDeploymentSpec, *, fallback: bool) -> tuple[Site, ...]:
        listed = _wanted(resource, own, view, fallback=fallback)
        return tuple(placed(_site(each, own.model, lookups or {}, view)) for each in listed)

    def placed(site: Site) -> Site:
        if site.target and (conflict := conflicts.find(resource, site.pool, site.target, view)):
            site = replace(site, conflict=conflict, pool=replace(site.pool, contested=True))
        if spec.queue and not site.pool.managed and site.service and site.port:
            behind = doors.pods_behind(site.pool.name, site.service, site.port, view)
            site = replace(site, own_pods=behind)
        if index is None or not site.pool.in_spec:
            return site
        return replace(site, pool=retrieval.placed(site.pool, spec, policy, index))

    sites = sites_of(spec, fallback=False)
    fallback = sites_of(fallback_spec, fallback=True) if fallback_spec else ()
    if spec.front_door:
        fallback += tuple(_hosted(resource, sites) if spec.front_door.hosted_fallback else ())
        renamed = fallback_spec is not None and fallback_spec.public_name != spec.public_name
        sites = _with_doors(resource, sites, view, only_way_in=False, routed=bool(spec.routing))
        fallback = _with_doors(resource, fallback, view, only_way_in=renamed, routed=True)
    in_spec = [site for site in sites + fallback if site.pool.in_spec]
    blocker = _blocker(resource, spec, in_spec, view)
    theirs = spec.routing.existing if spec.routing else None
    conflict = conflicts.on_route(resource, theirs, view) if theirs else None
    return Layout(sites, fallback, blocker, _references(spec, in_spec, view), index, conflict)


def _references(spec: AIDeploymentSpec, sites: list[Site], view: View) -> dict[str, Problem | None]:
    named = {
        f"{_reference(site)} {site.service} {site.port}": site.missing
        for site in sites
        if not site.pool.managed
    }
    if routing := spec.routing:
        route = routing.model_dump_json(include={"existing", "parent_refs"}, exclude_defaults=True)
        # Only a team's own route has to list the backends already.
        backends = [site.backend for site in sites] if routing.existing else []
        # A managed pool's port is left out, as it is not known until its Service exists.
        listed = [[b.get(key) for key in ("group", "kind", "namespace", "name")] for b in backends]
        ports = [site.backend.get("port") for site in sites if backends and not site.pool.managed]
        named[f"{route} {listed} {ports}"] = routes.missing(spec, backends, view)
    return {names.digest(reference): problem for reference, problem in named.items()}


def _reference(site: Site) -> str:
    """Stored statuses have digests of this, so a Deployment goes by its name alone."""
    target = site.target or workloads.deployment(site.pool.name)
    plain = target.kind == kinds.DEPLOYMENT.name
    return target.name if plain else f"{target.api_version} {target.kind} {target.name}"


def name_taken(resource: Resource, claimed: list[tuple[Kind, str]], view: View) -> Problem | None:
    for kind, name in claimed:
        if view.taken(kind, name, resource.uid):
            return Problem(
                Reason.NAME_TAKEN,
                f"{kind.name} {name} exists and does not belong to this resource."
                " Delete it, or give this resource another name.",
            )
    return None


def _wanted(
    resource: Resource, spec: AIDeploymentSpec, view: View, *, fallback: bool
) -> list[Wanted]:
    """The pools in the spec, and those that the resource made earlier and still has."""
    prefix = names.fallback_owner(resource.name) if fallback else resource.name
    listed = wanted.pools(prefix, spec, fallback=fallback)
    in_spec = {each.pool.name for each in listed}
    for old in view.group(kinds.DEPLOYMENT, resource.uid, Deployment):
        if old.name not in in_spec and old.role == ("fallback" if fallback else None):
            entry = names.pool_name(prefix, old.region)
            pool = Pool(old.name, old.region, variant=old.variant, entry=entry, in_spec=False)
            listed.append(Wanted.managed(pool))
    return [replace(each, pool=replace(each.pool, fallback=fallback)) for each in listed]


def _hosted(resource: Resource, primary: tuple[Site, ...]) -> Iterator[Site]:
    """One pool at each front door, with nothing to scale."""
    for region, near in {s.pool.region: s.pool for s in primary if s.pool.in_spec}.items():
        name = names.pool_name(f"{resource.name}-hosted", region)
        pool = Pool(
            name, region, near.priority, 1, 1, managed=False, fallback=True, replicas=1, ready=1
        )
        yield Site(replace(pool, has_index=near.has_index), None, None, (), exists=False)


def _with_doors(
    resource: Resource, sites: tuple[Site, ...], view: View, *, only_way_in: bool, routed: bool
) -> tuple[Site, ...]:
    group = [site.pool for site in sites if site.pool.in_spec]
    if not routed:
        # Clients call the first port. A pool that variants are taking over from keeps it meanwhile.
        entries = {pool.entry for pool in group if pool.variant and pool.managed}
        group = [s.pool for s in sites if not s.pool.in_spec and s.pool.entry in entries] + group

    def with_door(site: Site) -> Site:
        site = replace(
            site, entrance=doors.entrance(resource.name, site.pool, group, view, routed=routed)
        )
        closed = (only_way_in or not site.service) and not site.behind_door
        return replace(site, pool=replace(site.pool, ready=0)) if closed else site

    return tuple(with_door(site) if site.pool in group else site for site in sites)


def _site(listed: Wanted, model: ModelSpec, lookups: Lookups, view: View) -> Site:
    pool, service_name, port = listed.pool, listed.service, listed.port
    found = workloads.find(listed.target, service_name, lookups, view)
    deployment, pods = found.record, found.pods
    trial, trial_pods = revisions.trial_of(pool.name, view) if pool.managed else (None, [])
    # A trial pod takes its share of the pool's traffic. Its troubles are not the pool's.
    serving = (*pods, *trial_pods)
    endpoints = ready = sum(pod.ready for pod in serving)
    missing = None
    if service_name:
        missing = services.problem(view, service_name, port)
        endpoints = 0 if missing else len(services.ready_endpoints(view, service_name))
    if pool.managed:
        service = view.get(kinds.SERVICE, pool.name, Service)
        ports = services.http_ports(service) if service else {}
        usable = (port for port in ports if services.port_is_ready(view, pool.name, ports[port]))
        port, missing = next(usable, next(iter(ports), None)), None
    else:
        missing = found.problem or missing

    replicas = deployment.replicas if deployment else 0
    present = [pod for pod in pods if not pod.leaving]
    scheduled = [pod for pod in present if pod.node]
    refused = [pod.obstacle for pod in present if pod.obstacle and pod.obstacle.reason in _NO_NODE]
    obstacle = next(filter(None, (*refused, *(pod.obstacle for pod in present))), None)
    if (
        pool.managed
        and obstacle
        and obstacle.reason is Reason.GPU_UNAVAILABLE
        and len(present) > sum(pod.ready for pod in present) >= replicas > 0
    ):
        obstacle = Problem(
            Reason.ROLLOUT_BLOCKED,
            "The new pod needs a GPU that an old one holds. Free one, or set spec.model.rollout to"
            f" ReplaceFirst, which is downtime for a pool of one. {obstacle.message}",
        )
    starts = (
        _start(pod, pod.first_ready_at) for pod in pods if pod.first_ready_at and not pod.restarts
    )
    observed = replace(
        pool,
        replicas=replicas,
        ready=min(ready, endpoints),
        scheduled=len(scheduled),
        unschedulable=max(0, min(len(refused), replicas - len(scheduled))),
        loading_since=min((pod.changed_at for pod in scheduled if not pod.ready), default=None),
        obstacle=missing or obstacle or (deployment.failure if deployment else None),
        pod_kind=deployment.pod_kind if deployment else None,
        rolling_out=deployment is not None and not deployment.rolled_out,
        trial=trial,
        has_ordinals=any(pod.workload.startswith(replica_pods("")) for pod in pods),
        starts=tuple(start for start in starts if start.seconds <= _LONGEST_START_SECONDS),
    )
    return Site(
        observed,
        service_name,
        port,
        serving,
        deployment is not None,
        missing,
        listed.backend,
        target=listed.target,
        kind=found.kind,
        one_at_a_time=bool(deployment and deployment.one_at_a_time),
        gpu_use=gpus.use_of(observed, model, deployment, pods, trial_pods),
    )


def _start(pod: Pod, ready_at: float) -> Start:
    scheduled_at = pod.scheduled_at or pod.created_at
    shortage = scheduled_at - pod.created_at > _LONGEST_NODE_WAIT_SECONDS
    return Start(ready_at, ready_at - (scheduled_at if shortage else pod.created_at), pod.witnessed)


def _blocker(
    resource: Resource, spec: AIDeploymentSpec, sites: list[Site], view: View
) -> Problem | None:
    pools = [site.pool.name for site in sites]
    entrances = {site.entrance.door for site in sites if site.entrance}
    shared = {s.pool.entry for s in sites if s.pool.managed and s.pool.variant and s.pool.entry}
    targets = [f"{site.target.kind} {site.target.name}" for site in sites if site.target]
    if twice := next((name for name in targets if targets.count(name) > 1), None):
        return Problem(Reason.NAME_TAKEN, f"{twice} would be two pools. Use it for one.")
    if twice := next((name for name in pools if pools.count(name) > 1), None):
        return Problem(Reason.NAME_TAKEN, f"Two pools would be named {twice}. Rename one.")
    if twice := next(
        (s.pool.name for s in sites if s.pool.variant and s.pool.name in entrances | shared), None
    ):
        return Problem(Reason.NAME_TAKEN, f"Two things would be named {twice}. Rename its variant.")
    claimed: list[tuple[Kind, str]] = [
        (kind, site.pool.name)
        for site in sites
        for kind in (kinds.DEPLOYMENT, kinds.SERVICE)
        if site.pool.managed
    ]
    claimed += [(kinds.SERVICE, name) for name in shared]
    claimed += [(kind, door) for door in entrances for kind in (kinds.DEPLOYMENT, kinds.SERVICE)]
    listed = (*pools, *entrances) if spec.queue else ()
    claimed += [(kinds.SERVICE, names.headless_service(name)) for name in listed]
    if spec.routing and kinds.HTTP_ROUTE not in view.cluster.served:
        return Problem(
            Reason.GATEWAY_API_MISSING,
            "spec.routing needs Gateway API, and this cluster has no HTTPRoute kind."
            " Install its CRDs and a gateway, or remove spec.routing.",
        )
    if spec.routing and not spec.routing.existing:
        claimed.append((kinds.HTTP_ROUTE, resource.name))
    return name_taken(resource, claimed, view)
