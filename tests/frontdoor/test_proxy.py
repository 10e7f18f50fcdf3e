import asyncio
import io
from contextlib import AsyncExitStack

import aiohttp
import pytest
from aiohttp import web
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from shorttail.api.names import EASY_HEADER, HEDGE_HEADER, HEDGE_POOLS_HEADER
from tests.support.door import CHAT, Engine, door, event, free_port, until, upload

pytestmark = pytest.mark.anyio
FIRST_TOKEN = "gen_ai_server_time_to_first_token_seconds"
ENDED = "gen_ai_server_request_duration_seconds_count"
TRACE = "0af7651916cd43dd8448eb211c80319c"
TRACED = {"traceparent": f"00-{TRACE}-b7ad6b7169203331-01"}


def stream_of(content):
    return web.Response(body=content, content_type="text/event-stream")


async def test_tokens_pass_as_they_come_and_the_first_is_timed_against_the_target():
    engine = Engine("big")
    engine.gate.clear()
    engine.middle.clear()
    async with (
        door(engine, edges={"TimeToFirstToken": [33.3]}) as front,
        front.post(stream=True) as response,
    ):
        assert b"role" in await response.content.readuntil(b"\n\n")
        assert front.metric(f"{FIRST_TOKEN}_count", pool="big") == 0
        engine.gate.set()
        assert b"big" in await response.content.readuntil(b"\n\n")
        await until(lambda: front.metric(f"{FIRST_TOKEN}_bucket", pool="big", le="33.3") == 1)
        engine.middle.set()
        await response.read()
        await until(
            lambda: (
                front.metric(
                    "gen_ai_client_token_usage_sum", pool="big", gen_ai_token_type="output"
                )
                == 2
            )
        )


async def test_unknown_fields_and_paths_pass_on_a_kept_connection():
    engine = Engine("big")
    async with door(engine) as front:
        await front.ask(novel={"a": [1]}, headers=TRACED | {"X-Team": "a"})
        await (await front.client.get(f"{front.url()}/v2/a%2Fb?q=%20")).read()
    (first, body), (second, _) = engine.seen
    assert (body["novel"], first.headers["X-Team"]) == ({"a": [1]}, "a")
    assert (first.headers["traceparent"], second.raw_path) == (
        TRACED["traceparent"],
        "/v2/a%2Fb?q=%20",
    )
    assert first.protocol is second.protocol


@pytest.mark.parametrize("settings", [{}, {"cache": {}}], ids=["plain", "cached"])
async def test_a_client_that_leaves_cancels_the_work(settings):
    engine = Engine("big")
    engine.middle.clear()
    async with door(engine, **settings) as front:
        async with front.post(stream=True) as response:
            await response.content.readuntil(b"big")
            response.close()
        await until(lambda: engine.cancelled)
        assert front.metric("shorttail_door_cancellations_total", pool="big") == 1
        assert front.metric("shorttail_door_open_requests", pool="big") == 0


async def test_a_client_that_does_not_read_holds_the_engine_back():
    engine = Engine("big")
    engine.filler = 2000
    async with door(engine) as front, front.post(stream=True) as response:
        before = None
        while before != (before := engine.written) or not before:
            await asyncio.sleep(0.2)
        assert engine.written < 1000
        assert (await response.read()).endswith(b"[DONE]\n\n")


async def test_a_cut_stream_reaches_the_client_as_cut_and_counts_as_an_error():
    engine = Engine("big")
    engine.cut = True
    async with door(engine) as front:
        with pytest.raises(aiohttp.ClientPayloadError):
            await front.ask(stream=True)
        assert (
            front.metric(
                "gen_ai_server_request_duration_seconds_count", pool="big", error_type="cut"
            )
            == 1
        )


@pytest.mark.parametrize(
    ("sent", "arrives"),
    [
        ({}, {"model": "qwen", "max_tokens": 50}),
        ({"max_tokens": 9, "model": "adapter"}, {"model": "adapter", "max_tokens": 9}),
        ({"max_tokens": 5.0, "n_predict": 99}, {"model": "qwen", "max_tokens": 5, "n_predict": 50}),
        ({"max_tokens": -1}, {"model": "qwen", "max_tokens": 50}),
        ({"max_completion_tokens": 99}, {"model": "qwen", "max_completion_tokens": 50}),
    ],
)
async def test_the_name_is_rewritten_and_the_length_capped(sent, arrives):
    engine = Engine("small")
    async with door((engine, {"model": "qwen"}), maxOutputTokens=50) as front:
        await front.ask(**sent)
    assert {k: v for k, v in engine.seen[0][1].items() if k != "messages"} == arrives


