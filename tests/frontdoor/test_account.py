"""Every inference request is counted once, by what became of it, whatever its API."""

import asyncio
import json

import aiohttp
import pytest
from aiohttp import web

from tests.support.door import Engine, door, event, until

pytestmark = pytest.mark.anyio
FIRST_TOKENS = "gen_ai_server_time_to_first_token_seconds_count"
ENDED = "gen_ai_server_request_duration_seconds_count"
TOKEN, DONE = event(delta={"content": "Half"}), b"data: [DONE]\n\n"
ERROR = b'data: {"error": {"code": 500}}\n\n'


def events(*bodies):
    return b"".join(f"data: {json.dumps(body)}\n\n".encode() for body in bodies)


def answering(content, content_type="text/event-stream", status=200):
    engine = Engine("big")
    engine.instead = lambda _: web.Response(body=content, content_type=content_type, status=status)
    return engine


async def endings(front, pool="big"):
    await until(lambda: front.endings(pool))
    return front.endings(pool)


def arrivals(front):
    return front.metric("shorttail_door_arrivals_total", pool="big")


@pytest.mark.parametrize(
    ("engine", "ending", "error_type"),
    [
        ((TOKEN + DONE,), "answered", ""),
        ((b"{}", "application/json", 400), "invalid", None),
        ((b"{}", "application/json", 429), "refused", "upstream"),
        ((b"{}", "application/json", 503), "refused", "upstream"),
        ((b"{}", "application/json", 500), "failed", "upstream"),
        ((ERROR + DONE,), "failed", "upstream"),
        ((TOKEN + ERROR + DONE,), "cut", "upstream"),
        ((TOKEN + event(finish_reason="abort") + DONE,), "cut", "cut"),
        ((ERROR.replace(b"500", b"503") + DONE,), "refused", "upstream"),
        ((ERROR.replace(b"500", b"400") + DONE,), "invalid", None),
        ((TOKEN + ERROR.replace(b"500", b"503") + DONE,), "cut", "upstream"),
        ((event(finish_reason="abort") + DONE,), "failed", "cut"),
        ((b'{"choices": [{"finish_reason": "abort"}]}', "application/json"), "failed", "cut"),
    ],
)
async def test_a_request_has_one_ending(engine, ending, error_type):
    async with door(answering(*engine)) as front:
        await (await front.post(stream=True)).read()
        assert (await endings(front), arrivals(front)) == ({ending: 1}, 1)
        timed = [
            e for e in ("", "upstream", "cut") if front.metric(ENDED, pool="big", error_type=e)
        ]
        assert timed == ([] if error_type is None else [error_type])


async def test_what_the_door_has_no_room_for_is_shed_and_is_still_an_arrival():
    engine = Engine("big")
    engine.gate.clear()
    async with door(engine, maxRequests=1) as front, front.post(stream=True):
        assert (await front.client.post(f"{front.url()}/v1/embeddings", json={})).status == 429
        assert (await endings(front), arrivals(front)) == ({"shed": 1}, 2)


async def test_a_cache_hit_is_answered_and_is_no_demand_on_the_pool():
    async with door(Engine("big"), cache={}) as front:
        assert await front.ask() == await front.ask()
        assert (await endings(front), arrivals(front)) == ({"answered": 2}, 1)


@pytest.mark.parametrize(
    ("held", "seen", "ending", "awaiting"),
    [("gate", b"role", "abandoned", "first_token"), ("middle", b"big", "cancelled", "end")],
)
async def test_a_client_that_leaves_is_timed_against_each_target(held, seen, ending, awaiting):
    engine = Engine("big")
    getattr(engine, held).clear()
    async with door(engine, edges={"TimeToFirstToken": [1e-6], "EndToEnd": [3600]}) as front:
        async with front.post(stream=True) as response:
            await response.content.readuntil(seen)
            response.close()
        assert await endings(front) == {ending: 1}
        name, labels = "shorttail_door_left_after_seconds_bucket", {"awaiting": awaiting}
        assert [front.metric(name, pool="big", le=e, **labels) for e in ("1e-06", "3600.0")] == [
            0,
            1,
        ]


@pytest.mark.parametrize(
    ("path", "engine", "first_tokens", "ending"),
    [
        (
            "/v1/responses",
            (events({"type": "response.output_text.delta"}, {"type": "response.incomplete"}),),
            1,
            "answered",
        ),
        (
            "/v1/responses",
            (events({"type": "response.created"}, {"type": "response.failed"}),),
            0,
            "failed",
        ),
        (
            "/v1/messages",
            (
                events(
                    {"type": "message_start"}, {"type": "content_block_delta"}, {"type": "error"}
                ),
            ),
            1,
            "cut",
        ),
        ("/generate", (events({"text": "a"}) + DONE,), 1, "answered"),
        ("/generate_stream", (events({"token": {"text": "a"}}),), 1, "answered"),
        ("/api/chat", (b'{"message": {"content": "a"}}\n', "application/x-ndjson"), 1, "answered"),
        ("/v1/embeddings", (b'{"data": []}', "application/json"), 0, "answered"),
        ("/v2/models/m/infer", (b"{}", "application/json", 500), 0, "failed"),
    ],
)
async def test_other_apis_are_counted_and_timed_and_pass_unchanged(
    path, engine, first_tokens, ending
):
    async with door(answering(*engine), cache={}) as front:
        response = await front.client.post(front.url() + path, json={"stream": True})
        assert await response.read() == engine[0]
        assert (await endings(front), arrivals(front)) == ({ending: 1}, 1)
        assert front.metric(FIRST_TOKENS, pool="big") == first_tokens


