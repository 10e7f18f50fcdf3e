"""A request's way through: checked, perhaps answered from the cache, sent to a pool, and timed."""

import asyncio
import contextlib
import hashlib
import hmac
import re
import time
from functools import partial
from typing import cast

from aiohttp import web

from shorttail.api.frontdoor import DoorConfig, Ending
from shorttail.api.names import HEDGE_HEADER
from shorttail.frontdoor import websockets
from shorttail.frontdoor.budget import no_room
from shorttail.frontdoor.cache import Cache
from shorttail.frontdoor.call import Answer, Call, Kind, Refusal, end_to_end, is_websocket
from shorttail.frontdoor.clients import Clients, Visit
from shorttail.frontdoor.easy import Triage
from shorttail.frontdoor.hedging import Hedger
from shorttail.frontdoor.listening import Connection
from shorttail.frontdoor.meter import Meter, ending_of_status
from shorttail.frontdoor.metrics import Metrics
from shorttail.frontdoor.pools import Pool
from shorttail.frontdoor.tracing import Tracing

_OPENS_AN_OBJECT = re.compile(rb"(\xef\xbb\xbf)?\s*\{")


class Door:
    def __init__(
        self,
        config: DoorConfig,
        pools: list[Pool],
        metrics: Metrics,
        tracing: Tracing,
        cache: Cache | None,
        triage: Triage | None,
        clients: Clients,
    ) -> None:
        self._config, self._metrics, self._tracing = config, metrics, tracing
        self._cache, self._triage, self._clients = cache, triage, clients
        self.primary = next((pool for pool in pools if not pool.upstream.fallback), None)
        self._small = next((pool for pool in pools if pool.upstream.fallback), None)
        hedged = (pool for pool in pools if not pool.upstream.fallback)
        self._hedge_key = key = config.hedge_key or hashlib.sha256(config.name.encode()).hexdigest()
        self.hedgers = {
            p: Hedger(p, config.hedging, key, metrics) for p in hedged if config.hedging
        }

    async def handle(self, pool: Pool, request: web.BaseRequest) -> web.StreamResponse:
        began, kind, hedge = time.monotonic(), Kind.of(request), self._is_hedge(request)
        # A hedge is counted by the front door that the client reached.
        counted, metered = kind is not Kind.OTHER and not hedge, False
        try:
            # A hosted API's key is for completions, and not for its files or its billing.
            if pool.upstream.hosted and kind is not Kind.COMPLETION:
                if self.primary is None:
                    raise Refusal(404, "not_found", "The hosted fallback takes only completions.")
                pool = self.primary
            if cast(Connection, request.protocol).out_of_room.is_set():
                raise no_room()
            with self._clients.admitted(request) as visit:
                if is_websocket(request):
                    metered = True
                    return await self._session(pool, visit, began)
                call = await self._read(visit, kind)
                with self._tracing.request(call.headers):
                    if metered := counted:
                        return await self._infer(pool, call, visit, began)
                    hedger = self._hedger(pool, call)
                    answer = await (hedger.ask(call, second_try=True) if hedger else pool.ask(call))
                    return (await self._relay(answer, visit, None))[0]
        except Refusal as refusal:
            if counted and not metered and refusal.status == 429:
                self._metrics.arrivals.labels(pool.name).inc()
                Meter(self._metrics, pool.name, began).refused(refusal)
            # To the front door that hedged, a full pool and a slow one are alike.
            full = hedge and refusal.status == 429
            self._metrics.refused.labels("pool_slow" if full else refusal.code).inc()
            return refusal.response()

    def _is_hedge(self, request: web.BaseRequest) -> bool:
        """A team's own route lets any client send the header, so only its value is proof."""
        given = request.headers.get(HEDGE_HEADER, "").encode(errors="replace")
        return bool(self.hedgers) and hmac.compare_digest(given, self._hedge_key.encode())

    async def _read(self, visit: Visit, kind: Kind) -> Call:
        request, body = visit.request, await visit.body(self._config.max_body_mebibytes)
        headers = end_to_end(request.headers)
        headers.popall("Content-Encoding", None)  # The server has undone it.
        headers.popall(HEDGE_HEADER, None)
        if kind is not Kind.OTHER:
            headers.popall("Accept-Encoding", None)  # The answer is read on its way.
        if kind is Kind.COMPLETION:
            visit.keep(body.outline())
            if body.fields is None:
                raise Refusal(400, "invalid_json", "The request's body must be a JSON object.")
            headers["Content-Type"] = "application/json"
        elif kind is Kind.INFERENCE and _OPENS_AN_OBJECT.match(body.raw):
            try:
                visit.keep(body.outline())
            except Refusal as refusal:
                # Other APIs need no cap or cache, so a body too large to decode is passed on.
                if refusal.status != 413:
                    raise
        return Call(request.method, request.rel_url.raw_path_qs, headers, body, kind)

    async def _infer(
        self, pool: Pool, call: Call, visit: Visit, began: float
    ) -> web.StreamResponse:
        meter, answer = Meter(self._metrics, pool.name, began, call.streaming), None

        def ended(answer: Answer, cut: bool) -> None:
            hosted = self._config.hosted_fallback if pool.upstream.hosted else None
            tier = hosted.service_tier if hosted else call.fields.get("service_tier")
            meter.ended(answer, call.kind, cut=cut, hosted=bool(hosted), tier=tier)

        try:
            small = self._small if call.kind is Kind.COMPLETION else None
            if small and small is not pool and (answer := await self._if_easy(small, call)):
                pool, meter = small, Meter(self._metrics, small.name, began, call.streaming)
            answer = answer or await self._ask(pool, call)
            response, cut = await self._relay(answer, visit, meter)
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

    async def _session(self, pool: Pool, visit: Visit, began: float) -> web.StreamResponse:
        """A WebSocket session counts as one request, which is answered when it opens."""
        self._metrics.arrivals.labels(pool.name).inc()
        meter, most = Meter(self._metrics, pool.name, began), self._config.max_body_mebibytes << 20
        async with contextlib.AsyncExitStack() as stack:
            try:
                opened = await pool.when_awake(
                    partial(websockets.connect, pool, visit.request, most, stack)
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
                return await websockets.relay(opened, visit, self._clients.budget, most)

    async def _if_easy(self, small: Pool, call: Call) -> Answer | None:
        """Whatever the small model will not answer is left to the large one."""
        public = self._config.model in (None, call.fields.get("model", self._config.model))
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
        # An arrival is counted here, because what the cache answers needs no replica.
        self._metrics.arrivals.labels(pool.name).inc()
        return await (self._hedger(pool, call) or pool).ask(call)

    def _hedger(self, pool: Pool, call: Call) -> Hedger | None:
        return self.hedgers.get(pool) if call.kind is Kind.COMPLETION and call.streaming else None

    async def _relay(
        self, answer: Answer, visit: Visit, meter: Meter | None
    ) -> tuple[web.StreamResponse, bool]:
        """Also says whether it was cut. Each write waits for the client, and so slows the pool."""
        visit.release_body()
        response = web.StreamResponse(status=answer.status, headers=answer.headers)
        with contextlib.closing(answer), self._clients.budget.claim() as claim:
            await response.prepare(visit.request)
            try:
                while chunk := await answer.next():
                    await visit.write(chunk)
                    if meter:
                        meter.passed(chunk, answer, claim)
                with visit.writing():
                    await response.write_eof()
            except Refusal:
                # A clean ending would pass half an answer off as a whole one.
                if visit.request.transport:
                    visit.request.transport.close()
                return response, True
        return response, False
