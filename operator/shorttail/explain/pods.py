"""Single pods in status: a row for each, the bad ones by name, and what is done about them."""

from collections.abc import Iterator

from shorttail.api.conditions import Problem, Reason
from shorttail.api.durations import spell
from shorttail.api.remediation import PodFault, PodStatus
from shorttail.api.rights import EVICTION
from shorttail.decide.assess.verdict import judge
from shorttail.decide.plan import PoolPlan
from shorttail.decide.pods import ReadyPod
from shorttail.decide.remedies.state import Hold
from shorttail.explain import wording
from shorttail.explain.situation import Situation

MOST_ROWS = 50
_MOST_NAMED = 5
_FAULTS = {
    PodFault.STALLED: (Reason.STALLED_POD, "is stalled: it has requests, and makes no progress"),
    PodFault.FAILING: (Reason.FAILING_POD, "fails far more requests than the pool's other pods"),
    PodFault.SLOW: (Reason.SLOW_POD, "is far slower than the pool's other pods, for the same load"),
}
_HOLDS = {
    Hold.NOT_ASKED: "With spec.remediation.pods: Replace, Shorttail would evict it.",
    Hold.NO_RIGHT: f"Shorttail may evict it only with the Helm value {EVICTION.helm_value}.",
    Hold.NOT_ACTING: "It is not evicted in Observe mode, or while the pool is paused, pinned or"
    " being removed.",
    Hold.BLIND: "It is not evicted while metrics are missing.",
    Hold.WIDESPREAD: "Most of the pool's pods share the fault, so none is evicted.",
    Hold.ROLLING_OUT: "It is not evicted during a rollout.",
    Hold.BAD_NODE: "An earlier pod was evicted from node {node} too, so the fault is probably the"
    " node's. Check it, and drain it.",
    Hold.ONLY_HTTP_ERRORS: "It still answers as many requests as the others, so one client's bad"
    " requests may be the cause. It is not evicted for that.",
    Hold.TOO_MANY: "The pool has tried {most} replacements within {period}, so this one waits.",
    Hold.OTHERS_STARTING: "It is replaced once the last replacement is ready.",
    Hold.AWAITING_GPU: "It is replaced once the GPUBudget has GPUs for one more replica.",
    Hold.AWAITING_SURGE: "A replica has been added, and the pod is evicted once that is ready.",
    Hold.NO_ROOM: "No replica can be added, and the other pods have no room for its requests.",
    Hold.CONFIRMING: "It is evicted if a second SLA window shows the same.",
}


def rows(situation: Situation, plan: PoolPlan) -> list[PodStatus]:
    faults = {bad.name: bad.fault for bad in plan.after.bad_pods}
    pods = sorted(plan.pool.pods, key=lambda pod: (pod.name not in faults, not pod.trial))
    return [_row(situation, pod, faults.get(pod.name)) for pod in pods[:MOST_ROWS]]


def problem(situation: Situation) -> Problem | None:
    """The first sentence names a pod and its node."""
    for plan in situation.plan.all_pools:
        remedy = situation.plan.state.remedies.of(plan.pool.name)
        if bad := next((bad for bad in plan.after.bad_pods if bad.name == remedy.pod), None):
            reason = Reason.BAD_NODE if remedy.hold is Hold.BAD_NODE else _FAULTS[bad.fault][0]
            named = (each for pool in situation.plan.all_pools for each in pool.after.bad_pods)
            others = [each.name for each in named if each is not bad]
            more = f" Also bad: {', '.join(others[:_MOST_NAMED])}." * bool(others)
            return Problem(
                reason, f"{_finding(plan, bad.name, bad.fault)} {_step(situation, plan)}{more}"
            )
    return None


def news(situation: Situation) -> Iterator[Problem]:
    """The pods that this pass has named."""
    for plan in situation.plan.all_pools:
        known = {bad.name for bad in plan.before.bad_pods}
        for bad in plan.after.bad_pods:
            if bad.name not in known:
                yield Problem(_FAULTS[bad.fault][0], _finding(plan, bad.name, bad.fault))


def steps(situation: Situation) -> Iterator[Problem]:
    """What this pass has done."""
    outcome = situation.outcome
    for plan in situation.plan.all_pools:
        if not (current := situation.plan.state.remedies.of(plan.pool.name).current):
            continue
        pod = _where(current.pod, current.node)
        grown = plan.pool.name in outcome.scaled and plan.replicas == plan.pool.replicas
        if current.surge and grown:
            yield Problem(
                Reason.REPLACING, f"Added a replica to {plan.pool.label}, to replace {pod}."
            )
        if outcome.evictions.get(current.pod, "") is None:
            yield Problem(Reason.EVICTED, f"Evicted {pod}.")


def _finding(plan: PoolPlan, name: str, fault: PodFault) -> str:
    return f"The {_where(name, _node(plan, name))} {_FAULTS[fault][1]}."


def _step(situation: Situation, plan: PoolPlan) -> str:
    remedy, tuning = situation.plan.state.remedies.of(plan.pool.name), situation.policy.tuning
    if remedy.hold is None:
        refusal = situation.outcome.evictions.get(remedy.pod or "")
        return f"Its eviction was refused: {refusal}" if refusal else "It is being evicted."
    return _HOLDS[remedy.hold].format(
        node=_node(plan, remedy.pod),
        most=tuning.most_replacements,
        period=spell(tuning.replacement_period_seconds),
    )


def _where(pod: str, node: str | None) -> str:
    return f"pod {pod} on node {node}" if node else f"pod {pod}"


def _node(plan: PoolPlan, name: str | None) -> str | None:
    return next((pod.node for pod in plan.pool.pods if pod.name == name), None)


def _row(situation: Situation, pod: ReadyPod, fault: PodFault | None) -> PodStatus:
    row = PodStatus(name=pod.name, node=pod.node, fault=fault, trial=pod.trial or None)
    if not (account := pod.account):
        return row
    policy, work, samples = situation.policy, pod.work, pod.samples[0]
    figures = {
        "requests": int(wording.rounded(account.ended)),
        "observed": samples
        and wording.observed(judge(policy.tuning, policy.objectives[0], samples)),
        "failed": int(wording.rounded(account.errors)),
        "running": round(work.running),
        "waiting": round(work.waiting),
        "kv_cache_percent": None
        if work.kv_cache_share is None
        else round(100 * min(1, work.kv_cache_share)),
    }
    return row.model_copy(update=figures)
