"""Joins Prometheus's answers to a resource's pods, to make the Snapshot."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

from shorttail.api.conditions import Problem, Reason
from shorttail.api.sla import Metric
from shorttail.api.status import RequestSource
from shorttail.decide.histogram import Samples
from shorttail.decide.policy import Goal, Policy
from shorttail.decide.snapshot import Background, Evidence, Pool, Snapshot
from shorttail.observe import coverage, evidence, load, promql, retrieval
from shorttail.observe.activity import Activity
from shorttail.observe.answers import Readings, Table
from shorttail.observe.coverage import Coverage
from shorttail.observe.ledger import Ledger
from shorttail.observe.lineage import Lineage
from shorttail.observe.objectives import Objectives
from shorttail.observe.pools import Site
from shorttail.observe.questions import Buckets, Count, Figure, Outcomes, Questions, Source

GATED_SECONDS = 30

Index = retrieval.Source | Problem | None


@dataclass(frozen=True, slots=True)
class Inquiry:
    """One resource's questions, and the latest answers."""

    namespace: str
    policy: Policy
    questions: Questions
    recent: Readings
    past: Readings
    no_target_hint: str
    lineage: Lineage


def measure(
    inquiry: Inquiry, sites: Sequence[Site], index: Index, now: float
) -> tuple[Snapshot, Background]:
    joined = _Join(inquiry, sites, index, now)
    pools = tuple(map(joined.pool, sites))
    whole = tuple(
        joined.whole(source, [pool.evidence[position] for pool in pools])
        for position, source in enumerate(inquiry.questions.objectives)
    )
    return Snapshot(pools, whole), joined.background(pools)


def with_fallback(snapshot: Snapshot, small: Snapshot, questions: Questions) -> Snapshot:
    """The verdict for the whole covers every answer that this cluster gave."""

    def joined(source: Source, ours: Evidence, theirs: Evidence) -> Evidence:
        shared = isinstance(source, Buckets) and source.anywhere
        if shared or isinstance(ours, Problem) or isinstance(theirs, Problem):
            return ours
        return Samples.joined((ours, theirs))

    whole = tuple(map(joined, questions.objectives, snapshot.evidence, small.evidence))
    return replace(snapshot, evidence=whole, fallback=small)


