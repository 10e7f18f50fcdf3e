"""The other regions' pools that are worth asking to take a request."""

from collections.abc import Iterable

_DECLINED_SECONDS, _UNREACHABLE_SECONDS = 0.25, 5
"""A pool that said no is not asked for so long, as each request would be uploaded for nothing."""


def allowed(pools: Iterable[str], header: str | None) -> list[str]:
    """The route names the allowed pools in a header, so that a change needs no new pods."""
    return [pool for pool in pools if not header or pool in header.split(",")]


class Neighbours:
    def __init__(self) -> None:
        self._ask_from: dict[str, float] = {}

    def to_try(self, pools: Iterable[str], header: str | None, now: float) -> list[str]:
        return [pool for pool in allowed(pools, header) if self._ask_from.get(pool, now) <= now]

    def declined(self, pool: str, now: float) -> None:
        self._ask_from[pool] = now + _DECLINED_SECONDS

    def unreachable(self, pool: str, now: float) -> None:
        self._ask_from[pool] = now + _UNREACHABLE_SECONDS
