"""A request's way through: checked, read, answered, and timed."""

import asyncio
import contextlib
import hmac
import re
import time
from collections.abc import Awaitable, Callable
from functools import partial
from typing import cast

from aiohttp import web

from shorttail.api.frontdoor import DoorConfig, Ending
from shorttail.api.names import HEDGE_HEADER, OVERFLOW_HEADER
from shorttail.dispatch.settings import Classes
from shorttail.dispatch.tickets import Terms
from shorttail.frontdoor import websockets
from shorttail.frontdoor.asking import Asker
from shorttail.frontdoor.budget import no_room
from shorttail.frontdoor.call import (
    Answer,
    Call,
    Kind,
    Refusal,
    end_to_end,
    is_websocket,
)
from shorttail.frontdoor.clients import Clients, Visit
from shorttail.frontdoor.listening import Connection
from shorttail.frontdoor.meter import Meter, ending_of_status
from shorttail.frontdoor.metrics import Metrics
from shorttail.frontdoor.overflow import waited_elsewhere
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
        asker: Asker,
        clients: Clients,
    ) -> None:
        self._config, self._metrics, self._tracing = config, metrics, tracing
        self._asker, self._clients, self._classes = asker, clients, Classes(config.queue)
        self.primary = next((pool for pool in pools if not pool.upstream.fallback), None)

    async def handle(self, pool: Pool, request: web.BaseRequest) -> web.StreamResponse:
        began, kind, hedge = time.monotonic(), Kind.of(request), self._is_hedge(request)
        waited = waited_elsewhere(request.headers, self._asker.key) if self._config.queue else None
        terms, from_a_door = self._classes.of(request.headers), hedge or waited is not None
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
                call = await self._read(visit, kind, terms, began - (waited or 0))
                limited = self._config.queue and not (hedge and pool.queue.uses_the_service)
                if from_a_door and limited and not pool.queue.would_be_on_time(call):
                    raise Refusal(503, "pool_slow", f"{pool.name} has no room either.")
                with self._tracing.request(call.headers):
                    if metered := counted:
                        ask = self._asker.for_overflow if from_a_door else self._asker.for_a_client
                        return await self._infer(pool, call, visit, ask)
                    answer = await self._asker.uncounted(pool, call)
                    return (await self._relay(answer, visit, None))[0]
        except Refusal as refusal:
            if counted and not (metered or from_a_door) and refusal.status == 429:
                self._metrics.arrivals.labels(terms.label(pool.name)).inc()
                Meter(self._metrics, terms.label(pool.name), began).refused(refusal)
            # To the front door that asked, a full pool and a slow one are alike.
            full = from_a_door and refusal.status == 429
            self._metrics.refused.labels("pool_slow" if full else refusal.code).inc()
            return refusal.response()

    def _is_hedge(self, request: web.BaseRequest) -> bool:
        """A team's own route lets any client send the header, so only its value is proof."""
        given = request.headers.get(HEDGE_HEADER, "").encode(errors="replace")
        return bool(self._asker.hedgers) and hmac.compare_digest(given, self._asker.key.encode())

    async def _read(self, visit: Visit, kind: Kind, terms: Terms, began: float) -> Call:
        request, body = visit.request, await visit.body(self._config.max_body_mebibytes)
        headers = end_to_end(request.headers)
        headers.popall("Content-Encoding", None)  # The server has undone it.
        headers.popall(HEDGE_HEADER, None)
        headers.popall(OVERFLOW_HEADER, None)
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
        return Call(request.method, request.rel_url.raw_path_qs, headers, body, kind, terms, began)

    async def _infer(
        self, pool: Pool, call: Call, visit: Visit, ask: Callable[[Pool, Call], Awaitable[Answer]]
    ) -> web.StreamResponse:
        meter: Meter | None = self._meter(pool, call)
        answer = None

        def ended(answer: Answer, cut: bool) -> None:
            hosted = self._config.hosted_fallback if pool.upstream.hosted else None
            tier = hosted.service_tier if hosted else call.fields.get("service_tier")
            if meter:
                meter.ended(answer, call.kind, cut=cut, hosted=bool(hosted), tier=tier)

        try:
            answer, small = await ask(pool, call), self._asker.fallback
            if small and answer.stand_in and answer.pool in (None, small.name):
                pool, meter = small, self._meter(small, call)
            elif answer.overflowed:
                meter = None  # The other region's front door counts it.
            response, cut = await self._relay(answer, visit, meter)
        except Refusal as refusal:
            if meter:
                meter.refused(refusal)
            raise
        except (asyncio.CancelledError, ConnectionError):
            if answer and meter and meter.has_outcome(answer):
                ended(answer, cut=False)
            elif meter:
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
                opened = await pool.queue.open_session(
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

    def _meter(self, pool: Pool, call: Call) -> Meter:
        label, began = call.terms.label(pool.name), call.began or time.monotonic()
        return Meter(self._metrics, label, began, call.streaming)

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
