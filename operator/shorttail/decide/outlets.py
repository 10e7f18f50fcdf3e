"""Where traffic goes when this cluster's primary pools have no room: peers, then the fallback."""

import math
from collections.abc import Sequence
from dataclasses import replace

from shorttail.decide import health, placement
from shorttail.decide.demand import mean_away
from shorttail.decide.memory import Away, Cut, Memory
from shorttail.decide.policy import Policy
from shorttail.decide.review import Review
from shorttail.decide.sizing import TARGET_UTILISATION
from shorttail.decide.snapshot import Peer, Pool, Snapshot
from shorttail.decide.traffic import FALLBACK, Outlet, Weights


def peer_key(region: str) -> str:
    return f"/peer/{region}"


def remember(policy: Policy, memory: Memory, weights: Weights, now: float) -> tuple[Away, ...]:
    """What was really sent away. Weights that are only shown do not count."""
    fallback = weights.get(FALLBACK, 0) / 100
    latest = Away(now, sum(w for name, w in weights.items() if name != FALLBACK) / 100, fallback)
    away = memory.away
    last = away[-1] if away else Away(now, 0, 0)
    if policy.acting and (last.peers, last.fallback) != (latest.peers, latest.fallback):
        away = (*away, latest)
    start = now - policy.load_window_seconds
    return tuple(
        a for a, after in zip(away, (*away[1:], latest), strict=False) if after.since > start
    )


def peer_cuts(policy: Policy, peers: Sequence[Peer], memory: Memory, now: float) -> dict[str, Cut]:
    """A peer that fails while it has traffic gets that back in steps, as a pool does."""
    cuts: dict[str, Cut] = {}
    for peer in peers:
        cut = memory.peer_cuts.get(name := peer_key(peer.region))
        if peer.problem and (cut.rising if cut else memory.outlets.get(name)):
            cut = Cut(0, now, now, min(health.MAX_RELAPSES, cut.relapses + 1) if cut else 0)
        elif cut and peer.problem:
            cut = replace(cut, suspect_at=now)
        elif cut and now - cut.suspect_at >= policy.window_seconds:
            cut = health.recovering(policy, cut, measured=True, now=now)
        cuts |= {name: cut} if cut else {}
    return cuts


def of_peers(
    policy: Policy, peers: Sequence[Peer], rate: float, memory: Memory, now: float
) -> list[Outlet]:
    cuts = (memory.peer_cuts.get(peer_key(peer.region)) for peer in peers)
    limits = [cut.limit if cut else 1 for cut in cuts]
    found = [
        _of_peer(policy, p, limit, rate, memory, now)
        for p, limit in zip(peers, limits, strict=True)
    ]
    # When nothing serves here, a peer that has lately been down is still better than none.
    trusted = any(outlet.usable and limit for outlet, limit in zip(found, limits, strict=True))
    return [
        replace(outlet, usable=False) if trusted and not limit else outlet
        for outlet, limit in zip(found, limits, strict=True)
    ]


def _of_peer(
    policy: Policy, peer: Peer, limit: float, rate: float, memory: Memory, now: float
) -> Outlet:
    name = peer_key(peer.region)
    has = memory.outlets.get(name, 0) / 100
    sent = memory.away[-1].peers if memory.away else 0
    has = room = min(has, sent)
    if peer.problem:
        return Outlet(name, peer.priority, 0, 0, usable=False, reachable=peer.reachable)
    if peer.spare is not None:
        spare = peer.spare / rate if rate else math.copysign(1, peer.spare) * bool(peer.spare)
        # Until a window has passed, its figure does not yet allow for what it was last sent.
        steady = (now - (memory.away[-1].since if memory.away else 0)) / policy.load_window_seconds
        room = has + spare if steady >= (1.5 if spare > 0 else 0.75) else max(has, spare)
    room = _whole_percent(min(peer.max_share, limit, max(0, room)))
    return Outlet(
        name,
        peer.priority,
        room,
        room,
        in_use=has > 0,
        usable=bool(peer.max_share and (peer.spare is not None or has)),
    )


def of_fallback(
    policy: Policy,
    small: Snapshot,
    seen: Review,
    capacity: float,
    rate: float,
    memory: Memory,
    now: float,
) -> Outlet:
    cap = policy.max_fallback_share
    pools = [] if small.withheld else [p for p in placement.eligible(small.pools) if p.serving]
    chosen = chosen_rate(policy, small, rate, memory, now) / rate if rate else 0

    def room(*, slack: bool) -> float:
        share = -chosen
        for pool in pools:
            fits = (
                pool.serving * capacity * (TARGET_UTILISATION if slack else 1) / rate if rate else 1
            )
            # With no room anywhere else, a pool that is merely slow is still of use.
            binding = slack or seen.healths[pool.name].failing_regardless_of_load
            cut = seen.cuts.get(pool.name) if binding else None
            share += min(fits, cap * cut.limit) if cut else fits
        return _whole_percent(min(cap, max(0.01 * bool(pools), share)))

    in_use, usable = bool(memory.outlets.get(FALLBACK)), bool(pools and cap)
    return Outlet(FALLBACK, 0, room(slack=True), room(slack=False), in_use, usable, bool(pools))


def chosen_rate(policy: Policy, small: Snapshot, rate: float, memory: Memory, now: float) -> float:
    """Requests a second that ask for the fallback by a header."""
    if not policy.chosen_fallback:
        return 0.0
    _, share = mean_away(memory.away, policy.load_window_seconds, now)
    return max(0.0, small.arriving - share * rate)


def spare(pool: Pool, capacity: float | None, in_trouble: bool, away: Weights) -> float | None:
    """What a pool offers to other clusters. Between nearly full and full, nobody need change."""
    small = away.get(FALLBACK, 0)
    if in_trouble or sum(away.values()) > small or small == 100 or not pool.serving:
        return -math.inf
    if capacity is None or pool.load.arriving is None:
        return None
    if small:
        # Only the excess is asked back. Taking back everything would empty the pool, and refill it.
        return -pool.load.arriving * small / (100 - small)
    full = pool.serving * capacity
    left = TARGET_UTILISATION * full - pool.load.arriving
    return 0.0 if pool.blind or (left < 0 and pool.load.arriving <= full) else left


def _whole_percent(share: float) -> float:
    """Rounded down here, so that rounding the weights cannot pass a cap."""
    return math.floor(100 * share + 1e-9) / 100
