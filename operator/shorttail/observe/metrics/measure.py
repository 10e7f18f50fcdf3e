"""Joins the results of queries to a group's pods."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

from shorttail.api.conditions import Problem, Reason
from shorttail.api.sla import Metric
from shorttail.api.status import RequestSource
from shorttail.decide.histogram import Samples
from shorttail.decide.inputs import Background, Evidence, Group, Pool
from shorttail.decide.pods import ReadyPod
from shorttail.decide.policy import Objective, Policy
from shorttail.observe import retrieval
from shorttail.observe.cache.records import Pod
from shorttail.observe.metrics import coverage, evidence, load, promql, work
from shorttail.observe.metrics.activity import Activity
from shorttail.observe.metrics.coverage import Coverage
from shorttail.observe.metrics.ledger import Ledger
from shorttail.observe.metrics.lineage import Lineage
from shorttail.observe.metrics.objectives import ObjectiveReader
from shorttail.observe.metrics.queries import (
    Buckets,
    Count,
    ObjectiveQuery,
    Outcomes,
    PodMetric,
    Queries,
)
from shorttail.observe.metrics.results import Readings, Table
from shorttail.observe.pools import Site

GATED_SECONDS = 30

M = TypeVar("M")
Index = retrieval.IndexView | Problem | None


@dataclass(frozen=True, slots=True)
class MetricsView:
    """One group's queries, and their latest results."""

    namespace: str
    policy: Policy
    queries: Queries
    recent: Readings
    past: Readings
    no_target_hint: str
    lineage: Lineage


@dataclass(frozen=True, slots=True)
class Measured:
    """One group's pools with their metrics."""

    group: Group
    evidence: tuple[Evidence, ...]
    """One entry for each objective, over all of the group's pools."""
    background: Background


def measure(metrics: MetricsView, sites: Sequence[Site], index: Index, now: float) -> Measured:
    joined = _Join(metrics, sites, index, now)
    pools = tuple(map(joined.pool, sites))
    whole = tuple(
        joined.whole(query, [pool.evidence[position] for pool in pools])
        for position, query in enumerate(metrics.queries.objectives)
    )
    return Measured(Group(metrics.policy, pools), whole, joined.background(pools))


def with_fallback(primary: Measured, fallback: Measured, queries: Queries) -> tuple[Evidence, ...]:
    """The verdict for the whole resource covers every answer that this cluster gave."""

    def joined(query: ObjectiveQuery, ours: Evidence, theirs: Evidence) -> Evidence:
        shared = isinstance(query, Buckets) and query.anywhere
        if shared or isinstance(ours, Problem) or isinstance(theirs, Problem):
            return ours
        return Samples.joined((ours, theirs))

    return tuple(map(joined, queries.objectives, primary.evidence, fallback.evidence))


