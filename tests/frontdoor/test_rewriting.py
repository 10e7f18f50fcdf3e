"""The cap on an answer's length, and a hosted API that differs from the primary."""

import pytest
from aiohttp import web

from tests.support.door import Engine, door

pytestmark = pytest.mark.anyio


def refusing(name, field, message, status=400):
    """An engine that refuses any request that has the field."""
    engine = Engine(name)

    def answer(_):
        if field in engine.seen[-1][1]:
            return web.json_response({"error": {"message": message}}, status=status)
        return web.json_response({"choices": [{"message": {"content": "Fine"}}]})

    engine.instead = answer
    return engine


def lengths(engine):
    return [{k: v for k, v in body.items() if k.startswith("max_")} for _, body in engine.seen]


@pytest.mark.parametrize(
    "complaint",
    [
        "max_tokens=1024 cannot be greater than max_model_len=512.",
        "This model's maximum context length is 4096 tokens. However, you requested 4524.",
        "Requested token count exceeds the model's maximum context length of 4096 tokens.",
    ],
)
async def test_a_cap_that_does_not_fit_in_the_context_is_left_out(complaint):
    engine = refusing("big", "max_tokens", complaint)
    async with door(engine, maxOutputTokens=1024) as front:
        assert (await front.ask(), await front.ask(max_tokens=2000)) == ("Fine", 400)
    assert lengths(engine) == [{"max_tokens": 1024}, {}, {"max_tokens": 1024}]


async def test_no_other_complaint_lifts_the_cap_and_the_client_gets_it_whole():
    engine = refusing("big", "max_tokens", "min_tokens must be at most max_tokens=9.")
    async with door(engine, maxOutputTokens=9) as front, front.post(min_tokens=99) as response:
        assert "min_tokens" in (await response.json())["error"]["message"]
    assert lengths(engine) == [{"max_tokens": 9}]


@pytest.mark.parametrize(
    ("short", "cap", "sent", "arrives"),
    [
        (True, 50, {}, {}),
        (True, 9, {}, {"max_tokens": 9}),
        (True, 50, {"max_tokens": None}, {"max_tokens": 50}),
        (None, 50, {}, {"max_tokens": 50}),
    ],
)
async def test_a_cap_does_not_lengthen_a_plain_completion(short, cap, sent, arrives):
    engine = Engine("big")
    async with door((engine, {"shortCompletions": short}), maxOutputTokens=cap) as front:
        await front.client.post(f"{front.url()}/v1/completions", json={"prompt": "a"} | sent)
    assert lengths(engine) == [arrives]


def before(api, tmp_path):
    (tmp_path / "hosted").write_text("secret")
    there = {"fallback": True, "hosted": True, "url": f"http://127.0.0.1:{api.port}"}
    hosted = {"url": there["url"], "model": "mini", "apiKey": {"name": "k"}}
    return door((api, there), secrets=tmp_path, hostedFallback=hosted)


@pytest.mark.parametrize("order", [1, -1])
async def test_a_hosted_api_is_given_the_length_under_the_name_that_it_takes(tmp_path, order):
    refused, taken = ("max_tokens", "max_completion_tokens")[::order]
    api = refusing("api", refused, f"Unsupported parameter: '{refused}'.")
    async with before(api, tmp_path) as front:
        assert [await front.ask(**{refused: 7}) for _ in range(2)] == ["Fine"] * 2
    assert lengths(api) == [{refused: 7}, {taken: 7}, {taken: 7}]


@pytest.mark.parametrize(("theirs", "ours"), [(401, 502), (403, 502), (400, 400), (404, 404)])
async def test_any_other_refusal_by_a_hosted_api_is_a_failure(tmp_path, theirs, ours):
    async with before(refusing("api", "model", "No.", theirs), tmp_path) as front:
        assert await front.ask() == ours
        assert front.metric("shorttail_door_requests_total", pool="api", outcome="failed") == 1


async def test_one_clients_bad_length_does_not_rename_the_field_for_all(tmp_path):
    api = refusing("api", "max_tokens", "Invalid max_tokens value, the valid range is [1, 8192]")
    async with before(api, tmp_path) as front:
        assert (await front.post(max_tokens=32000)).status == 400
    assert lengths(api) == [{"max_tokens": 32000}]
