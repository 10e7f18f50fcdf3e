"""Identical requests share a call, and none of them depends on the first."""

import asyncio

import aiohttp
import pytest

from shorttail.frontdoor.racing import Race
from tests.support.door import Engine, door, until

pytestmark = pytest.mark.anyio
PATIENT = {"TimeToFirstToken": [3600], "EndToEnd": [3600]}


async def first_hangs(front, engine, **options):
    """Only the request that is waiting at the old gate stays held."""
    engine.gate.clear()
    first = asyncio.ensure_future(front.ask(**options))
    await until(lambda: engine.waiting)
    gate, engine.gate = engine.gate, asyncio.Event()
    engine.gate.set()
    return first, gate


@pytest.mark.parametrize(
    ("stream", "edges"),
    [
        (True, PATIENT | {"TimeToFirstToken": [0.02]}),
        (True, {"EndToEnd": [0.02]}),
        (False, PATIENT | {"EndToEnd": [0.02]}),
    ],
)
async def test_one_who_joins_a_call_that_hangs_makes_its_own(monkeypatch, stream, edges):
    monkeypatch.setattr("shorttail.frontdoor.cache.PATIENCE_SECONDS", 3600)
    engine, waits, all_joined, is_late = Engine("big"), [], asyncio.Event(), Race.is_late

    async def once_all_have_joined(race, seconds):
        waits.append(seconds)
        await all_joined.wait()
        return await is_late(race, seconds)

    monkeypatch.setattr(Race, "is_late", once_all_have_joined)
    monkeypatch.setattr("shorttail.frontdoor.flight.Flight.silent_seconds", 0)
    async with door(engine, cache={}, edges=edges) as front, asyncio.timeout(20):
        first, gate = await first_hangs(front, engine, stream=stream)
        engine.gate.clear()
        answers = asyncio.gather(*(front.ask(stream=stream) for _ in range(20)))
        await until(lambda: len(waits) == 20)
        all_joined.set()
        await until(lambda: engine.waiting >= 2)
        engine.gate.set()
        assert (await answers, len(engine.seen)) == (["big 2"] * 20, 2)
        gate.set()
        assert await first == "big 1"
        await until(lambda: not front.buffered)


async def test_a_late_joiner_takes_an_answer_that_was_stored_while_it_waited(monkeypatch):
    engine, stored = Engine("big"), asyncio.Event()
    monkeypatch.setattr(Race, "is_late", lambda *_: stored.wait())
    async with door(engine, cache={}) as front, asyncio.timeout(20):
        first, _ = await first_hangs(front, engine)
        joiner = asyncio.ensure_future(front.ask())
        await until(lambda: front.lookups("joined"))
        assert await front.ask(headers={"Cache-Control": "no-cache"}) == "big 2"
        stored.set()
        assert (await joiner, len(engine.seen)) == ("big 2", 2)
        first.cancel()


async def test_with_no_target_a_joiner_still_does_not_wait_for_good(monkeypatch):
    monkeypatch.setattr("shorttail.frontdoor.cache.PATIENCE_SECONDS", 0.01)
    engine = Engine("big")
    async with door(engine, cache={}) as front, asyncio.timeout(20):
        first, _ = await first_hangs(front, engine)
        assert await front.ask() == "big 2"
        first.cancel()


async def test_the_shared_call_still_serves_if_it_answers_before_the_joiners_own():
    engine = Engine("big")
    async with door(engine, cache={}, edges={"EndToEnd": [0.02]}) as front:
        first, gate = await first_hangs(front, engine)
        engine.gate.clear()
        second = asyncio.ensure_future(front.ask())
        await until(lambda: engine.waiting == 2)
        gate.set()
        assert [await first, await second] == ["big 1"] * 2
        await until(lambda: engine.cancelled)


async def test_a_request_for_a_fresh_answer_joins_no_call():
    engine = Engine("big")
    async with door(engine, cache={}, edges=PATIENT) as front, asyncio.timeout(20):
        first, _ = await first_hangs(front, engine)
        assert await front.ask(headers={"Cache-Control": "no-cache"}) == "big 2"
        first.cancel()


async def test_a_stream_that_has_gone_silent_is_not_joined():
    engine = Engine("big")
    engine.middle.clear()
    async with door(engine, cache={}, edges={"TimeToFirstToken": [1e-9]}) as front:
        first = await front.post(stream=True)
        await first.content.readuntil(b"big")
        second = asyncio.ensure_future(front.ask(stream=True))
        await until(lambda: len(engine.seen) == 2)
        engine.middle.set()
        assert await second == "big 2"


@pytest.mark.parametrize("first_leaves", [False, True])
@pytest.mark.parametrize("stream", [False, True])
async def test_a_shared_answers_tokens_are_counted_once(stream, first_leaves):
    engine = Engine("big")
    async with door(engine, cache={}, edges=PATIENT) as front:
        first, gate = await first_hangs(front, engine, stream=stream)
        others = asyncio.gather(*(front.ask(stream=stream) for _ in range(2)))
        await until(lambda: front.lookups("joined") == 2)
        if first_leaves:
            first.cancel()
            await until(front.endings)
        gate.set()
        assert await others == ["big 1"] * 2
        await until(lambda: sum(front.endings().values()) == 3)
        tokens = {"pool": "big", "gen_ai_token_type": "output"}
        assert front.metric("gen_ai_client_token_usage_sum", **tokens) == 2
        await asyncio.wait([first])


async def test_an_answer_too_long_to_keep_reaches_its_reader_and_cuts_one_far_behind(monkeypatch):
    monkeypatch.setattr("shorttail.frontdoor.flight.LONGEST_KEPT", 1 << 20)
    engine = Engine("big")
    engine.filler = 200
    engine.middle.clear()
    async with door(engine, cache={}, edges=PATIENT) as front:
        behind, quick = await front.post(stream=True), await front.post(stream=True)
        engine.middle.set()
        for _ in range(12):
            await quick.content.readexactly(1 << 20)
            assert front.buffered < 2 << 20
        assert ((await quick.content.read()).endswith(b"[DONE]\n\n"), len(engine.seen)) == (True, 1)
        with pytest.raises(aiohttp.ClientPayloadError):
            await behind.read()
        await until(lambda: not front.buffered)
