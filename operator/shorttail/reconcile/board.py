"""Where the members of GPUBudgets post what they want, and the budgets post their answers.

A member reads its answers, decides and posts with no await in between, and so does a budget. A GPU
that a member is about to order is therefore never granted to another.
"""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from shorttail.decide.gpus.allotment import Answer, Extra, GpuClaim
from shorttail.observe.cache.cluster import Key
from shorttail.observe.gpubudgets import Listing
from shorttail.observe.gpus import GpuUse

_MOST_WAKES_A_SECOND = 8
"""A claim can depend on its answer. If the two never settle, the next routine pass goes on."""


@dataclass(frozen=True, slots=True)
class ExtraPod:
    gpus: int
    exists: bool


@dataclass(frozen=True, slots=True)
class PoolRequest:
    claim: GpuClaim
    use: GpuUse
    extras: Mapping[Extra, ExtraPod]


@dataclass(frozen=True, slots=True)
class Request:
    listings: tuple[Listing, ...]
    pools: Mapping[str, PoolRequest]


Answers = Mapping[Key, Mapping[str, Answer]]
"""By AIDeployment, and then by pool."""


class Board:
    def __init__(self, wake: Callable[[Key], None]) -> None:
        self._wake = wake
        self.requests: dict[Key, Request | None] = {}
        """By AIDeployment. None for one that cannot be worked on."""
        self._answers: dict[Key, Answers] = {}
        self._second, self._wakes = 0, Counter[Key]()

    def post(self, member: Key, request: Request | None) -> None:
        earlier, self.requests[member] = self.requests.get(member), request
        if request != earlier:
            for each in filter(None, (earlier, request)):
                for listing in each.listings:
                    self._wake(listing.entry.budget)

    def leave(self, member: Key) -> None:
        self.post(member, None)
        del self.requests[member]

    def answer_for(self, budget: Key, member: Key, pool: str) -> Answer | None:
        return self._answers.get(budget, {}).get(member, {}).get(pool)

    def answer(self, budget: Key, answers: Answers, now: float) -> None:
        if int(now) != self._second:
            self._second, self._wakes = int(now), Counter()
        earlier, self._answers[budget] = self._answers.get(budget, {}), answers
        for member, own in answers.items():
            if own != earlier.get(member) and self._wakes[member] < _MOST_WAKES_A_SECOND:
                self._wakes[member] += 1
                self._wake(member)

    def close(self, budget: Key) -> None:
        self._answers.pop(budget, None)
