"""The AIDeployment status: an explanation for people, and what a restart must not forget."""

from enum import StrEnum

from pydantic import Field

from shorttail.api.conditions import Condition, Diagnosis, SlaState
from shorttail.api.fields import Amount, Count, Model, Percent, Timestamp, WholePercent, keyed_by
from shorttail.api.gpubudget import GPUShareStatus
from shorttail.api.remediation import (
    BadPodStatus,
    PodStatus,
    PoolRevisionStatus,
    ReplacementStatus,
    RolloutStatus,
)


class Judgement(Model):
    """One objective or stage against its target."""

    name: str
    """What is judged."""
    state: SlaState
    """The verdict."""
    reason: str
    """Why, in one word."""
    target: str
    """The target."""
    observed: str | None = None
    """The range that the percentile is known to be in, from the histogram's buckets."""
    samples: int | None = None
    """How many samples the window holds, to two significant figures."""


class ObjectiveStatus(Judgement):
    message: str
    """The verdict in a sentence."""
    action: str
    """Whether a breach is acted on (Enforce) or only shown (Report)."""
    measured_at: str | None = None
    """Where the figure comes from, and so what it leaves out."""
    compliance_percent: float | None = None
    """The share of requests over the compliance period that provably met the target."""
    error_budget_left_percent: int | None = None
    """How much of the period's allowance is left after the requests that provably missed."""


class BudgetStatus(Model):
    """The latency budget."""

    state: SlaState
    """The verdict on the estimate. Shorttail does not act on it."""
    target: str
    """The whole budget."""
    estimate: str | None = None
    """The sum of the stages' percentiles along the critical path."""
    network: str | None = None
    """The longest networkLatency that traffic pays now, which the estimate allows for."""
    critical_path: list[str]
    """The stages that set the total: of parallel ones, the slower."""
    blame: str | None = None
    """The stage that is furthest over its target."""
    warning: str | None = None
    """Set when the stages' targets add up to more than the budget."""
    stages: list[Judgement]
    """Each stage, and then the model."""


class LatencyChange(Model):
    time: Timestamp
    """When the first objective's reading changed."""
    state: SlaState
    """Its verdict from then on."""
    level: float | None = None
    """The bucket edge that bounds it, as a multiple of the target."""


class SlaStatus(Model):
    """The verdict for the whole resource."""

    state: SlaState
    """The worst of the objectives' verdicts."""
    latency: str | None = None
    """The observed latency for the first objective."""
    target: str | None = None
    """The first objective's target."""
    window: str | None = None
    """The time that the verdict covers."""
    compliance_period: str | None = None
    """The time that compliance and the error budget cover: spec.sla.compliancePeriod, or less if
    Prometheus has less data."""
    objectives: list[ObjectiveStatus] = []
    """Each objective, over all pools."""
    budget: BudgetStatus | None = None
    recent: list[LatencyChange] = []
    """The last changes in the observed latency for the first objective."""


class RequestSource(StrEnum):
    FRONT_DOOR = "FrontDoor"
    ENGINE_HTTP = "EngineHTTP"
    ENGINE_SCHEDULER = "EngineScheduler"


class RequestsStatus(Model):
    """What became of the requests in the SLA window. Counts have two significant figures."""

    source: RequestSource
    """Where the requests are counted: at the front door if there is one, or else by the engine's
    HTTP server, or else by its scheduler."""
    cannot_see: str
    """What that source leaves out."""
    arrived: int
    """Requests that arrived and have ended. A client's own mistakes are not counted."""
    on_time: int | None = None
    """Those that provably met the first TimeToFirstToken or EndToEnd objective."""
    late: int | None = None
    """Those that were served, and provably missed it."""
    failed: int
    """Those that ended in an error instead."""
    refused: int
    """Those that the engine or the front door had no room for."""
    abandoned: int
    """Those whose client left first. It is a miss only if the client had waited for the target."""


