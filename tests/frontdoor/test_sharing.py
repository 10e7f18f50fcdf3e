"""The shared cache against a real Valkey, whose faults cost no more than they must."""

import asyncio
import json
import ssl

import numpy as np
import pytest
import trustme
from valkey import Valkey

from tests.support.door import Engine, door, free_port, until, valkey

pytestmark = pytest.mark.anyio
RESET, REWORDED = "How do I reset my password?", "How can I reset my password?"
STREAM = "shorttail:ns/chat:questions:Xenova/all-MiniLM-L6-v2"
CHOICE = {"message": {"content": "Stored"}, "finish_reason": "stop"}


@pytest.fixture(autouse=True)
def patient(monkeypatch):
    """A busy machine makes no read late, and one rest would last for the whole test."""
    for name in ("READ_SECONDS", "COMMAND_SECONDS", "REST_SECONDS"):
        monkeypatch.setattr(f"shorttail.frontdoor.sharing.{name}", 20)


@pytest.fixture
def store(tmp_path):
    with valkey(tmp_path, "--port", port := free_port()), Valkey("127.0.0.1", port) as client:
        client.url = f"valkey://127.0.0.1:{port}"
        yield client


def sharing(name, url, **cache):
    return door(Engine(name), cache={"valkey": {"url": url}} | cache)


def errors(front):
    return front.metric("shorttail_door_cache_errors_total")


async def stored(store, question, **cache):
    """Has another front door answer it, and gives the entry's key."""
    before = set(store.keys())
    async with sharing("other", store.url, **cache) as front:
        await front.ask(question)
        await until(lambda: not front.buffered and set(store.keys()) - before - {STREAM.encode()})
    (key,) = set(store.keys()) - before - {STREAM.encode()}
    return key


def entry(answer, until=b"9999999999.0"):
    return b"%s %s" % (until, json.dumps(answer).encode())


async def test_a_quiet_stream_of_questions_is_no_failure(store, monkeypatch):
    monkeypatch.setattr("shorttail.frontdoor.sharing.BLOCK_SECONDS", 0.3)
    await stored(store, RESET)
    async with sharing("big", f"{store.url}?socket_timeout=0.05", semantic={}) as front:
        await until(lambda: store.info("commandstats").get("cmdstat_xread", {}).get("calls", 0) > 1)
        assert (await front.ask(RESET), errors(front)) == ("other 1", 0)


async def test_an_entry_of_the_first_release_still_opens(store):
    key = "shorttail:ns/chat:61b5b5d9620705cd0afe84599cbc56644731a30408fc48cff6fa7ab955c9366c"
    store.set(key, entry({"usage": None, "choices": [CHOICE]}))
    async with sharing("big", store.url) as front:
        assert await front.ask("Is 5 mg a safe dose?") == "Stored"


DAMAGE = {
    "cut": entry({"usage": None, "choices": [CHOICE]})[:-9],
    "no time": b"soon {}",
    "endless": entry({"usage": None, "choices": [CHOICE]}, b"nan"),
    "expired": entry({"usage": None, "choices": [CHOICE]}, b"1.0"),
    "no object": entry(["usage"]),
    "no choices": entry({"usage": None}),
    "odd calls": entry({"usage": None, "choices": [CHOICE | {"message": {"tool_calls": [1]}}]}),
    "no text": b"9999999999.0 \xff\xfe",
    "a list": None,
}


@pytest.mark.parametrize("stream", [False, True])
async def test_a_damaged_entry_is_a_miss_for_that_entry_alone(store, stream):
    await stored(store, "Sound")
    for name, value in DAMAGE.items():
        store.delete(key := await stored(store, name))
        assert store.set(key, value) if value else store.rpush(key, "a")
    async with sharing("big", store.url) as front:
        answers = [await front.ask(name, stream=stream) for name in DAMAGE]
        assert answers == [f"big {n + 1}" for n in range(len(DAMAGE))]
        assert await front.ask("Sound", stream=stream) == "other 1"


async def test_a_damaged_question_hides_no_other(store):
    await stored(store, RESET, semantic={})
    ((_, sound),) = store.xrange(STREAM)
    store.delete(STREAM)
    vector = np.frombuffer(sound[b"vector"], np.float32)
    vectors = [np.ones(4, np.float32) / 2, vector * np.nan, vector * 9, vector[:0]]
    damage = [{b"vector": each.tobytes()} for each in vectors]
    damage += [{b"vector": b"abc"}, {b"until": b"soon"}, {b"text": b"\xff"}]
    for number, fields in enumerate([*damage, None, *damage]):
        store.xadd(STREAM, sound | fields | {b"key": number} if fields else sound)
    store.xadd(STREAM, {"no": "fields"})
    async with sharing("big", store.url, semantic={}) as front:
        await until(lambda: errors(front) == 2 * len(damage) + 1)
        assert [await front.ask(each) for each in (REWORDED, "Who are you?")] == [
            "other 1",
            "big 1",
        ]


@pytest.mark.parametrize(
    "spoil",
    [("CONFIG", "SET", "maxmemory", 1), ("ACL", "SETUSER", "default", "-set"), ("SET", STREAM, "")],
    ids=["full", "read-only", "no stream"],
)
async def test_a_server_that_refuses_writes_is_still_read(store, spoil):
    await stored(store, "Sound")
    store.execute_command(*spoil)
    async with sharing("big", store.url, semantic={}) as front:
        assert await front.ask(RESET) == "big 1"
        await until(lambda: errors(front) and not front.buffered)
        assert await front.ask("Sound") == "other 1"


@pytest.mark.parametrize(
    ("named", "options", "shared"),
    [
        ("127.0.0.1", "", True),
        ("another.example", "", False),
        ("another.example", "&ssl_check_hostname=false", True),
        ("another.example", "&ssl_cert_reqs=none", True),
    ],
)
async def test_tls_checks_the_servers_name_with_one_context(
    tmp_path, monkeypatch, named, options, shared
):
    authority, port, (trusted, own) = trustme.CA(), free_port(), (tmp_path / "ca", tmp_path / "own")
    authority.cert_pem.write_to_path(trusted)
    authority.issue_cert(named).private_key_and_cert_chain_pem.write_to_path(own)
    secured = ["--tls-port", port, "--tls-cert-file", own, "--tls-key-file", own]
    url = f"valkeys://127.0.0.1:{port}?ssl_ca_certs={trusted}{options}"
    made, make = [], ssl.create_default_context
    monkeypatch.setattr(ssl, "create_default_context", lambda: made.append(make()) or made[-1])
    with (
        valkey(tmp_path, "--port", plain := free_port(), "--tls-auth-clients", "no", *secured),
        Valkey("127.0.0.1", plain) as store,
    ):
        store.url = f"valkey://127.0.0.1:{plain}"
        long = CHOICE | {"message": {"content": "x" * 500_000}}
        store.set(await stored(store, RESET), entry({"usage": None, "choices": [long]}))
        async with sharing("big", url) as front:
            answers = await asyncio.gather(*(front.ask(each) for each in (RESET, "a", "b", "c")))
            assert (answers[0] == "x" * 500_000, not errors(front), len(made)) == (
                shared,
                shared,
                1,
            )
