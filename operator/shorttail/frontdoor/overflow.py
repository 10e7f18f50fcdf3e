"""Another region's pool for a request that would be late in its own.

It goes to that pool's front door, which takes it only if it has a free slot and the time to use it.
"""

import hmac
import math
import time
from collections.abc import Iterable, Mapping

from shorttail.api.names import HEDGE_POOLS_HEADER, OVERFLOW_HEADER
from shorttail.dispatch.neighbours import Neighbours
from shorttail.frontdoor import pools
from shorttail.frontdoor.budget import Budget
from shorttail.frontdoor.call import Answer, Call, Unreachable
from shorttail.frontdoor.connections import RENEW_SECONDS, Connections
from shorttail.frontdoor.discovery import CONNECT_SECONDS

_DECLINED = (429, 503)


class Overflow:
    def __init__(self, doors: Mapping[str, str], key: str, budget: Budget) -> None:
        """`doors` has the address of each pool."""
        self.connections = Connections(RENEW_SECONDS, CONNECT_SECONDS)
        self._doors, self._key, self._budget = doors, key, budget
        self._neighbours = Neighbours()

    async def offer(self, call: Call, others: Iterable[str]) -> Answer | None:
        allowed = call.headers.get(HEDGE_POOLS_HEADER)
        for other in self._neighbours.to_try(others, allowed, time.monotonic()):
            headers, waited = call.headers.copy(), time.monotonic() - (call.began or math.inf)
            headers[OVERFLOW_HEADER] = f"{self._key} {max(0, waited):.3f}"
            url = self._doors[other] + call.target
            try:
                answer = await pools.send(self.connections, self._budget, url, call, headers, other)
            except Unreachable:
                self._neighbours.unreachable(other, time.monotonic())
                continue
            if answer.status not in _DECLINED:
                return answer
            answer.close()
            self._neighbours.declined(other, time.monotonic())
        return None


def waited_elsewhere(headers: Mapping[str, str], key: str) -> float | None:
    """The seconds that a request spent at another front door. None if it came from a client."""
    given, _, waited = headers.get(OVERFLOW_HEADER, "").partition(" ")
    ours = hmac.compare_digest(given.encode(errors="replace"), key.encode())
    return float(waited) if ours and waited.replace(".", "", 1).isdecimal() else None
