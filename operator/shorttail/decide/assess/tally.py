"""How often single pods miss each objective, and whether two such counts differ beyond chance."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

from shorttail.api.sla import Metric
from shorttail.decide.assess.effort import measured_seconds
from shorttail.decide.assess.verdict import chance_of_at_least
from shorttail.decide.inputs import Pool
from shorttail.decide.pods import ReadyPod
from shorttail.decide.policy import Objective, Policy
from shorttail.decide.tuning import Tuning


@dataclass(frozen=True, slots=True)
class Tally:
    requests: int = 0
    missed: int = 0

    @classmethod
    def total(cls, tallies: Iterable["Tally"]) -> "Tally":
        parts = list(tallies)
        return cls(sum(each.requests for each in parts), sum(each.missed for each in parts))

    @property
    def share(self) -> float:
        return self.missed / self.requests if self.requests else 0.0

    @property
    def mostly_missed(self) -> bool:
        return self.missed > self.requests - self.missed


def guarded(policy: Policy) -> list[Objective]:
    """What pods are compared by: the enforced latency objectives, and then errors."""
    timed = (o for o in policy.objectives if o.enforced and o.metric is not Metric.ERROR_RATE)
    errors = policy.error_objective
    return [*timed, *[errors] * errors.enforced]


def count(policy: Policy, pod: ReadyPod, objective: Objective) -> Tally:
    """Over the SLA window. A failed request counts as an error, and not as late too."""
    if not (account := pod.account):
        return Tally()
    if objective.metric is Metric.ERROR_RATE:
        return _whole(account.ended, account.errors)
    if not (found := pod.samples[policy.objectives.index(objective)]):
        return Tally()
    samples = found.without_failures().with_misses(objective.threshold)
    requests, missed = samples.count, samples.over(objective.threshold)
    # A request counts as one sample, however many tokens or inputs it has.
    most = account.ended + pod.work.running
    return _whole(most, missed * most / requests) if requests > most else _whole(requests, missed)


def count_beside(
    policy: Policy,
    pool: Pool,
    pod: ReadyPod,
    others: Iterable[ReadyPod],
    objective: Objective,
    now: float,
) -> Tally:
    """What the other pods did over the part of the SLA window for which `pod` was ready.

    An older pod's earlier requests would dilute a fault that began later, and that all pods share.
    So those requests are left out. Its misses all count, because any of them may be recent.
    """
    own, age = count(policy, pod, objective), now - pod.ready_at

    def meanwhile(other: ReadyPod) -> Tally:
        whole, span = count(policy, other, objective), measured_seconds(policy, other, now)
        if age >= span:
            return whole
        # Traffic may have risen or fallen, so the lower of the mean and present rates is taken.
        rps = min(whole.requests / span, pool.load.finishing / len(pool.pods))
        requests = max(round(rps * age), own.requests, whole.missed)
        return Tally(min(whole.requests, requests), whole.missed)

    return Tally.total(map(meanwhile, others))


def multiple(share: float, ratio: float) -> float:
    """So many times a small share. The odds are multiplied, so that a large one stays under 1."""
    return min(ratio * share / (1 - share + ratio * share), Tuning.HIGHEST_ERROR_SHARE)


def chance_of_worse(own: Tally, others: Tally) -> float:
    """Fisher's exact test: how often so many of all the misses would fall to `own` by chance."""
    if not others.requests or own.share <= others.share:
        return 1.0
    both = Tally.total((own, others))
    on_time = both.requests - both.missed
    ways = _log_ways(both.missed, own.missed) + _log_ways(on_time, own.requests - own.missed)
    total = term = math.exp(ways - _log_ways(both.requests, own.requests))
    for missed in range(own.missed, min(own.requests, both.missed)):
        term *= (both.missed - missed) * (own.requests - missed)
        term /= (missed + 1) * (on_time - own.requests + missed + 1)
        total += term
        if term <= total * Tuning.EPSILON:
            break
    return total


def chance_of_so_many(tally: Tally, true_share: float) -> float:
    return chance_of_at_least(tally.missed, tally.requests, true_share)


def chance_of_so_few(tally: Tally, true_share: float) -> float:
    return chance_of_at_least(tally.requests - tally.missed, tally.requests, 1 - true_share)


def _whole(requests: float, missed: float) -> Tally:
    scale = min(1, Tuning.MOST_TRIALS / max(1, requests))
    return Tally(round(requests * scale), round(max(0, min(missed, requests)) * scale))


def _log_ways(things: int, chosen: int) -> float:
    return math.lgamma(things + 1) - math.lgamma(chosen + 1) - math.lgamma(things - chosen + 1)
