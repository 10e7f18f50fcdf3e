"""Everything that the rest of a decision needs to know about each pool and group."""

from collections.abc import Mapping
from dataclasses import dataclass

from shorttail.api.conditions import Diagnosis
from shorttail.decide.assess import blame, callers, capacity, coldstart, health, siblings, variants
from shorttail.decide.assess.diagnosis import diagnose
from shorttail.decide.assess.health import Health
from shorttail.decide.inputs import Group, Pool, Role, Snapshot
from shorttail.decide.policy import Policy
from shorttail.decide.state import (
    BadPod,
    ColdStarts,
    GroupState,
    Losses,
    Overload,
    PoolRevision,
    PoolState,
    Shortage,
    State,
    VariantState,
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
    losses: Losses | None
    callers: float
    """The share of all traffic that names this pool's region."""

    @property
    def own_replicas(self) -> int:
        """Those that are ordered, less a GPUBudget's spare ones."""
        share, replicas = self.pool.allotment and self.before.gpu_share, self.pool.replicas
        return max(min(replicas, share.wanted), replicas - share.spare) if share else replicas

    @property
    def ration(self) -> int | None:
        """The most replicas that its GPUBudget allows, while that is fewer than are wanted."""
        if not (allotment := self.pool.allotment):
            return None
        if answer := allotment.answer:
            return answer.entitled if answer.rationed else None
        share = self.before.gpu_share
        return share.granted if share and share.granted < share.wanted else None

    @property
    def fits(self) -> int | None:
        """The most replicas that it can get GPUs for, if it is short of them."""
        limits = (self.shortage.fits if self.shortage else None, self.ration)
        return min((limit for limit in limits if limit is not None), default=None)


@dataclass(frozen=True, slots=True)
class Assessment:
    """What has been worked out about one group."""

    observed: Group
    before: GroupState
    pools: Mapping[str, PoolAssessment]
    has_choice: bool
    """Traffic has more than one place to go: another pool, a peer or the other group."""
    variants: Mapping[str | None, VariantState]
    """The preferred one comes first."""
    capacity_rps: float | None
    """The preferred variant's. None until a primary replica has been seen at work."""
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


@dataclass(frozen=True, slots=True)
class _Findings:
    health: Health
    diagnosis: Diagnosis
    overload: Overload | None
    bad_pods: tuple[BadPod, ...]


def _assess_group(
    snapshot: Snapshot,
    group: Group,
    before: GroupState,
    least_rps: float,
    assumed_rps: float,
    now: float,
) -> Assessment:
    policy, parts, states = group.policy, variants.split(group), {}
    findings: dict[str, _Findings] = {}
    for name, part in parts.items():
        found, states[name] = _assess_variant(snapshot, part, before, name, least_rps, now)
        findings |= found
    rates = variants.capacities(parts, states, least_rps)
    # A variant that has never started is taken to be as quick as one that has.
    measured = next((s.cold_starts for s in states.values() if s.cold_starts.seconds), ColdStarts())
    starts = {n: s.cold_starts if s.cold_starts.seconds else measured for n, s in states.items()}
    own_callers, pools = callers.estimate(group, before, now), {}
    for pool in group.pools:
        was, own = before.of(pool.name), findings[pool.name]
        pools[pool.name] = PoolAssessment(
            *(pool, was, own.health, own.diagnosis, own.overload, own.bad_pods),
            revision=blame.follow_revision(policy, pool, own.health, own.diagnosis, was, now),
            capacity_rps=rates[pool.variant] or assumed_rps,
            lead_seconds=coldstart.lead_seconds(policy, starts[pool.variant]),
            shortage=_shortage(pool, was.shortage, now),
            losses=variants.losses(policy.tuning, pool, was, now),
            callers=own_callers.get(pool.name, 0.0),
        )
    first = next(iter(parts))
    return Assessment(
        group,
        before,
        pools,
        has_choice=len(snapshot.all_pools) + len(snapshot.peers) > 1,
        variants=states,
        # A fallback has to be sized before it has ever had a request.
        capacity_rps=rates[first] or (assumed_rps if group.role is Role.FALLBACK else None),
        cold_starts=starts[first],
        lead_seconds=max(coldstart.lead_seconds(policy, each) for each in starts.values()),
    )


def _assess_variant(
    snapshot: Snapshot,
    part: Group,
    before: GroupState,
    name: variants.Name,
    least_rps: float,
    now: float,
) -> tuple[dict[str, _Findings], VariantState]:
    policy, known = part.policy, before.of_variant(name)
    learned = capacity.still_valid(part, known.learned)
    known_rps = max(least_rps, capacity.known_rps(policy, learned) or 0) or None
    found = {}
    for pool in part.pools:
        was = before.of(pool.name)
        checked = health.check(policy, pool, known_rps, _better_elsewhere(snapshot, pool))
        bad = siblings.bad_pods(policy, pool, was, now)
        found[pool.name] = _Findings(
            checked, *diagnose(policy, pool, checked, bad, learned, was, now), bad
        )
    diagnosed = {pool: (each.health, each.diagnosis) for pool, each in found.items()}
    learned = capacity.update(part, learned, diagnosed, before, now)
    return found, VariantState(learned, coldstart.record(part, known.cold_starts))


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
