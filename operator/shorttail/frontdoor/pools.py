"""Sending a request to one pool: under its model name and, while it wakes, after a wait."""

import asyncio
import math
import time
from contextlib import ExitStack
from pathlib import Path

import aiohttp
from multidict import CIMultiDict
from yarl import URL

from shorttail.api.durations import seconds
from shorttail.api.frontdoor import DoorConfig, Upstream
from shorttail.completions import Json
from shorttail.frontdoor.call import Answer, Call, Refusal, end_to_end
from shorttail.frontdoor.connections import RENEW_SECONDS, Connections
from shorttail.frontdoor.metrics import Metrics
from shorttail.frontdoor.tracing import Tracing

HOLD_POLL_SECONDS = 0.5
_FOR_A_HOSTED_API = ("accept", "content-type", "traceparent", "tracestate")
_LENGTHS = ("max_tokens", "max_completion_tokens")


class Unreachable(Refusal):
    def __init__(self, pool: str) -> None:
        super().__init__(503, "pool_unreachable", f"No replica of {pool} answers.")


def rewritten(body: Json, config: DoorConfig, upstream: Upstream) -> Json:
    body, hosted = dict(body), config.hosted_fallback if upstream.hosted else None
    # Any other name, such as an adapter's, is for the engine to serve or to refuse.
    if upstream.model and (hosted or body.get("model", config.model) == config.model):
        body["model"] = upstream.model
    if hosted:
        # What the key is billed at is not the client's choice.
        body.pop("service_tier", None)
        body |= {"service_tier": hosted.service_tier} if hosted.service_tier else {}
    if cap := config.max_output_tokens:
        given = [name for name in _LENGTHS if body.get(name) is not None]
        given = given or [_LENGTHS[bool(hosted and "messages" in body)]]
        # llama.cpp's own n_predict overrides the others, and to it -1 means no limit.
        for name in given + ["n_predict"] * ("n_predict" in body):
            within = isinstance(body.get(name), int | float) and 0 <= body[name] <= cap
            body[name] = body[name] if within else cap
    return body


class Pool:
    def __init__(
        self,
        upstream: Upstream,
        config: DoorConfig,
        metrics: Metrics,
        tracing: Tracing,
        secrets: Path,
    ) -> None:
        self.upstream, self.name = upstream, upstream.pool
        self.connections = Connections(math.inf if upstream.hosted else RENEW_SECONDS)
        self._config, self._metrics, self._tracing, self._secrets = (
            config,
            metrics,
            tracing,
            secrets,
        )
        self._held = 0
        hosted = config.hosted_fallback if upstream.hosted else None
        self.maker = repr(
            (
                upstream.fallback,
                upstream.model,
                upstream.source,
                config.max_output_tokens,
                hosted and (hosted.url, hosted.service_tier),
            )
        )
        """What decides an answer besides the request. It is alike in every region."""

    async def ask(self, call: Call) -> Answer:
        hold = None if self.upstream.fallback else self._config.hold
        try:
            return await self._send(call)
        except Unreachable:
            if hold is None or call.body is None:
                raise
        if self._held >= hold.max_requests:
            raise Refusal(
                429, "queue_full", f"Too many requests are waiting for {self.name} to start."
            )
        self._held += 1
        deadline = time.monotonic() + seconds(hold.timeout)
        try:
            with (
                self._metrics.held.labels(self.name).track_inprogress(),
                self._tracing.span("queue"),
            ):
                while time.monotonic() < deadline:
                    await asyncio.sleep(HOLD_POLL_SECONDS)
                    try:
                        return await self._send(call)
                    except Unreachable:
                        continue
        finally:
            self._held -= 1
        raise Refusal(503, "pool_not_ready", f"{self.name} did not start within {hold.timeout}.")

    async def _send(self, call: Call) -> Answer:
        headers, target = call.headers.copy(), call.target
        if call.body is not None:
            call = call.with_body(rewritten(call.body, self._config, self.upstream))
        if self.upstream.hosted:
            headers = CIMultiDict(
                (k, v) for k, v in headers.items() if k.lower() in _FOR_A_HOSTED_API
            )
            # Read each time, because a mounted Secret can be rotated.
            headers["Authorization"] = f"Bearer {secret(self._secrets, 'hosted')}"
            target = target.partition("?")[0].removeprefix("/v1")
        completion = call.body is not None
        opened, span = self._metrics.open.labels(self.name), ExitStack()
        # Entered by hand, as it lasts until the answer has been read.
        span.callback(self._tracing.start("model", headers, pool=self.name))
        opened.inc(completion)
        span.callback(opened.dec, completion)
        try:
            answer = await send(
                self.connections, self.upstream.url + target, call, headers, self.name
            )
        except BaseException:
            span.close()
            raise
        self._metrics.sent.labels(self.name).inc(completion)
        span.callback(answer.close)
        answer.close, answer.pool = span.close, self.name
        return answer


async def send(
    connections: Connections, url: str, call: Call, headers: CIMultiDict[str], name: str
) -> Answer:
    session, give_back = connections.borrow()

    async def attempt() -> aiohttp.ClientResponse:
        address, data = URL(url, encoded=True), call.raw or None
        return await session.request(
            call.method, address, data=data, headers=headers, allow_redirects=False
        )

    try:
        try:
            response = await attempt()
        except (aiohttp.ServerDisconnectedError, aiohttp.ClientOSError):
            # Most likely a kept connection that the pod had just closed.
            response = await attempt()
    except BaseException as error:
        give_back()
        if isinstance(error, aiohttp.ClientConnectorError | TimeoutError):
            raise Unreachable(name) from error
        if isinstance(error, aiohttp.ClientError):
            # It is not held and sent again, because it may be what crashed the replica.
            raise Refusal(502, "no_answer", f"{name} hung up without an answer.") from error
        raise

    async def read() -> bytes:
        try:
            return await response.content.readany()
        except aiohttp.ClientError as error:
            raise Refusal(502, "answer_cut", f"The answer from {name} was cut.") from error

    with ExitStack() as closing:
        closing.callback(give_back)
        # Releasing an answer that has not ended closes its connection, which cancels the work.
        closing.callback(response.release)
        return Answer(response.status, end_to_end(response.headers), read, closing.pop_all().close)


def secret(directory: Path, name: str) -> str:
    return (directory / name).read_text(encoding="utf-8-sig").strip()
