"""A second try for a stream whose first token is late.

It goes to the other pool's own front door, which sees all of that pool's traffic and so is the one
to know whether it is slow too.
"""

import asyncio
import itertools
import time
from collections import deque
from collections.abc import Awaitable

from shorttail import streams
from shorttail.api.durations import seconds
from shorttail.api.frontdoor import Hedging
from shorttail.api.names import HEDGE_HEADER, HEDGE_POOLS_HEADER
from shorttail.frontdoor import pools
from shorttail.frontdoor.call import Answer, Call, Refusal
from shorttail.frontdoor.connections import Connections
from shorttail.frontdoor.metrics import Metrics
from shorttail.frontdoor.pools import Pool

SAVED_HEDGES = 10
SLOW_SHARE = 0.25
_REMEMBERED, _REMEMBERED_SECONDS = 40, 10
"""Short, because a standby pool that refuses hedges has nothing else to learn from."""
_LATE_BY_CHANCE = 2


class Hedger:
    """For one pool."""

    def __init__(self, pool: Pool, settings: Hedging, metrics: Metrics) -> None:
        self.connections = Connections()
        self._pool, self._results = pool, metrics.hedges
        self._after, self._earned = seconds(settings.after), settings.budget_percent / 100
        self._credit = 0.0
        self._turns = itertools.count()
        self._waits: deque[tuple[float, bool]] = deque(maxlen=_REMEMBERED)

    @property
    def slow(self) -> bool:
        recent = [late for at, late in self._waits if time.monotonic() - at < _REMEMBERED_SECONDS]
        return sum(recent) > max(_LATE_BY_CHANCE, SLOW_SHARE * len(recent))

    async def ask(self, call: Call) -> Answer:
        second_try = HEDGE_HEADER in call.headers
        if second_try and self.slow:
            raise Refusal(503, "pool_slow", f"{self._pool.name} is slow too.")
        self._credit = min(SAVED_HEDGES, self._credit + self._earned * (not second_try))
        tries = [first := asyncio.create_task(_until_first_token(self._pool.ask(call)))]
        winner = None
        try:
            await asyncio.wait(tries, timeout=self._after)
            self._waits.append((time.monotonic(), not first.done()))
            if not (first.done() or second_try) and (others := self._allowed(call)):
                if self._credit >= 1:
                    self._credit -= 1
                    second = self._elsewhere(call, others[next(self._turns) % len(others)])
                    tries.append(asyncio.create_task(_until_first_token(second)))
                else:
                    self._results.labels("no_budget").inc()
            winner = await _first_good(tries)
            if len(tries) > 1:
                declined = tries[1].done() and not _good(tries[1])
                self._results.labels(
                    "declined" if declined else "lost" if winner is first else "won"
                ).inc()
            return winner.result()
        finally:
            for loser in (each for each in tries if each is not winner):
                if not loser.cancel() and not loser.cancelled() and not loser.exception():
                    loser.result().close()

    def _allowed(self, call: Call) -> list[str]:
        """The route names them, so that a change needs no new pods."""
        named = call.headers.get(HEDGE_POOLS_HEADER)
        return [p for p in self._pool.upstream.hedge_to if not named or p in named.split(",")]

    async def _elsewhere(self, call: Call, other: str) -> Answer:
        headers = call.headers.copy()
        headers[HEDGE_HEADER] = "true"
        url = self._pool.upstream.hedge_to[other] + call.target
        answer = await pools.send(self.connections, url, call, headers, other)
        answer.pool = other
        return answer


async def _until_first_token(opening: Awaitable[Answer]) -> Answer:
    answer, events, chunk = await opening, streams.Events(), b""
    try:
        while answer.is_stream and (chunk := await answer.read()):
            answer.ahead.append(chunk)
            if any(map(streams.has_token, events.feed(chunk))):
                break
    except BaseException:
        answer.close()
        raise
    answer.failed = events.failed or (answer.is_stream and not (chunk or events.ended))
    return answer


def _good(finished: asyncio.Task[Answer]) -> bool:
    return (
        not finished.exception()
        and finished.result().status == 200
        and not finished.result().failed
    )


async def _first_good(tries: list[asyncio.Task[Answer]]) -> asyncio.Task[Answer]:
    """If none is good, the client hears what its own pool said."""
    while True:
        if good := next((each for each in tries if each.done() and _good(each)), None):
            return good
        if not (running := [each for each in tries if not each.done()]):
            return tries[0]
        await asyncio.wait(running, return_when=asyncio.FIRST_COMPLETED)
