"""Whether a pod's load explains why it is later than its siblings.

The test rests on one fact about batching: with more requests at once, each token takes longer,
but more of them are made. A pod that is behind and does no more work than the others is at fault.
"""

import math
from collections.abc import Sequence
from statistics import fmean, median

from shorttail.api.sla import Metric
from shorttail.decide.pods import ReadyPod
from shorttail.decide.policy import Objective, Policy
from shorttail.decide.tuning import Tuning


def explains(
    policy: Policy,
    objective: Objective,
    least_seconds: float,
    pod: ReadyPod,
    siblings: Sequence[ReadyPod],
    now: float,
) -> bool:
    """For its share of requests to be that late, their mean must be at least `least_seconds`."""
    tuning, work = policy.tuning, pod.work
    enough = tuning.explaining_share * least_seconds
    # A request that was refused, or whose client left, had to wait and is in no mean.
    turned_away = pod.account and (pod.account.refused or (pod.account.abandoned and work.waiting))
    waited = math.inf if turned_away else _wait_seconds(policy, pod, now)
    if objective.metric is Metric.TIME_TO_FIRST_TOKEN and work.prefill_seconds is not None:
        if _loses_time_before_scheduler(tuning, enough, waited, pod, siblings):
            return False
        theirs = [seconds for each in siblings if (seconds := each.work.token_seconds)]
        if theirs and (work.token_seconds or 0) <= tuning.same_speed_ratio * median(theirs):
            return True  # It is as quick as the others, so the time went on its prompts.
    if has_heavier_requests(tuning, pod, siblings):
        return True
    usual_batch = median(each.work.running for each in siblings)
    large_batch = work.running >= max(tuning.busy_batch_requests, tuning.busier_ratio * usual_batch)
    queued = waited >= min(enough, tuning.real_wait_seconds)
    typical = median(_work_rate(policy, each, now) for each in siblings)
    keeps_up = _work_rate(policy, pod, now) >= tuning.near_capacity_share * typical
    slower = is_slower(policy, tuning.lagging_token_ratio, pod, siblings, now)
    return (queued or large_batch) and keeps_up and not slower


def _loses_time_before_scheduler(
    tuning: Tuning, enough: float, waited: float, pod: ReadyPod, siblings: Sequence[ReadyPod]
) -> bool:
    """The time before the scheduler is the time to first token, less the wait and the prefill.

    An engine reports those two only when a request ends. So while it works off a long prompt, some
    time seems to be missing. That shows in a longer wait or prefill than its siblings have.
    """
    inside = waited + (pod.work.prefill_seconds or 0)
    usual = median((s.work.queue_seconds or 0) + (s.work.prefill_seconds or 0) for s in siblings)
    outside = (pod.work.first_token_seconds or 0) - inside
    return outside >= max(enough, tuning.unreported_time_ratio * (inside - usual))


def has_heavier_requests(tuning: Tuning, pod: ReadyPod, siblings: Sequence[ReadyPod]) -> bool:
    """Its answers are longer, or its prompts are, or fewer of them are in its cache."""

    def sizes(each: ReadyPod) -> tuple[float, ...]:
        work, served = each.work, max(1, each.account.served if each.account else 0)
        return (
            work.prompt_tokens / served,
            work.uncached_tokens / served,
            work.output_tokens / served,
        )

    usual = map(fmean, zip(*map(sizes, siblings), strict=True))
    return any(
        own > tuning.heavier_ratio * size for own, size in zip(sizes(pod), usual, strict=True)
    )


def is_slower(
    policy: Policy, ratio: float, pod: ReadyPod, siblings: Sequence[ReadyPod], now: float
) -> bool:
    """Its tokens take `ratio` times as long as those of a sibling that does as much work."""
    least_rate = _work_rate(policy, pod, now) / policy.tuning.same_work_ratio
    as_busy = (each for each in siblings if _work_rate(policy, each, now) >= least_rate)
    theirs = [seconds for each in as_busy if (seconds := each.work.token_seconds)]
    return bool(theirs) and (pod.work.token_seconds or 0) >= ratio * median(theirs)


def measured_seconds(policy: Policy, pod: ReadyPod, now: float) -> float:
    """How much of the SLA window the pod was there for."""
    return min(policy.window_seconds, max(policy.scrape_seconds, now - pod.ready_at))


def _work_rate(policy: Policy, pod: ReadyPod, now: float) -> float:
    """Tokens a second or, if the engine counts none, requests a second."""
    work = pod.work
    tokens = work.output_tokens + policy.tuning.prompt_token_cost * work.uncached_tokens
    return (tokens or (pod.account.served if pod.account else 0)) / measured_seconds(
        policy, pod, now
    )


def _wait_seconds(policy: Policy, pod: ReadyPod, now: float) -> float:
    """An engine reports a wait when its request ends, so a growing queue shows first in a gauge."""
    served = max(1, pod.account.served if pod.account else 0)
    by_gauge = pod.work.waiting * measured_seconds(policy, pod, now) / served
    return max(by_gauge, pod.work.queue_seconds or 0)
