"""Replicas and weights for the pools of one model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from shorttail.api.conditions import Reason, State
from shorttail.decide import (
    callers,
    capacity,
    needs,
    orders,
    outlets,
    placement,
    probes,
    shortage,
    sizing,
    splits,
    traffic,
)
from shorttail.decide.demand import Demand
from shorttail.decide.health import slow_pools
from shorttail.decide.memory import Memory, PoolMemory, Shortage
from shorttail.decide.orders import Need
from shorttail.decide.plan import Plan, PoolPlan
from shorttail.decide.policy import Policy
from shorttail.decide.review import Review
from shorttail.decide.snapshot import Snapshot
from shorttail.decide.traffic import FALLBACK, Outlet, Shares, Supply, Weights
from shorttail.decide.verdict import Verdict, judge, worst


@dataclass(frozen=True, slots=True)
class Draft:
    """A plan whose route still waits for the fallback's own weights."""

    plan: Plan
    policy: Policy
    supply: Supply
    callers: Shares
    weights: Weights | None

    def finished(self, small: Weights) -> Plan:
        if not self.weights:
            return self.plan
        default, by_region = callers.split(self.policy, self.supply, self.callers, self.weights)
        serving = {pool.name: pool.serving for pool in self.supply.pools}
        peers = [outlet.name for outlet in self.supply.outlets]
        return replace(self.plan, splits=splits.of(default, by_region, serving, small, peers))


def plan(
    policy: Policy,
    snapshot: Snapshot,
    seen: Review,
    measured: Demand,
    beyond: Sequence[Outlet],
    memory: Memory,
    now: float,
) -> Draft:
    pools, cuts, demand = snapshot.pools, seen.cuts, measured.rate

    # Size the whole.
    size = sizing.size(policy, snapshot, seen, memory.for_load or 0, demand, now)
    steered = needs.steered(policy, pools)
    local = callers.estimate(policy, pools, memory, now)
    asking = callers.asking(pools, local) if any(local.values()) else {}

    # Place it where GPUs can be had, and share the traffic among what is ready now.
    limits = {name: cut.limit for name, cut in cuts.items() if cut.limit < 1}
    lagging, searching = slow_pools(cuts, seen.healths, [p.name for p in placement.eligible(pools)])
    slow = lagging | searching
    each = seen.capacity or capacity.assumed(demand, placement.preferred(pools))

    def supply_despite(shortages: Mapping[str, Shortage]) -> Supply:
        possible = shortage.within(pools, shortages)
        for_load, eligible = size.for_load * steered, placement.eligible(possible)
        home = placement.spread(size.floor, for_load, size.maximum, eligible, asking)
        return Supply(possible, home, limits, slow, demand, each, asking, beyond, searching)

    shortages = shortage.find(pools, memory, now)
    supply = supply_despite(shortages)
    usual = traffic.usual(supply_despite({}) if shortages else supply) if policy.routed else {}
    weights = _weights(policy, supply, usual, seen, local, memory, now)

    # Order what each pool needs.
    covered = {name: limits[name] for name in lagging}
    stuck = {
        p.name: p.serving for p in supply.eligible if needs.is_stuck(p, seen.lead_seconds, now)
    }

    def needs_of(given: Supply) -> dict[str, Need]:
        planned, pinned = size.planned_rate, bool(policy.pinned_weights)
        return needs.assess(given, weights, steered, demand, planned, covered, stuck, pinned)

    needed = needs_of(supply)
    lasting: dict[str, Shortage] = {}
    for pool in (pool for pool in pools if pool.name in shortages):
        others = {name: short for name, short in shortages.items() if name != pool.name}
        need, short = needs_of(supply_despite(others))[pool.name], shortages[pool.name]
        wanted = max(need.home, need.covering)
        pending = shortage.still_ordered(pool, short, wanted, seen.lead_seconds, now)
        needed[pool.name] = replace(needed[pool.name], pending=pending)
        lasting |= {pool.name: short} if wanted > short.fits else {}
    placed = orders.place(policy, snapshot, needed, memory, now)

    away = {o.name: weights[o.name] if weights else memory.outlets.get(o.name, 0) for o in beyond}
    plans = []
    for pool in pools:
        name, was, order = pool.name, memory.of(pool.name), placed[pool.name]
        weight, health = weights[name] if weights else None, seen.healths[name]
        after = PoolMemory(
            ordered=order.replicas,
            weight=was.weight if weight is None and policy.routed else weight,
            cut=cuts.get(name),
            callers=local.get(name, 0.0),
            shortage=lasting.get(name),
            needed=order.needed,
            failing=health.failing,
            stalled=pool.stalled,
            swamped_at=seen.swamped.get(name),
            ready=pool.ready,
            ready_since=was.steady_since(pool.ready, now),
        )
        in_trouble = name in limits or name not in supply.home or health.failures_unexplained
        plans.append(
            PoolPlan(
                pool=pool,
                health=health,
                eligible=name in supply.home,
                replicas=order.replicas,
                target=order.target,
                next_release=order.next_release,
                reason=Reason.PINNED
                if pool.pinned
                else needs.reason(needed[name], order, size, steered),
                weight=weight,
                usual_weight=usual.get(name, 0),
                spare=outlets.spare(pool, seen.capacity, in_trouble, away),
                before=was,
                after=after,
            )
        )
    moved = away != memory.outlets or any(
        (p.after.weight, p.after.callers) != (p.before.weight, p.before.callers) for p in plans
    )
    verdicts = _whole_verdicts(policy, snapshot)
    made = Plan(
        pools=tuple(plans),
        splits=None,
        verdicts=verdicts,
        state=State.STALLED if any(p.stalled for p in pools) else worst(v.state for v in verdicts),
        capacity=seen.capacity,
        forecast=snapshot.forecast,
        history_pending=snapshot.history_pending,
        sizing=size,
        lead_seconds=seen.lead_seconds,
        memory=Memory(
            pools={plan.pool.name: plan.after for plan in plans},
            demand=demand,
            burst_at=measured.burst_at,
            for_load=size.for_load,
            learned=seen.learned,
            cold_starts=seen.cold_starts,
            weights_since=now if moved else memory.weights_since,
            decided_at=now,
            outlets=away,
            peer_cuts=memory.peer_cuts,
            away=outlets.remember(policy, memory, away, now) if away else (),
        ),
        overflow=max(0.0, supply.overflow(slack=False) - away.get(FALLBACK, 0) / 100)
        if weights
        else 0.0,
        outlets_before=memory.outlets,
        peers=snapshot.peers,
        withheld=snapshot.withheld,
    )
    return Draft(made, policy, supply, local, weights)


