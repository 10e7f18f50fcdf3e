"""A request's way through: checked, perhaps answered from the cache, sent to a pool, and timed."""

import asyncio
import contextlib
import time
from functools import partial

from aiohttp import web

from shorttail import streams
from shorttail.api.frontdoor import DoorConfig, Ending
from shorttail.api.names import HEDGE_HEADER
from shorttail.frontdoor import websockets
from shorttail.frontdoor.cache import Cache
from shorttail.frontdoor.call import Answer, Call, Kind, Refusal, end_to_end, is_websocket
from shorttail.frontdoor.easy import Triage
from shorttail.frontdoor.hedging import Hedger
from shorttail.frontdoor.meter import Meter, ending_of_status
from shorttail.frontdoor.metrics import Metrics
from shorttail.frontdoor.pools import Pool
from shorttail.frontdoor.tracing import Tracing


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
        began, kind, self._open = time.monotonic(), Kind.of(request), self._open + 1
        try:
            # A hosted API's key is for completions, and not for its files or its billing.
            if pool.upstream.hosted and kind is not Kind.COMPLETION:
                if self.primary is None:
                    raise Refusal(404, "not_found", "The hosted fallback takes only completions.")
                pool = self.primary
            if self._open > self._config.max_requests:
                full = Refusal(429, "queue_full", "The front door has too many open requests.")
                if kind is not Kind.OTHER:
                    self._metrics.arrivals.labels(pool.name).inc()
                    Meter(self._metrics, pool.name, began).refused(full)
                raise full
            if is_websocket(request):
                return await self._session(pool, request, began)
            call = await self._read(request, kind)
            with self._tracing.request(call.headers):
                if kind is Kind.OTHER:
                    return (await _relay(await pool.ask(call), request, None))[0]
                return await self._infer(pool, call, request, began)
        except Refusal as refusal:
            self._metrics.refused.labels(refusal.code).inc()
            return refusal.response()
        finally:
            self._open -= 1

    async def _read(self, request: web.BaseRequest, kind: Kind) -> Call:
        raw = await _body(request, self._config.max_body_mebibytes)
        headers, body = end_to_end(request.headers), None
        headers.popall("Content-Encoding", None)  # The server has undone it.
        if kind is not Kind.OTHER:
            headers.popall("Accept-Encoding", None)  # The answer is read on its way.
            body = streams.parsed(raw)
        if kind is Kind.COMPLETION:
            if body is None:
                raise Refusal(400, "invalid_json", "The request's body must be a JSON object.")
            headers["Content-Type"] = "application/json"
        return Call(request.method, request.rel_url.raw_path_qs, headers, raw, body, kind)

    async def _infer(
        self, pool: Pool, call: Call, request: web.BaseRequest, began: float
    ) -> web.StreamResponse:
        if HEDGE_HEADER in call.headers and (hedger := self._hedger(pool, call)):
            # The front door that the client reached counts it, and has looked in the cache.
            return (await _relay(await hedger.ask(call), request, None))[0]
        meter, answer = Meter(self._metrics, pool.name, began, call.streaming), None

        def ended(answer: Answer, cut: bool) -> None:
            hosted = self._config.hosted_fallback if pool.upstream.hosted else None
            tier = hosted.service_tier if hosted else (call.body or {}).get("service_tier")
            meter.ended(answer, call.kind, cut=cut, hosted=bool(hosted), tier=tier)

        try:
            small = self._small if call.kind is Kind.COMPLETION else None
            if small and small is not pool and (answer := await self._if_easy(small, call)):
                pool, meter = small, Meter(self._metrics, small.name, began, call.streaming)
            answer = answer or await self._ask(pool, call)
            response, cut = await _relay(answer, request, meter)
        except Refusal as refusal:
            meter.refused(refusal)
            raise
        except (asyncio.CancelledError, ConnectionError):
            if answer and meter.has_outcome(answer):
                ended(answer, cut=False)
            else:
                meter.left()
            raise
        ended(answer, cut)
        return response

    async def _session(
        self, pool: Pool, request: web.BaseRequest, began: float
    ) -> web.StreamResponse:
        """A WebSocket session counts as one request, which is answered when it opens."""
        self._metrics.arrivals.labels(pool.name).inc()
        meter, most = Meter(self._metrics, pool.name, began), self._config.max_body_mebibytes << 20
        async with contextlib.AsyncExitStack() as stack:
            try:
                opened = await pool.when_awake(
                    partial(websockets.connect, pool, request, most, stack)
                )
            except Refusal as refusal:
                meter.refused(refusal)
                raise
            except asyncio.CancelledError:
                meter.left()
                raise
            if isinstance(opened, web.Response):
                meter.count(ending_of_status(opened.status))
                return opened
            meter.count(Ending.ANSWERED)
            with self._metrics.open.labels(pool.name).track_inprogress():
                return await websockets.relay(opened, request, most)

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
        fetch = partial(self._fetch, pool)
        cache = self._cache if call.kind is Kind.COMPLETION else None
        return await (cache.ask(call, pool.maker, fetch) if cache else fetch(call))

    async def _fetch(self, pool: Pool, call: Call) -> Answer:
        # Counted here, because what the cache answers needs no replica.
        self._metrics.arrivals.labels(pool.name).inc()
        return await (self._hedger(pool, call) or pool).ask(call)

    def _hedger(self, pool: Pool, call: Call) -> Hedger | None:
        return self.hedgers.get(pool) if call.kind is Kind.COMPLETION and call.streaming else None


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
    response = web.StreamResponse(status=answer.status, headers=answer.headers)
    with contextlib.closing(answer):
        await response.prepare(request)
        try:
            while chunk := await answer.next():
                await response.write(chunk)
                if meter:
                    meter.passed(chunk, answer)
        except Refusal:
            # A clean ending would pass half an answer off as a whole one.
            if request.transport:
                request.transport.close()
            return response, True
    return response, False
