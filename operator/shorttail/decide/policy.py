"""A spec with its defaults and units resolved: what `decide` is asked to hold."""

import datetime
import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from shorttail.api import sla
from shorttail.api.aideployment import AIDeploymentSpec
from shorttail.api.durations import exact, seconds
from shorttail.api.names import digest
from shorttail.api.sla import RETRIEVAL_STAGE, Metric
from shorttail.decide import stages
from shorttail.decide.replicas.windows import Schedule, Span
from shorttail.decide.tuning import DEFAULT_TUNING, Tuning


@dataclass(frozen=True, slots=True)
class Objective:
    """Any objective in one shape: `percentile` of the samples are at or under `threshold`."""

    metric: Metric
    percentile: float
    threshold: float
    enforced: bool = True
    histogram: str | None = None

    @classmethod
    def of(cls, given: sla.Objective) -> "Objective":
        percentile, threshold = given.percentile, 0.0
        if given.max_error_percent is not None:
            percentile = exact(100 - given.max_error_percent)
        elif given.min_tokens_per_second is not None:
            threshold = exact(1 / bounded_rate(given.min_tokens_per_second))
        elif given.target is not None:
            threshold = seconds(given.target)
        action = given.action or ("Report" if given.metric is Metric.END_TO_END else "Enforce")
        return cls(given.metric, percentile, threshold, action == "Enforce", given.histogram)

    @property
    def allowed_share(self) -> float:
        """The share of samples that may miss: 0.05 for p95."""
        share = exact((100 - self.percentile) / 100)
        return min(max(share, Tuning.FINEST_SHARE), 1 - Tuning.FINEST_SHARE)


@dataclass(frozen=True, slots=True)
class Policy:
    """The rules for one group of pools. The primary model and the fallback each have their own."""

    objectives: tuple[Objective, ...]
    min_replicas: int
    max_replicas: int
    window_seconds: float = Tuning.DEFAULT_WINDOW_SECONDS
    """Verdicts look back this far."""
    load_window_seconds: float = Tuning.DEFAULT_LOAD_WINDOW_SECONDS
    """Rates and queues are measured over this time."""
    scrape_seconds: float = Tuning.DEFAULT_SCRAPE_SECONDS
    capacity_rps: float | None = None
    """What the spec says that one replica can serve. If None, that is learned."""
    schedule: Schedule = Schedule(datetime.UTC)
    shortfall: float | None = None
    """The share of requests that may meet a full pool. None turns the forecast off."""
    scale_down_seconds: float = 0
    routed: bool = False
    """Shorttail writes the weights of a route."""
    workload: str = ""
    """A digest that changes when learned capacity no longer holds, as with another model."""
    retrieval: Objective | None = None
    """The target for searching the index. It is enforced only if the pool's own pods search."""
    regional_callers: bool = False
    """Applications name their region in a header, and are kept on its pool."""
    budget_slack_seconds: float = math.inf
    """What the stages' targets leave of the latency budget, for crossing regions."""
    max_fallback_share: float = 0.0
    chosen_fallback: bool = False
    """Requests can ask for the fallback by a header, or a front door can find them easy."""
    holds: bool = False
    """A front door keeps requests waiting for a pool with no ready replica."""
    queues: bool = False
    """A front door keeps what pods have no room for, and serves the timely first."""
    replaces_pods: bool = False
    rolls_back: bool = False
    may_evict: bool = False
    """The operator has the right to evict pods."""
    has_spare_gpus: bool = True
    """False if the spec says that a rollout must replace a pod before it adds one."""
    acting: bool = True
    """False in Observe mode and during a pause, when a plan is only shown."""
    pinned_weights: Mapping[str, int] = field(default_factory=dict)
    """From an annotation, by pool or overflow target."""
    tuning: Tuning = DEFAULT_TUNING

    @property
    def allowed_share(self) -> float:
        """The share of requests that the strictest enforced objective lets miss."""
        shares = (objective.allowed_share for objective in self.objectives if objective.enforced)
        return min(shares, default=self.tuning.default_allowed_share)

    @property
    def error_objective(self) -> Objective:
        """With none in the spec, errors may use up what the strictest other objective allows."""
        allowed = min(self.tuning.default_allowed_share, self.allowed_share)
        return max(
            (each for each in self.objectives if each.metric is Metric.ERROR_RATE),
            key=lambda each: (each.enforced, each.percentile),
            default=Objective(Metric.ERROR_RATE, exact(100 - 100 * allowed), 0),
        )


