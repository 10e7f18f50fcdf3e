"""How a group's total is spread over its pools as if none were at fault."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from shorttail.decide.assess import callers
from shorttail.decide.assess.assessment import Assessment
from shorttail.decide.inputs import Pool, eligible, tiers
from shorttail.decide.replicas.sizing import Sizing
from shorttail.decide.replicas.spreading import Needs, needed_without_limits, spread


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

    worth: Mapping[str, float]
    """Each pool's replica, in replicas of the preferred variant."""
    wanted_replicas: int
    """The total that it would place if the group had no maximum."""

    @property
    def eligible(self) -> list[Pool]:
        return [pool for pool in self.pools if pool.name in self.baseline_replicas]

    def ignoring_shortage_in(self, *names: str) -> "Placement":
        """The placement if those pools could get all the GPUs that they ask for."""
        short = any(self.group.pools[name].fits is not None for name in names)
        return place(self.group, self.sizing, names) if short else self


def place(group: Assessment, sizing: Sizing, ignoring_shortage_in: Sequence[str] = ()) -> Placement:
    """What does not fit in a pool that is short of GPUs goes to the next."""
    fits = {
        name: most
        for name, each in group.pools.items()
        if (most := each.fits) is not None and name not in ignoring_shortage_in
    }
    pools = _within(group.observed.pools, fits)
    own = _at_preferred_variants(pools, {name: each.callers for name, each in group.pools.items()})
    asking = callers.with_the_rest(group.observed.pools, own) if any(own.values()) else {}
    unit = group.capacity_rps
    worth = {name: each.capacity_rps / unit if unit else 1 for name, each in group.pools.items()}
    mixed = any(each != 1 for each in worth.values())
    # Sizing has rounded to whole replicas of one variant. With several, that is done here instead.
    load = (sizing.unrounded if mixed else sizing.for_load) * is_steered(group)
    band = group.policy.tuning.release_band_replicas if mixed and load else 0
    needs = Needs(sizing.floor, load, asking, worth, band)
    baseline, wanted = spread(needs, eligible(pools), sizing.maximum), sizing.wanted
    if mixed:
        wanted = needed_without_limits(needs, eligible(pools))
    return Placement(group, sizing, pools, baseline, asking, worth, wanted)


def is_steered(group: Assessment) -> bool:
    """Whether Shorttail says where traffic goes. If not, each pool is sized for what it gets."""
    return group.policy.routed or len(group.pools) == 1 or group.observed.shares_entry


def _within(pools: Sequence[Pool], fits: Mapping[str, int]) -> list[Pool]:
    """The part of a variant's minimum that does not fit goes to the region's next variant."""
    limited = {pool.name: pool for pool in pools}
    for pool in (pool for pool in pools if pool.name in fits):
        least, most = (min(n, fits[pool.name]) for n in (pool.min_replicas, pool.max_replicas))
        limited[pool.name] = replace(pool, min_replicas=least, max_replicas=most)
        others = (p for p in limited.values() if p.region == pool.region and p.name not in fits)
        roomy = [p for p in others if p.variant and p.in_spec and not p.pinned]
        if pool.variant and (heir := min(roomy, key=lambda p: p.rank, default=None)):
            least = min(heir.max_replicas, max(heir.min_replicas, pool.min_replicas - least))
            limited[heir.name] = replace(heir, min_replicas=least)
    return list(limited.values())


def _at_preferred_variants(pools: Sequence[Pool], own: Mapping[str, float]) -> Mapping[str, float]:
    """Callers ask for a region, and not for the variant that happened to serve them."""
    if not any(own[pool.name] and pool.variant for pool in pools):
        return own
    moved = dict.fromkeys(own, 0.0)
    for pool in pools:
        near = [p for p in pools if p.region == pool.region and p.in_spec and p.max_replicas]
        best = next(tiers(near), [pool])
        for each in best:
            moved[each.name] += own[pool.name] / len(best)
    return moved
