"""The conditions. Each is derived from the situation here, and set nowhere else."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

from pydantic import ValidationError

from shorttail.api.conditions import Condition, ConditionType, Problem, Reason, SlaState
from shorttail.api.gpubudget import GPUBudgetStatus
from shorttail.api.status import AIDeploymentStatus, SlaStatus
from shorttail.api.times import stamp
from shorttail.api.vectorindex import VectorIndexStatus
from shorttail.decide.plan import PoolPlan
from shorttail.explain import gpus, pods, revisions, sla
from shorttail.explain.events import Event, transitions
from shorttail.explain.situation import Situation
from shorttail.explain.wording import plural

FULL_BY = 0.1
GATEWAY_GRACE_SECONDS = 30
"""Every change of weights is a new generation, which the gateway needs a moment to judge."""

S = TypeVar("S", AIDeploymentStatus, VectorIndexStatus, GPUBudgetStatus)


@dataclass(frozen=True, slots=True)
class Finding:
    holds: bool | None
    reason: str
    message: str

    @classmethod
    def against(cls, problem: Problem) -> "Finding":
        return cls(False, problem.reason, problem.message)


def stamped(
    kind: ConditionType,
    finding: Finding,
    previous: Sequence[Condition],
    generation: int,
    now: float,
) -> Condition:
    status = "Unknown" if finding.holds is None else str(finding.holds)
    unchanged = (c.last_transition_time for c in previous if (c.type, c.status) == (kind, status))
    return Condition(
        type=kind,
        status=status,
        reason=finding.reason,
        message=finding.message,
        last_transition_time=next(unchanged, None) or stamp(now),
        observed_generation=generation,
    )


def invalid_spec(invalid: ValidationError) -> Problem:
    error = invalid.errors()[0]
    return Problem(
        Reason.INVALID_SPEC,
        f"spec.{'.'.join(map(str, error['loc']))}: {error['msg']}. Correct it, and check with"
        " shorttail doctor that the CRDs match the operator.",
    )


def refusal(status: S, problem: Problem, generation: int, now: float) -> tuple[S, list[Event]]:
    """The status of a resource that cannot be worked on. What it remembered is kept."""
    ready = stamped(
        ConditionType.READY, Finding.against(problem), status.conditions, generation, now
    )
    changes = {"observed_generation": generation, "conditions": [ready], "reason": problem.reason}
    if isinstance(status, AIDeploymentStatus):
        # The last verdict would otherwise stand for as long as nothing is measured.
        unknown = status.sla and SlaStatus(state=SlaState.UNKNOWN, recent=status.sla.recent)
        changes |= {"summary": problem.message, "sla": unknown}
    return status.model_copy(update=changes), list(transitions(status.conditions, [ready]))


def derive(situation: Situation, previous: Sequence[Condition]) -> list[Condition]:
    return [
        stamped(kind, finding, previous, situation.generation, situation.now)
        for kind, finding in _findings(situation, {c.type: c for c in previous})
        if finding
    ]


def _findings(
    situation: Situation, previous: dict[str, Condition]
) -> Iterator[tuple[ConditionType, Finding | None]]:
    route = _route_accepted(situation, previous.get(ConditionType.ROUTE_ACCEPTED))
    colocated = _colocated(situation)
    yield ConditionType.READY, _ready(situation, route, colocated)
    yield ConditionType.SLA_MET, _sla_met(situation)
    yield ConditionType.METRICS_AVAILABLE, _metrics_available(situation)
    yield (
        ConditionType.CAPACITY_AVAILABLE,
        _capacity_available(situation, previous.get(ConditionType.CAPACITY_AVAILABLE)),
    )
    yield ConditionType.COLOCATED, colocated
    yield ConditionType.ROUTE_ACCEPTED, route
    other = situation.conflict or situation.outcome.contest
    alone = Finding(True, Reason.UNCONTESTED, "Nothing else is seen to write to the pools.")
    yield ConditionType.SOLE_WRITER, Finding.against(other) if other else alone
    bad = pods.problem(situation)
    well = Finding(True, Reason.NO_BAD_POD, "No pod is seen to do worse than the others.")
    yield ConditionType.PODS_HEALTHY, Finding.against(bad) if bad else well
    yield ConditionType.REVISION_HEALTHY, _revision_healthy(situation)


def _revision_healthy(situation: Situation) -> Finding:
    trial = revisions.of_trial(situation)
    if trial and trial.reason is not Reason.PROMOTED:
        return Finding(
            None if trial.reason is Reason.TRYING else False, trial.reason, trial.message
        )
    if blamed := revisions.blamed(situation):
        return Finding.against(blamed)
    return Finding(
        True, Reason.UP_TO_DATE, "No revision is being tried, or is blamed for a breach."
    )


def _ready(situation: Situation, route: Finding | None, colocated: Finding | None) -> Finding:
    plan = situation.plan
    wrong = situation.blocker or situation.outcome.failure or situation.missing
    if problem := wrong or situation.index_problem:
        return Finding.against(problem)
    ready = sum(p.pool.ready for p in plan.all_pools if p.weight or not p.pool.fallback)
    if not ready:
        if colocated and colocated.reason is Reason.NO_REGION_HAS_INDEX:
            return colocated
        if not (plan.primary.replicas or plan.primary.sizing.total):
            return Finding(
                True, Reason.SCALED_TO_ZERO, "No replica runs until a window or a held request."
            )
        if obstacle := next((p.obstacle for p in plan.primary.pools if p.obstacle), None):
            return Finding.against(obstacle)
        if situation.observing and not any(p.pool.replicas for p in plan.primary.pools):
            return Finding(
                False, Reason.STARTING, "No pod is started while paused, or in Observe mode."
            )
        for existing in (p.pool for p in plan.primary.pools if not p.pool.managed):
            return Finding(
                False,
                Reason.NO_ENDPOINTS,
                f"No pod of {existing.name} is a ready endpoint of its Service. Unless they are"
                " still starting, check the pods and the Service's selector.",
            )
        return Finding(False, Reason.STARTING, "No replica has loaded the model yet.")
    if route and not route.holds:
        return Finding(False, route.reason, route.message)
    if (trial := revisions.of_trial(situation)) and trial.reason is Reason.ROLLED_BACK:
        return Finding.against(trial)
    return Finding(True, Reason.SERVING, f"{plural(ready, 'replica')} can take traffic.")


def _sla_met(situation: Situation) -> Finding:
    plan = situation.plan
    if stalled := [pod for pool in plan.all_pools for pod in pool.pool.stalled]:
        named, advice = (
            ", ".join(stalled[:5]),
            "" if situation.policy.replaces_pods else " Delete it.",
        )
        return Finding(
            False,
            Reason.NO_PROGRESS,
            f"Requests get no answer, and there is no progress, on {named}.{advice}",
        )
    deciding = [verdict for verdict in plan.verdicts if verdict.state is plan.sla_state]
    verdict = max(deciding, key=lambda v: (v.significant, v.objective.enforced))
    holds = {SlaState.MET: True, SlaState.BREACHED: False}.get(plan.sla_state)
    return Finding(holds, verdict.reason, sla.sentence(situation, verdict))


def _metrics_available(situation: Situation) -> Finding:
    problems = (situation.blind, *(verdict.problem for verdict in situation.plan.verdicts))
    problem = next(filter(None, problems), None)
    if problem and problem.reason is not Reason.AWAITING_METRICS:
        return Finding.against(problem)
    if problem or not situation.plan.primary.ready:
        return Finding(None, Reason.AWAITING_METRICS, "No ready pod has been scraped yet.")
    return Finding(True, Reason.SCRAPED, "Prometheus has fresh metrics from the pods.")


def _capacity_available(situation: Situation, previous: Condition | None) -> Finding:
    plan, primary = situation.plan, situation.plan.primary
    if situation.door_problem:
        return Finding.against(situation.door_problem)
    for each in plan.all_pools:
        if each.eligible and (obstacle := each.obstacle) and not situation.missing:
            return Finding(False, obstacle.reason, f"{each.pool.label}: {obstacle.message}")
    if (
        plan.fallback
        and (withheld := plan.fallback.group.withheld)
        and withheld.reason is not Reason.STARTING
    ):
        return Finding.against(withheld)
    if disputed := gpus.dispute(plan):
        return Finding.against(disputed)
    if previous and previous.reason in gpus.REASONS and gpus.is_unanswered(plan):
        return Finding(previous.status == "True", previous.reason, previous.message)
    if (short := gpus.shortage(plan)) and short.reason is not Reason.SHORT_OF_HEADROOM:
        return Finding.against(short)
    by_region: defaultdict[tuple[str | None, int], int] = defaultdict(int)
    for pool in (each.pool for each in primary.pools if each.eligible):
        by_region[pool.region, pool.region_max_replicas] += pool.max_replicas
    allowed = min(primary.sizing.maximum, sum(min(most, n) for (_, most), n in by_region.items()))
    if 0 < allowed < primary.wanted_replicas and not situation.overrides.replicas:
        return Finding(
            False,
            Reason.AT_MAXIMUM,
            f"{primary.wanted_replicas} replicas are needed and {allowed} allowed."
            " Raise spec.model.replicas.max, or the regions' maxReplicas.",
        )
    window = primary.sizing.window
    if window and window.start <= situation.now and primary.ready < window.replicas:
        return Finding(
            False,
            Reason.PREWARM_LATE,
            f"Window {window.name} opened at {situation.clock(window.start)}, and fewer than its"
            f" {window.replicas} replicas are ready. The lead time follows measured cold starts.",
        )
    # It clears only at none, so that noise around the limit is not a stream of Events.
    was_full = previous is not None and previous.reason == Reason.ALL_POOLS_FULL
    if (
        primary.excess_share > (0 if was_full else FULL_BY)
        and primary.capacity_rps
        and situation.has_choice
    ):
        return Finding(
            False,
            Reason.ALL_POOLS_FULL,
            "No pool, peer or fallback has room for all the traffic, so the excess is spread over"
            " the primary's pools until more replicas are ready.",
        )
    if short:
        return Finding(True, short.reason, short.message)
    return Finding(True, Reason.SUFFICIENT, "Nothing keeps Shorttail from adding replicas.")


def _colocated(situation: Situation) -> Finding | None:
    retrieval, pools = situation.spec.retrieval, situation.plan.primary.pools
    if retrieval is None:
        return None
    if situation.index_problem:
        return Finding.against(situation.index_problem)
    beside = [p.pool.label for p in pools if p.pool.in_spec and p.pool.has_index]
    if not beside:
        elsewhere = f"See where it is with kubectl describe vix {retrieval.index}."
        return Finding(
            False,
            Reason.NO_REGION_HAS_INDEX,
            f"No region of this resource has a usable copy of {retrieval.index}, so whatever is"
            f" serving stays. {situation.index_trouble or elsewhere}",
        )
    if lacking := [p.pool.label for p in pools if not p.pool.has_index and p.weight]:
        return Finding(
            False,
            Reason.LEAVING_REGION,
            f"{', '.join(lacking)} serves without the index until {', '.join(beside)} has room.",
        )
    if remote := [p.pool.label for p in pools if p.pool.remote is not None and _serves(p)]:
        return Finding(
            False,
            Reason.READING_REMOTELY,
            f"{', '.join(remote)} reads the index from another region.",
        )
    beside = [p.pool.label for p in pools if p.pool.label in beside and p.pool.remote is None]
    return Finding(True, Reason.BESIDE_INDEX, f"{retrieval.index} is in {', '.join(beside)}.")


def _serves(plan: PoolPlan) -> bool:
    return plan.eligible and bool(plan.replicas if plan.weight is None else plan.weight)


def _route_accepted(situation: Situation, previous: Condition | None) -> Finding | None:
    route = situation.route
    if situation.spec.routing is None or (route is None and situation.observing):
        return None
    if route is None:
        return Finding(None, Reason.STARTING, "The route is created once a replica is ready.")
    if route.refusal:
        unsupported = any(word in route.refusal.lower() for word in ("timeout", "unsupported"))
        advice = " If it takes no timeouts, set spec.routing.omitTimeout." * (
            route.has_timeouts and unsupported
        )
        return Finding(False, Reason.ROUTE_REFUSED, f"The gateway says {route.refusal}{advice}")
    advice = (
        " Scale up the rule's weights, as the pools' are too small to split well." * route.coarse
    )
    just_moved = situation.now - situation.plan.primary.state.weights_since < GATEWAY_GRACE_SECONDS
    if route.answered or (just_moved and previous and previous.status == "True"):
        return Finding(True, Reason.ACCEPTED, "The gateway has accepted the route." + advice)
    return Finding(
        None,
        Reason.AWAITING_GATEWAY,
        "No gateway has judged the route yet. If this lasts, check the Gateway's controller.",
    )
