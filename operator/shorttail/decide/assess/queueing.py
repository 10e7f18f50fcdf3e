"""How close to full a replica can run within the SLA, by the M/M/c model of a queue."""

import math

from shorttail.api.sla import Metric
from shorttail.decide.policy import Policy
from shorttail.decide.tuning import Tuning


def safe_utilisation(
    policy: Policy, batch_limit: float, full_rps: float, queue_limit: float | None
) -> float:
    """The highest utilisation at which few enough requests wait too long, or are refused.

    `full_rps` is what one replica finishes with a full batch.
    """
    tuning, slots = policy.tuning, round(min(batch_limit, Tuning.MOST_SLOTS))
    if not slots:
        return tuning.plain_utilisation
    waits = [o for o in policy.objectives if o.enforced and o.metric is Metric.TIME_TO_FIRST_TOKEN]
    refusable = policy.allowed_share * tuning.refusable_share

    def holds(utilisation: float) -> bool:
        if not waits and utilisation > tuning.plain_utilisation:
            return False
        if queue_limit is not None and _erlang_b(slots, utilisation, queue_limit) > refusable:
            return False
        waiting, drain_rps = _erlang_c(slots, utilisation), full_rps * (1 - utilisation)
        return all(waiting * math.exp(-drain_rps * o.threshold) <= o.allowed_share for o in waits)

    tried = tuning.utilisation_percents
    return next((percent for percent in tried if holds(percent / 100)), tried.stop) / 100


def _erlang_b(slots: int, utilisation: float, queue_limit: float = 0) -> float:
    """The chance of a refusal: the Erlang B recurrence, carried on through the queue's places."""
    offered, blocked = slots * utilisation, 1.0
    for place in range(1, slots + round(min(queue_limit, Tuning.MOST_SLOTS)) + 1):
        blocked = offered * blocked / (min(place, slots) + offered * blocked)
    return blocked


def _erlang_c(slots: int, utilisation: float) -> float:
    """The chance of having to wait: Erlang C, computed from the Erlang B recurrence."""
    blocked = _erlang_b(slots, utilisation)
    return blocked / (1 - utilisation * (1 - blocked))
