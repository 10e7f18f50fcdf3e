"""Where a resource's route sends traffic now, whoever wrote it."""

from collections import Counter

from shorttail.api.aideployment import AIDeploymentSpec
from shorttail.api.conditions import Problem
from shorttail.decide.state import Weights, peer_target
from shorttail.decide.traffic.shares import in_proportion
from shorttail.kube import kinds
from shorttail.kube.kinds import Body
from shorttail.observe import routes
from shorttail.observe.cache.cluster import View
from shorttail.observe.cache.records import Route
from shorttail.observe.pools import Layout


def live(spec: AIDeploymentSpec, layout: Layout, view: View) -> Weights:
    """Percentages by pool and by peer. Empty if the route sends nothing to any of them."""
    ways_in: list[tuple[str, Body]] = []
    for site in layout.all_sites:
        ways_in += [(site.pool.name, site.backend), (site.pool.name, {"name": site.service})]
        if door := site.entrance:
            ways_in.append((site.pool.name, {"name": door.door, "port": door.port}))
    for region in spec.regions or ():
        if region.peer:
            ways_in.append((peer_target(region.name), region.peer.backend_ref.to_json()))
    weights: Counter[str] = Counter()
    for ref in _listed(spec, view):
        found = (name for name, way in ways_in if routes.same(ref, way, view.reader.namespace))
        if name := next(found, None):
            weights[name] += ref.get("weight", 1)
    return in_proportion(weights) if weights.total() else {}


def _listed(spec: AIDeploymentSpec, view: View) -> list[Body]:
    if spec.routing and spec.routing.existing:
        found = routes.rule_of(spec.routing.existing, view)
        rules = [] if isinstance(found, Problem) else found[0].rules[found[1] :]
    else:
        route = view.get(kinds.HTTP_ROUTE, view.reader.name, Route)
        rules = route.rules if route else []
    return rules[0]["backendRefs"] if rules else []
