"""Durations as Kubernetes users write them (`750ms`, `1m30s`), and back."""

import re
from functools import lru_cache

_UNIT_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400}
_PART = r"([0-9]+(?:\.[0-9]+)?)(ms|s|m|h|d)"


def exact(value: float) -> float:
    """Drop binary noise, so that 75 ms and a bucket edge of 0.075 s are the same number."""
    return float(f"{value:.12g}")


@lru_cache(maxsize=1024)
def seconds(text: str) -> float:
    if not re.fullmatch(f"(?:{_PART})+", text):
        raise ValueError(f"{text!r} is not a duration with a unit, such as 750ms or 2m")
    return exact(sum(float(n) * _UNIT_SECONDS[unit] for n, unit in re.findall(_PART, text)))


def spell(duration: float) -> str:
    """The shortest natural spelling, to three significant figures below a minute."""
    if duration == 0:
        return "0s"
    if duration < 0.9995:
        return f"{duration * 1000:.3g}ms"
    if duration < 59.95:
        return f"{duration:.3g}s"
    hours, rest = divmod(round(duration), 3600)
    parts = zip((hours, *divmod(rest, 60)), "hms", strict=True)
    return "".join(f"{count}{unit}" for count, unit in parts if count)
