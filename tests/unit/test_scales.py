"""Workloads that are known only by their /scale, and pods that are no Deployment's."""

import asyncio

from shorttail.api.model import ScaleTarget
from shorttail.api.times import stamp
from shorttail.kube import kinds
from shorttail.kube.client import ApiError
from shorttail.observe.cache.cluster import Cluster, Key
from shorttail.observe.cache.reading import READERS
from shorttail.reconcile.scales import Scales
from tests.support.objects import NOW, body, pod

TARGET = ScaleTarget(api_version="example.com/v1", kind="Herd", name="llama")


class Server:
    error = None

    async def request(self, method, path):
        if self.error:
            raise self.error
        if path.endswith("/scale"):
            return body("llama", spec={}, status={"selector": "app=llama"})
        listed = {"herds": "Herd", "herds/scale": "Scale", "herds/status": "Herd"}
        return {
            "resources": [{"name": n, "kind": k, "namespaced": True} for n, k in listed.items()]
        }


def test_a_scale_that_cannot_be_read_holds_things_up_briefly_and_later_not_at_all():
    server, cluster = Server(), Cluster(lambda key: None)
    scales = Scales(server, cluster, "ns")

    def refresh(now):
        return asyncio.run(scales.refresh([TARGET], True, now))

    server.error = ApiError(500, "no spec.replicas")
    assert (refresh(NOW), refresh(NOW + 10)) == (False, True)
    assert scales.lookups[TARGET].problem.message.endswith("no spec.replicas")
    for server.error in (None, ApiError(503, "down")):
        assert refresh(NOW + 20)
        lookup = scales.lookups[TARGET]
        assert (lookup.problem, cluster.get(Key(lookup.kind, "ns", "llama")).replicas) == (None, 0)
    scales.close()
    assert not cluster.keys(lookup.kind)


def test_the_time_that_init_containers_run_is_loading_and_not_the_pull():
    ran = {"terminated": {"startedAt": stamp(NOW + 20), "finishedAt": stamp(NOW + 620)}}
    runs = {"running": {"startedAt": stamp(NOW + 650)}}
    statuses = {"initContainerStatuses": ran, "containerStatuses": runs}
    status = {field: [{"restartCount": 0, "state": state}] for field, state in statuses.items()}
    assert READERS[kinds.POD](pod("a") | {"status": status}).started_at == NOW + 50
