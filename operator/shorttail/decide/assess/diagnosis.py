"""One diagnosis for each pool. Breakers, weights and capacity learning all go by it.

The hard question is whether late requests come from too much load or from a slow engine. More
replicas mend the first and are wasted on the second, and moving all traffic away does the reverse.
"""

import math
from collections.abc import Sequence

from shorttail.api.conditions import Diagnosis
from shorttail.api.remediation import PodFault
from shorttail.api.sla import Metric
from shorttail.decide.assess.demand import poisson_stddev
from shorttail.decide.assess.health import Health
from shorttail.decide.inputs import Load, Pool
from shorttail.decide.policy import Policy
from shorttail.decide.state import BadPod, Learned, Overload, PoolState
from shorttail.decide.tuning import Tuning


def diagnose(
    policy: Policy,
    pool: Pool,
    health: Health,
    bad_pods: Sequence[BadPod],
    learned: Learned,
    before: PoolState,
    now: float,
) -> tuple[Diagnosis, Overload | None]:
    """The first rule that applies. It also returns the overload to remember, if there is one."""
    if pool.stalled:
        return Diagnosis.STALLED, None
    if pool.blind or not pool.serving:
        return Diagnosis.UNKNOWN, before.overload
    if health.slow_retrieval:
        return Diagnosis.SLOW_RETRIEVAL, None
    if health.own_failures:
        return Diagnosis.FAILING, None
    if not (health.breached or health.suspect or is_full(policy.tuning, pool.load)):
        return Diagnosis.HEALTHY, None
    if any(bad.fault is PodFault.SLOW and bad.seen_at == now for bad in bad_pods):
        return Diagnosis.SLOW, None
    steady = now - before.steady_since(pool.ready, now) >= policy.load_window_seconds
    peak_rps, sla_rps = _proven_rps(policy, learned, pool.load)
    if steady and _has_slowed(policy.tuning, pool.load, peak_rps):
        return Diagnosis.SLOW, None
    if _load_explains(policy, pool, health, sla_rps, before):
        return Diagnosis.OVERLOADED, Overload(now, _late_requests(health) + pool.load.waiting)
    if before.overload and _overload_explains(policy, health, before.overload, now):
        return Diagnosis.OVERLOADED, before.overload
    return Diagnosis.SLOW if health.breached else Diagnosis.HEALTHY, None


def is_full(tuning: Tuning, load: Load) -> bool:
    """More work was on offer than some engine took, all through the load window."""
    arriving = load.arriving or 0
    steady = abs(load.latest - arriving) <= tuning.steady_load_share * arriving
    refuses = load.refusing > tuning.full_refusing_share * arriving
    demotes = load.demoted > tuning.full_demoted_share * arriving
    return load.standing_queue or (steady and (refuses or demotes))


def has_queued(tuning: Tuning, load: Load) -> bool:
    """Requests waited for a batch slot, or were refused one."""
    waiting = max(load.mean_waiting, load.waiting)
    return load.refusing + load.demoted > 0 or waiting > tuning.real_wait_seconds * load.finishing


def is_busy(tuning: Tuning, pool: Pool) -> bool:
    """Its batches are large enough to slow an engine down, or no gauge says how large they are."""
    return not 0 < pool.load.running < tuning.busy_batch_requests * pool.serving


def tokens_per_request(tuning: Tuning, load: Load) -> float:
    return (load.output_tokens or 0) + tuning.prompt_token_cost * (load.prompt_tokens or 0) or 1


def _proven_rps(policy: Policy, learned: Learned, load: Load) -> tuple[float, float]:
    """What a healthy replica has done at its best, and what it can surely go on doing."""
    if policy.capacity_rps:
        return policy.capacity_rps, policy.capacity_rps
    size = (
        tokens_per_request(policy.tuning, load)
        if load.output_tokens
        else learned.tokens_per_request
    )
    peak, limit = learned.peak_tokens_per_second, learned.sla_tokens_per_second or math.inf
    return (peak / size, min(peak, limit) / size) if size else (0, 0)


def _has_slowed(tuning: Tuning, load: Load, peak_rps: float) -> bool:
    """With a full batch, a healthy replica finishes at least as much as it ever has."""
    expected_rps = peak_rps * (load.busy_replicas or 0)
    return is_full(tuning, load) and load.finishing < tuning.near_capacity_share * expected_rps


def _load_explains(
    policy: Policy, pool: Pool, health: Health, sla_rps: float, before: PoolState
) -> bool:
    tuning, load, room = policy.tuning, pool.load, sla_rps * pool.serving
    noise = tuning.overload_stddevs * poisson_stddev(room, policy.load_window_seconds)
    far_over = (load.arriving or 0) > room + noise
    if load.standing_queue:
        all_full = (load.busy_replicas or 0) >= tuning.nearly_full_share * pool.serving
        # After new replicas come, the old ones still have to work off their queues.
        draining = before.overload is not None and load.queue_growth < 0
        return all_full or draining or far_over
    # Traffic that came a moment ago is not yet in the load window's mean.
    arriving = load.most_arriving
    if has_queued(tuning, load) and _wait_explains(load, health):
        return arriving > tuning.near_capacity_share * room
    # A short queue can pass between two scrapes, and an engine with a very large batch has none.
    if not (policy.capacity_rps or load.busy_replicas or is_busy(tuning, pool)):
        return False
    if not (room or load.running):
        return False  # With no gauges and no healthy past, nothing tells load from a fault.
    return far_over if health.mostly_late else arriving > room


def _wait_explains(load: Load, health: Health) -> bool:
    """For a fifth of first tokens to be 1 s late from queueing, the mean wait must be 0.2 s."""
    verdicts = (v for v in health.enforced if v.objective.metric is Metric.TIME_TO_FIRST_TOKEN)
    waits = (v.over / v.samples.count * v.objective.threshold for v in verdicts if v.over)
    least_waiting = max(waits, default=0) * load.finishing
    return load.refusing + load.demoted > 0 or max(load.mean_waiting, load.waiting) >= least_waiting


def _overload_explains(policy: Policy, health: Health, overload: Overload, now: float) -> bool:
    """Late requests stay in the window after the load has gone. New ones need another cause."""
    lag = policy.tuning.overload_load_windows * policy.load_window_seconds
    allowed = policy.allowed_share * max((v.samples.count for v in health.enforced), default=0)
    no_new_ones = _late_requests(health) <= overload.late_requests + allowed
    return now - overload.at < policy.window_seconds + lag and no_new_ones


def _late_requests(health: Health) -> float:
    return max((verdict.over for verdict in health.enforced), default=0)
