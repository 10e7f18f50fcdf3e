"""Which pools may run, and how a total is spread over them."""

from collections.abc import Iterator, Sequence
from itertools import groupby

from shorttail.decide.snapshot import Pool


def eligible(pools: Sequence[Pool]) -> list[Pool]:
    """Pools in an allowed region with their index. If there is none, what is serving stays."""
    qualified = [pool for pool in pools if pool.in_spec and pool.has_index]
    return qualified or [pool for pool in pools if pool.replicas]


def tiers(pools: Sequence[Pool]) -> Iterator[list[Pool]]:
    """Pools of equal priority, the preferred ones first."""
    ranked = sorted(pools, key=lambda pool: pool.priority)
    return (list(tier) for _, tier in groupby(ranked, key=lambda pool: pool.priority))


def spread(total: int, pools: Sequence[Pool]) -> dict[str, int]:
    """Each region's minimum, then the rest evenly over the best tier that has room."""
    placed = {pool.name: pool.min_replicas for pool in pools}
    left = total - sum(placed.values())
    for tier in tiers(pools):
        while left > 0 and (roomy := [p for p in tier if placed[p.name] < p.max_replicas]):
            emptiest = min(roomy, key=lambda pool: placed[pool.name])
            step = min(emptiest.max_replicas - placed[emptiest.name], left)
            step = step if len(roomy) == 1 else 1
            placed[emptiest.name] += step
            left -= step
    return placed
