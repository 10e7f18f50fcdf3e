import asyncio
import json
import logging
import time

import aiohttp
import pytest
from aiohttp import web

from shorttail import completions
from shorttail.frontdoor.keys import particulars
from shorttail.frontdoor.stores import Answers, Entry, Questions
from tests.support.door import Engine, door, event, free_port, until, valkey

pytestmark = pytest.mark.anyio
SYSTEM = {"role": "system", "content": "Be brief."}
QUESTION = {"role": "user", "content": "Hello"}
RESET, REWORDED = "How do I reset my password?", "How can I reset my password?"


@pytest.mark.parametrize("first", [False, True])
async def test_a_hit_is_replayed_in_either_form(first):
    async with door(Engine("big"), cache={}) as front:
        forms = {True: {"stream": True, "stream_options": {"include_usage": True}}, False: {}}
        assert [await front.ask(**forms[each]) for each in (first, True, False)] == ["big 1"] * 3
        assert await front.ask(headers={"Cache-Control": "no-cache"}) == "big 2"
        assert await front.ask() == "big 2"


async def test_entries_never_cross_anything_that_could_change_the_answer_or_who_may_see_it():
    differences = [
        {},
        *(
            {"headers": {name: "a"}}
            for name in ("Authorization", "Cookie", "X-Api-Key", "X-Tenant")
        ),
        {"model": "other"},
        {"pool": "small"},
        {"messages": [SYSTEM, QUESTION]},
        {"messages": [QUESTION, {"role": "assistant", "content": "Hi"}, QUESTION]},
        {"tools": [{"type": "function"}]},
        {"temperature": 0.5},
        {"unheard_of": 1},
    ]
    cache = {"varyHeaders": ["x-tenant"], "semantic": {"threshold": 0.1}}
    async with door(Engine("big"), (Engine("small"), {"fallback": True}), cache=cache) as front:
        assert len({await front.ask(**each) for each in differences}) == len(differences)


async def test_errors_and_cut_streams_are_never_stored():
    engine = Engine("big")
    async with door(engine, cache={}) as front:
        engine.status = 500
        assert await front.ask() == 500
        engine.status, engine.cut = 200, True
        with pytest.raises(aiohttp.ClientPayloadError):
            await front.ask(stream=True)
        assert await front.ask() == "big 3"


async def test_simultaneous_misses_share_one_call_even_if_the_first_client_leaves():
    engine = Engine("big")
    engine.middle.clear()
    async with door(engine, cache={}) as front:
        first = await front.post(stream=True)
        others = asyncio.gather(*(front.ask(stream=True) for _ in range(5)))
        await until(lambda: front.lookups("joined") == 5)
        first.close()
        await until(lambda: front.metric("shorttail_door_cancellations_total", pool="big"))
        engine.middle.set()
        assert (await others, len(engine.seen)) == (["big 1"] * 5, 1)


async def test_an_answer_in_use_is_refreshed_before_it_expires_and_an_idle_one_lapses(monkeypatch):
    engine, now = Engine("big"), time.time()
    async with door(engine, cache={"ttl": "100s"}) as front:
        await front.ask()
        monkeypatch.setattr(time, "time", lambda: now + 90)
        assert await front.ask() == "big 1"
        await until(
            lambda: (
                len(engine.seen) == 2
                and not front.metric("shorttail_door_open_requests", pool="big")
            )
        )
        monkeypatch.setattr(time, "time", lambda: now + 150)
        assert await front.ask() == "big 2"
        monkeypatch.setattr(time, "time", lambda: now + 300)
        assert (await front.ask(), front.lookups("miss")) == ("big 3", 2)


async def test_listed_questions_are_warm_for_clients_with_that_key(tmp_path):
    (tmp_path / "warm").write_text("key")
    engine, warm = (
        Engine("big"),
        {"questions": ["Hello"], "body": {"messages": [SYSTEM]}, "apiKey": {"name": "k"}},
    )
    async with door(engine, secrets=tmp_path, cache={"warm": warm}) as front:
        await until(
            lambda: engine.seen and not front.metric("shorttail_door_open_requests", pool="big")
        )
        assert (
            await front.ask(messages=[SYSTEM, QUESTION], headers={"Authorization": "Bearer key"})
            == "big 1"
        )
        assert front.lookups("miss") == 0


