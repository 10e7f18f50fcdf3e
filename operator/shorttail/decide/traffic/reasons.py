"""Why the weights change, for the Event that reports it."""

from collections.abc import Iterator

from shorttail.decide.plan import Cause, GroupPlan, PoolPlan, Shift
from shorttail.decide.state import Phase, State


def why_shifted(primary: GroupPlan, before: State) -> Shift | None:
    """The strongest cause, or None if the weights stay as they are."""
    overflow = {
        n: w - before.overflow_weights.get(n, 0) for n, w in primary.overflow_weights.items()
    }
    changes = [
        (p, p.weight - (p.before.weight or 0)) for p in primary.pools if p.weight is not None
    ]
    if not (any(overflow.values()) or any(change for _, change in changes)):
        return None
    if primary.group.policy.pinned_weights:
        return Shift(Cause.PINNED)
    causes = [
        *(shift for plan, change in changes if change < 0 for shift in _why_less(plan)),
        *(shift for plan, change in changes if change > 0 for shift in _why_more(plan)),
    ]
    overflows = any(change > 0 for change in overflow.values())
    return causes[0] if causes else Shift(Cause.NO_ROOM if overflows else Cause.CAPACITY)


def _why_less(plan: PoolPlan) -> Iterator[Shift]:
    health, breaker = plan.health, plan.after.breaker
    if plan.pool.stalled:
        yield Shift(Cause.STALLED, plan)
    if not plan.pool.ready:
        yield Shift(Cause.NO_ENDPOINT, plan)
    if health.slow_retrieval:
        yield Shift(Cause.SLOW_RETRIEVAL, plan, health.retrieval)
    for verdict in (*health.enforced, health.errors if health.own_failures else None):
        if verdict and verdict.significant:
            yield Shift(Cause.BREACH, plan, verdict)
    if health.failures_unexplained:
        yield Shift(Cause.COMPARING_FAILURES, plan)
    if health.backed_up:
        yield Shift(Cause.QUEUE, plan)
    if not plan.eligible:
        yield Shift(Cause.LEAVING, plan)
    if breaker and breaker.is_limiting:
        yield Shift(Cause.NOT_RECOVERED, plan)


def _why_more(plan: PoolPlan) -> Iterator[Shift]:
    if plan.pool.stalled:
        yield Shift(Cause.PROBING_STALL, plan)
    if plan.after.breaker and plan.after.breaker.phase is not Phase.OPEN:
        yield Shift(Cause.RECOVERING, plan)