def resolve(
    spec: AIDeploymentSpec,
    scrape_seconds: float,
    zone: datetime.tzinfo | None = None,
    tuning: Tuning = DEFAULT_TUNING,
) -> Policy:
    """The primary's policy. Raises `ZoneInfoNotFoundError` for a time zone that does not exist."""
    model, prewarm, routing, door = spec.model, spec.prewarm, spec.routing, spec.front_door
    objectives = tuple(map(Objective.of, spec.sla.objectives))
    separate = spec.retrieval is not None and spec.retrieval.application == "Separate"
    given_rps = model.capacity and model.capacity.requests_per_second
    forecasts = prewarm.forecast.mode == "Enabled"
    return Policy(
        objectives=objectives,
        min_replicas=model.replicas.min,
        max_replicas=model.replicas.max,
        window_seconds=max(seconds(spec.sla.window), tuning.scrapes_per_window * scrape_seconds),
        load_window_seconds=tuning.load_window_seconds(scrape_seconds),
        scrape_seconds=scrape_seconds,
        capacity_rps=bounded_rate(given_rps) if given_rps else None,
        schedule=Schedule(zone or _zone(prewarm.time_zone), tuple(map(Span.of, prewarm.windows))),
        shortfall=prewarm.forecast.shortfall_percent / 100 if forecasts else None,
        scale_down_seconds=seconds(prewarm.scale_down_delay or "0s"),
        routed=routing is not None,
        workload=_workload(spec, objectives),
        retrieval=_retrieval(spec),
        regional_callers=separate and bool(routing and not routing.existing),
        budget_slack_seconds=_budget_slack(spec.sla.budget, objectives),
        max_fallback_share=cap.max_traffic_percent / 100 if (cap := spec.any_fallback) else 0,
        chosen_fallback=bool((routing and routing.fallback_headers) or (door and door.easy)),
        holds=bool(door and door.hold),
        queues=spec.queue is not None,
        replaces_pods=spec.remediation.pods == "Replace",
        rolls_back=spec.remediation.rollouts == "RollBack",
        has_spare_gpus=model.rollout != "ReplaceFirst",
        acting=spec.mode == "Enforce",
        tuning=tuning,
    )


def resolve_fallback(fallback: AIDeploymentSpec, primary: Policy) -> Policy:
    """`fallback` is from `AIDeploymentSpec.for_fallback`. No caller names a fallback's region."""
    policy = resolve(fallback, primary.scrape_seconds, tuning=primary.tuning)
    return replace(policy, regional_callers=False, may_evict=primary.may_evict)


def _workload(spec: AIDeploymentSpec, objectives: tuple[Objective, ...]) -> str:
    served_by = spec.model.model_dump_json(include={"engine", "image", "source", "args", "gpus"})
    promised = [(o.metric.value, o.percentile, o.threshold) for o in objectives if o.enforced]
    return digest(f"{served_by}{promised}")


def _retrieval(spec: AIDeploymentSpec) -> Objective | None:
    if not (spec.retrieval and spec.retrieval.application and (budget := spec.sla.budget)):
        return None
    for stage in (stage for stage in budget.stages if stage.name == RETRIEVAL_STAGE):
        target, enforced = seconds(stage.target), spec.retrieval.application == "InPod"
        return Objective(Metric.HISTOGRAM, budget.percentile, target, enforced, stage.name)
    return None


def _budget_slack(budget: sla.Budget | None, objectives: tuple[Objective, ...]) -> float:
    if budget is None:
        return math.inf
    first_token = (o.threshold for o in objectives if o.metric is Metric.TIME_TO_FIRST_TOKEN)
    return max(0, exact(seconds(budget.target) - stages.planned(budget) - next(first_token, 0)))


def bounded_rate(rate: float) -> float:
    return min(max(rate, 1 / Tuning.LARGEST_RATE), Tuning.LARGEST_RATE)


def _zone(name: str) -> ZoneInfo:
    try:
        return ZoneInfo(name)
    # The library uses the name as a path and as a module, and lets any error from that through.
    except Exception as error:
        raise ZoneInfoNotFoundError(f"No time zone found with key {name}") from error
