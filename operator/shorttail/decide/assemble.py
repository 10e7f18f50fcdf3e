"""Collects the results of the steps into a `Plan` and the next `State`."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from shorttail.api.conditions import Reason, SlaState
from shorttail.decide.assess.assessment import Assessment, PoolAssessment
from shorttail.decide.assess.demand import Demand
from shorttail.decide.assess.verdict import Verdict, judge, worst
from shorttail.decide.gpus.claims import share_of
from shorttail.decide.inputs import Snapshot
from shorttail.decide.plan import GroupPlan, Plan, PoolPlan
from shorttail.decide.remedies.state import Remedies
from shorttail.decide.replicas.allocate import Allocation
from shorttail.decide.replicas.claims import PoolClaims
from shorttail.decide.replicas.placement import Placement, is_steered
from shorttail.decide.state import FALLBACK_TARGET, Breaker, GroupState, PoolState, State, Weights
from shorttail.decide.traffic import overflow, splits
from shorttail.decide.traffic.breaker import Breakers
from shorttail.decide.traffic.reasons import why_shifted
from shorttail.decide.traffic.weights import Routing


@dataclass(frozen=True, slots=True)
class Decided:
    """One group's plan, and the routing that the rules of the route are then made from."""

    plan: GroupPlan
    routing: Routing

    @classmethod
    def of(
        cls,
        group: Assessment,
        routing: Routing,
        claims: Mapping[str, PoolClaims],
        allocations: Mapping[str, Allocation],
        breakers: Breakers,
        state: State,
        now: float,
    ) -> "Decided":
        supply, weights = routing.supply, routing.weights
        sent = {t.name: (weights or state.overflow_weights).get(t.name, 0) for t in supply.targets}
        pools = tuple(
            _pool_plan(each, routing, claims[n], allocations[n], breakers.get(n), sent, now)
            for n, each in group.pools.items()
        )
        moved = bool(sent) and sent != state.overflow_weights
        moved |= any(
            (p.after.weight, p.after.callers) != (p.before.weight, p.before.callers) for p in pools
        )
        sizing, first = supply.placement.sizing, next(iter(group.variants.values()))
        after = GroupState(
            pools={plan.pool.name: plan.after for plan in pools},
            load_replicas=sizing.for_load,
            learned=group.variants.get(None, first).learned,
            cold_starts=group.variants.get(None, first).cold_starts,
            variants={name: each for name, each in group.variants.items() if name},
            weights_since=now if moved else group.before.weights_since,
            decided_at=now,
        )
        excess = supply.excess(slack=False) - sent.get(FALLBACK_TARGET, 0) / 100 if weights else 0
        totals = group.observed, pools, sizing, supply.placement.wanted_replicas, group.has_choice
        plan = GroupPlan(
            *totals, group.capacity_rps, group.lead_seconds, sent, max(0.0, excess), after
        )
        return cls(plan, routing)


def plan_of(
    snapshot: Snapshot,
    decided: Sequence[Decided],
    demand: Demand,
    breakers: Breakers,
    remedies: Remedies,
    before: State,
    now: float,
) -> Plan:
    primary, routing = decided[0].plan, decided[0].routing
    groups, sent, fallback_weights = [primary], primary.overflow_weights, Weights()
    for fallback in decided[1:]:
        fallback_weights = {} if fallback.plan.group.withheld else fallback.routing.weights or {}
        groups.append(
            _of_all_traffic(fallback.plan, splits.with_fallback_pools(sent, fallback_weights))
        )
    verdicts = _whole_verdicts(snapshot)
    stalled = any(pool.stalled for pool in snapshot.all_pools)
    return Plan(
        groups=tuple(groups),
        splits=splits.for_rules(routing.supply, routing.weights, fallback_weights)
        if routing.weights
        else None,
        shift=why_shifted(primary, before),
        verdicts=verdicts,
        sla_state=SlaState.STALLED if stalled else worst(verdict.state for verdict in verdicts),
        peers=snapshot.peers,
        state=State(
            groups={plan.group.role: plan.state for plan in groups},
            demand_rps=demand.rps,
            burst_at=demand.burst_at,
            overflow_weights=sent,
            overflow_history=overflow.history_with(primary.group.policy, before, sent, now),
            peer_breakers={name: breakers[name] for name in sent if name in breakers},
            fallback_since=(before.fallback_since or now)
            if _uses_fallback(snapshot, sent)
            else None,
            remedies=remedies,
        ),
    )


