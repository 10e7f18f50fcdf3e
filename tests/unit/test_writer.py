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


def test_replicas_that_keep_being_reverted_are_left_alone_for_ten_minutes():
    cluster, client = cluster_with(), BrokenWebhook()
    writer = Writer(client, cluster, KEY, "uid")

    def reverted_and_written(at):
        managers = [{"manager": "argocd", "fieldsV1": {"f:spec": {"f:replicas": {}}}}]
        cluster.put(
            kinds.DEPLOYMENT, body("east", {"managedFields": managers}, spec={"replicas": 2})
        )
        return asyncio.run(writer.send([Scale("east", 5)], NOW + at))

    assert [reverted_and_written(at).contest for at in (0, 400, 800, 1200)] == [None] * 4
    assert reverted_and_written(1210).contest.message.startswith("argocd keeps undoing")
    assert not reverted_and_written(1800).scaled
    assert reverted_and_written(1811).scaled