class QueueStatus(Model):
    """The front door's queue, for the primary model. Classes of a low priority are left out."""

    waiting: int
    """Requests that wait for a slot now."""
    demoted: int
    """Requests in the SLA window that waited until they could no longer be on time."""
    overflowed: int
    """Those that were handed to another region, or to the fallback."""
    refused: int
    """Those that waited for maxWait, or found the queue full."""
    longest_wait: str
    """The longest wait in the last minute, rounded up."""
    concurrency: int | None = None
    """The requests that a pod is sent at once. It is not known until a pod has been full."""
    note: str | None = None
    """What keeps the queue from doing its job."""


class Signals(Model):
    """Early signs of trouble."""

    waiting: int | None = None
    """Requests in the engines' queues, and in the front door's."""
    queue_growth_per_minute: int | None = None
    """How fast the queues grow."""
    tail_ratio: float | None = None
    """p95 over p50 for the first latency objective, estimated within the buckets."""
    cancelled_percent: float | None = None
    """The share of requests whose client left, before or during the answer."""
    prompt_tokens: int | None = None
    """Mean prompt length."""
    prompt_trend_percent: int | None = None
    """Its change against the last hour."""
    output_tokens: int | None = None
    """Mean output length."""
    output_trend_percent: int | None = None
    """Its change against the last hour."""
    suggested_timeout: str | None = None
    """A request timeout for clients: 1.5 times the bound on p99 end-to-end time."""


class CutStatus(Model):
    """A circuit breaker: a limit on the traffic of a pool with a fault, or of a failed peer."""

    limit_percent: Percent
    """The most traffic that the pool gets while others have room."""
    since: Timestamp
    """When the limit last changed."""
    relapses: Count
    """How often the trouble came back while traffic was returning. Each slows the return."""
    rising: bool
    """Whether traffic has begun to return."""
    overloaded: bool = False
    """Whether load caused the limit. Shorttail reads this from an older status and never sets it.
    Such a limit rises in steps."""
    retrieval: bool = False
    """True if slow searches of the vector index caused the limit. Other pools then get no extra
    replicas."""
    mostly_late: bool | None = None
    """True if most of the requests that the pool still gets are late. Its traffic may then move
    even to a pool that is in breach."""


class ShortageStatus(Model):
    """The scheduler has found room for only some replicas here."""

    fits: Count
    """How many."""
    since: Timestamp
    """When it first refused one."""
    reason: str
    """Why, in one word."""
    message: str
    """What it said."""


class LossStatus(Model):
    """The variant has recently lost ready replicas, so their substitutes are kept longer."""

    count: Count
    """How many times."""
    until: Timestamp | None = None
    """When it had them all again. Left out until then."""


class StartStatus(Model):
    """One cold start, by phase. Kubernetes gives its times in whole seconds."""

    pod: str
    """The pod."""
    ready_at: Timestamp
    """When it became ready."""
    node_seconds: Count
    """Waiting for a node: from its creation until it was scheduled."""
    image_seconds: Count
    """Pulling the image: until its containers had started. Mounting volumes counts too."""
    load_seconds: Count
    """Loading: init containers, and the engine until it was healthy. It includes warming up, if
    that is left out."""
    warm_up_seconds: Count | None = None
    """Warming up: running prewarm.requests."""
    longest: str
    """The longest phase, and what would shorten it."""


