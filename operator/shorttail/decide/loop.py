"""One decision for one resource: replicas, placement and traffic together."""

from dataclasses import replace

from shorttail.api.conditions import State
from shorttail.decide import capacity, outlets, placement, splits, stalls, tier
from shorttail.decide.demand import Demand, measure
from shorttail.decide.memory import Memory
from shorttail.decide.plan import Plan
from shorttail.decide.policy import Policy
from shorttail.decide.review import Review, review
from shorttail.decide.snapshot import Snapshot
from shorttail.decide.traffic import FALLBACK


def decide(policy: Policy, snapshot: Snapshot, memory: Memory, now: float) -> Plan:
    snapshot = stalls.carried_over(snapshot, memory)
    primary = review(policy, snapshot.pools, snapshot, memory, now)
    measured = measure(policy, snapshot, memory, now)
    demand = measured.rate
    memory = replace(memory, peer_cuts=outlets.peer_cuts(policy, snapshot.peers, memory, now))
    peers = outlets.of_peers(policy, snapshot.peers, demand, memory, now)
    if policy.fallback is None or (pools := snapshot.fallback) is None:
        return tier.plan(policy, snapshot, primary, measured, peers, memory, now).finished({})

    # To the primary, the fallback is one more outlet.
    remembered = memory.fallback or Memory()
    small = review(
        policy.fallback,
        pools.pools,
        snapshot,
        remembered,
        now,
        at_least=_as_fast(policy.fallback, remembered, primary),
    )
    each = small.capacity or capacity.assumed(demand, placement.preferred(snapshot.pools))
    outlet = outlets.of_fallback(policy, pools, small, each, demand, memory, now)
    draft = tier.plan(policy, snapshot, primary, measured, [*peers, outlet], memory, now)

    # It is then a tier like the primary, whose demand is what it is sent.
    weight = draft.plan.memory.outlets.get(FALLBACK, 0)
    share = max(weight / 100, _worth_ordering(policy, draft.plan, small))
    sent = share * demand + outlets.chosen_rate(policy, pools, demand, memory, now)
    below = tier.plan(
        policy.fallback, pools, replace(small, capacity=each), Demand(sent), [], remembered, now
    )
    weights = {} if pools.withheld else below.weights or {}
    shares = splits.spelled_out({FALLBACK: weight}, weights)
    plan = draft.finished(weights)
    return replace(
        plan,
        state=State.STALLED if below.plan.state is State.STALLED else plan.state,
        fallback=replace(
            below.plan,
            pools=tuple(
                replace(p, weight=shares.get(p.pool.name, 0), usual_weight=0)
                for p in below.plan.pools
            ),
        ),
        memory=replace(
            plan.memory,
            fallback=below.plan.memory,
            fallback_since=(memory.fallback_since or now) if weight else None,
        ),
    )


def _as_fast(policy: Policy, remembered: Memory, primary: Review) -> float:
    """Until it has met a limit of its own, a smaller model is taken to be no slower."""
    return 0 if policy.capacity or remembered.learned.safe else primary.capacity or 0


def _worth_ordering(policy: Policy, plan: Plan, small: Review) -> float:
    """The share to size the fallback for, unless primary replicas would be ready as soon."""
    loading = any(p.replicas - p.pool.unschedulable > p.pool.ready for p in plan.pools)
    if not plan.overflow or (loading and small.lead_seconds >= 0.75 * plan.lead_seconds):
        return 0.0
    return min(
        policy.max_fallback_share, plan.overflow + plan.memory.outlets.get(FALLBACK, 0) / 100
    )
