"""A front door on loopback, before engines that do as a test tells them."""

import asyncio
import json
import os
import socket
import subprocess
import sys
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager, suppress
from pathlib import Path

import aiohttp
from aiohttp import web

from shorttail.api.frontdoor import DoorConfig, Ending
from shorttail.frontdoor.server import serving
from tests.conftest import unavailable

CHAT = "/v1/chat/completions"
# Below those that the kernel gives out, which it may give again before a server has bound one.
_PORTS = iter(range(20000 + os.getpid() % 20 * 500, 32000))


def free_port():
    for port in _PORTS:
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port
    raise AssertionError("No port is free")


def event(**choice):
    chunk = {"id": "a", "object": "chat.completion.chunk", "choices": [{"index": 0} | choice]}
    return f"data: {json.dumps(chunk)}\n\n".encode()


def upload(body=b"", *headers, length=None, path=CHAT):
    """A request as bytes, whose `length` may promise more than its body has."""
    lines = [b"POST %s HTTP/1.1" % path.encode(), b"Host: door", *headers]
    return b"\r\n".join([*lines, b"Content-Length: %d" % (length or len(body)), b"", body])


@contextmanager
def valkey(directory, *options):
    """A real server, which `options` give its port."""
    if not (program := Path(sys.executable).with_name("valkey-server")).exists():
        unavailable("valkey-server is not installed. Run: make cluster")
    command = [program, "--bind", "127.0.0.1", "--save", "", *map(str, options)]
    with subprocess.Popen(command, cwd=directory, stdout=subprocess.PIPE, text=True) as server:
        try:
            next(line for line in server.stdout if "Ready to accept" in line)
            yield server
        finally:
            server.kill()


async def until(holds):
    """The limit only ends a test that has failed."""
    async with asyncio.timeout(20):
        while not holds():
            await asyncio.sleep(0.01)


class Engine:
    """Answers "NAME NUMBER". `gate` holds back its first token, and `middle` the rest."""

    def __init__(self, name, host="127.0.0.1", port=None):
        self.name, self.port, self.seen, self.cancelled = name, port or free_port(), [], 0
        self.host, self.gauges = host, None
        self.gate, self.middle = asyncio.Event(), asyncio.Event()
        self.gate.set()
        self.middle.set()
        self.instead, self.waiting = None, 0
        self.status, self.cut, self.filler, self.written = 200, False, 0, 0

    async def start(self, stack):
        runner = web.ServerRunner(
            web.Server(self._handle, handler_cancellation=True), shutdown_timeout=0.01
        )
        await runner.setup()
        await web.TCPSite(runner, self.host, self.port).start()
        self.stop = runner.cleanup
        stack.push_async_callback(runner.cleanup)

    async def _handle(self, request):
        if request.path == "/metrics" and self.gauges:
            return web.Response(text=self.gauges())
        body = json.loads(await request.content.read() or b"{}")
        self.seen.append((request, body))
        try:
            return await self._answer(request, body, [self.name, f" {len(self.seen)}"])
        except asyncio.CancelledError:
            self.cancelled += 1
            raise

    async def _at_the_gate(self):
        self.waiting += 1
        try:
            await self.gate.wait()
        finally:
            self.waiting -= 1

    async def _answer(self, request, body, words):
        if self.instead:
            answer = self.instead(request)
            return await answer if asyncio.iscoroutine(answer) else answer
        if self.status != 200 or not body.get("stream"):
            await self._at_the_gate()
            choice = {
                "index": 0,
                "message": {"role": "assistant", "content": "".join(words)},
                "finish_reason": "stop",
            }
            whole = {"object": "chat.completion", "choices": [choice], "service_tier": "default"}
            whole["usage"] = {"prompt_tokens": 7, "completion_tokens": 2}
            return web.json_response(whole, status=self.status)
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await response.prepare(request)
        await response.write(event(delta={"role": "assistant", "content": None}))
        await self._at_the_gate()
        await response.write(event(delta={"content": words[0]}))
        await self.middle.wait()
        for _ in range(self.filler):
            await response.write(b":" + b"x" * 65536 + b"\n\n")
            self.written += 1
        if self.cut:
            request.transport.close()
            return response
        await response.write(event(delta={"content": words[1]}, finish_reason="stop"))
        if body.get("stream_options"):
            await response.write(b'data: {"choices": [], "usage": {"completion_tokens": 2}}\n\n')
        await response.write(b"data: [DONE]\n\n")
        return response


class Door:
    def __init__(self, stack, client, metrics, ports):
        self.stack, self.client, self._metrics, self._ports = stack, client, metrics, ports

    def url(self, pool=None):
        return f"http://127.0.0.1:{self._ports[pool] if pool else next(iter(self._ports.values()))}"

    def post(self, question="Hello", *, pool=None, headers=None, **body):
        body = {"model": "public", "messages": [{"role": "user", "content": question}]} | body
        return self.client.post(self.url(pool) + CHAT, json=body, headers=headers)

    async def ask(self, *arguments, **options):
        """The answer's text, or the status of an error."""
        async with self.post(*arguments, **options) as response:
            if response.status != 200:
                return response.status
            if not options.get("stream"):
                return (await response.json())["choices"][0]["message"]["content"]
            lines = [line[6:] async for line in response.content if line.startswith(b"data: {")]
        return "".join(
            c["delta"].get("content") or "" for line in lines for c in json.loads(line)["choices"]
        )

    async def send(self, data):
        """On a connection of its own, which takes little that is not read from it."""
        reader, writer = await asyncio.open_connection(
            "127.0.0.1", next(iter(self._ports.values()))
        )
        # The writer is kept too, as collecting it would close the connection.
        self.stack.callback(lambda: writer.transport.abort())
        writer.write(data)
        return reader

    @property
    def buffered(self):
        return self.metric("shorttail_door_buffered_bytes")

    def endings(self, pool="big"):
        name = "shorttail_door_requests_total"
        return {e: n for e in Ending if (n := self.metric(name, pool=pool, outcome=e))}

    def lookups(self, result):
        return self.metric("shorttail_door_cache_lookups_total", result=result)

    def metric(self, name, **labels):
        return self._metrics.registry.get_sample_value(name, labels) or 0


@asynccontextmanager
async def door(*pools, secrets=Path(), started=True, **settings):
    """Each pool is an engine, or one with more of its upstream's fields."""
    pools = [pool if isinstance(pool, tuple) else (pool, {}) for pool in pools]
    upstreams = [
        {"pool": engine.name, "port": free_port(), "url": f"http://127.0.0.1:{engine.port}"} | more
        for engine, more in pools
    ]
    common = {
        "name": "ns/chat",
        "model": "public",
        "metricsPort": free_port(),
        "drainSeconds": 0.01,
        "host": "127.0.0.1",
    }
    config = DoorConfig.model_validate(common | {"upstreams": upstreams} | settings)
    async with AsyncExitStack() as stack:
        for engine, _ in pools if started else ():
            await engine.start(stack)
        metrics = await stack.enter_async_context(serving(config, secrets))
        client = await stack.enter_async_context(aiohttp.ClientSession())
        yield Door(stack, client, metrics, {each["pool"]: each["port"] for each in upstreams})
