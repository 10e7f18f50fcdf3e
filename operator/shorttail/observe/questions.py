"""The queries that one resource needs. Resources that are alike ask the very same text."""

from dataclasses import dataclass
from enum import StrEnum

from pydantic.alias_generators import to_camel

from shorttail.api.aideployment import AIDeploymentSpec
from shorttail.api.conditions import Problem, Reason
from shorttail.api.durations import seconds
from shorttail.api.model import Engine
from shorttail.api.sla import RETRIEVAL_STAGE, Metric, Objective, Stage
from shorttail.decide.policy import Policy
from shorttail.observe import promql
from shorttail.observe.presets import Preset, Signal, behind_front_door, named, preset_for

TREND_SECONDS = 3600

_SIGNALS = {
    Metric.TIME_TO_FIRST_TOKEN: "time_to_first_token",
    Metric.INTER_TOKEN_LATENCY: "inter_token_latency",
    Metric.OUTPUT_TOKENS_PER_SECOND: "time_per_output_token",
    Metric.END_TO_END: "end_to_end",
    Metric.ERROR_RATE: "errors",
}


class Figure(StrEnum):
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
    RUNNING_GROWTH = "growth of requests running"
    WAITING_GROWTH = "growth of requests waiting"
    PROGRESS = "progress"
    REQUEST_RATE = "requests a second"
    LATEST_ARRIVALS = "arrivals a second, lately"
    UNCOUNTED_ERROR_RATE = "errors a second"
    CANCEL_RATE = "cancellations a second"
    PROMPT_RATE = "prompt tokens a second"
    OUTPUT_RATE = "output tokens a second"
    REQUESTS = "requests in the SLA window"
    PAST_REQUESTS = "requests in the last hour"
    PAST_PROMPT = "prompt tokens in the last hour"
    PAST_OUTPUT = "output tokens in the last hour"


@dataclass(frozen=True, slots=True)
class Buckets:
    """How to read a histogram."""

    metric: str
    recent: str
    past: str
    unit_seconds: float
    anywhere: bool = False
    """Pods outside the pools may export it."""


@dataclass(frozen=True, slots=True)
class Outcomes:
    """How to read an error rate. Each pair is the query for all requests, and for failures."""

    metric: str
    recent: tuple[str, str]
    past: tuple[str, str]
    total_omits_failures: bool
    silent_until_failure: bool


Source = Buckets | Outcomes | Problem


@dataclass(frozen=True, slots=True)
class Questions:
    preset: Preset
    heartbeat: str
    """The metric whose presence shows that a pod is scraped."""
    figures: dict[Figure, str]
    past_figures: dict[Figure, str]
    objectives: tuple[Source, ...]
    stages: tuple[Source, ...]
    retrieval: Source | None
    """The stage that is also judged for each region."""
    errors: Source | None
    """For moving traffic off a failing pool, where no objective covers errors."""
    first_token: Source | None
    """For the budget's last stage."""
    end_to_end: Source
    """For the suggested timeout."""
    arrivals: str | None
    """For the forecast. None if the engine counts no requests."""

    @property
    def recent(self) -> set[str]:
        sources = (*self.objectives, *self.stages, self.errors, self.first_token)
        return {*self.figures.values(), *(q for s in sources for q in queries(s, past=False))}

    @property
    def past(self) -> set[str]:
        sources = (*self.objectives, self.end_to_end)
        return {*self.past_figures.values(), *(q for s in sources for q in queries(s, past=True))}


def queries(source: Source | None, *, past: bool) -> tuple[str, ...]:
    if isinstance(source, Buckets):
        return (source.past if past else source.recent,)
    if isinstance(source, Outcomes):
        return source.past if past else source.recent
    return ()