class PoolStatus(Model):
    name: str
    """The pool's Deployment, or its entry in model.workloads."""
    region: str | None = None
    """Its region."""
    variant: str | None = None
    """Its entry in status.variants."""
    fallback: bool | None = None
    """Whether it runs the fallback model."""
    replicas: Count
    """Replicas ordered or, while Ready says WriteRefused, wanted."""
    ready: int
    """Replicas that can take traffic."""
    weight: WholePercent | None = None
    """Its share of traffic, in percent."""
    requests_per_second: float | None = None
    """Requests arriving at it."""
    state: SlaState
    """The worst of its verdicts."""
    objectives: list[Judgement] = []
    """Each objective, for this pool alone."""
    retrieval: Judgement | None = None
    """The budget's retrieval stage, in this region."""
    callers_percent: WholePercent | None = None
    """The share of all traffic that is estimated to ask for this region by name."""
    stalled_pods: list[str] | None = None
    """Pods that were sent requests, and have made no progress since."""
    note: str | None = None
    """What is unusual about the pool."""
    diagnosis: Diagnosis | None = None
    """What is wrong with the pool. Any fault opens its breaker, and `Overloaded` does not."""
    over_capacity: bool | None = None
    """It was lately sent more than it can serve."""
    cut: CutStatus | None = None
    shortage: ShortageStatus | None = None
    cause: str | None = None
    """In a breach: where the time goes, and what has changed, as far as the engine shows it."""
    pods: list[PodStatus] | None = None
    """Its ready pods, the bad ones first. At most 50 are listed."""
    bad_pods: list[BadPodStatus] | None = None
    """The pods that do worse than the others."""
    replacements: list[ReplacementStatus] | None = None
    """The replacements of the last hour and the evictions of the last day, oldest first."""
    revision: PoolRevisionStatus | None = None
    losses: LossStatus | None = None
    last_start: StartStatus | None = None
    gpu_budget: GPUShareStatus | None = None


class PeerStatus(Model):
    region: str
    """The peer's region."""
    weight: WholePercent
    """Its share of traffic, in percent."""
    spare_requests_per_second: float | None = None
    """What its operator says that it can take beyond that."""
    note: str | None = None
    """Why it is sent no more."""
    cut: CutStatus | None = None


class ReplicaStatus(Model):
    """Replicas over all pools."""

    ready: int
    """Replicas that can take traffic."""
    desired: int
    """Replicas ordered or, in Observe mode, recommended."""
    display: str
    """Ready out of desired."""
    for_load: Count | None = None
    """What demand and the forecast alone ask for."""
    arithmetic: str
    """How the number of replicas was calculated."""


class CapacityStatus(Model):
    """What one replica can serve within the SLA."""

    requests_per_second: float | None = None
    """The requests a second that Shorttail takes one replica to serve."""
    source: str
    """Spec if you gave the figure, Learned if a replica has reached its limit, or Learning while
    the figure is a guess."""
    tokens_per_request: Amount | None = None
    """The size of a typical request: its output tokens, plus one for every 25 tokens of its
    prompt."""
    best_tokens_per_second: Amount | None = None
    """The most that a replica is known to serve within the SLA."""
    tokens_per_second: Amount | None = None
    """Capacity in tokens a second, the unit in which it is learned."""
    retest_tokens_per_second: Amount | None = None
    """A higher capacity that is in use while the learned limit is tested again."""
    learned_for: str | None = None
    """A digest of the model and objectives that the learned figures hold for."""
    learned_on: list[str] | None = None
    """Digests of the kinds of pod that capacity was learned on."""
    rolling_out: bool | None = None
    """Older pods still serve, so capacity will be learned again when they have gone."""
    running_at_limit: Amount | None = None
    """The requests that a replica runs at once when it serves its learned limit."""
    retest_at: Timestamp | None = None
    """From when the learned limit is tested again, if the replicas have room for more."""


class ColdStartStatus(Model):
    """The time from a pod's creation until it takes traffic."""

    lead_time: str
    """How far ahead replicas are ordered."""
    recent_seconds: list[Count] = []
    """The last measured cold starts."""
    measured_until: Timestamp | None = None
    """When the last measured pod became ready."""


class FormerPool(Model):
    name: str
    """Its Deployment."""
    until: Timestamp
    """When it was removed."""


class VariantStatus(Model):
    """What is known of one variant or workload, over all regions."""

    name: str
    """Its name."""
    capacity: CapacityStatus | None = None
    cold_start: ColdStartStatus | None = None


