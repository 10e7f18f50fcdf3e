"""How a group's total is spread over its pools as if none were at fault."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from shorttail.decide.assess import callers
from shorttail.decide.assess.assessment import Assessment
from shorttail.decide.inputs import Pool, eligible, tiers
from shorttail.decide.replicas.sizing import Sizing


@dataclass(frozen=True, slots=True)
class Placement:
    group: Assessment
    sizing: Sizing
    pools: Sequence[Pool]
    """Where GPUs are short, a pool's minimum and maximum are lowered to what fits."""
    baseline_replicas: Mapping[str, int]
    """For each eligible pool. Any other pool is on its way out."""
    callers: Mapping[str, float]
    """The traffic that each pool should have first. Empty unless applications name regions."""

    @property
    def eligible(self) -> list[Pool]:
        return [pool for pool in self.pools if pool.name in self.baseline_replicas]

    def ignoring_shortage_in(self, *names: str) -> "Placement":
        """The placement if those pools could get all the GPUs that they ask for."""
        short = any(self.group.pools[name].shortage for name in names)
        return place(self.group, self.sizing, names) if short else self


def place(group: Assessment, sizing: Sizing, ignoring_shortage_in: Sequence[str] = ()) -> Placement:
    """What does not fit in a region that is short of GPUs goes to the next."""
    pools = [
        _within(each.pool, each.shortage.fits)
        if each.shortage and name not in ignoring_shortage_in
        else each.pool
        for name, each in group.pools.items()
    ]
    own = {name: each.callers for name, each in group.pools.items()}
    asking = callers.with_the_rest(group.observed.pools, own) if any(own.values()) else {}
    for_load = sizing.for_load if is_steered(group) else 0
    baseline = _spread(sizing.floor, for_load, sizing.maximum, eligible(pools), asking)
    return Placement(group, sizing, pools, baseline, asking)


def is_steered(group: Assessment) -> bool:
    """Whether Shorttail says where traffic goes. If not, each pool is sized for what it gets."""
    return group.policy.routed or len(group.pools) == 1


def _within(pool: Pool, fits: int) -> Pool:
    least, most = min(pool.min_replicas, fits), min(pool.max_replicas, fits)
    return replace(pool, min_replicas=least, max_replicas=most)


def _spread(
    floor: int, for_load: int, maximum: int, pools: Sequence[Pool], asking: Mapping[str, float]
) -> dict[str, int]:
    """Each region's minimum and its callers' share, and then the rest evenly over the best tier.

    A standby region's minimum counts towards the floor but not towards the load, or traffic would
    cross regions all day to use it.
    """
    placed = {pool.name: pool.min_replicas for pool in pools}
    own = [(pool, asking[pool.name] * for_load) for pool in pools if asking.get(pool.name)]
    for pool, replicas in own:
        more = min(math.ceil(replicas), pool.max_replicas) - placed[pool.name]
        placed[pool.name] += max(0, min(more, maximum - sum(placed.values())))
    for tier in tiers(pools):
        later = (
            min(math.floor(n), placed[p.name]) for p, n in own if p.priority > tier[0].priority
        )
        total, in_tier = sum(placed.values()), sum(placed[pool.name] for pool in tier)
        wanted = max(for_load - sum(later) - in_tier, floor - total)
        more = max(0, min(wanted, maximum - total, sum(p.max_replicas for p in tier) - in_tier))
        for_load -= in_tier + more
        while more:
            roomy = [pool for pool in tier if placed[pool.name] < pool.max_replicas]
            step = more if len(roomy) == 1 else 1
            placed[min(roomy, key=lambda pool: placed[pool.name]).name] += step
            more -= step
    return placed
