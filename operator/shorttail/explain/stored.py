"""Maps `State` to and from status, so that a restart of the operator changes nothing."""

from collections.abc import Iterable
from dataclasses import replace

from shorttail.api.conditions import Problem, Reason
from shorttail.api.durations import spell
from shorttail.api.gpubudget import GPUShareStatus
from shorttail.api.status import (
    AIDeploymentStatus,
    CapacityStatus,
    ColdStartStatus,
    CutStatus,
    FormerPool,
    LossStatus,
    PoolStatus,
    ShortageStatus,
    VariantStatus,
)
from shorttail.api.times import moment, no_later, stamp
from shorttail.decide.inputs import Role
from shorttail.decide.plan import GroupPlan
from shorttail.decide.state import (
    FALLBACK_TARGET,
    Breaker,
    ColdStarts,
    GpuShare,
    GroupState,
    Learned,
    Losses,
    OverflowShares,
    Overload,
    Phase,
    PoolState,
    Shortage,
    State,
    VariantState,
    peer_target,
)
from shorttail.decide.tuning import DEFAULT_TUNING
from shorttail.explain import stored_remedies
from shorttail.explain.wording import rounded
from shorttail.forecast import DAY, history

_FORMER_POOLS = 32


def from_status(status: AIDeploymentStatus, now: float) -> State:
    """Timers that only delay a release are not stored. They start again, which is the safe side."""
    peers, fallback = status.peers or (), status.fallback
    own = (pool for pool in status.pools if not pool.fallback)
    primary = _group(own, 100, status.capacity, status.cold_start, now)
    load_replicas = status.replicas.for_load if status.replicas else None
    variants = {v.name: _variant(v.capacity, v.cold_start, now) for v in status.variants or ()}
    groups = {Role.PRIMARY: replace(primary, load_replicas=load_replicas, variants=variants)}
    weights = {peer_target(peer.region): peer.weight for peer in peers}
    shares = OverflowShares(0, sum(weights.values()) / 100, 0)
    if fallback:
        weights[FALLBACK_TARGET] = percent = fallback.traffic_percent
        shares = replace(shares, fallback=percent / 100)
        own = (pool for pool in status.pools if pool.fallback)
        groups[Role.FALLBACK] = _group(own, percent, fallback.capacity, fallback.cold_start, now)
    return State(
        groups=groups,
        demand_rps=status.requests_per_second or 0.0,
        overflow_weights=weights,
        overflow_history=(shares,) if weights else (),
        peer_breakers={peer_target(p.region): _breaker(p.cut, now) for p in peers if p.cut},
        fallback_since=no_later(fallback.since, now) if fallback and fallback.since else None,
        remedies=stored_remedies.remedies(status, now),
    )


def _group(
    pools: Iterable[PoolStatus],
    traffic_percent: int,
    capacity: CapacityStatus | None,
    cold_start: ColdStartStatus | None,
    now: float,
) -> GroupState:
    known = _variant(capacity, cold_start, now)
    return GroupState(
        pools={pool.name: _pool(pool, traffic_percent, now) for pool in pools},
        learned=known.learned,
        cold_starts=known.cold_starts,
        weights_since=now,
    )


def _variant(
    capacity: CapacityStatus | None, cold_start: ColdStartStatus | None, now: float
) -> VariantState:
    learned = _learned(capacity, now) if capacity and capacity.learned_for else Learned()
    return VariantState(learned, _cold_starts(cold_start, now))


def variants_status(plan: GroupPlan) -> list[VariantStatus]:
    pools = {each.pool.variant: each for each in plan.pools}
    return [
        VariantStatus(
            name=name,
            capacity=_capacity_status(
                pools[name].pool.capacity_rps, pools[name].capacity_rps, known.learned
            ),
            cold_start=_cold_start_status(pools[name].lead_seconds, known.cold_starts),
        )
        for name, known in plan.state.variants.items()
    ]


def _pool(pool: PoolStatus, group_percent: int, now: float) -> PoolState:
    """Status has a pool's share of all traffic, and `PoolState` its share of its group's."""
    weighed = pool.weight is not None and group_percent
    return PoolState(
        ordered=pool.replicas,
        weight=round((pool.weight or 0) / (group_percent / 100)) if weighed else None,
        breaker=_breaker(pool.cut, now) if pool.cut else None,
        callers=(pool.callers_percent or 0) / 100,
        shortage=_shortage(pool.shortage, now) if pool.shortage else None,
        losses=_losses(pool.losses, now) if pool.losses else None,
        gpu_share=_gpu_share(pool.gpu_budget) if pool.gpu_budget else None,
        stalled=tuple(pool.stalled_pods or ()),
        bad_pods=stored_remedies.bad_pods(pool, now),
        revision=stored_remedies.revision(pool.revision, now) if pool.revision else None,
        overload=Overload(now) if pool.over_capacity else None,
    )


def _gpu_share(share: GPUShareStatus) -> GpuShare:
    return GpuShare(share.wanted, share.granted, share.spare, bool(share.gave_way), share.granted)


def capacity_status(plan: GroupPlan) -> CapacityStatus:
    first = next(iter(plan.state.variants), None)
    given = (each.pool.capacity_rps for each in plan.pools if each.pool.variant == first)
    given_rps = next(given, None) or plan.group.policy.capacity_rps
    return _capacity_status(given_rps, plan.capacity_rps, plan.state.learned)


