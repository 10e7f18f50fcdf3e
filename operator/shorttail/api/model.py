"""`spec.model`: what serves the requests."""

from enum import StrEnum
from typing import Annotated, Literal

from pydantic import Field

from shorttail.api.fields import (
    AbsolutePath,
    Argument,
    Duration,
    Labels,
    MetricName,
    Model,
    Name,
    ObjectName,
    Port,
    RegionName,
    Replicas,
    Schemaless,
    Text,
    checked,
    keyed_by,
    later_rules,
    rule,
)
from shorttail.api.routing import BackendRef, Percent
from shorttail.api.sla import Unit


class Engine(StrEnum):
    VLLM = "vLLM"
    SGLANG = "SGLang"
    TGI = "TGI"
    TRITON = "Triton"
    LLAMA_CPP = "llama.cpp"
    OPEN_TELEMETRY = "OpenTelemetry"
    CUSTOM = "Custom"


class ReplicaRange(Model):
    """Replicas in total, over all regions."""

    model_config = checked(rule("self.min <= self.max", "must not be above max", "min"))

    min: Replicas = 1
    """The fewest replicas. With 0, a scheduled window or frontDoor.hold must start the first
    one."""
    max: Replicas = Field(ge=1)
    """The most replicas."""


class Capacity(Model):
    """What one replica can serve within the SLA. Shorttail learns what you leave out."""

    model_config = checked(
        rule(
            "has(self.requestsPerSecond) || has(self.concurrency)",
            "give this, or concurrency",
            "requestsPerSecond",
        )
    )

    requests_per_second: Annotated[float, Field(gt=0)] | None = None
    """The requests a second that one replica can serve."""
    concurrency: Annotated[int, Field(ge=1, le=100_000)] | None = None
    """How many requests one pod can run at once. frontDoor.queue never sends it more."""


_HAS_BACKEND = (
    rule("has(self.service) || has(self.backendRef)", "give service or backendRef", "service"),
    rule("has(self.service) == has(self.port)", "goes together with service", "port"),
)


class ExistingPool(Model):
    """A Deployment of your own. Shorttail changes only its number of replicas."""

    model_config = checked(*_HAS_BACKEND)

    deployment: ObjectName
    """The Deployment, in this namespace."""
    service: Name | None = None
    """The Service in front of its pods."""
    port: Port | None = None
    """The Service's port."""
    region: RegionName | None = None
    """The region in which its pods run."""
    backend_ref: BackendRef | None = None
    """A backend for the route to use instead of the pool's Service, such as an InferencePool."""


class ScaleTarget(Model):
    """Anything in this namespace that has a /scale subresource with a selector."""

    api_version: Annotated[
        str, Field(max_length=317, pattern=r"^([a-z0-9][-a-z0-9.]*/)?[a-z][a-z0-9]*$")
    ]
    """The workload's API group and version, such as apps/v1."""
    kind: Annotated[str, Field(max_length=63, pattern="^[A-Za-z][A-Za-z0-9]*$")]
    """The workload's kind: Deployment, StatefulSet or LeaderWorkerSet. Any other kind needs the
    Helm value rbac.scaleTargets."""
    name: ObjectName
    """The workload's name."""


_MIN_WITHIN_MAX = rule(
    "!has(self.minReplicas) || !has(self.maxReplicas) || self.minReplicas <= self.maxReplicas",
    "must not be above maxReplicas",
    "minReplicas",
)


class Workload(Model):
    """A workload of your own. Shorttail changes only its number of replicas."""

    model_config = checked(*_HAS_BACKEND, _MIN_WITHIN_MAX)

    name: Name
    """The pool's name in status, metrics and annotations."""
    scale_target_ref: ScaleTarget
    service: Name | None = None
    """The Service in front of the pods that take requests."""
    port: Port | None = None
    """The Service's port."""
    region: RegionName | None = None
    """The region in which its pods run. Several workloads in one region are treated as variants:
    alternatives that are filled by priority."""
    priority: int = Field(0, ge=0, le=100)
    """The order in which the workloads of a region are filled. The lowest number comes first, and
    those with the same number share the load."""
    capacity: Capacity | None = None
    """What one of its replicas can serve. Defaults to model.capacity."""
    min_replicas: Replicas | None = None
    """The fewest replicas of this workload. The default is 0 if Shorttail can move its traffic to
    another, and otherwise 1."""
    max_replicas: Annotated[Replicas, Field(ge=1)] | None = None
    """The most replicas of this workload."""
    backend_ref: BackendRef | None = None
    """A backend for the route to use instead of the pool's Service, such as an InferencePool."""


