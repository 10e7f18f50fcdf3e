"""Joins replacements and trials to the rest of a decision.

Either can change a pool's replicas by one for a while. Sizing never sees that replica, or it would
keep it as a surplus, or take it for a shortage of GPUs.
"""

from collections.abc import Sequence
from dataclasses import replace

from shorttail.decide.inputs import Pool, Snapshot
from shorttail.decide.plan import GroupPlan
from shorttail.decide.remedies import replacement, trial
from shorttail.decide.remedies.state import PoolRemedy, Remedies
from shorttail.decide.state import State


def without_extra_replicas(snapshot: Snapshot, state: State) -> Snapshot:
    def as_sized(pool: Pool) -> Pool:
        extra = state.remedies.extra_replicas(pool.name)
        refused = max(0, pool.unschedulable - max(0, extra))
        return replace(
            pool,
            replicas=max(0, pool.replicas - extra),
            unschedulable=refused,
            obstacle=None if pool.unschedulable and not refused else pool.obstacle,
            no_spare_gpu=pool.unschedulable > 0,
        )

    if not any(state.remedies.extra_replicas(pool.name) for pool in snapshot.all_pools):
        return snapshot
    groups = (replace(group, pools=tuple(map(as_sized, group.pools))) for group in snapshot.groups)
    return replace(snapshot, groups=tuple(groups))


def remedy(
    snapshot: Snapshot, plans: Sequence[GroupPlan], before: Remedies, now: float
) -> Remedies:
    acting = snapshot.primary.policy.acting and not snapshot.blocked
    pools = {
        each.pool.name: found
        for group in plans
        for each in group.pools
        if (found := replacement.advance(group, each, before.of(each.pool.name), acting, now))
        != PoolRemedy()
    }
    tried = trial.advance(snapshot.candidate, plans[0], before.trial, acting, now)
    return Remedies(pools, tried)
