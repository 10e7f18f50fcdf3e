"""Keeps GPUs from being taken for a replica that no node would have room for."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

from shorttail.decide.gpus.allocator import Bid, Grants


@dataclass(frozen=True, slots=True)
class Footprint:
    """What a pool's replicas ask of nodes, and where they are."""

    resource: str
    """The extended resource that counts as a GPU."""
    pod_gpus: tuple[int, ...]
    """For each pod of one replica."""
    selector: Mapping[str, str]
    placed: tuple[tuple[tuple[str, int], ...], ...]
    """The nodes and GPUs of each scheduled replica. A scale-down is expected to take the last."""
    refused: bool
    """The scheduler has refused one of its pods, whatever the nodes' GPUs say."""


@dataclass(frozen=True, slots=True)
class NodeRoom:
    labels: Mapping[str, str]
    free: Mapping[str, int]
    """By resource. A draining pod's GPUs count as free."""


def allocate_where_it_fits(
    allocate: Callable[[Sequence[Bid]], Grants],
    bids: Sequence[Bid],
    footprints: Mapping[str, Footprint],
    nodes: Callable[[], Mapping[str, NodeRoom]],
) -> tuple[Grants, set[str]]:
    """Also names the bids that were held back. Free GPUs are granted without this check, because
    a node autoscaler adds a node only for a pod that is Pending."""
    held_back: set[str] = set()
    while True:
        grants = allocate(bids)
        takes = any(grants.entitled[bid.name] < bid.replicas for bid in bids)
        waits = grants.entitled != grants.replicas
        if not (takes and waits and (misfit := _first_misfit(bids, grants, footprints, nodes()))):
            return grants, held_back
        held_back.add(misfit.name)
        bids = [misfit if bid.name == misfit.name else bid for bid in bids]


def fits_beside(
    footprint: Footprint,
    kept: Mapping[str, int],
    footprints: Mapping[str, Footprint],
    nodes: Mapping[str, NodeRoom],
) -> bool:
    """Whether one more replica would find room once each bid had only its `kept` replicas."""
    return _place(footprint, nodes, _free_when_only(kept, footprints, nodes))


def _first_misfit(
    bids: Sequence[Bid],
    grants: Grants,
    footprints: Mapping[str, Footprint],
    nodes: Mapping[str, NodeRoom],
) -> Bid | None:
    """A bid that is entitled to more than would fit, with its maximum lowered to what would.

    Spare replicas are in the way only of other spare ones, as they leave for a Pending pod.
    """
    needed = {bid.name: grants.needed(bid) for bid in bids}
    of_needed = _fitting(bids, needed, footprints, nodes)
    of_all = _fitting(bids, grants.entitled, footprints, nodes)
    for bid in sorted(bids, key=_placing_order):
        most = max(of_needed[bid.name], of_all[bid.name], grants.replicas[bid.name])
        if most < grants.entitled[bid.name]:
            return replace(bid, max_replicas=most)
    return None


def _placing_order(bid: Bid) -> tuple[int, int]:
    return bid.priority, -bid.gpus_per_replica


def _fitting(
    bids: Sequence[Bid],
    counts: Mapping[str, int],
    footprints: Mapping[str, Footprint],
    nodes: Mapping[str, NodeRoom],
) -> dict[str, int]:
    """How many replicas each bid could run, if all were scaled to their `counts`."""
    free, fitting = _free_when_only(counts, footprints, nodes), {}
    for bid in sorted(bids, key=_placing_order):
        footprint = footprints[bid.name]
        has = len(footprint.placed)
        while has < counts[bid.name] and not footprint.refused and _place(footprint, nodes, free):
            has += 1
        fitting[bid.name] = has
    return fitting


def _free_when_only(
    kept: Mapping[str, int], footprints: Mapping[str, Footprint], nodes: Mapping[str, NodeRoom]
) -> Counter[tuple[str, str]]:
    """By node and resource, once each bid has been scaled down to its `kept` replicas."""
    free = Counter({(n, r): gpus for n, node in nodes.items() for r, gpus in node.free.items()})
    for name, footprint in footprints.items():
        for replica in footprint.placed[kept[name] :]:
            for node, gpus in replica:
                free[node, footprint.resource] += gpus
    return free


def _place(
    footprint: Footprint, nodes: Mapping[str, NodeRoom], free: Counter[tuple[str, str]]
) -> bool:
    """Takes room for one replica out of `free`, each pod on the fullest node that holds it."""
    allowed = [
        (name, footprint.resource)
        for name, node in nodes.items()
        if node.labels.items() >= footprint.selector.items()
    ]
    taken: Counter[tuple[str, str]] = Counter()
    for gpus in footprint.pod_gpus:
        if not (roomy := [node for node in allowed if free[node] - taken[node] >= gpus]):
            return False
        taken[min(roomy, key=lambda node: free[node] - taken[node])] += gpus
    free.subtract(taken)
    return True
