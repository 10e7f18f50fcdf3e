"""One decision for one resource: replicas, placement and traffic together."""

from collections.abc import Mapping
from dataclasses import replace

from shorttail.api.conditions import Reason, State
from shorttail.decide import capacity, coldstart, health, orders, placement, sizing, traffic
from shorttail.decide.memory import Learned, Memory, PoolMemory
from shorttail.decide.plan import Plan, PoolPlan
from shorttail.decide.policy import Policy
from shorttail.decide.snapshot import Pool, Snapshot
from shorttail.decide.verdict import Verdict, judge, worst

UNLEARNED_STRETCH = 1.5
"""Until a limit is known, a replica is trusted with this multiple of what it has served."""

_NEW_POOL = PoolMemory()


def decide(policy: Policy, snapshot: Snapshot, memory: Memory, now: float) -> Plan:
    pools = snapshot.pools
    before = {pool.name: memory.pools.get(pool.name, _NEW_POOL) for pool in pools}
    steady_since = {pool.name: _steady_since(pool, before[pool.name], now) for pool in pools}

    # Judge, and learn from what was seen.
    healths = {pool.name: health.assess(policy, pool) for pool in pools}
    learned = memory.learned
    if learned.workload != policy.workload:
        learned = Learned(policy.workload)
    cuts = {}
    for pool in pools:
        was = before[pool.name]
        overloaded = capacity.load_explains(policy, learned, pool)
        if policy.routed and len(pools) > 1 and (was.weight or was.cut):
            share = (was.weight or 0) / 100
            if cut := health.next_cut(policy, was.cut, healths[pool.name], share, overloaded, now):
                cuts[pool.name] = cut
        if policy.capacity is None and now - steady_since[pool.name] >= policy.load_window_seconds:
            learned = capacity.learn(policy, learned, pool, healths[pool.name])
    limits = {name: cut.limit for name, cut in cuts.items() if cut.limit < 1}
    cold_starts = coldstart.record(memory.cold_starts, pools)
    lead_seconds = coldstart.lead_seconds(cold_starts, policy.load_window_seconds)

    # Size the whole, and place it as if all were well.
    demand = sizing.demand(snapshot, memory)
    known_capacity = capacity.figure(policy, learned)
    if known_capacity:
        for_demand = sizing.replicas_for(demand, known_capacity, memory.for_demand)
        remembered: int | None = for_demand
    else:
        calm = not limits and all(_calm(pool, healths[pool.name]) for pool in pools)
        for_demand = sizing.feel_the_way(policy, snapshot, memory, demand, learned.proven, calm)
        remembered = for_demand if calm else memory.for_demand
    window = policy.schedule.due(now, lead_seconds)
    size = sizing.Sizing(policy.min_replicas, window, for_demand, policy.max_replicas)
    eligible = placement.eligible(pools)
    steered = policy.routed or len(pools) == 1
    home = placement.spread(size.total if steered else size.floor, eligible)

    # Share the traffic among what is ready now.
    per_replica = known_capacity or _trusted_rate(demand, learned, eligible)
    supply = traffic.Supply(pools, home, limits, per_replica / demand if demand else 100.0)
    usual = traffic.percentages(traffic.usual(supply)) if any(home.values()) else {}
    weights = None
    if policy.routed and (shares := traffic.actual(supply)):
        old = {name: was.weight or 0 for name, was in before.items()}
        new = traffic.percentages(shares)
        risen = any(cut.since == now for cut in cuts.values())
        settled = risen or now - memory.weights_since >= policy.load_window_seconds
        weights = traffic.steady(supply, old, new, settled, at_home=risen or new == usual)

    # Order what each pool needs: for its own share, and for what it takes from others.
    out = {pool.name for pool in eligible if _out_of_service(pool)}
    cover = traffic.intended(supply, out) if policy.routed and (limits or out) else {}
    needs = {}
    for pool in pools:
        if weights is not None:
            carried, covered = demand * weights[pool.name] / 100, demand * cover.get(pool.name, 0)
        else:
            carried = covered = 0.0 if steered else pool.load.arriving or 0.0
        needs[pool.name] = _need(pool, home, eligible, weights, carried, covered, per_replica)
    placed = orders.place(policy, pools, needs, before, snapshot.blind is not None, now)

    plans = []
    for pool in pools:
        name, was, order = pool.name, before[pool.name], placed[pool.name]
        weight = None if weights is None else weights[name]
        after = PoolMemory(
            ordered=order.replicas,
            weight=was.weight if weight is None and policy.routed else weight,
            cut=cuts.get(name),
            surplus_since=order.surplus_since,
            ready=pool.ready,
            ready_since=steady_since[name],
        )
        plans.append(
            PoolPlan(
                pool=pool,
                health=healths[name],
                eligible=name in home,
                replicas=order.replicas,
                target=order.target,
                reason=_reason(needs[name], order, size),
                weight=weight,
                usual_weight=usual.get(name, 0),
                before=was,
                after=after,
            )
        )

    verdicts = _whole_verdicts(policy, snapshot)
    stalled = any(pool.stalled for pool in pools)
    moved = any(plan.after.weight != plan.before.weight for plan in plans)
    return Plan(
        pools=tuple(plans),
        verdicts=verdicts,
        state=State.STALLED if stalled else worst(verdict.state for verdict in verdicts),
        capacity=known_capacity,
        sizing=size,
        lead_seconds=lead_seconds,
        memory=replace(
            memory,
            pools={plan.pool.name: plan.after for plan in plans},
            demand=demand,
            for_demand=remembered,
            learned=learned,
            cold_starts=cold_starts,
            weights_since=now if moved else memory.weights_since,
        ),
    )


