"""How much traffic asks for each region.

An application can name its region in a header, and is then kept on that region's pool while the
pool has room. No gateway reports traffic by rule in a portable way, so these callers are inferred:
they are what a pool gets beyond the share that it was meant to get.
"""

import math
from collections.abc import Mapping, Sequence

from shorttail.decide.inputs import Group, Pool, preferred
from shorttail.decide.state import GroupState


def estimate(group: Group, before: GroupState, now: float) -> dict[str, float]:
    """For each pool, the share of all traffic that names its region."""
    policy, pools, total_rps = group.policy, group.pools, group.arriving
    if not policy.regional_callers:
        return {}
    tuning, span = policy.tuning, policy.load_window_seconds
    shares = {pool.name: before.of(pool.name).callers for pool in pools}
    meant = {pool.name: before.of(pool.name).weight or 0 for pool in pools}
    settled = now - before.weights_since >= tuning.callers_settle_load_windows * span
    counted = total_rps and not any(pool.blind or pool.stalled for pool in pools)
    if not (settled and counted and sum(meant.values()) == 100):
        return shares

    noise = max(tuning.deadband_percent / 100, tuning.callers_stddevs / math.sqrt(total_rps * span))
    surplus = {p.name: (p.load.arriving or 0) / total_rps - meant[p.name] / 100 for p in pools}
    if max(map(abs, surplus.values())) <= noise:
        return shares
    asked = {name: max(0.0, s + surplus[name]) for name, s in with_the_rest(pools, shares).items()}
    # What all the preferred pools get alike may as well be traffic that names no region.
    first = [pool.name for pool in preferred(pools)]
    common, whole = min((asked[name] for name in first), default=0), sum(asked.values()) or 1
    return {name: round((s - common * (name in first)) / whole, 2) for name, s in asked.items()}


def with_the_rest(pools: Sequence[Pool], callers: Mapping[str, float]) -> dict[str, float]:
    """Each pool's callers, with an even part of the other traffic for the preferred pools."""
    first = [pool.name for pool in preferred(pools)]
    others = max(0.0, 1 - sum(callers.values())) / max(1, len(first))
    return {name: share + others * (name in first) for name, share in callers.items()}
