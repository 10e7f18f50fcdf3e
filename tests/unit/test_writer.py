import asyncio

from shorttail.act.writer import Writer
from shorttail.act.writes import Apply, Delete, Scale
from shorttail.api.conditions import Reason
from shorttail.kube import kinds
from shorttail.kube.client import ApiError
from tests.support.objects import KEY, NOW, body, cluster_with


class BrokenWebhook:
    def __init__(self):
        self.scaled = []

    async def apply(self, kind, sent):
        raise ApiError(500, "failed calling webhook")

    async def merge(self, path, patch):
        self.scaled.append((path.split("/")[-2], patch["spec"]["replicas"]))


def test_when_the_route_cannot_be_written_pools_grow_and_none_shrinks_or_goes():
    cluster, client = cluster_with(), BrokenWebhook()
    for name in ("east", "west"):
        cluster.put(kinds.DEPLOYMENT, body(name, spec={"replicas": 2}))
    writes = [
        Apply(kinds.HTTP_ROUTE, "chat", {}),
        Scale("east", 1),
        Scale("west", 3),
        Delete(kinds.SERVICE, "east", "uid"),
    ]
    outcome = asyncio.run(Writer(client, cluster, KEY, "uid").send(writes, NOW))
    assert client.scaled == [("west", 3)]
    assert (outcome.scaled, outcome.failure.reason) == ({"west"}, Reason.WRITE_REFUSED)
