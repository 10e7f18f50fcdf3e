"""A spec with its defaults and units resolved: what `decide` is asked to hold."""

import datetime
import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from shorttail.api.aideployment import AIDeploymentSpec
from shorttail.api.durations import exact, seconds
from shorttail.api.names import digest
from shorttail.api.sla import RETRIEVAL_STAGE, Metric, Objective
from shorttail.decide import stages
from shorttail.decide.windows import Schedule, Span

SCRAPES_PER_WINDOW = 4
"""A rate needs two scrapes. Four leave room for one that fails and one that is late."""
_FINEST_SHARE = 1e-12
"""A finer share would round to none or all of the requests, of which no odds can be worked out."""


@dataclass(frozen=True, slots=True)
class Goal:
    """An objective in one shape: `percentile` of the samples are at or under `threshold`."""

    metric: Metric
    percentile: float
    threshold: float
    enforced: bool = True
    histogram: str | None = None

    @property
    def allowed_share(self) -> float:
        return min(max(exact((100 - self.percentile) / 100), _FINEST_SHARE), 1 - _FINEST_SHARE)


@dataclass(frozen=True, slots=True)
class Policy:
    goals: tuple[Goal, ...]
    min_replicas: int
    max_replicas: int
    window_seconds: float = 120
    load_window_seconds: float = 60
    scrape_seconds: float = 15
    capacity: float | None = None
    schedule: Schedule = Schedule(datetime.UTC)
    shortfall: float | None = None
    """The share of requests that may meet a full pool. None when there is no forecast."""
    scale_down_seconds: float = 0
    routed: bool = False
    workload: str = ""
    """Changes when learned capacity no longer holds: another model, other GPUs, other targets."""
    retrieval: Goal | None = None
    """The budget's stage. It is enforced only where the pool's own pods retrieve."""
    regional_callers: bool = False
    budget_slack: float = math.inf
    """What the stages' targets leave of the budget, for crossing regions."""
    fallback: "Policy | None" = None
    max_fallback_share: float = 0.0
    chosen_fallback: bool = False
    """Requests can ask for the fallback by a header, or be found easy."""
    holds: bool = False
    """A front door keeps requests waiting for a pool with no ready replica."""
    has_outlets: bool = False
    """Traffic can go to something other than this tier's pools."""
    acting: bool = True
    pinned_weights: Mapping[str, int] = field(default_factory=dict)
    """By pool or outlet."""


def load_window(scrape_seconds: float) -> float:
    """The time over which load is measured. Under 10 s, a rate is mostly noise."""
    return max(10, SCRAPES_PER_WINDOW * scrape_seconds)


def resolve(
    spec: AIDeploymentSpec, scrape_seconds: float, zone: datetime.tzinfo | None = None
) -> Policy:
    """Raises `ZoneInfoNotFoundError` for a time zone that does not exist."""
    model, forecast = spec.model, spec.prewarm.forecast
    goals = tuple(map(goal, spec.sla.objectives))
    served_by = model.model_dump_json(include={"engine", "image", "source", "args", "gpus"})
    promised = [(g.metric.value, g.percentile, g.threshold) for g in goals if g.enforced]
    application = spec.retrieval.application if spec.retrieval else None
    retrieval, slack = None, math.inf
    if budget := spec.sla.budget:
        first_token = [g.threshold for g in goals if g.metric is Metric.TIME_TO_FIRST_TOKEN][:1]
        slack = max(0, exact(seconds(budget.target) - stages.planned(budget) - sum(first_token)))
        for stage in (s for s in budget.stages if application and s.name == RETRIEVAL_STAGE):
            target, enforced = seconds(stage.target), application == "InPod"
            retrieval = Goal(Metric.HISTOGRAM, budget.percentile, target, enforced, stage.name)
    routing, door, small = spec.routing, spec.front_door, spec.for_fallback()
    return Policy(
        goals=goals,
        min_replicas=model.replicas.min,
        max_replicas=model.replicas.max,
        window_seconds=max(seconds(spec.sla.window), SCRAPES_PER_WINDOW * scrape_seconds),
        load_window_seconds=load_window(scrape_seconds),
        scrape_seconds=scrape_seconds,
        capacity=_within_reason(model.capacity.requests_per_second) if model.capacity else None,
        schedule=Schedule(
            zone or _zone(spec.prewarm.time_zone), tuple(map(Span.of, spec.prewarm.windows))
        ),
        shortfall=forecast.shortfall_percent / 100 if forecast.mode == "Enabled" else None,
        scale_down_seconds=seconds(spec.prewarm.scale_down_delay or "0s"),
        routed=spec.routing is not None,
        workload=digest(f"{served_by}{promised}"),
        retrieval=retrieval,
        regional_callers=application == "Separate" and bool(routing and not routing.existing),
        budget_slack=slack,
        fallback=replace(resolve(small, scrape_seconds), has_outlets=True, regional_callers=False)
        if small
        else None,
        max_fallback_share=cap.max_traffic_percent / 100 if (cap := spec.any_fallback) else 0,
        chosen_fallback=bool((routing and routing.fallback_headers) or (door and door.easy)),
        holds=bool(door and door.hold),
        has_outlets=bool(small) or any(region.peer for region in spec.regions or ()),
        acting=spec.mode == "Enforce",
    )


def _within_reason(rate: float) -> float:
    """The CRD takes any rate above zero, and dividing by the most extreme ones would overflow."""
    return min(max(rate, 1e-9), 1e9)


def _zone(name: str) -> ZoneInfo:
    try:
        return ZoneInfo(name)
    # The library uses the name as a path and as a module, and lets any error from that through.
    except Exception as error:
        raise ZoneInfoNotFoundError(f"No time zone found with key {name}") from error


def goal(objective: Objective) -> Goal:
    default = "Report" if objective.metric is Metric.END_TO_END else "Enforce"
    percentile, threshold = objective.percentile, 0.0
    if objective.max_error_percent is not None:
        percentile = exact(100 - objective.max_error_percent)
    elif objective.min_tokens_per_second is not None:
        threshold = exact(1 / _within_reason(objective.min_tokens_per_second))
    elif objective.target is not None:
        threshold = seconds(objective.target)
    enforced = (objective.action or default) == "Enforce"
    return Goal(objective.metric, percentile, threshold, enforced, objective.histogram)
