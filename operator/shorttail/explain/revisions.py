"""Revisions in status: how a trial is going, and a breach that began with a rollout."""

from shorttail.api import overrides
from shorttail.api.conditions import Problem, Reason
from shorttail.api.remediation import TrialEnding, TrialPhase
from shorttail.api.sla import Metric
from shorttail.decide.assess.tally import Tally, guarded
from shorttail.decide.remedies.state import Trial
from shorttail.explain import wording
from shorttail.explain.situation import Situation

_ENDINGS = {
    TrialEnding.NO_WORSE: "its trial pod did no worse than the others.",
    TrialEnding.FORCED: "an annotation asked for that.",
    TrialEnding.NOTHING_SERVES: "no pod was ready, so there was nothing to compare it with.",
    TrialEnding.WORSE: "{figures}.",
    TrialEnding.STALLED: "its trial pod stalled.",
    TrialEnding.NO_START: "its trial pod did not start, or did not stay ready. {detail}",
    TrialEnding.NO_METRICS: "its trial pod has no metrics, and the others do.",
}
_NO_NODE = (Reason.GPU_UNAVAILABLE, Reason.UNSCHEDULABLE, Reason.SCHEDULING_GATED)


def of_trial(situation: Situation) -> Problem | None:
    if not (trial := situation.plan.state.remedies.trial):
        return None
    name, force = f"Revision {trial.revision}", f"annotate {overrides.PROMOTE}={trial.revision}"
    if trial.ending is None:
        reason, progress = _progress(situation, trial)
        return Problem(
            reason, f"{name} is being tried on one pod. {progress} To skip that, {force}."
        )
    why = _ENDINGS[trial.ending].format(figures=_worst(situation, trial), detail=trial.detail or "")
    if trial.phase is TrialPhase.PROMOTED:
        return Problem(Reason.PROMOTED, f"{name} was promoted: {why}")
    return Problem(
        Reason.ROLLED_BACK,
        f"{name} was rolled back: {why.rstrip()} The pools keep revision {situation.last_good}."
        f" Edit the spec to try again or, to roll it out as it is, {force}.",
    )


def blamed(situation: Situation) -> Problem | None:
    for plan in situation.plan.all_pools:
        if (revision := plan.after.revision) and revision.blamed:
            pool, advice = plan.pool, "Undo the last edit."
            if not pool.managed:
                workload = (pool.workload or "").lower()
                undoes = workload.startswith(("deployment/", "statefulset/"))
                advice = f"To go back: kubectl rollout undo {workload}" if undoes else advice
            elif situation.spec.remediation.rollouts == "Report" and not pool.fallback:
                advice += " With spec.remediation.rollouts: RollBack, one pod would have tried it."
            began = f"The breach began with the rollout of revision {revision.name} of {pool.name}."
            return Problem(Reason.BAD_REVISION, f"{began} {advice}")
    return None


def _progress(situation: Situation, trial: Trial) -> tuple[Reason, str]:
    pool = next((p.pool for p in situation.plan.all_pools if p.pool.name == trial.pool), None)
    if pool is None:
        return Reason.TRYING, "No pool has replicas to compare it with now."
    if trial.awaits_gpu:
        return (
            Reason.TRYING,
            "That pod waits for GPUs from the GPUBudget. With spec.model.rollout: ReplaceFirst, it"
            " would take the place of a replica instead.",
        )
    if (obstacle := pool.trial and pool.trial.obstacle) and obstacle.reason in _NO_NODE:
        return Reason.ROLLOUT_BLOCKED, f"That pod has no node. {obstacle.message}"
    if not any(pod.trial and pod.revision == trial.revision for pod in pool.pods):
        return (
            Reason.TRYING,
            f"That pod is not ready yet. {obstacle.message if obstacle else ''}".rstrip(),
        )
    if any(not old.requests for _, old in trial.figures):
        return (
            Reason.TRYING,
            "The pods' own metrics do not show every objective, so it may not end.",
        )
    return Reason.TRYING, "It goes on until that pod has had enough requests to be compared."


def _worst(situation: Situation, trial: Trial) -> str:
    compared = zip(guarded(situation.policy), trial.figures, strict=False)
    if not (worst := max(compared, key=lambda c: c[1][0].share - c[1][1].share, default=None)):
        return "its trial pod did worse than the others"
    objective, (new, old) = worst
    verb = f"missed {wording.target(objective)} for {wording.subject(objective)}"
    verb = "failed" if objective.metric is Metric.ERROR_RATE else verb
    return f"{_count(new)} requests {verb} at its trial pod, against {_count(old)} at the others"


def _count(tally: Tally) -> str:
    return f"{tally.missed} of {tally.requests}"
