"""The whole operator on a fake API server: its watches, its start, and its workers."""

import asyncio
from contextlib import asynccontextmanager

import pytest

from shorttail.api.settings import Settings
from shorttail.kube import kinds
from shorttail.kube.client import ApiError
from shorttail.observe.cache.cluster import Cluster, Key
from shorttail.runtime import operator, watches
from shorttail.runtime.operator import WORKERS, Operator
from shorttail.runtime.watches import Watches
from tests.support.cluster import condition
from tests.support.controllers import Controllers, Platform
from tests.support.specs import GATEWAY, TWO_REGIONS


class HangingPrometheus:
    async def now(self):
        return 0.0

    async def check(self):
        return None

    async def read(self, *_, **__):
        await asyncio.Event().wait()

    minutes = read


@pytest.fixture(autouse=True)
def _no_waits(monkeypatch):
    monkeypatch.setattr(watches, "ABSENT_SECONDS", 0.001)
    monkeypatch.setattr(watches, "RETRY_SECONDS", 0.001)
    monkeypatch.setattr(operator, "SLOW_SECONDS", 0.001)


async def until(holds):
    async with asyncio.timeout(30):
        while not holds():
            await asyncio.sleep(0.001)


@asynccontextmanager
async def leading(api, namespaces=()):
    settings = Settings(prometheus={"url": "http://prometheus"}, namespaces=list(namespaces))
    running = Operator(settings, api, HangingPrometheus())
    task = asyncio.create_task(running.run())
    await until(lambda: running.health()["leading"])
    yield running
    assert not task.done()
    task.cancel()


def serving_in_two_regions():
    world = Controllers()
    world.api.apply_resource(
        regions=TWO_REGIONS, routing=GATEWAY, model={"capacity": {"requestsPerSecond": 9}}
    )
    world.run(12)
    assert world.api.weights() == {"chat-east": 100, "chat-west": 0}
    return world.api


@pytest.mark.parametrize("lost", ["before it leads", "after"])
def test_a_new_leader_fails_over_while_prometheus_hangs(lost):
    api = serving_in_two_regions()

    async def lose_east():
        api.down = {"chat-east"}
        if lost != "after":
            api.run_pods()
        async with leading(api) as running:
            await until(running.gauges)
            api.run_pods()
            await until(lambda: api.weights() == {"chat-west": 100})

    asyncio.run(lose_east())


def test_a_new_leader_routes_round_a_lost_front_door_while_prometheus_hangs():
    world = Controllers()
    world.api.apply_resource(routing=GATEWAY, frontDoor={})
    world.run(4)
    assert world.api.weights() == {"chat-door": 100}
    world.api.down = {"chat-door"}
    world.api.run_pods()

    async def restart():
        async with leading(world.api):
            await until(lambda: world.api.weights() == {"chat": 100})

    asyncio.run(restart())


@pytest.mark.parametrize("kind", [kinds.NODE, kinds.GPU_BUDGET])
def test_a_busy_api_server_is_asked_again_at_the_start(kind):
    api, cluster = Platform(), Cluster(lambda key: None)
    api.list_errors[kind, ""] = 429

    async def start():
        listing = asyncio.create_task(Watches(api, cluster, lambda: None).list_all())
        await until(lambda: kinds.AI_DEPLOYMENT in cluster.served)
        api.list_errors.clear()
        await listing

    asyncio.run(start())
    assert (len(cluster.keys(kinds.NODE)), kind in cluster.served) == (2, True)


def test_a_new_leader_leaves_the_verdict_alone_until_prometheus_answers():
    api = serving_in_two_regions()
    before, api.writes = api.status(), []

    async def restart():
        async with leading(api):
            api.apply_resource("new")
            await until(lambda: api.status("new").conditions)

    asyncio.run(restart())
    assert (api.status(), before.sla.state) == (before, "Met")
    assert {write.name for write in api.writes} == {"new"}


