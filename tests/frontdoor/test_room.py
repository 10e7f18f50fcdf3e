"""The bound on memory leaves ordinary use alone, and a full front door says that it is full."""

import asyncio
import gc
import json
import tracemalloc
from contextlib import ExitStack

import pytest
from aiohttp import WSCloseCode, WSMsgType, web

from shorttail.frontdoor import server, sizes, stalls
from shorttail.frontdoor.budget import SMALL_BYTES, Budget
from shorttail.frontdoor.clients import Clients
from shorttail.frontdoor.stalls import Awaited, Stalls
from tests.support.door import CHAT, Engine, door, until, upload

pytestmark = pytest.mark.anyio
MIB = 1 << 20
PROSE = "The quick brown fox, it is said, jumps over the lazy dog and runs into the woods again. "


def chat(content, **more):
    return {"model": "public", "messages": [{"role": "user", "content": content}]} | more


@pytest.fixture
def fill(monkeypatch):
    """Gives a function that claims all but some bytes of the front door's budget."""
    made = []
    monkeypatch.setattr(server, "Clients", lambda config: made.append(Clients(config)) or made[-1])

    def claim_all(but=0):
        budget, size = made[0].budget, SMALL_BYTES
        spared = budget.claim(but)
        while size:
            size = size if budget.claim().try_resize(size) else size // 2
        spared.release()

    return claim_all


ORDINARY = {
    "images": (CHAT, chat(["\U0001f600", {"image_url": "A" * 4_000_000}]), 16),
    "token ids": ("/v1/embeddings", {"input": [[12345] * 300] * 1000}, 8),
    "long prompts": (CHAT, chat(PROSE * 1130 + "\u2019"), 500),
    "streams": (CHAT, chat(PROSE * 136, stream=True), 2000),
}


@pytest.mark.parametrize(("path", "body", "many"), ORDINARY.values(), ids=ORDINARY)
@pytest.mark.parametrize("settings", [{}, {"maxOutputTokens": 9, "cache": {}}], ids=["", "capped"])
async def test_the_default_budget_has_room_for_ordinary_load(path, body, many, settings):
    """One open request is measured, and the last of many must still find room to be decoded."""
    engine, text = Engine("big"), json.dumps(body).encode()
    engine.gate.clear()
    async with door(engine, **settings) as front:
        reader = await front.send(upload(text, path=path))
        await until(lambda: engine.waiting)
        if body.get("stream"):
            await reader.readuntil(b"assistant")
        needed = many * front.buffered + sizes.of_json(text)
    small = sizes.of_json(text) + len(text) <= SMALL_BYTES
    assert needed <= (256 * MIB if small else Budget(256 * MIB).largest)


@pytest.mark.parametrize("settings", [{}, {"maxOutputTokens": 9, "cache": {}}], ids=["", "capped"])
@pytest.mark.parametrize("stream", [False, True])
async def test_a_body_is_claimed_while_kept_and_freed_without_the_collector(
    monkeypatch, settings, stream
):
    async def hang(request):
        engine.seen.clear()
        if stream:
            await web.StreamResponse().prepare(request)
        engine.waiting += 1
        await asyncio.Event().wait()

    def kept():
        traces = tracemalloc.take_snapshot().traces
        ours = (t for t in traces if "/shorttail/frontdoor/" in t.traceback[0].filename)
        return sum(trace.size for trace in ours)

    engine, collections = Engine("big"), []
    engine.instead = hang
    monkeypatch.setattr(gc, "collect", lambda: collections.append(1))
    with ExitStack() as stack:
        for start, stop in ((gc.disable, gc.enable), (tracemalloc.start, tracemalloc.stop)):
            start()
            stack.callback(stop)
        async with door(engine, **settings) as front:
            asking = asyncio.ensure_future(front.ask("\U0001f600" + "a" * 4 * MIB, stream=stream))
            await until(lambda: engine.waiting)
            assert kept() < front.buffered + MIB
            asking.cancel()
            await until(lambda: engine.cancelled and not front.buffered)
            assert (kept() < MIB, collections) == (True, [])


