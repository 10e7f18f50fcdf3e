"""Which pods' metrics tell how long a region's searches of an index take."""

from collections.abc import Collection, Sequence

from shorttail.kube import kinds
from shorttail.observe import services
from shorttail.observe.cache.cluster import View
from shorttail.observe.cache.records import Pod


def pods_read(service: str, pods: Sequence[str], region: str, view: View) -> list[str]:
    """The pods of a copy that a region reads: its local ones or, if it has none, all."""
    local = {endpoint.pod for endpoint in services.ready_in(view, service, region)}
    return [pod for pod in pods if pod in local] or list(pods)


def timed_by(
    exporters: Collection[str],
    region: str,
    read: Collection[str],
    index_pods: Collection[str],
    view: View,
) -> list[str]:
    """The region's own clients or, if none exports the metric, the pods that they read."""
    pods = (view.get(kinds.POD, name, Pod) for name in exporters if name not in index_pods)
    clients = [pod.name for pod in pods if pod and services.region_of(view, pod.node) == region]
    return clients or [pod for pod in read if pod in exporters]