def test_resources_whose_writes_hang_hold_up_no_other():
    api = serving_in_two_regions()
    api.hangs = lambda path: "/stuck" in path

    async def lose_east():
        async with leading(api):
            for number in range(2 * WORKERS):
                api.apply_resource(f"stuck-{number}", namespace="other")
            await until(lambda: api.hanging >= WORKERS)
            api.down = {"chat-east"}
            api.run_pods()
            await until(lambda: api.weights() == {"chat-west": 100})

    asyncio.run(lose_east())


@pytest.mark.parametrize("kind", watches.INCIDENTAL)
@pytest.mark.parametrize("status", [403, 500])
def test_a_kind_that_serving_does_not_need_may_fail_to_list(kind, status):
    api = Platform()
    api.list_errors[kind, ""] = status
    api.apply_resource()

    async def start():
        async with leading(api):
            await until(lambda: api.status().conditions)

    asyncio.run(start())
    assert api.replicas("chat") == 1


def test_a_namespace_is_left_alone_until_it_can_be_read_whole():
    api = Platform()
    api.list_errors[kinds.POD, "ns"] = 403

    async def give_the_role_back():
        async with leading(api, ["ns", "other"]):
            for namespace in ("ns", "other"):
                api.apply_resource(namespace=namespace)
            await until(lambda: api.status(namespace="other").conditions)
            assert not api.status().conditions
            api.list_errors.clear()
            await until(lambda: api.status().conditions)

    asyncio.run(give_the_role_back())


@pytest.mark.parametrize("namespaces", [[], ["ns", "default"]])
def test_a_kind_that_is_installed_later_is_watched(namespaces):
    api = Platform()
    api.list_errors = {(kinds.HTTP_ROUTE, name): 404 for name in namespaces or [""]}

    async def install():
        async with leading(api, namespaces):
            api.apply_resource(routing=GATEWAY)
            await until(lambda: condition(api.status(), "Ready") == "False GatewayAPIMissing")
            api.list_errors.clear()
            await until(lambda: (kinds.DEPLOYMENT, "ns", "chat") in api.objects)

    asyncio.run(install())


@pytest.mark.parametrize("namespaces", [[], ["ns"]])
def test_budgets_of_the_operators_namespace_count_once_their_kind_is_installed(namespaces):
    api, home = Platform(), "default"
    api.list_errors = {(kinds.GPU_BUDGET, name): 404 for name in ("", "ns", home)}
    api.apply_resource(model={"replicas": {"min": 3, "max": 3}})
    spec = {"gpus": 8, "members": [{"namespace": "ns", "name": "chat"}]}

    def status():
        return api.objects[kinds.GPU_BUDGET, home, "gpus"].get("status", {})

    async def install():
        async with leading(api, namespaces):
            await until(lambda: api.status().conditions)
            assert api.replicas("chat") == 3
            api.put(kinds.GPU_BUDGET, "gpus", namespace=home, spec=spec)
            api.list_errors.clear()
            await until(lambda: status().get("inUse") == 3)

    asyncio.run(install())


def test_the_operator_does_not_start_without_a_kind_that_it_needs():
    api = Platform()
    api.list_errors[kinds.VECTOR_INDEX, ""] = 404
    with pytest.raises(ApiError, match="no VectorIndex kind"):
        asyncio.run(Watches(api, Cluster(lambda key: None), lambda: None).list_all())


def test_a_deletion_that_the_watch_missed_is_found_by_listing():
    api, cluster = Platform(), Cluster(lambda key: None)

    async def miss_one():
        watching = Watches(api, cluster, lambda: None)
        await watching.list_all()
        task = asyncio.create_task(watching.run())
        for name in ("kept", "gone"):
            api.put(kinds.SERVICE, name, spec={})
        await until(lambda: len(cluster.keys(kinds.SERVICE)) == 2)
        api.delete(kinds.SERVICE, "gone")
        api.lose_history()
        await until(lambda: cluster.keys(kinds.SERVICE) == [Key(kinds.SERVICE, "ns", "kept")])
        task.cancel()

    asyncio.run(miss_one())
