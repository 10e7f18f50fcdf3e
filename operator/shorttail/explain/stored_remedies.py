"""Maps bad pods, replacements and trials to and from status, as `stored` does for the rest."""

from shorttail.api.remediation import (
    BadPodStatus,
    ComparisonStatus,
    PoolRevisionStatus,
    ReplacementStatus,
    RolloutStatus,
    TallyStatus,
)
from shorttail.api.status import AIDeploymentStatus, PoolStatus
from shorttail.api.times import no_later, stamp
from shorttail.decide.assess.tally import Tally, guarded
from shorttail.decide.policy import Policy
from shorttail.decide.remedies.state import PoolRemedy, Remedies, Replacement, Trial
from shorttail.decide.state import BadPod, PoolRevision
from shorttail.explain import wording


def remedies(status: AIDeploymentStatus, now: float) -> Remedies:
    pools = {pool.name: _remedy(pool, now) for pool in status.pools if pool.replacements}
    return Remedies(pools, _trial(status.rollout, now) if status.rollout else None)


def bad_pod_status(bad: BadPod) -> BadPodStatus:
    return BadPodStatus(name=bad.name, fault=bad.fault, since=stamp(bad.since))


def bad_pods(pool: PoolStatus, now: float) -> tuple[BadPod, ...]:
    # Seen a moment ago and not now, so that nothing is evicted without fresh evidence.
    return tuple(
        BadPod(b.name, b.fault, no_later(b.since, now), now - 1) for b in pool.bad_pods or ()
    )


def revision_status(revision: PoolRevision) -> PoolRevisionStatus:
    if revision.changed_at is None:
        return PoolRevisionStatus(name=revision.name)
    return PoolRevisionStatus(
        name=revision.name,
        changed_at=stamp(revision.changed_at),
        requests_per_second_before=wording.rounded(revision.rps_before),
        blamed=revision.blamed or None,
    )


def revision(status: PoolRevisionStatus, now: float) -> PoolRevision:
    changed_at = no_later(status.changed_at, now) if status.changed_at else None
    rps = status.requests_per_second_before or 0
    return PoolRevision(status.name, changed_at, rps, bool(status.blamed))


def replacements_status(remedy: PoolRemedy) -> list[ReplacementStatus]:
    return [
        ReplacementStatus(
            pod=each.pod,
            node=each.node,
            since=stamp(each.since),
            surge=each.surge,
            surge_refused=each.surge_refused,
            evicted=each.evicted,
            until=stamp(each.until) if each.until else None,
        )
        for each in (*remedy.past, remedy.current)
        if each
    ]


def _remedy(pool: PoolStatus, now: float) -> PoolRemedy:
    found = [
        Replacement(
            each.pod,
            each.node,
            no_later(each.since, now),
            each.surge,
            each.surge_refused,
            each.evicted,
            no_later(each.until, now) if each.until else None,
        )
        for each in pool.replacements or ()
    ]
    current = next((each for each in found if each.until is None), None)
    return PoolRemedy(current, tuple(each for each in found if each.until))


def rollout_status(policy: Policy, trial: Trial, message: str) -> RolloutStatus:
    def tally(counted: Tally) -> TallyStatus:
        return TallyStatus(requests=counted.requests, missed=counted.missed)

    return RolloutStatus(
        revision=trial.revision,
        generation=trial.generation,
        phase=trial.phase,
        message=message,
        ending=trial.ending,
        detail=trial.detail,
        pool=trial.pool,
        borrows_replica=trial.borrows_replica or None,
        since=stamp(trial.since),
        failing_since=stamp(trial.failing_since) if trial.failing_since else None,
        windows=trial.windows,
        counted_until=stamp(trial.counted_until) if trial.counted_until else None,
        figures=[
            ComparisonStatus(
                name=wording.subject(objective), trial=tally(new), last_good=tally(old)
            )
            for objective, (new, old) in zip(guarded(policy), trial.figures, strict=False)
        ],
    )


def _trial(status: RolloutStatus, now: float) -> Trial:
    def tally(stored: TallyStatus) -> Tally:
        return Tally(stored.requests, min(stored.missed, stored.requests))

    return Trial(
        revision=status.revision,
        generation=status.generation,
        since=no_later(status.since, now),
        pool=status.pool,
        borrows_replica=bool(status.borrows_replica),
        failing_since=no_later(status.failing_since, now) if status.failing_since else None,
        windows=status.windows,
        counted_until=no_later(status.counted_until, now) if status.counted_until else 0,
        figures=tuple((tally(each.trial), tally(each.last_good)) for each in status.figures),
        ending=status.ending,
        detail=status.detail,
    )