def _steady_since(pool: Pool, was: PoolMemory, now: float) -> float:
    return was.ready_since if was.ready_since is not None and was.ready == pool.ready else now


def _calm(pool: Pool, state: health.Health) -> bool:
    loading = pool.ready < pool.replicas and not pool.obstacle
    return not (state.failing or state.suspect or pool.load.standing_queue or loading)


def _out_of_service(pool: Pool) -> bool:
    """Nothing is serving and, unlike during a cold start, waiting will not mend it."""
    return not pool.serving and bool(pool.obstacle or pool.stalled)


def _trusted_rate(demand: float, learned: Learned, eligible: list[Pool]) -> float:
    preferred: list[Pool] = next(placement.tiers(eligible), [])
    served = demand / max(1, sum(pool.replicas for pool in preferred))
    return UNLEARNED_STRETCH * max(learned.proven, served) or 1.0


def _need(
    pool: Pool,
    home: Mapping[str, int],
    eligible: list[Pool],
    weights: traffic.Weights | None,
    carried: float,
    covered: float,
    per_replica: float,
) -> orders.Need:
    # Traffic that spills over only keeps replicas. The pool that should have had it orders more.
    carrying = min(pool.replicas, sizing.replicas_for(carried, per_replica))
    if weights and weights[pool.name]:
        carrying = max(carrying, min(1, pool.replicas))
    if pool.name in home:
        covering = sizing.replicas_for(covered, per_replica)
        return orders.Need(pool.min_replicas, carrying, covering, home[pool.name])
    if weights is None and (pool.managed or not carried):
        # With no route to drain it, a pool leaves once its successors are warm.
        warm = sum(other.ready for other in eligible)
        carrying = min(pool.replicas, max(0, sum(home.values()) - warm))
    minimum = 0 if pool.managed else min(pool.min_replicas, pool.replicas)
    return orders.Need(minimum, carrying, covering=0, home=0, leaving=True)


def _reason(need: orders.Need, order: orders.Order, size: sizing.Sizing) -> Reason:
    if need.leaving:
        return Reason.LEAVING_REGION
    if order.replicas > order.target:
        return Reason.HOLDING
    if order.replicas > need.home:
        return Reason.TAKING_OVER if size.total > 0 and need.covering else Reason.HOLDING
    return Reason.MINIMUM if order.replicas == need.minimum else size.reason


def _whole_verdicts(policy: Policy, snapshot: Snapshot) -> tuple[Verdict, ...]:
    counted = [pool.requests for pool in snapshot.pools if pool.requests is not None]
    requests = sum(counted) if counted else None
    return tuple(
        judge(goal, evidence, requests)
        for goal, evidence in zip(policy.goals, snapshot.evidence, strict=True)
    )