@pytest.mark.parametrize("prompts", [False, True])
async def test_a_reworded_question_hits_and_the_log_has_text_only_when_asked(prompts, caplog):
    caplog.set_level(logging.INFO)
    async with door(
        Engine("big"), cache={"semantic": {"logNearest": True, "logPrompts": prompts}}
    ) as front:
        asked = (RESET, REWORDED, "Where is my parcel?", "Is 1000001 prime?", "Is 1000003 prime?")
        assert [await front.ask(each) for each in asked] == [
            "big 1",
            "big 1",
            "big 2",
            "big 3",
            "big 4",
        ]
    hit, miss = (vars(record) for record in caplog.records if record.msg == "Nearest match")
    assert miss["score"] < 0.5 < 0.98 < hit["score"]
    assert (RESET in str(hit)) == prompts


async def test_a_question_close_to_an_example_goes_to_the_small_model():
    pools = Engine("big"), (Engine("small"), {"fallback": True})
    async with door(*pools, easy={"examples": [RESET]}, fallbackPercent=100) as front:
        assert await front.ask("I forgot my password") == "small 1"
        assert await front.ask("Prove that there is no largest prime") == "big 1"


async def test_doors_share_through_valkey_and_its_loss_is_a_miss(tmp_path):
    (tmp_path / "valkey").write_text("sesame")
    port, engine = free_port(), Engine("big")
    cache = {
        "semantic": {},
        "valkey": {"url": f"valkey://127.0.0.1:{port}", "password": {"name": "k"}},
    }

    async def finds(front, question):
        """The other door's writes land in the background, and meanwhile this one's pool is away."""
        async with asyncio.timeout(20):
            while (answer := await front.ask(question)) == 503:
                await asyncio.sleep(0.05)
        return answer

    with valkey(tmp_path, "--port", port, "--requirepass", "sesame") as server:
        async with (
            door(engine, secrets=tmp_path, cache=cache) as one,
            door(Engine("away"), started=False, secrets=tmp_path, cache=cache) as other,
        ):
            await one.ask(RESET)
            assert [await finds(other, each) for each in (REWORDED, RESET)] == ["big 1"] * 2
            for upstream, more in (({"source": "newer"}, {}), ({}, {"maxOutputTokens": 1})):
                changed = Engine("changed"), upstream
                async with door(changed, secrets=tmp_path, cache=cache, **more) as third:
                    assert await third.ask(RESET) == "changed 1"
            server.kill()
            server.wait()
            assert await one.ask("Something new") == "big 2"
            assert one.metric("shorttail_door_cache_errors_total")


async def test_a_stream_without_token_counts_does_not_answer_a_request_that_needs_them():
    async with door(Engine("big"), cache={}) as front:
        answers = [await front.ask(stream=stream) for stream in (True, False, False, True)]
    assert answers == ["big 1", "big 2", "big 2", "big 2"]


async def test_a_call_that_is_stuck_is_not_joined_for_long(monkeypatch):
    monkeypatch.setattr("shorttail.frontdoor.cache.JOINING_SECONDS", 0)
    engine = Engine("big")
    async with door(engine, cache={}) as front:
        engine.gate.clear()
        both = asyncio.gather(front.ask(), front.ask())
        await until(lambda: len(engine.seen) == 2)
        engine.gate.set()
        assert sorted(await both) == ["big 1", "big 2"]


async def test_a_question_that_is_stuck_does_not_stop_the_warming_of_others(monkeypatch):
    monkeypatch.setattr("shorttail.frontdoor.cache.REFRESH_SECONDS", 0.05)
    engine = Engine("big")
    engine.gate.clear()
    async with door(engine, cache={"warm": {"questions": ["First", "Second"]}}):
        await until(lambda: len(engine.seen) >= 2)
    assert [body["messages"][0]["content"] for _, body in engine.seen[:2]] == ["First", "Second"]


async def test_the_cache_holds_no_more_than_its_setting():
    engine, choice = Engine("big"), {"message": {"content": "x" * 600_000}, "finish_reason": "stop"}
    engine.instead = lambda _: web.json_response({"choices": [choice]})
    async with door(engine, cache={"memoryMiB": 1}) as front:
        for question in "aabba":
            await front.ask(question)
        assert (front.lookups("hit"), front.lookups("miss")) == (2, 3)


