"""What a resource's route needs from the cluster: its Gateways or, for a team's own, its rule."""

from collections.abc import Sequence

from shorttail.api.aideployment import AIDeploymentSpec
from shorttail.api.conditions import Problem, Reason
from shorttail.api.routing import ExistingRoute
from shorttail.kube import kinds
from shorttail.kube.kinds import Body
from shorttail.observe.cache.cluster import Key, View
from shorttail.observe.cache.records import Route


def missing(spec: AIDeploymentSpec, backends: Sequence[Body], view: View) -> Problem | None:
    if spec.routing is None:
        return None
    if theirs := spec.routing.existing:
        found = rule_of(theirs, view)
        if isinstance(found, Problem):
            return found
        route, at = found
        for backend in backends:
            if not any(
                same(ref, backend, view.reader.namespace) for ref in route.rules[at]["backendRefs"]
            ):
                return Problem(
                    Reason.BACKEND_NOT_LISTED,
                    f"The rule in HTTPRoute {route.name} does not list {backend['kind']}"
                    f" {backend['name']}. Add it, with weight 0: only weights are written there.",
                )
    for parent in spec.routing.parent_refs or ():
        key = Key(kinds.GATEWAY, parent.namespace or view.reader.namespace, parent.name)
        visible = key.namespace in view.cluster.namespaces or not view.cluster.namespaces
        if visible and view.cluster.get(key, view.reader) is None:
            return Problem(
                Reason.GATEWAY_NOT_FOUND,
                f"There is no Gateway {key.name} in namespace {key.namespace}."
                " Create it, or correct spec.routing.parentRefs.",
            )
    return None


def rule_of(theirs: ExistingRoute, view: View) -> tuple[Route, int] | Problem:
    route = view.get(kinds.HTTP_ROUTE, theirs.name, Route)
    if route is None:
        return Problem(
            Reason.ROUTE_NOT_FOUND,
            f"There is no HTTPRoute {theirs.name} in this namespace."
            " Create it, or correct spec.routing.existing.name.",
        )
    found = [at for at, rule in enumerate(route.rules) if theirs.rule in (None, rule["name"])]
    if len(found) != 1:
        named = ", ".join(rule["name"] for rule in route.rules if rule["name"]) or "none"
        return Problem(
            Reason.ROUTE_NOT_FOUND,
            f"spec.routing.existing.rule must name one rule of HTTPRoute {route.name}."
            f" Its named rules are: {named}.",
        )
    return route, found[0]


def same(listed: Body, backend: Body, namespace: str) -> bool:
    defaults = {"group": "", "kind": "Service", "namespace": namespace, "name": None}
    identical = all(listed.get(k, usual) == backend.get(k, usual) for k, usual in defaults.items())
    return identical and backend.get("port") in (None, listed.get("port"))
