"""Circuit breakers: a limit on the share of traffic that a pool in breach, or a peer, may have."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

from shorttail.decide.assess import diagnosis
from shorttail.decide.assess.assessment import Assessment, PoolAssessment
from shorttail.decide.assess.health import Health
from shorttail.decide.inputs import Peer, eligible
from shorttail.decide.policy import Policy
from shorttail.decide.state import Breaker, State, peer_target

Breakers = Mapping[str, Breaker]
"""By pool or peer."""


def update_breakers(
    groups: Sequence[Assessment], peers: Sequence[Peer], state: State, now: float
) -> Breakers:
    found = {
        name: _of_pool(group, each, now)
        for group in groups
        if group.policy.routed and group.has_choice
        for name, each in group.pools.items()
    }
    for peer in peers:
        found[peer_target(peer.region)] = _of_peer(groups[0].policy, peer, state, now)
    return {name: breaker for name, breaker in found.items() if breaker}


def _of_pool(group: Assessment, each: PoolAssessment, now: float) -> Breaker | None:
    policy, pool, was = group.policy, each.pool, each.before
    cut = was.breaker
    if cut and cut.overloaded and cut.limit < 1 and 0 < was.ready < pool.ready:
        cut = replace(cut, limit=min(1.0, round(cut.limit * pool.ready / was.ready, 2)), since=now)
    if each.overloaded_at is not None and not each.health.failing_regardless_of_load:
        new = cut and not (cut.relapses or cut.rising)
        mistaken = cut and new and now - cut.since < policy.load_window_seconds
        return replace(cut, suspect_at=now) if cut and not mistaken else None
    if was.weight or cut:
        overloaded = diagnosis.load_explains(policy, group.before.learned, pool)
        return next_breaker(policy, cut, each.health, (was.weight or 0) / 100, overloaded, now)
    return None


def _of_peer(policy: Policy, peer: Peer, state: State, now: float) -> Breaker | None:
    """A peer that fails while it has traffic gets that back in steps, as a pool does."""
    cut = state.peer_breakers.get(name := peer_target(peer.region))
    if peer.problem and (cut.rising if cut else state.overflow_weights.get(name)):
        return Breaker(
            0, now, now, min(policy.tuning.most_relapses, cut.relapses + 1) if cut else 0
        )
    if cut and peer.problem:
        return replace(cut, suspect_at=now)
    if cut and now - cut.suspect_at >= policy.window_seconds:
        return _recovering(policy, cut, measured=True, now=now)
    return cut


def next_breaker(
    policy: Policy, cut: Breaker | None, health: Health, share: float, overloaded: bool, now: float
) -> Breaker | None:
    window, tuning = policy.window_seconds, policy.tuning
    if health.breached:
        retrieval = health.slow_retrieval
        overloaded = overloaded and not health.failing_regardless_of_load
        if cut and (retrieval or overloaded):
            cut = replace(cut, retrieval=retrieval, overloaded=cut.overloaded and not retrieval)
        fresh = cut is not None and now - cut.since < policy.load_window_seconds
        kept = round(share * tuning.overloaded_keeps, 2)
        if cut and fresh and overloaded and not cut.overloaded and cut.limit < 1:
            return replace(
                cut, limit=max(cut.limit, kept), since=now, suspect_at=now, overloaded=True
            )
        if cut and not cut.rising and now - cut.since < window + _longest_wait(policy, health):
            return replace(cut, suspect_at=now)
        limit = max(_probe_share(policy), kept if overloaded else 0)
        if cut and limit >= cut.limit:
            if health.mostly_late and not (overloaded or cut.rising):
                cut = replace(cut, limit=tuning.least_probe_share, mostly_late=True)
            return replace(cut, suspect_at=now)
        relapses = min(tuning.most_relapses, cut.relapses + cut.rising) if cut else 0
        return Breaker(limit, now, now, relapses, overloaded=overloaded, retrieval=retrieval)
    if cut and cut.limit < 1 and health.suspect:
        return replace(cut, suspect_at=now)
    return cut and _recovering(policy, cut, health.measured, now)


def _recovering(policy: Policy, cut: Breaker, measured: bool, now: float) -> Breaker | None:
    tuning = policy.tuning
    if cut.limit >= 1:
        return cut if now - cut.since < tuning.probation_windows * policy.window_seconds else None
    if now < next_rise(policy, cut, measured):
        return cut
    limit = round(max(tuning.rise_factor * cut.limit, cut.limit + tuning.least_rise_share), 2)
    limit = 1.0 if limit > tuning.last_step_share else limit
    return replace(cut, limit=limit, since=now, rising=True, mostly_late=False)


def next_rise(policy: Policy, breaker: Breaker, measured: bool) -> float:
    """When the limit rises if nothing goes wrong. Each relapse doubles the wait."""
    after_last_step = breaker.since + policy.window_seconds * (1 << breaker.relapses)
    if measured or breaker.rising:
        return after_last_step
    idle_seconds = policy.tuning.idle_windows * policy.window_seconds
    return max(after_last_step, breaker.suspect_at + idle_seconds)


def slow_pools(group: Assessment, breakers: Breakers) -> tuple[set[str], set[str]]:
    """The limited pools that more replicas would not mend: slow engines, and slow retrieval."""
    own = {name: breakers[name] for name in group.pools if name in breakers}
    slow = {name for name, cut in own.items() if cut.limit < 1 and not cut.overloaded}
    slow_retrieval = {name for name in slow if own[name].retrieval}
    slow_engine = slow - slow_retrieval
    everywhere = slow.issuperset(pool.name for pool in eligible(group.group.pools))
    if everywhere and any(own[name].mostly_late for name in slow_engine):
        slow_engine = {
            n for n in slow_engine if own[n].mostly_late or not group.pools[n].health.mostly_on_time
        }
    return slow_engine, slow_retrieval


def _probe_share(policy: Policy) -> float:
    """Enough traffic to measure a bad pool, and too little to break the SLA as a whole."""
    tuning = policy.tuning
    share = math.floor(policy.allowed_share * (100 * tuning.probe_allowance_share)) / 100
    return min(tuning.largest_probe_share, max(tuning.least_probe_share, share))


def _longest_wait(policy: Policy, health: Health) -> float:
    """A request is counted when it is answered, which is this long after it was admitted."""
    tuning = policy.tuning
    breaches = (verdict for verdict in health.enforced if verdict.significant)
    waits = (verdict.samples.bounds(tuning.longest_wait_percentile)[1] for verdict in breaches)
    return min(tuning.longest_wait_windows * policy.window_seconds, max(waits, default=0))
