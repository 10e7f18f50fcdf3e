"""From what each pool needs to what is ordered: up at once, down late, never past the maximum."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from shorttail.decide.memory import Memory
from shorttail.decide.policy import Policy
from shorttail.decide.snapshot import Pool, Snapshot

INDEX_OUTAGE_SECONDS = 300
"""A region keeps its GPUs this long without its index, since they may be hard to get back."""


@dataclass(frozen=True, slots=True)
class Need:
    """A pool's claims on the maximum, the strongest first."""

    minimum: int
    carrying: int
    """For the traffic that it has now."""
    covering: int
    """For the traffic that it should take from a pool in trouble."""
    home: int
    leaving: bool = False


@dataclass(frozen=True, slots=True)
class Order:
    replicas: int
    target: int
    surplus_since: float | None
    release_at: float | None


def release_delay(policy: Policy, snapshot: Snapshot, pool: Pool) -> float:
    delays = [policy.scale_down_seconds]
    if snapshot.outlook is None or pool.load.standing_queue:
        # A dip in demand has to prove real. A forecast has allowed for that already.
        delays.append(max(policy.window_seconds, policy.load_window_seconds))
    if len(snapshot.pools) > 1:
        delays.append(policy.load_window_seconds)  # For shifted traffic to have gone.
    if not pool.has_index:
        delays.append(INDEX_OUTAGE_SECONDS)
    return max(delays)


def place(
    policy: Policy,
    snapshot: Snapshot,
    needs: Mapping[str, Need],
    memory: Memory,
    now: float,
) -> dict[str, Order]:
    pools, unsure = snapshot.pools, snapshot.blind or snapshot.history_pending
    targets = _targets(policy, pools, needs)
    # A lowered maximum is an instruction, not a measurement, so it waits for nothing.
    over_maximum = sum(p.replicas for p in pools if not needs[p.name].leaving) > policy.max_replicas

    kept: dict[str, int] = {}
    surplus_since: dict[str, float | None] = {}
    for pool in pools:
        target, since = targets[pool.name], memory.of(pool.name).surplus_since
        # No traffic can reach a pool that is still starting, which is no reason to cancel it.
        starting = not (pool.ready or pool.obstacle or target or needs[pool.name].leaving)
        if target >= pool.replicas or (unsure and pool.in_spec) or starting:
            since = None
        elif since is None:
            since = now
        due = since is not None and now - since >= release_delay(policy, snapshot, pool)
        if due or over_maximum:
            kept[pool.name], surplus_since[pool.name] = min(target, pool.replicas), None
        else:
            kept[pool.name], surplus_since[pool.name] = min(pool.replicas, pool.max_replicas), since

    spare = policy.max_replicas - sum(kept.values())
    orders = {}
    for pool in sorted(pools, key=lambda pool: -needs[pool.name].covering):
        name = pool.name
        growth = max(0, min(targets[name] - kept[name], spare), needs[name].minimum - kept[name])
        spare -= growth
        since = surplus_since[name]
        release_at = None if since is None else since + release_delay(policy, snapshot, pool)
        orders[name] = Order(kept[name] + growth, targets[name], since, release_at)
    return orders


def _targets(policy: Policy, pools: Sequence[Pool], needs: Mapping[str, Need]) -> dict[str, int]:
    targets = {name: need.minimum for name, need in needs.items()}

    def grant(group: Sequence[Pool], claims: Mapping[str, int]) -> None:
        for pool in group:
            claim = min(claims[pool.name], pool.max_replicas)
            spare = policy.max_replicas - sum(targets.values())
            targets[pool.name] += max(0, min(claim - targets[pool.name], spare))

    ranked = sorted(pools, key=lambda pool: pool.priority)
    staying = [pool for pool in ranked if not needs[pool.name].leaving]
    leaving = [pool for pool in ranked if needs[pool.name].leaving]
    carrying = {name: need.carrying for name, need in needs.items()}
    # One replica more than is ready comes before a claim of a pool that is handing traffic over.
    # At the maximum, replicas then change places one at a time instead of never.
    taking_over = {
        pool.name: min(max(need.covering, need.home if leaving else 0), pool.ready + 1)
        for pool in staying
        for need in [needs[pool.name]]
    }
    grant(staying, taking_over)
    grant(ranked, carrying)
    grant(staying, {name: need.covering for name, need in needs.items()})
    grant(staying, {name: need.home for name, need in needs.items()})
    for pool in () if any(pool.serving for pool in staying) else leaving:
        # Even at a maximum of one, the old replica serves until the new one can.
        targets[pool.name] = max(targets[pool.name], min(1, carrying[pool.name]))
    return targets
