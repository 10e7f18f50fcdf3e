"""The writes that a plan comes to, as data, in the order in which they are safe."""

import json
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from shorttail.act import doors, manifests, pods, queues, routes
from shorttail.act.manifests import Owner
from shorttail.act.orders import Orders
from shorttail.api import names
from shorttail.api.aideployment import AIDeploymentSpec
from shorttail.api.conditions import Problem
from shorttail.api.frontdoor import DoorConfig
from shorttail.api.settings import Settings
from shorttail.decide.inputs import Pool
from shorttail.decide.state import peer_target
from shorttail.kube import kinds
from shorttail.kube.kinds import Body, Kind
from shorttail.observe import services
from shorttail.observe.cache.cluster import View
from shorttail.observe.cache.records import Deployment, Pod, Record, Route, Service
from shorttail.observe.metrics.peers import unreachable
from shorttail.observe.pools import Layout, Site
from shorttail.observe.retrieval import IndexView
from shorttail.observe.routes import rule_of


@dataclass(frozen=True, slots=True)
class Apply:
    kind: Kind
    name: str
    body: Body
    dispensable: bool = False
    """Traffic can do without it, so its failure holds up no other write."""

    @property
    def intent(self) -> str:
        return json.dumps(self.body)


@dataclass(frozen=True, slots=True)
class Scale:
    name: str
    replicas: int
    kind: Kind = kinds.DEPLOYMENT
    pool: str | None = None
    """Its pool, which may have another name."""

    @property
    def intent(self) -> str:
        return str(self.replicas)


@dataclass(frozen=True, slots=True)
class Delete:
    kind: Kind
    name: str
    uid: str
    dispensable: bool = False
    """Traffic can do without it, whatever became of the other writes."""


@dataclass(frozen=True, slots=True)
class Evict:
    name: str
    uid: str
    kind: Kind = kinds.POD


@dataclass(frozen=True, slots=True)
class Patch:
    name: str
    operations: list[Body]
    kind: Kind = kinds.HTTP_ROUTE

    @property
    def intent(self) -> str:
        return json.dumps([each for each in self.operations if each["path"].startswith("/spec/")])


Write = Apply | Scale | Patch | Delete | Evict


def needed(
    owner: Owner,
    spec: AIDeploymentSpec,
    fallback_spec: AIDeploymentSpec | None,
    settings: Settings,
    layout: Layout,
    orders: Orders,
    view: View,
    candidate: AIDeploymentSpec | None = None,
) -> Iterator[Write]:
    """The route goes first, as it only names what is ready. Deletions go last.

    While `candidate` is being tried or has been rolled back, `spec` has the last good revision.
    """
    yield from _route(owner, spec, layout, orders, view)
    for name in orders.evictions:
        if pod := view.get(kinds.POD, name, Pod):
            yield Evict(name, pod.uid)

    kept, index = set(), layout.index if isinstance(layout.index, IndexView) else None
    shared: set[str] = set()
    for site in layout.all_sites:
        pool, name, eligible = site.pool, site.pool.name, site.pool.name in orders.eligible
        group_spec = fallback_spec if fallback_spec and pool.fallback else spec
        replicas = pool.replicas if site.conflict and site.exists else orders.replicas[name]
        if pool.managed and pool.in_spec and eligible:
            live = view.get(kinds.DEPLOYMENT, name, Deployment)
            link = manifests.index_link(group_spec, pool.region, index, live)
            body = manifests.deployment(
                owner, group_spec, pool, replicas, live, settings.helper_image, link
            )
            in_use = _ports_in_use(
                owner, spec, site, pods.port(group_spec.model), settings, layout, view
            )
            yield Apply(kinds.SERVICE, name, manifests.service(owner, group_spec, pool, in_use))
            if pool.variant and pool.entry and pool.entry not in shared:
                shared.add(pool.entry)
                yield _shared_service(owner, spec, pool.entry, in_use, view)
            yield Apply(kinds.DEPLOYMENT, name, body)
            if not view.taken(kinds.DISRUPTION_BUDGET, name, owner.uid):
                budget = manifests.disruption_budget(owner, pool, name in orders.surging)
                yield Apply(kinds.DISRUPTION_BUDGET, name, budget)
        elif site.exists and site.target and replicas != pool.replicas:
            yield Scale(site.target.name, replicas, site.kind, name)
        if pool.managed and not pool.fallback:
            tried = candidate if name == orders.trial_pool else None
            kept.add(names.trial_name(name))
            yield from _trial(owner, tried, pool, index, settings, view)
        if eligible or (orders.replicas[name] if site.conflict else pool.replicas):
            kept.add(name)

    staying = (s for s in layout.all_sites if s.pool.name in kept)
    for name, region in {s.entrance.door: s.pool.region for s in staying if s.entrance}.items():
        for write in _door(owner, spec, name, region, settings, layout, view):
            kept.add(write.name)
            yield write

    ports = [pods.metrics_port_name(t.model) for t in (spec, fallback_spec) if t and t.model.image]
    # A front door, or an application beside the engine, has its metrics on a port of this name.
    ports += (
        ["metrics"] if spec.front_door or (ports and spec.retrieval and spec.retrieval.port) else []
    )
    yield from monitoring(owner, owner.name, names.POOL_LABEL, ports, settings, view)
    wanted = dict.fromkeys((kinds.DEPLOYMENT, kinds.SERVICE, kinds.DISRUPTION_BUDGET), kept)
    wanted[kinds.SERVICE] = kept | shared
    theirs = spec.routing and spec.routing.existing
    route_names = {theirs.name if theirs else owner.name} if spec.routing else set()
    yield from leftovers(owner, {kinds.HTTP_ROUTE: route_names} | wanted, view)