async def test_the_embedding_model_is_the_one_that_is_named(tmp_path):
    with pytest.raises(Exception, match=str(tmp_path)):
        async with door(Engine("big"), cache={"semantic": {}}, embeddingModel=str(tmp_path)):
            pass


def test_memory_is_bounded_and_the_least_recently_used_goes():
    answers, entry = Answers(most_bytes=3000), Entry(b"x" * 1000, time.time() + 1e6)
    for key in "abac":
        answers.put(key, entry)
    assert [key for key in "abc" if answers.get(key)] == ["a", "c"]


def test_tool_calls_survive_being_stored_and_replayed():
    parts = [
        {"id": "c", "type": "function", "function": {"name": "f", "arguments": '{"a"'}},
        {"function": {"arguments": ": 1}"}},
    ]
    stream = b"".join(event(delta={"tool_calls": [{"index": 0} | part]}) for part in parts)
    stream += event(delta={}, finish_reason="tool_calls")
    assert completions.assembled(stream) is None
    whole = completions.assembled(stream + b"data: [DONE]\r\n\r\n")
    assert json.loads(whole["choices"][0]["message"]["tool_calls"][0]["function"]["arguments"]) == {
        "a": 1
    }
    assert completions.assembled(completions.streamed(whole, with_usage=True)) == whole


@pytest.mark.parametrize(
    "amounts",
    [
        (
            "5 mg",
            ".5 mg",
            "0.5 mg",
            "5.5 mg",
            "-5 mg",
            "\u22125 mg",
            "minus 5 mg",
            "<5 mg",
            ">5 mg",
        ),
        (
            "5 mg",
            "5 g",
            "5mcg",
            "5 \u00b5g",
            "5 Mg",
            "5 mg/kg",
            "5 mg/dl",
            "5 mg per lung",
            "5%",
            "5",
        ),
        ("5 mg", "5 mg a day", "5 mg a week", "5 mg daily", "five mg", "five grains", "5 drachms"),
        ("\u00bd mg", "\u00bc mg", "half a mg", "1/2 mg", "1-2 mg", "1e-5 mg", "1e5 mg", "a mg"),
        ("$5", "\u20ac5", "5$", "SEK 5", "NOK 5", "5'", '5"', "5 m", "5 m\u00b2", "5 m\u00b3"),
        ("5\u00b0C", "5\u00b0F", "5 degrees C", "5 degrees F", "5 square rods", "5 square chains"),
        ("a gram", "a milligram", "a mg", "a mcg", "a g", "an oz", "it"),
        ("5 mg an hr", "5 mg a min", "5 m to ft", "5 m to yd", "5 m to mi"),
        ("the eleventh", "the twelfth", "the thirteenth", "the twentieth", "the hundredth"),
    ],
)
def test_quantities_that_differ_in_sign_point_or_unit_do_not_match(amounts):
    found = {json.dumps(particulars(f"Is {amount} a safe dose?")) for amount in amounts}
    assert len(found) == len(amounts)


def test_a_word_that_only_ends_like_a_unit_is_no_quantity():
    assert particulars("Is my program's parameter more of a habit?") == particulars("Is it?")


async def test_a_quantity_must_match_and_the_words_around_it_need_not():
    asked = ("Is 5 mg a safe dose?", "Is .5 mg a safe dose?", "Would 5mg be a safe dosage")
    async with door(Engine("big"), cache={"semantic": {"threshold": 0.5}}) as front:
        assert [await front.ask(each) for each in asked] == ["big 1", "big 2", "big 1"]


async def test_no_number_of_other_questions_pushes_out_a_warm_one(monkeypatch):
    monkeypatch.setattr(Questions.__init__, "__defaults__", (2,))
    engine = Engine("big")
    cache = {"semantic": {}, "memoryMiB": 1, "warm": {"questions": [RESET]}}
    async with door(engine, cache=cache) as front:
        await until(lambda: engine.seen and not front.buffered)
        choice = {"message": {"content": "x" * 400_000}, "finish_reason": "stop"}
        engine.instead = lambda _: web.json_response({"choices": [choice]})
        for other in ("Where is my parcel?", "Who are you?", "What is love?", "Is it raining?"):
            await front.ask(other)
        assert await front.ask(REWORDED) == "big 1"
