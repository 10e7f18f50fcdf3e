"""A tier's pools judged, and what can be learned from them."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from shorttail.decide import capacity, coldstart, failures, health
from shorttail.decide.demand import chance, is_burst
from shorttail.decide.health import Health
from shorttail.decide.memory import ColdStarts, Cut, Learned, Memory
from shorttail.decide.policy import Policy
from shorttail.decide.snapshot import Pool, Snapshot


@dataclass(frozen=True, slots=True)
class Review:
    healths: Mapping[str, Health]
    swamped: Mapping[str, float]
    cuts: Mapping[str, Cut]
    learned: Learned
    capacity: float | None
    cold_starts: ColdStarts
    lead_seconds: float


def review(
    policy: Policy,
    pools: tuple[Pool, ...],
    whole: Snapshot,
    memory: Memory,
    now: float,
    at_least: float = 0,
) -> Review:
    """`pools` are those of one model, and `whole` has every place that traffic could go."""
    known = max(at_least, capacity.figure(policy, memory.learned) or 0) or None
    # A peer that is failing withdraws its offer.
    sound_peer = any(peer.spare is not None and not peer.problem for peer in whole.peers)
    healths = {
        pool.name: health.assess(
            policy, pool, known, sound_peer or failures.another_does_better(pool, whole.all_pools)
        )
        for pool in pools
    }
    learned = _learn(policy, pools, healths, memory, now)
    cold_starts = coldstart.record(memory.cold_starts, pools)
    steered = pools if policy.routed and (len(pools) > 1 or policy.has_outlets) else ()
    swamped = _swamped(policy, steered, known, memory, now)
    return Review(
        healths=healths,
        swamped=swamped,
        cuts=_cuts(policy, steered, healths, swamped, memory, now),
        learned=learned,
        capacity=max(at_least, capacity.figure(policy, learned) or 0) or None,
        cold_starts=cold_starts,
        lead_seconds=coldstart.lead_seconds(cold_starts, policy.load_window_seconds),
    )


def _swamped(
    policy: Policy, pools: tuple[Pool, ...], known: float | None, memory: Memory, now: float
) -> dict[str, float]:
    """The pools that were sent more than their capacity so lately that a breach is no surprise."""
    found, span = {}, policy.load_window_seconds
    for pool in pools:
        steady = now - memory.of(pool.name).steady_since(pool.ready, now) >= span
        if (
            not (known and pool.serving)
            or pool.stalled
            or (steady and capacity.has_slowed(pool, known))
        ):
            continue
        load, room, was = pool.load, known * pool.serving, memory.of(pool.name).swamped_at
        beyond = (load.arriving or 0) > room + chance(room, span) or is_burst(
            load.latest, room / 1.25, span
        )
        if load.crowded and (
            beyond or (was is not None and load.standing_queue and load.queue_growth < 0)
        ):
            found[pool.name] = now
        elif was is not None and now - was < policy.window_seconds + span / 2:
            found[pool.name] = was
    return found


def _cuts(
    policy: Policy,
    pools: tuple[Pool, ...],
    healths: Mapping[str, Health],
    swamped: Mapping[str, float],
    memory: Memory,
    now: float,
) -> dict[str, Cut]:
    cuts = {}
    for pool in pools:
        was, state = memory.of(pool.name), healths[pool.name]
        cut = health.with_more_replicas(was.cut, was.ready, pool.ready, now)
        if pool.name in swamped and not state.failing_regardless_of_load:
            # Weights follow capacity already. A cut as well would leave some of it unused.
            # A burst can breach a scrape before it shows, and is then at first taken for slowness.
            mistaken = (
                cut
                and not cut.relapses
                and not cut.rising
                and now - cut.since < policy.load_window_seconds
            )
            cut = replace(cut, suspect_at=now) if cut and not mistaken else None
        elif was.weight or cut:
            overloaded = capacity.load_explains(policy, memory.learned, pool)
            cut = health.next_cut(policy, cut, state, (was.weight or 0) / 100, overloaded, now)
        if cut:
            cuts[pool.name] = cut
    return cuts


def _learn(
    policy: Policy,
    pools: tuple[Pool, ...],
    healths: Mapping[str, Health],
    memory: Memory,
    now: float,
) -> Learned:
    if policy.capacity is not None:
        return memory.learned
    learned = memory.learned
    if learned.workload != policy.workload:
        learned = Learned(policy.workload)
    step = min(now - (memory.decided_at or now), policy.load_window_seconds)
    learned = capacity.weigh_requests(policy, learned, pools, step)
    for pool in pools:
        was, state = memory.of(pool.name), healths[pool.name]
        steady_for = now - was.steady_since(pool.ready, now)
        answered = pool.ready == pool.replicas and steady_for >= policy.window_seconds
        if steady_for >= policy.load_window_seconds and not state.failing_regardless_of_load:
            new_breach = state.failing and (answered or not was.failing)
            learned = capacity.learn(policy, learned, pool, state, new_breach, step)
    return learned
