"""Names the pods that do worse than their siblings: the pool's other pods of the same revision.

A healthy pod can miss far more often than its siblings for minutes: it was sent more requests or
longer ones, or its cache is cold. So misses must be beyond chance, and none of that must apply.
"""

from collections.abc import Sequence
from statistics import median_low

from shorttail.api.remediation import PodFault
from shorttail.api.sla import Metric
from shorttail.decide.assess import effort, tally
from shorttail.decide.inputs import Pool
from shorttail.decide.pods import ReadyPod
from shorttail.decide.policy import Objective, Policy
from shorttail.decide.state import BadPod, PoolState


def bad_pods(policy: Policy, pool: Pool, before: PoolState, now: float) -> tuple[BadPod, ...]:
    named = {bad.name: bad for bad in before.bad_pods}
    patience = policy.tuning.unconfirmed_windows * policy.window_seconds
    compared, found = Comparison(policy, pool, now), []
    for pod in pool.pods:
        was = named.get(pod.name)
        fault = PodFault.STALLED if pod.name in pool.stalled else compared.fault_of(pod, was)
        if fault:
            found.append(BadPod(pod.name, fault, was.since if was else now, now))
        elif (
            was and not compared.has_recovered(pod) and (pool.blind or now - was.seen_at < patience)
        ):
            found.append(was)
    return tuple(found)


class Comparison:
    """One pool's pods, over the same SLA window."""

    def __init__(self, policy: Policy, pool: Pool, now: float) -> None:
        self._policy, self._pool, self._now = policy, pool, now
        self._tallies = {
            objective: {pod.name: tally.count(policy, pod, objective) for pod in pool.pods}
            for objective in tally.guarded(policy)
        }
        self._working = [
            pod
            for pod in pool.pods
            if pod.account and pod.account.ended and pod.name not in pool.stalled
        ]
        speeds = (pod.work.token_seconds for pod in self._working)
        self._best_token_seconds = min(filter(None, speeds), default=0)

    def fault_of(self, pod: ReadyPod, named: BadPod | None) -> PodFault | None:
        tuning, age = self._policy.tuning, self._now - pod.ready_at
        if age < self._policy.load_window_seconds:
            return None
        # Its first requests met a cold cache, and are still in the window.
        cold = age < self._policy.load_window_seconds + self._policy.window_seconds
        chance = tuning.still_bad_chance if named else tuning.bad_pod_chance
        for objective in reversed(self._tallies):
            own = self._tallies[objective][pod.name]
            if own.share < (objective.allowed_share if named else self._least_bad_share(objective)):
                continue
            siblings = self._better_siblings(pod, objective)
            theirs = tally.count_beside(
                self._policy, self._pool, pod, siblings, objective, self._now
            )
            far_worse = own.share >= tuning.bad_pod_multiple * theirs.share
            if not (far_worse and tally.chance_of_worse(own, theirs) < chance):
                continue
            if objective.metric is Metric.ERROR_RATE:
                return PodFault.FAILING
            if own.mostly_missed or not cold:
                least_seconds = own.share * objective.threshold
                if not effort.explains(
                    self._policy, objective, least_seconds, pod, siblings, self._now
                ):
                    return PodFault.SLOW
        return PodFault.SLOW if not cold and self._crawls(pod, named) else None

    def is_well(self, pod: ReadyPod) -> bool:
        """It has served requests, and nothing about them stands out."""
        return pod in self._working and not (self.misses(pod) or self._may_crawl(pod))

    def has_recovered(self, pod: ReadyPod) -> bool:
        """This asks more than `is_well`, so that a borderline pod is not named over and over."""
        tallies = self._tallies.items()
        return self.is_well(pod) and all(t[pod.name].share <= o.allowed_share for o, t in tallies)

    def misses(self, pod: ReadyPod) -> bool:
        """It misses as often as a bad pod does, whatever the cause and however few its requests."""
        tallies = self._tallies.items()
        return any(each[pod.name].share >= self._least_bad_share(o) for o, each in tallies)

    def mostly_misses(self, pod: ReadyPod) -> bool:
        return any(each[pod.name].mostly_missed for each in self._tallies.values())

    def siblings(self, pod: ReadyPod) -> list[ReadyPod]:
        return [each for each in self._working if each is not pod and each.revision == pod.revision]

    def _least_bad_share(self, objective: Objective) -> float:
        return tally.multiple(objective.allowed_share, self._policy.tuning.bad_pod_allowances)

    def _better_siblings(self, pod: ReadyPod, objective: Objective) -> Sequence[ReadyPod]:
        """A second bad pod must not hide the first, so the worse half is left out if it misses."""
        tallies = self._tallies[objective]
        siblings = [each for each in self.siblings(pod) if tallies[each.name].requests]
        typical = median_low([tallies[each.name].share for each in siblings] or [0])
        most = max(typical, self._least_bad_share(objective))
        return [each for each in siblings if tallies[each.name].share <= most]

    def _may_crawl(self, pod: ReadyPod) -> bool:
        least = self._policy.tuning.slow_token_ratio * self._best_token_seconds
        return 0 < least <= (pod.work.token_seconds or 0)

    def _crawls(self, pod: ReadyPod, named: BadPod | None) -> bool:
        tuning = self._policy.tuning
        enough = pod.account and (named or pod.account.served >= tuning.least_timed_requests)
        if not (enough and self._may_crawl(pod) and (siblings := self.siblings(pod))):
            return False
        slower = effort.is_slower(self._policy, tuning.slow_token_ratio, pod, siblings, self._now)
        return slower and not effort.has_heavier_requests(tuning, pod, siblings)