class FallbackStatus(Model):
    """The fallback model. Its pools are listed with the others."""

    traffic_percent: WholePercent
    """The share of traffic that the route gives it. What a queue sends it is in status.queue."""
    since: Timestamp | None = None
    """Since when it has had some."""
    serves_name: bool
    """Whether it is known to serve the public model name. If not, the route gives it no traffic."""
    capacity: CapacityStatus | None = None
    cold_start: ColdStartStatus | None = None


class PeakStatus(Model):
    """The busiest time in the coming day, going by earlier days."""

    time: Timestamp
    """When."""
    requests_per_second: float
    """Its usual rate."""
    replicas: Count | None = None
    """What it takes, with today's headroom."""


class ForecastStatus(Model):
    """Demand one cold start ahead."""

    message: str
    """Which patterns the forecast has enough history to use."""
    requests_per_second: float | None = None
    """The expected rate."""
    headroom_percent: int | None = None
    """How much more than the expected rate Shorttail plans for."""
    error_percent: float | None = None
    """The mean error of the last week's forecasts, as a share of demand."""
    shortfall_percent: float | None = None
    """The share of recent requests that would have arrived while there were too few replicas, with
    this headroom."""
    next_peak: PeakStatus | None = None
    warming_starts: str | None = None
    """About when the next replica will be started for the usual rise in traffic."""


class MetricsStatus(Model):
    """How metrics are read, from which `shorttail status --promql` rebuilds the queries."""

    scraped: str
    """Ready pods with fresh metrics, out of all ready pods."""
    scrape_interval: str
    """The scrape interval that the operator assumes."""
    matchers: dict[str, str] = Field({})
    """Label values added to every query."""


class Decision(Model):
    time: Timestamp
    """When it was made."""
    reason: str
    """Why, in one word."""
    message: str
    """What was done."""


class AIDeploymentStatus(Model):
    """What Shorttail sees, what it did, and why."""

    observed_generation: int | None = None
    """The generation that this status describes."""
    applied_generation: int | None = None
    """The last generation that was carried out."""
    applied_references: list[str] | None = None
    """A digest for each object that the spec named when it was last carried out. If one of these
    goes missing, traffic moves. If any other is missing, the edit is taken for a mistake."""
    conditions: list[Condition] = Field([], json_schema_extra=keyed_by("type"))
    """Ready means configured and able to serve. It does not depend on SLAMet."""
    summary: str | None = None
    """The situation in a sentence."""
    reason: str | None = None
    """What most needs attention or, when nothing does, what sets the replica count."""
    warnings: list[str] | None = None
    """What is wrong with the spec or the annotations. The spec is still carried out."""
    holding: str | None = None
    """Why Shorttail is doing nothing, or nothing more."""
    next: str | None = None
    """What happens next."""
    sla: SlaStatus | None = None
    replicas: ReplicaStatus | None = None
    shifted: str | None = None
    """The share of traffic that is served away from where it would normally go."""
    requests_per_second: Amount | None = None
    """Requests arriving at all pools."""
    requests: RequestsStatus | None = None
    queue: QueueStatus | None = None
    capacity: CapacityStatus | None = None
    forecast: ForecastStatus | None = None
    cold_start: ColdStartStatus | None = None
    signals: Signals | None = None
    metrics: MetricsStatus | None = None
    pools: list[PoolStatus] = []
    """Each pool: one Deployment or other workload that runs the model."""
    former_pools: list[FormerPool] | None = None
    """Removed variants' pools, for as long as their traffic is in the forecast's history."""
    variants: list[VariantStatus] | None = None
    """Each variant. status.capacity and status.coldStart are then those of the preferred one."""
    fallback: FallbackStatus | None = None
    peers: list[PeerStatus] | None = None
    """Each region that is another cluster."""
    rollout: RolloutStatus | None = None
    decisions: list[Decision] = []
    """The last ten decisions, oldest first."""
