"""What each pool asks for, and the order in which claims are granted when not all of them fit."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from shorttail.decide.assess.assessment import Assessment, PoolAssessment
from shorttail.decide.inputs import Pool
from shorttail.decide.replicas.placement import is_steered
from shorttail.decide.replicas.sizing import replicas_for
from shorttail.decide.state import Weights
from shorttail.decide.traffic import shares
from shorttail.decide.traffic.shares import Supply
from shorttail.decide.traffic.weights import Routing
from shorttail.decide.tuning import Tuning


@dataclass(frozen=True, slots=True)
class PoolClaims:
    """Each is a total number of replicas, so a pool wants the largest and not their sum."""

    minimum: int
    traffic: int
    """For the traffic that it has now."""
    cover: int = 0
    """For the traffic that it should have once it has taken over from a pool in trouble."""
    baseline: int = 0
    """Its part of the group's size, which includes the headroom."""
    pending: int | None = None
    """During a shortage of GPUs: the replicas that run, and those that are left Pending."""
    leaving: bool = False
    """It is no longer eligible, and keeps replicas only until its traffic has gone."""
    short: bool = False
    """It would ask for more replicas if its region had the GPUs."""


@dataclass(frozen=True, slots=True)
class Claim:
    pool: Pool
    replicas: int
    guaranteed: bool = False
    """It is granted even beyond the maximum."""


def ranked(pools: Sequence[Pool], claims: Mapping[str, PoolClaims]) -> Iterator[Claim]:
    """Every claim, the strongest first. Among equals, the preferred pool comes first."""
    ordered = [(pool, claims[pool.name]) for pool in sorted(pools, key=lambda p: p.rank)]
    staying = [(pool, own) for pool, own in ordered if not own.leaving]
    leaving = [(pool, own) for pool, own in ordered if own.leaving]
    yield from (Claim(pool, own.minimum, guaranteed=True) for pool, own in ordered)
    # A pool that is taking over gets its next replica before the other keeps all of its own. At
    # the maximum, replicas then change places one at a time instead of never.
    for pool, own in staying:
        taking_over = max(own.cover, own.baseline if leaving or pool.variant else 0)
        yield Claim(pool, min(taking_over, pool.ready + 1))
    yield from (Claim(pool, own.traffic) for pool, own in ordered)
    yield from (Claim(pool, own.cover) for pool, own in staying)
    yield from (Claim(pool, own.baseline) for pool, own in staying)
    yield from (Claim(pool, min(own.pending or 0, pool.scheduled + 1)) for pool, own in staying)
    yield from (Claim(pool, own.pending or 0) for pool, own in staying)
    if not any(pool.serving for pool, _ in staying):
        # Even at a maximum of one, the old replica serves until the new one can.
        yield from (Claim(pool, min(1, own.traffic), guaranteed=True) for pool, own in leaving)


def claim(group: Assessment, routing: Routing, now: float) -> dict[str, PoolClaims]:
    supply, weights = routing.supply, routing.weights
    if group.observed.shares_entry:
        # Traffic follows the replicas, so they are claimed as if a route had these weights.
        weights = shares.for_now(supply)
    stuck = {
        pool.name: pool.serving
        for pool in supply.placement.eligible
        if _is_stuck(supply.tuning, group.pools[pool.name], now)
    }
    claims = _of_pools(group, supply, weights, stuck)
    for name, each in group.pools.items():
        if shortage := each.shortage:
            as_if = replace(supply, placement=supply.placement.ignoring_shortage_in(name))
            free = _of_pools(group, as_if, weights, stuck)[name]
            wanted = max(free.baseline, free.cover)
            # Pending pods stay for one lead time, in case nodes are coming. Then one is left, to
            # show when GPUs are back. A node autoscaler gets nodes only for the pods that it sees,
            # so with nowhere else to order, all that are needed stay Pending.
            waiting = each.pool.replicas if now - shortage.since < each.lead_seconds else 0
            elsewhere = _can_order_elsewhere(group, supply, claims)
            pending = min(wanted, max(shortage.fits + 1, waiting)) if elsewhere else wanted
            claims[name] = replace(claims[name], pending=pending, short=wanted > shortage.fits)
    return claims


