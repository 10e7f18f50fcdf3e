"""What one replica can serve. Load sizes a pool; latency only corrects this figure.

It is learned in tokens a second, so that longer requests lower the request rate at once.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

from shorttail.api.sla import Metric
from shorttail.decide.demand import chance
from shorttail.decide.health import Health
from shorttail.decide.memory import Learned
from shorttail.decide.policy import Policy
from shorttail.decide.snapshot import Load, Pool

PROMPT_TOKEN_COST = 0.04
"""In output tokens. A prompt is read in one pass; an answer takes a pass for each token."""
STRETCH = 1.5
"""Until a limit is met, a replica is trusted with this multiple of the most that it has served."""

_AS_FAST_AS_EVER = 0.8
_USUAL_UTILISATION = 0.8
"""Where no first-token objective says how long a request may wait."""
_BUSY_BATCH = 8
_MOST_PLACES = 2048
"""The queueing formulas take a step for each place, and a pod's gauge can claim any number."""
_IMPATIENT_SHARE = 0.1
_REAL_WAIT_SECONDS = 0.1
"""Any request waits for the next step. A mean wait above this is a wait for a slot."""
_SLOWER_FOR_GOOD_SECONDS = 3600


def figure(policy: Policy, learned: Learned) -> float | None:
    """Requests a second. None until a replica has been seen at work."""
    if policy.capacity is not None:
        return policy.capacity
    work = learned.trusted if learned.safe is None else learned.safe
    return work / learned.request_work if work and learned.request_work else None


def assumed(demand: float, preferred: Sequence[Pool]) -> float:
    """Before anything is learned, take the preferred pools to have room for what there is."""
    return STRETCH * demand / max(1, sum(pool.ready for pool in preferred)) or 1.0


def load_explains(policy: Policy, learned: Learned, pool: Pool) -> bool:
    """Whether a breach comes from too much work, as opposed to a replica that has become slow."""
    if not pool.serving or pool.stalled or not pool.load.arriving:
        return False
    if policy.capacity is not None:
        if has_slowed(pool, policy.capacity):
            return False
        room = policy.capacity * pool.serving
        if pool.load.crowded:
            # Traffic that was shifted here a moment ago is not yet in the window's mean.
            return max(pool.load.arriving, pool.load.latest) > _AS_FAST_AS_EVER * room
        # With no queue to bear it out, a count that chance could give explains nothing.
        doubt = 0 if _has_queued(pool.load) else 2 * chance(room, policy.load_window_seconds)
        return pool.load.arriving > room + doubt
    if fullness := _fullness(pool):
        return _served(pool) / fullness >= _AS_FAST_AS_EVER * learned.best
    return _at_new_heights(policy, learned, pool)


def has_slowed(pool: Pool, capacity: float) -> bool:
    """With more work on offer than it takes, a healthy replica serves its capacity and more."""
    return pool.load.full and pool.load.finishing < 0.7 * capacity * pool.serving


def _fullness(pool: Pool) -> float | None:
    """The share of the batch slots in use. Only a queue shows how many slots there are."""
    load = pool.load
    if load.standing_queue:
        return 1.0
    if load.batch_limit and load.running and _has_queued(load):
        return min(1.0, load.running / pool.serving / load.batch_limit)
    return None


def _has_queued(load: Load) -> bool:
    return load.refusing > 0 or load.mean_waiting > _REAL_WAIT_SECONDS * load.finishing


def _at_new_heights(policy: Policy, learned: Learned, pool: Pool) -> bool:
    """An engine with a large batch limit slows down under load without ever queueing."""
    if not learned.best:
        return pool.load.running >= _BUSY_BATCH * pool.serving
    noise = 2 / math.sqrt(max(1, pool.load.finishing * policy.load_window_seconds))
    return _served(pool) > learned.best * (1 + max(0.03, noise))


def weigh_requests(policy: Policy, learned: Learned, pools: Sequence[Pool], step: float) -> Learned:
    """Follows the size of a request, slowly enough that chance does not resize the pools."""
    finished = sum(pool.load.finishing for pool in pools)
    if not finished or any(pool.blind for pool in pools):
        return learned
    seen = sum(pool.load.finishing * _work(pool.load) for pool in pools) / finished
    weighed = learned.requests_weighed if learned.request_work else 0
    if any(p.load.crowded and p.load.leaving > _IMPATIENT_SHARE * p.load.finishing for p in pools):
        # Clients that have queued leave sooner into their answers, which makes those look short.
        return learned if weighed else replace(learned, request_work=seen, requests_weighed=0)
    # By requests seen as well as by time: a few long answers say little.
    new = finished * step
    pull = min(step / (2 * policy.load_window_seconds), new / 100, 1)
    # The first requests are averaged, so that the very first does not stand for them all.
    pull = max(pull, new / (weighed + new)) if weighed else 1
    work = seen if pull == 1 else 1 / ((1 - pull) / learned.request_work + pull / seen)
    return replace(learned, request_work=work, requests_weighed=weighed + new)


