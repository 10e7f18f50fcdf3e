"""One decision for one resource: replicas, placement and traffic together."""

from collections.abc import Mapping

from shorttail.api.conditions import State
from shorttail.decide import (
    callers,
    capacity,
    coldstart,
    health,
    needs,
    orders,
    placement,
    sizing,
    traffic,
)
from shorttail.decide.health import Health
from shorttail.decide.memory import Cut, Learned, Memory, PoolMemory
from shorttail.decide.plan import Plan, PoolPlan
from shorttail.decide.policy import Policy
from shorttail.decide.snapshot import Pool, Snapshot
from shorttail.decide.verdict import Verdict, judge, worst


def decide(policy: Policy, snapshot: Snapshot, memory: Memory, now: float) -> Plan:
    pools = snapshot.pools

    # Judge each pool, and learn from what was seen.
    healths = {pool.name: health.assess(policy, pool) for pool in pools}
    cuts = _cuts(policy, pools, healths, memory, now)
    learned = _learn(policy, pools, healths, memory, now)
    cold_starts = coldstart.record(memory.cold_starts, pools)

    # Size the whole, and place it as if all were well.
    demand, per_replica = sizing.demand(snapshot, memory), capacity.figure(policy, learned)
    lead_seconds = coldstart.lead_seconds(cold_starts, policy.load_window_seconds)
    window = policy.schedule.due(now, lead_seconds)
    size = sizing.size(policy, snapshot, memory.for_load, demand, per_replica, window)
    steered = needs.steered(policy, pools)
    for_load = size.for_load if steered else 0
    local = callers.estimate(policy, pools, memory, now)
    asking = callers.asking(pools, local) if any(local.values()) else {}
    home = placement.spread(size.floor, for_load, size.maximum, placement.eligible(pools), asking)

    # Share the traffic among what is ready now.
    limits = {name: cut.limit for name, cut in cuts.items() if cut.limit < 1}
    slow = {name for name in limits if not cuts[name].overloaded}
    supply = traffic.Supply(
        pools, home, limits, slow, demand, per_replica or _assumed(demand, pools), asking
    )
    usual = traffic.usual(supply) if policy.routed else {}
    weights = _weights(policy, supply, usual, cuts, local, memory, now)

    # Order what each pool needs.
    ahead = snapshot.outlook.rate if snapshot.outlook else demand / sizing.TARGET_UTILISATION
    covered = {name: limits[name] for name in slow if not cuts[name].retrieval}
    needed = needs.assess(supply, weights, steered, demand, max(demand, ahead), covered)
    placed = orders.place(policy, snapshot, needed, memory, now)

    plans = []
    for pool in pools:
        name, was, order = pool.name, memory.of(pool.name), placed[pool.name]
        weight = weights[name] if weights else None
        after = PoolMemory(
            ordered=order.replicas,
            weight=was.weight if weight is None and policy.routed else weight,
            cut=cuts.get(name),
            callers=local.get(name, 0.0),
            needed=order.needed,
            failing=healths[name].failing,
            ready=pool.ready,
            ready_since=was.steady_since(pool.ready, now),
        )
        plans.append(
            PoolPlan(
                pool=pool,
                health=healths[name],
                eligible=name in home,
                replicas=order.replicas,
                target=order.target,
                next_release=order.next_release,
                reason=needs.reason(needed[name], order, size, steered),
                weight=weight,
                usual_weight=usual.get(name, 0),
                before=was,
                after=after,
            )
        )
    verdicts = _whole_verdicts(policy, snapshot)
    stalled = any(pool.stalled for pool in pools)
    moved = any(
        (p.after.weight, p.after.callers) != (p.before.weight, p.before.callers) for p in plans
    )
    return Plan(
        pools=tuple(plans),
        splits=callers.split(policy, supply, local, weights) if weights else None,
        verdicts=verdicts,
        state=State.STALLED if stalled else worst(verdict.state for verdict in verdicts),
        capacity=per_replica,
        outlook=snapshot.outlook,
        history_pending=snapshot.history_pending,
        sizing=size,
        lead_seconds=lead_seconds,
        memory=Memory(
            pools={plan.pool.name: plan.after for plan in plans},
            demand=demand,
            for_load=size.for_load,
            learned=learned,
            cold_starts=cold_starts,
            weights_since=now if moved else memory.weights_since,
            decided_at=now,
        ),
    )


def _cuts(
    policy: Policy,
    pools: tuple[Pool, ...],
    healths: Mapping[str, Health],
    memory: Memory,
    now: float,
) -> dict[str, Cut]:
    cuts = {}
    for pool in pools if policy.routed and len(pools) > 1 else ():
        was = memory.of(pool.name)
        if was.weight or was.cut:
            overloaded = capacity.load_explains(policy, memory.learned, pool)
            share = (was.weight or 0) / 100
            cut = health.with_more_replicas(was.cut, was.ready, pool.ready, now)
            if cut := health.next_cut(policy, cut, healths[pool.name], share, overloaded, now):
                cuts[pool.name] = cut
    return cuts


def _learn(
    policy: Policy,
    pools: tuple[Pool, ...],
    healths: Mapping[str, Health],
    memory: Memory,
    now: float,
) -> Learned:
    if policy.capacity is not None:
        return memory.learned
    learned = memory.learned
    if learned.workload != policy.workload:
        learned = Learned(policy.workload)
    step = min(now - (memory.decided_at or now), policy.load_window_seconds)
    learned = capacity.weigh_requests(policy, learned, pools, step)
    for pool in pools:
        was, state = memory.of(pool.name), healths[pool.name]
        steady_for = now - was.steady_since(pool.ready, now)
        answered = pool.ready == pool.replicas and steady_for >= policy.window_seconds
        if steady_for >= policy.load_window_seconds and not state.slow_retrieval:
            new_breach = state.failing and (answered or not was.failing)
            learned = capacity.learn(policy, learned, pool, state, new_breach, step)
    return learned


def _assumed(demand: float, pools: tuple[Pool, ...]) -> float:
    """Before anything is learned, take the preferred pools to have room for what there is."""
    preferred = placement.preferred(pools)
    return capacity.STRETCH * demand / max(1, sum(pool.ready for pool in preferred)) or 1.0


def _weights(
    policy: Policy,
    supply: traffic.Supply,
    usual: traffic.Weights,
    cuts: Mapping[str, Cut],
    local: traffic.Shares,
    memory: Memory,
    now: float,
) -> traffic.Weights | None:
    if not policy.routed or not (new := traffic.actual(supply)):
        return None
    old = {pool.name: memory.of(pool.name).weight or 0 for pool in supply.pools}
    revised = any(share != memory.of(name).callers for name, share in local.items())
    if revised or any(cut.since == now for cut in cuts.values()):
        return new
    settled = now - memory.weights_since >= policy.load_window_seconds
    return traffic.steady(supply, old, new, settled, at_home=new == usual)


def _whole_verdicts(policy: Policy, snapshot: Snapshot) -> tuple[Verdict, ...]:
    counted = [pool.requests for pool in snapshot.pools if pool.requests is not None]
    requests = sum(counted) if counted else None
    return tuple(
        judge(goal, evidence, requests)
        for goal, evidence in zip(policy.goals, snapshot.evidence, strict=True)
    )
