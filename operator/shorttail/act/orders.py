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

    @classmethod
    def of(cls, spec: AIDeploymentSpec, plan: Plan) -> "Orders":
        return cls(
            replicas={each.pool.name: each.replicas for each in plan.all_pools},
            eligible=frozenset(each.pool.name for each in plan.all_pools if each.eligible),
            splits=plan.splits,
            easy_percent=_easy_percent(spec, plan),
            hedge_pools=_hedge_pools(spec, plan),
        )


def _hedge_pools(spec: AIDeploymentSpec, plan: Plan) -> list[str] | None:
    if not (spec.front_door and spec.front_door.hedging):
        return None
    return [
        p.pool.name
        for p in plan.primary.pools
        if p.eligible and p.pool.ready and not p.health.breached
    ]


def _easy_percent(spec: AIDeploymentSpec, plan: Plan) -> int | None:
    """What is left of the fallback's cap for easy requests. None of it, if it is in trouble."""
    if not (spec.front_door and spec.front_door.easy and spec.any_fallback and plan.fallback):
        return None
    if plan.fallback.group.withheld or any(p.health.breached for p in plan.fallback.pools):
        return 0
    return max(
        0, int(spec.any_fallback.max_traffic_percent) - plan.state.overflow_weights[FALLBACK_TARGET]
    )
