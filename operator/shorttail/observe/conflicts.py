"""Whether something else scales a workload. Two writers would undo each other all day."""

from shorttail.api.conditions import Problem, Reason
from shorttail.api.model import ScaleTarget
from shorttail.api.routing import ExistingRoute
from shorttail.decide.inputs import Pool
from shorttail.kube import kinds
from shorttail.observe.cache.cluster import View
from shorttail.observe.cache.records import Deployment, Record, Resource, Route, scaling, weighing


def find(resource: Resource, pool: Pool, target: ScaleTarget, view: View) -> Problem | None:
    name, group = target.name, scaling(target.name, target.kind)
    # KEDA works through an HPA of its own, which is not the one to delete.
    for kind in (kinds.SCALED_OBJECT, kinds.AUTOSCALER):
        for other in view.group(kind, group, Record):
            fix = (
                "Delete it, or have it follow shorttail_recommended_replicas, for which Prometheus"
                " must scrape the operator."
            )
            return _rival(f"{kind.name} {other.name} scales {name}", fix)
    if pool.managed:
        return None
    fix = f"Take the {target.kind} out of one of them."
    deployment = view.get(kinds.DEPLOYMENT, name, Deployment)
    if target.kind == kinds.DEPLOYMENT.name and deployment and deployment.made_for:
        return _rival(f"AIDeployment {deployment.made_for} made {name}", fix)
    if earlier := _earlier(resource, group, view):
        return _rival(f"AIDeployment {earlier} had {name} first", fix)
    return None


def on_route(resource: Resource, theirs: ExistingRoute, view: View) -> Problem | None:
    route = view.get(kinds.HTTP_ROUTE, theirs.name, Route)
    maker = view.get(kinds.AI_DEPLOYMENT, theirs.name, Resource)
    made = maker and route and route.owner == maker.uid != resource.uid
    spellings: tuple[str | None, ...] = (theirs.rule,)
    if route and len(route.rules) == 1:  # A route's only rule need not be named.
        spellings = (None, route.rules[0]["name"])
    earlier = (_earlier(resource, weighing(theirs.name, rule), view) for rule in spellings)
    if other := theirs.name if made else next(filter(None, earlier), None):
        return Problem(
            Reason.OTHER_SCALER,
            f"AIDeployment {other} sets the weights of HTTPRoute {theirs.name}, so they are left"
            " alone. Give each its own rule.",
        )
    return None


def _earlier(resource: Resource, group: str, view: View) -> str | None:
    for other in view.group(kinds.AI_DEPLOYMENT, group, Resource):
        first = (other.created, other.name) < (resource.created, resource.name)
        if first and other.spec.get("mode") != "Observe":
            return other.name
    return None


def _rival(cause: str, fix: str) -> Problem:
    return Problem(Reason.OTHER_SCALER, f"{cause}, so its replicas are left alone. {fix}")
