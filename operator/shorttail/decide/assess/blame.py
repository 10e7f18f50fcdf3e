"""Whether a pool's breach began with a new revision."""

from dataclasses import replace

from shorttail.api.conditions import Diagnosis
from shorttail.decide.assess.health import Health
from shorttail.decide.assess.siblings import Comparison
from shorttail.decide.inputs import Pool
from shorttail.decide.policy import Policy
from shorttail.decide.state import PoolRevision, PoolState


def follow_revision(
    policy: Policy, pool: Pool, health: Health, diagnosis: Diagnosis, before: PoolState, now: float
) -> PoolRevision | None:
    was, pods = before.revision, [pod for pod in pool.pods if not pod.trial]
    if not pods:
        return was
    newest = max(pods, key=lambda pod: pod.created_at).revision
    if was is None:
        return PoolRevision(newest)
    if was.name != newest:
        # A breach that was there already is not this revision's.
        return PoolRevision(newest, None if before.breached else now, pool.load.arriving or 0)
    if was.changed_at is None or pool.blind:
        return was
    troubled = health.breached or health.failures_unexplained
    if was.blamed:
        # A breaker hides the breach by taking the traffic away.
        lasts = troubled or health.suspect or (before.breaker and before.breaker.is_limiting)
        return was if lasts else replace(was, changed_at=now, blamed=False)
    if troubled:
        other_cause = _has_other_cause(policy, pool, diagnosis, was, now)
        return PoolRevision(newest) if other_cause else replace(was, blamed=True)
    if any(pod.revision != newest for pod in pods):
        return replace(was, changed_at=now)
    recent = now - was.changed_at < policy.tuning.blame_windows * policy.window_seconds
    return was if recent else PoolRevision(newest)


def _has_other_cause(
    policy: Policy,
    pool: Pool,
    diagnosis: Diagnosis,
    revision: PoolRevision,
    now: float,
) -> bool:
    """Traffic has grown, retrieval is slow, or the pods that miss are not the new ones."""
    grown = pool.load.most_arriving > policy.tuning.blame_demand_ratio * revision.rps_before
    if diagnosis is Diagnosis.SLOW_RETRIEVAL or (diagnosis is Diagnosis.OVERLOADED and grown):
        return True
    compared = Comparison(policy, pool, now)
    missing = [pod for pod in pool.pods if pod.name in pool.stalled or compared.misses(pod)]
    new = [pod for pod in pool.pods if pod.revision == revision.name]
    well = sum(map(compared.is_well, new))
    # Behind a queue no pod may miss at all, as the time is lost at the front door.
    return bool(missing) and (well > len(new) - well or not any(pod in new for pod in missing))
