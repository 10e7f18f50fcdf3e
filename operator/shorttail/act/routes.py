"""The HTTPRoute that a resource owns. Defaults are written out, so it is stored as it was sent."""

from collections.abc import Mapping

from shorttail.act.manifests import Owner
from shorttail.api import names
from shorttail.api.aideployment import Routing
from shorttail.decide.callers import Splits
from shorttail.decide.traffic import Weights
from shorttail.kube import kinds
from shorttail.kube.kinds import Body

Backends = Mapping[str, Body]
"""The backendRef of each pool that the route may name."""


def owned(owner: Owner, routing: Routing, splits: Splits, backends: Backends) -> Body:
    gateway = {"group": kinds.GATEWAY.group, "kind": kinds.GATEWAY.name}
    regional = (
        _rule([{names.REGION_HEADER: region}], weights, backends)
        for region, weights in splits.by_region.items()
    )
    spec: Body = {
        "parentRefs": [gateway | parent.to_json() for parent in routing.parent_refs],
        "rules": [_rule([{}], splits.default, backends), *regional],
    }
    if routing.hostnames:
        spec["hostnames"] = routing.hostnames
    return {"metadata": owner.metadata(owner.name, {}), "spec": spec}


def _rule(alternatives: list[dict[str, str]], weights: Weights, backends: Backends) -> Body:
    return {
        "matches": [_match(headers) for headers in alternatives],
        # Some gateways cut a response after 15 s by default, and a stream is one response.
        "timeouts": {"request": "1h"},
        "backendRefs": [ref | {"weight": weights.get(name, 0)} for name, ref in backends.items()],
    }


def _match(headers: Mapping[str, str]) -> Body:
    exact = [{"type": "Exact", "name": name, "value": value} for name, value in headers.items()]
    return {"path": {"type": "PathPrefix", "value": "/"}} | ({"headers": exact} if exact else {})
