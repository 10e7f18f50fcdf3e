"""The evidence for one of the engine's objectives: its histogram, and the requests not in it."""

from dataclasses import dataclass, replace

from shorttail.api.conditions import Problem
from shorttail.api.sla import Metric
from shorttail.api.status import RequestSource
from shorttail.decide.histogram import Histogram, Samples, Untimed
from shorttail.decide.inputs import Evidence
from shorttail.decide.policy import Objective
from shorttail.observe.metrics import evidence
from shorttail.observe.metrics.ledger import Ledger
from shorttail.observe.metrics.lineage import Lineage
from shorttail.observe.metrics.queries import Buckets, Outcomes, Queries, promql_of
from shorttail.observe.metrics.results import Readings

_BEYOND_SKEW = 0.1
"""Door and engine are scraped at different moments, so their counts differ by up to this share."""


@dataclass(frozen=True, slots=True)
class ObjectiveReader:
    """Over the SLA window or, if `past`, the compliance period."""

    queries: Queries
    readings: Readings
    namespace: str
    ledger: Ledger
    past: bool = False

    def pods_of(self, query: Buckets | Outcomes, lineage: Lineage) -> list[str]:
        tables = (self.readings.table(q, self.namespace) for q in promql_of(query, past=self.past))
        timed = (pod for t in tables if not isinstance(t, Problem) for pod in t.pods_of(lineage))
        return sorted({*timed, *self.ledger.pods_of(lineage)})

    def evidence(
        self, objective: Objective, query: Buckets | Outcomes, pods: list[str]
    ) -> Evidence:
        if isinstance(query, Outcomes):
            return self._outcomes(pods)
        found = self._with_untimed(objective, query, pods, at_door=self.queries.door)
        if isinstance(found, Problem):
            return found
        at_engine = query.at_engine and self._timed(objective, query.at_engine, pods)
        if not isinstance(at_engine, Samples):
            return found
        return Samples.joined([found, self._unseen_by_door(objective, found, at_engine, pods)])

    def of_pod(self, objective: Objective, query: Buckets | None, pod: str) -> Samples | None:
        """As the pod's own engine measures it, also behind a front door."""
        if query is None:
            return None
        if query.anywhere:
            found = evidence.gather(query, self.readings, self.namespace, evidence.these([pod]))
        else:
            found = self._with_untimed(objective, query, [pod], at_door=False)
        return found if isinstance(found, Samples) else None

    def _with_untimed(
        self, objective: Objective, query: Buckets, pods: list[str], *, at_door: bool
    ) -> Evidence:
        timed = self._timed(objective, query, pods, at_door=at_door)
        if isinstance(timed, Problem):
            return timed
        untimed = self.ledger.untimed(objective.metric, objective.threshold, pods)
        if not at_door and self._pooling(objective, pods):
            untimed = replace(untimed, abandoned=0, unknown=0)
        return self._weighed(objective, Samples(timed.layouts, untimed), pods)

    def _outcomes(self, pods: list[str]) -> Samples:
        account = self.ledger.account(pods)
        # A refusal is a miss and no error, so it counts here only if no other objective counts it.
        counted = (s for s in self.queries.objectives if isinstance(s, Buckets))
        refused = 0 if any(not s.anywhere for s in counted) else account.refused + account.shed
        untimed = Untimed(failed=account.errors, refused=refused).scaled()
        others = Samples.outcomes(max(0, round(account.ended) - untimed.missed), 0)
        return replace(others, untimed=untimed)

    def _timed(
        self, objective: Objective, query: Buckets, pods: list[str], *, at_door: bool = False
    ) -> Evidence:
        whole = {} if at_door else self._pooling(objective, pods)
        others = evidence.these([pod for pod in pods if pod not in whole])
        found = evidence.gather(query, self.readings, self.namespace, others, past=self.past)
        if isinstance(found, Problem):
            return found
        return Samples.of((*(found.layouts if found else ()), *whole.values()))

    def _pooling(self, objective: Objective, pods: list[str]) -> dict[str, Histogram]:
        if objective.metric is not Metric.END_TO_END or not self.queries.pooling_by_http:
            return {}
        return {pod: found for pod in pods if (found := self.ledger.whole_pooling_requests(pod))}

    def _weighed(self, objective: Objective, found: Samples, pods: list[str]) -> Samples:
        """Where a sample is a gap between tokens, a request stands for as many as others had."""
        if objective.metric is not Metric.INTER_TOKEN_LATENCY or not found.untimed.missed:
            return found
        gaps = found.count / max(1, self.ledger.account(pods).served)
        return replace(found, untimed=found.untimed.scaled(max(1, gaps)))

    def _unseen_by_door(
        self, objective: Objective, door: Samples, engine: Samples, pods: list[str]
    ) -> Samples:
        """A door times no token of a request that does not stream, or that goes round it."""
        pooling, left = self._pooling(objective, pods), Untimed()
        if not pooling and self.ledger.source(pods) is RequestSource.FRONT_DOOR:
            at_engines = self.ledger.untimed_at_engines(objective.metric, objective.threshold, pods)
            left = Untimed(abandoned=at_engines.abandoned, unknown=at_engines.unknown)
        each = 1 if pooling else self.ledger.sequences_per_request(pods)
        seen = door.count + (door.untimed.abandoned if left.abandoned else 0)
        there = engine.count / each + left.abandoned
        share = 1 - seen / there if there > (1 + _BEYOND_SKEW) * seen else 0
        scaled = (
            Histogram(h.edges, tuple(round(count * share / each) for count in h.counts))
            for h in (engine.layouts if share else ())
        )
        unseen = Samples(tuple(scaled), left.scaled(share))
        # However small their share, the late ones among them are not hidden. For a model that
        # embeds, the engine's durations have the clients that left in them too.
        late = engine.over(objective.threshold) / each + left.abandoned
        gone = door.untimed.abandoned if pooling else min(door.untimed.abandoned, left.abandoned)
        counted = door.over(objective.threshold) + unseen.over(objective.threshold)
        hidden = round(late - counted - gone - unseen.untimed.abandoned)
        return Samples.joined([unseen, Samples.late(hidden, objective.threshold)])
