"""Sending a request to one pool: through its queue, and under its model name."""

import math
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path

import aiohttp
from multidict import CIMultiDict
from yarl import URL

from shorttail.api.frontdoor import DoorConfig, Upstream
from shorttail.frontdoor import rewriting
from shorttail.frontdoor.budget import Budget
from shorttail.frontdoor.call import Answer, Call, Kind, Refusal, Unreachable, end_to_end
from shorttail.frontdoor.connections import RENEW_SECONDS, Connections, payload
from shorttail.frontdoor.discovery import CONNECT_SECONDS
from shorttail.frontdoor.metrics import Metrics
from shorttail.frontdoor.queueing import Queue
from shorttail.frontdoor.tracing import Tracing
from shorttail.streams import Json

_FOR_A_HOSTED_API = ("accept", "content-type", "traceparent", "tracestate")
CONNECTION_BYTES, _TLS_BYTES = 56 << 10, 128 << 10
"""A connection's objects, and the pieces that it has yet to send or to pass on."""


class Pool:
    def __init__(
        self,
        upstream: Upstream,
        config: DoorConfig,
        metrics: Metrics,
        tracing: Tracing,
        secrets: Path,
        budget: Budget,
    ) -> None:
        self.upstream, self.name, self.budget = upstream, upstream.pool, budget
        self.connections = Connections(math.inf if upstream.hosted else RENEW_SECONDS)
        self._config, self._metrics, self._tracing, self._secrets = (
            config,
            metrics,
            tracing,
            secrets,
        )
        self.to_pods = Connections(math.inf, CONNECT_SECONDS)
        self.queue = Queue(upstream, config, metrics, tracing)
        self._length_field: str | None = None
        """The name under which a hosted API has been found to take a chat's length."""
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
        if call.kind is Kind.OTHER:
            return await self._attempt(call, "")
        answer = await self.queue.send(call, partial(self._attempt, call))
        if self.upstream.hosted and answer.status in (401, 403):
            answer.close()
            raise Refusal(502, "key_refused", f"{self.name} refused the front door's API key.")
        return answer

    async def _attempt(self, call: Call, address: str) -> Answer:
        """To one pod or, with no address, to the Service."""
        send = self._send if call.body.fields is None else self._send_rewritten
        return await send(call, address)

    async def _send_rewritten(self, call: Call, address: str) -> Answer:
        """A 400 that the front door's own choices may have caused is tried once more."""
        body = rewriting.rewritten(call, self._config, self.upstream)
        hosted_chat = self.upstream.hosted and "messages" in body
        if hosted_chat and self._length_field:
            body = rewriting.with_length_as(self._length_field, body)
        answer = await self._send_with(body, call, address)
        capped = rewriting.cap_was_added(call.fields, body)
        if answer.status not in (400, 422) or not (capped or hosted_chat):
            return answer

        complaint, field = await answer.read_ahead(), None
        mended = rewriting.without_the_cap(body, complaint) if capped else None
        if not mended and hosted_chat and (field := rewriting.length_field_wanted(body, complaint)):
            mended = rewriting.with_length_as(field, body)
        if not mended:
            return answer
        answer.close()
        answer = await self._send_with(mended, call, address)
        if field and answer.status == 200:
            self._length_field = field
        return answer

    async def _send_with(self, fields: Json, call: Call, address: str) -> Answer:
        body = call.body.with_fields(fields)
        try:
            return await self._send(replace(call, body=body), address)
        finally:
            body.release()

    async def _send(self, call: Call, address: str) -> Answer:
        headers, target = call.headers.copy(), call.target
        if self.upstream.hosted:
            headers = CIMultiDict(
                (k, v) for k, v in headers.items() if k.lower() in _FOR_A_HOSTED_API
            )
            # The key is read each time, because a mounted Secret can be rotated.
            headers["Authorization"] = f"Bearer {secret(self._secrets, 'hosted')}"
            target = target.partition("?")[0].removeprefix("/v1")
        inference = call.kind is not Kind.OTHER
        opened, span = self._metrics.open.labels(self.name), ExitStack()
        # The span is entered by hand, as it lasts until the answer has been read.
        span.callback(self._tracing.start("model", headers, pool=self.name))
        opened.inc(inference)
        span.callback(opened.dec, inference)
        connections, origin = self.connections, self.upstream.url
        if address and (pods := self.upstream.pods):
            connections = self.to_pods
            origin = str(URL.build(scheme="http", host=address, port=pods.port))
        try:
            answer = await send(connections, self.budget, origin + target, call, headers, self.name)
        except BaseException:
            span.close()
            raise
        self._metrics.sent.labels(self.name).inc(inference)
        span.callback(answer.close)
        answer.close = span.close
        return answer


async def send(
    connections: Connections,
    budget: Budget,
    url: str,
    call: Call,
    headers: CIMultiDict[str],
    name: str,
) -> Answer:
    with ExitStack() as closing:
        closing.enter_context(budget.claim(CONNECTION_BYTES + _TLS_BYTES * url.startswith("https")))
        session, give_back = connections.borrow()
        closing.callback(give_back)
        address, data = URL(url, encoded=True), payload(call.body)
        try:
            response = await session.request(
                call.method, address, data=data, headers=headers, allow_redirects=False
            )
        except (aiohttp.ClientConnectorError, TimeoutError) as error:
            raise Unreachable(name) from error
        except aiohttp.ClientError as error:
            # The request is not held and sent again, because it may have crashed the replica.
            raise Refusal(502, "no_answer", f"{name} hung up without an answer.") from error
        # Releasing an answer that has not ended closes its connection, which cancels the work.
        closing.callback(response.release)

        async def read() -> bytes:
            try:
                return await response.content.readany()
            except aiohttp.ClientError as error:
                raise Refusal(502, "answer_cut", f"The answer from {name} was cut.") from error

        passed, close = end_to_end(response.headers), closing.pop_all().close
        return Answer(response.status, passed, read, close, pool=name, uncounted=[name])


def secret(directory: Path, name: str) -> str:
    return (directory / name).read_text(encoding="utf-8-sig").strip()
