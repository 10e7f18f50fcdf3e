"""What a member of a GPUBudget says of the GPUs that it gets, and of those that it lacks."""

from collections.abc import Sequence

from shorttail.api.conditions import Problem, Reason
from shorttail.api.gpubudget import GPUShareStatus
from shorttail.decide.gpus.allotment import Answer, Limit
from shorttail.decide.plan import Plan, PoolPlan
from shorttail.explain.wording import plural

REASONS = (Reason.GAVE_WAY, Reason.SHORT_OF_GPUS, Reason.AWAITING_GPUS, Reason.SHORT_OF_HEADROOM)
"""The most pressing first."""
_LIMITS = {
    Limit.DRAINING: "The rest are ordered as soon as other pods have drained.",
    Limit.MAX_GPUS: "It has reached its maxGPUs in the budget.",
    Limit.NO_NODE: "No node would have room for one more replica, so nothing is taken from others.",
    Limit.MINIMUMS: "The members' minimums need more GPUs than the budget has.",
    Limit.PRIORITY: "The GPUs go first to {ahead}, which the budget gives a higher priority.",
    Limit.SHARED: "The budget is full{shared}. Raise its spec.gpus to make room.",
}


def why(answer: Answer) -> str | None:
    if answer.limit is None:
        return None
    ahead = _listed(answer.ahead)
    return _LIMITS[answer.limit].format(ahead=ahead, shared=ahead and f", and shared with {ahead}")


def _listed(members: Sequence[str | None]) -> str:
    names = [name or "models in other namespaces" for name in members]
    return " and ".join(filter(None, (", ".join(names[:-1]), *names[-1:])))


def shortage(plan: Plan) -> Problem | None:
    found = filter(None, map(of_pool, plan.all_pools))
    return min(found, key=lambda problem: REASONS.index(problem.reason), default=None)


def of_pool(plan: PoolPlan) -> Problem | None:
    allotment, share, claim = plan.pool.allotment, plan.after.gpu_share, plan.gpu_claim
    if not (allotment and share and claim and (answer := allotment.answer) and answer.limit):
        return None
    if answer.replicas >= claim.wanted:
        return None
    lacks_demand = Reason.GAVE_WAY if share.gave_way else Reason.SHORT_OF_GPUS
    reason = lacks_demand if share.granted < claim.needed else Reason.SHORT_OF_HEADROOM
    enough = ", which is enough for its present traffic" * (share.granted >= claim.needed)
    has = f"grants {share.granted}{enough}"
    if answer.limit is Limit.DRAINING:
        reason, has = Reason.AWAITING_GPUS, f"has free GPUs for {answer.replicas}"
    wants = f"{plan.pool.label} wants {plural(share.wanted, 'replica')}"
    return Problem(reason, f"{wants}, and GPUBudget {allotment.budget} {has}. {why(answer)}")


def dispute(plan: Plan) -> Problem | None:
    for each in plan.all_pools:
        if (allotment := each.pool.allotment) and allotment.disputed:
            return Problem(
                Reason.IN_TWO_BUDGETS,
                f"{each.pool.label} is listed twice, in GPUBudget {allotment.budget} and in the"
                " same or another budget. It keeps its replicas. Remove one of the two entries.",
            )
    return None


def is_unanswered(plan: Plan) -> bool:
    return any(p.pool.allotment and not p.pool.allotment.answer for p in plan.all_pools)


def why_scaled(plan: PoolPlan) -> str | None:
    if not (allotment := plan.pool.allotment):
        return None
    if plan.reason is Reason.SPARE:
        grows = plan.replicas > plan.pool.replicas
        what = "has spare GPUs, and keeps them warm" if grows else "has taken back spare GPUs"
        return f"GPUBudget {allotment.budget} {what}."
    problem = of_pool(plan) if plan.reason is Reason.GAVE_WAY else None
    return problem.message if problem else None


def share_status(plan: PoolPlan) -> GPUShareStatus | None:
    if not ((allotment := plan.pool.allotment) and (share := plan.after.gpu_share)):
        return None
    return GPUShareStatus(
        budget=allotment.budget,
        wanted=share.wanted,
        granted=share.granted,
        spare=share.spare,
        gave_way=share.gave_way or None,
    )
