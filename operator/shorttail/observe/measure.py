"""Joins Prometheus's answers to a resource's pods, to make the Snapshot."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

from shorttail.api.conditions import Problem, Reason
from shorttail.api.names import WORKLOAD_NAME_LENGTH
from shorttail.decide.histogram import Samples
from shorttail.decide.policy import Policy
from shorttail.decide.snapshot import Background, Evidence, Load, Pool, Snapshot
from shorttail.observe import coverage, evidence, promql, retrieval
from shorttail.observe.answers import Readings, Table
from shorttail.observe.coverage import Coverage
from shorttail.observe.pools import Site
from shorttail.observe.questions import Buckets, Figure, Questions, Source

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
        return Samples.of((*ours.layouts, *theirs.layouts))

    whole = tuple(map(joined, questions.objectives, snapshot.evidence, small.evidence))
    return replace(snapshot, evidence=whole, fallback=small)


class _Join:
    def __init__(self, inquiry: Inquiry, sites: Sequence[Site], index: Index, now: float) -> None:
        self._inquiry, self._questions, self._now = inquiry, inquiry.questions, now
        self._span = inquiry.policy.load_window_seconds
        self._failure: Problem | None = None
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
        self._index = index
        self._pods = [pod for site in sites for pod in site.pods]
        self._fresh = [pod.name for pod in self._pods if self._coverage.fresh(pod)]
        self._fresh += [promql.as_pod(site.pool.name) for site in sites if site.entrance]
        self._settled = {pod.name for pod in self._pods if self._coverage.settled(pod)}
        self._any_measured = any(map(self._coverage.measured, self._pods))
        self._workloads = {site.pool.name[:WORKLOAD_NAME_LENGTH] for site in sites}

    def pool(self, site: Site) -> Pool:
        ready = [pod for pod in site.pods if pod.ready]
        gaps = (self._coverage.gap(pod, self._any_measured) for pod in ready)
        door = [promql.as_pod(site.pool.name)] if site.entrance else []
        blind = self._failure or next(filter(None, gaps), None) or self._door_gap(site)
        fresh = [pod.name for pod in site.pods if self._coverage.fresh(pod)] + door
        # A deleted pod's rates still count; its gauges, which linger in Prometheus, do not.
        everyone = [pod.name for pod in site.pods] + door
        alive = [pod.name for pod in site.pods if pod.gone_at is None and pod.name in fresh] + door
        counts_requests = Figure.REQUESTS in self._questions.figures
        requests = self._sum(Figure.REQUESTS, fresh) if counts_requests else None
        settled = (pod.name for pod in ready if pod.name in self._settled)
        searches, at_index = self._searches(site.pool.region, fresh)
        return replace(
            site.pool,
            errors=self._evidence(self._questions.errors, fresh, blind)
            if self._questions.errors
            else None,
            retrieval=searches,
            unseen_network=(site.pool.remote or 0.0) if at_index else 0.0,
            blind=blind,
            load=self._load(everyone, alive),
            evidence=tuple(
                self._evidence(source, fresh, blind) for source in self._questions.objectives
            ),
            requests=requests,
            stalled=() if self._failure else tuple(filter(self._stalled, settled)),
        )

    def whole(self, source: Source, parts: list[Evidence]) -> Evidence:
        if isinstance(source, Buckets) and source.anywhere and not self._own(source):
            return self._anywhere(source)
        problems = (part for part in (source, *parts) if isinstance(part, Problem))
        layouts = (h for part in parts if isinstance(part, Samples) for h in part.layouts)
        return next(problems, None) or Samples.of(layouts)

    def background(self, pools: tuple[Pool, ...]) -> Background:
        questions = self._questions
        blind = next((pool.blind for pool in pools if pool.blind), None)
        first_token = questions.first_token and self._evidence(
            questions.first_token, self._fresh, blind
        )
        finished = self._sum(Figure.REQUEST_RATE, self._fresh)
        cancelled = self._sum(Figure.CANCEL_RATE, self._fresh)
        counts_cancelled = finished and Figure.CANCEL_RATE in questions.figures
        past_requests = self._past_sum(Figure.PAST_REQUESTS)
        return Background(
            scraped=sum(pod.ready and self._coverage.measured(pod) for pod in self._pods),
            vantages=tuple(map(self._vantage, questions.objectives)),
            stages=tuple(map(self._anywhere, questions.stages)),
            first_token=first_token or Samples(),
            past=tuple(map(self._past, questions.objectives)),
            past_end_to_end=self._past(questions.end_to_end),
            cancelled_share=min(1.0, cancelled / finished) if counts_cancelled else None,
            usual_prompt_tokens=_mean(self._past_sum(Figure.PAST_PROMPT), past_requests),
            usual_output_tokens=_mean(self._past_sum(Figure.PAST_OUTPUT), past_requests),
        )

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

    def _sum(self, figure: Figure, pods: list[str]) -> float:
        by_pod = self._figures[figure]
        return sum(by_pod.get(pod, 0.0) for pod in pods)

    def _load(self, pods: list[str], alive: list[str]) -> Load:
        queue_growth = self._sum(Figure.WAITING_GROWTH, pods) / self._span
        growth = queue_growth + self._sum(Figure.RUNNING_GROWTH, pods) / self._span
        counted = self._sum(Figure.REQUEST_RATE, pods)
        counted += self._sum(Figure.UNCOUNTED_ERROR_RATE, pods)
        finishing = counted - growth if self._questions.preset.requests_are_arrivals else counted
        has_counter = Figure.REQUEST_RATE in self._questions.figures
        queued = [pod for pod in alive if self._sum(Figure.MOST_WAITING, [pod]) >= 2]
        return Load(
            arriving=max(0.0, finishing + growth) if has_counter else None,
            latest=max(0.0, self._sum(Figure.LATEST_ARRIVALS, alive)),
            finishing=max(0.0, finishing),
            running=self._sum(Figure.RUNNING, alive),
            waiting=self._sum(Figure.WAITING, alive),
            held=self._sum(Figure.HELD, alive),
            queue_growth=queue_growth,
            standing_queue=self._sum(Figure.LEAST_WAITING, alive) > 0,
            mean_waiting=self._sum(Figure.MEAN_WAITING, alive),
            batch_limit=_mean(self._sum(Figure.MOST_RUNNING, queued), len(queued)),
            prompt_tokens=_mean(self._sum(Figure.PROMPT_RATE, pods), counted),
            output_tokens=_mean(self._sum(Figure.OUTPUT_RATE, pods), counted),
        )

    def _stalled(self, pod: str) -> bool:
        held = self._sum(Figure.LEAST_RUNNING, [pod]) + self._sum(Figure.LEAST_WAITING, [pod])
        return held > 0 and self._figures[Figure.PROGRESS].get(pod) == 0

    def _gather(self, source: Source, choose: evidence.Choice) -> Evidence | None:
        return evidence.gather(source, self._inquiry.recent, self._inquiry.namespace, choose)

    def _own(self, source: Buckets) -> bool:
        return self._gather(source, evidence.these(self._fresh)) is not None

    def _evidence(self, source: Source, pods: list[str], blind: Problem | None) -> Evidence:
        if isinstance(source, Problem):
            return source
        found = blind or self._gather(source, evidence.these(pods))
        elsewhere = self._questions.preset.held or (isinstance(source, Buckets) and source.anywhere)
        if isinstance(found, Problem) or elsewhere:
            return found or Samples()
        silent = self._questions.preset.silent_until_used
        # Queries are answered moments apart, so a pod that comes or goes is in only some answers.
        settled = self._settled.intersection(pods)
        owing = (pod for pod in settled if not silent or self._sum(Figure.REQUESTS, [pod]))
        if any(self._gather(source, evidence.these([pod])) is None for pod in owing):
            return coverage.missing(self._questions, source.metric)
        return found or Samples()

    def _anywhere(self, source: Source) -> Evidence:
        """A named histogram: from the pools' own pods if they export it, else from any pod here."""
        if isinstance(source, Problem):
            return source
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
            return f"{source.metric}, at {self._questions.preset.vantage}"
        if self._own(source):
            return f"{source.metric}, at the pools' pods"
        return f"{source.metric}, at other pods in this namespace, so no pool is judged by it"

    def _past(self, source: Source) -> Samples:
        def choose(table: Table) -> list[str]:
            own = table.pods_of(self._workloads)
            anywhere = isinstance(source, Buckets) and source.anywhere
            return own or (list(table.histograms) if anywhere else [])

        inquiry = self._inquiry
        found = evidence.gather(source, inquiry.past, inquiry.namespace, choose, past=True)
        return found if isinstance(found, Samples) else Samples()

    def _past_sum(self, figure: Figure) -> float:
        query = self._questions.past_figures.get(figure, "")
        table = self._inquiry.past.table(query, self._inquiry.namespace)
        if isinstance(table, Problem):
            return 0.0
        return sum(table.numbers[pod] for pod in table.pods_of(self._workloads))


def _mean(total: float, count: float) -> float | None:
    return total / count if total and count else None
