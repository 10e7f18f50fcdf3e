"""Each variant has its own capacity and cold start. A group with none is one nameless variant."""

from collections.abc import Mapping
from dataclasses import replace

from shorttail.decide.assess import capacity
from shorttail.decide.inputs import Group, Pool
from shorttail.decide.state import Losses, PoolState, VariantState
from shorttail.decide.tuning import Tuning

Name = str | None


def split(group: Group) -> dict[Name, Group]:
    """The preferred variant comes first, and those that have left the spec last."""
    if not any(pool.variant for pool in group.pools):
        return {None: group}
    found = {}
    for first in sorted(group.pools, key=lambda pool: (not pool.in_spec, pool.variant_priority)):
        if first.variant not in found:
            pools = tuple(pool for pool in group.pools if pool.variant == first.variant)
            given_rps = first.capacity_rps or group.policy.capacity_rps
            policy = replace(group.policy, capacity_rps=given_rps)
            found[first.variant] = replace(group, policy=policy, pools=pools)
    return found


def capacities(
    variants: Mapping[Name, Group], states: Mapping[Name, VariantState], least_rps: float
) -> dict[Name, float | None]:
    """Until a variant meets a limit of its own, it is taken to be no slower than the preferred."""
    own = {n: capacity.known_rps(g.policy, states[n].learned) or 0 for n, g in variants.items()}
    known = [
        (not p.in_spec, p.variant_priority, -own[n])
        for n, g in variants.items()
        for p in g.pools
        if own[n]
    ]
    preferred_rps = -min(known)[-1] if known else 0

    def in_use(name: Name) -> float:
        has_limit = variants[name].policy.capacity_rps or states[name].learned.sla_tokens_per_second
        return max(least_rps, own[name], 0 if has_limit else preferred_rps)

    return {name: in_use(name) or None for name in variants}


def losses(tuning: Tuning, pool: Pool, before: PoolState, now: float) -> Losses | None:
    was, lacking = before.losses, pool.ready < pool.replicas
    if was and was.lasting and lacking:
        return replace(was, at=now)
    if pool.variant and lacking and pool.ready < before.ready and not pool.rolling_out:
        return Losses(min(tuning.most_losses, was.count + 1) if was else 1, now)
    return (
        replace(was, lasting=False) if was and now - was.at < tuning.loss_memory_seconds else None
    )