async def test_bad_json_a_huge_body_a_full_queue_and_a_dead_pool_get_openai_errors():
    async def error(data):
        async with front.client.post(front.url() + CHAT, data=data) as response:
            return response.status, (await response.json())["error"]["code"]

    async def endless():
        for _ in range(100):
            yield b" " * 65536

    engine = Engine("big")
    async with door(engine, started=False, maxBodyMiB=1, maxRequests=1) as front:
        assert [await error(data) for data in (b"{", b"[]", b"[" * 99999)] == [
            (400, "invalid_json")
        ] * 3
        for data in (io.BytesIO(b" " * (2 << 20)), endless()):
            assert await error(data) == (413, "request_too_large")
        assert await error(b"{}") == (503, "pool_unreachable")
        await engine.start(front.stack)
        engine.middle.clear()
        async with front.post(stream=True):
            assert await error(b"{}") == (429, "queue_full")
        assert front.metric(ENDED, pool="big", error_type="refused") == 2


async def test_a_client_that_waits_for_leave_to_send_gets_it_and_broken_gzip_is_refused():
    async with door(Engine("big")) as front, asyncio.timeout(20):
        for options, status in (
            ({"expect100": True}, 200),
            ({"headers": {"Content-Encoding": "gzip"}}, 400),
        ):
            async with front.client.post(front.url() + CHAT, json={"a": 1}, **options) as response:
                assert response.status == status


async def test_a_request_that_an_engine_hangs_up_on_is_not_held_and_sent_again_and_again():
    engine = Engine("big")
    engine.instead = hang_up
    async with door(engine, hold={}) as front:
        assert (await front.ask(), len(engine.seen)) == (502, 1)


async def test_a_stream_that_stops_without_an_ending_counts_as_cut():
    engine = Engine("big")
    engine.instead = lambda _: stream_of(event(delta={"content": "Half"}))
    async with door(engine) as front:
        await front.ask(stream=True)
        await until(lambda: front.metric(ENDED, pool="big", error_type="cut"))


async def test_requests_are_held_up_to_a_bound_while_a_pool_wakes():
    engine = Engine("big")
    async with door(engine, started=False, hold={"maxRequests": 2}) as front:
        held = asyncio.gather(front.ask(), front.ask(stream=True))
        await until(lambda: front.metric("shorttail_door_held_requests", pool="big") == 2)
        assert await front.ask() == 429
        await engine.start(front.stack)
        assert sorted(await held) == ["big 1", "big 2"]
    async with door(Engine("asleep"), started=False, hold={"timeout": "1ms"}) as front:
        assert await front.ask() == 503


async def test_a_hosted_api_gets_our_key_and_tier_and_nothing_but_completions(tmp_path):
    (tmp_path / "hosted").write_text("secret\n")
    big, api = Engine("big"), Engine("api")
    there = {
        "fallback": True,
        "hosted": True,
        "model": "mini",
        "url": f"http://127.0.0.1:{api.port}/base",
    }
    hosted = {
        "url": there["url"],
        "model": "mini",
        "apiKey": {"name": "k"},
        "serviceTier": "priority",
    }
    async with door(big, (api, there), secrets=tmp_path, hostedFallback=hosted) as front:
        theirs = {"Authorization": "Bearer theirs", "Cookie": "a=b"}
        assert (
            await front.ask(pool="api", headers=theirs, model="dear", service_tier="flex")
            == "api 1"
        )
        await front.client.get(front.url("api") + "/v1/files")
        assert (
            front.metric("shorttail_door_service_tiers_total", asked="priority", returned="default")
            == 1
        )
    ((request, body),) = api.seen
    assert (request.path, body["model"], body["service_tier"]) == (
        "/base/chat/completions",
        "mini",
        "priority",
    )
    assert (request.headers["Authorization"], request.cookies) == ("Bearer secret", {})


