"""Kubernetes timestamps, to and from the epoch seconds that the operator counts in."""

from datetime import UTC, datetime


def stamp(moment: float) -> str:
    return datetime.fromtimestamp(moment, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def moment(stamped: str) -> float:
    return datetime.fromisoformat(stamped).timestamp()
