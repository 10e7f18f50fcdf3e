"""Memory from a stored status, so that a restart of the operator changes nothing."""

from collections.abc import Iterable
from dataclasses import replace

from shorttail.api.conditions import Problem, Reason
from shorttail.api.status import (
    AIDeploymentStatus,
    CapacityStatus,
    ColdStartStatus,
    CutStatus,
    PoolStatus,
)
from shorttail.api.times import moment
from shorttail.decide.health import MAX_RELAPSES
from shorttail.decide.memory import Away, ColdStarts, Cut, Learned, Memory, PoolMemory, Shortage
from shorttail.decide.outlets import peer_key
from shorttail.decide.traffic import FALLBACK


def recall(status: AIDeploymentStatus, now: float) -> Memory:
    """Timers that only delay a release are not stored. They start again, which is the safe side."""
    outlets = {peer_key(peer.region): peer.weight for peer in status.peers or ()}
    memory = replace(
        _tier((p for p in status.pools if not p.fallback), status.capacity, status.cold_start, now),
        demand=status.requests_per_second or 0.0,
        peer_cuts={peer_key(p.region): _cut(p.cut, now) for p in status.peers or () if p.cut},
        for_load=status.replicas.for_load if status.replicas else None,
    )
    to_peers, to_fallback = sum(outlets.values()) / 100, 0.0
    if small := status.fallback:
        outlets[FALLBACK], to_fallback = small.traffic_percent, small.traffic_percent / 100
        # Within the fallback, weights are shares of its own traffic.
        pools = (
            p.model_copy(
                update={"weight": round((p.weight or 0) / to_fallback) if to_fallback else None}
            )
            for p in status.pools
            if p.fallback
        )
        memory = replace(
            memory,
            fallback=_tier(pools, small.capacity, small.cold_start, now),
            fallback_since=_past(small.since, now) if small.since else None,
        )
    return replace(
        memory, outlets=outlets, away=(Away(0, to_peers, to_fallback),) if outlets else ()
    )


def _tier(
    pools: Iterable[PoolStatus],
    capacity: CapacityStatus | None,
    cold: ColdStartStatus | None,
    now: float,
) -> Memory:
    learned, starts = Learned(), ColdStarts()
    if capacity and capacity.learned_for:
        in_use = capacity.tokens_per_second or 0.0
        learned = Learned(
            workload=capacity.learned_for,
            request_work=capacity.tokens_per_request or 0.0,
            best=capacity.best_tokens_per_second or 0.0,
            trusted=in_use,
            safe=in_use if capacity.source == "Learned" else None,
        )
    if cold and cold.measured_until:
        starts = ColdStarts(tuple(cold.recent_seconds), _past(cold.measured_until, now))
    remembered = {pool.name: _pool(pool, now) for pool in pools}
    return Memory(remembered, learned=learned, cold_starts=starts, weights_since=now)


def _pool(pool: PoolStatus, now: float) -> PoolMemory:
    shortage = None
    if short := pool.shortage:
        reason = (
            Reason.GPU_UNAVAILABLE
            if short.reason == Reason.GPU_UNAVAILABLE
            else Reason.UNSCHEDULABLE
        )
        shortage = Shortage(short.fits, _past(short.since, now), Problem(reason, short.message))
    return PoolMemory(
        ordered=pool.replicas,
        weight=pool.weight,
        cut=_cut(pool.cut, now) if pool.cut else None,
        callers=(pool.callers_percent or 0) / 100,
        shortage=shortage,
        stalled=tuple(pool.stalled_pods or ()),
        swamped_at=now if pool.over_capacity else None,
    )


def _cut(was: CutStatus, now: float) -> Cut:
    flags = (was.rising, was.overloaded, was.retrieval, bool(was.mostly_late))
    relapses = min(was.relapses, MAX_RELAPSES)
    return Cut(was.limit_percent / 100, _past(was.since, now), now, relapses, *flags)


def _past(stamped: str, now: float) -> float:
    """A time in the future, as from a node with a wrong clock, would stop a timer until then."""
    return min(moment(stamped), now)
