"""Where the copies of a vector index are ready."""

from dataclasses import dataclass

from shorttail.api.conditions import Problem, Reason
from shorttail.api.names import NODE_REGION_LABEL
from shorttail.api.vectorindex import Copy, VectorIndexSpec
from shorttail.kube import kinds
from shorttail.observe.cluster import View
from shorttail.observe.records import Endpoints, Node, Service

USUAL_PORTS = {"pgvector": 5432, "Qdrant": 6333, "Milvus": 19530, "Weaviate": 8080}


@dataclass(frozen=True, slots=True)
class LocatedCopy:
    service: str
    ready: bool
    regions: tuple[str, ...] = ()
    problem: Problem | None = None


def locate(spec: VectorIndexSpec, view: View) -> list[LocatedCopy]:
    """Every copy, the primary first."""
    return [_locate(copy, spec.engine, view) for copy in (spec.primary, *spec.copies)]


def service_problem(view: View, name: str, port: int | None) -> Problem | None:
    service = view.get(kinds.SERVICE, name, Service)
    if service is None:
        return Problem(
            Reason.SERVICE_NOT_FOUND,
            f"There is no Service {name} in this namespace. Create it, or correct the name.",
        )
    if port and port not in service.ports:
        ports = ", ".join(map(str, service.ports)) or "none"
        return Problem(
            Reason.PORT_NOT_FOUND,
            f"Service {name} has no port {port}. Set port to one that it has: {ports}.",
        )
    return None


def ready_endpoints(view: View, service: str) -> list[str | None]:
    """The node of each."""
    slices = view.group(kinds.ENDPOINT_SLICE, service, Endpoints)
    return [node for endpoints in slices for node in endpoints.ready_on]


def _locate(copy: Copy, engine: str, view: View) -> LocatedCopy:
    if problem := service_problem(view, copy.service, copy.port or USUAL_PORTS.get(engine)):
        return LocatedCopy(copy.service, ready=False, problem=problem)
    hosts = ready_endpoints(view, copy.service)
    if not hosts:
        problem = Problem(
            Reason.NO_ENDPOINTS,
            f"Service {copy.service} has no ready endpoint. Check its selector and its pods.",
        )
        return LocatedCopy(copy.service, ready=False, problem=problem)
    nodes = (view.get(kinds.NODE, host, Node) for host in hosts if host)
    regions = tuple(sorted({node.region for node in nodes if node and node.region}))
    if not regions:
        problem = Problem(
            Reason.REGION_UNKNOWN,
            f"The nodes behind Service {copy.service} have no region. Label them with"
            f" {NODE_REGION_LABEL}.",
        )
    return LocatedCopy(copy.service, True, regions, problem)
