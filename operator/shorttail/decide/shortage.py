"""Regions that cannot get GPUs. What does not fit there is ordered elsewhere."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from shorttail.decide.memory import Memory, Shortage
from shorttail.decide.snapshot import Pool


def find(pools: Sequence[Pool], memory: Memory, now: float) -> dict[str, Shortage]:
    """One is remembered without a Pending pod too, until a pod beyond it has been scheduled."""
    found = {}
    for pool in pools:
        was = memory.of(pool.name).shortage
        if pool.unschedulable and pool.obstacle:
            found[pool.name] = Shortage(pool.scheduled, was.since if was else now, pool.obstacle)
        elif was and pool.scheduled <= was.fits:
            found[pool.name] = was
    return found


def within(pools: Sequence[Pool], shortages: Mapping[str, Shortage]) -> list[Pool]:
    return [
        replace(
            pool,
            min_replicas=min(pool.min_replicas, short.fits),
            max_replicas=min(pool.max_replicas, short.fits),
        )
        if (short := shortages.get(pool.name))
        else pool
        for pool in pools
    ]


def still_ordered(pool: Pool, short: Shortage, wanted: int, lead_seconds: float, now: float) -> int:
    """Pending pods stay for one cold start, in case nodes are coming. Then one is left to watch."""
    young = now - short.since < lead_seconds
    return min(wanted, max(short.fits + 1, pool.replicas if young else 0))
