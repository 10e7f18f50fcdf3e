"""A spec with its defaults and units resolved: what `decide` is asked to hold."""

import datetime
from dataclasses import dataclass
from zoneinfo import ZoneInfo

from shorttail.api.aideployment import AIDeploymentSpec
from shorttail.api.durations import exact, seconds
from shorttail.api.names import digest
from shorttail.api.sla import Metric, Objective
from shorttail.decide.windows import Schedule, Span

SCRAPES_PER_WINDOW = 4
"""A rate needs two scrapes. Four leave room for one that fails and one that is late."""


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
        return exact((100 - self.percentile) / 100)


@dataclass(frozen=True, slots=True)
class Policy:
    goals: tuple[Goal, ...]
    min_replicas: int
    max_replicas: int
    window_seconds: float = 120
    load_window_seconds: float = 60
    capacity: float | None = None
    schedule: Schedule = Schedule(datetime.UTC)
    shortfall: float | None = None
    """The share of requests that may meet a full pool. None when there is no forecast."""
    scale_down_seconds: float = 0
    routed: bool = False
    workload: str = ""
    """Changes when learned capacity no longer holds: another model, other GPUs, other targets."""


def load_window(scrape_seconds: float) -> float:
    """The time over which load is measured. Under 10 s, a rate is mostly noise."""
    return max(10, SCRAPES_PER_WINDOW * scrape_seconds)


def resolve(
    spec: AIDeploymentSpec, scrape_seconds: float, zone: datetime.tzinfo | None = None
) -> Policy:
    """Raises `ZoneInfoNotFoundError` or `ValueError` for a time zone that does not exist."""
    model, forecast = spec.model, spec.prewarm.forecast
    goals = tuple(map(goal, spec.sla.objectives))
    served_by = model.model_dump_json(include={"engine", "image", "source", "args", "gpus"})
    promised = [(g.metric.value, g.percentile, g.threshold) for g in goals if g.enforced]
    return Policy(
        goals=goals,
        min_replicas=model.replicas.min,
        max_replicas=model.replicas.max,
        window_seconds=max(seconds(spec.sla.window), SCRAPES_PER_WINDOW * scrape_seconds),
        load_window_seconds=load_window(scrape_seconds),
        capacity=model.capacity.requests_per_second if model.capacity else None,
        schedule=Schedule(
            zone or ZoneInfo(spec.prewarm.time_zone), tuple(map(Span.of, spec.prewarm.windows))
        ),
        shortfall=forecast.shortfall_percent / 100 if forecast.mode == "Enabled" else None,
        scale_down_seconds=seconds(spec.prewarm.scale_down_delay or "0s"),
        routed=spec.routing is not None,
        workload=digest(f"{served_by}{promised}"),
    )


def goal(objective: Objective) -> Goal:
    default = "Report" if objective.metric is Metric.END_TO_END else "Enforce"
    percentile, threshold = objective.percentile, 0.0
    if objective.max_error_percent is not None:
        percentile = exact(100 - objective.max_error_percent)
    elif objective.min_tokens_per_second is not None:
        threshold = exact(1 / objective.min_tokens_per_second)
    elif objective.target is not None:
        threshold = seconds(objective.target)
    enforced = (objective.action or default) == "Enforce"
    return Goal(objective.metric, percentile, threshold, enforced, objective.histogram)
