"""What the pools of a GPUBudget's member claim, and what they order of what they are granted."""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace

from shorttail.api.conditions import Reason
from shorttail.decide.assess.assessment import Assessment, PoolAssessment
from shorttail.decide.gpus.allotment import Allotment, GpuClaim
from shorttail.decide.inputs import Pool, Role, Snapshot, eligible, preferred
from shorttail.decide.replicas.allocate import Allocation
from shorttail.decide.replicas.claims import PoolClaims, claim
from shorttail.decide.replicas.placement import Placement, place
from shorttail.decide.replicas.sizing import Sizing
from shorttail.decide.replicas.spreading import room_in
from shorttail.decide.state import GpuShare
from shorttail.decide.traffic.weights import Routing


def within_gpu_budgets(
    snapshot: Snapshot, routing: Routing, own: dict[str, Allocation], now: float
) -> dict[str, Allocation]:
    """`own` is what the pools would order if every GPU were theirs to take."""
    group, allocations = routing.supply.placement.group, dict(own)
    members = [(each, a) for each in group.pools.values() if (a := each.pool.allotment)]
    if not members:
        return own
    acting = snapshot.primary.policy.acting and not snapshot.blocked
    most = _with_room_for_spare(group, {name: each.replicas for name, each in own.items()})
    for each, allotment in members:
        name = each.pool.name
        if acting and not each.pool.contested:
            asked = _claim(each, allotment, routing, own[name], now)
            asked = replace(asked, most=max(asked.wanted, most[name]))
            asked = replace(asked, replicas=_order(each.pool, allotment, asked, own[name].replicas))
            allocations[name] = replace(own[name], replicas=asked.replicas, gpu_claim=asked)
        else:
            allocations[name] = replace(own[name], gpu_claim=_hands_off(each, allotment))
    return allocations


def share_of(group: Assessment, each: PoolAssessment, asked: GpuClaim | None) -> GpuShare | None:
    """What the next decision must know, also after a restart."""
    pool, was = each.pool, each.before.gpu_share
    if not (asked and pool.allotment):
        return None
    answer = pool.allotment.answer
    entitled = answer.entitled if answer else was.granted if was else pool.replicas
    # A spare replica is spare until it has really gone, as the write may fail.
    still_there = min(pool.replicas - each.own_replicas, pool.replicas - asked.wanted)
    taken = asked.replicas < min(each.own_replicas, asked.wanted) or bool(was and was.gave_way)
    return GpuShare(
        wanted=asked.wanted,
        granted=min(entitled, asked.wanted),
        spare=max(0, still_there, asked.replicas - asked.wanted if answer else 0),
        gave_way=taken and entitled < asked.wanted,
        recalled=_recalled(group, each),
    )


def _claim(
    each: PoolAssessment, allotment: Allotment, routing: Routing, own: Allocation, now: float
) -> GpuClaim:
    """A pool claims what it would have if the budget were short of nothing."""
    group, pool = routing.supply.placement.group, each.pool
    alike = [name for name, other in group.pools.items() if _shares_fate(other.pool, allotment)]
    free = routing.supply.placement.ignoring_shortage_in(*alike)
    claims = claim(group, replace(routing, supply=replace(routing.supply, placement=free)), now)
    wanted = _wanted(group, each, claims[pool.name], own)

    def baseline(sizing: Sizing) -> int:
        return place(group, sizing, alike).baseline_replicas.get(pool.name, 0)

    demand = max(baseline(free.sizing.for_present_traffic()), _recalled(group, each))
    if group.has_choice:
        demand = max(demand, claims[pool.name].cover, claims[pool.name].traffic)
    blind = group.observed.blind is not None
    untouchable = min(each.own_replicas, wanted) if blind or allotment.disputed else 0
    minimum = max(baseline(free.sizing.for_minimum()), untouchable)
    unsure = blind or group.observed.history_pending
    return GpuClaim(
        replicas=pool.replicas,
        minimum=min(wanted, minimum),
        demand=min(wanted, max(demand, minimum)),
        wanted=wanted,
        most=wanted,
        untouchable=untouchable,
        keeps_spare=unsure,
        late_rps=_no_risk if unsure else _late_rps(free, pool),
    )


