"""The OpenAI-compatible API, and the loop that runs the batches."""

import asyncio
import json
import os
import random
import time
import uuid
from collections.abc import AsyncGenerator
from contextlib import aclosing
from pathlib import Path
from typing import Any

from aiohttp import web
from prometheus_client import generate_latest

from shorttail.sandbox.engine import faults
from shorttail.sandbox.engine.batching import Batcher, Job
from shorttail.sandbox.engine.metrics import Metrics

DEFAULT_OUTPUT_TOKENS = 16
_FAULT_POLL_SECONDS = 0.1


class Engine:
    def __init__(
        self, model: str, batcher: Batcher, metrics: Metrics, stream_interval: int = 1
    ) -> None:
        self._model, self._batcher, self._metrics = model, batcher, metrics
        self._faults, self._stream_interval = faults.Faults(), stream_interval
        self._listeners: dict[Job, asyncio.Event] = {}
        self._work = asyncio.Event()

    def application(self) -> web.Application:
        application = web.Application(client_max_size=16 << 20)
        application.add_routes(
            [
                web.get("/health", self._health),
                web.get("/metrics", self._exposition),
                web.get("/v1/models", self._models),
                web.post("/v1/completions", self._complete),
                web.post("/v1/chat/completions", self._complete),
            ]
        )
        application.on_response_prepare.append(_sign)
        return application

    async def follow_faults(self, path: Path) -> None:
        while True:
            self._faults = faults.read(path)
            await asyncio.sleep(_FAULT_POLL_SECONDS)

    async def run_batches(self) -> None:
        batcher, due = self._batcher, 0.0
        while True:
            if not (batcher.running or batcher.waiting):
                self._work.clear()
                await self._work.wait()
                due = time.monotonic()
            # Steps follow a timetable, so that a busy host does not make the simulated GPU slower.
            due = max(due, time.monotonic() - 0.01) + batcher.begin_step() * self._faults.slowdown
            await asyncio.sleep(due - time.monotonic())
            while self._faults.stall:
                await asyncio.sleep(_FAULT_POLL_SECONDS)
            now = time.monotonic()
            for job in batcher.end_step():
                self._metrics.token(job, now)
                if job.done or (job.produced - 1) % self._stream_interval == 0:
                    self._listeners[job].set()

    async def _health(self, _: web.Request) -> web.Response:
        return web.Response()

    async def _exposition(self, _: web.Request) -> web.Response:
        return web.Response(body=generate_latest(self._metrics.registry), content_type="text/plain")

    async def _models(self, _: web.Request) -> web.Response:
        return web.json_response(
            {"object": "list", "data": [{"id": self._model, "object": "model"}]}
        )

    async def _complete(self, request: web.Request) -> web.StreamResponse:
        chat = request.path.startswith("/v1/chat")
        try:
            body = await request.json()
            prompt = (
                " ".join(str(m["content"]) for m in body["messages"]) if chat else body["prompt"]
            )
            wanted = body.get("max_completion_tokens") or body.get("max_tokens")
            job = Job(len(prompt.split()), int(wanted or DEFAULT_OUTPUT_TOKENS), time.monotonic())
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            return _error(400, f"The request is not valid: {error!r}")
        if body.get("model", self._model) != self._model:
            return _error(404, f"The model `{body['model']}` does not exist.")
        if random.random() * 100 < self._faults.error_percent:
            self._metrics.finished["error"].inc()
            return _error(500, "A simulated failure.")

        answer = _Answer(self._model, job, chat)
        async with aclosing(self._generate(job)) as counts:
            if not body.get("stream"):
                return web.json_response(answer.whole(sum([count async for count in counts])))
            response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
            async for count in counts:
                # Not sooner: Go proxies drop a stream whose headers overtake the request's body.
                await response.prepare(request)
                await response.write(answer.chunk(count))
        await response.write(answer.ending(body.get("stream_options") or {}))
        return response

    async def _generate(self, job: Job) -> AsyncGenerator[int, None]:
        """How many tokens have been made since the last time."""
        news = self._listeners[job] = asyncio.Event()
        try:
            await asyncio.sleep(self._faults.delay)
            self._batcher.waiting.append(job)
            self._work.set()
            sent = 0
            while not sent or sent < job.output_tokens:
                await news.wait()
                news.clear()
                count, sent = job.produced - sent, job.produced
                yield count
        finally:
            del self._listeners[job]
            if not job.done:
                self._batcher.drop(job)
                self._metrics.finished["abort"].inc()


class _Answer:
    def __init__(self, model: str, job: Job, chat: bool) -> None:
        self._job, self._chat = job, chat
        self._head = {"id": f"cmpl-{uuid.uuid4().hex}", "created": int(time.time()), "model": model}

    def whole(self, tokens: int) -> dict[str, Any]:
        body = self._body("chat.completion", "message", tokens, "length")
        return body | {"usage": self._usage()}

    def chunk(self, tokens: int, finish: str | None = None) -> bytes:
        return _event(self._body("chat.completion.chunk", "delta", tokens, finish))

    def ending(self, options: dict[str, Any]) -> bytes:
        usage = self._body("chat.completion.chunk", "delta", 0, None)
        usage |= {"choices": [], "usage": self._usage()}
        extra = _event(usage) if options.get("include_usage") else b""
        return self.chunk(0, "length") + extra + b"data: [DONE]\n\n"

    def _body(self, kind: str, part: str, tokens: int, finish: str | None) -> dict[str, Any]:
        text = "la " * tokens
        content = {part: {"role": "assistant", "content": text}} if self._chat else {"text": text}
        choice = {"index": 0, "finish_reason": finish, **content}
        return self._head | {
            "object": kind if self._chat else "text_completion",
            "choices": [choice],
        }

    def _usage(self) -> dict[str, int]:
        prompt, output = self._job.prompt_tokens, self._job.produced
        return {
            "prompt_tokens": prompt,
            "completion_tokens": output,
            "total_tokens": prompt + output,
        }


async def _sign(_: web.Request, response: web.StreamResponse) -> None:
    response.headers["X-Served-By"] = os.environ.get("HOSTNAME", "")


def _event(body: dict[str, Any]) -> bytes:
    return f"data: {json.dumps(body)}\n\n".encode()


def _error(status: int, message: str) -> web.Response:
    return web.json_response({"error": {"message": message, "code": status}}, status=status)