def reroutes(due: Iterable[Write], view: View) -> bool:
    """Whether the route's backends or weights differ from those that are due."""
    for write in due:
        if isinstance(write, Apply) and write.kind is kinds.HTTP_ROUTE:
            route = view.get(kinds.HTTP_ROUTE, write.name, Route)
            listed = [rule["backendRefs"] for rule in route.rules] if route else None
            return listed != [rule["backendRefs"] for rule in write.body["spec"]["rules"]]
        if isinstance(write, Patch):
            return True
    return False


def _shared_service(
    owner: Owner, spec: AIDeploymentSpec, name: str, in_use: Collection[int], view: View
) -> Apply:
    """It leads to all of a region's variants, and keeps an old port as long as a variant does."""
    live = view.get(kinds.SERVICE, name, Service)
    ours, in_use = services.http_ports(live) if live else {}, {*in_use, pods.port(spec.model)}
    kept = {port: port_name for port, port_name in ours.items() if port in in_use}
    return Apply(kinds.SERVICE, name, manifests.service(owner, spec, Pool(name), kept))


def _trial(
    owner: Owner,
    candidate: AIDeploymentSpec | None,
    pool: Pool,
    index: IndexView | None,
    settings: Settings,
    view: View,
) -> Iterator[Write]:
    name = names.trial_name(pool.name)
    if candidate and not view.taken(kinds.DEPLOYMENT, name, owner.uid):
        live = view.get(kinds.DEPLOYMENT, pool.name, Deployment)
        link = manifests.index_link(candidate, pool.region, index, live)
        body = manifests.trial(owner, candidate, pool, settings.helper_image, link)
        yield Apply(kinds.DEPLOYMENT, name, body, dispensable=True)
    elif (old := view.get(kinds.DEPLOYMENT, name, Deployment)) and old.owner == owner.uid:
        yield Delete(kinds.DEPLOYMENT, name, old.uid, dispensable=True)


def _door(
    owner: Owner,
    spec: AIDeploymentSpec,
    name: str,
    region: str | None,
    settings: Settings,
    layout: Layout,
    view: View,
) -> Iterator[Write]:
    if door := spec.front_door:
        config = doors.configuration(
            owner, spec, door, name, layout.all_sites, settings.cluster_domain
        )
        live, image = view.get(kinds.DEPLOYMENT, name, Deployment), settings.helper_image
        yield from _headless(owner, name, config, layout) if door.queue else ()
        yield Apply(kinds.SERVICE, name, doors.service(owner, name, config))
        yield Apply(
            kinds.DEPLOYMENT, name, doors.deployment(owner, name, region, door, config, live, image)
        )
        if not view.taken(kinds.DISRUPTION_BUDGET, name, owner.uid):
            yield Apply(
                kinds.DISRUPTION_BUDGET, name, manifests.disruption_budget(owner, Pool(name))
            )


def _headless(owner: Owner, door: str, config: DoorConfig, layout: Layout) -> Iterator[Write]:
    """The Services by which a front door finds its siblings, and the pods of its pools."""
    selectors = {
        site.pool.name: site.own_pods.selector if site.own_pods else owner.pod_labels(site.pool)
        for site in layout.all_sites
    }
    ports = {each.pool: each.pods.port for each in config.upstreams if each.pods}
    for name, port in (ports | {door: config.metrics_port}).items():
        body = queues.headless_service(
            owner, name, selectors.get(name, owner.pool_labels(name)), port
        )
        yield Apply(kinds.SERVICE, body["metadata"]["name"], body)


