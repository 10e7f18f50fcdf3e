"""Capacity: the request rate that one replica can serve within the SLA.

Load sizes a pool, and latency only corrects this figure. It is learned in tokens a second, so that
longer requests lower the request rate at once.

A replica is trusted with somewhat more than it has served, until it is overloaded. That shows its
limit. A pool that is at fault teaches nothing, and a limit that is in doubt is tested again.
"""

import math
from collections.abc import Mapping
from dataclasses import replace

from shorttail.api.conditions import Diagnosis
from shorttail.decide.assess.diagnosis import has_queued, is_busy, is_full, tokens_per_request
from shorttail.decide.assess.health import Health
from shorttail.decide.assess.queueing import safe_utilisation
from shorttail.decide.inputs import Covered, Group, Pool, preferred
from shorttail.decide.policy import Policy
from shorttail.decide.state import GroupState, Learned, PoolState
from shorttail.decide.tuning import Tuning


def known_rps(policy: Policy, learned: Learned) -> float | None:
    """From the spec, or else as learned. None until a replica has been seen at work."""
    if policy.capacity_rps is not None:
        return policy.capacity_rps
    tokens = learned.tokens_per_second
    return tokens / learned.tokens_per_request if tokens and learned.tokens_per_request else None


def assumed_rps(primary: Group, demand_rps: float) -> float:
    """Before anything is known, the preferred pools are taken to have room for their traffic."""
    ready = sum(pool.ready for pool in preferred(primary.pools))
    return primary.policy.tuning.stretch * demand_rps / max(1, ready) or 1.0


def still_valid(group: Group, learned: Learned) -> Learned:
    """Another model, other targets or another kind of pod are learned afresh."""
    kinds = frozenset(pool.pod_kind for pool in group.pools if pool.pod_kind)
    rolling_out = any(pool.rolling_out for pool in group.pools)
    new_kind = bool(learned.pod_kinds) and not kinds <= learned.pod_kinds
    if learned.workload != group.policy.workload or new_kind:
        return Learned(group.policy.workload, pod_kinds=kinds, rolling_out=rolling_out)
    if learned.rolling_out and not rolling_out:
        return Learned(group.policy.workload, pod_kinds=kinds)
    return learned if learned.pod_kinds else replace(learned, pod_kinds=kinds)


def update(
    group: Group,
    learned: Learned,
    findings: Mapping[str, tuple[Health, Diagnosis]],
    before: GroupState,
    now: float,
) -> Learned:
    policy, span = group.policy, group.policy.load_window_seconds
    if policy.capacity_rps is not None:
        return learned
    seconds = min(now - (before.decided_at or now), span)
    learned = weigh_requests(group, learned, seconds)
    # Healthy pools come first, so that an overloaded one is compared with what they serve.
    for pool in sorted(group.pools, key=lambda p: findings[p.name][1] is not Diagnosis.HEALTHY):
        was, (health, diagnosis) = before.of(pool.name), findings[pool.name]
        if now - was.steady_since(pool.ready, now) < span or not pool.load.finishing:
            continue
        if any(pod.trial for pod in pool.pods):
            continue  # A trial pod may be faster or slower than those that the figure is for.
        if diagnosis is Diagnosis.SLOW and is_full(policy.tuning, pool.load):
            # If it stays this slow, then this is its speed, and it will count as overloaded.
            fading = math.exp(-seconds / policy.tuning.slower_for_good_seconds)
            learned = replace(
                learned, peak_tokens_per_second=learned.peak_tokens_per_second * fading
            )
        elif now - was.fault_at < span:
            continue  # The rates still hold part of the fault.
        elif diagnosis is Diagnosis.OVERLOADED and pool.load.busy_replicas:
            learned = _from_overload(policy, learned, pool, was, seconds, now)
        elif diagnosis is Diagnosis.OVERLOADED and health.breached:
            learned = _from_breach(policy, learned, pool, was, now)
        elif diagnosis is Diagnosis.HEALTHY and not health.suspect:
            learned = _from_health(policy, learned, pool, health.met, seconds)
            learned = _retested(policy, learned, pool, seconds, now) if health.met else learned
    return learned


