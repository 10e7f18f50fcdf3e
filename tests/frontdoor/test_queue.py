"""The queue, before pods at loopback addresses of their own. DNS is the test's."""

import asyncio
import socket
from contextlib import AsyncExitStack, asynccontextmanager

import pytest
from aiohttp import web

from shorttail.api.names import EASY_HEADER, HEDGE_POOLS_HEADER, OVERFLOW_HEADER
from shorttail.frontdoor import discovery
from tests.support.door import CHAT, Engine, door, free_port, until

pytestmark = pytest.mark.anyio

DRAINING = {"error": {"message": "cannot schedule new futures after shutdown"}}
GAUGES = {"running": {"names": ["running"]}, "waiting": {"names": ["waiting"]}}
BATCH = {"name": "batch", "headers": {"X-Tier": "batch"}, "priority": 1}
SOON = {"TimeToFirstToken": [60]}


@pytest.fixture
def dns(monkeypatch):
    """Each name's addresses, or the error that looking it up gives."""
    records, real = {}, socket.getaddrinfo

    def getaddrinfo(host, *rest, **named):
        if not str(host).endswith(".test"):
            return real(host, *rest, **named)
        records["asked"] = records.get("asked", 0) + 1
        if isinstance(found := records.get(host) or socket.EAI_NONAME, int):
            raise socket.gaierror(found, "no answer")
        return [(socket.AF_INET, socket.SOCK_STREAM, 6, "", (each, 0)) for each in found]

    monkeypatch.setattr(socket, "getaddrinfo", getaddrinfo)
    monkeypatch.setattr(discovery, "LOOK_SECONDS", 0.02)
    # On a busy host, a healthy pod on loopback can take longer than these to answer.
    monkeypatch.setattr(discovery, "_DNS_SECONDS", 60)
    for module in ("discovery", "pools", "overflow"):
        monkeypatch.setattr(f"shorttail.frontdoor.{module}.CONNECT_SECONDS", 60)
    return records


def pool(dns, name, count=1, **pods):
    """Its pods, and what `door` takes for it. Its Service is one more engine."""
    port = free_port()
    engines = [Engine(f"{name}{n}", f"127.0.0.{n + 2}", port) for n in range(count)]
    dns[f"{name}.test"] = [engine.host for engine in engines]
    return engines, (
        Engine(name),
        {"pods": {"host": f"{name}.test", "port": port, "vllm": True} | pods},
    )


@asynccontextmanager
async def queued(*pools, **settings):
    async with AsyncExitStack() as stack:
        for engine in (engine for engines, _ in pools for engine in engines):
            await engine.start(stack)
        async with door(*(upstream for _, upstream in pools), **{"queue": {}} | settings) as front:
            yield front


def gauge(front, name, pool="big"):
    return front.metric(f"shorttail_door_{name}", pool=pool)


async def fill(front, engine, count=1, **options):
    """Streams that keep their slots until the engine's `middle` is set."""
    engine.middle.clear()
    seen = len(engine.seen)
    asking = asyncio.gather(*(front.ask(stream=True, **options) for _ in range(count)))
    await until(lambda: len(engine.seen) == seen + count)
    return asking


async def test_pods_get_what_they_can_run_and_the_rest_waits_at_the_door(dns):
    pods, _ = big = pool(dns, "big", 2, concurrency=2)
    async with queued(big) as front:
        for pod in pods:
            pod.gate.clear()
        asking = asyncio.gather(*(front.ask(stream=bool(n % 2)) for n in range(7)))
        await until(lambda: gauge(front, "waiting_requests") == 3)
        await until(lambda: [pod.waiting for pod in pods] == [2, 2])
        pods[1].gate.set()
        await until(lambda: len(pods[1].seen) == 5)
        pods[0].gate.set()
        assert all(answer.startswith("big") for answer in await asking)
        await until(lambda: front.endings() == {"answered": 7})


async def test_a_late_request_is_served_after_one_that_came_later(dns):
    (pod,), _ = big = pool(dns, "big", concurrency=1)
    async with queued(big, edges={"TimeToFirstToken": [0.05], "EndToEnd": [60]}) as front:
        first = await fill(front, pod)
        late = asyncio.ensure_future(front.ask(stream=True))
        await until(lambda: gauge(front, "demotions_total") == 1)
        timely = asyncio.ensure_future(front.ask())
        await until(lambda: gauge(front, "waiting_requests") == 2)
        pod.middle.set()
        assert (await first, await timely, await late) == (["big0 1"], "big0 2", "big0 3")


