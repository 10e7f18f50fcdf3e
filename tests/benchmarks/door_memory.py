"""A front door under a 512 MiB cap, given what would fill it, beside ordinary requests.

python -m tests.benchmarks.door_memory [PART OF A LOAD'S NAME]

The cap is on the process's address space, which is never less than its resident memory.
"""

import asyncio
import gzip
import json
import math
import os
import resource
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, suppress
from functools import partial
from itertools import count
from pathlib import Path

import aiohttp
from aiohttp import web

from tests.benchmarks.front_door import start
from tests.support.door import CHAT, event, free_port, upload

MIB = 1 << 20
CAP, MANY, SECONDS = 512 * MIB, 2000, 12
PAUSE, IN_A_ROW = 0.5, 10
SOCKET_BYTES = 16 << 10
NUMBERS = count()


async def engine(request):
    """The request's `user` says how to answer."""
    wish = json.loads(await request.content.read()).get("user", "")
    if wish == "hang":
        await asyncio.sleep(2 * SECONDS)
    response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
    await response.prepare(request)
    if wish == "line":
        await response.write(b"data: ")
    piece = {"line": b"x" * 16384, "long": event(delta={"content": "x" * 16384})}.get(wish)
    for _ in range(64_000_000 // 16384 if piece else 0):
        await response.write(piece)
    await response.write(b"\n\n" + event(delta={"content": "la"}, finish_reason="stop"))
    await response.write(b"data: [DONE]\n\n")
    return response


def asking(wish="", question=None):
    messages = [{"role": "user", "content": question or f"Question {next(NUMBERS)}"}]
    return json.dumps({"messages": messages, "stream": True, "user": wish}).encode()


async def client(port, request, reads):
    """It stays connected until it is cancelled."""
    loop = asyncio.get_running_loop()
    with socket.socket() as connection, suppress(ConnectionError):
        connection.setblocking(False)
        for buffer in () if reads else (socket.SO_RCVBUF, socket.SO_SNDBUF):
            connection.setsockopt(socket.SOL_SOCKET, buffer, SOCKET_BYTES)
        await loop.sock_connect(connection, ("127.0.0.1", port))
        await loop.sock_sendall(connection, request)
        while reads and await loop.sock_recv(connection, MIB):
            await asyncio.sleep(0)
        await asyncio.Event().wait()


def loads():
    """Each is a list of requests, with whether their clients read."""

    def zipped(body):
        return upload(gzip.compress(body), b"Content-Encoding: gzip")

    objects = zipped(b'{"messages":[%s{}]}' % (b"{}," * 5_000_000))
    fewer = zipped(b'{"user":"hang","messages":[%s{}]}' % (b"{}," * 300_000))
    wide = zipped(asking("hang", "a" * 15_000_000 + "\U0001f600"))
    plain = [zipped(asking("hang", "a" * 4_000_000)) for _ in range(80)]
    same = upload(asking("hang", "Same"))
    named = {
        "4 gzipped requests of 15 MB of {}": [(objects, True)] * 4,
        "20 of 0.9 MB of {}, at a slow engine": [(fewer, True)] * 20,
        "20 of 15 MB of text with an emoji, at a slow engine": [(wide, True)] * 20,
        "80 of 4 MB of text, at a slow engine": [(each, True) for each in plain],
        "2,000 stalled uploads": [(upload(b"{", length=MIB), False)] * MANY,
        "2,000 uploads that stall after 256 KB": [(upload(bytes(256_000), length=MIB), False)]
        * MANY,
        "50 uploads that stall after 15 MB": [(upload(bytes(15_000_000), length=16 * MIB), False)]
        * 50,
        "4 lines of 64 MB from the engine": [(upload(asking("line")), True) for _ in range(4)],
        "1,000 identical requests that hang": [(same, True)] * 1000,
        "2,000 clients that never read": [(upload(asking("long")), False) for _ in range(MANY)],
    }
    return named | {"All at once": [each for load in named.values() for each in load]}


async def ordinary(session, port):
    """How long it took, or None if it was not answered."""
    began = time.monotonic()
    with suppress(aiohttp.ClientError, TimeoutError):
        async with session.post(f"http://127.0.0.1:{port}{CHAT}", data=asking()) as response:
            if response.status == 200 and b"[DONE]" in await response.read():
                return time.monotonic() - began
    return None


async def keep_asking(session, port):
    """For SECONDS, and then until the last few to end were all answered, or for two minutes."""
    asked = []
    while len(asked) * PAUSE < 120:
        await asyncio.sleep(PAUSE)
        asked.append(asyncio.create_task(ordinary(session, port)))
        latest = [each.result() for each in asked if each.done()][-IN_A_ROW:]
        if len(asked) * PAUSE >= SECONDS and sum(map(bool, latest)) == IN_A_ROW:
            break
    return await asyncio.gather(*asked)


def start_capped_door(stack, engine_port, log):
    upstream = {"pool": "pool", "port": free_port(), "url": f"http://127.0.0.1:{engine_port}"}
    config = {"name": "bench", "upstreams": [upstream], "metricsPort": free_port(), "cache": {}}
    config |= {"host": "127.0.0.1"}
    process = subprocess.Popen(
        [sys.executable, "-m", "shorttail.frontdoor", json.dumps(config), "."],
        stderr=log,
        # OpenBLAS would reserve address space for each of the machine's cores.
        env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},
        preexec_fn=partial(resource.setrlimit, resource.RLIMIT_AS, (CAP, CAP)),
    )
    stack.callback(process.wait)
    stack.callback(process.kill)
    return upstream["port"], process