def _capacity_status(
    given_rps: float | None, rps: float | None, learned: Learned
) -> CapacityStatus:
    if given_rps:
        return CapacityStatus(requests_per_second=rps, source="Spec")
    limit, trusted = learned.sla_tokens_per_second, learned.trusted_tokens_per_second
    return CapacityStatus(
        requests_per_second=rps and rounded(rps),
        source="Learning" if limit is None else "Learned",
        tokens_per_request=rounded(learned.tokens_per_request, 3),
        best_tokens_per_second=rounded(learned.peak_tokens_per_second, 3),
        tokens_per_second=rounded(limit or trusted, 3),
        retest_tokens_per_second=rounded(trusted, 3) if limit and trusted > limit else None,
        learned_for=learned.workload,
        rolling_out=learned.rolling_out or None,
        learned_on=sorted(learned.pod_kinds) or None,
        running_at_limit=learned.running_at_limit and rounded(learned.running_at_limit),
        retest_at=stamp(learned.retest_at) if limit else None,
    )


def _learned(status: CapacityStatus, now: float) -> Learned:
    tokens, has_limit = status.tokens_per_second or 0.0, status.source == "Learned"
    tuning = DEFAULT_TUNING
    # An earlier release stored no time, and may have learned its limit from a fault.
    soon = now + tuning.doubted_retest_windows * tuning.DEFAULT_WINDOW_SECONDS
    retest_at = moment(status.retest_at) if status.retest_at else soon
    return Learned(
        workload=status.learned_for or "",
        tokens_per_request=status.tokens_per_request or 0.0,
        peak_tokens_per_second=status.best_tokens_per_second or 0.0,
        trusted_tokens_per_second=(status.retest_tokens_per_second or 0) if has_limit else tokens,
        sla_tokens_per_second=tokens if has_limit else None,
        running_at_limit=status.running_at_limit,
        retest_at=min(retest_at, now + tuning.retest_seconds),
        pod_kinds=frozenset(status.learned_on or ()),
        rolling_out=bool(status.rolling_out),
    )


def cold_start_status(plan: GroupPlan) -> ColdStartStatus:
    return _cold_start_status(plan.lead_seconds, plan.state.cold_starts)


def _cold_start_status(lead_seconds: float, starts: ColdStarts) -> ColdStartStatus:
    return ColdStartStatus(
        lead_time=spell(round(lead_seconds)),
        recent_seconds=[round(seconds) for seconds in starts.seconds],
        measured_until=stamp(starts.until) if starts.until else None,
    )


def _cold_starts(status: ColdStartStatus | None, now: float) -> ColdStarts:
    if not (status and status.measured_until):
        return ColdStarts()
    return ColdStarts(tuple(status.recent_seconds), no_later(status.measured_until, now))


def loss_status(losses: Losses) -> LossStatus:
    return LossStatus(count=losses.count, until=None if losses.lasting else stamp(losses.at))


def _losses(status: LossStatus, now: float) -> Losses:
    count = min(max(1, status.count), DEFAULT_TUNING.most_losses)
    return Losses(count, no_later(status.until, now) if status.until else now, not status.until)


def former_pools(previous: AIDeploymentStatus, plan: GroupPlan, now: float) -> list[FormerPool]:
    present = {each.pool.name for each in plan.pools}
    gone = (
        p.name for p in previous.pools if p.variant not in (None, p.name) and p.name not in present
    )
    removed = [FormerPool(name=name, until=stamp(now)) for name in gone]
    since = now - 60 * DAY * history.DAYS
    known = (*(previous.former_pools or ()), *removed)
    return [p for p in known if p.name not in present and moment(p.until) > since][-_FORMER_POOLS:]


def shortage_status(shortage: Shortage) -> ShortageStatus:
    problem, since = shortage.problem, stamp(shortage.since)
    return ShortageStatus(
        fits=shortage.fits, since=since, reason=problem.reason, message=problem.message
    )


def _shortage(status: ShortageStatus, now: float) -> Shortage:
    no_gpu = status.reason == Reason.GPU_UNAVAILABLE
    problem = Problem(Reason.GPU_UNAVAILABLE if no_gpu else Reason.UNSCHEDULABLE, status.message)
    return Shortage(status.fits, no_later(status.since, now), problem)


def breaker_status(breaker: Breaker) -> CutStatus:
    return CutStatus(
        limit_percent=round(100 * breaker.limit, 1),
        since=stamp(breaker.since),
        relapses=breaker.relapses,
        rising=breaker.phase is not Phase.OPEN,
        retrieval=breaker.slow_retrieval,
        mostly_late=breaker.mostly_late or None,
    )


def _breaker(status: CutStatus, now: float) -> Breaker:
    # An earlier release also limited overloaded pools. Their traffic returns in steps.
    phase = Phase.HALF_OPEN if status.rising or status.overloaded else Phase.OPEN
    return Breaker(
        phase=phase if status.limit_percent < 100 else Phase.PROBATION,
        limit=status.limit_percent / 100,
        since=no_later(status.since, now),
        suspect_at=now,
        relapses=min(status.relapses, DEFAULT_TUNING.most_relapses),
        slow_retrieval=status.retrieval,
        mostly_late=bool(status.mostly_late),
    )