async def test_a_request_that_waits_too_long_gets_429_and_one_that_leaves_frees_its_place(dns):
    (pod,), _ = big = pool(dns, "big", concurrency=1)
    brief = {"name": "brief", "headers": {"x-brief": "1"}, "maxWait": "50ms"}
    async with queued(big, queue={"classes": [brief]}) as front:
        first = await fill(front, pod)
        async with front.post(headers={"X-Brief": "1"}) as response:
            code = (await response.json())["error"]["code"]
            assert (response.status, code, response.headers["Retry-After"]) == (
                429,
                "queue_timeout",
                "1",
            )
        leaving = asyncio.ensure_future(front.ask())
        await until(lambda: gauge(front, "waiting_requests") == 1)
        leaving.cancel()
        await until(lambda: not gauge(front, "waiting_requests"))
        first.cancel()
        assert await front.ask() == "big0 2"
        await until(lambda: front.endings().keys() >= {"shed", "abandoned", "answered"})
        await until(lambda: not front.buffered)


async def test_batch_work_is_counted_apart_and_gives_way_in_a_full_queue(dns):
    (pod,), _ = big = pool(dns, "big", concurrency=2)
    async with queued(big, queue={"classes": [BATCH]}, maxRequests=6) as front:
        running = await fill(front, pod, headers=BATCH["headers"])
        batch = asyncio.gather(*(front.ask(headers=BATCH["headers"]) for _ in range(3)))
        await until(lambda: gauge(front, "low_priority_waiting_requests") == 3)
        usual = await fill(front, pod)
        waiting = asyncio.ensure_future(front.ask())
        await until(lambda: front.endings("big/batch") == {"shed": 1})
        pod.middle.set()
        await asyncio.gather(running, usual, batch)
        assert await waiting == "big0 3"
        assert (gauge(front, "arrivals_total"), gauge(front, "arrivals_total", "big/batch")) == (
            2,
            4,
        )


async def test_concurrency_is_learned_from_the_engines_own_gauges(dns):
    (pod,), _ = big = pool(dns, "big", **GAUGES)
    pod.gauges = lambda: (
        f'running{{a="1"}} 1\nrunning{{a="2"}} 2\nrunning_total 9\nwaiting {pod.waiting - 3}\n'
    )
    async with queued(big) as front:
        pod.gate.clear()
        asking = asyncio.gather(*(front.ask() for _ in range(5)))
        await until(lambda: gauge(front, "concurrency") == 3)
        another = asyncio.ensure_future(front.ask())
        await until(lambda: gauge(front, "waiting_requests") == 1)
        pod.gate.set()
        await asyncio.gather(asking, another)


@pytest.mark.parametrize(
    "text", ["", "running NaN\nwaiting 1", "running{ 1", "running -1\nwaiting 1"]
)
async def test_gauges_that_cannot_be_read_hold_no_request_back(dns, text):
    (pod,), _ = big = pool(dns, "big", **GAUGES)
    pod.gauges = lambda: text
    async with queued(big) as front:
        pod.gate.clear()
        asking = asyncio.gather(*(front.ask() for _ in range(40)))
        await until(lambda: pod.waiting == 40)
        pod.gate.set()
        await asking


async def test_a_door_that_dns_still_lists_has_slots_only_while_it_is_alive(dns):
    (pod,), _ = big = pool(dns, "big", concurrency=4)
    dns["doors.test"], port = ["127.0.0.1", "127.0.0.9"], free_port()
    sibling = await asyncio.start_server(lambda _, writer: writer.close(), "127.0.0.9", port)
    async with sibling, queued(big, doorsHost="doors.test", metricsPort=port) as front:
        pod.gate.clear()
        asking = asyncio.gather(*(front.ask() for _ in range(5)))
        await until(lambda: (pod.waiting, gauge(front, "waiting_requests")) == (2, 3))
        sibling.close()
        await until(lambda: pod.waiting == 4)
        pod.gate.set()
        await asking