class Variant(Model):
    """One kind of hardware that the model runs on: a GPU type, a spot group or a zone."""

    model_config = checked(_MIN_WITHIN_MAX)

    name: Name
    """The variant's name, which becomes part of the names of its Deployments."""
    priority: int = Field(0, ge=0, le=100)
    """The order in which the variants of a region are filled. The lowest number comes first, and
    those with the same number share the load."""
    node_selector: (
        Annotated[dict[str, Annotated[str, Field(max_length=63)]], Field(max_length=16)] | None
    ) = None
    """The labels of the nodes that its pods run on."""
    gpus: Annotated[int, Field(ge=0, le=64)] | None = None
    """GPUs for each replica of this variant, instead of model.gpus."""
    gpu_resource_name: Text | None = None
    """The extended resource for this variant, instead of model.gpuResourceName."""
    args: Annotated[list[Argument], Field(max_length=32)] | None = None
    """More arguments for the engine, after model.args."""
    pod_template: Schemaless | None = None
    """Changes to the pod template for this variant, applied after model.podTemplate."""
    capacity: Capacity | None = None
    """What one of its replicas can serve. Defaults to model.capacity."""
    min_replicas: Replicas = 0
    """The fewest replicas of this variant in each region."""
    max_replicas: Annotated[Replicas, Field(ge=1)] | None = None
    """The most replicas of this variant in each region."""


class Series(Model):
    """A Prometheus metric that the pool's pods export."""

    name: MetricName
    """The metric's name; for a histogram, without _bucket."""
    labels: Labels | None = None
    """Label values that its series must have."""


class TimedSeries(Series):
    unit: Unit = "Seconds"
    """The unit of the histogram's edges."""


class Metrics(Model):
    """Metrics to read instead of the engine's usual ones. With Custom, they are the only ones."""

    time_to_first_token: TimedSeries | None = None
    """Histogram of the wait for the first token."""
    inter_token_latency: TimedSeries | None = None
    """Histogram of each gap between tokens."""
    time_per_output_token: TimedSeries | None = None
    """Histogram of each request's mean time per output token."""
    end_to_end: TimedSeries | None = None
    """Histogram of whole requests."""
    requests: Series | None = None
    """Counter of finished requests, whatever their outcome."""
    errors: Series | None = None
    """Counter of failed requests."""
    cancelled: Series | None = None
    """Counter of requests that the client gave up on."""
    running: Series | None = None
    """Gauge of requests being served."""
    waiting: Series | None = None
    """Gauge of queued requests."""
    progress: Series | None = None
    """Counter that rises whenever the engine does work. A pod that has requests while this stands
    still is stalled."""
    prompt_tokens: Series | None = None
    """Counter of prompt tokens."""
    output_tokens: Series | None = None
    """Counter of output tokens."""


Edges = Annotated[list[Duration], Field(min_length=1, max_length=40)]


class BucketEdges(Model):
    """Histogram edges that replace the engine's own. Changing them restarts the pods."""

    time_to_first_token: Edges | None = None
    """Edges for time to first token."""
    inter_token_latency: Edges | None = None
    """Edges for inter-token latency and time per output token."""
    end_to_end: Edges | None = None
    """Edges for end-to-end time."""


class Cache(Model):
    """A volume that keeps downloaded weights and compiled kernels between starts."""

    model_config = checked(
        rule("has(self.claimName) != has(self.hostPath)", "give claimName or hostPath", "claimName")
    )

    claim_name: ObjectName | None = None
    """A PersistentVolumeClaim that every replica can mount."""
    host_path: AbsolutePath | None = None
    """A directory on each node, which also suits pools in several regions."""


class SecretKey(Model):
    name: ObjectName
    """The name of a Secret in this namespace. The pods read it, and the operator does not."""
    key: Text = "token"
    """The key in the Secret."""


_MANAGED_ONLY = (
    *("source", "command", "args", "port", "healthPath", "gpus", "bucketEdges", "startupTimeout"),
    *("drain", "gracefulShutdown", "rollout", "cache", "huggingFaceToken", "podTemplate"),
    "variants",
)


