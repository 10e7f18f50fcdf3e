"""From what each pool needs to what is ordered: up at once, down late, never past the maximum."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from shorttail.decide.memory import Level, Memory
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
    pending: int | None = None
    """Where GPUs are short: with the pods that wait for one, if the maximum has room for them."""


@dataclass(frozen=True, slots=True)
class Order:
    replicas: int
    target: int
    needed: tuple[Level, ...]
    next_release: Level | None


def release_delay(policy: Policy, snapshot: Snapshot, pool: Pool) -> float:
    delays = [policy.scale_down_seconds]
    if snapshot.forecast is None or pool.load.standing_queue:
        # A dip in demand has to prove real. A forecast has allowed for that already.
        delays.append(max(policy.window_seconds, policy.load_window_seconds))
    if len(snapshot.pools) > 1 or policy.has_outlets:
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
    pools = snapshot.pools
    targets = _targets(policy, pools, needs)
    kept, needed, releases = {}, {}, {}
    for pool in pools:
        name, delay = pool.name, release_delay(policy, snapshot, pool)
        wanted = (
            pool.replicas
            if _must_hold(snapshot, pool, targets[name], needs[name])
            else targets[name]
        )
        # With no record, as after a restart, what is running counts as needed until now.
        earlier = memory.of(name).needed or (Level(pool.replicas, now),)
        peaks = [level for level in earlier if level.replicas > wanted and now - level.at < delay]
        highest, *lower = needed[name] = (*peaks, Level(wanted, now))
        kept[name] = min(highest.replicas, pool.replicas, pool.max_replicas)
        if needs[name].pending is not None:
            # A pod that has no GPU is not worth keeping for later.
            kept[name] = min(kept[name], max(targets[name], pool.scheduled))
        if lower and lower[0].replicas < kept[name]:
            releases[name] = Level(lower[0].replicas, highest.at + delay)

    # A lowered maximum is an instruction, not a measurement, so the excess waits for nothing.
    staying = [pool.name for pool in pools if not needs[pool.name].leaving]
    for _ in range(sum(kept[name] for name in staying) - policy.max_replicas):
        kept[max(staying, key=lambda name: kept[name] - targets[name])] -= 1

    spare = policy.max_replicas - sum(kept.values())
    orders = {}
    for pool in sorted(pools, key=lambda pool: -needs[pool.name].covering):
        name = pool.name
        growth = max(0, min(targets[name] - kept[name], spare), needs[name].minimum - kept[name])
        spare -= growth
        orders[name] = Order(kept[name] + growth, targets[name], needed[name], releases.get(name))
    return orders


def _must_hold(snapshot: Snapshot, pool: Pool, target: int, need: Need) -> bool:
    unsure = (snapshot.undercounts or snapshot.history_pending) and pool.in_spec
    # No traffic can reach a pool that is still starting, which is no reason to cancel it.
    starting = not (pool.ready or pool.obstacle or target or need.leaving)
    return unsure or starting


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
    grant(staying, {name: need.pending or 0 for name, need in needs.items()})
    for pool in () if any(pool.serving for pool in staying) else leaving:
        # Even at a maximum of one, the old replica serves until the new one can.
        targets[pool.name] = max(targets[pool.name], min(1, carrying[pool.name]))
    return targets
