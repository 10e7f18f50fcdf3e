"""Faults, set while the engine runs by annotating its pod or its node."""

import contextlib
import json
from dataclasses import dataclass
from pathlib import Path

from shorttail.api.durations import seconds

PREFIX = "sandbox.shorttail.dev/"
FILE_VARIABLE = "SHORTTAIL_FAULTS"


@dataclass(frozen=True)
class Faults:
    slowdown: float = 1
    """Every step takes this many times as long."""
    delay: float = 0
    """Seconds added before each request is queued."""
    stall: bool = False
    error_percent: float = 0


def from_annotations(annotations: dict[str, str]) -> dict[str, str]:
    return {k.removeprefix(PREFIX): v for k, v in annotations.items() if k.startswith(PREFIX)}


def read(path: Path) -> Faults:
    """A value that makes no sense is no fault."""
    with contextlib.suppress(OSError, ValueError):
        wanted = json.loads(path.read_text())
        return Faults(
            slowdown=float(wanted.get("slowdown", 1)),
            delay=seconds(wanted.get("delay", "0s")),
            stall=wanted.get("stall") == "true",
            error_percent=float(wanted.get("error-percent", 0)),
        )
    return Faults()
