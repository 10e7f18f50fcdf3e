"""Memory from a stored status, so that a restart of the operator changes nothing."""

from shorttail.api.status import AIDeploymentStatus, CutStatus
from shorttail.api.times import moment
from shorttail.decide.memory import ColdStarts, Cut, Learned, Memory, PoolMemory


def recall(status: AIDeploymentStatus, now: float) -> Memory:
    """Timers that only delay a release are not stored. They start again, which is the safe side."""
    learned, starts = Learned(), ColdStarts()
    if (capacity := status.capacity) and capacity.learned_for:
        in_use = capacity.tokens_per_second or 0.0
        learned = Learned(
            workload=capacity.learned_for,
            request_work=capacity.tokens_per_request or 0.0,
            best=capacity.best_tokens_per_second or 0.0,
            trusted=in_use,
            safe=in_use if capacity.source == "Learned" else None,
        )
    if (cold := status.cold_start) and cold.measured_until:
        starts = ColdStarts(tuple(cold.recent_seconds), moment(cold.measured_until))
    return Memory(
        pools={
            pool.name: PoolMemory(
                pool.replicas, pool.weight, _cut(pool.cut, now), (pool.callers_percent or 0) / 100
            )
            for pool in status.pools
        },
        demand=status.requests_per_second or 0.0,
        for_load=status.replicas.for_load if status.replicas else None,
        learned=learned,
        cold_starts=starts,
        weights_since=now,
    )


def _cut(cut: CutStatus | None, now: float) -> Cut | None:
    if cut is None:
        return None
    return Cut(
        cut.limit_percent / 100,
        moment(cut.since),
        now,
        cut.relapses,
        cut.rising,
        cut.overloaded,
        cut.retrieval,
    )