def weigh_requests(group: Group, learned: Learned, seconds: float) -> Learned:
    """Follows the size of a request, slowly enough that chance does not resize the pools."""
    tuning, loads = group.policy.tuning, [pool.load for pool in group.pools]
    covered = [load.covered or Covered(load.finishing, 1) for load in loads]
    finishing = sum(each.finishing for each in covered)
    if not finishing or group.blind:
        return learned
    tokens = (x.finishing * tokens_per_request(tuning, x) for x in loads)
    size = sum(n * each.work_share for n, each in zip(tokens, covered, strict=True)) / finishing
    if not size:
        return learned
    weighed = learned.requests_weighed if learned.tokens_per_request else 0
    if any(x.crowded and x.leaving > tuning.impatient_share * x.finishing for x in loads):
        # Clients that have queued leave sooner into their answers, which makes those look short.
        return learned if weighed else replace(learned, tokens_per_request=size, requests_weighed=0)
    new, span = finishing * seconds, group.policy.load_window_seconds
    by_time = seconds / (tuning.request_size_load_windows * span)
    pull = min(by_time, new / tuning.request_size_requests, 1)
    # The first requests are averaged, so that the very first does not stand for them all.
    pull = max(pull, new / (weighed + new)) if weighed else 1
    mean = size if pull == 1 else 1 / ((1 - pull) / learned.tokens_per_request + pull / size)
    return replace(learned, tokens_per_request=mean, requests_weighed=weighed + new)


def _from_overload(
    policy: Policy, learned: Learned, pool: Pool, was: PoolState, seconds: float, now: float
) -> Learned:
    tuning, load, limit = policy.tuning, pool.load, learned.sla_tokens_per_second
    new_queue = load.waiting > tuning.new_queue_ratio * load.mean_waiting
    if limit and new_queue and not is_full(tuning, load):
        return learned  # The load window cannot yet tell load from a fault.
    if not (measured := _limit_by_queue(policy, learned, pool)):
        return learned
    tokens, running = measured
    doubted = now - was.fault_at < tuning.doubted_retest_windows * policy.window_seconds
    if limit:
        doubted = tokens < tuning.doubted_drop * limit
        # One load window is noisy, so a limit that is not being retested moves part of the way.
        pull = 1 if learned.tokens_per_second > limit else seconds / policy.load_window_seconds
        tokens = limit + pull * (tokens - limit)
    learned = replace(learned, peak_tokens_per_second=max(learned.peak_tokens_per_second, tokens))
    return _with_limit(policy, learned, tokens, running, now, doubted=doubted)


def _from_breach(
    policy: Policy, learned: Learned, pool: Pool, was: PoolState, now: float
) -> Learned:
    """With no queue to model, as with a very large batch, the limit can only be guessed."""
    tuning, limit = policy.tuning, learned.sla_tokens_per_second
    # A breach is new when it begins, and again a window after the replicas for it have come.
    settled = now - was.steady_since(pool.ready, now) >= policy.window_seconds
    is_new = not was.breached or (settled and pool.ready == pool.replicas)
    if not (is_new and is_busy(tuning, pool)):
        return learned
    served, running = _tokens_per_second(tuning, pool), pool.load.running / pool.serving
    backoff = tuning.breach_backoff
    if limit and limit < served < learned.tokens_per_second:  # A retest has found the limit.
        return _with_limit(policy, learned, backoff * served, backoff * running, now, doubted=False)
    if learned.peak_tokens_per_second < served < (limit or math.inf):
        tokens, room = backoff * (limit or served), tuning.retest_room * running
        return _with_limit(policy, learned, tokens, room, now, doubted=True)
    return learned


