"""What stands behind a Service."""

from shorttail.api.conditions import Problem, Reason
from shorttail.kube import kinds
from shorttail.observe.cache.cluster import View
from shorttail.observe.cache.records import Endpoint, Endpoints, Node, Service


def problem(view: View, name: str, port: int | None) -> Problem | None:
    service = view.get(kinds.SERVICE, name, Service)
    if service is None:
        return Problem(
            Reason.SERVICE_NOT_FOUND,
            f"There is no Service {name} in this namespace. Create it, or correct the name.",
        )
    if port and port not in service.ports and not service.external_name:
        ports = ", ".join(map(str, service.ports)) or "none"
        return Problem(
            Reason.PORT_NOT_FOUND,
            f"Service {name} has no port {port}. Set port to one that it has: {ports}.",
        )
    return None


def ready_endpoints(view: View, service: str) -> list[Endpoint]:
    """A pod of a dual-stack Service is in two slices, and is counted once."""
    slices = view.group(kinds.ENDPOINT_SLICE, service, Endpoints)
    found = [endpoint for endpoints in slices for endpoint in endpoints.ready]
    return [*{e.pod: e for e in found if e.pod}.values(), *(e for e in found if not e.pod)]


def port_is_ready(view: View, service: str, port_name: str) -> bool:
    slices = view.group(kinds.ENDPOINT_SLICE, service, Endpoints)
    return any(each.ready and port_name in each.ports for each in slices)


def http_ports(service: Service) -> dict[int, str]:
    """Of a managed pool's Service: its present port, and then any that it had before."""
    return {p: name for p, name in service.port_names.items() if name in ("http", f"http-{p}")}


def pod_port(view: View, name: str, port: int) -> int | None:
    service = view.get(kinds.SERVICE, name, Service)
    slices = view.group(kinds.ENDPOINT_SLICE, name, Endpoints)
    found = (each.ports.get(service.port_names.get(port, "")) for each in slices if service)
    return next(filter(None, found), None)


def region_of(view: View, node_name: str | None) -> str | None:
    node = view.get(kinds.NODE, node_name, Node) if node_name else None
    return node.region if node else None


def regions_spanned(view: View, service: str) -> list[str]:
    """The regions of a Service's pods. An unready pod counts, as it may turn ready soon."""
    slices = view.group(kinds.ENDPOINT_SLICE, service, Endpoints)
    found = {region_of(view, node) for endpoints in slices for node in endpoints.nodes}
    return sorted(filter(None, found))


def ready_in(view: View, service: str, region: str) -> list[Endpoint]:
    return [e for e in ready_endpoints(view, service) if region_of(view, e.node) == region]


def port_leading_to(view: View, service: Service, pods_port: int) -> int | None:
    """The Service's port for one of its pods' ports, which it may know by a name."""
    found = (
        p
        for p, target in service.ports.items()
        if pods_port in (target, pod_port(view, service.name, p))
    )
    return next(found, None)
