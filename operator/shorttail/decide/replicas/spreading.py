"""Turns a group's load into whole replicas of each pool, the preferred tier first."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from shorttail.decide.inputs import Pool, tiers
from shorttail.decide.tuning import Tuning


@dataclass(frozen=True, slots=True)
class Needs:
    floor: int
    """Replicas of any variant."""
    load: float
    """In replicas of the preferred variant."""
    callers: Mapping[str, float]
    worth: Mapping[str, float]
    release_band: float
    """A pool keeps a replica that it has until the others have this much of one to spare."""


def spread(needs: Needs, pools: Sequence[Pool], maximum: int) -> dict[str, int]:
    """Each pool's minimum and its callers' share, and then the rest evenly over the best tier.

    A standby pool's minimum counts towards the floor but not towards the load, or traffic would
    cross regions all day to use it.
    """
    placed, load, worth = {pool.name: pool.min_replicas for pool in pools}, needs.load, needs.worth
    own = [(p, share * load / worth[p.name]) for p in pools if (share := needs.callers.get(p.name))]
    for pool, replicas in own:
        more = math.ceil(replicas) - placed[pool.name]
        placed[pool.name] += max(0, min(more, room_in(pool, pools, placed, maximum)))
    for tier in tiers(pools):
        later = (
            worth[p.name] * min(math.floor(n), placed[p.name])
            for p, n in own
            if p.rank > tier[0].rank
        )
        load -= sum(placed[pool.name] * worth[pool.name] for pool in tier)
        elsewhere = sum(later)
        while roomy := [pool for pool in tier if room_in(pool, pools, placed, maximum) > 0]:
            pool = min(roomy, key=lambda pool: placed[pool.name])
            band = needs.release_band * (placed[pool.name] < pool.replicas)
            for_load = math.ceil(round((load - elsewhere) / worth[pool.name] + band, 9))
            if (more := max(for_load, needs.floor - sum(placed.values()))) <= 0:
                break
            more = 1 if band or len(roomy) > 1 else min(more, room_in(pool, pools, placed, maximum))
            placed[pool.name] += more
            load -= more * worth[pool.name]
    return placed


def needed_without_limits(needs: Needs, pools: Sequence[Pool]) -> int:
    """What fits in the pools' own maximums, and the rest in replicas of the preferred variant."""
    placed = spread(needs, pools, Tuning.UNLIMITED_REPLICAS)
    unplaced = needs.load - sum(count * needs.worth[name] for name, count in placed.items())
    return max(needs.floor, sum(placed.values()) + max(0, math.ceil(round(unplaced, 9))))


def room_in(pool: Pool, pools: Sequence[Pool], placed: Mapping[str, int], maximum: int) -> int:
    """How many more replicas a pool may have, by its own maximum, its region's and the group's."""
    room = min(pool.max_replicas - placed.get(pool.name, 0), maximum - sum(placed.values()))
    if not pool.variant or _is_fixed(pool):
        return room
    in_region = sum(
        placed.get(p.name, 0)
        for p in pools
        if p.region == pool.region and p.variant and not _is_fixed(p)
    )
    return min(room, pool.region_max_replicas - in_region)


def _is_fixed(pool: Pool) -> bool:
    """A pin of one pool comes on top of what the others may have."""
    return pool.pinned and pool.min_replicas == pool.max_replicas