def _uses_fallback(snapshot: Snapshot, weights: Mapping[str, int]) -> bool:
    """By the route's weights, or by a queue's overflow."""
    overflows = any(pool.load.overflowed for pool in snapshot.primary.pools)
    has_requests = snapshot.fallback is not None and snapshot.fallback.arriving > 0
    return bool(weights.get(FALLBACK_TARGET)) or (overflows and has_requests)


def _pool_plan(
    each: PoolAssessment,
    routing: Routing,
    claims: PoolClaims,
    allocation: Allocation,
    breaker: Breaker | None,
    overflow_weights: Weights,
    now: float,
) -> PoolPlan:
    pool, was, placement = each.pool, each.before, routing.supply.placement
    group, weight = placement.group, routing.weights[pool.name] if routing.weights else None
    capacity_rps = group.capacity_rps and each.capacity_rps
    offer_rps = overflow.offer_rps(group.policy.tuning, pool, capacity_rps, overflow_weights)
    in_trouble = pool.name in routing.supply.limits or each.health.failures_unexplained
    kept_weight = was.weight if weight is None and group.policy.routed else weight
    return PoolPlan(
        pool=pool,
        health=each.health,
        diagnosis=each.diagnosis,
        capacity_rps=capacity_rps,
        lead_seconds=each.lead_seconds,
        eligible=not claims.leaving,
        replicas=allocation.replicas,
        target=allocation.target,
        next_release=allocation.next_release,
        reason=_reason(each, claims, allocation, placement),
        weight=weight,
        usual_weight=routing.usual.get(pool.name, 0),
        offer_rps=-math.inf if in_trouble or claims.leaving else offer_rps,
        gpu_claim=allocation.gpu_claim,
        before=was,
        after=_pool_state(group, each, claims, allocation, breaker, kept_weight, now),
    )


def _pool_state(
    group: Assessment,
    each: PoolAssessment,
    claims: PoolClaims,
    allocation: Allocation,
    breaker: Breaker | None,
    weight: int | None,
    now: float,
) -> PoolState:
    pool, was = each.pool, each.before
    return PoolState(
        ordered=allocation.replicas,
        weight=weight,
        breaker=breaker,
        callers=each.callers,
        shortage=each.shortage if claims.short else None,
        losses=each.losses,
        gpu_share=share_of(group, each, allocation.gpu_claim),
        recommendations=allocation.recommendations,
        breached=each.health.breached,
        stalled=pool.stalled,
        bad_pods=each.bad_pods,
        revision=each.revision,
        overload=each.overload,
        fault_at=now if each.diagnosis.is_fault else was.fault_at,
        ready=pool.ready,
        ready_since=was.steady_since(pool.ready, now),
    )


def _reason(
    each: PoolAssessment, claims: PoolClaims, allocation: Allocation, placement: Placement
) -> Reason:
    replicas, asked = allocation.replicas, allocation.gpu_claim
    if asked and asked.replicas == replicas:
        if replicas < min(asked.wanted, each.own_replicas):
            return Reason.GAVE_WAY
        if replicas > asked.wanted or replicas == each.own_replicas < each.pool.replicas:
            return Reason.SPARE
    if each.pool.pinned:
        return Reason.PINNED
    if claims.leaving:
        return Reason.LEAVING_REGION
    if replicas > max(claims.baseline, claims.cover, claims.pending or 0):
        return Reason.HOLDING
    if replicas > max(claims.baseline, claims.pending or 0):
        return Reason.TAKING_OVER if is_steered(placement.group) else Reason.DEMAND
    return Reason.MINIMUM if replicas == claims.minimum else placement.sizing.reason


def _of_all_traffic(fallback: GroupPlan, weights: Weights) -> GroupPlan:
    """The fallback's weights are shares of its own traffic, and a plan shows shares of all."""
    pools = (replace(p, weight=weights.get(p.pool.name, 0), usual_weight=0) for p in fallback.pools)
    return replace(fallback, pools=tuple(pools))


def _whole_verdicts(snapshot: Snapshot) -> tuple[Verdict, ...]:
    policy = snapshot.primary.policy
    counted = [pool.requests for pool in snapshot.all_pools if pool.requests is not None]
    return tuple(
        judge(policy.tuning, objective, evidence, sum(counted) if counted else None)
        for objective, evidence in zip(policy.objectives, snapshot.evidence, strict=True)
    )
