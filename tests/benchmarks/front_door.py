"""What the front door adds, beside a direct call and the LiteLLM proxy, on loopback in one run.

python -m tests.benchmarks.front_door PATH/TO/litellm
"""

import asyncio
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import ExitStack
from pathlib import Path

import aiohttp
import numpy as np
from aiohttp import web

from tests.support.door import CHAT, event, free_port

REQUESTS, STREAMS, HEDGED = 1000, 500, 2000
KEY = f"sk-{os.urandom(32).hex()}"


async def engine(request):
    """The first token after 20 ms or, for a share of requests, after a second."""
    body = await request.json()
    response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
    await asyncio.sleep(1 if random.random() < body.get("slow_share", 0) else 0.02)
    await response.prepare(request)
    for _ in range(body["max_tokens"]):
        await response.write(event(delta={"content": "la "}))
        await asyncio.sleep(body.get("gap", 0.001))
    await response.write(event(delta={}, finish_reason="stop") + b"data: [DONE]\n\n")
    return response


def start(stack, *command, **options):
    process = subprocess.Popen(
        command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, **options
    )
    stack.callback(process.wait)
    stack.callback(process.kill)
    return process


def start_door(stack, engine_port, port=None, hedge_to=(), **settings):
    upstream = {
        "pool": "pool",
        "port": port or free_port(),
        "url": f"http://127.0.0.1:{engine_port}",
    }
    upstream["hedgeTo"] = {str(other): f"http://127.0.0.1:{other}" for other in hedge_to}
    if "queue" in settings:
        upstream["pods"] = {"host": "127.0.0.1", "port": engine_port, "concurrency": 1000}
    config = {
        "name": "bench",
        "upstreams": [upstream],
        "metricsPort": free_port(),
        "host": "127.0.0.1",
    } | settings
    process = start(stack, sys.executable, "-m", "shorttail.frontdoor", json.dumps(config), ".")
    return upstream["port"], config["metricsPort"], process


async def first_token(client, port, question="Hello", expect=None, **more):
    body = {
        "model": "m",
        "messages": [{"role": "user", "content": question}],
        "stream": True,
        "max_tokens": 5,
    }
    began = time.perf_counter()
    async with client.post(
        f"http://127.0.0.1:{port}{CHAT}", json=body | more, raise_for_status=True
    ) as response:
        await response.content.readuntil(b"la ")
        waited = time.perf_counter() - began
        await response.read()
    assert expect in (None, response.headers.get("x-shorttail-cache")), response.headers
    return 1000 * waited


async def until_up(client, *ports):
    async with asyncio.timeout(120):
        for port in ports:
            while not isinstance(
                (await asyncio.gather(first_token(client, port), return_exceptions=True))[0], float
            ):
                await asyncio.sleep(0.3)


async def overhead(stack, client, direct, litellm):
    ports = {"direct": direct, "front door": start_door(stack, direct)[0], "LiteLLM": free_port()}
    config = Path(stack.enter_context(tempfile.TemporaryDirectory())) / "litellm.yaml"
    model = {"model": "openai/m", "api_base": f"http://127.0.0.1:{direct}/v1", "api_key": "none"}
    config.write_text(json.dumps({"model_list": [{"model_name": "m", "litellm_params": model}]}))
    quiet = os.environ | {"LITELLM_LOCAL_MODEL_COST_MAP": "True", "LITELLM_LOG": "ERROR"}
    quiet["LITELLM_MASTER_KEY"] = KEY
    start(
        stack,
        litellm,
        "--config",
        config,
        "--host",
        "127.0.0.1",
        "--port",
        str(ports["LiteLLM"]),
        "--telemetry",
        "False",
        env=quiet,
    )
    await until_up(client, *ports.values())
    waits = defaultdict(list)
    for _ in range(REQUESTS + 20):
        for name in random.sample(list(ports), len(ports)):
            waits[name].append(await first_token(client, ports[name]))
    figures = {name: np.percentile(each[20:], [50, 95]) for name, each in waits.items()}
    added = {name: each - figures["direct"] for name, each in figures.items()}
    for name in ports:
        print(f"{name}: p50, p95 {figures[name].round(2)} ms, added {added[name].round(2)}")
    print(
        f"Added at p95, front door over LiteLLM: {added['front door'][1] / added['LiteLLM'][1]:.2f}"
    )


async def hits(stack, client, direct):
    port, _, _ = start_door(stack, direct, cache={"semantic": {}})
    await until_up(client, port)
    await first_token(client, port, "How do I reset the password of my account?")
    for kind, verb in (("hit", "do"), ("semantic", "can")):
        question = f"How {verb} I reset the password of my account?"
        waits = [await first_token(client, port, question, kind) for _ in range(REQUESTS)]
        print(f"Cache, {kind}: p50, p95 {np.percentile(waits, [50, 95]).round(2)} ms")


async def memory(stack, client, direct):
    port, _, process = start_door(stack, direct)
    await until_up(client, port)
    await asyncio.gather(
        *(first_token(client, port, "a " * 1000, max_tokens=40, gap=0.2) for _ in range(STREAMS))
    )
    peak = Path(f"/proc/{process.pid}/status").read_text().partition("VmHWM:")[2].split()[0]
    print(f"{STREAMS} open streams: peak {int(peak) / 1024:.0f} MiB")


async def hedging(stack, client, direct):
    settings = {"hedging": {"after": "100ms"}}
    other, _, _ = start_door(stack, direct, **settings)
    hedged, metrics, _ = start_door(stack, direct, hedge_to=[other], **settings)
    ports = {"plain": start_door(stack, direct)[0], "hedged": hedged}
    await until_up(client, other, *ports.values())

    async def late(number, port):
        await asyncio.sleep(number * 0.02)
        return await first_token(client, port, slow_share=0.05)

    both = (asyncio.gather(*(late(n, port) for n in range(HEDGED))) for port in ports.values())
    plain, quick = (np.percentile(waits, 99) for waits in await asyncio.gather(*both))
    text = await (await client.get(f"http://127.0.0.1:{metrics}")).text()
    counts = [line for line in text.splitlines() if line.startswith("shorttail_door_hedges_total")]
    extra = sum(float(line.split()[-1]) for line in counts if "no_budget" not in line)
    print(f"Hedging: p99 {plain:.0f} ms to {quick:.0f} ms, for {extra / HEDGED:.1%} more calls")
    print(*counts, sep="\n")


async def main(litellm):
    connector, headers = aiohttp.TCPConnector(limit=0), {"Authorization": f"Bearer {KEY}"}
    async with aiohttp.ClientSession(connector=connector, headers=headers) as client:
        with ExitStack() as outer:
            start(
                outer, sys.executable, "-m", __spec__.name, "--engine", str(direct := free_port())
            )
            for part in (lambda *given: overhead(*given, litellm), hits, memory, hedging):
                with ExitStack() as stack:
                    await part(stack, client, direct)


if __name__ == "__main__":
    if sys.argv[1] == "--engine":
        (application := web.Application()).router.add_post(CHAT, engine)
        web.run_app(
            application,
            host="127.0.0.1",
            port=int(sys.argv[2]),
            backlog=1024,
            handler_cancellation=True,
        )
    else:
        asyncio.run(main(sys.argv[1]))
