"""What other clusters' operators export about their regions, read through a shared Prometheus."""

from shorttail.api import metrics
from shorttail.api.aideployment import AIDeploymentSpec, Region
from shorttail.api.conditions import Problem, Reason
from shorttail.api.durations import seconds
from shorttail.api.routing import BackendRef
from shorttail.decide.inputs import Peer
from shorttail.decide.policy import Policy
from shorttail.kube import kinds
from shorttail.observe import services
from shorttail.observe.cache.cluster import View
from shorttail.observe.cache.records import Service
from shorttail.observe.metrics import promql
from shorttail.observe.metrics.results import Readings

HOLD_WINDOWS = 2
"""A peer that has gone quiet keeps its share this long, in case only its operator is restarting."""
_NOTHING = -1e9
"""Stands for minus infinity, which answers are cleaned of."""


def queries(spec: AIDeploymentSpec, policy: Policy) -> tuple[str, ...]:
    if not any(region.peer for region in spec.regions or ()):
        return ()
    span = round(HOLD_WINDOWS * policy.load_window_seconds)
    return (
        f"time() - {promql.by_peer(f'last_over_time({metrics.DECIDED_AT.name}[{span}s])', 'max')}",
        f"clamp_min({promql.by_peer(metrics.SPARE.name, 'min')}, {_NOTHING})",
        promql.by_peer(metrics.INDEX_FRESH.name, "min"),
    )


def read(
    name: str, spec: AIDeploymentSpec, policy: Policy, readings: Readings, view: View
) -> tuple[Peer, ...]:
    tables = [readings.table(query, view.reader.namespace) for query in queries(spec, policy)]
    figures = [table.numbers for table in tables if not isinstance(table, Problem)]
    found = []
    for region in spec.regions or ():
        if peer := region.peer:
            key = f"{peer.resource or name}/{region.name}"
            spare, problem = None, unreachable(peer.backend_ref, view)
            reachable = problem is None
            if len(figures) == len(tables) and not problem:
                age, offer, fresh = (each.get(key) for each in figures)
                spare, problem = _judge(region, spec, policy, age, offer, fresh)
            round_trip = seconds(region.network_latency or "0s")
            share = peer.max_traffic_percent / 100
            found.append(
                Peer(region.name, region.priority, share, round_trip, spare, problem, reachable)
            )
    return tuple(found)


def unreachable(backend: BackendRef, view: View) -> Problem | None:
    """Of any other kind of backend, only the gateway can tell."""
    if (backend.group, backend.kind) != ("", "Service") or backend.namespace not in (
        None,
        view.reader.namespace,
    ):
        return None
    if problem := services.problem(view, backend.name, backend.port):
        return problem
    service = view.get(kinds.SERVICE, backend.name, Service)
    if services.ready_endpoints(view, backend.name):
        return None
    why = (
        "is an ExternalName, which gateways refuse"
        if service and service.external_name
        else "is empty"
    )
    return Problem(
        Reason.NO_ENDPOINTS,
        f"Service {backend.name} {why}. Give it an EndpointSlice with the peer's gateway,"
        " marked ready.",
    )


def _judge(
    region: Region,
    spec: AIDeploymentSpec,
    policy: Policy,
    age: float | None,
    spare: float | None,
    index_fresh: float | None,
) -> tuple[float | None, Problem | None]:
    if age is None or age > HOLD_WINDOWS * policy.load_window_seconds:
        return None, Problem(
            Reason.STALE_METRICS,
            f"Prometheus has no recent figures for {region.name}. Check that it scrapes that"
            " cluster's operator, and that the namespace, name and region are the same there.",
        )
    if spec.retrieval and spec.retrieval.colocation == "Required" and index_fresh == 0:
        return None, Problem(Reason.COPY_STALE, "It has no usable copy of the index.")
    if spare is not None and spare <= _NOTHING:
        return None, Problem(Reason.ALL_POOLS_FULL, "It is in trouble or overflowing itself.")
    needs_index = spec.retrieval is not None and spec.retrieval.colocation == "Required"
    current = age <= 0.75 * policy.load_window_seconds and (index_fresh or not needs_index)
    return spare if current else None, None
