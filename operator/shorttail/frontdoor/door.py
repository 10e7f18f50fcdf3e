"""A request's way through: checked, perhaps answered from the cache, sent to a pool, and timed."""

import asyncio
import contextlib
import hashlib
import hmac
import re
import time
from collections import ChainMap
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from typing import cast

from aiohttp import web

from shorttail.api.frontdoor import DoorConfig, Ending
from shorttail.api.names import EASY_HEADER, HEDGE_HEADER, OVERFLOW_HEADER
from shorttail.dispatch.allowance import Allowance
from shorttail.dispatch.settings import Classes
from shorttail.dispatch.tickets import Terms
from shorttail.frontdoor import websockets
from shorttail.frontdoor.budget import no_room
from shorttail.frontdoor.cache import Cache
from shorttail.frontdoor.call import (
    Answer,
    Call,
    Kind,
    Refusal,
    Unreachable,
    end_to_end,
    is_websocket,
)
from shorttail.frontdoor.clients import Clients, Visit
from shorttail.frontdoor.easy import Triage
from shorttail.frontdoor.hedging import Hedger
from shorttail.frontdoor.listening import Connection
from shorttail.frontdoor.meter import Meter, ending_of_status
from shorttail.frontdoor.metrics import Metrics
from shorttail.frontdoor.overflow import Overflow, waited_elsewhere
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
        named = (each for u in config.upstreams for each in (u.overflow_to, u.fallback_to) if each)
        self.overflow = Overflow(dict(ChainMap(*named)), key, clients.budget)
        self._classes, self._allowance = Classes(config.queue), Allowance(config.fallback_percent)

    async def handle(self, pool: Pool, request: web.BaseRequest) -> web.StreamResponse:
        began, kind, hedge = time.monotonic(), Kind.of(request), self._is_hedge(request)
        waited = waited_elsewhere(request.headers, self._hedge_key) if self._config.queue else None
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
                if from_a_door and self._config.queue and not pool.queue.would_be_on_time(call):
                    raise Refusal(503, "pool_slow", f"{pool.name} has no room either.")
                with self._tracing.request(call.headers):
                    if metered := counted:
                        return await self._infer(pool, call, visit, may_move=not from_a_door)
                    hedger = self._hedger(pool, call)
                    answer = await (hedger.ask(call, second_try=True) if hedger else pool.ask(call))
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
        return bool(self.hedgers) and hmac.compare_digest(given, self._hedge_key.encode())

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
        self, pool: Pool, call: Call, visit: Visit, *, may_move: bool
    ) -> web.StreamResponse:
        """A request that has come from another front door may not move again."""
        meter: Meter | None = self._meter(pool, call)
        answer = None

        def ended(answer: Answer, cut: bool) -> None:
            hosted = self._config.hosted_fallback if pool.upstream.hosted else None
            tier = hosted.service_tier if hosted else call.fields.get("service_tier")
            if meter:
                meter.ended(answer, call.kind, cut=cut, hosted=bool(hosted), tier=tier)

        try:
            small = self._fallback_for(pool, call) if may_move else None
            answer = await self._if_easy(small, call) if small else None
            answer = answer or await self._ask_or_overflow(pool, small, call, may_move)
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

    def _fallback_for(self, pool: Pool, call: Call) -> Pool | None:
        """The fallback, if this request may use it. An adapter's name is the primary's alone."""
        if self._small in (None, pool) or call.kind is not Kind.COMPLETION or call.terms.priority:
            return None
        public = self._config.model in (None, call.fields.get("model", self._config.model))
        return (
            self._small if public and self._allowance.earn(call.headers.get(EASY_HEADER)) else None
        )

    async def _if_easy(self, small: Pool, call: Call) -> Answer | None:
        allowance, triage = self._allowance, self._triage
        # Another request may spend the allowance while this one is embedded.
        if not (
            triage and allowance.has_room and await triage.is_easy(call) and allowance.has_room
        ):
            return None
        if answer := await self._from_fallback(small, call):
            self._metrics.easy.inc()
        return answer

    async def _from_fallback(self, small: Pool, call: Call) -> Answer | None:
        """Whatever the small model will not answer is left to the large one."""
        self._allowance.spend()
        with contextlib.suppress(Refusal):
            if (answer := await self._ask(small, replace(call, elsewhere=None))).status == 200:
                answer.stand_in = True
                return answer
            answer.close()
        return None

    async def _from_fallback_elsewhere(self, pools: Iterable[str], call: Call) -> Answer | None:
        self._allowance.spend()
        if answer := await self.overflow.offer(call, pools):
            answer.stand_in = True
        else:
            self._allowance.refund()
        return answer

    async def _ask_or_overflow(
        self, pool: Pool, small: Pool | None, call: Call, may_move: bool
    ) -> Answer:
        movable = may_move and self._config.queue and not call.terms.priority
        if not (movable and (small or pool.upstream.overflow_to)):
            return await self._ask(pool, call, may_hedge=may_move)
        try:
            return await self._ask(pool, replace(call, elsewhere=partial(self._move, pool, small)))
        except Unreachable:
            if answer := await self._move(pool, small, call, capped=False):
                return answer
            raise

    async def _move(
        self, pool: Pool, small: Pool | None, call: Call, *, capped: bool = True
    ) -> Answer | None:
        """To another region, or else to the fallback, whose cap holds while the pool has a pod."""
        answer = await self.overflow.offer(call, pool.upstream.overflow_to or ())
        if not answer and small and (self._allowance.has_room or not capped):
            if small.queue.would_be_on_time(call) or not capped:
                answer = await self._from_fallback(small, call)
            others = pool.upstream.fallback_to or ()
            answer = answer or await self._from_fallback_elsewhere(others, call)
        if answer:
            answer.overflowed = True
            self._metrics.endings.labels(pool.name, Ending.OVERFLOWED).inc()
        return answer

    async def _ask(self, pool: Pool, call: Call, *, may_hedge: bool = True) -> Answer:
        fetch = partial(self._fetch, pool, may_hedge)
        cache = self._cache if call.kind is Kind.COMPLETION else None
        return await (cache.ask(call, pool.maker, fetch) if cache else fetch(call))

    async def _fetch(self, pool: Pool, may_hedge: bool, call: Call) -> Answer:
        # An arrival is counted here, because what the cache answers needs no replica.
        self._metrics.arrivals.labels(call.terms.label(pool.name)).inc()
        hedger = self._hedger(pool, call) if may_hedge and not call.terms.priority else None
        return await (hedger or pool).ask(call)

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
