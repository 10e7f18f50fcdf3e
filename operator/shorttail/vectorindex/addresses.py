"""A region's read address: a Service that leads to whichever copy of the index it should read."""

from collections.abc import Iterator
from dataclasses import dataclass

from shorttail.act.manifests import Owner
from shorttail.act.writes import Apply
from shorttail.api import names
from shorttail.kube import kinds
from shorttail.kube.kinds import Body
from shorttail.observe import services
from shorttail.observe.cache.cluster import View
from shorttail.observe.cache.records import Endpoints, Service


@dataclass(frozen=True, slots=True)
class End:
    """A copy's Service, and its port for searches."""

    service: Service
    port: int


def alias(owner: Owner, name: str, copy: Service, domain: str) -> Apply:
    host = copy.external_name or f"{copy.name}.{owner.namespace}.svc.{domain}"
    return _service(owner, name, {"type": "ExternalName", "externalName": host})


def whole(owner: Owner, name: str, primary: End, copy: End) -> Apply:
    """With the copy's own selector, Kubernetes keeps the endpoints current without the operator."""
    return _service(owner, name, _selecting(copy.service.selector, primary, copy))


def one_region(
    owner: Owner, name: str, primary: End, copy: End, region: str, view: View
) -> Iterator[Apply]:
    """No selector can pick pods by their node's region, so the operator lists the endpoints."""
    slices = view.group(kinds.ENDPOINT_SLICE, copy.service.name, Endpoints)
    ports = [
        {"name": port_name, "port": number}
        for port_name, _, theirs, target in _ports(primary, copy)
        if (number := services.pod_port(view, copy.service.name, theirs) or _number(target))
    ]
    labels = {
        "kubernetes.io/service-name": name,
        "endpointslice.kubernetes.io/managed-by": names.FIELD_MANAGER,
    }
    listed = False
    for family in sorted({each.address_type for each in slices}):
        found = {e for each in slices if each.address_type == family for e in each.ready}
        ready = sorted(found, key=lambda endpoint: endpoint.address or "")
        endpoints = [
            {"addresses": [e.address], "nodeName": e.node, "conditions": {"ready": True}}
            | ({"targetRef": {"kind": "Pod", "name": e.pod}} if e.pod else {})
            for e in ready
            if services.region_of(view, e.node) == region
        ]
        metadata = owner.metadata(slice_name := f"{name}-{family.lower()}", labels)
        body = {"metadata": metadata, "addressType": family, "ports": ports, "endpoints": endpoints}
        yield Apply(kinds.ENDPOINT_SLICE, slice_name, body)
        listed |= view.get(kinds.ENDPOINT_SLICE, slice_name, Endpoints) is not None
    # The Service lets go of its selector only once the list is there. It takes one that matches no
    # pod, because without any, Kubernetes would leave its last endpoints in place.
    selector = {names.REPLICA_LABEL: name} if listed else copy.service.selector
    yield _service(owner, name, _selecting(selector, primary, copy))


def _service(owner: Owner, name: str, spec: Body) -> Apply:
    return Apply(kinds.SERVICE, name, {"metadata": owner.metadata(name, {}), "spec": spec})


def _selecting(selector: dict[str, str], primary: End, copy: End) -> Body:
    ports = [
        {"name": n, "port": port, "targetPort": to} for n, port, _, to in _ports(primary, copy)
    ]
    return {"type": "ClusterIP", "selector": selector, "ports": ports}


def _ports(primary: End, copy: End) -> Iterator[tuple[str, int, int, int | str]]:
    """For each port of the primary: its name and number, the copy's number, and the pods' port."""
    theirs = copy.service.ports
    yield "index", primary.port, copy.port, theirs.get(copy.port, copy.port)
    by_name = {name: port for port, name in copy.service.port_names.items()}
    for port, name in primary.service.port_names.items():
        if port != primary.port:
            same = by_name.get(name, port)
            target = theirs.get(same, primary.service.ports[port])
            yield f"port-{port}" if name in ("", "index") else name, port, same, target


def _number(port: int | str) -> int | None:
    return port if isinstance(port, int) else None