def learn(
    policy: Policy, learned: Learned, pool: Pool, health: Health, new_breach: bool, step: float
) -> Learned:
    """From a pool whose ready replicas have not changed for a while, `step` seconds on.

    A breach stays in the window long after the load that caused it. It is new when it begins, and
    again once a whole window has passed on the replicas that were ordered for it.
    """
    if pool.blind or not pool.serving or not pool.load.finishing:
        return learned
    served, safe = _served(pool), learned.safe
    explained = load_explains(policy, learned, pool)
    if pool.load.full and not explained:
        # Not load, so far. But if it stays this slow, this is its speed.
        return replace(learned, best=learned.best * math.exp(-step / _SLOWER_FOR_GOOD_SECONDS))
    fullness, load = _fullness(pool), pool.load
    if safe is not None and not load.full and load.waiting > 1.5 * load.mean_waiting > 0:
        # A queue has just begun, and the window cannot yet tell load from a fault.
        return learned
    if fullness and explained and (load.full or health.suspect):
        within_sla = served / fullness * _safe_utilisation(policy, pool, fullness)
        pull = 1 if safe is None else min(1, step / policy.load_window_seconds)
        return replace(learned, safe=(safe or 0) + pull * (within_sla - (safe or 0)))
    if new_breach and explained and (safe is None or served < safe):
        return replace(learned, safe=0.9 * (safe or served))
    if health.failing or health.suspect:
        return learned

    # A replica that is often idle can surely take enough work to keep one request running.
    idle_stretch = min(8, pool.serving / pool.load.running) if pool.load.running else STRETCH
    trusted = max(learned.trusted, served * max(STRETCH, idle_stretch))
    if safe is not None and served > safe and health.met:
        safe += (served - safe) * min(1, step / (20 * policy.window_seconds))
    return replace(learned, best=max(learned.best, served), trusted=trusted, safe=safe)


def _work(load: Load) -> float:
    return (load.output_tokens or 0) + PROMPT_TOKEN_COST * (load.prompt_tokens or 0) or 1


def _served(pool: Pool) -> float:
    return pool.load.finishing * _work(pool.load) / pool.serving


def _safe_utilisation(policy: Policy, pool: Pool, fullness: float) -> float:
    """How close to full a replica can run before too many requests wait too long, or are refused.

    A pool that queues shows its batch limit and its speed, which is all that M/M/c needs.
    """
    load = pool.load
    slots = round(min(load.running / pool.serving / fullness, _MOST_PLACES))
    enforced = [goal for goal in policy.goals if goal.enforced]
    first_token = [goal for goal in enforced if goal.metric is Metric.TIME_TO_FIRST_TOKEN]
    if not slots:
        return _USUAL_UTILISATION
    full_rate = load.finishing / pool.serving / fullness
    # Half of the allowance, as late requests need some of it too.
    refusable = min((goal.allowed_share for goal in enforced), default=0.05) / 2

    def holds(utilisation: float) -> bool:
        waits, drain = _chance_of_waiting(slots, utilisation), full_rate * (1 - utilisation)
        room = load.queue_limit
        return (
            (bool(first_token) or utilisation <= _USUAL_UTILISATION)
            and (room is None or _chance_of_refusal(slots, utilisation, round(room)) <= refusable)
            and all(waits * math.exp(-drain * g.threshold) <= g.allowed_share for g in first_token)
        )

    return next((percent / 100 for percent in range(95, 10, -1) if holds(percent / 100)), 0.1)


def _chance_of_refusal(slots: int, utilisation: float, queue_limit: int = 0) -> float:
    """The Erlang B recurrence, carried on through the places in the queue."""
    offered, blocked = slots * utilisation, 1.0
    for place in range(1, slots + min(queue_limit, _MOST_PLACES) + 1):
        blocked = offered * blocked / (min(place, slots) + offered * blocked)
    return blocked


def _chance_of_waiting(slots: int, utilisation: float) -> float:
    """Erlang C, computed from Erlang B."""
    blocked = _chance_of_refusal(slots, utilisation)
    return blocked / (1 - utilisation * (1 - blocked))
