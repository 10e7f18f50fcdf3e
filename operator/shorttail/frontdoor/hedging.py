"""A second try for a stream whose first token is late.

It goes to the other pool's own front door, which sees all of that pool's traffic and so is the one
to know whether it is slow too.
"""

import itertools
import time
from collections import deque

from shorttail.api.durations import seconds
from shorttail.api.frontdoor import Hedging
from shorttail.api.names import HEDGE_HEADER, HEDGE_POOLS_HEADER
from shorttail.dispatch.neighbours import allowed
from shorttail.frontdoor import pools, racing
from shorttail.frontdoor.call import Answer, Call, Refusal
from shorttail.frontdoor.connections import Connections
from shorttail.frontdoor.metrics import Metrics
from shorttail.frontdoor.pools import Pool

SAVED_HEDGES = 10
SLOW_SHARE = 0.25
_REMEMBERED, _REMEMBERED_SECONDS = 40, 10
"""Waits are soon forgotten, as a standby pool that refuses hedges has no others to learn from."""
_LATE_BY_CHANCE = 2


class Hedger:
    """Hedges the requests of one pool."""

    def __init__(self, pool: Pool, settings: Hedging, key: str, metrics: Metrics) -> None:
        self.connections = Connections()
        self._pool, self._key, self._results = pool, key, metrics.hedges
        self._after, self._earned = seconds(settings.after), settings.budget_percent / 100
        self._credit = 0.0
        self._turns = itertools.count()
        self._waits: deque[tuple[float, bool]] = deque(maxlen=_REMEMBERED)

    @property
    def slow(self) -> bool:
        recent = [late for at, late in self._waits if time.monotonic() - at < _REMEMBERED_SECONDS]
        return sum(recent) > max(_LATE_BY_CHANCE, SLOW_SHARE * len(recent))

    async def ask(self, call: Call, *, second_try: bool = False) -> Answer:
        if second_try and self.slow:
            raise Refusal(503, "pool_slow", f"{self._pool.name} is slow too.")
        self._credit = min(SAVED_HEDGES, self._credit + self._earned * (not second_try))
        with racing.Race(self._pool.ask(call)) as race:
            late = await race.is_late(self._after)
            self._waits.append((time.monotonic(), late))
            if late and not (second_try or call.away) and (others := self._allowed(call)):
                if self._credit >= 1:
                    self._credit -= 1
                    call.away.add("hedge")
                    race.add(self._elsewhere(call, others[next(self._turns) % len(others)]))
                else:
                    self._results.labels("no_budget").inc()
            try:
                return await race.answer()
            finally:
                if race.winner and len(race.tries) > 1:
                    self._results.labels(_result(race)).inc()

    def _allowed(self, call: Call) -> list[str]:
        return allowed(self._pool.upstream.hedge_to, call.headers.get(HEDGE_POOLS_HEADER))

    async def _elsewhere(self, call: Call, other: str) -> Answer:
        headers = call.headers.copy()
        headers[HEDGE_HEADER] = self._key
        url = self._pool.upstream.hedge_to[other] + call.target
        return await pools.send(self.connections, self._pool.budget, url, call, headers, other)


def _result(race: racing.Race) -> str:
    first, second = race.tries
    if second.done() and not racing.is_good(second):
        return "declined"
    return "lost" if race.winner is first else "won"
