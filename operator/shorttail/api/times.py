"""Kubernetes timestamps, to and from the epoch seconds that the operator counts in."""

from datetime import UTC, datetime

FOR_EVER = 2e11
"""In the year 8307. The last day of 9999 cannot be shown in every time zone."""


def stamp(moment: float) -> str:
    return datetime.fromtimestamp(moment, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def moment(stamped: str) -> float:
    return datetime.fromisoformat(stamped).timestamp()


def no_later(stamped: str, now: float) -> float:
    """A time in the future, as from a node with a wrong clock, would stop a timer until then."""
    return min(moment(stamped), now)
