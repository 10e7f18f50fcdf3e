"""`spec.frontDoor`, and the static configuration that each of its pods is given."""

from enum import StrEnum
from typing import Annotated

from pydantic import Field

from shorttail.api.fields import (
    Duration,
    Model,
    Name,
    Schemaless,
    Text,
    checked,
    keyed_by,
    rule,
    rules,
)
from shorttail.api.model import SecretKey
from shorttail.api.routing import Percent

Similarity = Annotated[float, Field(gt=0, le=1)]
Prompt = Annotated[str, Field(min_length=1, max_length=1024)]
WebAddress = Annotated[str, Field(max_length=512, pattern=r"^https?://[^\s@?#]+$")]


class Ending(StrEnum):
    """What became of a request: the `outcome` label of `shorttail_door_requests_total`."""

    ANSWERED = "answered"
    CUT = "cut"
    """It failed after its first token."""
    FAILED = "failed"
    REFUSED = "refused"
    """The pool had no room for it."""
    SHED = "shed"
    """The front door had no room for it, or held it for too long."""
    ABANDONED = "abandoned"
    """The client left before the first token."""
    CANCELLED = "cancelled"
    """The client left after it."""
    INVALID = "invalid"
    """The pool found a mistake of the client's."""
    OVERFLOWED = "overflowed"
    """It was handed to another pool, and is counted there."""


def priority_label(priority: int) -> str:
    """The `priority` label of `shorttail_door_slot_seconds_total`."""
    return "low" if priority else "usual"


class Semantic(Model):
    """Also answer a question that is worded differently. It can answer the wrong one."""

    threshold: Similarity = 0.98
    """How alike two questions must be to get the same answer, as a cosine similarity."""
    log_nearest: bool = False
    """Log each question's nearest match and its score, to tune the threshold."""
    log_prompts: bool = False
    """Also put the text of both questions in that log."""


class Valkey(Model):
    """A Valkey or Redis server, through which all front doors share the cache."""

    url: Annotated[str, Field(max_length=512, pattern=r"^(valkey|redis)s?://([^\s:@/]+@)?[^\s@]+$")]
    """The server's address, such as valkey://cache:6379."""
    password: SecretKey | None = None
    """A Secret with the server's password."""


class Warm(Model):
    """Questions whose answers are always in the cache."""

    questions: list[Prompt] = Field(min_length=1, max_length=64)
    """The questions. Each is sent as the user's message."""
    body: Schemaless | None = None
    """The rest of the request as clients send it: earlier messages, sampling settings."""
    api_key: SecretKey | None = None
    """A Secret with the API key that clients send, as the cache keeps each key's answers apart."""


class ResponseCache(Model):
    """Answers a repeated request from a cache, if its credentials and settings are the same."""

    model_config = checked(rule("self.ttl.matches('[1-9]')", "must be above zero", "ttl"))

    ttl: Duration = "10m"
    """How long an answer is kept."""
    memory_mebibytes: int = Field(64, ge=1, le=65536, alias="memoryMiB")
    """The most memory, in MiB, that each front door pod uses for the cache."""
    vary_headers: list[Text] = Field([], max_length=16)
    """Headers that tell tenants apart, besides Authorization, Cookie and the usual API key ones."""
    semantic: Semantic | None = None
    valkey: Valkey | None = None
    warm: Warm | None = None


class Easy(Model):
    """Sends easy requests to the fallback. A request is easy if it passes either test."""

    model_config = checked(
        rule(
            "has(self.maxPromptCharacters) || has(self.examples)",
            "give this, or examples",
            "maxPromptCharacters",
        )
    )

    max_prompt_characters: Annotated[int, Field(ge=1)] | None = None
    """The longest prompt, all messages together, that counts as easy."""
    examples: Annotated[list[Prompt], Field(min_length=1, max_length=64)] | None = None
    """A question that is close to one of these counts as easy."""
    threshold: Similarity = 0.6
    """How alike a question and an example must be, as a cosine similarity."""


class Hedging(Model):
    """Also sends a stream to a second pool if its first token is late. The quicker one wins."""

    after: Duration
    """How long to wait for the first token before that. Your usual p95 is a good start."""
    budget_percent: float = Field(10, gt=0, le=50)
    """The largest share of requests, in percent, that are sent twice."""


class Hosted(Model):
    """An OpenAI-compatible API as the fallback, in place of spec.fallback."""

    url: WebAddress
    """Its base address, such as https://api.example.com/v1."""
    model: Text
    """The model to ask it for."""
    api_key: SecretKey
    """A Secret with your key for that API."""
    service_tier: Text | None = None
    """The value to send in each request's service_tier field."""
    max_traffic_percent: Percent = 100
    """The largest share of traffic that the API takes while the main model has any ready
    replica."""


class Hold(Model):
    """Keeps requests waiting while the model has no replica, and has one started for them."""

    timeout: Duration = "5m"
    """How long a request waits."""
    max_requests: int = Field(100, ge=1, le=10000)
    """How many requests may wait in each front door pod."""


