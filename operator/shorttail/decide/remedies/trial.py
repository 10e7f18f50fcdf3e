"""Tries a new revision on one pod, beside the last good one, until the counts decide.

Counts are added up over SLA windows that do not overlap, so little traffic only makes it longer.
"""

from collections.abc import Sequence
from dataclasses import replace

from shorttail.api.remediation import TrialEnding, TrialPhase
from shorttail.decide.assess import effort, tally
from shorttail.decide.assess.tally import Tally
from shorttail.decide.gpus.allotment import Extra
from shorttail.decide.inputs import Pool
from shorttail.decide.plan import GroupPlan, PoolPlan
from shorttail.decide.pods import Candidate
from shorttail.decide.policy import Objective, Policy
from shorttail.decide.remedies.state import Trial
from shorttail.decide.tuning import Tuning

Figures = tuple[tuple[Tally, Tally], ...]


def advance(
    candidate: Candidate | None, group: GroupPlan, before: Trial | None, acting: bool, now: float
) -> Trial | None:
    policy = group.group.policy
    if candidate is None:
        promoted = before and before.phase is TrialPhase.PROMOTED
        return before if promoted and policy.rolls_back else None
    if not acting:
        return before if before and before.revision == candidate.revision else None
    trial = before
    if not trial or (trial.revision, trial.generation) != (
        candidate.revision,
        candidate.generation,
    ):
        trial = _begin(candidate, group, before, now)
    if candidate.forced:
        return replace(trial, ending=TrialEnding.FORCED)
    if trial.ending:
        return trial
    host = _host(group, trial.pool)
    if host is None:
        return Trial(trial.revision, trial.generation, trial.since)
    if host.pool.name != trial.pool:
        trial = Trial(trial.revision, trial.generation, now, host.pool.name)
    fixed = host.pool.contested or host.pool.pinned
    borrows = not (policy.has_spare_gpus or fixed) and host.replicas > 1
    if not (borrows or host.pool.may_add(Extra.TRIAL, host.pool.trial is not None)):
        return Trial(trial.revision, trial.generation, trial.since, trial.pool, awaits_gpu=True)
    trial = replace(trial, borrows_replica=borrows, awaits_gpu=False)
    trial = _watch(policy, host.pool, trial, now)
    return trial if trial.ending else _judge(policy, host, trial, now)


def _begin(candidate: Candidate, group: GroupPlan, before: Trial | None, now: float) -> Trial:
    """An edit of something else keeps the trial pod. It counts afresh, as targets may be new."""
    trial = Trial(candidate.revision, candidate.generation, now)
    if before and before.revision == candidate.revision:
        return trial if before.ending else replace(trial, since=before.since, pool=before.pool)
    serving = any(not pod.trial for each in group.pools for pod in each.pool.pods)
    return trial if serving else replace(trial, ending=TrialEnding.NOTHING_SERVES)


def _host(group: GroupPlan, so_far: str | None) -> PoolPlan | None:
    """The busiest pool. A trial stays there for as long as the pool has replicas and traffic."""
    pools = [p for p in group.pools if p.eligible and p.pool.in_spec and p.replicas]

    def rank(plan: PoolPlan) -> tuple[bool, bool, float, int]:
        pool = plan.pool
        used = plan.weight != 0
        return used, pool.name == so_far, pool.load.arriving or 0, -pool.priority

    return max(pools, key=rank, default=None)


def _judge(policy: Policy, host: PoolPlan, trial: Trial, now: float) -> Trial:
    pool, bad = host.pool, {each.name for each in host.after.bad_pods}
    pod = next((p for p in pool.pods if p.trial and p.revision == trial.revision), None)
    old = [each for each in pool.pods if not each.trial and each.account]
    # A bad pod of the old revision must not excuse a bad new one.
    old = [each for each in old if each.name not in bad] or old
    warm_at = pod.ready_at + policy.load_window_seconds if pod else now
    if not (pod and pod.account and old and now >= warm_at) or pool.blind:
        return trial
    objectives, tuning = tally.guarded(policy), policy.tuning
    window = tuple(
        (tally.count(policy, pod, o), Tally.total(tally.count(policy, each, o) for each in old))
        for o in objectives
    )
    # The first window that counts begins after the pod's cold cache has had a load window.
    due_at = max(warm_at, trial.counted_until) + policy.window_seconds
    cold = now < warm_at + policy.window_seconds and effort.has_heavier_requests(tuning, pod, old)
    if not cold and any(
        _is_ruinous(tuning, o, *pair, tally.count_beside(policy, pool, pod, old, o, now))
        for o, pair in zip(objectives, window, strict=True)
    ):
        return replace(trial, figures=window, ending=TrialEnding.WORSE)
    if now < due_at or not pod.account.ended:
        return trial
    figures = _added(trial.figures, window)
    trial = replace(trial, windows=trial.windows + 1, counted_until=now, figures=figures)
    if trial.windows < tuning.trial_windows:
        return trial
    return replace(trial, ending=_verdict(tuning, objectives, figures, _unmeasured(host)))


