"""How far ahead replicas must be ordered, from the cold starts that were measured."""

from collections.abc import Iterable

from shorttail.decide.memory import ColdStarts
from shorttail.decide.snapshot import Pool

UNMEASURED_SECONDS = 600
REMEMBERED = 5
MARGIN = 1.25


def record(known: ColdStarts, pools: Iterable[Pool]) -> ColdStarts:
    starts = [start for pool in pools for start in pool.starts if start.ready_at > known.until]
    new = sorted((start for start in starts if start.witnessed), key=lambda start: start.ready_at)
    if starts and not (new or known.seconds):
        new = [min(starts, key=lambda start: start.seconds)]
    if not new:
        return known
    seconds = (*known.seconds, *(start.seconds for start in new))
    return ColdStarts(seconds[-REMEMBERED:], new[-1].ready_at)


def longest_seconds(known: ColdStarts) -> float:
    return max(known.seconds, default=UNMEASURED_SECONDS)


def lead_seconds(known: ColdStarts, load_window_seconds: float) -> float:
    """For windows: the slowest recent start with a margin, and time for the operator to notice."""
    if not known.seconds:
        return UNMEASURED_SECONDS
    return longest_seconds(known) * MARGIN + load_window_seconds / 2
