import asyncio

from shorttail.kube import kinds
from shorttail.kube.client import ApiError
from shorttail.observe.cluster import Key
from shorttail.runtime import watches
from shorttail.runtime.watches import Watches
from tests.support.objects import body, cluster_with
from tests.support.specs import raw_spec


def test_a_deletion_that_the_watch_missed_is_found_by_listing():
    kept, gone = (body(name, spec={}) for name in ("kept", "gone"))

    class Api:
        async def items(self, kind, _namespace):
            if kind is kinds.SERVICE:
                yield kept

    cluster = cluster_with()
    for service in (kept, gone):
        cluster.put(kinds.SERVICE, service)
    asyncio.run(Watches(Api(), cluster).list_all())
    assert cluster.keys(kinds.SERVICE) == [Key(kinds.SERVICE, "ns", "kept")]


class ApiWithRoles:
    """Each namespace has one AIDeployment. In `ns`, the kinds in `forbidden` cannot be read."""

    def __init__(self, *forbidden):
        self.forbidden, self.refusals = forbidden, 0

    async def request(self, _method, path, **_):
        if any(path == kind.path("ns") for kind in self.forbidden):
            self.refusals += 1
            raise ApiError(403, "forbidden")

    async def items(self, kind, namespace):
        await self.request("GET", kind.path(namespace))
        if kind is kinds.AI_DEPLOYMENT:
            yield body("chat", {"namespace": namespace}, spec=raw_spec())


def watching_two_namespaces(api):
    cluster = cluster_with()
    cluster.namespaces = ["ns", "other"]
    watching = Watches(api, cluster)
    asyncio.run(watching.list_all())
    return watching, cluster


def test_a_namespace_that_can_be_read_only_in_part_is_not_acted_on():
    watching, cluster = watching_two_namespaces(ApiWithRoles(kinds.POD))
    late = {"type": "MODIFIED", "object": body("chat", spec=raw_spec())}
    asyncio.run(watching._on_event(late, kinds.AI_DEPLOYMENT))
    assert cluster.keys(kinds.AI_DEPLOYMENT) == [Key(kinds.AI_DEPLOYMENT, "other", "chat")]


def test_the_operator_restarts_once_a_lost_namespace_can_be_read_whole(monkeypatch):
    monkeypatch.setattr(watches, "ABSENT_KIND_SECONDS", 0)
    api = ApiWithRoles(kinds.SERVICE)
    watching, _ = watching_two_namespaces(api)

    async def give_the_role_back():
        listing = asyncio.create_task(watching.keep_listing())
        while api.refusals < 3 and not watching._restart.is_set():
            await asyncio.sleep(0)
        early, api.forbidden = watching._restart.is_set(), ()
        await asyncio.wait_for(watching._restart.wait(), 30)
        listing.cancel()
        return early

    assert not asyncio.run(give_the_role_back())
