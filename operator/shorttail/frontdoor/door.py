"""A request's way through: checked, perhaps answered from the cache, sent to a pool, and timed."""

import asyncio
import contextlib
import time
from functools import partial

from aiohttp import web

from shorttail import completions
from shorttail.api.frontdoor import DoorConfig
from shorttail.api.names import HEDGE_HEADER
from shorttail.frontdoor.cache import Cache
from shorttail.frontdoor.call import COMPLETIONS, Answer, Call, Refusal, end_to_end
from shorttail.frontdoor.easy import Triage
from shorttail.frontdoor.hedging import Hedger
from shorttail.frontdoor.metrics import Meter, Metrics
from shorttail.frontdoor.pools import Pool, rewritten
from shorttail.frontdoor.tracing import Tracing

_LARGEST_METERED_BODY = 1 << 20


class Door:
    def __init__(
        self,
        config: DoorConfig,
        pools: list[Pool],
        metrics: Metrics,
        tracing: Tracing,
        cache: Cache | None,
        triage: Triage | None,
    ) -> None:
        self._config, self._metrics, self._tracing = config, metrics, tracing
        self._cache, self._triage = cache, triage
        self.primary = next((pool for pool in pools if not pool.upstream.fallback), None)
        self._small = next((pool for pool in pools if pool.upstream.fallback), None)
        hedged = (pool for pool in pools if not pool.upstream.fallback)
        self.hedgers = {p: Hedger(p, config.hedging, metrics) for p in hedged if config.hedging}
        self._open = 0

    async def handle(self, pool: Pool, request: web.BaseRequest) -> web.StreamResponse:
        began, self._open = time.monotonic(), self._open + 1
        try:
            if self._open > self._config.max_requests:
                if request.path in COMPLETIONS:
                    Meter(self._metrics, pool.name, began).ended("refused", None, None)
                raise Refusal(429, "queue_full", "The front door has too many open requests.")
            call = await self._read(request)
            with self._tracing.request(call.headers):
                if call.body is not None:
                    return await self._complete(pool, call, request, began)
                # A hosted API's key is for completions, and not for its files or its billing.
                if (other := self.primary if pool.upstream.hosted else pool) is None:
                    raise Refusal(404, "not_found", "The hosted fallback takes only completions.")
                return (await _relay(await other.ask(call), request, None))[0]
        except Refusal as refusal:
            self._metrics.refused.labels(refusal.code).inc()
            return refusal.response()
        finally:
            self._open -= 1

    async def _read(self, request: web.BaseRequest) -> Call:
        raw = await _body(request, self._config.max_body_mebibytes)
        headers, body = end_to_end(request.headers), None
        headers.popall("Content-Encoding", None)  # The server has undone it.
        if request.method == "POST" and request.path in COMPLETIONS:
            if (body := completions.parsed(raw)) is None:
                raise Refusal(400, "invalid_json", "The request's body must be a JSON object.")
            headers.popall("Accept-Encoding", None)  # The answer is read on its way.
            headers["Content-Type"] = "application/json"
        return Call(request.method, request.rel_url.raw_path_qs, headers, raw, body)

    async def _complete(
        self, pool: Pool, call: Call, request: web.BaseRequest, began: float
    ) -> web.StreamResponse:
        if HEDGE_HEADER in call.headers and pool in self.hedgers and call.streaming:
            # The front door that the client reached times it, and has looked in the cache.
            return (await _relay(await self.hedgers[pool].ask(call), request, None))[0]
        meter, answer = Meter(self._metrics, pool.name, began), None
        try:
            small = None if pool is self._small else self._small
            if small and (answer := await self._if_easy(small, call)):
                pool, meter = small, Meter(self._metrics, small.name, began)
            answer = answer or await self._ask(pool, call)
            response, cut = await _relay(answer, request, meter)
        except Refusal:
            meter.ended("refused", None, None)
            raise
        except (asyncio.CancelledError, ConnectionError):
            if not meter.events.done:
                self._metrics.cancelled.labels(pool.name).inc()
            elif answer:
                meter.ended("", answer.pool, self._tier(pool, call))
            raise
        failed = answer.status >= 500 or answer.status == 429 or meter.events.failed
        cut |= answer.is_stream and not (failed or meter.events.ended)
        meter.ended("cut" if cut else "upstream" * failed, answer.pool, self._tier(pool, call))
        return response

    async def _if_easy(self, small: Pool, call: Call) -> Answer | None:
        """Whatever the small model will not answer is left to the large one."""
        public = self._config.model in (None, (call.body or {}).get("model", self._config.model))
        if public and self._triage and await self._triage.takes(call):
            with contextlib.suppress(Refusal):
                if (answer := await self._ask(small, call)).status == 200:
                    self._metrics.easy.inc()
                    return answer
                answer.close()
        return None

    async def _ask(self, pool: Pool, call: Call) -> Answer:
        fetch = partial(self.fetch, pool)
        return await (self._cache.ask(call, pool.maker, fetch) if self._cache else fetch(call))

    async def fetch(self, pool: Pool, call: Call) -> Answer:
        hedger = self.hedgers.get(pool) if call.streaming else None
        return await (hedger or pool).ask(call)

    def _tier(self, pool: Pool, call: Call) -> object:
        return rewritten(call.body or {}, self._config, pool.upstream).get("service_tier")


async def _body(request: web.BaseRequest, most_mebibytes: int) -> bytes:
    message = f"The request is over the limit of {most_mebibytes} MiB."
    most, body = most_mebibytes << 20, bytearray()
    if (request.content_length or 0) > most:
        raise Refusal(413, "request_too_large", message)
    if request.headers.get("Expect", "").lower() == "100-continue" and request.transport:
        request.transport.write(b"HTTP/1.1 100 Continue\r\n\r\n")
    try:
        async for part in request.content.iter_any():
            body += part
            if len(body) > most:
                raise Refusal(413, "request_too_large", message)
    except web.RequestPayloadError as error:
        raise Refusal(400, "invalid_body", "The request's body cannot be decoded.") from error
    return bytes(body)


async def _relay(
    answer: Answer, request: web.BaseRequest, meter: Meter | None
) -> tuple[web.StreamResponse, bool]:
    """Also says whether it was cut. Each write waits for the client, and so slows the pool."""
    response, whole = web.StreamResponse(status=answer.status, headers=answer.headers), b""
    with contextlib.closing(answer):
        await response.prepare(request)
        try:
            while chunk := await answer.next():
                await response.write(chunk)
                if meter and answer.is_stream:
                    meter.passed(chunk, generated=answer.pool is not None)
                elif meter and len(whole) < _LARGEST_METERED_BODY:
                    whole += chunk
        except Refusal:
            # A clean ending would pass half an answer off as a whole one.
            if request.transport:
                request.transport.close()
            return response, True
    if meter and whole:
        meter.read(completions.parsed(whole) or {})
    return response, False
