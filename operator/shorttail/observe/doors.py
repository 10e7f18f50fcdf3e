"""Each pool's way in through its region's front door."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import count

from shorttail.api import names
from shorttail.api.conditions import Problem, Reason
from shorttail.decide.inputs import Pool
from shorttail.kube import kinds
from shorttail.observe import services
from shorttail.observe.cache.cluster import View
from shorttail.observe.cache.records import Deployment, Pod, Service

_FIRST_PORT, _FIRST_FALLBACK_PORT = 8000, 8100


@dataclass(frozen=True, slots=True)
class Entrance:
    door: str
    port: int
    open_since: float | None
    """None while no ready pod has this port."""
    problem: Problem | None

    @property
    def url(self) -> str:
        return f"http://{self.door}:{self.port}"


@dataclass(frozen=True, slots=True)
class PodSelection:
    """The pods behind a team's own Service."""

    selector: dict[str, str]
    port: int


def port_name(port: int) -> str:
    return f"pool-{port}"


def entrance(
    owner: str, pool: Pool, group: Sequence[Pool], view: View, *, routed: bool
) -> Entrance:
    door = names.door_name(owner, pool.region)
    deployment = view.get(kinds.DEPLOYMENT, door, Deployment)
    kept = deployment.ports if deployment and routed and pool.variant else {}
    port = _ports([each for each in group if each.region == pool.region], kept)[pool.name]
    pods = [pod for pod in view.group(kinds.POD, door, Pod) if not pod.leaving]
    if services.port_is_ready(view, door, port_name(port)):
        return Entrance(
            door, port, min((p.ready_at for p in pods if p.ready_at), default=None), None
        )
    obstacle = next((pod.obstacle.message for pod in pods if pod.obstacle), None)
    obstacle = obstacle or (
        deployment.failure.message if deployment and deployment.failure else None
    )
    problem = Problem(Reason.FRONT_DOOR_DOWN, f"{door} has no ready pod. {obstacle}")
    return Entrance(door, port, None, problem if obstacle else None)


def _ports(pools: Sequence[Pool], kept: Mapping[str, int]) -> dict[str, int]:
    """A variant keeps its port, or an edit would change what a port means under a route's feet."""
    first = _FIRST_FALLBACK_PORT if pools[0].fallback else _FIRST_PORT
    free = (port for port in count(first) if port not in kept.values())
    return {pool.name: kept.get(pool.name) or next(free) for pool in pools}


def pods_behind(pool: str, service: str, port: int, view: View) -> PodSelection | None:
    """None for a Service with no selector, or a named port that no pod has been seen to have.

    The pool's headless Service remembers both, so that an empty pool restarts no front door.
    """
    theirs = view.get(kinds.SERVICE, service, Service)
    if theirs and not theirs.selector:
        return None
    target = theirs.ports.get(port) if theirs else None
    number = target if isinstance(target, int) else services.pod_port(view, service, port)
    if theirs and number:
        return PodSelection(theirs.selector, number)
    ours = view.get(kinds.SERVICE, names.headless_service(pool), Service)
    return PodSelection(ours.selector, min(ours.ports)) if ours and ours.ports else None