async def test_short_prompts_go_to_the_small_model_within_what_is_left_of_its_cap():
    big, small = Engine("big"), Engine("small")
    easy = {"easy": {"maxPromptCharacters": 9}, "fallbackPercent": 50}
    async with door(big, (small, {"fallback": True}), started=False, **easy) as front:
        await big.start(front.stack)
        assert [await front.ask() for _ in range(2)] == ["big 1", "big 2"]
        await small.start(front.stack)
        for headers, expected in (({}, 10), ({EASY_HEADER: "25"}, 15), ({EASY_HEADER: "0"}, 15)):
            for _ in range(20):
                await front.ask(headers=headers)
            assert len(small.seen) == expected
        assert {(await front.ask("A longer question"))[:3] for _ in range(5)} == {"big"}
        assert {(await front.ask(model="adapter"))[:3] for _ in range(5)} == {"big"}
        small.status = 429
        assert {(await front.ask())[:3] for _ in range(5)} == {"big"}


async def test_a_late_first_token_is_hedged_within_budget_and_never_to_a_slow_pool():
    east, west, port = Engine("east"), Engine("west"), free_port()
    pools = (east, {"hedgeTo": {"west": f"http://127.0.0.1:{port}"}}), (west, {"port": port})

    def hedges(result):
        return front.metric("shorttail_door_hedges_total", result=result)

    async def late(result):
        """Asks while east holds its first token back, until the hedge has come to that."""
        east.gate.clear()
        seen = len(east.seen)
        asking = asyncio.ensure_future(front.ask(stream=True))
        await until(lambda: len(east.seen) > seen and (hedges(result) or refused()))
        await until(lambda: result != "won" or east.cancelled)
        east.gate.set()
        return (await asking).split()[0]

    def refused():
        return front.metric("shorttail_door_refusals_total", code="pool_slow")

    async with door(*pools, hedging={"after": "300ms", "budgetPercent": 50}) as front:
        assert await late("no_budget") == "east"
        assert await late("won") == "west"

        west.gate.clear()
        stuck = asyncio.gather(*(front.ask(pool="west", stream=True) for _ in range(3)))
        await asyncio.wait([stuck], timeout=0.6)
        await front.ask(stream=True)
        assert await late("declined") == "east"
        assert (hedges("declined"), len(west.seen)) == (1, 4)
        west.gate.set()
        await stuck


async def test_a_hedge_goes_only_where_the_route_allows_and_a_failed_one_does_not_win():
    east, barred, broken = Engine("east"), Engine("barred"), Engine("broken")
    broken.instead = lambda _: stream_of(b'data: {"error": "no"}\n\ndata: [DONE]\n\n')
    others = {"hedgeTo": {e.name: f"http://127.0.0.1:{e.port}" for e in (barred, broken)}}
    async with door(
        (east, others), barred, broken, hedging={"after": "1ms", "budgetPercent": 50}
    ) as front:
        allowed = {HEDGE_POOLS_HEADER: "east,broken"}
        await front.ask(stream=True, headers=allowed)
        east.gate.clear()
        asking = asyncio.ensure_future(front.ask(stream=True, headers=allowed))
        await until(lambda: broken.seen)
        await asyncio.wait([asking], timeout=0.2)
        east.gate.set()
        assert (await asking, barred.seen) == ("east 2", [])


async def test_two_late_answers_do_not_close_a_quiet_pool_to_hedges():
    engine = Engine("standby")
    async with door(engine, hedging={"after": "1ms"}, hedgeKey="key") as front:
        engine.gate.clear()
        both = asyncio.gather(*(front.ask(stream=True) for _ in range(2)))
        await until(lambda: len(engine.seen) == 2)
        await asyncio.wait([both], timeout=0.05)
        engine.gate.set()
        await both
        assert await front.ask(stream=True, headers={HEDGE_HEADER: "key"}) == "standby 3"


async def test_spans_continue_the_clients_trace():
    spans, port, engine = [], free_port(), Engine("big")

    async def collect(request):
        batch = ExportTraceServiceRequest.FromString(await request.read())
        spans.extend(
            s for r in batch.resource_spans for scope in r.scope_spans for s in scope.spans
        )
        return web.Response()

    async with AsyncExitStack() as stack:
        await (runner := web.ServerRunner(web.Server(collect))).setup()
        stack.push_async_callback(runner.cleanup)
        await web.TCPSite(runner, "127.0.0.1", port).start()
        settings = {"otlpEndpoint": f"http://127.0.0.1:{port}", "cache": {}, "hold": {}}
        async with door(engine, started=False, **settings) as front:
            asking = asyncio.ensure_future(front.ask(headers=TRACED))
            await until(lambda: front.metric("shorttail_door_held_requests", pool="big"))
            await engine.start(front.stack)
            await asking
    assert {span.name for span in spans} == {"front door", "cache", "queue", "model"}
    assert {span.trace_id.hex() for span in spans} == {TRACE}
    assert engine.seen[0][0].headers["traceparent"].split("-")[2] in [
        s.span_id.hex() for s in spans if s.name == "model"
    ]


