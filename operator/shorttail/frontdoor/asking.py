"""Who answers a request: the cache, its own pool, another region's, or the fallback."""

import asyncio
import contextlib
import hashlib
from collections import ChainMap
from collections.abc import Iterable
from dataclasses import replace
from functools import partial

from shorttail.api.frontdoor import DoorConfig, Ending, Upstream
from shorttail.api.names import EASY_HEADER
from shorttail.dispatch.allowance import Allowance
from shorttail.frontdoor.budget import Budget
from shorttail.frontdoor.cache import Cache
from shorttail.frontdoor.call import (
    Answer,
    Call,
    Kind,
    Refusal,
    Unreachable,
)
from shorttail.frontdoor.easy import Triage
from shorttail.frontdoor.hedging import Hedger
from shorttail.frontdoor.metrics import Metrics
from shorttail.frontdoor.overflow import Overflow
from shorttail.frontdoor.pools import Pool


class Asker:
    def __init__(
        self,
        config: DoorConfig,
        pools: list[Pool],
        metrics: Metrics,
        cache: Cache | None,
        triage: Triage | None,
        budget: Budget,
    ) -> None:
        self._config, self._metrics, self._cache, self._triage = config, metrics, cache, triage
        self.fallback = next((pool for pool in pools if pool.upstream.fallback), None)
        self.key = config.hedge_key or hashlib.sha256(config.name.encode()).hexdigest()
        """The secret by which the resource's front doors know one another."""
        hedged = (pool for pool in pools if not pool.upstream.fallback)
        self.hedgers = {
            p: Hedger(p, config.hedging, self.key, metrics) for p in hedged if config.hedging
        }
        named = (each for u in config.upstreams for each in (u.overflow_to, u.fallback_to) if each)
        self.overflow = Overflow(dict(ChainMap(*named)), self.key, budget)
        self._allowance = Allowance(config.fallback_percent)

    async def for_a_client(self, pool: Pool, call: Call) -> Answer:
        may_fall_back = self._may_fall_back(pool, call)
        if may_fall_back and (answer := await self._if_easy(call)):
            return answer
        has_neighbours = pool.upstream.overflow_to and not call.terms.priority
        if self._config.queue and (may_fall_back or has_neighbours):
            call = replace(call, elsewhere=partial(self._move, pool, may_fall_back))
        return await self._ask(pool, call)

    async def for_overflow(self, pool: Pool, call: Call) -> Answer:
        """The request has come from another front door, and may not move again."""
        return await self._ask(pool, call, may_hedge=False)

    async def uncounted(self, pool: Pool, call: Call) -> Answer:
        """For another front door's hedge, and for a request that runs no model."""
        hedger = self._hedger(pool, call)
        return await (hedger.ask(call, second_try=True) if hedger else pool.ask(call))

    def _may_fall_back(self, pool: Pool, call: Call) -> bool:
        """An adapter's name is the primary's alone."""
        has_one = not pool.upstream.fallback and (self.fallback or pool.upstream.fallback_to)
        if not has_one or call.kind is not Kind.COMPLETION or call.terms.priority:
            return False
        public = self._config.model in (None, call.fields.get("model", self._config.model))
        return public and self._allowance.earn(call.headers.get(EASY_HEADER))

    async def _if_easy(self, call: Call) -> Answer | None:
        small, allowance, triage = self.fallback, self._allowance, self._triage
        if not (small and triage and allowance.has_room and await triage.is_easy(call)):
            return None
        # Another request may have spent the allowance while this one was embedded.
        answer = await self._from_fallback(small, call) if allowance.has_room else None
        self._metrics.easy.inc(answer is not None)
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

    async def _move(self, pool: Pool, may_fall_back: bool, call: Call, down: bool) -> Answer | None:
        if call.away:
            return None
        handed_over = self._metrics.endings.labels(pool.name, Ending.OVERFLOWED)
        call.away.add("overflow")
        try:
            answer = await self._first_with_room(pool.upstream, may_fall_back, call, down)
        except asyncio.CancelledError:
            handed_over.inc()  # The other pool has counted it as an arrival by now.
            raise
        if answer is None:
            call.away.discard("overflow")
        else:
            handed_over.inc()
            answer.overflowed = True
        return answer

    async def _first_with_room(
        self, pool: Upstream, may_fall_back: bool, call: Call, down: bool
    ) -> Answer | None:
        """Another region, or else the fallback. Its cap holds while the primary may have a pod."""
        answer = await self.overflow.offer(call, pool.overflow_to or ())
        last_resort, small = down and pool.only_pool, self.fallback
        if answer or not (may_fall_back and (self._allowance.has_room or last_resort)):
            return answer
        if small and (last_resort or small.queue.would_be_on_time(call)):
            answer = await self._from_fallback(small, call)
        if not answer and pool.fallback_to:
            answer = await self._from_fallback_elsewhere(pool.fallback_to, call)
        return answer

    async def _ask(self, pool: Pool, call: Call, *, may_hedge: bool = True) -> Answer:
        fetch = partial(self._fetch, pool, may_hedge)
        cache = self._cache if call.kind is Kind.COMPLETION else None
        return await (cache.ask(call, pool.maker, fetch) if cache else fetch(call))

    async def _fetch(self, pool: Pool, may_hedge: bool, call: Call) -> Answer:
        # An arrival is counted here, because what the cache answers needs no replica.
        self._metrics.arrivals.labels(call.terms.label(pool.name)).inc()
        hedger = self._hedger(pool, call) if may_hedge and not call.terms.priority else None
        try:
            return await (hedger or pool).ask(call)
        except Unreachable:
            if call.elsewhere and (answer := await call.elsewhere(call, True)):
                return answer
            raise

    def _hedger(self, pool: Pool, call: Call) -> Hedger | None:
        return self.hedgers.get(pool) if call.kind is Kind.COMPLETION and call.streaming else None