def _wanted(group: Assessment, each: PoolAssessment, claims: PoolClaims, own: Allocation) -> int:
    was, figures = each.before.gpu_share, [own.replicas, _recalled(group, each)]
    if each.ration is not None:
        # `own` is within the ration.
        unrationed = max(claims.baseline, claims.cover)
        figures.append(unrationed if claims.pending is None else claims.pending)
    if was and claims.pending is None:
        # A replica that it has been promised stays claimed through a dip, like one that it has.
        limits = was.granted, each.pool.max_replicas, group.policy.max_replicas
        figures.append(min(own.recommendations[0].replicas, *limits))
    if was and _recalled(group, each):
        figures.append(was.wanted)
    return max(figures)


def _recalled(group: Assessment, each: PoolAssessment) -> int:
    """Just after a restart a pool cannot tell what it needs, so what it was granted stands."""
    blind, was = group.observed.blind, each.before.gpu_share
    waits = group.observed.history_pending or (blind and blind.reason is Reason.AWAITING_METRICS)
    return was.recalled if was and waits else 0


def _order(pool: Pool, allotment: Allotment, asked: GpuClaim, own: int) -> int:
    if allotment.answer is None:
        return pool.replicas
    takes_spare = allotment.warm_spare and own >= asked.wanted
    granted = min(allotment.answer.replicas, asked.most if takes_spare else own)
    return max(granted, asked.untouchable)


def _hands_off(each: PoolAssessment, allotment: Allotment) -> GpuClaim:
    """A pool that Shorttail may not scale keeps what it has, but for its spare replicas."""
    has, answer = each.pool.replicas, allotment.answer
    kept = has if each.pool.contested else each.own_replicas
    # An answer from before someone added replicas by hand says nothing about those.
    replicas = max(kept, min(has, answer.replicas)) if answer and has <= answer.had else has
    return GpuClaim(replicas, kept, kept, kept, has, untouchable=kept, keeps_spare=True, had=has)


def _shares_fate(pool: Pool, allotment: Allotment) -> bool:
    """Whether it would be no use to claim, in the same budget, what this pool is denied."""
    if (own := pool.allotment) is None or own.budget != allotment.budget:
        return False
    limit = own.answer and own.answer.limit
    return own.member == allotment.member or not (limit and limit.is_its_own)


def _no_risk(replicas: int) -> float:
    return 0


def _late_rps(placement: Placement, pool: Pool) -> Callable[[int], float] | None:
    """The forecast is the group's. A pool's replicas stand for its tier's, after earlier tiers."""
    observed, worth = placement.group.observed, placement.worth
    if (risk := observed.risk) is None:
        return None
    pools = eligible(observed.pools)
    earlier = sum(other.replicas * worth[other.name] for other in pools if other.rank < pool.rank)
    tier = sum(worth[other.name] for other in pools if other.rank == pool.rank)
    return lambda replicas: risk.late_rps(round(earlier + replicas * tier))


def _with_room_for_spare(group: Assessment, own: Mapping[str, int]) -> dict[str, int]:
    """Spare replicas go where traffic goes first, within the resource's own maximums."""
    pools, most = group.observed.pools, dict(own)
    hosts = [
        pool
        for pool in (preferred(pools) if group.observed.role is Role.PRIMARY else ())
        if pool.allotment and pool.in_spec and not pool.pinned
    ]
    for number, pool in enumerate(hosts):
        room = room_in(pool, pools, most, group.policy.max_replicas)
        each, part = group.pools[pool.name], max(0, math.ceil(room / (len(hosts) - number)))
        if pool.obstacle or each.diagnosis.is_fault:
            # More replicas would not start, or would not help.
            part = min(part, max(0, pool.replicas - most[pool.name]))
        most[pool.name] += part
    return most
