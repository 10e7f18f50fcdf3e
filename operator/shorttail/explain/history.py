"""The metrics from which `shorttail report` later tells what happened."""

from collections import Counter
from collections.abc import Iterator
from enum import StrEnum

from shorttail.api import metrics
from shorttail.api.conditions import ConditionType, Diagnosis, Reason, SlaState
from shorttail.api.status import AIDeploymentStatus
from shorttail.api.times import moment
from shorttail.decide.plan import PoolPlan
from shorttail.decide.remedies.state import Hold
from shorttail.explain import requests, wording
from shorttail.explain.gauges import Sample
from shorttail.explain.situation import Situation

UNEXPLAINED = "Unexplained"
_BROKEN = (Reason.NODE_LOST, Reason.POD_FAILING, Reason.FRONT_DOOR_DOWN)
"""The other reasons of CapacityAvailable say that room is short, which a fault also causes."""
_NO_CAUSE = (Reason.AWAITING_GPUS, Reason.IN_TWO_BUDGETS)


class Symptom(StrEnum):
    DOWN = "Down"
    STALLED = "Stalled"
    BREACHED = "Breached"


def samples(situation: Situation, status: AIDeploymentStatus) -> Iterator[Sample]:
    yield from _objectives(situation)
    yield from _gpus(situation)
    if symptom := _symptom(situation):
        yield metrics.INCIDENT, (symptom, _cause(situation, status)), 1
        # Replicas are often ordered before the window shows the breach.
        since = situation.now - situation.policy.window_seconds
        # Status keeps whole seconds. The fraction keeps the order of the steps within one.
        steps = {
            each.message.partition(". ")[0]: moment(each.time) + number / 1000
            for number, each in enumerate(status.decisions)
        }
        for text, at in steps.items():
            if at >= since:
                yield metrics.INCIDENT_ACTION, (text.removesuffix("."),), at


def _objectives(situation: Situation) -> Iterator[Sample]:
    """Rates, and not counters, so that a restart of the operator resets nothing."""
    # The window's first scrape is only the baseline that the others are counted from.
    seconds = situation.policy.window_seconds - situation.policy.scrape_seconds
    named = {wording.name_of(each.objective): each for each in situation.plan.verdicts}
    for name, verdict in named.items():
        if verdict.state is not SlaState.UNKNOWN:
            total = verdict.samples.count + verdict.samples.untimed.unknown
            counts = {
                "all": total,
                "met": verdict.samples.surely_within(verdict.objective.threshold),
                "missed": verdict.over,
                "allowed": total * verdict.objective.allowed_share,
            }
            yield from ((metrics.SAMPLES, (name, k), n / seconds) for k, n in counts.items())


def _gpus(situation: Situation) -> Iterator[Sample]:
    totals: Counter[tuple[str, str]] = Counter()
    busy: dict[str, float] = {}
    for plan in situation.plan.all_pools:
        budget = plan.pool.allotment.budget if plan.pool.allotment else ""
        held, per_replica = situation.gpus.get(plan.pool.name, (0, 0))
        ready = min(held, plan.pool.ready * per_replica)
        totals.update({(budget, "held"): held, (budget, "ready"): ready})
        busy[budget] = busy.get(budget, 0) + min(ready, _busy_replicas(plan) * per_replica)
    yield from ((metrics.GPUS, labels, count) for labels, count in totals.items())
    yield from ((metrics.GPUS, (budget, "busy"), count) for budget, count in busy.items())


def _busy_replicas(plan: PoolPlan) -> float:
    """Where that cannot be told, every replica counts as busy, so that idle time is no guess."""
    load = plan.pool.load
    if plan.capacity_rps and load.arriving is not None and not plan.pool.blind:
        return load.arriving / plan.capacity_rps
    return plan.pool.ready if plan.pool.blind or load.arriving or load.running else 0


def _symptom(situation: Situation) -> Symptom | None:
    plan, primary = situation.plan, situation.plan.primary
    # A first start is no outage, and neither is waking from zero while nothing holds it up.
    has_served = bool(primary.state.cold_starts.seconds)
    overdue = primary.sizing.minimum or any(each.obstacle for each in primary.pools)
    if has_served and overdue and not any(each.pool.ready for each in plan.all_pools):
        return Symptom.DOWN
    if plan.sla_state is SlaState.STALLED:
        return Symptom.STALLED
    return Symptom.BREACHED if any(each.significant for each in plan.verdicts) else None


def _cause(situation: Situation, status: AIDeploymentStatus) -> str:
    """The most particular thing that is wrong."""
    wrong = {c.type: c.reason for c in status.conditions if c.status == "False"}
    pools, capacity = situation.plan.all_pools, wrong.get(ConditionType.CAPACITY_AVAILABLE)
    widespread = any(
        r.hold is Hold.WIDESPREAD for r in situation.plan.state.remedies.pools.values()
    )
    errors, missed = (
        requests.account(situation).errors,
        max(v.over for v in situation.plan.verdicts),
    )
    found = [each.diagnosis for each in pools]
    causes = (
        Reason.BAD_REVISION if Reason.BAD_REVISION in wrong.values() else None,
        capacity if capacity in _BROKEN else None,
        None if widespread else wrong.get(ConditionType.PODS_HEALTHY),
        Diagnosis.FAILING if errors > missed - errors else None,
        *(each for each in found if each.is_fault),
        capacity if capacity not in _NO_CAUSE else None,
        None if any(each.pool.ready for each in pools) else Reason.NO_ENDPOINTS,
        Diagnosis.OVERLOADED if Diagnosis.OVERLOADED in found else None,
    )
    return next(filter(None, causes), UNEXPLAINED)