def _can_order_elsewhere(
    group: Assessment, supply: Supply, claims: Mapping[str, PoolClaims]
) -> bool:
    free = (p for p in supply.placement.eligible if group.pools[p.name].fits is None)
    return is_steered(group) and any(
        max(claims[p.name].baseline, claims[p.name].cover) < p.max_replicas for p in free
    )


def _of_pools(
    group: Assessment, supply: Supply, weights: Weights | None, stuck: Mapping[str, int]
) -> dict[str, PoolClaims]:
    placement, pinned = supply.placement, bool(group.policy.pinned_weights)
    carried: dict[str, float] = {}
    if weights:
        carried = {name: weight / 100 for name, weight in weights.items()}
    elif supply.demand_rps and not is_steered(group):
        carried = {p.name: (p.load.arriving or 0) / supply.demand_rps for p in supply.pools}
    covered = carried
    # With no replica left anywhere there are no weights, and cover is needed most.
    if (weights or (stuck and is_steered(group) and len(group.pools) > 1)) and not pinned:
        covered = shares.after_cover(supply, stuck) if supply.needs_cover or stuck else {}

    claims = {}
    for pool in supply.pools:
        name, share = pool.name, carried.get(pool.name, 0)
        traffic = _for_traffic(supply, pool, share)
        if name not in placement.baseline_replicas:
            claims[name] = _of_leaving(
                supply, pool, traffic, can_drain=bool(weights), used=share > 0
            )
            continue
        cover_rps = covered.get(name, 0) * placement.sizing.planned_rps * pool.in_spec
        cover = replicas_for(supply.tuning, cover_rps, supply.capacity_rps[name], pool.replicas)
        cover = min(cover, stuck.get(name, cover), pool.max_replicas)
        minimum = pool.min_replicas if pool.in_spec else 0
        claims[name] = PoolClaims(minimum, traffic, cover, placement.baseline_replicas[name])
    return claims if pinned else _without_growth_of_slow_pools(claims, supply)


def _for_traffic(supply: Supply, pool: Pool, share: float) -> int:
    """Traffic that spills over only keeps replicas. The pool that should have it orders more."""
    needed = replicas_for(supply.tuning, share * supply.demand_rps, supply.capacity_rps[pool.name])
    in_use = share > 0 and bool(
        supply.demand_rps or any(supply.placement.baseline_replicas.values())
    )
    return min(pool.replicas, max(needed, int(in_use)))


def _of_leaving(
    supply: Supply, pool: Pool, traffic: int, *, can_drain: bool, used: bool
) -> PoolClaims:
    if not can_drain and (pool.managed or not used):
        # With no route to drain it, a pool leaves as its successors become ready.
        ready = sum(other.ready for other in supply.placement.eligible)
        traffic = min(
            pool.replicas, max(0, sum(supply.placement.baseline_replicas.values()) - ready)
        )
    minimum = 0 if pool.managed else min(pool.min_replicas, pool.replicas)
    return PoolClaims(minimum, traffic, leaving=True)


def _without_growth_of_slow_pools(
    claims: dict[str, PoolClaims], supply: Supply
) -> dict[str, PoolClaims]:
    """A slow pool does not grow for a share that other pools have been given replicas to serve."""
    slow = supply.needs_cover
    elsewhere = sum(max(0, c.cover - c.baseline) for name, c in claims.items() if name not in slow)
    for pool in (pool for pool in supply.placement.eligible if pool.name in slow):
        own = claims[pool.name]
        spared = min(elsewhere, max(0, own.baseline - pool.replicas))
        claims[pool.name] = replace(own, baseline=own.baseline - spared)
        elsewhere -= spared
    return claims


def _is_stuck(tuning: Tuning, each: PoolAssessment, now: float) -> bool:
    """The pool lacks replicas and, unlike during a cold start, waiting will not mend that."""
    pool = each.pool
    overdue = now - (pool.loading_since or now) > tuning.overdue_lead_times * each.lead_seconds
    failing = pool.obstacle is not None and not pool.unschedulable
    return pool.serving < max(1, pool.replicas) and bool(failing or pool.stalled or overdue)