def _ports_in_use(
    owner: Owner,
    spec: AIDeploymentSpec,
    site: Site,
    wanted_port: int,
    settings: Settings,
    layout: Layout,
    view: View,
) -> dict[int, str]:
    """After an edit of `model.port`, the old one stays until nothing is sent to it.

    It also outlasts the old pods. Old and new pods are in two EndpointSlices, and when a port goes
    Kubernetes may swap the contents of the two, which leaves no ready endpoint for a moment.
    """
    service = view.get(kinds.SERVICE, site.pool.name, Service)
    ours = services.http_ports(service) if service else {}
    if ours.keys() <= {wanted_port}:
        return ours
    theirs = spec.routing.existing if spec.routing else None
    route = view.get(kinds.HTTP_ROUTE, theirs.name if theirs else owner.name, Route)
    listed = (ref for rule in (route.rules if route else ()) for ref in rule["backendRefs"])
    routed = {ref.get("port") for ref in listed if ref.get("name") == site.pool.name}
    settled = (route is None or route.answered) and _rolled_out(site.pool.name, view)
    if site.entrance and (door := view.get(kinds.DEPLOYMENT, site.entrance.door, Deployment)):
        wanted = _door(owner, spec, door.name, site.pool.region, settings, layout, view)
        bodies = (w.body for w in wanted if isinstance(w, Apply) and w.kind is kinds.DEPLOYMENT)
        digests = [body["metadata"]["annotations"][names.TEMPLATE_ANNOTATION] for body in bodies]
        settled &= digests == [door.template] and _rolled_out(door.name, view)
    return {p: name for p, name in ours.items() if p in (wanted_port, *routed) or not settled}


def _rolled_out(name: str, view: View) -> bool:
    """Whether a Deployment has no pod of an earlier template, not even one that is leaving."""
    deployment = view.get(kinds.DEPLOYMENT, name, Deployment)
    leaving = (pod.leaving and not pod.gone_at for pod in view.group(kinds.POD, name, Pod))
    return (deployment is None or deployment.rolled_out) and not any(leaving)


def _route(
    owner: Owner, spec: AIDeploymentSpec, layout: Layout, orders: Orders, view: View
) -> Iterator[Write]:
    if not (spec.routing and (splits := orders.splits)):
        return
    if theirs := spec.routing.existing:
        backends = {site.pool.name: site.backend for site in layout.all_sites}
        capped = {site.pool.name for site in layout.fallback_sites}
        if layout.route_conflict or isinstance(found := rule_of(theirs, view), Problem):
            return
        if operations := routes.reweighed(*found, splits.default, backends, capped, owner):
            yield Patch(theirs.name, operations)
        return
    # Some gateways fail the whole route for one empty backend, even at weight 0.
    pools = {
        site.pool.name: site.backend
        for site in layout.all_sites
        if (site.pool.ready and site.pool.name in orders.eligible)
        or ((site.pool.ready or site.behind_door) and splits.sends_to(site.pool.name))
    }
    named = {region.name: region.peer.backend_ref for region in spec.regions or () if region.peer}
    peers = {
        peer_target(r): ref.to_json() for r, ref in named.items() if not unreachable(ref, view)
    }
    marks = routes.Marks(bool(named), orders.easy_percent, orders.hedge_pools)
    if any(splits.default.get(name) for name in (*pools, *peers)):
        route = routes.owned(owner, spec.routing, splits, pools, peers, marks)
        yield Apply(kinds.HTTP_ROUTE, owner.name, route)


def monitoring(
    owner: Owner, name: str, pods_with: str, ports: Sequence[str], settings: Settings, view: View
) -> Iterator[Write]:
    """A team's own monitor of the same name does the job, and is left alone."""
    if not view.has_listed(kinds.POD_MONITOR):
        return
    possible = settings.pod_monitors.enabled and kinds.POD_MONITOR in view.cluster.served
    if ports and possible and not view.taken(kinds.POD_MONITOR, name, owner.uid):
        body = manifests.pod_monitor(owner, name, pods_with, ports, settings)
        yield Apply(kinds.POD_MONITOR, name, body)
    else:
        yield from leftovers(owner, {kinds.POD_MONITOR: ()}, view)


def leftovers(owner: Owner, wanted: Mapping[Kind, Collection[str]], view: View) -> Iterator[Write]:
    for kind, kept in wanted.items():
        for record in view.group(kind, owner.uid, Record):
            if record.name not in kept:
                yield Delete(kind, record.name, record.uid)
