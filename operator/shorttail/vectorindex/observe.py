"""An index's copies as the cluster shows them, and the regions that want to read it."""

from dataclasses import dataclass, replace

from shorttail.api import names
from shorttail.api.conditions import Problem, Reason
from shorttail.api.durations import seconds
from shorttail.api.vectorindex import Copy, Store, VectorIndexSpec, VectorIndexStatus
from shorttail.kube import kinds
from shorttail.observe import services, stores
from shorttail.observe.cache.cluster import View
from shorttail.observe.cache.records import (
    Deployment,
    Pod,
    Resource,
    Service,
    reading,
    replica_pods,
)
from shorttail.observe.metrics import promql
from shorttail.observe.metrics.results import Readings
from shorttail.observe.metrics.signals import named
from shorttail.vectorindex.decide import IndexCopy, InferenceRegions

REPLICA_MAX_LAG = "30s"


@dataclass(frozen=True, slots=True)
class LagQueries:
    metric: str
    value: str
    age: str
    unit_seconds: float
    oldest_sample_seconds: float
    cut_off: str | None = None
    """Has the pods that get nothing from the primary."""

    @property
    def queries(self) -> tuple[str, ...]:
        return tuple(filter(None, (self.value, self.age, self.cut_off)))


def lag_queries(spec: VectorIndexSpec, span: float, *, of_replicas: bool) -> LagQueries | None:
    lag = stores.preset_for(spec).lag
    if of_replicas and spec.engine is Store.PGVECTOR:
        lag = named(stores.SIDECAR_LAG)
    if not lag or not (spec.read_replicas if of_replicas else spec.copies):
        return None
    value, age = promql.highest(lag.names), promql.age(lag.names)
    metric = " or ".join(name.name for name in lag.names)
    stock = spec.engine is Store.PGVECTOR and not (
        of_replicas or (spec.metrics and spec.metrics.lag)
    )
    cut_off = promql.zero_unless(*stores.RECEIVING_UNLESS_PRIMARY) if stock else None
    return LagQueries(metric, value, age, lag.unit_seconds, 0.75 * span, cut_off)


def yours(spec: VectorIndexSpec, view: View) -> list[IndexCopy]:
    """The copies that the spec names, the primary first."""
    max_lag = seconds(spec.max_lag) if spec.max_lag else None
    primary = _locate(spec.primary, spec, view)
    others = (part for copy in spec.copies for part in _by_region(copy, spec, view))
    return [primary, *(replace(copy, max_lag=max_lag) for copy in others)]


def _by_region(copy: Copy, spec: VectorIndexSpec, view: View) -> list[IndexCopy]:
    """A store's stock Service may span regions, and one region's lag says nothing of another's."""
    whole, regions = _locate(copy, spec, view), services.regions_spanned(view, copy.service)
    if copy.region or len(regions) < 2 or not whole.ready:
        return [whole]
    parts = []
    for region in regions:
        ready = bool(services.ready_in(view, copy.service, region))
        reporting = services.ready_in(view, copy.metrics_service or copy.service, region)
        pods = tuple(endpoint.pod for endpoint in reporting if endpoint.pod) or whole.pods
        none = Problem(Reason.NO_ENDPOINTS, f"Service {copy.service} has no ready pod in {region}.")
        part = replace(whole, regions=(region,), part=region, ready=ready)
        parts.append(replace(part, pods=pods) if ready else replace(part, pods=(), problem=none))
    return parts


def region_read(copy: IndexCopy, reader: str, spec: VectorIndexSpec, view: View) -> str | None:
    """The one region of the copy's Service that a read address must lead to, if it has several."""
    declared = any(c.region for c in (spec.primary, *spec.copies) if c.service == copy.service)
    at_home = reader in copy.regions and len(services.regions_spanned(view, copy.service)) > 1
    return copy.part or (reader if at_home and copy.ready and not declared else None)


def without_a_pod(copy: IndexCopy, view: View) -> str | None:
    """The uid of a replica's StatefulSet, if that has no pod."""
    running = view.get(kinds.STATEFUL_SET, copy.service, Deployment)
    pods = view.group(kinds.POD, replica_pods(copy.service), Pod)
    return running.uid if running and all(pod.gone_at for pod in pods) else None


def replica(index: str, region: str, spec: VectorIndexSpec, view: View) -> IndexCopy:
    name = names.replica_name(index, region)
    port = replica_port(spec, view)
    copy = _locate(Copy(service=name, port=port, region=region), spec, view)
    if not copy.ready:
        pods = [pod for pod in view.group(kinds.POD, replica_pods(name), Pod) if not pod.leaving]
        starting = Problem(
            Reason.SEEDING,
            f"It is starting, being seeded, or no copy of the primary. See the logs of {name}-0.",
        )
        problem = next((p.obstacle for p in pods if p.obstacle), starting)
        running = view.get(kinds.STATEFUL_SET, name, Deployment)
        if pods and running and not running.rolled_out:
            # Early releases of Kubernetes 1.35 wait for a broken pod instead of replacing it.
            outdated = f" Its template has changed. If {name}-0 is not replaced, delete that pod."
            problem = replace(problem, message=problem.message + outdated)
        copy = replace(copy, problem=problem)
    max_lag = spec.max_lag or (REPLICA_MAX_LAG if spec.engine is Store.PGVECTOR else None)
    return replace(copy, max_lag=seconds(max_lag) if max_lag else None)


