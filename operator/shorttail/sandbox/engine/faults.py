"""Faults, set while the engine runs by annotating its pod or its node."""

import contextlib
import json
import os
import time
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from shorttail.api.durations import seconds

PREFIX = "sandbox.shorttail.dev/"
FILE_VARIABLE = "SHORTTAIL_FAULTS"
POLL_SECONDS = 0.1
POD_HEADER = "X-Served-By"
"""Tells a client which pod answered, and so whose faults it met."""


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


def current() -> Faults:
    """This pod's faults. The file is read at most once in `POLL_SECONDS`."""
    return _read(time.monotonic() // POLL_SECONDS)


@lru_cache(maxsize=1)
def _read(_tick: float) -> Faults:
    """A value that makes no sense is no fault."""
    with contextlib.suppress(KeyError, OSError, ValueError):
        wanted = json.loads(Path(os.environ[FILE_VARIABLE]).read_text())
        return Faults(
            slowdown=float(wanted.get("slowdown", 1)),
            delay=seconds(wanted.get("delay", "0s")),
            stall=wanted.get("stall") == "true",
            error_percent=float(wanted.get("error-percent", 0)),
        )
    return Faults()
