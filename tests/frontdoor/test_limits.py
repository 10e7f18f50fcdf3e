"""Whatever clients and engines send or leave unread, memory is bounded and others are served."""

import asyncio
import gzip
import json
import tracemalloc

import pytest
from aiohttp import web

from shorttail.act import doors, manifests, renderings
from shorttail.api.aideployment import AIDeploymentSpec
from shorttail.decide.inputs import Pool
from shorttail.frontdoor import sizes
from shorttail.frontdoor.budget import SMALL_BYTES, Budget
from shorttail.frontdoor.call import Refusal
from shorttail.observe.doors import Entrance
from shorttail.observe.pools import Site
from tests.support.door import CHAT, Engine, door, event, until, upload

pytestmark = pytest.mark.anyio
MIB = 1 << 20
STREAM = upload(b'{"stream": true}')


def shorten(monkeypatch, **seconds):
    for name, value in seconds.items():
        monkeypatch.setattr(f"shorttail.frontdoor.clients.{name}", value)


async def status(reader):
    async with asyncio.timeout(20):
        return int((await reader.readline()).split()[1])


def test_large_claims_leave_room_for_small_ones_and_all_is_given_back():
    budget = Budget(8 * MIB)
    with budget.claim(7 * MIB) as large:
        assert not large.try_resize(7 * MIB + 1)
        assert not budget.claim().try_resize(1, optional=True)
        small = [budget.claim(SMALL_BYTES) for _ in range(MIB // SMALL_BYTES)]
        for size, refused_with in ((1, 429), (7 * MIB + 1, 413)):
            with pytest.raises(Refusal) as refused:
                budget.claim(size)
            assert refused.value.status == refused_with
    assert budget.used == sum(claim.size for claim in small) == MIB


def listed(item, count=20_000):
    return b'{"a":[%s]}' % b",".join(item.replace(b"#", b"%d" % n) for n in range(count))


TEXTS = {
    "objects": listed(b"{}"),
    "lists": listed(b"[[[[]]]]"),
    "keys": listed(b'{"#":{"k#":"\\u0100#"}}'),
    "numbers": listed(b"1e15"),
    "strings": listed(b'"\\\\\\"\\\\",{}'),
    "prose": listed(b'"%s"' % (b"a" * 200_000), 1),
    "one emoji": listed(b'"%s\\u0100\\ud83d\\ude00"' % (b"a" * 200_000), 1),
    "one raw emoji": listed(b'"%s\\n%s"' % (b"a" * 200_000, "\U0001f600".encode()), 1),
    "accents": listed(b'"%s"' % ("\u00e9" * 100_000).encode(), 1),
    "deletes": listed(b'"%s"' % (b"\x7f" * 200_000), 1),
    "utf-16": listed(b"{}").decode().replace("a", "\u0122").encode("utf-16"),
}


@pytest.mark.parametrize("text", TEXTS.values(), ids=TEXTS)
def test_json_takes_no_more_memory_than_is_claimed_for_it(text):
    size, fixed = sizes.of_json(text), 4096
    tracemalloc.start()
    try:
        body = json.loads(text)
        json.dumps(body).encode()
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak <= size + fixed


@pytest.mark.parametrize(("path", "expected"), [(CHAT, 413), ("/v1/embeddings", 200)])
async def test_a_small_request_that_would_decode_to_a_huge_one_is_never_decoded(path, expected):
    engine, body = Engine("big"), b'{"model":"public","a":[%s{}]}' % (b"{}," * 200_000)
    async with door((engine, {"model": "renamed"}), bufferMiB=16) as front:
        request = upload(gzip.compress(body), b"Content-Encoding: gzip", path=path)
        assert await status(await front.send(request)) == expected
        assert [sent["model"] for _, sent in engine.seen] == ["public"] * (expected == 200)
        await until(lambda: not front.buffered)


@pytest.mark.parametrize("text", ['{"a":[1,2]},', "\u4e2d\U0001f600"], ids=["code", "wide"])
async def test_a_prompt_as_long_as_the_limit_allows_passes_whatever_it_says(text):
    engine, unit = Engine("big"), json.dumps(text, ensure_ascii=False)[1:-1].encode()
    body = b'{"prompt":"%s"}' % (unit * ((4 * MIB - 20) // len(unit)))
    async with door(engine, maxBodyMiB=4, maxRequests=1, maxOutputTokens=9, cache={}) as front:
        assert await status(await front.send(upload(body))) == 200


async def test_large_requests_that_fill_the_budget_are_shed_and_an_ordinary_one_is_served():
    engine = Engine("big")
    engine.gate.clear()
    async with door(engine, bufferMiB=16) as front:
        large = []
        while not front.endings():
            large.append(asyncio.ensure_future(front.ask("a" * 500_000)))
            await until(lambda: engine.waiting == len(large) or large[-1].done())
        ordinary = asyncio.ensure_future(front.ask())
        await until(lambda: engine.waiting == len(large))
        assert (await large.pop(), front.endings()) == (429, {"shed": 1})
        assert 8 * MIB < front.buffered <= 16 * MIB
        engine.gate.set()
        assert len(set(await asyncio.gather(ordinary, *large)) - {429}) == len(large) + 1
        await until(lambda: not front.buffered)


async def test_an_upload_that_stalls_is_refused_and_is_no_miss(monkeypatch):
    shorten(monkeypatch, UPLOAD_SECONDS=0.02)
    async with door(Engine("big")) as front:
        assert await status(await front.send(upload(b"{", length=9))) == 408
        assert (front.endings(), front.buffered) == ({}, 0)


async def test_an_upload_that_trickles_is_refused_too(monkeypatch):
    shorten(monkeypatch, UPLOAD_SECONDS=0.2)

    async def trickle():
        for _ in range(2000):
            yield b" "
            await asyncio.sleep(0.01)

    async with door(Engine("big")) as front:
        assert (await front.client.post(front.url() + CHAT, data=trickle())).status == 408


async def test_headers_that_never_end_are_claimed_and_hung_up_on(monkeypatch):
    start = b"POST / HTTP/1.1\r\n" + b"X: %s\r\n" % (b"a" * 8000) * 100
    async with door(Engine("big")) as front, asyncio.timeout(20):
        await front.send(start)
        await until(lambda: front.buffered > len(start))
        shorten(monkeypatch, UPLOAD_SECONDS=0.02)
        assert await (await front.send(start[:100])).read() == b""


async def test_the_upload_deadline_spares_a_slow_answer_and_an_idle_connection(monkeypatch):
    shorten(monkeypatch, UPLOAD_SECONDS=0)
    engine = Engine("big")
    engine.gate.clear()
    async with door(engine) as front:
        reader = await front.send(upload(b"{}"))
        await until(lambda: engine.waiting)
        engine.gate.set()
        await reader.readuntil(b"big 1")
        await reader.readuntil(b"0\r\n\r\n")
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(reader.read(), 0.05)


@pytest.mark.parametrize(
    ("limit", "sent"),
    [({"maxRequests": 8}, 1), ({"bufferMiB": 16}, 90_000)],
    ids=["places", "bytes"],
)
async def test_stalled_uploads_give_way_to_an_ordinary_request(monkeypatch, limit, sent):
    shorten(monkeypatch, UPLOAD_SECONDS=3600)
    async with door(Engine("big"), **limit) as front:
        readers = [await front.send(upload(b" " * sent, length=MIB)) for _ in range(100)]
        answers = [asyncio.ensure_future(status(reader)) for reader in readers]
        await until(lambda: sum(answer.done() for answer in answers) >= 20)
        assert await front.ask() == "big 1"
        assert {answer.result() for answer in answers if not answer.cancel()} <= {408, 429}


@pytest.mark.parametrize("settings", [{}, {"cache": {}}], ids=["plain", "cached"])
async def test_a_client_that_never_reads_is_hung_up_on_and_frees_everything(monkeypatch, settings):
    shorten(monkeypatch, WRITE_SECONDS=0.05)
    engine = Engine("big")
    engine.filler = 2000
    async with door(engine, maxRequests=1, **settings) as front:
        await front.send(STREAM)
        await until(lambda: engine.cancelled)
        assert (front.endings(), front.buffered) == ({"cancelled": 1}, 0)
        assert await front.ask() == "big 2"


@pytest.mark.parametrize("settings", [{}, {"cache": {}}], ids=["plain", "cached"])
async def test_clients_that_never_read_give_way_before_their_deadline(monkeypatch, settings):
    shorten(monkeypatch, WRITE_SECONDS=3600)
    monkeypatch.setattr("shorttail.frontdoor.stalls.WRITE_GRACE_SECONDS", 0.05)
    engine = Engine("big")
    engine.filler = 2000
    async with door(engine, maxRequests=8, bufferMiB=16, **settings) as front, asyncio.timeout(20):
        for seed in range(8):
            await front.send(upload(b'{"stream": true, "seed": %d}' % seed))
        await until(lambda: len(engine.seen) == 8)
        while (answer := await front.ask()) == 429:
            await asyncio.sleep(0.01)
        assert answer == "big 9"


async def test_a_websocket_whose_client_never_reads_is_hung_up_on(monkeypatch):
    shorten(monkeypatch, WRITE_SECONDS=0.05)

    async def talk(request):
        await (socket := web.WebSocketResponse()).prepare(request)
        for _ in range(2000):
            await socket.send_bytes(bytes(65536))
        return socket

    engine = Engine("big")
    engine.instead = talk
    async with door(engine) as front, front.client.ws_connect(front.url() + "/v1/realtime"):
        await until(lambda: not front.metric("shorttail_door_open_requests", pool="big"))
        await until(lambda: not front.buffered)


LONG = b"x" * (8 * MIB)
LONG_STREAMS = {
    CHAT: b'data: {"a": "%s"}\n\n%s' % (LONG, event(finish_reason="stop")),
    "/v1/responses": b'data: {"type": "response.created"}\n\ndata: {"a": "%s"}\n\n' % LONG,
}


@pytest.mark.parametrize("path", LONG_STREAMS)
@pytest.mark.parametrize("settings", [{}, {"hedging": {"after": "1h"}}], ids=["plain", "hedged"])
async def test_a_huge_line_from_an_engine_passes_whole_and_is_not_kept(path, settings):
    engine, content = Engine("big"), LONG_STREAMS[path]

    async def hold_back_the_end(request):
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await response.prepare(request)
        await response.write(content[: 7 * MIB])
        await engine.middle.wait()
        await response.write(content[7 * MIB :])
        return response

    engine.instead = hold_back_the_end
    engine.middle.clear()
    async with door(engine, **settings) as front, asyncio.timeout(20):
        response = await front.client.post(front.url() + path, json={"stream": True})
        start = await response.content.readexactly(7 * MIB)
        assert front.buffered < 2 * MIB
        engine.middle.set()
        assert start + await response.content.read() == content
        await until(front.endings)
        assert front.endings() == {"answered": 1}
        assert front.metric("gen_ai_server_time_to_first_token_seconds_count", pool="big") == 1


def container(rules, uid="uid", **front_door):
    model = {"engine": "vLLM", "name": "test", "image": "vllm", "source": "org/model"}
    model["replicas"] = {"min": 1, "max": 2}
    sla = {"objectives": [{"metric": "TimeToFirstToken", "target": "1s"}]}
    spec = AIDeploymentSpec.model_validate({"sla": sla, "model": model, "frontDoor": front_door})
    way_in, owner = Entrance("door", 8000, None, None), manifests.Owner("ns", "chat", uid)
    site = Site(Pool("chat", None), "chat", 8000, (), True, entrance=way_in)
    config = doors.configuration(owner, spec, spec.front_door, "door", [site], "cluster.local")
    if rules is not renderings.LATEST:
        return doors._template(config, "image", rules)["spec"]["containers"][0]
    made = doors.deployment(owner, "door", None, spec.front_door, config, None, "image")
    return made["spec"]["template"]["spec"]["containers"][0]


def limited(memory, name="door", **more):
    resources = {"limits": {"memory": memory}} | more
    return {"podTemplate": {"spec": {"containers": [{"name": name, "resources": resources}]}}}


@pytest.mark.parametrize(
    ("settings", "request_"),
    [
        ({}, "384Mi"),
        ({"maxBodyMiB": 32}, "640Mi"),
        ({"maxRequests": 8000}, "1128Mi"),
        ({"bufferMiB": 100, "cache": {}}, "292Mi"),
        (limited("256Mi"), "256Mi"),
        (limited("0.3G"), "286Mi"),
        (limited(200 * MIB), "200Mi"),
        (limited("1Gi"), "384Mi"),
        (limited("much"), "384Mi"),
        (limited("64Mi", name="sidecar"), "384Mi"),
        (limited("256Mi", requests={"memory": "100Mi"}), "100Mi"),
        ({"podTemplate": {"spec": {"resources": {"limits": {"memory": "300Mi"}}}}}, "300Mi"),
    ],
)
def test_the_pods_memory_request_follows_the_bound(settings, request_):
    assert container(renderings.LATEST, **settings)["resources"]["requests"]["memory"] == request_


def test_each_resource_has_its_own_hedge_key_and_a_running_pod_is_given_none():
    def key(rules, uid):
        given = container(rules, uid, hedging={"after": "1s"})["args"][0]
        return json.loads(given).get("hedgeKey")

    assert len({key(renderings.LATEST, uid) for uid in "aab"} - {None}) == 2
    assert key(renderings.Rules.FIRST, "a") is None
