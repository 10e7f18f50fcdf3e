"""Annotations that overrule the operator in an incident. GitOps self-heal leaves annotations be."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from datetime import datetime

from shorttail.api import GROUP
from shorttail.api.conditions import Problem, Reason
from shorttail.api.times import FOR_EVER

PAUSE_UNTIL = f"{GROUP}/pause-until"
PIN_UNTIL = f"{GROUP}/pin-until"
PIN_REPLICAS = f"{GROUP}/pin-replicas"
PIN_WEIGHTS = f"{GROUP}/pin-weights"
PROMOTE = f"{GROUP}/promote"
ANNOTATIONS = (PAUSE_UNTIL, PIN_UNTIL, PIN_REPLICAS, PIN_WEIGHTS, PROMOTE)

FALLBACK = "fallback"
TOTAL = ""
"""The key of a count that names no pool."""
_LARGEST = 1000
_MOST_MISSPELT = 5


@dataclass(frozen=True, slots=True)
class Overrides:
    """Those that are in force."""

    paused_until: float | None = None
    pinned_until: float | None = None
    replicas: Mapping[str, int] = field(default_factory=dict)
    weights: Mapping[str, int] = field(default_factory=dict)


def meant_for_shorttail(annotations: Mapping[str, str]) -> dict[str, str]:
    """The annotations that Shorttail reads, and the names of a few that look misspelt."""
    known = {key: annotations[key] for key in ANNOTATIONS if key in annotations}
    misspelt = sorted(
        key
        for key in annotations.keys() - known.keys()
        if key.startswith("shorttail") or f"{GROUP}/{key}" in ANNOTATIONS
    )
    return known | dict.fromkeys(misspelt[:_MOST_MISSPELT], "")


def read(
    annotations: Mapping[str, str], scalable: Collection[str], routable: Collection[str], now: float
) -> Overrides | Problem:
    """`scalable` and `routable` are the names that may be pinned."""
    try:
        paused = _still_ahead(annotations, PAUSE_UNTIL, now) if PAUSE_UNTIL in annotations else None
        pins = PIN_REPLICAS in annotations or PIN_WEIGHTS in annotations
        if not pins or (until := _still_ahead(annotations, PIN_UNTIL, now)) is None:
            return Overrides(paused)
        replicas = _counts(annotations, PIN_REPLICAS, [*scalable, TOTAL])
        weights = _counts(annotations, PIN_WEIGHTS, routable)
        if weights and not any(weights.values()):
            raise ValueError(f"{PIN_WEIGHTS} must give traffic to something")
        return Overrides(paused, until, replicas, weights)
    except ValueError as error:
        return Problem(
            Reason.INVALID_OVERRIDE, f"Annotation {error}. Until then, nothing is written."
        )


def _still_ahead(annotations: Mapping[str, str], key: str, now: float) -> float | None:
    try:
        moment = datetime.fromisoformat(annotations.get(key, "").strip())
    except ValueError:
        moment = None
    if moment is None or moment.tzinfo is None:
        raise ValueError(f"{key} must be a time with its zone, such as 2030-01-31T18:00:00Z")
    return min(moment.timestamp(), FOR_EVER) if moment.timestamp() > now else None


def _counts(annotations: Mapping[str, str], key: str, names: Collection[str]) -> dict[str, int]:
    if key not in annotations:
        return {}
    counts = {}
    for entry in annotations[key].strip(", \n").split(","):
        found = re.fullmatch(r"\s*(?:(\S+?)\s*[=:]\s*)?([0-9]{1,4})%?\s*", entry)
        name = (found[1] or TOTAL) if found else None
        if (
            not found
            or name is None
            or name not in names
            or name in counts
            or int(found[2]) > _LARGEST
        ):
            known = ", ".join(filter(None, names)) or "none, without spec.routing"
            raise ValueError(
                f"{key} has {entry.strip()[:60]!r}. It takes NAME=NUMBER, up to {_LARGEST},"
                f" once for each name and with commas between. The names are {known}"
            )
        counts[name] = int(found[2])
    return counts