def _unmeasured(host: PoolPlan) -> list[Objective]:
    """The objectives that have no samples in the whole pool, as when no request streams."""
    return [verdict.objective for verdict in host.health.verdicts if not verdict.samples.count]


def _watch(policy: Policy, pool: Pool, trial: Trial, now: float) -> Trial:
    """Looks for the ways in which a revision fails without a request being counted."""
    tuning, found = policy.tuning, pool.trial
    patience = tuning.trial_patience_load_windows * policy.load_window_seconds
    ours = found if found and found.revision in (None, trial.revision) else None
    failing = found is None or (ours is not None and ours.is_failing)
    trial = replace(trial, failing_since=(trial.failing_since or now) if failing else None)
    overdue = now - (trial.failing_since or now) >= patience
    if overdue or (ours and ours.restarts >= tuning.trial_restarts):
        said = ours.obstacle.message if ours and ours.obstacle else None
        return replace(trial, ending=TrialEnding.NO_START, detail=said)
    old = [
        pod for pod in pool.pods if not pod.trial and pod.account and pod.name not in pool.stalled
    ]
    for pod in pool.pods if old else ():
        if pod.trial and pod.revision == trial.revision:
            if pod.name in pool.stalled:
                return replace(trial, ending=TrialEnding.STALLED)
            unseen = pool.blind and pod.account is None and not trial.windows
            if unseen and now - pod.ready_at >= patience:
                return replace(trial, ending=TrialEnding.NO_METRICS)
    return trial


def _added(so_far: Figures, window: Figures) -> Figures:
    if len(so_far) != len(window):
        return window
    return tuple(
        (Tally.total((new, more_new)), Tally.total((old, more_old)))
        for (new, old), (more_new, more_old) in zip(so_far, window, strict=True)
    )


def _verdict(
    tuning: Tuning,
    objectives: Sequence[Objective],
    figures: Figures,
    unmeasured: Sequence[Objective],
) -> TrialEnding | None:
    pairs = [(o, new, old) for o, (new, old) in zip(objectives, figures, strict=True)]
    if any(_is_worse(tuning, *each) for each in pairs):
        return TrialEnding.WORSE
    measured = [(o, new, old) for o, new, old in pairs if old.requests or o not in unmeasured]
    shown = all(_is_no_worse(tuning, *each) for each in measured)
    return TrialEnding.NO_WORSE if shown else None


def _limit(tuning: Tuning, objective: Objective, old: Tally) -> float:
    """The share of its requests that a new revision may miss."""
    return max(objective.allowed_share, tally.multiple(old.share, tuning.worse_ratio))


def _is_worse(tuning: Tuning, objective: Objective, new: Tally, old: Tally) -> bool:
    over = tally.chance_of_so_many(new, _limit(tuning, objective, old)) < tuning.worse_chance
    return over and tally.chance_of_worse(new, old) < tuning.worse_by_luck_chance


def _is_ruinous(
    tuning: Tuning, objective: Objective, new: Tally, old: Tally, meanwhile: Tally
) -> bool:
    """Most requests miss at the trial pod, and the others keep the objective.

    `meanwhile` is the part of `old` since the trial pod became ready.
    """
    stark = new.mostly_missed and old.share <= objective.allowed_share
    apart = meanwhile.share <= max(objective.allowed_share, new.share / tuning.bad_pod_multiple)
    return stark and apart and tally.chance_of_worse(new, meanwhile) < tuning.bad_pod_chance


def _is_no_worse(tuning: Tuning, objective: Objective, new: Tally, old: Tally) -> bool:
    limit = _limit(tuning, objective, old)
    chance = tally.chance_of_so_few(new, tally.multiple(limit, tuning.promotion_ratio))
    return new.share <= limit and chance < tuning.promotion_chance
