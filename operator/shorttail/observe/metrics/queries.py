"""The queries that one resource needs. Resources that are alike ask the very same text."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from enum import StrEnum

from pydantic.alias_generators import to_camel

from shorttail.api.aideployment import AIDeploymentSpec
from shorttail.api.conditions import Problem, Reason
from shorttail.api.durations import seconds
from shorttail.api.model import Engine
from shorttail.api.sla import RETRIEVAL_STAGE, Metric, Objective, Stage
from shorttail.decide.policy import Policy
from shorttail.observe.metrics import door_metrics, promql, work
from shorttail.observe.metrics.presets import preset_for
from shorttail.observe.metrics.signals import Preset, Signal, named
from shorttail.observe.metrics.work import WorkMetric

TREND_SECONDS = 3600
LOST_REQUESTS = 3
"""This many clients that wait and get nothing, from a pod that makes no progress, are a stall."""

_SIGNALS = {
    Metric.TIME_TO_FIRST_TOKEN: "time_to_first_token",
    Metric.INTER_TOKEN_LATENCY: "inter_token_latency",
    Metric.OUTPUT_TOKENS_PER_SECOND: "time_per_output_token",
    Metric.END_TO_END: "end_to_end",
    Metric.ERROR_RATE: "errors",
}


class PodMetric(StrEnum):
    """A number for each pod."""

    UP = "scrape target is up"
    AGE = "age of the newest sample"
    SCRAPES = "scrapes in the load window"
    RUNNING = "requests running"
    WAITING = "requests waiting"
    HELD = "requests held at the front door"
    LEAST_RUNNING = "fewest requests running"
    LEAST_WAITING = "fewest requests waiting"
    MOST_RUNNING = "most requests running"
    MOST_WAITING = "most requests waiting"
    MEAN_WAITING = "mean requests waiting"
    WAITING_GROWTH = "growth of requests waiting"
    PROGRESS = "progress"
    PILING_UP = "connections that pile up"
    LATEST_ARRIVALS = "arrivals a second, lately"
    DOOR_ARRIVALS = "arrivals a second at the front door"
    DOOR_WAITING = "requests waiting at the front door"
    DOOR_LEAST_WAITING = "fewest requests waiting at the front door"
    DOOR_MEAN_WAITING = "mean requests waiting at the front door"
    DOOR_WAITING_GROWTH = "growth of requests waiting at the front door"
    LONGEST_WAIT = "longest wait at the front door"
    CONCURRENCY = "concurrency that the front door allows a pod"
    ADDRESSED_PODS = "pods that the front door can address"
    PROMPT_RATE = "prompt tokens a second"
    OUTPUT_RATE = "output tokens a second"
    PAST_REQUESTS = "requests in the last hour"
    PAST_PROMPT = "prompt tokens in the last hour"
    PAST_OUTPUT = "output tokens in the last hour"
    PAST_CACHED = "prompt tokens that were cached, in the last hour"
    OLDEST_SAMPLE = "age of the oldest sample in the compliance period"
    SAMPLES_KEPT = "samples in the compliance period"


class Count(StrEnum):
    """What the account of requests is made from. Each is asked for over several spans of time."""

    FINISHED = "requests that the scheduler finished"
    ERRORS = "errors"
    REFUSED = "refusals"
    CANCELLED = "cancellations"
    FIRST_TOKENS = "first tokens"
    RUNNING_GROWTH = "growth of requests running"
    RESPONSES = "HTTP responses"
    POOLING = "requests to embed or rerank"
    HTTP_DURATIONS = "durations of HTTP requests, where clients left"
    FINISHED_DURATIONS = "durations of finished requests, where clients left"
    ENDINGS = "endings at the front door"
    DEMOTED = "demotions at the front door"
    SLOT_SECONDS = "seconds in slots, by priority"
    LEFT = "waits of clients that left the front door"
    LEFT_WITH_NO_TOKEN = "waits of clients that left the front door with no token"


@dataclass(frozen=True, slots=True)
class Buckets:
    """How to read a histogram."""

    metric: str
    recent: str
    past: str
    unit_seconds: float
    anywhere: bool = False
    """Pods outside the pools may export it."""
    streams_only: bool = False
    at_engine: "Buckets | None" = None
    """Behind a front door: the engine's own histogram, for requests that the door cannot time."""


@dataclass(frozen=True, slots=True)
class Outcomes:
    """An error rate, which is read from the account of requests."""

    metric: str


ObjectiveQuery = Buckets | Outcomes | Problem


