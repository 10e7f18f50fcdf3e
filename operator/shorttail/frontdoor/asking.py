"""Who answers a request: the cache, its own pool, another region's, or the fallback."""

import contextlib
import hashlib
from collections import ChainMap
from collections.abc import Iterable
from dataclasses import replace
from functools import partial

from shorttail.api.frontdoor import DoorConfig, Ending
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
        """By which the resource's front doors know one another."""
        hedged = (pool for pool in pools if not pool.upstream.fallback)
        self.hedgers = {
            p: Hedger(p, config.hedging, self.key, metrics) for p in hedged if config.hedging
        }
        named = (each for u in config.upstreams for each in (u.overflow_to, u.fallback_to) if each)
        self.overflow = Overflow(dict(ChainMap(*named)), self.key, budget)
        self._allowance = Allowance(config.fallback_percent)

    async def for_a_client(self, pool: Pool, call: Call) -> Answer:
        small = self._fallback_for(pool, call)
        if small and (answer := await self._if_easy(small, call)):
            return answer
        can_move = small or (pool.upstream.overflow_to and not call.terms.priority)
        if not (self._config.queue and can_move):
            return await self._ask(pool, call)
        try:
            return await self._ask(pool, replace(call, elsewhere=partial(self._move, pool, small)))
        except Unreachable:
            if answer := await self._move(pool, small, call, capped=False):
                return answer
            raise

    async def for_overflow(self, pool: Pool, call: Call) -> Answer:
        """The request has come from another front door, and may not move again."""
        return await self._ask(pool, call, may_hedge=False)

    async def uncounted(self, pool: Pool, call: Call) -> Answer:
        """For another front door's hedge, and for a request that runs no model."""
        hedger = self._hedger(pool, call)
        return await (hedger.ask(call, second_try=True) if hedger else pool.ask(call))

    def _fallback_for(self, pool: Pool, call: Call) -> Pool | None:
        """The fallback, if this request may use it. An adapter's name is the primary's alone."""
        if self.fallback in (None, pool) or call.kind is not Kind.COMPLETION or call.terms.priority:
            return None
        public = self._config.model in (None, call.fields.get("model", self._config.model))
        return (
            self.fallback
            if public and self._allowance.earn(call.headers.get(EASY_HEADER))
            else None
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
