"""The OpenAI-compatible API. `tests/contract` holds it to what real vLLM does."""

import asyncio
import os
import random
import time
from contextlib import aclosing
from dataclasses import dataclass
from typing import Any

from aiohttp import web
from aiohttp.typedefs import Handler
from prometheus_client import generate_latest

from shorttail.sandbox.engine import answers, faults
from shorttail.sandbox.engine.batching import Job
from shorttail.sandbox.engine.core import Core
from shorttail.sandbox.engine.metrics import Metrics

DEFAULT_OUTPUT_TOKENS = 16
_HEADER_SECONDS = 0.03
"""Go proxies drop a stream whose headers overtake the request's body. Tokenizing takes as long."""
_INVALID = (ValueError, KeyError, TypeError, AttributeError)


@dataclass(frozen=True)
class Model:
    name: str
    pooling: bool
    """It embeds and reranks, and generates nothing."""
    context_tokens: float
    most_unfinished: float


class Server:
    def __init__(self, model: Model, core: Core, metrics: Metrics) -> None:
        self.draining = False
        self.open_requests = 0
        self._model, self._core, self._metrics = model, core, metrics

    def application(self) -> web.Application:
        application = web.Application(client_max_size=16 << 20, middlewares=[self._counted])
        paths, infer = ("/v1/completions", "/v1/chat/completions"), self._complete
        if self._model.pooling:
            paths, infer = ("/v1/embeddings", "/v1/rerank"), self._pool
        application.add_routes(
            [
                web.get("/health", self._health),
                web.get("/metrics", self._exposition),
                web.get("/v1/models", self._models),
                *(web.post(path, infer) for path in paths),
            ]
        )
        application.on_response_prepare.append(_sign)
        return application

    @web.middleware
    async def _counted(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        if request.path in ("/health", "/metrics"):
            return await handler(request)
        # A request whose client leaves keeps this status.
        began, path, status = time.monotonic(), request.path, 200
        self.open_requests += 1
        try:
            response = await handler(request)
            status = response.status
            return response
        except web.HTTPException as unrouted:
            path, status = "none", unrouted.status
            raise
        finally:
            self.open_requests -= 1
            self._metrics.answered(path, request.method, status, time.monotonic() - began)

    async def _health(self, _: web.Request) -> web.Response:
        return web.Response()

    async def _exposition(self, _: web.Request) -> web.Response:
        return web.Response(body=generate_latest(self._metrics.registry), content_type="text/plain")

    async def _models(self, _: web.Request) -> web.Response:
        return web.json_response(
            {"object": "list", "data": [{"id": self._model.name, "object": "model"}]}
        )

    async def _complete(self, request: web.Request) -> web.StreamResponse:
        chat = request.path.startswith("/v1/chat")
        try:
            body = await request.json()
            prompt = (
                " ".join(str(m["content"]) for m in body["messages"]) if chat else body["prompt"]
            )
            wanted = body.get("max_completion_tokens") or body.get("max_tokens")
            tokens = max(1, int(wanted or DEFAULT_OUTPUT_TOKENS))
            job = Job(len(prompt.split()), tokens, time.monotonic())
        except _INVALID as error:
            return answers.error(400, f"The request is not valid: {error!r}")
        if (refusal := self._refusal(body, [job])) is not None:
            return refusal
        if "structured_outputs" in body:
            # One word over and over fits no grammar.
            job.output_tokens, job.ending = 1, "error"

        answer = answers.Completion(self._model.name, job, chat)
        if not body.get("stream"):
            return answer.whole(await self._finish(job))
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        async with aclosing(self._core.generate(job)) as counts:
            first = asyncio.ensure_future(anext(counts, 0))
            try:
                await asyncio.wait([first], timeout=_HEADER_SECONDS)
                await response.prepare(request)
                await response.write(answer.chunk(await first))
            finally:
                first.cancel()
                await asyncio.wait([first])
            async for count in counts:
                await response.write(answer.chunk(count))
        await response.write(answer.ending(body.get("stream_options") or {}))
        return response

    async def _pool(self, request: web.Request) -> web.StreamResponse:
        ranking = request.path.endswith("rerank")
        try:
            body = await request.json()
            texts = body["documents" if ranking else "input"]
            texts = [texts] if isinstance(texts, str) else texts
            lengths = (len(f"{body.get('query', '')} {text}".split()) for text in texts)
            jobs = [Job(length, 1, time.monotonic(), ending="stop") for length in lengths]
        except _INVALID as error:
            return answers.error(400, f"The request is not valid: {error!r}")
        if (refusal := self._refusal(body, jobs)) is not None:
            return refusal
        await asyncio.gather(*map(self._finish, jobs))
        return answers.pooled(self._model.name, jobs, ranking)

    async def _finish(self, job: Job) -> int:
        async with aclosing(self._core.generate(job)) as counts:
            return sum([count async for count in counts])

    def _refusal(self, body: dict[str, Any], jobs: list[Job]) -> web.Response | None:
        model = self._model
        if body.get("model", model.name) != model.name:
            return answers.error(404, f"The model `{body['model']}` does not exist.")
        if any(max(job.prompt_tokens, job.output_tokens) > model.context_tokens for job in jobs):
            return answers.error(400, f"That is more than max_model_len={model.context_tokens}.")
        if self.draining:
            return answers.error(500, "cannot schedule new futures after shutdown")
        if random.random() * 100 < faults.current().error_percent:
            return answers.error(500, "A simulated failure.")
        if self._core.unfinished >= model.most_unfinished:
            self._metrics.refused.inc()
            return answers.error(503, "The queue is full.")
        return None


async def _sign(_: web.Request, response: web.StreamResponse) -> None:
    response.headers[faults.POD_HEADER] = os.environ.get("HOSTNAME", "")
