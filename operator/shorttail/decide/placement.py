"""Which pools may run, and how a total is spread over them."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import groupby

from shorttail.decide.snapshot import Pool


def eligible(pools: Sequence[Pool]) -> list[Pool]:
    """Pools in an allowed region with their index. If there is none, what is serving stays."""
    qualified = [pool for pool in pools if pool.in_spec and pool.has_index]
    return qualified or [
        pool
        if pool.in_spec
        else replace(pool, min_replicas=pool.replicas, max_replicas=pool.replicas)
        for pool in pools
        if pool.replicas
    ]


def tiers(pools: Sequence[Pool]) -> Iterator[list[Pool]]:
    """Pools of equal priority, the preferred ones first."""
    ranked = sorted(pools, key=lambda pool: pool.priority)
    return (list(tier) for _, tier in groupby(ranked, key=lambda pool: pool.priority))


def preferred(pools: Sequence[Pool]) -> list[Pool]:
    return next(tiers(eligible(pools)), [])


def spread(
    floor: int, for_load: int, maximum: int, pools: Sequence[Pool], callers: Mapping[str, float]
) -> dict[str, int]:
    """Each region's minimum and its callers' share, then the rest evenly over the best tier.

    A standby region's minimum counts towards the floor but not towards the load, or traffic would
    cross regions all day to use it.
    """
    placed = {pool.name: pool.min_replicas for pool in pools}
    own = {pool: callers[pool.name] * for_load for pool in pools if callers.get(pool.name)}
    for pool, replicas in own.items():
        more = min(math.ceil(replicas), pool.max_replicas) - placed[pool.name]
        placed[pool.name] += max(0, min(more, maximum - sum(placed.values())))
    for tier in tiers(pools):
        later = (pool for pool in own if pool.priority > tier[0].priority)
        elsewhere = sum(min(math.floor(own[pool]), placed[pool.name]) for pool in later)
        total, in_tier = sum(placed.values()), sum(placed[pool.name] for pool in tier)
        room = sum(pool.max_replicas for pool in tier) - in_tier
        more = max(
            0, min(max(for_load - elsewhere - in_tier, floor - total), maximum - total, room)
        )
        for_load -= in_tier + more
        while more:
            roomy = [pool for pool in tier if placed[pool.name] < pool.max_replicas]
            step = more if len(roomy) == 1 else 1
            placed[min(roomy, key=lambda pool: placed[pool.name]).name] += step
            more -= step
    return placed
