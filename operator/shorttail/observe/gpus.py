"""The GPUs that a pool's pods hold, and those that the nodes have left."""

import math
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from shorttail.api.conditions import Reason
from shorttail.api.gpubudget import Member
from shorttail.api.model import ModelSpec
from shorttail.decide.gpus.nodes import Footprint, NodeRoom
from shorttail.decide.inputs import Pool
from shorttail.kube import kinds
from shorttail.observe.cache.cluster import Cluster, Key
from shorttail.observe.cache.records import Deployment, Node, Pod


@dataclass(frozen=True, slots=True)
class GpuUse:
    footprint: Footprint
    pods: tuple[tuple[str, int], ...]
    """Each pod that has or waits for GPUs, and how many."""
    sizes: tuple[int, ...]
    """The GPUs of each replica. They differ while a rollout changes the number."""
    staying: int
    draining: tuple[tuple[int, float], ...]
    """The GPUs of each pod that is stopping, and when its grace period ends."""
    lost: int
    """Of pods that cannot finish draining, because their node has stopped reporting."""
    scheduled: int
    """Of every pod that is on a node."""
    surges: bool
    """Kubernetes has added a pod beyond the replicas, for a rolling update."""
    unplaced: int
    """The GPUs of the smallest pod that the scheduler has refused for lack of them, or else 0."""
    size_is_sure: bool
    """A /scale shows no pod template, so only a replica that is whole tells its GPUs."""

    @property
    def per_replica(self) -> int:
        return sum(self.footprint.pod_gpus)

    @property
    def finds_no_gpu(self) -> bool:
        return self.unplaced > 0


def use_of(
    pool: Pool,
    model: ModelSpec,
    workload: Deployment | None,
    pods: Sequence[Pod],
    trial_pods: Sequence[Pod],
) -> GpuUse:
    variant = next((each for each in model.variants or () if each.name == pool.variant), None)
    resource = (variant and variant.gpu_resource_name) or model.gpu_resource_name

    def holders(replica: Pod) -> Iterator[tuple[Pod, int]]:
        for pod in (replica, *replica.workers):
            if not pod.gone_at and (gpus := dict(pod.devices).get(resource)):
                yield pod, gpus

    present = [pod for pod in pods if not pod.leaving]
    by_scale = workload is not None and workload.selector is not None
    shapes = [tuple(gpus for _, gpus in holders(pod)) for pod in present]
    if by_scale:
        pod_gpus = max(shapes, key=sum, default=(1,))
    elif workload:
        # Not the spec's figure, as an edit may never be carried out.
        pod_gpus = max([(dict(workload.devices).get(resource, 0),), *shapes], key=sum)
    else:
        pod_gpus = (asked_for(model, pool),)
    placed = (
        tuple((pod.node, gpus) for pod, gpus in holders(replica) if pod.node)
        for replica in _kept_longest_first([pod for pod in present if pod.node], pool.has_ordinals)
    )
    selector = dict(workload.node_selector) if workload else {}
    held = [each for replica in (*pods, *trial_pods) for each in holders(replica)]
    # A replica of several pods may lack one for a while, and is no smaller for that.
    by_template = dict(
        sorted(zip((pod.template for pod in present), map(sum, shapes), strict=True))
    )
    refused = (n for pod, n in held if _is(pod, Reason.GPU_UNAVAILABLE) and not pod.leaving)
    return GpuUse(
        Footprint(resource, pod_gpus, selector, tuple(placed), pool.unschedulable > 0),
        pods=tuple((pod.name, gpus) for pod, gpus in held),
        sizes=tuple(by_template[pod.template] for pod in present if pod.ready or not by_scale),
        staying=sum(gpus for pod, gpus in held if not pod.leaving),
        draining=tuple(
            (gpus, pod.grace_ends_at or math.inf)
            for pod, gpus in held
            if pod.leaving and not _is(pod, Reason.NODE_LOST)
        ),
        lost=sum(gpus for pod, gpus in held if pod.leaving and _is(pod, Reason.NODE_LOST)),
        scheduled=sum(gpus for pod, gpus in held if pod.node),
        surges=len(by_template) > 1 and len(present) > pool.replicas,
        unplaced=min(refused, default=0),
        size_is_sure=not by_scale or any(pod.ready for pod in present),
    )


def asked_for(model: ModelSpec, pool: Pool) -> int:
    own = (each.gpus for each in model.variants or () if each.name == pool.variant)
    return next((gpus for gpus in (*own, model.gpus) if gpus is not None), 0)


def owned_by(
    key: Key, uid: str, member: Member, overriding: Sequence[Member], cluster: Cluster, reader: Key
) -> int:
    """For an AIDeployment whose spec cannot be read: the GPUs of the pools that it has made."""

    def names(entry: Member, pool: Deployment) -> bool:
        return entry.variant in (None, pool.variant) and entry.region in (None, pool.region)

    found = cluster.group(Key(kinds.DEPLOYMENT, key.namespace, uid), reader)
    return sum(
        pool.replicas * count
        for pool in found
        if isinstance(pool, Deployment)
        and names(member, pool)
        and not any(names(entry, pool) for entry in overriding)
        for name, count in pool.devices
        if name.endswith("/gpu")
    )


def draining_in(namespaces: Collection[str], cluster: Cluster) -> Iterator[tuple[Key, int]]:
    for key in cluster.keys(kinds.POD):
        if key.namespace in namespaces and isinstance(pod := cluster.get(key), Pod):
            gpus = sum(count for name, count in pod.devices if name.endswith("/gpu"))
            if gpus and pod.leaving and not pod.gone_at:
                yield key, gpus


def _is(pod: Pod, reason: Reason) -> bool:
    return pod.obstacle is not None and pod.obstacle.reason is reason


def _kept_longest_first(pods: Sequence[Pod], ordinals: bool) -> list[Pod]:
    """A StatefulSet removes its last pod. A ReplicaSet removes first the pods that are not ready,
    then those on the nodes that have most of its pods, and then the newest."""
    if ordinals:
        return sorted(pods, key=lambda pod: (len(pod.name), pod.name))
    crowds = Counter(pod.node for pod in pods)
    return sorted(pods, key=lambda p: (not p.ready, crowds[p.node], p.ready_at or p.created_at))


def room_on_nodes(cluster: Cluster) -> dict[str, NodeRoom]:
    """The pods of Jobs, and those in namespaces that are not watched, are not seen."""
    nodes = [n for key in cluster.keys(kinds.NODE) if isinstance(n := cluster.get(key), Node)]
    free = {node.name: Counter(dict(node.devices)) for node in nodes if node.devices}
    for pod in map(cluster.get, cluster.keys(kinds.POD)):
        if isinstance(pod, Pod) and pod.node in free and not pod.leaving:
            free[pod.node].subtract(dict(pod.devices))
    return {n.name: NodeRoom(dict(n.labels), free[n.name]) for n in nodes if n.devices}
