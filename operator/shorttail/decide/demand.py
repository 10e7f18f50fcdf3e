"""The rate that the primary should have had, wherever it went."""

import math
from dataclasses import dataclass

from shorttail.decide.memory import Away, Memory
from shorttail.decide.policy import SCRAPES_PER_WINDOW, Policy
from shorttail.decide.snapshot import Snapshot

_LEAST_COUNTED = 0.1
"""With less of the traffic in this cluster, its arrivals say little about the whole."""
_BURST_DEVIATIONS = 4
_BURST_FACTOR = 1.5


@dataclass(frozen=True, slots=True)
class Demand:
    rate: float
    burst_at: float | None = None


def measure(policy: Policy, snapshot: Snapshot, memory: Memory, now: float) -> Demand:
    """The mean over the load window or, in a burst, the latest. Held while it cannot be counted."""
    span, pools, small = policy.load_window_seconds, snapshot.pools, snapshot.fallback
    mean, latest = snapshot.arriving, sum(pool.load.latest for pool in pools)
    unsure = snapshot.undercounts or (
        any(p.replicas for p in pools) and not any(p.ready for p in pools)
    )
    if memory.away or small:
        to_peers, to_fallback = mean_away(memory.away, span, now)
        mean = _whole(policy, mean, small.arriving if small else 0, to_peers, to_fallback)
        unsure |= 1 - to_peers < _LEAST_COUNTED or bool(to_fallback and small and small.undercounts)
        # The least that was away lately, so that a change of weights does not pass for a burst.
        to_peers, to_fallback = min(
            mean_away(memory.away, part * span, now) for part in (0.01, 0.75)
        )
        overflowed = sum(pool.load.latest for pool in small.pools) if small else 0
        latest = _whole(policy, latest, overflowed, to_peers, to_fallback)

    # The mean takes a whole window to catch up, and replicas and weights cannot wait for it.
    burst_at = memory.burst_at if now - (memory.burst_at or -math.inf) < span else None
    if burst_at is None and is_burst(latest, mean, span):
        burst_at = now
    rate = mean if burst_at is None else max(mean, latest)
    return Demand(max(rate, memory.demand) if unsure else rate, burst_at)


def chance(rate: float, seconds: float) -> float:
    """The standard deviation of a rate that is counted over some seconds."""
    return math.sqrt(rate / seconds)


def is_burst(latest: float, usual: float, load_window_seconds: float) -> bool:
    """Well beyond the usual rate, and beyond what chance gives in one scrape interval."""
    deviation = chance(max(usual, 1), load_window_seconds / SCRAPES_PER_WINDOW)
    return latest > max(_BURST_FACTOR * usual, usual + _BURST_DEVIATIONS * deviation)


def mean_away(away: tuple[Away, ...], span: float, now: float) -> tuple[float, float]:
    peers = fallback = 0.0
    for change, until in zip(away, [*(a.since for a in away[1:]), now], strict=False):
        part = max(0.0, until - max(change.since, now - span)) / span
        peers, fallback = peers + part * change.peers, fallback + part * change.fallback
    return peers, fallback


def _whole(
    policy: Policy, primary: float, small: float, to_peers: float, to_fallback: float
) -> float:
    stayed = 1 - to_peers - to_fallback
    if policy.chosen_fallback and stayed >= _LEAST_COUNTED:
        # The fallback also has requests that asked for it, which were never the primary's.
        small = min(small, primary * to_fallback / stayed)
    return (primary + small) / max(_LEAST_COUNTED, 1 - to_peers)
