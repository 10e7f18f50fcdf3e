"""Applications that name their region, and are kept on its pool while it has room.

No gateway reports traffic by rule in a portable way. So a region's callers are inferred: they are
what its pool gets beyond the share that it was meant to get.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

from shorttail.decide import placement, traffic
from shorttail.decide.memory import Memory
from shorttail.decide.policy import Policy
from shorttail.decide.snapshot import Pool
from shorttail.decide.traffic import DEADBAND_PERCENT, Shares, Supply, Weights


def estimate(policy: Policy, pools: Sequence[Pool], memory: Memory, now: float) -> Shares:
    if not policy.regional_callers:
        return {}
    shares = {pool.name: memory.of(pool.name).callers for pool in pools}
    total = sum(pool.load.arriving or 0 for pool in pools)
    meant = sum(memory.of(pool.name).weight or 0 for pool in pools)
    settled = now - memory.weights_since >= 1.5 * policy.load_window_seconds
    if not (settled and total and meant == 100) or any(
        pool.blind or pool.stalled for pool in pools
    ):
        return shares

    noise = max(DEADBAND_PERCENT / 100, 1.5 / math.sqrt(total * policy.load_window_seconds))
    surprises = {
        pool.name: (pool.load.arriving or 0) / total - (memory.of(pool.name).weight or 0) / 100
        for pool in pools
    }
    if max(map(abs, surprises.values())) <= noise:
        return shares
    asked = {
        name: max(0.0, share + surprises[name]) for name, share in asking(pools, shares).items()
    }
    # What all the preferred pools get alike may as well be traffic that names no region.
    preferred = [pool.name for pool in placement.preferred(pools)]
    common, whole = min((asked[name] for name in preferred), default=0), sum(asked.values()) or 1
    return {
        name: round((share - common * (name in preferred)) / whole, 2)
        for name, share in asked.items()
    }


def asking(pools: Sequence[Pool], callers: Shares) -> Shares:
    """Each pool's callers, with an even part of the other traffic for the preferred pools."""
    preferred = [pool.name for pool in placement.preferred(pools)]
    others = max(0.0, 1 - sum(callers.values())) / max(1, len(preferred))
    return {name: share + others * (name in preferred) for name, share in callers.items()}


def split(
    policy: Policy, supply: Supply, callers: Shares, weights: Weights
) -> tuple[Weights, dict[str, Weights]]:
    """Weights for traffic that names no region, and for each region's."""
    if not policy.regional_callers or policy.pinned_weights or len(weights) < 2:
        return weights, {}
    # What each pool would get if it had room for anything. The rest of that has to go elsewhere.
    asked = traffic.actual(replace(supply, limits={}, demand=0, outlets=())) or weights
    kept = {}
    for pool in supply.pools:
        weight, wanted = weights[pool.name], asked.get(pool.name, 0)
        if not (pool.serving and pool.name in supply.home):
            kept[pool.name] = weight / 100
        else:
            kept[pool.name] = 1.0 if weight > wanted - DEADBAND_PERCENT else weight / wanted

    loose = {
        name: max(0.0, weight - 100 * callers.get(name, 0) * kept.get(name, 0))
        for name, weight in weights.items()
    }
    default = traffic.in_proportion(loose) if sum(loose.values()) >= 1 else weights
    by_region = {}
    for pool in supply.pools:
        others = ({k: v for k, v in each.items() if k != pool.name} for each in (default, weights))
        takers = next((each for each in others if any(each.values())), {})
        keep = kept[pool.name] if takers else 1.0
        spilled = {name: (1 - keep) * w / (sum(takers.values())) for name, w in takers.items()}
        if pool.region and pool.in_spec:
            by_region[pool.region] = traffic.in_proportion({pool.name: keep} | spilled)
    return default, by_region