def hang_up(request):
    request.transport.close()
    return web.Response()


@pytest.mark.parametrize("method", ["POST", "GET", "PUT", "DELETE"])
async def test_a_request_that_a_replica_dies_of_on_a_fresh_connection_is_sent_once(method):
    engine = Engine("big")
    engine.instead = hang_up
    async with door(engine) as front:
        response = await front.client.request(method, front.url() + CHAT, json={})
        assert (response.status, len(engine.seen)) == (502, 1)


@pytest.mark.parametrize(("stale_seconds", "answer"), [(3600, "big 3"), (0, 502)])
async def test_a_kept_connection_that_fails_at_once_is_taken_for_stale(
    monkeypatch, stale_seconds, answer
):
    monkeypatch.setattr("shorttail.frontdoor.connections.STALE_SECONDS", stale_seconds)
    monkeypatch.setattr("shorttail.frontdoor.pools.RENEW_SECONDS", 3600)
    engine = Engine("big")

    def once(request):
        engine.instead = None
        return hang_up(request)

    async with door(engine) as front:
        await front.ask()
        engine.instead = once
        assert await front.ask() == answer


@pytest.mark.parametrize("value", [b"Jos\xe9", "Jos\u00e9".encode(), b"\xff\t\x80"])
async def test_header_bytes_pass_unchanged_both_ways(value):
    header, heard = b"X-Name: %s\r\n" % value, []

    async def engine(reader, writer):
        heard.append(await reader.readuntil(b"{}"))
        writer.write(b"HTTP/1.1 200 OK\r\n%sContent-Length: 2\r\n\r\n{}" % header)
        writer.close()

    pool = Engine("big")
    async with (
        await asyncio.start_server(engine, "127.0.0.1", pool.port),
        door(pool, started=False, cache={}) as front,
    ):
        reader = await front.send(upload(b"{}", header.rstrip()))
        assert header in await reader.readuntil(b"\r\n\r\n")
    assert header in heard[0]


@pytest.mark.parametrize(
    "headers", [{HEDGE_HEADER: "true"}, {HEDGE_HEADER: ""}, {"Upgrade": "websocket"}]
)
@pytest.mark.parametrize("key", [None, "secret"])
async def test_no_header_of_a_clients_keeps_a_request_from_being_timed_and_cached(headers, key):
    async with door(Engine("big"), hedging={"after": "1h"}, hedgeKey=key, cache={}) as front:
        assert [await front.ask(stream=True, headers=headers) for _ in range(2)] == ["big 1"] * 2
        await until(lambda: front.endings() == {"answered": 2})
        assert front.metric(f"{FIRST_TOKEN}_count", pool="big") == 2


@pytest.mark.parametrize("obstacle", [None, "full door", "full engine"])
async def test_a_hedge_is_counted_only_where_its_client_is_whatever_comes_of_it(obstacle):
    east, west = Engine("east"), Engine("west")
    hedging = {"hedging": {"after": "1ms", "budgetPercent": 50}, "hedgeKey": "secret"}
    async with (
        door(west, maxRequests=1, **hedging) as other,
        door((east, {"hedgeTo": {"west": other.url()}}), **hedging) as front,
    ):
        await front.ask(stream=True)
        west.status = 429 if obstacle == "full engine" else 200
        if obstacle == "full door":
            west.gate.clear()
            await other.send(upload(b"{}"))
            await until(lambda: west.seen)
        east.gate.clear()
        asking = asyncio.ensure_future(front.ask(stream=True))
        if obstacle:
            sent, refused = (
                "shorttail_door_upstream_requests_total",
                "shorttail_door_refusals_total",
            )
            full = obstacle == "full door"
            await until(
                lambda: (
                    other.metric(refused, code="pool_slow")
                    if full
                    else other.metric(sent, pool="west")
                )
            )
            east.gate.set()
        assert (await asking).startswith("east" if obstacle else "west")
        await until(lambda: front.endings("east") == {"answered": 2})
        assert other.endings("west") == {}
        assert other.metric("shorttail_door_arrivals_total", pool="west") == (
            obstacle == "full door"
        )
        assert not any(HEDGE_HEADER in request.headers for request, _ in west.seen)