class _Join:
    def __init__(
        self, metrics: MetricsView, sites: Sequence[Site], index: Index, now: float
    ) -> None:
        self._metrics, self._queries, self._now = metrics, metrics.queries, now
        self._span, self._objectives = metrics.policy.load_window_seconds, metrics.policy.objectives
        namespace, queries = metrics.namespace, metrics.queries
        self._ledger = Ledger(queries.counts, metrics.recent, namespace, queries.door_only)
        self._reader = ObjectiveReader(queries, metrics.recent, namespace, self._ledger)
        rates = Ledger(queries.rates, metrics.recent, namespace)
        self._failure = self._ledger.failure or rates.failure
        self._figures = self._numbers(queries.figures)
        self._work = self._numbers(queries.work)
        self._coverage = Coverage(
            self._queries, self._figures, self._span, metrics.no_target_hint, now
        )
        self._activity = Activity(metrics.policy, queries, self._figures, rates, self._ledger)
        self._index = index
        self._sources: defaultdict[RequestSource, float] = defaultdict(float)
        self._pods = [pod for site in sites for pod in site.pods]
        self._fresh = [pod.name for pod in self._pods if self._coverage.fresh(pod)]
        self._fresh += [promql.as_pod(site.pool.name) for site in sites if site.entrance]
        self._settled = {pod.name for pod in self._pods if self._coverage.settled(pod)}
        self._any_measured = any(map(self._coverage.measured, self._pods))

    def pool(self, site: Site) -> Pool:
        ready = [pod for pod in site.pods if pod.ready]
        gaps = (self._coverage.gap(pod, self._any_measured) for pod in ready)
        door = [promql.as_pod(site.pool.name)] if site.entrance else []
        blind = self._failure or next(filter(None, gaps), None) or self._door_gap(site)
        fresh = [pod.name for pod in site.pods if self._coverage.fresh(pod)] + door
        settled = [pod.name for pod in ready if pod.name in self._settled]
        searches, at_index = self._searches(site.pool.region, fresh)
        counts_requests = self._queries.door or Count.FINISHED in self._queries.counts
        if source := self._ledger.source(fresh):
            self._sources[source] += self._ledger.account(fresh).ended
        established = (p.name for p in ready if self._now - (p.ready_at or 0) >= self._span)
        return replace(
            site.pool,
            obstacle=self._obstacle(site),
            retrieval=searches,
            unseen_network=(site.pool.remote or 0.0) if at_index else 0.0,
            blind=blind,
            load=self._activity.load(site.pods, fresh, next(iter(door), None)),
            evidence=tuple(
                self._evidence(objective, query, fresh, blind)
                for objective, query in zip(self._objectives, self._queries.objectives, strict=True)
            ),
            account=self._ledger.account(fresh) if counts_requests and not blind else None,
            pods=tuple(self._pod(pod, site) for pod in ready),
            stalled=() if self._failure else tuple(filter(self._activity.stalled, settled)),
            resting=tuple(filter(self._activity.resting, established)),
        )

    def whole(self, query: ObjectiveQuery, parts: list[Evidence]) -> Evidence:
        if isinstance(query, Buckets) and query.anywhere and not self._own(query):
            return self._anywhere(query)
        problems = (part for part in (query, *parts) if isinstance(part, Problem))
        return next(problems, None) or Samples.joined(p for p in parts if isinstance(p, Samples))

    def background(self, pools: tuple[Pool, ...]) -> Background:
        metrics, queries = self._metrics, self._queries
        blind = next((pool.blind for pool in pools if pool.blind), None)
        promised = (
            objective
            for objective in self._objectives
            if objective.metric is Metric.TIME_TO_FIRST_TOKEN
        )
        objective = next(promised, Objective(Metric.TIME_TO_FIRST_TOKEN, 95, 0))
        first_token = queries.first_token and self._evidence(
            objective, queries.first_token, self._fresh, blind
        )
        if isinstance(first_token, Samples) and not objective.threshold:
            first_token = Samples(first_token.layouts)  # With no target, no wait is a miss.
        ledger = Ledger(queries.past_counts, metrics.past, metrics.namespace, queries.door_only)
        period = ObjectiveReader(queries, metrics.past, metrics.namespace, ledger, past=True)
        past_requests = sum(self._past_figure(PodMetric.PAST_REQUESTS))
        past_prompt = sum(self._past_figure(PodMetric.PAST_PROMPT))
        kept = (
            n * metrics.policy.scrape_seconds for n in self._past_figure(PodMetric.SAMPLES_KEPT)
        )
        return Background(
            scraped=sum(pod.ready and self._coverage.measured(pod) for pod in self._pods),
            vantages=tuple(map(self._vantage, queries.objectives)),
            stages=tuple(map(self._anywhere, queries.stages)),
            first_token=first_token or Samples(),
            past=tuple(
                self._past(query, period, objective)
                for objective, query in zip(self._objectives, queries.objectives, strict=True)
            ),
            past_end_to_end=self._past(queries.end_to_end, period),
            past_seconds=max([*self._past_figure(PodMetric.OLDEST_SAMPLE), *kept], default=None),
            queues=tuple(map(self._activity.queue, pools)) if metrics.policy.queues else (),
            source=max(self._sources, key=self._sources.__getitem__, default=None),
            usual_prompt_tokens=load.mean(past_prompt, past_requests),
            usual_output_tokens=load.mean(
                sum(self._past_figure(PodMetric.PAST_OUTPUT)), past_requests
            ),
            usual_cached_share=load.mean(
                sum(self._past_figure(PodMetric.PAST_CACHED)), past_prompt
            ),
        )

    def _numbers(self, queries: Mapping[M, str]) -> defaultdict[M, dict[str, float]]:
        found: defaultdict[M, dict[str, float]] = defaultdict(dict)
        for metric, query in queries.items():
            table = self._metrics.recent.table(query, self._metrics.namespace)
            if isinstance(table, Problem):
                self._failure = self._failure or table
            else:
                found[metric] = table.numbers
        return found

    def _pod(self, pod: Pod, site: Site) -> ReadyPod:
        trial = site.pool.managed and pod.workload != site.pool.name
        known = pod.name, pod.node, pod.template, pod.created_at, pod.ready_at or 0, trial
        counted = Count.FINISHED in self._queries.counts and self._coverage.measured(pod)
        if self._failure or not counted:
            return ReadyPod(*known)
        running, waiting = (
            self._figures[gauge].get(pod.name, 0)
            for gauge in (PodMetric.RUNNING, PodMetric.MEAN_WAITING)
        )
        histograms = zip(self._objectives, self._queries.at_pods, strict=True)
        return ReadyPod(
            *known,
            account=self._ledger.at_engines([pod.name]),
            engine_errors=self._ledger.counters(pod.name).errors,
            samples=tuple(self._reader.of_pod(*each, pod.name) for each in histograms),
            work=work.read(self._work, pod.name, running, waiting),
        )

    def _obstacle(self, site: Site) -> Problem | None:
        """A queueing system gates every new pod for a moment, which is no trouble yet."""
        obstacle = site.pool.obstacle
        if obstacle and obstacle.reason is Reason.SCHEDULING_GATED:
            gated = (pod for pod in site.pods if pod.obstacle == obstacle and not pod.leaving)
            return (
                obstacle if any(self._now - p.created_at >= GATED_SECONDS for p in gated) else None
            )
        return obstacle

    def _door_gap(self, site: Site) -> Problem | None:
        way_in = site.entrance
        if (
            not (way_in and way_in.open_since)
            or promql.as_pod(site.pool.name) in self._figures[PodMetric.HELD]
        ):
            return None
        return coverage.door_unseen(way_in.door, self._now - way_in.open_since, self._span)

    def _searches(self, region: str | None, own: list[str]) -> tuple[Evidence | None, bool]:
        """A region's searches, and whether they were timed at the index."""
        query, index = self._queries.retrieval, self._index
        if not (region and isinstance(query, Buckets) and isinstance(index, retrieval.IndexView)):
            return None, True
        table = self._metrics.recent.table(query.recent, self._metrics.namespace)
        if isinstance(table, Problem):
            return table, True
        if found := self._gather(query, evidence.these(own)):
            return found, False
        pods, at_index = index.searchers(table.histograms, region)
        return self._gather(query, evidence.these(pods)) or Samples(), at_index

    def _gather(self, query: Buckets, choose: evidence.Choice) -> Evidence | None:
        return evidence.gather(query, self._metrics.recent, self._metrics.namespace, choose)

    def _own(self, query: Buckets) -> bool:
        return self._gather(query, evidence.these(self._fresh)) is not None

    def _evidence(
        self, objective: Objective, query: ObjectiveQuery, pods: list[str], blind: Problem | None
    ) -> Evidence:
        if isinstance(query, Problem):
            return query
        if isinstance(query, Buckets) and query.anywhere:
            return blind or self._gather(query, evidence.these(pods)) or Samples()
        # Queries are answered moments apart, so a pod that comes or goes is in only some answers.
        if not blind and any(self._lacks(query, pod) for pod in self._settled.intersection(pods)):
            return coverage.missing(self._queries, query.metric)
        return blind or self._reader.evidence(objective, query, pods)

    def _lacks(self, query: Buckets | Outcomes, pod: str) -> bool:
        ledger, silent = self._ledger, self._queries.preset.silent_until_used
        if self._queries.door or (silent and not ledger.at_engines([pod]).served):
            return False
        if isinstance(query, Buckets):
            return not query.streams_only and self._gather(query, evidence.these([pod])) is None
        errors = (ledger.exports(count, pod) for count in (Count.ERRORS, Count.RESPONSES))
        return not (silent or any(errors))

    def _anywhere(self, query: ObjectiveQuery) -> Evidence:
        """A named histogram: from the pools' own pods if they export it, else from any pod here."""
        if not isinstance(query, Buckets):
            return query if isinstance(query, Problem) else Samples()
        return (
            self._gather(query, evidence.these(self._fresh))
            or self._gather(query, evidence.everyone)
            or Problem(
                Reason.METRIC_MISSING,
                f"No pod in this namespace exports {query.metric}_bucket with the labels given."
                " Check the name, and that Prometheus scrapes the application.",
            )
        )

    def _vantage(self, query: ObjectiveQuery) -> str | None:
        if isinstance(query, Problem):
            return None
        if not (isinstance(query, Buckets) and query.anywhere):
            only = " of requests that stream" * (isinstance(query, Buckets) and query.streams_only)
            return f"{query.metric}{only}, at {self._queries.preset.vantage}"
        if self._own(query):
            return f"{query.metric}, at the pools' pods"
        return f"{query.metric}, at other pods in this namespace, so no pool is judged by it"

    def _past(
        self, query: ObjectiveQuery, period: ObjectiveReader, objective: Objective | None = None
    ) -> Samples:
        """With no objective, only the histogram."""
        metrics, found = self._metrics, None

        def choose(table: Table) -> list[str]:
            own = table.pods_of(metrics.lineage)
            return own or (list(table.histograms) if anywhere else [])

        anywhere = isinstance(query, Buckets) and query.anywhere
        if objective and not (anywhere or isinstance(query, Problem) or period.ledger.failure):
            found = period.evidence(objective, query, period.pods_of(query, metrics.lineage))
        elif isinstance(query, Buckets) and (anywhere or not objective):
            found = evidence.gather(query, metrics.past, metrics.namespace, choose, past=True)
        return found if isinstance(found, Samples) else Samples()

    def _past_figure(self, figure: PodMetric) -> list[float]:
        query = self._queries.past_figures.get(figure, "")
        table = self._metrics.past.table(query, self._metrics.namespace)
        if isinstance(table, Problem):
            return []
        return [table.numbers[pod] for pod in table.pods_of(self._metrics.lineage)]
