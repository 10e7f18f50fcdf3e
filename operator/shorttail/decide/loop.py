"""The whole policy for one resource, in the order in which it happens."""

from shorttail.decide.assemble import Decided, plan_of
from shorttail.decide.assess.assessment import assess
from shorttail.decide.assess.demand import measure_demand
from shorttail.decide.assess.health import with_earlier_stalls
from shorttail.decide.gpus.claims import within_gpu_budgets
from shorttail.decide.inputs import Snapshot
from shorttail.decide.plan import Plan
from shorttail.decide.remedies.remedy import remedy, without_extra_replicas
from shorttail.decide.replicas.allocate import allocate
from shorttail.decide.replicas.claims import claim
from shorttail.decide.replicas.placement import place
from shorttail.decide.replicas.sizing import size
from shorttail.decide.state import State
from shorttail.decide.traffic.breaker import update_breakers
from shorttail.decide.traffic.overflow import fallback_demand_rps, overflow_targets
from shorttail.decide.traffic.weights import route


def decide(snapshot: Snapshot, state: State, now: float) -> Plan:
    # Assess: measure demand, give each pool a diagnosis, and learn capacity and cold starts.
    snapshot = with_earlier_stalls(without_extra_replicas(snapshot, state), state)
    demand = measure_demand(snapshot, state, now)
    groups = assess(snapshot, state, demand.rps, now)

    # Limit the pools that are at fault, and find out how much the peers and the fallback can take.
    breakers = update_breakers(groups, snapshot.peers, state, now)
    targets = overflow_targets(groups, snapshot.peers, breakers, demand.rps, state, now)

    decided: list[Decided] = []
    rps = demand.rps
    for group in groups:
        if decided:
            # The fallback's demand is what the primary sends it, and it has nowhere to overflow to.
            rps, targets = fallback_demand_rps(decided[0].plan, group, state, now), []
        # Size: how many replicas the group needs, and in which pools if all were well.
        placement = place(group, size(group, rps, breakers, now))
        # Route: share the traffic among the replicas that are ready now.
        routing = route(group, placement, rps, breakers, targets, state, now)
        # Claim: each pool asks for replicas for its traffic, and to cover for a pool in trouble.
        claims = claim(group, routing, now)
        # Allocate: grant the strongest claims within the maximum, and then within any GPUBudget.
        allocations = within_gpu_budgets(snapshot, routing, allocate(group, claims, now), now)
        decided.append(Decided.of(group, routing, claims, allocations, breakers, state, now))

    # Remedy: replace a bad pod, and try a new revision on one pod, if the spec asks for that.
    remedies = remedy(snapshot, [each.plan for each in decided], state.remedies, now)
    return plan_of(snapshot, decided, demand, breakers, remedies, state, now)