@dataclass(frozen=True, slots=True)
class Queries:
    preset: Preset
    door: bool
    door_only: bool
    """The engines also count requests of a low priority, so only the front door's counts hold."""
    heartbeat: str
    """The metric whose presence shows that a pod is scraped."""
    figures: dict[PodMetric, str]
    past_figures: dict[PodMetric, str]
    work: dict[WorkMetric, str]
    rates: dict[Count, str]
    """Over the load window, for each second."""
    counts: dict[Count, str]
    """Over the SLA window."""
    past_counts: dict[Count, str]
    """Over the compliance period."""
    pooling_by_http: bool
    """Whether to time embedding and reranking by whole HTTP requests, and not by their inputs."""
    objectives: tuple[ObjectiveQuery, ...]
    at_pods: tuple[Buckets | None, ...]
    """For each objective, the histogram that the pods themselves export, if there is one."""
    stages: tuple[ObjectiveQuery, ...]
    retrieval: ObjectiveQuery | None
    """The stage that is also judged for each region."""
    first_token: ObjectiveQuery | None
    """For the budget's last stage."""
    end_to_end: ObjectiveQuery
    """For the suggested timeout."""
    arrivals: str | None
    """For the forecast. None if the engine counts no requests."""

    @property
    def recent(self) -> set[str]:
        sources = (*self.objectives, *self.at_pods, *self.stages, self.first_token)
        tables = (self.figures, self.work, self.rates, self.counts)
        numbers = (query for table in tables for query in table.values())
        return {*numbers, *(q for s in sources for q in promql_of(s, past=False))}

    @property
    def past(self) -> set[str]:
        sources = (*self.objectives, self.end_to_end)
        numbers = (*self.past_figures.values(), *self.past_counts.values())
        return {*numbers, *(q for s in sources for q in promql_of(s, past=True))}


def promql_of(query: ObjectiveQuery | None, *, past: bool) -> tuple[str, ...]:
    if not isinstance(query, Buckets):
        return ()
    return query.past if past else query.recent, *promql_of(query.at_engine, past=past)


def build_queries(
    spec: AIDeploymentSpec, policy: Policy, searches: Signal | None = None
) -> Queries:
    """`searches` is the search latency of the resource's index."""
    engine, door = preset_for(spec.model), spec.front_door is not None
    queue, door_only = spec.queue is not None, bool(spec.queue and spec.queue.has_low_priority)
    preset = door_metrics.in_front_of(engine) if door else engine
    span, window = policy.load_window_seconds, policy.window_seconds
    period = seconds(spec.sla.compliance_period)

    def buckets(signal: Signal, anywhere: bool = False) -> Buckets:
        recent = promql.bucketed(signal.names, window)
        past = promql.bucketed_history(signal.names, period)
        name = signal.names[0].name
        return Buckets(name, recent, past, signal.unit_seconds, anywhere, signal.streams_only)

    def own_histogram(holder: Objective | Stage) -> ObjectiveQuery:
        if holder.histogram is None:
            if searches and isinstance(holder, Stage) and holder.name == RETRIEVAL_STAGE:
                return buckets(searches, anywhere=True)
            return Problem(Reason.NOT_MEASURABLE, "The stage names no histogram.")
        name = holder.histogram.removesuffix("_bucket")
        where = promql.equalities(holder.labels)
        return buckets(named(name, where=where, unit=holder.unit or "Seconds"), anywhere=True)

    def from_engine(metric: Metric) -> ObjectiveQuery:
        field = _SIGNALS[metric]
        signal: Signal = getattr(preset, field)
        if metric is Metric.ERROR_RATE:
            if door:
                return Outcomes(door_metrics.endings(engine).names[0].name)
            signal = signal or preset.http.responses
            if signal and preset.requests:
                return Outcomes(signal.names[0].shown if preset.errors else signal.names[0].name)
        elif signal:
            own: Signal = getattr(engine, field)
            return replace(
                buckets(signal), at_engine=buckets(own) if door and own and not door_only else None
            )
        return _not_measurable(spec.model.engine, metric, "requests" if signal else field)

    def at_pods(objective: Objective) -> Buckets | None:
        if objective.metric is Metric.HISTOGRAM:
            return found if isinstance(found := own_histogram(objective), Buckets) else None
        signal: Signal = getattr(engine, _SIGNALS[objective.metric])
        return buckets(signal) if signal and objective.metric is not Metric.ERROR_RATE else None

    heartbeat = _heartbeat(preset)
    arrivals = _arrivals(Preset() if door_only else engine, door, max(60, span))
    budget, edges = spec.sla.budget, spec.model.bucket_edges
    stages = {stage.name: own_histogram(stage) for stage in (budget.stages if budget else ())}
    running = preset.running.names
    others = {Count.RUNNING_GROWTH: promql.over("delta", running, window)} if running else {}
    rates = _counters(engine, door, lambda names: promql.over("rate", names, span))
    if running:
        rates[Count.RUNNING_GROWTH] = f"{promql.over('delta', running, span)} / {round(span)}"
    demoted = door_metrics.DEMOTED.names
    if queue:
        rates[Count.DEMOTED] = promql.over("rate", demoted, span)
        others[Count.DEMOTED] = promql.counted(demoted, window)
    if door_only:
        rates[Count.SLOT_SECONDS] = promql.over("rate", door_metrics.SLOT_SECONDS.names, span)
    return Queries(
        preset=preset,
        door=door,
        door_only=door_only,
        heartbeat=heartbeat[0].name,
        figures=_figures(preset, door, heartbeat, policy) | (_queue_figures(span) if queue else {}),
        past_figures=_past_figures(preset, door, heartbeat[0], period),
        work=work.queries(engine, window),
        rates=rates,
        counts=_counters(engine, door, lambda names: promql.counted(names, window))
        | _waits(engine, door, promql.bucketed, window)
        | others,
        past_counts=_counters(engine, door, lambda names: promql.over("increase", names, period))
        | _waits(engine, door, promql.bucketed_history, period),
        pooling_by_http=bool(engine.http.durations) and not (edges and edges.end_to_end),
        objectives=tuple(
            own_histogram(o) if o.metric is Metric.HISTOGRAM else from_engine(o.metric)
            for o in spec.sla.objectives
        ),
        at_pods=tuple(map(at_pods, spec.sla.objectives)),
        stages=tuple(stages.values()),
        retrieval=stages.get(RETRIEVAL_STAGE) if spec.retrieval else None,
        first_token=from_engine(Metric.TIME_TO_FIRST_TOKEN) if budget else None,
        end_to_end=from_engine(Metric.END_TO_END),
        arrivals=arrivals and promql.arrivals_by_workload(arrivals),
    )