def ask(spec: AIDeploymentSpec, policy: Policy, searches: Signal | None = None) -> Questions:
    """`searches` is the search latency of the resource's index."""
    preset, engine = preset_for(spec.model), spec.model.engine
    preset = behind_front_door(preset) if spec.front_door else preset
    window, period = policy.window_seconds, seconds(spec.sla.compliance_period)

    def buckets(signal: Signal, anywhere: bool = False) -> Buckets:
        recent = promql.bucketed(signal.names, window)
        past = promql.bucketed_history(signal.names, period)
        return Buckets(signal.names[0].name, recent, past, signal.unit_seconds, anywhere)

    def own_histogram(holder: Objective | Stage) -> Source:
        if holder.histogram is None:
            if searches and isinstance(holder, Stage) and holder.name == RETRIEVAL_STAGE:
                return buckets(searches, anywhere=True)
            return Problem(Reason.NOT_MEASURABLE, "The stage names no histogram.")
        name = holder.histogram.removesuffix("_bucket")
        where = promql.equalities(holder.labels)
        return buckets(named(name, where=where, unit=holder.unit or "Seconds"), anywhere=True)

    def from_engine(metric: Metric) -> Source:
        signal: Signal = getattr(preset, _SIGNALS[metric])
        total = preset.attempts or preset.requests
        if not signal or (metric is Metric.ERROR_RATE and not total):
            return _not_measurable(engine, metric, "requests" if signal else _SIGNALS[metric])
        if metric is not Metric.ERROR_RATE:
            return buckets(signal)
        return Outcomes(
            signal.names[0].shown,
            (promql.counted(total.names, window), promql.counted(signal.names, window)),
            (
                promql.over("increase", total.names, period),
                promql.over("increase", signal.names, period),
            ),
            preset.requests_omit_errors,
            preset.silent_until_used,
        )

    heartbeat, arrivals = _heartbeat(preset), _arrivals(preset, max(60, policy.load_window_seconds))
    promises_errors = any(o.metric is Metric.ERROR_RATE for o in spec.sla.objectives)
    budget = spec.sla.budget
    stages = {stage.name: own_histogram(stage) for stage in (budget.stages if budget else ())}
    past = {
        Figure.PAST_REQUESTS: preset.requests,
        Figure.PAST_PROMPT: preset.prompt_tokens,
        Figure.PAST_OUTPUT: preset.output_tokens,
    }
    return Questions(
        preset=preset,
        heartbeat=heartbeat[0].name,
        figures=_figures(preset, heartbeat, policy),
        past_figures={
            figure: promql.over("increase", signal.names, TREND_SECONDS)
            for figure, signal in past.items()
            if signal
        },
        objectives=tuple(
            own_histogram(o) if o.metric is Metric.HISTOGRAM else from_engine(o.metric)
            for o in spec.sla.objectives
        ),
        stages=tuple(stages.values()),
        retrieval=stages.get(RETRIEVAL_STAGE) if spec.retrieval else None,
        errors=from_engine(Metric.ERROR_RATE) if policy.routed and not promises_errors else None,
        first_token=from_engine(Metric.TIME_TO_FIRST_TOKEN) if budget else None,
        end_to_end=from_engine(Metric.END_TO_END),
        arrivals=arrivals and promql.arrivals_by_workload(arrivals),
    )


def _arrivals(preset: Preset, span: float) -> str | None:
    gauges = () if preset.requests_are_arrivals else (preset.running, preset.waiting)
    in_flight = [gauge.names for gauge in gauges if gauge]
    names = preset.requests.names
    return promql.arrivals(names, in_flight, span) if names else None


def _heartbeat(preset: Preset) -> tuple[promql.Selector, ...]:
    steady = (*preset.running.names, *preset.waiting.names)[:1] + preset.requests.names
    timed = preset.inter_token_latency or preset.time_per_output_token
    choices = (steady, tuple(name.suffixed("_count") for name in timed.names))
    own = (tuple(name for name in names if not name.by_pool) for names in choices)
    return next(filter(None, own), (promql.Selector("up"),))


def _figures(preset: Preset, heartbeat: promql.Names, policy: Policy) -> dict[Figure, str]:
    span = policy.load_window_seconds
    figures = {
        Figure.UP: promql.targets_up(span),
        Figure.AGE: promql.age(heartbeat),
        Figure.SCRAPES: promql.scrapes(heartbeat, span),
    }
    for figure, function, signal in (
        (Figure.RUNNING, "avg_over_time", preset.running),
        (Figure.LEAST_RUNNING, "min_over_time", preset.running),
        (Figure.LEAST_WAITING, "min_over_time", preset.waiting),
        (Figure.MOST_RUNNING, "max_over_time", preset.running),
        (Figure.MOST_WAITING, "max_over_time", preset.waiting),
        (Figure.MEAN_WAITING, "avg_over_time", preset.waiting),
        (Figure.RUNNING_GROWTH, "delta", preset.running),
        (Figure.WAITING_GROWTH, "delta", preset.waiting),
        (Figure.REQUEST_RATE, "rate", preset.requests),
        (Figure.UNCOUNTED_ERROR_RATE, "rate", preset.requests_omit_errors and preset.errors),
        (Figure.CANCEL_RATE, "rate", preset.cancelled),
        (Figure.PROMPT_RATE, "rate", preset.prompt_tokens),
        (Figure.OUTPUT_RATE, "rate", preset.output_tokens),
    ):
        if signal:
            figures[figure] = promql.over(function, signal.names, span)
    if preset.waiting:
        figures[Figure.WAITING] = promql.current(preset.waiting.names)
    if preset.held:
        figures[Figure.HELD] = promql.current(preset.held.names)
    if latest := _arrivals(preset, span / 2):
        figures[Figure.LATEST_ARRIVALS] = latest
    if preset.progress:
        figures[Figure.PROGRESS] = promql.changes(preset.progress.names, span)
    if preset.requests:
        figures[Figure.REQUESTS] = promql.counted(preset.requests.names, policy.window_seconds)
    return figures


def _not_measurable(engine: Engine, metric: Metric, signal: str) -> Problem:
    return Problem(
        Reason.NOT_MEASURABLE,
        f"The {engine} preset has no metric for {metric}. If the pods export one, name it in"
        f" spec.model.metrics.{to_camel(signal)}; otherwise choose another objective.",
    )