def _weights(
    policy: Policy,
    supply: Supply,
    usual: Weights,
    seen: Review,
    local: Shares,
    memory: Memory,
    now: float,
) -> Weights | None:
    if not policy.routed:
        return None
    if not (new := traffic.actual(supply)):
        waking = placement.preferred(supply.pools)[:1] if policy.holds else []
        names = [each.name for each in supply.pools] + [each.name for each in supply.outlets]
        return dict.fromkeys(names, 0) | {waking[0].name: 100} if waking else None
    able = {p.name for p in supply.pools if p.ready} | {
        o.name for o in supply.outlets if o.reachable
    }
    pinned = {name: policy.pinned_weights.get(name, 0) * (name in able) for name in new}
    if any(pinned.values()):
        return traffic.in_proportion(pinned)
    revised = any(share != memory.of(name).callers for name, share in local.items())
    if not (revised or any(cut.since == now for cut in seen.cuts.values())):
        old = {name: memory.outlets.get(name) or memory.of(name).weight or 0 for name in new}
        windows = (now - memory.weights_since) / policy.load_window_seconds
        at_home = all(weight == usual.get(name, 0) for name, weight in new.items())
        new = traffic.steady(supply, old, new, windows, at_home)
    return probes.added(new, supply, seen.healths)


def _whole_verdicts(policy: Policy, snapshot: Snapshot) -> tuple[Verdict, ...]:
    counted = [pool.requests for pool in snapshot.all_pools if pool.requests is not None]
    requests = sum(counted) if counted else None
    return tuple(
        judge(goal, evidence, requests)
        for goal, evidence in zip(policy.goals, snapshot.evidence, strict=True)
    )