def _counters(engine: Preset, door: bool, query: Callable[[promql.Names], str]) -> dict[Count, str]:
    signals = {
        Count.FINISHED: engine.requests,
        Count.ERRORS: engine.errors,
        Count.REFUSED: engine.refused,
        Count.CANCELLED: engine.cancelled,
        Count.FIRST_TOKENS: engine.first_tokens,
        Count.RESPONSES: engine.http.responses,
        Count.ENDINGS: door_metrics.endings(engine) if door else Signal(),
    }
    return {count: query(signal.names) for count, signal in signals.items() if signal}


def _waits(
    engine: Preset, door: bool, buckets: Callable[[promql.Names, float], str], span: float
) -> dict[Count, str]:
    """The histograms that tell when clients left."""
    found, http = {}, engine.http
    if door:
        found[Count.LEFT] = buckets(door_metrics.LEFT.names, span)
        found[Count.LEFT_WITH_NO_TOKEN] = buckets(door_metrics.LEFT_WITH_NO_TOKEN.names, span)
    if http.durations:
        # Buckets are the bulk of all answers, so they are fetched only for pods that need them.
        counters = (http.durations.count, engine.end_to_end.count, http.pooling)
        ended, finished, pooling = (signal.names[0] for signal in counters)
        pods = promql.outnumbering(ended, finished, pooling, span)
        found |= {
            Count.HTTP_DURATIONS: promql.only_for(buckets(http.durations.names, span), pods),
            Count.FINISHED_DURATIONS: promql.only_for(buckets(engine.end_to_end.names, span), pods),
            Count.POOLING: promql.over("count_over_time", http.pooling.names, span),
        }
    return found


def _arrivals(engine: Preset, door: bool, span: float) -> str | None:
    """Requests a second at each pod and, filed as one more pod, at the front door."""
    terms = []
    if engine.requests:
        demand, finished = engine.http.demand.names, (engine.requests + engine.refused).names
        gauges = (engine.running, engine.waiting)
        in_flight = [gauge.names for gauge in gauges if gauge and not gauge.names[0].by_pool]
        batched = next(iter(engine.http.pooling.names), None)
        terms.append(promql.engine_arrivals(demand, finished, in_flight, batched, span))
    if door:
        arrived, no_demand = door_metrics.ARRIVALS.names, door_metrics.NO_DEMAND.names
        terms.append(promql.door_arrivals(arrived, no_demand, span))
    return " or ".join(terms) or None