def _from_health(
    policy: Policy, learned: Learned, pool: Pool, met: bool, seconds: float
) -> Learned:
    tuning, limit = policy.tuning, learned.sla_tokens_per_second
    served = _tokens_per_second(tuning, pool)
    learned = replace(learned, peak_tokens_per_second=max(learned.peak_tokens_per_second, served))
    if limit is None:
        trusted = max(learned.trusted_tokens_per_second, served * _stretch(tuning, pool))
        return replace(learned, trusted_tokens_per_second=trusted)
    # A queue that demotes can hold a percentile by starving the rest.
    if met and served > limit and not (policy.queues and has_queued(tuning, pool.load)):
        pull = min(1, seconds / (tuning.capacity_rise_windows * policy.window_seconds))
        return replace(learned, sla_tokens_per_second=limit + pull * (served - limit))
    return learned


def _retested(policy: Policy, learned: Learned, pool: Pool, seconds: float, now: float) -> Learned:
    """When a test is due, a replica is gradually trusted with more, as if it had no limit."""
    tuning, limit, in_use = policy.tuning, learned.sla_tokens_per_second, learned.tokens_per_second
    served, running = _tokens_per_second(tuning, pool), pool.load.running / pool.serving
    if not limit:
        return learned
    busy = pool.load.busy_replicas or is_busy(tuning, pool)
    trusted = possible = served * max(tuning.retest_stretch, _stretch(tuning, pool))
    if running and learned.running_at_limit:
        # A fuller batch is slower, so a replica can serve less than its free slots suggest.
        possible = served * learned.running_at_limit / running * tuning.fuller_batch_speed
        if served * tuning.stretch > limit and possible > tuning.retest_room * limit:
            learned = replace(learned, retest_at=min(learned.retest_at, now))
    elif running and served <= in_use == limit and busy:
        # An earlier release stored only the limit. Replicas that are this busy bear it out.
        return _with_limit(policy, learned, limit, running * limit / served, now, doubted=False)
    if now < learned.retest_at:
        return learned
    if measured := _limit_by_queue(policy, learned, pool):
        return _with_limit(policy, learned, *measured, now, doubted=False)
    goal = min(max(trusted, in_use), possible)
    pull = seconds / (tuning.retest_windows * policy.window_seconds)
    return replace(learned, trusted_tokens_per_second=in_use + pull * (goal - in_use))


def _stretch(tuning: Tuning, pool: Pool) -> float:
    """A replica that is far from busy can keep running as many requests as it has run at once."""
    slots = min(max(1, pool.load.most_running), tuning.busy_batch_requests)
    idle = slots * pool.serving / pool.load.running if pool.load.running else 0
    return max(tuning.stretch, min(tuning.idle_stretch, idle))


def _limit_by_queue(policy: Policy, learned: Learned, pool: Pool) -> tuple[float, float] | None:
    """The tokens a second, and the running requests, at which the SLA would just hold.

    A pool that queues shows its batch size and its speed, which is all that the model needs.
    """
    tuning, load, busy = policy.tuning, pool.load, pool.load.busy_replicas
    if not (busy and has_queued(tuning, load)) or busy < tuning.least_fullness * pool.serving:
        return None
    slots, full_rps = load.running / busy, load.finishing / busy
    full = full_rps * tokens_per_request(tuning, load)
    if full < tuning.near_capacity_share * learned.peak_tokens_per_second:
        return None  # That is the speed of a slow pool.
    utilisation = safe_utilisation(policy, slots, full_rps, load.queue_limit)
    return utilisation * full, utilisation * slots


def _with_limit(
    policy: Policy, learned: Learned, tokens: float, running: float, now: float, *, doubted: bool
) -> Learned:
    tuning = policy.tuning
    # A doubt stands until its test, whatever the rest of the same overload shows.
    doubted |= learned.doubted and now < learned.retest_at
    wait = (
        tuning.doubted_retest_windows * policy.window_seconds if doubted else tuning.retest_seconds
    )
    return replace(
        learned,
        sla_tokens_per_second=tokens,
        trusted_tokens_per_second=0,
        running_at_limit=running or None,
        doubted=doubted,
        retest_at=now + wait,
    )


def _tokens_per_second(tuning: Tuning, pool: Pool) -> float:
    """What each replica is serving."""
    load = pool.load
    return max(0, load.finishing - load.draining) * tokens_per_request(tuning, load) / pool.serving