@pytest.mark.parametrize("stream", [True, False])
async def test_a_scale_down_that_dns_has_not_heard_of_fails_no_request(dns, stream):
    (_, gone, draining), _ = big = pool(dns, "big", 3, concurrency=8)
    async with queued(big) as front:
        await gone.stop()
        draining.instead = lambda _: web.json_response(DRAINING, status=500)
        for _ in range(8):
            answers = await asyncio.gather(*(front.ask(stream=stream) for _ in range(3)))
            assert {answer.split()[0] for answer in answers} <= {"big0", "big"}
        assert (gauge(front, "pods"), gauge(front, "ejected_pods")) == (2, 1)


@pytest.mark.parametrize(
    ("status", "stream", "tries"),
    [(503, False, 2), (500, True, 2), (500, False, 1), (502, True, 1), (400, True, 1)],
)
async def test_a_request_is_sent_again_once_and_only_if_no_work_was_done(
    dns, status, stream, tries
):
    body = {"error": "The server had an error while processing your request."}
    pods, _ = big = pool(dns, "big", 3, concurrency=1)
    for pod in pods:
        pod.instead = lambda _: web.json_response(body, status=status)
    async with queued(big) as front, front.post(stream=stream) as response:
        assert (response.status, await response.json()) == (status, body)
        assert sorted(len(pod.seen) for pod in pods) == [0] * (3 - tries) + [1] * tries


async def test_another_engines_500_is_never_sent_again(dns):
    pods, _ = big = pool(dns, "big", 2, concurrency=1, vllm=False)
    for pod in pods:
        pod.status = 500
    async with queued(big) as front:
        assert (await front.ask(stream=True), sum(len(pod.seen) for pod in pods)) == (500, 1)


async def test_the_last_list_is_kept_while_dns_fails_and_with_no_pods_the_service_is_used(dns):
    big = pool(dns, "big", concurrency=1)
    async with queued(big) as front:
        dns["big.test"] = socket.EAI_AGAIN
        dns["asked"] = 0
        await until(lambda: dns["asked"] > 2)
        assert await front.ask() == "big0 1"
        dns["big.test"] = []
        await until(lambda: not gauge(front, "pods"))
        assert await front.ask() == "big 1"


async def test_a_conversation_stays_on_one_pod(dns):
    async with queued(pool(dns, "big", 3, concurrency=4)) as front:
        homes = set()
        for number in range(12):
            messages, used = [{"role": "system", "content": "Be brief."}], set()
            for turn in range(3):
                messages.append({"role": "user", "content": [{"text": f"{number} {turn} \ud800"}]})
                used.add((answer := await front.ask(messages=messages)).split()[0])
                messages.append({"role": "assistant", "content": answer})
            (home,) = used
            homes.add(home)
        assert len(homes) == 3


async def test_a_request_overflows_to_another_region_once_and_is_counted_there(dns):
    (east,), (_, ours) = here = pool(dns, "east", concurrency=1)
    (west,), (_, theirs) = there = pool(dns, "west", concurrency=1)
    ours["port"], theirs["port"] = free_port(), free_port()
    ours["overflowTo"] = {"west": f"http://127.0.0.1:{theirs['port']}"}
    theirs["overflowTo"] = {"east": f"http://127.0.0.1:{ours['port']}"}
    async with queued(here, there, edges=SOON) as front:
        first = await fill(front, east)
        assert await front.ask(stream=True) == "west0 1"
        assert OVERFLOW_HEADER not in west.seen[0][0].headers
        await until(lambda: front.endings("west") == {"answered": 1})
        assert front.endings("east") == {"overflowed": 1}

        barred = front.ask(stream=True, headers={HEDGE_POOLS_HEADER: "east"})
        forged = front.ask(stream=True, headers={HEDGE_POOLS_HEADER: "-", OVERFLOW_HEADER: "key 0"})
        staying = asyncio.gather(barred, forged)
        await until(lambda: gauge(front, "waiting_requests", "east") == 2)
        second = await fill(front, west, pool="west")
        declined = asyncio.ensure_future(front.ask(stream=True))
        await until(lambda: gauge(front, "waiting_requests", "east") == 3)
        assert gauge(front, "arrivals_total", "west") == 2
        east.middle.set()
        west.middle.set()
        await asyncio.gather(first, second)
        assert all(answer.startswith("east0") for answer in (*await staying, await declined))