async def test_what_runs_no_model_is_not_counted():
    async with door(Engine("big")) as front:
        for path in ("/tokenize", "/v1/messages/count_tokens", "/v1/load_lora_adapter"):
            assert (await front.client.post(front.url() + path, json={})).status == 200
        assert (await front.client.get(f"{front.url()}/v1/models")).status == 200
        assert arrivals(front) == 0


async def test_embeddings_wait_for_a_pool_to_wake_and_get_its_model_name():
    engine = Engine("big")
    async with door((engine, {"model": "qwen"}), started=False, hold={}) as front:
        url = f"{front.url()}/v1/embeddings"
        asking = asyncio.ensure_future(front.client.post(url, json={"model": "public"}))
        await until(lambda: front.metric("shorttail_door_held_requests", pool="big"))
        await engine.start(front.stack)
        assert ((await asking).status, engine.seen[0][1]) == (200, {"model": "qwen"})


async def test_an_offer_to_upgrade_to_http2_is_answered_over_http1():
    offer = {"Connection": "Upgrade, HTTP2-Settings", "Upgrade": "h2c", "HTTP2-Settings": "AA"}
    async with door(Engine("big")) as front, asyncio.timeout(20):
        assert [await front.ask(headers=offer) for _ in range(2)] == ["big 1", "big 2"]


class Echo(Engine):
    async def _handle(self, request):
        if request.headers.get("Authorization") != "Bearer a":
            return web.Response(status=401)
        socket = web.WebSocketResponse(protocols=["realtime"])
        await socket.prepare(request)
        await socket.send_str(request.query["say"])
        await socket.send_bytes(await socket.receive_bytes())
        await socket.close(code=4000, message=b"Goodbye")
        return socket


async def test_a_websocket_is_held_and_then_passes_both_ways():
    engine = Echo("big")
    async with door(engine, started=False, hold={}) as front, asyncio.timeout(20):
        url = f"{front.url()}/v1/realtime?say=hello"
        opening = asyncio.ensure_future(
            front.client.ws_connect(
                url, protocols=["other", "realtime"], headers={"Authorization": "Bearer a"}
            )
        )
        await until(lambda: front.metric("shorttail_door_held_requests", pool="big"))
        await engine.start(front.stack)
        socket = await opening
        await socket.send_bytes(b"\0\xff")
        received = [await socket.receive() for _ in range(3)]
        assert [message.data for message in received] == ["hello", b"\0\xff", 4000]
        assert (socket.protocol, received[-1].extra) == ("realtime", "Goodbye")
        with pytest.raises(aiohttp.WSServerHandshakeError, match="401"):
            await front.client.ws_connect(url)
        assert await endings(front) == {"answered": 1, "invalid": 1}
        await until(lambda: not front.metric("shorttail_door_open_requests", pool="big"))


OPENED = b'data: {"type": "response.created"}\n\n'
CANCELLED = b'data: {"type": "response.completed", "response": {"status": "cancelled"}}\n\n'


@pytest.mark.parametrize(
    ("path", "engine"),
    [
        ("/v1/responses", (OPENED + CANCELLED,)),
        ("/v1/responses", (OPENED,)),
        ("/v1/responses", (b'{"status": "cancelled"}', "application/json")),
        ("/generate", (b'{"meta_info": {"finish_reason": {"type": "abort"}}}', "application/json")),
        ("/v2/models/resume_ranker/infer", (b"{}", "application/json", 500)),
    ],
)
async def test_an_answer_that_another_api_gives_up_on_has_failed(path, engine):
    async with door(answering(*engine)) as front:
        await (await front.client.post(front.url() + path, json={})).read()
        assert await endings(front) == {"failed": 1}


async def test_a_clients_reason_for_closing_a_websocket_reaches_the_engine():
    heard = []

    class Listener(Engine):
        async def _handle(self, request):
            socket = web.WebSocketResponse()
            await socket.prepare(request)
            heard.append(await socket.receive())
            return socket

    async with door(Listener("big")) as front, asyncio.timeout(20):
        socket = await front.client.ws_connect(f"{front.url()}/v1/realtime")
        await socket.close(code=4001, message=b"Bye")
        await until(lambda: heard)
    assert (heard[0].data, heard[0].extra, socket.close_code) == (4001, "Bye", 4001)
