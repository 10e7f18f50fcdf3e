"""Capacity: the request rate that one replica can serve within the SLA.

Load sizes a pool, and latency only corrects this figure. It is learned in tokens a second, so that
longer requests lower the request rate at once.
"""

import math
from collections.abc import Mapping
from dataclasses import replace

from shorttail.decide.assess import diagnosis
from shorttail.decide.assess.health import Health
from shorttail.decide.assess.queueing import safe_utilisation
from shorttail.decide.inputs import Group, Pool, preferred
from shorttail.decide.policy import Policy
from shorttail.decide.state import GroupState, Learned


def known_rps(policy: Policy, learned: Learned) -> float | None:
    """From the spec, or else as learned. None until a replica has been seen at work."""
    if policy.capacity_rps is not None:
        return policy.capacity_rps
    limit = learned.sla_tokens_per_second
    tokens = learned.trusted_tokens_per_second if limit is None else limit
    return tokens / learned.tokens_per_request if tokens and learned.tokens_per_request else None


def assumed_rps(primary: Group, demand_rps: float) -> float:
    """Before anything is known, the preferred pools are taken to have room for their traffic."""
    ready = sum(pool.ready for pool in preferred(primary.pools))
    return primary.policy.tuning.stretch * demand_rps / max(1, ready) or 1.0


def update(group: Group, healths: Mapping[str, Health], before: GroupState, now: float) -> Learned:
    policy, learned = group.policy, before.learned
    if policy.capacity_rps is not None:
        return learned
    if learned.workload != policy.workload:
        learned = Learned(policy.workload)
    seconds = min(now - (before.decided_at or now), policy.load_window_seconds)
    learned = weigh_requests(group, learned, seconds)
    for pool in group.pools:
        was, health = before.of(pool.name), healths[pool.name]
        steady_for = now - was.steady_since(pool.ready, now)
        answered = pool.ready == pool.replicas and steady_for >= policy.window_seconds
        if steady_for >= policy.load_window_seconds and not health.failing_regardless_of_load:
            new_breach = health.breached and (answered or not was.breached)
            learned = learn(policy, learned, pool, health, new_breach, seconds)
    return learned


def weigh_requests(group: Group, learned: Learned, seconds: float) -> Learned:
    """Follows the size of a request, slowly enough that chance does not resize the pools."""
    tuning, loads = group.policy.tuning, [pool.load for pool in group.pools]
    finishing = sum(load.finishing for load in loads)
    if not finishing or group.blind:
        return learned
    size = sum(x.finishing * diagnosis.tokens_per_request(tuning, x) for x in loads) / finishing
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


def learn(
    policy: Policy, learned: Learned, pool: Pool, health: Health, new_breach: bool, seconds: float
) -> Learned:
    if pool.blind or not pool.serving or not pool.load.finishing:
        return learned
    tuning, load = policy.tuning, pool.load
    served, limit = diagnosis.tokens_per_second(tuning, pool), learned.sla_tokens_per_second
    explained, full = (
        diagnosis.load_explains(policy, learned, pool),
        diagnosis.is_full(tuning, load),
    )
    peak = learned.peak_tokens_per_second
    if full and not explained:
        decay = math.exp(-seconds / tuning.slower_for_good_seconds)
        return replace(learned, peak_tokens_per_second=peak * decay)
    fullness = diagnosis.fullness(tuning, pool)
    if (
        limit is not None
        and not full
        and load.waiting > tuning.new_queue_ratio * load.mean_waiting > 0
    ):
        return learned
    if fullness and explained and (full or health.suspect):
        slots, full_rps = (x / pool.serving / fullness for x in (load.running, load.finishing))
        within_sla = served / fullness * safe_utilisation(policy, slots, full_rps, load.queue_limit)
        pull = 1 if limit is None else min(1, seconds / policy.load_window_seconds)
        return replace(
            learned, sla_tokens_per_second=(limit or 0) + pull * (within_sla - (limit or 0))
        )
    if new_breach and explained and (limit is None or served < limit):
        return replace(learned, sla_tokens_per_second=tuning.breach_backoff * (limit or served))
    if health.breached or health.suspect:
        return learned
    idle_stretch = min(tuning.idle_stretch, pool.serving / load.running) if load.running else 0
    trusted = max(learned.trusted_tokens_per_second, served * max(tuning.stretch, idle_stretch))
    if limit is not None and served > limit and health.met:
        limit += (served - limit) * min(
            1, seconds / (tuning.capacity_rise_windows * policy.window_seconds)
        )
    return replace(
        learned,
        peak_tokens_per_second=max(peak, served),
        trusted_tokens_per_second=trusted,
        sla_tokens_per_second=limit,
    )