async def test_the_fallback_takes_what_would_be_late_within_its_cap_and_is_not_cached(dns):
    (pod,), _ = big = pool(dns, "big", concurrency=1)
    _, (_, more) = small = pool(dns, "small", concurrency=9)
    more |= {"fallback": True, "model": "tiny"}
    async with queued(big, small, edges=SOON, fallbackPercent=50, cache={}) as front:
        first = await fill(front, pod, question="Hold on")
        assert await front.ask("Why?", stream=True) == "small0 1"
        staying = [asyncio.ensure_future(front.ask("Over the cap", stream=True))]
        await until(lambda: gauge(front, "waiting_requests") == 1)
        for options in ({"headers": {EASY_HEADER: "0"}}, {"model": "adapter"}):
            staying.append(asyncio.ensure_future(front.ask("Primary", stream=True, **options)))
        await until(lambda: gauge(front, "waiting_requests") == 3)
        pod.middle.set()
        await first
        assert all(answer.startswith("big0") for answer in await asyncio.gather(*staying))
        assert (await front.ask("Why?", stream=True)).startswith("big0")
        assert (front.endings()["overflowed"], front.endings("small")) == (1, {"answered": 1})


async def test_with_no_pod_of_the_primary_the_fallback_takes_everything(dns):
    (pod,), (service, ours) = big = pool(dns, "big", concurrency=1)
    _, (_, more) = small = pool(dns, "small", concurrency=9)
    more["fallback"] = ours["onlyPool"] = True
    async with queued(big, small, fallbackPercent=10) as front:
        await pod.stop()
        await service.stop()
        assert [await front.ask() for _ in range(3)] == ["small0 1", "small0 2", "small0 3"]


async def test_the_cap_holds_while_another_region_may_have_a_pod(dns):
    (pod,), (service, ours) = big = pool(dns, "big", concurrency=1)
    _, (_, more) = small = pool(dns, "small", concurrency=9)
    more["fallback"], ours["overflowTo"] = True, {"west": f"http://127.0.0.1:{free_port()}"}
    async with queued(big, small, fallbackPercent=25) as front:
        await pod.stop()
        await service.stop()
        assert [await front.ask() for _ in range(4)] == [503, 503, 503, "small0 1"]


async def test_a_request_that_overflows_is_not_hedged_too_and_is_no_demand_if_it_leaves(dns):
    (east,), (_, ours) = here = pool(dns, "east", concurrency=1)
    (west,), (_, theirs) = there = pool(dns, "west", concurrency=4)
    theirs["port"] = free_port()
    ours["overflowTo"] = ours["hedgeTo"] = {"west": f"http://127.0.0.1:{theirs['port']}"}
    async with queued(here, there, hedging={"after": "1ms", "budgetPercent": 50}) as front:
        first = await fill(front, east)
        west.gate.clear()
        asking = asyncio.gather(front.ask(stream=True), front.ask())
        await until(lambda: west.waiting == 2)
        asking.cancel()
        await until(lambda: front.endings("east").get("overflowed") == 2)
        assert len(west.seen) == 2
        east.middle.set()
        await first


async def test_a_door_with_no_fallback_of_its_own_uses_another_regions(dns):
    (pod,), (_, ours) = big = pool(dns, "big", concurrency=1)
    await (remote := Engine("remote")).start(stack := AsyncExitStack())
    ours["fallbackTo"] = {"remote": f"http://127.0.0.1:{remote.port}"}
    async with stack, queued(big, fallbackPercent=100) as front:
        first = await fill(front, pod)
        assert await front.ask(stream=True) == "remote 1"
        pod.middle.set()
        await first


async def test_held_requests_enter_a_pool_that_wakes_by_its_slots(dns):
    (pod,), (service, _) = big = pool(dns, "big", concurrency=1)
    dns["big.test"] = []
    async with queued(big, hold={}, started=False) as front:
        asking = asyncio.gather(*(front.ask() for _ in range(3)))
        await until(lambda: gauge(front, "held_requests") == 3)
        pod.gate.clear()
        dns["big.test"] = [pod.host]
        await service.start(front.stack)
        await until(lambda: gauge(front, "waiting_requests") == 2)
        assert not gauge(front, "held_requests")
        pod.gate.set()
        assert sorted(await asking) == ["big0 1", "big0 2", "big0 3"]


@pytest.mark.parametrize(
    "messages", [[], "text", [7], [{}], [{"role": "user", "content": [None, {"text": 7}]}, None]]
)
async def test_messages_of_any_shape_are_the_engines_to_judge(dns, messages):
    async with queued(pool(dns, "big", 2, concurrency=1)) as front:
        response = await front.client.post(front.url() + CHAT, json={"messages": messages})
        assert response.status == 200
