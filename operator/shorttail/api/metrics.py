"""The operator's own metrics. Other clusters' operators, alerts and autoscalers depend on them."""

from dataclasses import dataclass

RESOURCE_LABELS = ("resource_namespace", "resource")
"""Not `namespace`, which a scrape would take for the operator's own."""


@dataclass(frozen=True, eq=False)
class Gauge:
    name: str
    meaning: str
    labels: tuple[str, ...] = ()


def _gauge(name: str, meaning: str, *labels: str) -> Gauge:
    GAUGES.append(gauge := Gauge(f"shorttail_{name}", meaning, labels))
    return gauge


GAUGES: list[Gauge] = []

CONDITION = _gauge(
    "condition", "1 if the condition is true, 0 if false, NaN if unknown", "kind", "type", "reason"
)
SLA_STATE = _gauge("sla_state", "1, with the verdict as a label", "state")
TARGET = _gauge("objective_target_seconds", "The target of a latency objective", "objective")
LATENCY = _gauge(
    "objective_latency_seconds", "The upper end of the range that the percentile is in", "objective"
)
BURN_RATE = _gauge(
    "objective_burn_rate",
    "Misses in the SLA window, divided by the misses that are allowed",
    "objective",
)
BUDGET_LEFT = _gauge("objective_budget_left_ratio", "Error budget left in the period", "objective")
DEMAND = _gauge("demand_requests_per_second", "Requests that arrive, wherever they are served")
FORECAST = _gauge("forecast_requests_per_second", "Expected arrivals, one cold start ahead")
RECOMMENDED = _gauge(
    "recommended_replicas", "The replicas that Shorttail wants, also in Observe mode", "pool"
)
READY = _gauge("ready_replicas", "Replicas that can take traffic", "pool")
COLD_START = _gauge("cold_start_seconds", "Each phase of the latest cold start", "pool", "phase")
WEIGHT = _gauge("traffic_percent", "The share of traffic that a pool or a peer gets", "pool")
FALLBACK_SECONDS = _gauge("fallback_seconds", "How long traffic has overflowed to the fallback")
QUEUE_REQUESTS = _gauge(
    "queue_requests", "Waiting now; or demoted, overflowed or refused in the SLA window", "state"
)
QUEUE_LONGEST_WAIT = _gauge("queue_longest_wait_seconds", "The longest wait in the last minute")
DECIDED_AT = _gauge(
    "decided_timestamp_seconds",
    "When the operator last made a decision for the region",
    "pool_region",
)
SPARE = _gauge(
    "spare_requests_per_second",
    "The traffic that other clusters may send. -Inf asks them to send none",
    "pool_region",
)
INDEX_FRESH = _gauge("index_fresh", "1 if the region has a usable copy of the index", "pool_region")
COPY_LAG = _gauge("copy_lag_seconds", "How far a copy of an index is behind", "copy")
BUDGET_GPUS = _gauge(
    "gpu_budget_gpus", "A GPUBudget's GPUs: total, in_use, spare, or short for demand", "state"
)
MEMBER_GPUS = _gauge(
    "gpu_budget_member_gpus", "One member's GPUs: in_use, spare or short", "member", "state"
)
SAMPLES = _gauge(
    "objective_samples_per_second",
    "The rate of requests in the SLA window. The count is all, met, missed, or allowed to miss",
    "objective",
    "count",
)
GPUS = _gauge(
    "gpus",
    "GPUs, by state: held by pods, ready, or kept busy by traffic",
    "gpu_budget",
    "state",
)
INCIDENT = _gauge("incident", "1 while the SLA is breached or nothing serves", "symptom", "cause")
INCIDENT_ACTION = _gauge(
    "incident_action_timestamp_seconds", "When each step against an incident was taken", "action"
)