def port_of(copy: Copy, spec: VectorIndexSpec, view: View) -> int | None:
    service = view.get(kinds.SERVICE, copy.service, Service)
    first = next(iter(service.ports), None) if service else None
    # A primary that is read over gRPC, say, has copies that are too.
    like_primary = spec.primary.port if service and spec.primary.port in service.ports else None
    usual = stores.STORES[spec.engine].port
    if usual and service and usual not in service.ports:
        usual = services.port_leading_to(view, service, usual) or usual
    return copy.port or like_primary or usual or first


def address_port(
    spec: VectorIndexSpec, primary: IndexCopy, previous: VectorIndexStatus
) -> int | None:
    """The port that pods are told. Changing it restarts them, so an outage must not."""
    told = next((address.port for address in previous.read_addresses), None)
    if spec.primary.port or not (told and previous.primary_region):
        return primary.port
    lost = (Reason.SERVICE_NOT_FOUND, Reason.PORT_NOT_FOUND)
    unknown = primary.problem is not None and primary.problem.reason in lost
    return told if unknown or told == stores.STORES[spec.engine].port else primary.port


def replica_port(spec: VectorIndexSpec, view: View) -> int | None:
    """A replica listens where its engine does, whatever port the primary's Service has for it."""
    chosen = (spec.read_replicas and spec.read_replicas.port) or spec.primary.port
    return chosen or stores.STORES[spec.engine].port or port_of(spec.primary, spec, view)


def demand(index: Resource, view: View) -> InferenceRegions:
    """A region keeps its copy until the pool that is leaving it has gone."""
    wanted, kept = set(), set()
    for reader in view.group(kinds.AI_DEPLOYMENT, reading(index.name), Resource):
        spec = reader.spec
        regions = {r["name"] for r in spec.get("regions", ()) if "peer" not in r}
        adopted = (*spec["model"].get("existing", ()), *spec["model"].get("workloads", ()))
        regions |= {each["region"] for each in adopted if "region" in each}
        pools = view.group(kinds.DEPLOYMENT, reader.uid, Deployment)
        kept |= regions | {pool.region for pool in pools if pool.region}
        if spec.get("mode") != "Observe" and not reader.deleting:
            wanted |= regions
    running = view.group(kinds.STATEFUL_SET, index.uid, Deployment)
    return InferenceRegions(wanted, kept, {each.region for each in running if each.region})


def with_lag(
    copy: IndexCopy, queries: LagQueries | None, readings: Readings, namespace: str
) -> IndexCopy:
    """The worst of its pods'. Every one of them must have reported lately."""
    if queries is None or not copy.ready:
        return copy
    copy = replace(copy, lag_metric=queries.metric)
    values, ages = (readings.table(query, namespace) for query in (queries.value, queries.age))
    if isinstance(values, Problem) or isinstance(ages, Problem):
        return replace(copy, blind=True)
    if queries.cut_off:
        if isinstance(apart := readings.table(queries.cut_off, namespace), Problem):
            return replace(copy, blind=True)
        if any(pod in apart.numbers for pod in copy.pods):
            return replace(copy, cut_off=True)
    recent = (
        pod in values.numbers and ages.numbers.get(pod, 1e9) <= queries.oldest_sample_seconds
        for pod in copy.pods
    )
    if not (copy.pods and all(recent)):
        return copy
    return replace(copy, lag=max(values.numbers[pod] for pod in copy.pods) * queries.unit_seconds)


def _locate(copy: Copy, spec: VectorIndexSpec, view: View) -> IndexCopy:
    name, port = copy.service, port_of(copy, spec, view)
    service, endpoints = (
        view.get(kinds.SERVICE, name, Service),
        services.ready_endpoints(view, name),
    )
    reporting = services.ready_endpoints(view, copy.metrics_service or name)
    found = {services.region_of(view, endpoint.node) for endpoint in endpoints}
    regions = (copy.region,) if copy.region else tuple(sorted(filter(None, found)))

    problem = services.problem(view, name, port)
    if not problem and port is None:
        problem = Problem(Reason.PORT_NOT_FOUND, f"Service {name} lists no port. Set port.")
    if not (problem or endpoints or (service and service.external_name)):
        problem = Problem(
            Reason.NO_ENDPOINTS,
            f"Service {name} has no ready endpoint. Check its selector and its pods.",
        )
    ready = problem is None
    if ready and not regions:
        problem = Problem(
            Reason.REGION_UNKNOWN,
            f"The region of Service {name} is unknown. Label its pods' nodes with"
            f" {names.NODE_REGION_LABEL} or, for a store outside the cluster, set its region.",
        )
    pods = tuple(endpoint.pod for endpoint in reporting if endpoint.pod)
    return IndexCopy(name, port, ready, regions, pods, problem)
