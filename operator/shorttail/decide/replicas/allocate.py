"""Grants claims within the maximum. Replicas are ordered at once, and released after a delay."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from shorttail.decide.assess.assessment import Assessment
from shorttail.decide.gpus.allotment import GpuClaim
from shorttail.decide.inputs import Pool
from shorttail.decide.replicas.claims import Claim, PoolClaims, ranked
from shorttail.decide.replicas.spreading import room_in
from shorttail.decide.state import Recommendation


@dataclass(frozen=True, slots=True)
class Allocation:
    replicas: int
    """What to order now."""
    target: int
    """What its claims were granted."""
    recommendations: tuple[Recommendation, ...]
    next_release: Recommendation | None
    gpu_claim: GpuClaim | None = None


def allocate(
    group: Assessment, claims: Mapping[str, PoolClaims], now: float
) -> dict[str, Allocation]:
    pools, maximum = group.observed.pools, group.policy.max_replicas
    targets = grant(ranked(pools, claims), pools, maximum)
    held = {p.name: _hold(group, p, claims[p.name], targets[p.name], now) for p in pools}
    kept = {name: each.replicas for name, each in held.items()}

    # A lowered maximum is an instruction, not a measurement, so the excess waits for nothing.
    staying = [name for name in kept if not claims[name].leaving]
    for _ in range(sum(kept[name] for name in staying) - maximum):
        kept[max(staying, key=lambda name: kept[name] - targets[name])] -= 1

    # Replicas that are still held count towards the maximum, so growth may have to wait for them.
    allocations = {}
    for pool in sorted(pools, key=lambda pool: -claims[pool.name].cover):
        name, spare = pool.name, room_in(pool, pools, kept, maximum)
        kept[name] += max(
            0, min(targets[name] - kept[name], spare), claims[name].minimum - kept[name]
        )
        timers = held[name].recommendations, held[name].next_release
        # Only a Pending pod shows that GPUs are back. It uses none, so it may pass a maximum.
        watches = pool.variant and claims[name].short and kept[name] == pool.scheduled
        allocations[name] = Allocation(kept[name] + bool(watches), targets[name], *timers)
    return allocations


def grant(claims: Iterable[Claim], pools: Sequence[Pool], maximum: int) -> dict[str, int]:
    """Each claim in turn gets as much as is left."""
    granted: dict[str, int] = {}
    for claim in claims:
        has, wanted = granted.get(claim.pool.name, 0), claim.replicas
        if not claim.guaranteed:
            wanted = min(wanted, has + room_in(claim.pool, pools, granted, maximum))
        granted[claim.pool.name] = max(has, wanted)
    return granted


def _hold(group: Assessment, pool: Pool, claims: PoolClaims, target: int, now: float) -> Allocation:
    """A pool keeps the most replicas that it has needed within its release delay."""
    unsure = (group.observed.undercounts or group.observed.history_pending) and pool.in_spec
    # No traffic can reach a pool that is still starting, which is no reason to cancel it.
    starting = not (pool.ready or pool.obstacle or target or claims.leaving)
    has = group.pools[pool.name].own_replicas
    needed, delay = has if unsure or starting else target, _release_delay(group, pool, now)
    # With no record, as after a restart, what is running counts as needed until now.
    was = group.before.of(pool.name)
    granted = was.gpu_share.granted if pool.allotment and was.gpu_share else 0
    earlier = was.recommendations or (Recommendation(max(has, granted), now),)
    peaks = [each for each in earlier if each.replicas > needed and now - each.at < delay]
    highest, *lower = recommendations = (*peaks, Recommendation(needed, now))
    kept = min(highest.replicas, has, pool.max_replicas)
    if claims.pending is not None:
        # A pod that has no GPU is not worth keeping for later.
        kept = min(kept, max(target, pool.scheduled))
    releases = lower and lower[0].replicas < kept
    release = Recommendation(lower[0].replicas, highest.at + delay) if releases else None
    return Allocation(kept, target, recommendations, release)


def _release_delay(group: Assessment, pool: Pool, now: float) -> float:
    policy = group.policy
    delays = [policy.scale_down_seconds]
    if group.observed.forecast is None or pool.load.standing_queue:
        # A dip in demand has to prove real. A forecast has allowed for that already.
        delays.append(max(policy.window_seconds, policy.load_window_seconds))
    if group.has_choice:
        delays.append(policy.load_window_seconds)  # Traffic that was shifted has then gone.
    if pool.allotment:
        delays.append(policy.load_window_seconds)  # Another model may get the GPU at once.
    if not pool.has_index:
        delays.append(policy.tuning.index_outage_seconds)
    for each in group.pools.values() if pool.variant else ():
        # GPUs that have just come back, as spot nodes do, may soon go again.
        if each.losses and each.pool.rank < pool.rank:
            wait = policy.tuning.stand_in_seconds * (1 << each.losses.count - 1)
            delays.append(wait * (now - each.losses.at < wait))
    return max(delays)