class ModelSpec(Model):
    """The model. Give image for Shorttail to run its pods, or else existing or workloads."""

    model_config = checked(
        rule(
            "[has(self.image), has(self.existing), has(self.workloads)].exists_one(x, x)",
            "give exactly one of image and existing, or else workloads",
            "image",
        ),
        *(
            rule(
                f"has(self.image) || !has(self.{f})", "has no effect with existing or workloads", f
            )
            for f in _MANAGED_ONLY
        ),
        rule(
            "!has(self.image)"
            " || has(self.source) == (self.engine in ['vLLM', 'SGLang', 'llama.cpp'])",
            "is required for vLLM, SGLang and llama.cpp; other engines take command and args",
            "source",
        ),
        rule(
            "!has(self.bucketEdges) || self.engine in ['vLLM', 'SGLang']",
            "only vLLM and SGLang take bucket edges",
            "bucketEdges",
        ),
        rule(
            "!has(self.existing) || self.existing.all(a, !has(a.region)"
            " || self.existing.exists_one(b, has(b.region) && b.region == a.region))",
            "a region has one Deployment",
            "existing",
        ),
        rule(
            "!has(self.workloads) || self.workloads.all(a, self.workloads.exists_one(b,"
            " a.scaleTargetRef.name == b.scaleTargetRef.name"
            " && a.scaleTargetRef.kind == b.scaleTargetRef.kind))",
            "two entries have the same scaleTargetRef",
            "workloads",
        ),
        *later_rules(
            "self.engine != 'SGLang' || !has(self.source)"
            " || !(has(self.name) ? self.name : self.source).contains(':')",
            "SGLang does not start with a colon in the name that it serves",
            "name",
        ),
    )

    engine: Engine
    """The model server, which selects the metrics to read and how its pods are started."""
    name: Text | None = None
    """The name that clients send in the model field of a request. The default is source."""
    image: Text | None = None
    """The engine's container image."""
    source: Text | None = None
    """The model to load: a Hugging Face repository, or a path in the container."""
    command: Annotated[list[Argument], Field(min_length=1, max_length=32)] | None = None
    """Replaces the command that starts the engine."""
    args: Annotated[list[Argument], Field(max_length=128)] | None = None
    """More arguments for the engine."""
    port: Port | None = None
    """The port of the engine and of each pool's Service. Defaults to the engine's usual one."""
    health_path: AbsolutePath | None = None
    """The path that answers 200 once the model is loaded. Defaults to the engine's usual one."""
    gpus: Annotated[int, Field(ge=0, le=64)] | None = None
    """GPUs for each replica. If it is left out, the pods ask for no GPU."""
    gpu_resource_name: Text = "nvidia.com/gpu"
    """The name of the Kubernetes extended resource that stands for one GPU."""
    startup_timeout: Duration | None = None
    """How long a pod may take to load and warm up before it is restarted. 30m when left out."""
    drain: Duration | None = None
    """How long a pod that is being removed may take to finish its streams. The default is 2m."""
    graceful_shutdown: bool | None = None
    """Whether the engine finishes its streams on SIGTERM. If false, it gets the signal only when
    drain is over, and vLLM gets no --shutdown-timeout. When left out, it is true for SGLang, and
    for vLLM unless the image's tag is before v0.18."""
    rollout: Literal["Surge", "ReplaceFirst"] | None = None
    """How pods are replaced after an edit. Surge, the default, starts a new pod before it removes
    an old one, and needs free GPUs. ReplaceFirst removes one first, so a pool with one replica is
    down meanwhile."""
    cache: Cache | None = None
    hugging_face_token: SecretKey | None = None
    """A Secret with a Hugging Face token, for gated and private models."""
    pod_template: Schemaless | None = None
    """Changes to the pod template that Shorttail generates. List entries are merged by name, and
    the engine's container is named engine."""
    existing: list[ExistingPool] | None = Field(
        None, min_length=1, max_length=16, json_schema_extra=keyed_by("deployment")
    )
    """Deployments that you already run, one for each region."""
    workloads: list[Workload] | None = Field(
        None, min_length=1, max_length=16, json_schema_extra=keyed_by("name")
    )
    """Workloads of any kind that you already run, such as a StatefulSet or a LeaderWorkerSet."""
    variants: list[Variant] | None = Field(
        None, min_length=1, max_length=16, json_schema_extra=keyed_by("name")
    )
    """The kinds of hardware to run on, such as GPU types. Each gets a Deployment of its own in each
    region."""
    replicas: ReplicaRange
    capacity: Capacity | None = None
    metrics: Metrics | None = None
    bucket_edges: BucketEdges | None = None

    def capacity_of(self, variant: str | None) -> Capacity:
        """A variant's or a workload's own figures, and the model's for those that it leaves out."""
        listed: list[Variant | Workload] = [*(self.variants or ()), *(self.workloads or ())]
        own = next((each.capacity for each in listed if each.name == variant), None)
        given = (each.to_json() for each in (self.capacity, own) if each)
        return Capacity.model_validate({field: n for each in given for field, n in each.items()})


class FallbackSpec(ModelSpec):
    """A smaller model for what the main one has no room for. It must serve the same name."""

    max_traffic_percent: Percent = 100
    """The largest share of traffic that the fallback takes while the main model has any ready
    replica."""