def _heartbeat(preset: Preset) -> tuple[promql.Selector, ...]:
    steady = (preset.running or preset.waiting).names + preset.requests.names
    timed = preset.inter_token_latency or preset.time_per_output_token
    choices = (steady, timed.count.names)
    own = (tuple(name for name in names if not name.by_pool) for names in choices)
    return next(filter(None, own), (promql.Selector("up"),))


def _figures(
    preset: Preset, door: bool, heartbeat: promql.Names, policy: Policy
) -> dict[PodMetric, str]:
    span = policy.load_window_seconds
    figures = {
        PodMetric.UP: promql.targets_up(span),
        PodMetric.AGE: promql.age(heartbeat),
        PodMetric.SCRAPES: promql.scrapes(heartbeat, span),
    }
    for figure, function, signal in (
        (PodMetric.RUNNING, "avg_over_time", preset.running),
        (PodMetric.LEAST_RUNNING, "min_over_time", preset.running),
        (PodMetric.LEAST_WAITING, "min_over_time", preset.waiting),
        (PodMetric.MOST_RUNNING, "max_over_time", preset.running),
        (PodMetric.MOST_WAITING, "max_over_time", preset.waiting),
        (PodMetric.MEAN_WAITING, "avg_over_time", preset.waiting),
        (PodMetric.WAITING_GROWTH, "delta", preset.waiting),
        (PodMetric.PROMPT_RATE, "rate", preset.prompt_tokens),
        (PodMetric.OUTPUT_RATE, "rate", preset.output_tokens),
    ):
        if signal:
            figures[figure] = promql.over(function, signal.names, span)
    if preset.waiting:
        figures[PodMetric.WAITING] = promql.current(preset.waiting.names)
    if door:
        arrived, no_demand = door_metrics.ARRIVALS.names, door_metrics.NO_DEMAND.names
        figures[PodMetric.DOOR_ARRIVALS] = promql.door_arrivals(arrived, no_demand, span)
        figures[PodMetric.HELD] = promql.current(door_metrics.HELD.names)
    if latest := _arrivals(preset, door, span / 2):
        figures[PodMetric.LATEST_ARRIVALS] = latest
    if preset.open_files:
        figures[PodMetric.PILING_UP] = promql.piling_up(
            preset.open_files.names, LOST_REQUESTS, span
        )
    if preset.progress:
        # Long enough that a gauge which is merely out of date has been corrected.
        quiet_seconds = max(span, preset.stale_gauge_seconds + span / 2)
        figures[PodMetric.PROGRESS] = promql.changes(preset.progress.names, quiet_seconds)
    return figures


def _queue_figures(span: float) -> dict[PodMetric, str]:
    waiting = door_metrics.WAITING.names
    return {
        PodMetric.DOOR_WAITING: promql.current(waiting),
        PodMetric.DOOR_LEAST_WAITING: promql.over("min_over_time", waiting, span),
        PodMetric.DOOR_MEAN_WAITING: promql.over("avg_over_time", waiting, span),
        PodMetric.DOOR_WAITING_GROWTH: promql.over("delta", waiting, span),
        PodMetric.LONGEST_WAIT: promql.highest_by_pool(door_metrics.LONGEST_WAIT.names[0]),
        PodMetric.CONCURRENCY: promql.highest_by_pool(door_metrics.CONCURRENCY.names[0]),
        PodMetric.ADDRESSED_PODS: promql.highest_by_pool(door_metrics.ADDRESSED_PODS.names[0]),
    }


def _past_figures(
    preset: Preset, door: bool, heartbeat: promql.Selector, period: float
) -> dict[PodMetric, str]:
    scraped = door_metrics.HELD.names[0] if door else heartbeat
    figures = {
        PodMetric.OLDEST_SAMPLE: promql.oldest_sample_age(scraped, period),
        PodMetric.SAMPLES_KEPT: promql.samples_kept(scraped, period),
    }
    requests = preset.requests or (door_metrics.ARRIVALS if door else Signal())
    for figure, signal in (
        (
            PodMetric.PAST_REQUESTS,
            preset.first_tokens if preset.counts_tokens_as_made else requests,
        ),
        (PodMetric.PAST_PROMPT, preset.prompt_tokens),
        (PodMetric.PAST_OUTPUT, preset.output_tokens),
        (PodMetric.PAST_CACHED, preset.cached_tokens),
    ):
        if signal:
            figures[figure] = promql.over("increase", signal.names, TREND_SECONDS)
    return figures


def _not_measurable(engine: Engine, metric: Metric, signal: str) -> Problem:
    return Problem(
        Reason.NOT_MEASURABLE,
        f"The {engine} preset has no metric for {metric}. If the pods export one, name it in"
        f" spec.model.metrics.{to_camel(signal)}; otherwise choose another objective.",
    )
