"""Circuit breakers: a limit on the share of traffic that a faulty pool, or a peer, may have.

    closed --fault--> OPEN --well--> HALF_OPEN --limit lifted--> PROBATION --time--> closed
                        ^--- fault (a relapse) ---'----------------'

An overloaded pool opens no breaker. Weights follow capacity already, and a limit on top of that
would push the excess onto the next pool and overload that one too.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

from shorttail.api.conditions import Diagnosis
from shorttail.decide.assess.assessment import Assessment, PoolAssessment
from shorttail.decide.inputs import Peer, eligible
from shorttail.decide.policy import Policy
from shorttail.decide.state import Breaker, Phase, State, peer_target

Breakers = Mapping[str, Breaker]
"""By pool or peer."""


def update_breakers(
    groups: Sequence[Assessment], peers: Sequence[Peer], state: State, now: float
) -> Breakers:
    found = {
        name: of_pool(group.policy, each, now)
        for group in groups
        if group.policy.routed and group.has_choice
        for name, each in group.pools.items()
    }
    for peer in peers:
        found[peer_target(peer.region)] = _of_peer(groups[0].policy, peer, state, now)
    return {name: breaker for name, breaker in found.items() if breaker}


def of_pool(policy: Policy, each: PoolAssessment, now: float) -> Breaker | None:
    breaker, health = each.before.breaker, each.health
    if each.diagnosis.is_fault and health.breached and (breaker or each.before.weight):
        breaker = _opened(policy, breaker, _probe_share(policy), now)
        # A window after it opened, the verdict is about the probe alone.
        if health.mostly_late and now - breaker.since >= policy.window_seconds:
            breaker = replace(breaker, limit=policy.tuning.least_probe_share, mostly_late=True)
        retrieval = each.diagnosis is Diagnosis.SLOW_RETRIEVAL
        return replace(breaker, slow_retrieval=breaker.slow_retrieval or retrieval)
    if breaker and breaker.is_limiting and (health.suspect or health.breached):
        return replace(breaker, suspect_at=now)
    return breaker and _recovering(policy, breaker, health.measured, now)


def next_rise(policy: Policy, breaker: Breaker, measured: bool) -> float:
    """When the limit rises if nothing goes wrong. Each relapse doubles the wait."""
    after_last_step = breaker.since + policy.window_seconds * (1 << breaker.relapses)
    if measured or breaker.phase is not Phase.OPEN:
        return after_last_step
    idle_seconds = policy.tuning.idle_windows * policy.window_seconds
    return max(after_last_step, breaker.suspect_at + idle_seconds)


def limited_pools(group: Assessment, breakers: Breakers) -> tuple[set[str], set[str]]:
    """The limited pools that others should warm up to cover, and those with slow retrieval.

    If every pool is limited, those that are mostly on time are left out. They then scale up, and
    cover for the ones that are mostly late.
    """
    limited = {n: breakers[n] for n in group.pools if n in breakers and breakers[n].is_limiting}
    slow_retrieval = {name for name, breaker in limited.items() if breaker.slow_retrieval}
    needs_cover = limited.keys() - slow_retrieval
    worst = {name for name in needs_cover if limited[name].mostly_late}
    if worst and all(pool.name in limited for pool in eligible(group.observed.pools)):
        needs_cover = worst | {n for n in needs_cover if not group.pools[n].health.mostly_on_time}
    return needs_cover, slow_retrieval


def _of_peer(policy: Policy, peer: Peer, state: State, now: float) -> Breaker | None:
    """A peer reports on itself, so it needs no probe. It must be well for a whole window."""
    breaker = state.peer_breakers.get(name := peer_target(peer.region))
    if peer.problem and (breaker or state.overflow_weights.get(name)):
        return _opened(policy, breaker, 0, now)
    if breaker and now - breaker.suspect_at >= policy.window_seconds:
        return _recovering(policy, breaker, measured=True, now=now)
    return breaker


def _opened(policy: Policy, breaker: Breaker | None, probe_share: float, now: float) -> Breaker:
    """The limit falls to a probe at once. That is safe, as it binds only if others have room."""
    if breaker and breaker.phase is Phase.OPEN:
        return replace(breaker, suspect_at=now)
    relapses = min(policy.tuning.most_relapses, breaker.relapses + 1) if breaker else 0
    return Breaker(Phase.OPEN, probe_share, now, now, relapses)


def _recovering(policy: Policy, breaker: Breaker, measured: bool, now: float) -> Breaker | None:
    tuning = policy.tuning
    if breaker.phase is Phase.PROBATION:
        over = now - breaker.since >= tuning.probation_windows * policy.window_seconds
        return None if over else breaker
    if now < next_rise(policy, breaker, measured):
        return breaker
    limit = round(
        max(tuning.rise_factor * breaker.limit, breaker.limit + tuning.least_rise_share), 2
    )
    phase, limit = (
        (Phase.PROBATION, 1) if limit > tuning.last_step_share else (Phase.HALF_OPEN, limit)
    )
    return replace(breaker, phase=phase, limit=limit, since=now, mostly_late=False)


def _probe_share(policy: Policy) -> float:
    """Enough traffic to measure a bad pool, and too little to break the SLA as a whole."""
    tuning = policy.tuning
    share = math.floor(policy.allowed_share * (100 * tuning.probe_allowance_share)) / 100
    return min(tuning.largest_probe_share, max(tuning.least_probe_share, share))