def queued_in_the_kernel(port, engine_port):
    """At the front door's ends of its connections."""
    rows = (line.split() for line in Path("/proc/net/tcp").read_text().splitlines()[1:])
    ours = (r for r in rows if int(r[1][-4:], 16) == port or int(r[2][-4:], 16) == engine_port)
    return sum(int(queue, 16) for row in ours for queue in row[4].split(":"))


async def measure(name, load, session):
    with ExitStack() as stack:
        log, engine_port = stack.enter_context(tempfile.TemporaryFile()), free_port()
        start(stack, sys.executable, "-m", __spec__.name, "--engine", str(engine_port))
        port, door = start_capped_door(stack, engine_port, log)
        async with asyncio.timeout(60):
            while not await ordinary(session, port):
                await asyncio.sleep(0.2)
        clients = [asyncio.create_task(client(port, *each)) for each in load]
        asked = await keep_asking(session, port)
        waits = sorted(filter(None, asked))
        last_miss = max((PAUSE * (n + 1) for n, wait in enumerate(asked) if not wait), default=0)
        kernel = queued_in_the_kernel(port, engine_port)
        for each in clients:
            each.cancel()
        await asyncio.wait(clients)
        log.seek(0)
        if door.poll() is not None or b"MemoryError" in log.read():
            print(f"| {name} | It ran out of memory |")
            return False
        status = Path(f"/proc/{door.pid}/status").read_text()
        resident, mapped = (
            int(status.split(key)[1].split()[0]) >> 10 for key in ("VmHWM:", "VmPeak:")
        )
        ticks = Path(f"/proc/{door.pid}/stat").read_text().split()[13:15]
        cpu = sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")
        median, slowest = (waits[len(waits) // 2], waits[-1]) if waits else (math.nan, math.nan)
        print(
            f"| {name} | {resident} | {mapped} | {kernel / MIB:.0f} | {cpu:.1f} s "
            f"| {len(waits)} of {len(asked)} | {last_miss:.1f} s "
            f"| {1000 * median:.0f} ms | {1000 * slowest:.0f} ms |",
            flush=True,
        )
        return bool(waits)


async def main(wanted=""):
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    print(
        "| Load | Peak resident MiB | Peak mapped | In sockets | CPU "
        "| Served | Last one refused | Median | Slowest |"
    )
    async with aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(120)) as session:
        return all([await measure(n, load, session) for n, load in loads().items() if wanted in n])


if __name__ == "__main__":
    if sys.argv[1:2] == ["--engine"]:
        (application := web.Application()).router.add_post(CHAT, engine)
        listener = socket.create_server(("127.0.0.1", int(sys.argv[2])))
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 4 * SOCKET_BYTES)
        web.run_app(application, sock=listener, backlog=MANY, handler_cancellation=True)
    else:
        sys.exit(not asyncio.run(main(*sys.argv[1:])))