class RequestClass(Model):
    """Requests that are known by their headers, which the gateway should set."""

    name: Name
    """The class's name in metrics."""
    headers: dict[str, Annotated[str, Field(max_length=1024)]] = Field(
        min_length=1,
        max_length=8,
        json_schema_extra=rules(
            rule("self.all(k, k.matches('^[-A-Za-z0-9_.]+$'))", "keys must be names of headers")
        ),
    )
    """A request must have all of these, with exactly these values."""
    priority: int = Field(0, ge=0, le=100)
    """Lower numbers are served first. A class above 0 uses only idle room, does not count towards
    the SLA, and causes no replicas to be added."""
    max_wait: Duration | None = None
    """How long its requests wait for a slot. The queue's own maxWait when left out."""
    max_slots_percent: Annotated[int, Field(ge=1, le=100)] | None = None
    """The largest share of a pod's concurrent requests that this class may have. The default is 50
    for a priority above 0, and otherwise 100."""


class Queue(Model):
    """Sends a pod only what it can run at once, and serves first whoever can still be on time."""

    max_wait: Duration = "30s"
    """How long a request may wait for room at a pod. It is then refused with 429."""
    classes: list[RequestClass] = Field([], max_length=8, json_schema_extra=keyed_by("name"))
    """Kinds of request with their own priority. A request belongs to the first class that it
    matches, and otherwise has priority 0."""

    @property
    def has_low_priority(self) -> bool:
        return any(each.priority for each in self.classes)


class Behaviour(Model):
    max_output_tokens: Annotated[int, Field(ge=1)] | None = None
    """The most tokens in an answer on /v1/chat/completions or /v1/completions."""
    max_body_mebibytes: int = Field(16, ge=1, le=256, alias="maxBodyMiB")
    """The largest request body, in MiB. A larger one is refused with 413."""
    max_requests: int = Field(2000, ge=1, le=50000)
    """The most open requests in each front door pod. Any more are refused with 429."""
    buffer_mebibytes: Annotated[int, Field(ge=16, le=65536)] | None = Field(None, alias="bufferMiB")
    """The most that each pod buffers for all its open requests, decoded JSON included. When left
    out, the largest of 64, 16 times maxBodyMiB, and an eighth of maxRequests."""
    otlp_endpoint: WebAddress | None = None
    """An OTLP/HTTP collector, such as http://otel:4318, for spans of cache, queue and model."""
    embedding_model: Text = "Xenova/all-MiniLM-L6-v2"
    """The model that compares questions, for cache.semantic and easy.examples. It is a Hugging Face
    repository or a directory, with onnx/model.onnx and tokenizer.json."""
    cache: ResponseCache | None = None
    easy: Easy | None = None
    hedging: Hedging | None = None
    hosted_fallback: Hosted | None = None
    hold: Hold | None = None
    queue: Queue | None = None

    @property
    def buffered_mebibytes(self) -> int:
        derived = max(64, 16 * self.max_body_mebibytes, self.max_requests // 8)
        return self.buffer_mebibytes or derived


class FrontDoor(Behaviour):
    """A proxy in each region in front of the model. Objectives are then judged at the proxy."""

    replicas: int = Field(2, ge=1, le=100)
    """The number of front door pods in each region."""
    image: Text | None = None
    """The front door's image. The default is the operator's own, as it was when you last changed
    the front door."""
    pod_template: Schemaless | None = None
    """Merged over the generated pod template, whose container is named door."""


class EngineGauge(Model):
    """A gauge in a pod's own metrics."""

    names: list[str]
    labels: dict[str, str] = {}
    repeated: bool = False
    """Each of its series reports the same requests, so they are not added up."""


class Pods(Model):
    """How the queue reaches a pool's pods one by one."""

    host: str
    """A headless Service."""
    port: int
    concurrency: int | None = None
    vllm: bool = False
    """Requests go straight to vLLM, of which it is known when a 500 means that it did no work."""
    metrics_port: int | None = None
    running: EngineGauge | None = None
    waiting: EngineGauge | None = None


class Upstream(Model):
    pool: str
    port: int
    """The front door's own port for it."""
    url: str
    model: str | None = None
    """The name that it serves, where that is not the public one."""
    fallback: bool = False
    hosted: bool = False
    source: str | None = None
    """The weights behind that name, so that a shared cache does not outlive them."""
    short_completions: bool | None = None
    """It ends a plain completion after 16 tokens when no length is given, as OpenAI does."""
    hedge_to: dict[str, str] = {}
    """Other pools by name, each at its own front door."""
    overflow_to: dict[str, str] | None = None
    """The same, for the queue, in the order in which they are tried."""
    fallback_to: dict[str, str] | None = None
    """The fallback's pools in other regions."""
    only_pool: bool | None = None
    """With a queue: the primary has no other pool, so the fallback may be its last resort."""
    pods: Pods | None = None


class DoorConfig(Behaviour):
    name: str
    """The resource, with its namespace."""
    model: str | None = None
    upstreams: list[Upstream]
    host: str | None = None
    """The address to listen on. All of them when left out."""
    metrics_port: int = 9090
    edges: dict[str, list[float]] = Field({})
    """The SLA's targets, by metric."""
    fallback_percent: float = 0
    drain_seconds: float = 120
    hedge_key: str | None = None
    """The secret by which the resource's front doors tell their own requests from clients'."""
    doors_host: str | None = None
    """A headless Service of this region's front door pods, which share the slots."""