class _Join:
    def __init__(self, inquiry: Inquiry, sites: Sequence[Site], index: Index, now: float) -> None:
        self._inquiry, self._questions, self._now = inquiry, inquiry.questions, now
        self._span, self._goals = inquiry.policy.load_window_seconds, inquiry.policy.goals
        namespace, questions = inquiry.namespace, inquiry.questions
        self._ledger = Ledger(questions.counts, inquiry.recent, namespace)
        self._objectives = Objectives(questions, inquiry.recent, namespace, self._ledger)
        rates = Ledger(questions.rates, inquiry.recent, namespace)
        self._failure = self._ledger.failure or rates.failure
        self._figures: defaultdict[Figure, dict[str, float]] = defaultdict(dict)
        for figure, query in self._questions.figures.items():
            table = inquiry.recent.table(query, inquiry.namespace)
            if isinstance(table, Problem):
                self._failure = self._failure or table
            else:
                self._figures[figure] = table.numbers
        self._coverage = Coverage(
            self._questions, self._figures, self._span, inquiry.no_target_hint, now
        )
        self._activity = Activity(inquiry.policy, questions, self._figures, rates, self._ledger)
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
        counts_requests = self._questions.door or Count.FINISHED in self._questions.counts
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
                self._evidence(goal, source, fresh, blind)
                for goal, source in zip(self._goals, self._questions.objectives, strict=True)
            ),
            account=self._ledger.account(fresh) if counts_requests and not blind else None,
            stalled=() if self._failure else tuple(filter(self._activity.stalled, settled)),
            resting=tuple(filter(self._activity.resting, established)),
        )

    def whole(self, source: Source, parts: list[Evidence]) -> Evidence:
        if isinstance(source, Buckets) and source.anywhere and not self._own(source):
            return self._anywhere(source)
        problems = (part for part in (source, *parts) if isinstance(part, Problem))
        return next(problems, None) or Samples.joined(p for p in parts if isinstance(p, Samples))

    def background(self, pools: tuple[Pool, ...]) -> Background:
        inquiry, questions = self._inquiry, self._questions
        blind = next((pool.blind for pool in pools if pool.blind), None)
        promised = (goal for goal in self._goals if goal.metric is Metric.TIME_TO_FIRST_TOKEN)
        goal = next(promised, Goal(Metric.TIME_TO_FIRST_TOKEN, 95, 0))
        first_token = questions.first_token and self._evidence(
            goal, questions.first_token, self._fresh, blind
        )
        if isinstance(first_token, Samples) and not goal.threshold:
            first_token = Samples(first_token.layouts)  # With no target, no wait is a miss.
        ledger = Ledger(questions.past_counts, inquiry.past, inquiry.namespace)
        period = Objectives(questions, inquiry.past, inquiry.namespace, ledger, past=True)
        past_requests = sum(self._past_figure(Figure.PAST_REQUESTS))
        kept = (n * inquiry.policy.scrape_seconds for n in self._past_figure(Figure.SAMPLES_KEPT))
        return Background(
            scraped=sum(pod.ready and self._coverage.measured(pod) for pod in self._pods),
            vantages=tuple(map(self._vantage, questions.objectives)),
            stages=tuple(map(self._anywhere, questions.stages)),
            first_token=first_token or Samples(),
            past=tuple(
                self._past(source, period, goal)
                for goal, source in zip(self._goals, questions.objectives, strict=True)
            ),
            past_end_to_end=self._past(questions.end_to_end, period),
            past_seconds=max([*self._past_figure(Figure.OLDEST_SAMPLE), *kept], default=None),
            source=max(self._sources, key=self._sources.__getitem__, default=None),
            usual_prompt_tokens=load.mean(
                sum(self._past_figure(Figure.PAST_PROMPT)), past_requests
            ),
            usual_output_tokens=load.mean(
                sum(self._past_figure(Figure.PAST_OUTPUT)), past_requests
            ),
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
            or promql.as_pod(site.pool.name) in self._figures[Figure.HELD]
        ):
            return None
        return coverage.door_unseen(way_in.door, self._now - way_in.open_since, self._span)

    def _searches(self, region: str | None, own: list[str]) -> tuple[Evidence | None, bool]:
        """A region's searches, and whether they were timed at the index."""
        source, index = self._questions.retrieval, self._index
        if not (region and isinstance(source, Buckets) and isinstance(index, retrieval.Source)):
            return None, True
        table = self._inquiry.recent.table(source.recent, self._inquiry.namespace)
        if isinstance(table, Problem):
            return table, True
        if found := self._gather(source, evidence.these(own)):
            return found, False
        pods, at_index = index.searchers(table.histograms, region)
        return self._gather(source, evidence.these(pods)) or Samples(), at_index

    def _gather(self, source: Buckets, choose: evidence.Choice) -> Evidence | None:
        return evidence.gather(source, self._inquiry.recent, self._inquiry.namespace, choose)

    def _own(self, source: Buckets) -> bool:
        return self._gather(source, evidence.these(self._fresh)) is not None

    def _evidence(
        self, goal: Goal, source: Source, pods: list[str], blind: Problem | None
    ) -> Evidence:
        if isinstance(source, Problem):
            return source
        if isinstance(source, Buckets) and source.anywhere:
            return blind or self._gather(source, evidence.these(pods)) or Samples()
        # Queries are answered moments apart, so a pod that comes or goes is in only some answers.
        if not blind and any(self._lacks(source, pod) for pod in self._settled.intersection(pods)):
            return coverage.missing(self._questions, source.metric)
        return blind or self._objectives.evidence(goal, source, pods)

    def _lacks(self, source: Buckets | Outcomes, pod: str) -> bool:
        ledger, silent = self._ledger, self._questions.preset.silent_until_used
        if self._questions.door or (silent and not ledger.at_engines([pod]).served):
            return False
        if isinstance(source, Buckets):
            return not source.streams_only and self._gather(source, evidence.these([pod])) is None
        errors = (ledger.exports(count, pod) for count in (Count.ERRORS, Count.RESPONSES))
        return not (silent or any(errors))

    def _anywhere(self, source: Source) -> Evidence:
        """A named histogram: from the pools' own pods if they export it, else from any pod here."""
        if not isinstance(source, Buckets):
            return source if isinstance(source, Problem) else Samples()
        return (
            self._gather(source, evidence.these(self._fresh))
            or self._gather(source, evidence.everyone)
            or Problem(
                Reason.METRIC_MISSING,
                f"No pod in this namespace exports {source.metric}_bucket with the labels given."
                " Check the name, and that Prometheus scrapes the application.",
            )
        )

    def _vantage(self, source: Source) -> str | None:
        if isinstance(source, Problem):
            return None
        if not (isinstance(source, Buckets) and source.anywhere):
            only = " of requests that stream" * (
                isinstance(source, Buckets) and source.streams_only
            )
            return f"{source.metric}{only}, at {self._questions.preset.vantage}"
        if self._own(source):
            return f"{source.metric}, at the pools' pods"
        return f"{source.metric}, at other pods in this namespace, so no pool is judged by it"

    def _past(self, source: Source, period: Objectives, goal: Goal | None = None) -> Samples:
        """With no goal, only the histogram."""
        inquiry, found = self._inquiry, None

        def choose(table: Table) -> list[str]:
            own = table.pods_of(inquiry.lineage)
            return own or (list(table.histograms) if anywhere else [])

        anywhere = isinstance(source, Buckets) and source.anywhere
        if goal and not (anywhere or isinstance(source, Problem) or period.ledger.failure):
            found = period.evidence(goal, source, period.pods_of(source, inquiry.lineage))
        elif isinstance(source, Buckets) and (anywhere or not goal):
            found = evidence.gather(source, inquiry.past, inquiry.namespace, choose, past=True)
        return found if isinstance(found, Samples) else Samples()

    def _past_figure(self, figure: Figure) -> list[float]:
        query = self._questions.past_figures.get(figure, "")
        table = self._inquiry.past.table(query, self._inquiry.namespace)
        if isinstance(table, Problem):
            return []
        return [table.numbers[pod] for pod in table.pods_of(self._inquiry.lineage)]
