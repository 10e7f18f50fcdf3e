"""Every condition type, state and reason that status can show. docs/reasons.md explains each."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Literal

from shorttail.api.fields import Model, Timestamp

_CUT = " [...]"


class ConditionType(StrEnum):
    READY = "Ready"
    SLA_MET = "SLAMet"
    METRICS_AVAILABLE = "MetricsAvailable"
    CAPACITY_AVAILABLE = "CapacityAvailable"
    COLOCATED = "Colocated"
    ROUTE_ACCEPTED = "RouteAccepted"
    SOLE_WRITER = "SoleWriter"
    PODS_HEALTHY = "PodsHealthy"
    REVISION_HEALTHY = "RevisionHealthy"
    COPIES_FRESH = "CopiesFresh"
    MEMBERS_VALID = "MembersValid"
    MINIMUMS_FIT = "MinimumsFit"
    DEMAND_MET = "DemandMet"


class SlaState(StrEnum):
    MET = "Met"
    BREACHED = "Breached"
    UNCERTAIN = "Uncertain"
    IDLE = "Idle"
    STALLED = "Stalled"
    UNKNOWN = "Unknown"


class Diagnosis(StrEnum):
    """What is wrong with a pool, if anything."""

    HEALTHY = "Healthy"
    OVERLOADED = "Overloaded"
    SLOW = "Slow"
    FAILING = "Failing"
    STALLED = "Stalled"
    SLOW_RETRIEVAL = "SlowRetrieval"
    UNKNOWN = "Unknown"

    @property
    def is_fault(self) -> bool:
        """The pool itself is at fault, so more replicas would not mend it."""
        return self not in (Diagnosis.HEALTHY, Diagnosis.OVERLOADED, Diagnosis.UNKNOWN)


class Reason(StrEnum):
    # Readiness
    SERVING = "Serving"
    SCALED_TO_ZERO = "ScaledToZero"
    STARTING = "Starting"
    INVALID_SPEC = "InvalidSpec"
    INTERNAL_ERROR = "InternalError"
    STATUS_DAMAGED = "StatusDamaged"
    SPEC_WARNING = "SpecWarning"
    UNKNOWN_TIME_ZONE = "UnknownTimeZone"
    DEPLOYMENT_NOT_FOUND = "DeploymentNotFound"
    WORKLOAD_NOT_FOUND = "WorkloadNotFound"
    WORKLOAD_FORBIDDEN = "WorkloadForbidden"
    NOT_SCALABLE = "NotScalable"
    SERVICE_NOT_FOUND = "ServiceNotFound"
    PORT_NOT_FOUND = "PortNotFound"
    NO_ENDPOINTS = "NoEndpoints"
    GATEWAY_API_MISSING = "GatewayAPIMissing"
    GATEWAY_NOT_FOUND = "GatewayNotFound"
    NAME_TAKEN = "NameTaken"
    WRITE_REFUSED = "WriteRefused"
    INVALID_OVERRIDE = "InvalidOverride"
    ROUTE_NOT_FOUND = "RouteNotFound"
    BACKEND_NOT_LISTED = "BackendNotListed"
    # Verdicts
    WITHIN_TARGET = "WithinTarget"
    OVER_TARGET = "OverTarget"
    WITHIN_CHANCE = "WithinChance"
    TARGET_INSIDE_BUCKET = "TargetInsideBucket"
    CLIENTS_LEFT = "ClientsLeft"
    TOO_FEW_SAMPLES = "TooFewSamples"
    NO_PROGRESS = "NoProgress"
    # Metrics
    SCRAPED = "Scraped"
    AWAITING_METRICS = "AwaitingMetrics"
    PROMETHEUS_UNREACHABLE = "PrometheusUnreachable"
    QUERY_REFUSED = "QueryRefused"
    PARTIAL_ANSWER = "PartialAnswer"
    NOT_SCRAPED = "NotScraped"
    STALE_METRICS = "StaleMetrics"
    METRIC_MISSING = "MetricMissing"
    METRIC_UNREADABLE = "MetricUnreadable"
    NOT_MEASURABLE = "NotMeasurable"
    # Replicas
    MINIMUM = "Minimum"
    WINDOW = "Window"
    FORECAST = "Forecast"
    DEMAND = "Demand"
    TAKING_OVER = "TakingOver"
    HOLDING = "Holding"
    PINNED = "Pinned"
    PAUSED = "Paused"
    # Capacity
    SUFFICIENT = "Sufficient"
    AT_MAXIMUM = "AtMaximum"
    GPU_UNAVAILABLE = "GPUUnavailable"
    UNSCHEDULABLE = "Unschedulable"
    SCHEDULING_GATED = "SchedulingGated"
    ROLLOUT_BLOCKED = "RolloutBlocked"
    PREWARM_LATE = "PrewarmLate"
    POD_FAILING = "PodFailing"
    NODE_LOST = "NodeLost"
    FRONT_DOOR_DOWN = "FrontDoorDown"
    ALL_POOLS_FULL = "AllPoolsFull"
    FALLBACK_REFUSED = "FallbackRefused"
    # GPU budgets
    SPARE = "Spare"
    AWAITING_GPUS = "AwaitingGPUs"
    SHORT_OF_HEADROOM = "ShortOfHeadroom"
    SHORT_OF_GPUS = "ShortOfGPUs"
    GAVE_WAY = "GaveWay"
    SHARING = "Sharing"
    MEMBERS_FOUND = "MembersFound"
    MEMBER_NOT_FOUND = "MemberNotFound"
    MEMBER_UNREADABLE = "MemberUnreadable"
    MEMBER_HAS_NO_GPUS = "MemberHasNoGPUs"
    OTHER_NAMESPACE = "OtherNamespace"
    OVERRIDDEN = "Overridden"
    IN_TWO_BUDGETS = "InTwoBudgets"
    MINIMUMS_DO_NOT_FIT = "MinimumsDoNotFit"
    # Pods
    NO_BAD_POD = "NoBadPod"
    SLOW_POD = "SlowPod"
    FAILING_POD = "FailingPod"
    STALLED_POD = "StalledPod"
    BAD_NODE = "BadNode"
    REPLACING = "Replacing"
    EVICTED = "Evicted"
    # Revisions
    UP_TO_DATE = "UpToDate"
    TRYING = "Trying"
    PROMOTED = "Promoted"
    ROLLED_BACK = "RolledBack"
    BAD_REVISION = "BadRevision"
    # Placement
    BESIDE_INDEX = "BesideIndex"
    INDEX_NOT_FOUND = "IndexNotFound"
    NO_REGION_HAS_INDEX = "NoRegionHasIndex"
    LEAVING_REGION = "LeavingRegion"
    READING_REMOTELY = "ReadingRemotely"
    REGION_UNKNOWN = "RegionUnknown"
    # Copies of an index
    FRESH = "Fresh"
    SEEDING = "Seeding"
    COPY_STALE = "CopyStale"
    LAG_UNKNOWN = "LagUnknown"
    REGION_NOT_ALLOWED = "RegionNotAllowed"
    READS_MOVED = "ReadsMoved"
    # Other writers
    UNCONTESTED = "Uncontested"
    OTHER_SCALER = "OtherScaler"
    WRITES_REVERTED = "WritesReverted"
    # Traffic
    ACCEPTED = "Accepted"
    AWAITING_GATEWAY = "AwaitingGateway"
    ROUTE_REFUSED = "RouteRefused"
    TRAFFIC_CUT = "TrafficCut"
    SLOW_RETRIEVAL = "SlowRetrieval"
    TRAFFIC_RETURNING = "TrafficReturning"
    OVERFLOWING = "Overflowing"
    REBALANCED = "Rebalanced"


@dataclass(frozen=True, slots=True)
class Problem:
    """Why something is not as it should be. The message names the cause and the fix."""

    reason: Reason
    message: str


def shortened(text: str, most: int) -> str:
    """Another program's message, cut between two words and marked as cut, if it is too long."""
    if len(text) <= most:
        return text
    kept = text[: most - len(_CUT)]
    return (kept.rpartition(" ")[0] or kept) + _CUT


class Condition(Model):
    type: str
    """What the condition is about."""
    status: Literal["True", "False", "Unknown"]
    """Whether it holds."""
    reason: str
    """Why, in one word."""
    message: str
    """Why, and what to do about it."""
    last_transition_time: Timestamp
    """When the status last changed."""
    observed_generation: int | None = None
    """The generation that the condition describes."""


State = SlaState
"""The name that programs may already import."""
