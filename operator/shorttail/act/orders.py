"""The part of a plan that is written to the cluster."""

from collections.abc import Mapping
from dataclasses import dataclass

from shorttail.api.aideployment import AIDeploymentSpec
from shorttail.decide.plan import Plan, Splits
from shorttail.decide.state import FALLBACK_TARGET


@dataclass(frozen=True, slots=True)
class Orders:
    replicas: Mapping[str, int]
    eligible: frozenset[str]
    """The pools that may serve. The others are on their way out."""
    splits: Splits | None
    easy_percent: int | None
    hedge_pools: list[str] | None
    surging: frozenset[str] = frozenset()
    """The pools that have a replica added, to replace a bad pod."""
    evictions: tuple[str, ...] = ()
    trial_pool: str | None = None
    """The pool that is to have a trial pod."""

    @classmethod
    def of(cls, spec: AIDeploymentSpec, plan: Plan) -> "Orders":
        remedies, trial = plan.state.remedies, plan.state.remedies.running_trial
        return cls(
            replicas={
                each.pool.name: each.replicas + remedies.extra_replicas(each.pool.name)
                for each in plan.all_pools
            },
            eligible=frozenset(each.pool.name for each in plan.all_pools if each.eligible),
            splits=plan.splits,
            easy_percent=_easy_percent(spec, plan),
            hedge_pools=_hedge_pools(spec, plan),
            surging=frozenset(
                n for n, r in remedies.pools.items() if r.current and r.current.surge
            ),
            evictions=tuple(each.evict for each in remedies.pools.values() if each.evict),
            trial_pool=trial.pool if trial and not trial.awaits_gpu else None,
        )


def _hedge_pools(spec: AIDeploymentSpec, plan: Plan) -> list[str] | None:
    """The pools to which a front door may send a hedge, or a request that overflows."""
    if not (spec.queue or (spec.front_door and spec.front_door.hedging)):
        return None
    pinned = spec.queue and plan.primary.group.policy.pinned_weights
    groups = [g for g in plan.groups if g is plan.primary or (spec.queue and not g.group.withheld)]
    return [
        p.pool.name
        for group in groups
        for p in group.pools
        if p.eligible and p.pool.ready and (p.weight or not pinned)
        # A queue knows from moment to moment whether its pool has room.
        if not p.health.breached or (spec.queue and not p.diagnosis.is_fault)
    ]


def _easy_percent(spec: AIDeploymentSpec, plan: Plan) -> int | None:
    """What is left of the fallback's cap for front doors. None of it, if it is in trouble."""
    door = spec.front_door
    if not (door and (door.easy or door.queue) and spec.any_fallback and plan.fallback):
        return None
    if spec.queue and plan.primary.group.policy.pinned_weights:
        return 0
    if plan.fallback.group.withheld or any(p.health.breached for p in plan.fallback.pools):
        return 0
    return max(
        0, int(spec.any_fallback.max_traffic_percent) - plan.state.overflow_weights[FALLBACK_TARGET]
    )
