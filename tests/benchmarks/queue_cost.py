"""What the queue adds to a first token, and what one front door carries on a core, on loopback.

python -m tests.benchmarks.queue_cost
"""

import asyncio
import os
import random
import sys
import time
from collections import defaultdict
from contextlib import ExitStack
from pathlib import Path

import aiohttp
import numpy as np

from tests.benchmarks import front_door
from tests.benchmarks.front_door import first_token, start, start_door, until_up
from tests.support.door import free_port

REQUESTS, STREAMS, TOKENS, GAP_SECONDS = 2000, 100, 200, 0.025
EDGES = {"edges": {"TimeToFirstToken": [0.75]}}


def cpu_seconds(process):
    fields = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


async def added(client, ports):
    waits = defaultdict(list)
    for _ in range(REQUESTS + 20):
        for name in random.sample(list(ports), len(ports)):
            waits[name].append(await first_token(client, ports[name], "a " * 1000, max_tokens=1))
    plain, queued = (np.percentile(waits[name][20:], [50, 95]) for name in ports)
    print(f"First token, p50 and p95: {plain.round(2)} ms, and {queued.round(2)} with the queue")


async def carried(client, name, port, process):
    """The engine and the clients need the other core, so the door is timed by its own CPU."""

    async def streams(delay):
        await asyncio.sleep(delay)
        for _ in range(3):
            await first_token(client, port, "a " * 1000, max_tokens=TOKENS, gap=GAP_SECONDS)

    began, used = time.monotonic(), cpu_seconds(process)
    await asyncio.gather(*(streams(number / STREAMS) for number in range(STREAMS)))
    used, tokens = cpu_seconds(process) - used, 3 * STREAMS * TOKENS
    print(
        f"{name}: {tokens / (time.monotonic() - began):.0f} tokens a second took"
        f" {used / (time.monotonic() - began):.0%} of a core. A whole core would carry"
        f" {tokens / used:.0f}, or {tokens / used * GAP_SECONDS:.0f} streams"
    )


async def main():
    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as client:
        with ExitStack() as stack:
            direct = free_port()
            start(stack, sys.executable, "-m", front_door.__name__, "--engine", str(direct))
            doors = {
                "Plain": start_door(stack, direct, **EDGES),
                "With the queue": start_door(stack, direct, queue={}, **EDGES),
            }
            ports = {name: port for name, (port, _, _) in doors.items()}
            await until_up(client, *ports.values())
            await added(client, ports)
            for name, (port, _, process) in doors.items():
                await carried(client, name, port, process)


if __name__ == "__main__":
    asyncio.run(main())
