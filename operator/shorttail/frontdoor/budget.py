"""One bound on the bytes that a front door keeps for the requests that are passing through."""

from collections.abc import Callable
from typing import Self

from shorttail.frontdoor.call import Refusal

SMALL_BYTES = 256 << 10
_RESERVED_SHARE = 1 / 8
"""Only small claims may use this share, so that large requests cannot keep ordinary ones out."""


def no_room() -> Refusal:
    return Refusal(429, "queue_full", "The front door has no memory for this request now.")


class Budget:
    def __init__(
        self, most_bytes: int, reclaim: Callable[[int, bool], bool] = lambda *_: False
    ) -> None:
        """`reclaim(lacking, small)` tries to free bytes for a claim, and says whether it did."""
        self.used, self._most, self._reclaim = 0, most_bytes, reclaim
        self.largest = int(most_bytes * (1 - _RESERVED_SHARE))

    def claim(self, size: int = 0) -> "Claim":
        (claim := Claim(self)).resize(size)
        return claim

    def _grant(self, claim: "Claim", size: int, optional: bool) -> bool:
        small = size <= SMALL_BYTES and not optional
        limit = self._most if small else self.largest
        while size > claim.size and (lacking := self.used - claim.size + size - limit) > 0:
            if optional or size > limit or not self._reclaim(lacking, small):
                return False
        self.used, claim.size = self.used - claim.size + size, size
        return True


class Claim:
    """Its owner sizes it for what it keeps. Shrinking always succeeds."""

    def __init__(self, budget: Budget) -> None:
        self.size, self._budget = 0, budget

    def try_resize(self, size: int, *, optional: bool = False) -> bool:
        """What a request can do without takes no room from another."""
        return self._budget._grant(self, size, optional)

    def resize(self, size: int) -> None:
        if self.try_resize(size):
            return
        if size > self._budget.largest:
            message = "Once decoded, the request is more than the front door can hold."
            raise Refusal(413, "request_too_large", message)
        raise no_room()

    def release(self) -> None:
        self.resize(0)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.release()
