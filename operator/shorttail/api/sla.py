"""`spec.sla`: what the service promises."""

from enum import StrEnum
from typing import Annotated, Literal

from pydantic import Field

from shorttail.api.fields import (
    Duration,
    Labels,
    MetricName,
    Model,
    Name,
    Percentile,
    Period,
    checked,
    keyed_by,
    rule,
)

Unit = Literal["Seconds", "Milliseconds", "Microseconds"]
RETRIEVAL_STAGE = "retrieval"


class Metric(StrEnum):
    TIME_TO_FIRST_TOKEN = "TimeToFirstToken"
    INTER_TOKEN_LATENCY = "InterTokenLatency"
    OUTPUT_TOKENS_PER_SECOND = "OutputTokensPerSecond"
    END_TO_END = "EndToEnd"
    ERROR_RATE = "ErrorRate"
    HISTOGRAM = "Histogram"


_ABOVE_ZERO = rule(
    "!has(self.target) || self.target.matches('[1-9]')", "must be above zero", "target"
)


def _only_for(field: str, metric: Metric) -> dict[str, str]:
    return rule(
        f"has(self.{field}) == (self.metric == '{metric}')",
        f"is required for {metric}, and allowed only there",
        field,
    )


class Objective(Model):
    """One promise, such as p95 time to first token under 750ms."""

    model_config = checked(
        rule(
            "has(self.target) == !(self.metric in ['ErrorRate', 'OutputTokensPerSecond'])",
            "is required, except that ErrorRate takes maxErrorPercent instead"
            " and OutputTokensPerSecond takes minTokensPerSecond",
            "target",
        ),
        _ABOVE_ZERO,
        _only_for("minTokensPerSecond", Metric.OUTPUT_TOKENS_PER_SECOND),
        _only_for("maxErrorPercent", Metric.ERROR_RATE),
        _only_for("histogram", Metric.HISTOGRAM),
        rule(
            "has(self.histogram) || !(has(self.labels) || has(self.unit))",
            "labels and unit describe a named histogram",
            "histogram",
        ),
    )

    metric: Metric
    """What is measured. InterTokenLatency counts every gap between two tokens;
    OutputTokensPerSecond takes each request's own average."""
    percentile: Percentile = 95
    """The share of requests, in percent, that must meet the target. ErrorRate ignores it."""
    target: Duration | None = None
    """The longest acceptable time, such as 750ms. If it is not one of the histogram's bucket edges,
    the verdict can be Uncertain."""
    min_tokens_per_second: Annotated[float, Field(gt=0)] | None = None
    """For OutputTokensPerSecond: the slowest acceptable stream."""
    max_error_percent: Percentile | None = None
    """For ErrorRate: the share of requests, in percent, that may fail."""
    histogram: MetricName | None = None
    """For the metric Histogram: the name of a Prometheus histogram in this namespace, without its
    _bucket suffix."""
    labels: Labels | None = None
    """Label values that the named histogram's series must have."""
    unit: Unit | None = None
    """The unit of the named histogram's edges. Seconds when left out."""
    action: Literal["Enforce", "Report"] | None = None
    """Enforce lets a breach of this objective move traffic. Report only shows the verdict. The
    default is Enforce, except for EndToEnd, which depends mostly on the length of the answer."""


class Stage(Model):
    """Something that the user waits for before the model's first token."""

    model_config = checked(_ABOVE_ZERO)

    name: Name
    """The stage's name in status."""
    target: Duration
    """The longest acceptable time for this stage."""
    histogram: MetricName | None = None
    """The histogram in this namespace that times the stage, without its _bucket suffix. A stage
    named retrieval defaults to the search latency of spec.retrieval's index."""
    labels: Labels | None = None
    """Label values that the histogram's series must have."""
    unit: Unit = "Seconds"
    """The unit of the histogram's edges."""
    parallel_with: Name | None = None
    """Another stage that runs at the same time, so that only the slower one counts."""


class Budget(Model):
    """A limit on the whole wait for the first token, by stage. Shorttail only reports on it."""

    model_config = checked(
        _ABOVE_ZERO,
        rule(
            "self.stages.all(s, !has(s.parallelWith)"
            " || self.stages.exists(o, o.name == s.parallelWith && o.name != s.name))",
            "parallelWith must name another stage",
            "stages",
        ),
        rule("self.stages.all(s, s.name != 'model')", "the name model is reserved", "stages"),
    )

    target: Duration
    """The longest acceptable wait for the first token, all stages included."""
    percentile: Percentile = 95
    """The percentile at which stages are judged."""
    stages: list[Stage] = Field(min_length=1, max_length=12, json_schema_extra=keyed_by("name"))
    """The stages before the model, in order."""


class Sla(Model):
    """What the service promises."""

    model_config = checked(
        rule(
            "!self.window.matches('[a-z]$') || duration(self.window) >= duration('5s')"
            " && duration(self.window) <= duration('1h')",
            "must be between 5s and 1h",
            "window",
        )
    )

    objectives: list[Objective] = Field(min_length=1, max_length=8)
    """The promises about latency and errors. The first one fills the LATENCY and TARGET columns of
    kubectl get."""
    window: Duration = "2m"
    """How far back each objective is judged. Shorttail uses at least four scrape intervals."""
    compliance_period: Period = "24h"
    """The period over which status reports compliance and the error budget."""
    budget: Budget | None = None
