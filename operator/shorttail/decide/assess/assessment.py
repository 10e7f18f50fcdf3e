"""Everything that the rest of a decision needs to know about each pool and group."""

from collections.abc import Mapping
from dataclasses import dataclass

from shorttail.api.conditions import Diagnosis
from shorttail.decide.assess import blame, callers, capacity, coldstart, health, siblings
from shorttail.decide.assess.diagnosis import diagnose
from shorttail.decide.assess.health import Health
from shorttail.decide.inputs import Group, Pool, Role, Snapshot
from shorttail.decide.policy import Policy
from shorttail.decide.state import (
    BadPod,
    ColdStarts,
    GroupState,
    Learned,
    Overload,
    PoolRevision,
    PoolState,
    Shortage,
    State,
)


@dataclass(frozen=True, slots=True)
class PoolAssessment:
    pool: Pool
    before: PoolState
    health: Health
    diagnosis: Diagnosis
    overload: Overload | None
    bad_pods: tuple[BadPod, ...]
    revision: PoolRevision | None
    capacity_rps: float
    """For one replica. Until that is known, it is assumed."""
    lead_seconds: float
    """How long before it is needed a replica must be ordered."""
    shortage: Shortage | None
    callers: float
    """The share of all traffic that names this pool's region."""


@dataclass(frozen=True, slots=True)
class Assessment:
    """What has been worked out about one group."""

    observed: Group
    before: GroupState
    pools: Mapping[str, PoolAssessment]
    has_choice: bool
    """Traffic has more than one place to go: another pool, a peer or the other group."""
    learned: Learned
    capacity_rps: float | None
    """What the group is sized by. None until a primary replica has been seen at work."""
    cold_starts: ColdStarts
    lead_seconds: float

    @property
    def policy(self) -> Policy:
        return self.observed.policy


def assess(snapshot: Snapshot, state: State, demand_rps: float, now: float) -> list[Assessment]:
    assumed_rps = capacity.assumed_rps(snapshot.primary, demand_rps)
    found: list[Assessment] = []
    for group in snapshot.groups:
        before = state.of(group.role)
        # Until it meets a limit of its own, a smaller model is taken to be no slower.
        has_own = group.policy.capacity_rps or before.learned.sla_tokens_per_second
        least_rps = found[0].capacity_rps or 0 if found and not has_own else 0
        found.append(_assess_group(snapshot, group, before, least_rps, assumed_rps, now))
    return found


def _assess_group(
    snapshot: Snapshot,
    group: Group,
    before: GroupState,
    least_rps: float,
    assumed_rps: float,
    now: float,
) -> Assessment:
    policy, learned = group.policy, capacity.still_valid(group, before.learned)
    known_rps = max(least_rps, capacity.known_rps(policy, learned) or 0) or None
    findings, overloads, bad_pods = {}, {}, {}
    for pool in group.pools:
        checked = health.check(policy, pool, known_rps, _better_elsewhere(snapshot, pool))
        was = before.of(pool.name)
        bad_pods[pool.name] = bad = siblings.bad_pods(policy, pool, was, now)
        diagnosis, overloads[pool.name] = diagnose(policy, pool, checked, bad, learned, was, now)
        findings[pool.name] = checked, diagnosis
    learned = capacity.update(group, learned, findings, before, now)
    capacity_rps = max(least_rps, capacity.known_rps(policy, learned) or 0) or None
    cold_starts = coldstart.record(group, before.cold_starts)
    lead_seconds = coldstart.lead_seconds(policy, cold_starts)
    own_callers = callers.estimate(group, before, now)
    pools = {
        pool.name: PoolAssessment(
            pool,
            before.of(pool.name),
            *findings[pool.name],
            overload=overloads[pool.name],
            bad_pods=bad_pods[pool.name],
            revision=blame.follow_revision(
                policy, pool, *findings[pool.name], before.of(pool.name), now
            ),
            capacity_rps=capacity_rps or assumed_rps,
            lead_seconds=lead_seconds,
            shortage=_shortage(pool, before.of(pool.name).shortage, now),
            callers=own_callers.get(pool.name, 0.0),
        )
        for pool in group.pools
    }
    has_choice = len(snapshot.all_pools) + len(snapshot.peers) > 1
    if group.role is Role.FALLBACK:
        # It has to be sized before it has ever had a request.
        capacity_rps = capacity_rps or assumed_rps
    return Assessment(
        group, before, pools, has_choice, learned, capacity_rps, cold_starts, lead_seconds
    )


def _better_elsewhere(snapshot: Snapshot, pool: Pool) -> bool:
    """A peer that is failing withdraws its offer, so one that makes an offer does better."""
    if any(peer.spare is not None and not peer.problem for peer in snapshot.peers):
        return True
    return health.another_does_better(snapshot.primary.policy.tuning, pool, snapshot.all_pools)


def _shortage(pool: Pool, was: Shortage | None, now: float) -> Shortage | None:
    """A shortage outlasts its Pending pods. It ends when one more pod has been scheduled."""
    if pool.unschedulable and pool.obstacle:
        return Shortage(pool.scheduled, was.since if was else now, pool.obstacle)
    return was if was and pool.scheduled <= was.fits else None
