"""Whether a pool's trouble comes from its load."""

import math

from shorttail.decide.assess.demand import is_burst, poisson_stddev
from shorttail.decide.inputs import Load, Pool
from shorttail.decide.policy import Policy
from shorttail.decide.state import Learned, PoolState
from shorttail.decide.tuning import Tuning


def overloaded_at(
    policy: Policy, pool: Pool, capacity_rps: float | None, before: PoolState, now: float
) -> float | None:
    """When the pool was last sent more than its capacity, if a breach is still no surprise."""
    tuning, span, load = policy.tuning, policy.load_window_seconds, pool.load
    steady = now - before.steady_since(pool.ready, now) >= span
    if not (capacity_rps and pool.serving) or pool.stalled:
        return None
    if steady and has_slowed(tuning, pool, capacity_rps):
        return None
    room, was = capacity_rps * pool.serving, before.overloaded_at
    over_capacity = (load.arriving or 0) > room + poisson_stddev(room, span)
    over_capacity |= is_burst(policy, load.latest, room / tuning.burst_over_capacity)
    draining = was is not None and load.standing_queue and load.queue_growth < 0
    if load.crowded and (over_capacity or draining):
        return now
    lasts = policy.window_seconds + tuning.over_capacity_load_windows * span
    return was if was is not None and now - was < lasts else None


def load_explains(policy: Policy, learned: Learned, pool: Pool) -> bool:
    """Whether a breach comes from too much work, as opposed to a replica that has become slow."""
    tuning, load = policy.tuning, pool.load
    if not pool.serving or pool.stalled or not load.arriving:
        return False
    if policy.capacity_rps is not None:
        if has_slowed(tuning, pool, policy.capacity_rps):
            return False
        room = policy.capacity_rps * pool.serving
        if load.crowded:
            return max(load.arriving, load.latest) > tuning.near_capacity_share * room
        doubt = tuning.overload_stddevs * poisson_stddev(room, policy.load_window_seconds)
        return load.arriving > room + (0 if _has_queued(tuning, load) else doubt)
    served, peak = tokens_per_second(tuning, pool), learned.peak_tokens_per_second
    if share := fullness(tuning, pool):
        return served / share >= tuning.near_capacity_share * peak
    if not peak:
        return load.running >= tuning.busy_batch_requests * pool.serving
    noise = tuning.overload_stddevs / math.sqrt(max(1, load.finishing * policy.load_window_seconds))
    return served > peak * (1 + max(tuning.new_peak_share, noise))


def has_slowed(tuning: Tuning, pool: Pool, capacity_rps: float) -> bool:
    """With more work on offer than it takes, a healthy replica serves its capacity and more."""
    slow = pool.load.finishing < tuning.slowed_share * capacity_rps * pool.serving
    return slow and is_full(tuning, pool.load)


def is_full(tuning: Tuning, load: Load) -> bool:
    """More work was on offer than the engines took, all through the load window."""
    arriving = load.arriving or 0
    steady = abs(load.latest - arriving) <= tuning.steady_load_share * arriving
    return load.standing_queue or (steady and load.refusing > tuning.full_refusing_share * arriving)


def fullness(tuning: Tuning, pool: Pool) -> float | None:
    """The share of the batch slots in use. Only a queue shows how many slots there are."""
    load = pool.load
    if load.standing_queue:
        return 1.0
    if load.batch_limit and load.running and _has_queued(tuning, load):
        return min(1.0, load.running / pool.serving / load.batch_limit)
    return None


def tokens_per_request(tuning: Tuning, load: Load) -> float:
    return (load.output_tokens or 0) + tuning.prompt_token_cost * (load.prompt_tokens or 0) or 1


def tokens_per_second(tuning: Tuning, pool: Pool) -> float:
    """What each replica is serving."""
    return pool.load.finishing * tokens_per_request(tuning, pool.load) / pool.serving


def _has_queued(tuning: Tuning, load: Load) -> bool:
    return load.refusing > 0 or load.mean_waiting > tuning.real_wait_seconds * load.finishing
