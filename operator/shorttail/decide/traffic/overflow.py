"""Where traffic goes when the primary's pools have no room: to peers, and then to the fallback."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

from shorttail.api.conditions import Diagnosis
from shorttail.decide.assess.assessment import Assessment
from shorttail.decide.assess.demand import mean_overflow
from shorttail.decide.inputs import Peer, Pool, eligible
from shorttail.decide.plan import GroupPlan
from shorttail.decide.policy import Policy
from shorttail.decide.state import FALLBACK_TARGET, OverflowShares, State, peer_target
from shorttail.decide.traffic.breaker import Breakers
from shorttail.decide.traffic.shares import OverflowTarget
from shorttail.decide.tuning import Tuning


def overflow_targets(
    groups: Sequence[Assessment],
    peers: Sequence[Peer],
    breakers: Breakers,
    demand_rps: float,
    state: State,
    now: float,
) -> list[OverflowTarget]:
    """To the primary, each peer is one target, and all of the fallback's pools are one more."""
    policy = groups[0].policy
    limits = [b.limit if (b := breakers.get(peer_target(p.region))) else 1 for p in peers]
    found = [
        (_of_peer(policy, peer, limit, demand_rps, state, now), limit)
        for peer, limit in zip(peers, limits, strict=True)
    ]
    # A peer whose breaker is open is still better than none, if nothing else can be used.
    trusted = any(target.usable and limit for target, limit in found)
    targets = [replace(t, usable=False) if trusted and not limit else t for t, limit in found]
    return targets + [_of_fallback(policy, g, breakers, demand_rps, state, now) for g in groups[1:]]


def fallback_demand_rps(
    primary: GroupPlan, fallback: Assessment, state: State, now: float
) -> float:
    """What the fallback is sent, and what it would be sent if it had room."""
    policy, demand_rps = primary.group.policy, primary.sizing.demand_rps
    share = primary.overflow_weights.get(FALLBACK_TARGET, 0) / 100
    loading = any(p.replicas - p.pool.unschedulable > p.pool.ready for p in primary.pools)
    sooner = fallback.lead_seconds < policy.tuning.fallback_lead_share * primary.lead_seconds
    # Fallback replicas are no help if the primary's own would be ready as soon.
    helps = sooner or not loading
    if primary.excess_share and helps:
        share = max(share, min(policy.max_fallback_share, primary.excess_share + share))
    rps = share * demand_rps + _chosen_rps(policy, fallback, demand_rps, state, now)
    # A queue sends the fallback more than its weight.
    return max(rps, fallback.observed.arriving) if policy.queues and helps else rps


def offer_rps(
    tuning: Tuning, pool: Pool, capacity_rps: float | None, overflow_weights: Mapping[str, int]
) -> float | None:
    """What a healthy pool offers to other clusters or, if negative, asks them to take back."""
    to_fallback = overflow_weights.get(FALLBACK_TARGET, 0)
    if sum(overflow_weights.values()) > to_fallback or to_fallback == 100 or not pool.serving:
        return -math.inf
    if capacity_rps is None or (arriving := pool.load.arriving) is None:
        return None
    if to_fallback:
        # Only the excess is asked back. Taking back everything would empty the pool, and refill it.
        return -arriving * to_fallback / (100 - to_fallback)
    full = pool.serving * capacity_rps
    left = tuning.target_utilisation * full - arriving
    # Between nearly full and full, no cluster needs to change anything.
    return 0.0 if pool.blind or (left < 0 and arriving <= full) else left


def history_with(
    policy: Policy, state: State, weights: Mapping[str, int], now: float
) -> tuple[OverflowShares, ...]:
    """The record of what was really sent away. Weights that are only shown do not count."""
    if not weights:
        return ()
    to_peers = sum(weight for name, weight in weights.items() if name != FALLBACK_TARGET)
    latest = OverflowShares(now, to_peers / 100, weights.get(FALLBACK_TARGET, 0) / 100)
    history = state.overflow_history
    last = history[-1] if history else OverflowShares(now, 0, 0)
    if policy.acting and (last.peers, last.fallback) != (latest.peers, latest.fallback):
        history = (*history, latest)
    start, ends = now - policy.load_window_seconds, (*history[1:], latest)
    return tuple(each for each, end in zip(history, ends, strict=False) if end.since > start)


def _of_peer(
    policy: Policy, peer: Peer, limit: float, demand_rps: float, state: State, now: float
) -> OverflowTarget:
    name, tuning = peer_target(peer.region), policy.tuning
    if peer.problem:
        return OverflowTarget(name, peer.priority, 0, 0, usable=False, reachable=peer.reachable)
    last = state.overflow_history[-1] if state.overflow_history else OverflowShares(0, 0, 0)
    has = room = min(state.overflow_weights.get(name, 0) / 100, last.peers)
    if peer.spare is not None:
        spare = peer.spare / demand_rps if demand_rps else (peer.spare > 0) - (peer.spare < 0)
        wait = tuning.peer_offer_load_windows if spare > 0 else tuning.peer_recall_load_windows
        up_to_date = (now - last.since) / policy.load_window_seconds >= wait
        room = has + spare if up_to_date else max(has, spare)
    room = _whole_percent(min(peer.max_share, limit, max(0, room)))
    usable = bool(peer.max_share and (peer.spare is not None or has))
    return OverflowTarget(name, peer.priority, room, room, in_use=has > 0, usable=usable)


def _of_fallback(
    policy: Policy,
    fallback: Assessment,
    breakers: Breakers,
    demand_rps: float,
    state: State,
    now: float,
) -> OverflowTarget:
    cap, tuning, group = policy.max_fallback_share, policy.tuning, fallback.observed
    pools = [] if group.withheld else [pool for pool in eligible(group.pools) if pool.serving]
    chosen = _chosen_rps(policy, fallback, demand_rps, state, now) / demand_rps if demand_rps else 0

    def limit(*, slack: bool) -> float:
        share, utilisation = -chosen, tuning.target_utilisation if slack else 1
        for each in (fallback.pools[pool.name] for pool in pools):
            rps = each.pool.serving * each.capacity_rps * utilisation
            fits = rps / demand_rps if demand_rps else 1
            # With no room anywhere else, a pool that is merely slow is still of use.
            binds = slack or each.diagnosis in (Diagnosis.FAILING, Diagnosis.SLOW_RETRIEVAL)
            breaker = breakers.get(each.pool.name) if binds else None
            share += min(fits, cap * breaker.limit) if breaker else fits
        return _whole_percent(min(cap, max(tuning.least_probe_share * bool(pools), share)))

    in_use = bool(state.overflow_weights.get(FALLBACK_TARGET))
    limits = limit(slack=True), limit(slack=False)
    return OverflowTarget(FALLBACK_TARGET, 0, *limits, in_use, bool(pools and cap), bool(pools))


def _chosen_rps(
    policy: Policy, fallback: Assessment, demand_rps: float, state: State, now: float
) -> float:
    """The requests that ask for the fallback: those that it gets beyond its weight."""
    if not policy.chosen_fallback:
        return 0.0
    _, share = mean_overflow(state.overflow_history, policy.load_window_seconds, now)
    return max(0.0, fallback.observed.arriving - share * demand_rps)


def _whole_percent(share: float) -> float:
    """Rounded down here, so that rounding the weights cannot pass a cap."""
    return math.floor(100 * share + Tuning.EPSILON) / 100
