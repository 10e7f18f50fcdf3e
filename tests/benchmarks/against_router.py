"""The queue beside vllm-router's policies, in turn, before the same real vLLM pods on loopback.

python -m tests.benchmarks.against_router PATH/TO/vllm-router [SEED]

Each gets the same chats of several turns: calm at first, and then a burst. The pods' prefix caches
are reset in between. The engines are real, with a timer for a GPU.
"""

import asyncio
import json
import math
import random
import socket
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import aiohttp
import numpy as np

from shorttail import streams
from shorttail.api.frontdoor import DoorConfig
from shorttail.frontdoor.server import serving
from tests.benchmarks.front_door import start
from tests.support import engine
from tests.support.door import CHAT, free_port

POLICIES = ("round_robin", "power_of_two", "cache_aware", "consistent_hash", "sticky_least_loaded")
HOSTS = ("127.0.0.2", "127.0.0.3", "127.0.0.4")
ARGUMENTS = ("--max-num-seqs=6", "--sim-step=50ms", "--stream-interval=5")
"""With slow steps, two cores can run three engines. They finish about 8 requests a second."""
PHASES = {"calm": (3, 30), "burst": (12, 15)}
TARGET_SECONDS, TURNS, OPEN_CHATS = 0.75, 5, 12
WORDS = ["time", "year", "way", "day", "thing", "world", "life", "hand", "part", "place", "week"]


def script(seed):
    """For each phase: when each request is sent, its chat, and its body."""
    chance, chats, phases = random.Random(seed), {}, {}

    def text(words):
        return " ".join(chance.choices(WORDS, k=words))

    for phase, (rps, seconds) in PHASES.items():
        at, phases[phase] = 0, []
        while (at := at + chance.expovariate(rps)) < seconds:
            # The chat that has been silent for longest goes on, so its last turn has been answered.
            is_new = len(chats) < OPEN_CHATS * rps / 3
            chat = f"{chance.getrandbits(64):x}" if is_new else next(iter(chats))
            messages = chats.pop(chat, None) or [{"role": "system", "content": "Be of help."}]
            words = chance.randint(200, 1200) if len(messages) == 1 else chance.randint(20, 150)
            messages = [*messages, {"role": "user", "content": text(words)}]
            tokens = chance.randint(15, 65)
            body = {"model": "test", "messages": messages, "max_tokens": tokens, "stream": True}
            phases[phase].append((at, chat, body))
            if len(messages) < 2 * TURNS:
                chats[chat] = [*messages, {"role": "assistant", "content": text(tokens)}]
    return phases


async def first_token(client, url, at, chat, body):
    """Infinite for a request that is refused or fails."""
    await asyncio.sleep(at)
    began, events, seconds = time.monotonic(), streams.Events(), math.inf
    async with client.post(url + CHAT, json=body, headers={"x-session-id": chat}) as response:
        async for chunk in response.content.iter_any():
            if [e for e in events.feed(chunk) if streams.has_token(e)] and seconds == math.inf:
                seconds = time.monotonic() - began
    return seconds if events.done else math.inf


def cache_counts(pods):
    samples = [sample for pod in pods for sample in pod.samples()]
    names = ("vllm:prefix_cache_hits_total", "vllm:prefix_cache_queries_total")
    return np.array([sum(s.value for s in samples if s.name == name) for name in names])


async def measure(name, url, pods, phases):
    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as client:
        hello = {"model": "test", "messages": [{"role": "user", "content": "Hi"}], "stream": True}
        async with asyncio.timeout(90):
            while True:
                asking = first_token(client, url, 0.5, "hello", hello | {"max_tokens": 1})
                (result,) = await asyncio.gather(asking, return_exceptions=True)
                if isinstance(result, float) and result < math.inf:
                    break
        for pod in pods:
            pod.client.post("/reset_prefix_cache").raise_for_status()
        for phase, requests in phases.items():
            before = cache_counts(pods)
            waits = await asyncio.gather(*(first_token(client, url, *each) for each in requests))
            hits, queries = cache_counts(pods) - before
            answered = [wait for wait in waits if wait < math.inf]
            print(
                f"{name}, {phase}: {sum(wait > TARGET_SECONDS for wait in waits)} of {len(waits)}"
                f" late, p99 {np.percentile(answered, 99):.2f} s, longest {max(answered):.2f} s,"
                f" {len(waits) - len(answered)} lost, cache hits {hits / queries:.1%}",
                flush=True,
            )


async def serve_door(config):
    """With the pods' addresses in the place of a headless Service."""
    real = socket.getaddrinfo

    def getaddrinfo(host, *rest, **named):
        return [a for h in (HOSTS if host == "pods" else [host]) for a in real(h, *rest, **named)]

    socket.getaddrinfo = getaddrinfo
    async with serving(DoorConfig.model_validate_json(config), Path()):
        await asyncio.Event().wait()


def door_command(port, pods_port):
    gauges = {name: {"names": [f"vllm:num_requests_{name}"]} for name in ("running", "waiting")}
    upstream = {"pool": "pool", "port": port, "url": f"http://{HOSTS[0]}:{pods_port}"}
    upstream["pods"] = {"host": "pods", "port": pods_port} | gauges
    config = {"name": "bench", "host": "127.0.0.1", "metricsPort": free_port(), "queue": {}}
    config |= {"upstreams": [upstream], "edges": {"TimeToFirstToken": [TARGET_SECONDS]}}
    return [sys.executable, "-m", __spec__.name, "--door", json.dumps(config)]


def router_command(program, policy, port, pods):
    own = ["--host=127.0.0.1", f"--port={port}", "--prometheus-host=127.0.0.1"]
    own += [f"--prometheus-port={free_port()}", f"--policy={policy}"]
    return [program, *own, "--worker-urls", *(pod.url for pod in pods)]


def main(program, seed="0"):
    phases, pods_port = script(int(seed)), free_port()
    with ExitStack() as outer:
        pods = []
        for host in HOSTS:
            directory = Path(outer.enter_context(tempfile.TemporaryDirectory()))
            options = {"host": host, "port": pods_port, "VLLM_SERVER_DEV_MODE": "1"}
            pods.append(
                outer.enter_context(engine.running("vllm", directory, *ARGUMENTS, **options))
            )
            pods[-1].ask().raise_for_status()
        for name in ("The queue", *POLICIES):
            with ExitStack() as stack:
                port = free_port()
                if name in POLICIES:
                    start(stack, *router_command(program, name, port, pods))
                else:
                    start(stack, *door_command(port, pods_port))
                asyncio.run(measure(name, f"http://127.0.0.1:{port}", pods, phases))


if __name__ == "__main__":
    if sys.argv[1] == "--door":
        asyncio.run(serve_door(sys.argv[2]))
    else:
        main(*sys.argv[1:])
