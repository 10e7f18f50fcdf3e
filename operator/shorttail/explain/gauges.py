"""A situation as the operator's metrics."""

import math
from collections.abc import Iterator, Sequence

from shorttail.api import metrics
from shorttail.api.conditions import Condition
from shorttail.api.metrics import Gauge
from shorttail.api.sla import Metric
from shorttail.api.status import AIDeploymentStatus
from shorttail.decide.plan import PoolPlan
from shorttail.decide.state import peer_target
from shorttail.explain import queue, starts, wording
from shorttail.explain.situation import Situation

Sample = tuple[Gauge, tuple[str, ...], float]


def of_deployment(situation: Situation, status: AIDeploymentStatus) -> Iterator[Sample]:
    plan, state = situation.plan, situation.plan.state
    yield from of_conditions("AIDeployment", status.conditions)
    yield metrics.SLA_STATE, (plan.sla_state,), 1
    for verdict, shown in zip(
        plan.verdicts, status.sla.objectives if status.sla else (), strict=False
    ):
        objective, samples = verdict.objective, verdict.samples
        name = (wording.name_of(objective),)
        judged = verdict.has_figure
        if objective.metric is not Metric.ERROR_RATE:
            yield metrics.TARGET, name, objective.threshold
        if objective.metric is not Metric.ERROR_RATE and judged:
            lower, upper = samples.bounds(objective.percentile)
            yield metrics.LATENCY, name, lower if math.isinf(upper) else upper
        if judged:
            yield metrics.BURN_RATE, name, verdict.over / samples.count / objective.allowed_share
        if shown.error_budget_left_percent is not None:
            yield metrics.BUDGET_LEFT, name, shown.error_budget_left_percent / 100
    yield metrics.DEMAND, (), state.demand_rps
    if forecast := plan.primary.group.forecast:
        yield metrics.FORECAST, (), forecast.expected
    for each in plan.all_pools:
        yield metrics.RECOMMENDED, (each.pool.name,), each.replicas
        yield metrics.READY, (each.pool.name,), each.pool.ready
        if each.weight is not None:
            yield metrics.WEIGHT, (each.pool.name,), each.weight
    for peer in plan.peers:
        yield (
            metrics.WEIGHT,
            (f"peer {peer.region}",),
            state.overflow_weights[peer_target(peer.region)],
        )
    if situation.background.queues and not situation.blind:
        for what, count in queue.counts(situation).items():
            yield metrics.QUEUE_REQUESTS, (what,), count
        yield metrics.QUEUE_LONGEST_WAIT, (), queue.longest_wait(situation)
    if plan.fallback:
        since = None if situation.observing else state.fallback_since
        yield metrics.FALLBACK_SECONDS, (), situation.now - (since or situation.now)
    for pool, start in situation.starts.items():
        for phase, seconds in starts.phases(start).items():
            yield metrics.COLD_START, (pool, phase), seconds
    staying = [each for each in plan.primary.pools if each.pool.in_spec]
    for region in dict.fromkeys(filter(None, (each.pool.region for each in staying))):
        yield from _of_region(situation, region, [p for p in staying if p.pool.region == region])


def _of_region(situation: Situation, region: str, pools: Sequence[PoolPlan]) -> Iterator[Sample]:
    """What peers read. A variant that offers nothing does not withdraw the others' offers."""
    offers, pool = [each.offer_rps for each in pools if each.offer_rps is not None], pools[0].pool
    yield metrics.DECIDED_AT, (region,), situation.now
    if situation.spec.routing and not (situation.route and not situation.route.refusal):
        yield metrics.SPARE, (region,), -math.inf
    elif finite := [offer for offer in offers if math.isfinite(offer)]:
        yield metrics.SPARE, (region,), sum(finite)
    elif len(offers) == len(pools):
        yield metrics.SPARE, (region,), -math.inf
    if situation.spec.retrieval:
        yield metrics.INDEX_FRESH, (region,), pool.has_index and pool.remote is None


def of_conditions(kind: str, conditions: Sequence[Condition]) -> Iterator[Sample]:
    for condition in conditions:
        value = {"True": 1, "False": 0}.get(condition.status, math.nan)
        yield metrics.CONDITION, (kind, condition.type, condition.reason), value
