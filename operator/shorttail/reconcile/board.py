"""Where the members of GPUBudgets post what they want, and the budgets post their answers.

A member reads its answers, decides and posts with no await in between, and so does a budget. A GPU
that a member is about to order is therefore never granted to another.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from shorttail.decide.gpus.allotment import Answer, Extra, GpuClaim
from shorttail.observe.cache.cluster import Key
from shorttail.observe.gpubudgets import Listing
from shorttail.observe.gpus import GpuUse


@dataclass(frozen=True, slots=True)
class PoolRequest:
    claim: GpuClaim
    use: GpuUse
    extras: Mapping[Extra, tuple[int, int]]
    """How many such pods it has, and how many it wants."""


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

    def answer(self, budget: Key, answers: Answers) -> None:
        earlier, self._answers[budget] = self._answers.get(budget, {}), answers
        for member, own in answers.items():
            if own != earlier.get(member):
                self._wake(member)

    def close(self, budget: Key) -> None:
        self._answers.pop(budget, None)