async def test_a_long_body_reaches_the_engine_whole_with_only_its_fields_changed():
    engine, body = Engine("big"), chat("\u4e2d" * 100_000, stream_options={"a": "b" * 2000})
    async with door((engine, {"model": "renamed"}), maxOutputTokens=9) as front:
        await front.client.post(front.url() + CHAT, json=body)
    assert engine.seen[0][1] == body | {"model": "renamed", "max_tokens": 9}


@pytest.mark.parametrize("length", [5, 200_000])
async def test_a_full_front_door_answers_429_and_counts_it(fill, length):
    async with door(Engine("big")) as front:
        assert await front.ask() == "big 1"
        await until(lambda: not front.buffered)
        fill()
        assert [await front.ask("a" * length) for _ in range(3)] == [429] * 3
        assert front.endings() == {"answered": 1, "shed": 3}
        async with front.post() as response:
            assert response.headers["Connection"] == "close"


async def test_headers_that_find_no_room_to_end_get_429_too(fill):
    async with door(Engine("big")) as front, asyncio.timeout(20):
        fill()
        head, _, body = (await (await front.send(upload()[:30])).read()).partition(b"\r\n\r\n")
        assert head.startswith(b"HTTP/1.1 429 ")
        assert b"Content-Length: %d\r\n" % len(body) in head
        assert json.loads(body)["error"]["code"] == "queue_full"
        assert front.metric("shorttail_door_refusals_total", code="queue_full") == 1


async def test_a_reader_has_longer_than_an_upload_before_it_gives_way(monkeypatch):
    now, dropped, waits, claim = [0], [], Stalls(), Budget(MIB).claim()
    monkeypatch.setattr(stalls, "time", type("Clock", (), {"monotonic": lambda: now[0]}))
    with waits.waiting(Awaited.READER, 3600, claim, dropped.append):
        now[0] = 4
        assert (waits.free_a_place(), dropped) == (False, [])
        now[0] = 5
        assert (waits.free_a_place(), dropped) == (True, [True])


async def test_nobody_is_dropped_for_a_claim_that_would_not_fit_anyway(monkeypatch):
    monkeypatch.setattr(stalls, "WRITE_GRACE_SECONDS", 0)
    budget = Budget(8 * MIB, (waits := Stalls()).free_bytes)
    budget.claim(5 * MIB)
    with ExitStack() as stack:
        for claim in (stalled := [budget.claim(MIB) for _ in range(2)]):
            stack.enter_context(
                waits.waiting(Awaited.READER, 3600, claim, lambda _, claim=claim: claim.release())
            )
        assert not budget.claim().try_resize(3 * MIB)
        assert [claim.size for claim in stalled] == [MIB, MIB]
        assert budget.claim().try_resize(MIB)
        assert [claim.size for claim in stalled] == [0, MIB]


def talker(closed_with):
    """An engine that answers a text with that many bytes."""

    async def talk(request):
        await (socket := web.WebSocketResponse()).prepare(request)
        while (message := await socket.receive()).type is WSMsgType.TEXT:
            await socket.send_bytes(bytes(int(message.data)))
        closed_with.append(message.data)
        return socket

    engine = Engine("big")
    engine.instead = talk
    return engine


@pytest.mark.parametrize("sent", ["400000", "1" + " " * 400_000], ids=["engine", "client"])
async def test_a_websocket_message_with_no_room_closes_both_ends_with_1013(fill, sent):
    async with (
        door(talker(closed_with := [])) as front,
        front.client.ws_connect(front.url() + "/v1/realtime") as socket,
        asyncio.timeout(20),
    ):
        fill(but=100_000)
        await socket.send_str("1")
        assert await socket.receive_bytes() == bytes(1)
        await socket.send_str(sent)
        assert (await socket.receive()).data == WSCloseCode.TRY_AGAIN_LATER
        await until(lambda: closed_with)
        assert closed_with == [WSCloseCode.TRY_AGAIN_LATER]
        await until(lambda: not front.metric("shorttail_door_open_requests", pool="big"))


async def test_pings_are_answered_and_leave_nothing_claimed():
    async with (
        door(talker([])) as front,
        front.client.ws_connect(front.url() + "/v1/realtime", autoping=False) as socket,
        asyncio.timeout(20),
    ):
        before = front.buffered
        for _ in range(20):
            await socket.pong(b"unasked")
            await socket.ping(b"abcd")
            assert (await socket.receive())[:2] == (WSMsgType.PONG, b"abcd")
        assert front.buffered == before
