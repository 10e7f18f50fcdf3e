"""The weights of each rule of the route."""

from collections.abc import Mapping
from dataclasses import replace

from shorttail.decide.plan import Splits
from shorttail.decide.state import FALLBACK_TARGET, Weights
from shorttail.decide.traffic import shares
from shorttail.decide.traffic.shares import Supply, in_proportion


def for_rules(supply: Supply, weights: Weights, fallback_weights: Weights) -> Splits:
    """`fallback_weights` say how the fallback's pools share what the fallback gets."""
    default, by_region = weights, dict[str, Weights]()
    primary = supply.placement.group
    policy = primary.policy
    if policy.regional_callers and not policy.pinned_weights and len(weights) > 1:
        callers = {name: each.callers for name, each in primary.pools.items()}
        default, by_region = _by_caller(supply, callers, weights)
    whole = with_fallback_pools(default, fallback_weights)
    serving = {pool.name: pool.serving for pool in supply.pools}
    targets = {target.name for target in supply.targets}
    local = {name: weight for name, weight in whole.items() if name not in targets}
    primary_only = _first_with_weight({name: whole[name] for name in serving}, serving)
    return Splits(
        default=whole,
        by_region={r: with_fallback_pools(w, fallback_weights) for r, w in by_region.items()},
        local=_first_with_weight(local, serving, fallback_weights),
        primary=primary_only,
        fallback=fallback_weights or primary_only,
    )


def with_fallback_pools(weights: Mapping[str, int], fallback_weights: Weights) -> Weights:
    """The same weights, with the fallback's pools in place of the fallback as a whole."""
    total = weights.get(FALLBACK_TARGET, 0)
    pools = in_proportion(fallback_weights, total) if fallback_weights else {}
    return {name: weight for name, weight in weights.items() if name != FALLBACK_TARGET} | pools


def _by_caller(
    supply: Supply, callers: Mapping[str, float], weights: Weights
) -> tuple[Weights, dict[str, Weights]]:
    """Weights for traffic that names no region, and for each region's, that add up to `weights`."""
    kept = _callers_kept(supply, weights)
    rest = {
        name: max(0.0, weight - 100 * callers.get(name, 0) * kept.get(name, 0))
        for name, weight in weights.items()
    }
    default = in_proportion(rest) if sum(rest.values()) >= 1 else weights
    by_region = {}
    for region in dict.fromkeys(p.region for p in supply.pools if p.region and p.in_spec):
        near = [pool for pool in supply.pools if pool.region == region]
        # Callers ask for a region. Its variants share them as they share its other traffic.
        parts = {p.name: weights[p.name] for p in near if weights[p.name]}
        parts = parts or {min(near, key=lambda p: (not p.serving, p.rank)).name: 1}
        others = ({k: v for k, v in each.items() if k not in parts} for each in (default, weights))
        takers = next((each for each in others if any(each.values())), {})
        keep = {n: (kept[n] if takers else 1) * w / sum(parts.values()) for n, w in parts.items()}
        spill = max(0.0, 1 - sum(keep.values()))
        spilled = {name: spill * w / sum(takers.values()) for name, w in takers.items()}
        by_region[region] = in_proportion(keep | spilled)
    return default, by_region


def _callers_kept(supply: Supply, weights: Weights) -> dict[str, float]:
    """The part of its own callers that each pool has room for."""
    unlimited = shares.for_now(replace(supply, limits={}, demand_rps=0, targets=())) or weights
    kept = {}
    for pool in supply.pools:
        weight, wanted = weights[pool.name], unlimited.get(pool.name, 0)
        if not (pool.serving and pool.name in supply.placement.baseline_replicas):
            kept[pool.name] = weight / 100
        else:
            nearly_all = weight > wanted - supply.tuning.deadband_percent
            kept[pool.name] = 1.0 if nearly_all else weight / wanted
    return kept


def _first_with_weight(*candidates: Weights) -> Weights:
    return next((in_proportion(each) for each in candidates if any(each.values())), {})
