"""The AIDeployment spec. The SLA and the model have modules of their own."""

import datetime
from typing import Annotated, Literal

from pydantic import Field

from shorttail.api.fields import (
    Duration,
    Model,
    Name,
    ObjectName,
    Port,
    RegionName,
    Replicas,
    Schemaless,
    Text,
    TimeOfDay,
    checked,
    keyed_by,
    later_rules,
    rule,
)
from shorttail.api.frontdoor import FrontDoor, Queue
from shorttail.api.model import Capacity, Engine, FallbackSpec, ModelSpec, ReplicaRange
from shorttail.api.remediation import Remediation
from shorttail.api.routing import BackendRef, Peer, Routing
from shorttail.api.sla import Sla

Day = Literal["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"]


class Region(Model):
    """A region in which the model may run. Its Deployment there is called a pool."""

    model_config = checked(
        rule(
            "!has(self.maxReplicas) || self.minReplicas <= self.maxReplicas",
            "must not be above maxReplicas",
            "minReplicas",
        ),
        rule(
            "!has(self.peer) || !has(self.maxReplicas) && !has(self.backendRef)",
            "a peer's replicas and backends are set in its own cluster",
            "peer",
        ),
    )

    name: RegionName
    """A value of the nodes' topology.kubernetes.io/region label."""
    priority: int = Field(0, ge=0, le=100)
    """Regions with the lowest number are filled first, and equals share the load."""
    min_replicas: Replicas = 1
    """Replicas kept in this region, whatever the load."""
    max_replicas: Annotated[Replicas, Field(ge=1)] | None = None
    """The most replicas in this region."""
    network_latency: Duration | None = None
    """The round-trip time between this region and the others. It is counted against sla.budget
    while this region searches an index in another, or is another cluster that takes traffic."""
    backend_ref: BackendRef | None = None
    """A backend for the route to use instead of the pool's Service, such as an InferencePool."""
    peer: Peer | None = None


class Retrieval(Model):
    """The vector index that requests read."""

    model_config = checked(
        rule("!has(self.port) || self.application == 'InPod'", "is only for InPod", "port")
    )

    index: ObjectName
    """A VectorIndex in this namespace."""
    colocation: Literal["Required", "Preferred"] = "Required"
    """Required runs the model only in regions that have a usable copy of the index. Preferred also
    uses other regions, after those, if their networkLatency fits in sla.budget."""
    application: Literal["Separate", "InPod"] = "Separate"
    """Where the application that searches the index runs. InPod means in the model's pods, which
    are then given the index's address, and slow searches move traffic. Separate means elsewhere: it
    sends the header x-shorttail-region, and the route keeps its calls in that region."""
    port: Port | None = None
    """For InPod: where the application takes requests, if it is a container beside the engine."""


class Window(Model):
    """A time of day during which a number of replicas must be ready."""

    model_config = checked(
        rule("self.start != self.end", "must differ from start", "end"),
        rule("self.start != '24:00'", 'a day starts at "00:00"', "start"),
        rule("!(has(self.days) && has(self.date))", "give days or date, not both", "date"),
    )

    name: Name
    """The window's name in status."""
    days: Annotated[list[Day], Field(min_length=1, max_length=7)] | None = None
    """The days on which the window starts. Every day when left out."""
    date: datetime.date | None = None
    """The one date on which the window starts, such as a launch."""
    start: TimeOfDay
    """When the replicas must be ready. They are ordered one cold start earlier."""
    end: TimeOfDay
    """When the window closes. An end before the start is on the next day."""
    replicas: Replicas = Field(ge=1)
    """Replicas in total, over all regions."""


class WarmUpRequest(Model):
    """A chat completion that a pod answers before it takes traffic."""

    prompt: Annotated[str, Field(min_length=1, max_length=32768)]
    """The user's message."""
    system: Annotated[str, Field(max_length=65536)] | None = None
    """A system prompt, to put a shared prefix in the cache."""
    max_tokens: int = Field(8, ge=1, le=4096)
    """The longest answer."""
    body: Schemaless | None = None
    """More fields for the request, such as response_format, to have a schema compiled."""


class Forecast(Model):
    """Starts replicas ahead of the demand that past traffic predicts."""

    mode: Literal["Enabled", "Disabled"] = "Enabled"
    """With Disabled, Shorttail scales for present demand alone, to 90% of capacity."""
    shortfall_percent: float = Field(1, ge=0.05, le=25)
    """The share of requests, in percent, that may arrive while there are too few replicas. A lower
    figure makes Shorttail keep more replicas beyond the forecast."""


class Prewarm(Model):
    """How replicas are made ready ahead of the traffic."""

    time_zone: Text = "UTC"
    """The time zone of the windows and of the daily pattern of traffic, such as Europe/Dublin."""
    windows: list[Window] = Field([], max_length=64, json_schema_extra=keyed_by("name"))
    """Times at which a number of replicas must be ready."""
    forecast: Forecast = Forecast()
    requests: list[WarmUpRequest] = Field([], max_length=8)
    """Requests that each pod must answer before it takes traffic. Changing them restarts the
    pods."""
    scale_down_delay: Duration | None = None
    """How long to keep a replica after it was last needed. Set it if GPUs are hard to get back."""


# Field by field, because the API server prices a comparison of whole objects beyond its budget.
_SAME_REF = " && ".join(
    [
        "has(b.backendRef)",
        *(f"a.backendRef.{f} == b.backendRef.{f}" for f in ("name", "kind", "group")),
        *(
            f"(has(a.backendRef.{f}) ? has(b.backendRef.{f})"
            f" && a.backendRef.{f} == b.backendRef.{f} : !has(b.backendRef.{f}))"
            for f in ("__namespace__", "port")
        ),
    ]
)
_ONE_BACKEND = (
    "two entries have one backend, so a route cannot split traffic between them. For prefill and"
    " decode pools, leave out spec.routing"
)


def _tier_rules(tier: str) -> tuple[dict[str, str], ...]:
    lists = [f"self.{tier}.{field}" for field in ("existing", "workloads")]
    regional = " || ".join(f"has({each}) && {each}.all(e, has(e.region))" for each in lists)
    return (
        *_adopted_rules(tier, "existing"),
        *_adopted_rules(tier, "workloads"),
        rule(
            f"!has(self.retrieval) || has(self.regions) || !has(self.{tier}) || {regional}",
            "needs spec.regions, to know where inference may run",
            "retrieval",
        ),
        rule(
            f"!has(self.{tier}) || self.{tier}.engine != 'Custom' || has(self.{tier}.metrics)"
            " || has(self.frontDoor)",
            "is required for the Custom engine, unless a frontDoor measures it",
            f"{tier}.metrics",
        ),
        rule(
            f"!has(self.{tier}) || !has(self.{tier}.capacity)"
            f" || !has(self.{tier}.capacity.concurrency) || {_door_has('queue')}",
            "has no effect without frontDoor.queue",
            f"{tier}.capacity.concurrency",
        ),
    )


def _adopted_rules(tier: str, field: str) -> tuple[dict[str, str], ...]:
    entries, path = f"self.{tier}.{field}", f"{tier}.{field}"
    absent = f"!has(self.{tier}) || !has({entries})"
    own_backends = (
        f"!has(self.routing) || {absent}"
        f" || {entries}.all(a, {entries}.exists_one(b, has(a.backendRef) ? {_SAME_REF}"
        " : !has(b.backendRef) && a.service == b.service && a.port == b.port))"
    )
    distinct = own_backends, _ONE_BACKEND, path
    return (
        rule(
            f"!has(self.regions) || {absent} || {entries}.all(e,"
            " has(e.region) && self.regions.exists(r, r.name == e.region && !has(r.peer)))",
            "each entry must have a region from spec.regions",
            path,
        ),
        rule(
            f"!has(self.frontDoor) || {absent} || {entries}.all(e, !has(e.backendRef))",
            "a front door reaches pools by their Services, and not by a backendRef",
            path,
        ),
        *(later_rules(*distinct) if field == "existing" else [rule(*distinct)]),
    )


def _door_has(feature: str) -> str:
    return f"(has(self.frontDoor) && has(self.frontDoor.{feature}))"


_ANY_FALLBACK = f"(has(self.fallback) || {_door_has('hostedFallback')})"
_CAN_OVERFLOW = f"(has(self.routing) || {_door_has('queue')})"
_LOCAL_REGIONS = "(has(self.regions) ? size(self.regions.filter(r, !has(r.peer))) : 1)"
_PEERS = "(has(self.regions) ? size(self.regions.filter(r, has(r.peer))) : 0)"
_PRIMARY_POOLS = (
    "(has(self.model.workloads) ? size(self.model.workloads)"
    f" : {_LOCAL_REGIONS} * (has(self.model.variants) ? size(self.model.variants) : 1))"
)
_FALLBACK_POOLS = (
    f"(!{_ANY_FALLBACK} ? 0 : has(self.fallback) && has(self.fallback.workloads)"
    " ? size(self.fallback.workloads) : has(self.fallback) && has(self.fallback.existing)"
    f" ? size(self.fallback.existing) : {_LOCAL_REGIONS})"
)
_NO_VARIANTS = "!has(self.model.variants) && !has(self.model.workloads)"
_VARIANT_RULES = (
    rule(
        f"{_NO_VARIANTS} || !has(self.routing)"
        f" || {_PRIMARY_POOLS} + {_PEERS} + {_FALLBACK_POOLS} <= 16",
        "a route takes 16 backends, and the pools, the peers and the fallback come to more",
        "model",
    ),
    rule(
        f"!has(self.model.variants) || has(self.routing) || {_LOCAL_REGIONS} == 1",
        "need spec.routing in more than one region",
        "model.variants",
    ),
    rule(
        f"{_NO_VARIANTS} || !has(self.frontDoor) || {_CAN_OVERFLOW} || {_PRIMARY_POOLS} == 1",
        "needs a queue or spec.routing, to choose among variants or workloads",
        "frontDoor",
    ),
    rule(
        f"{_NO_VARIANTS} || !has(self.regions) || self.regions.all(r, !has(r.backendRef))",
        "a region's backendRef does not go with variants or workloads, which each need their own",
        "regions",
    ),
    rule(
        f"!has(self.model.variants) || {_LOCAL_REGIONS}"
        " * self.model.variants.map(v, v.minReplicas).sum() <= self.model.replicas.max",
        "their minReplicas, in all regions, add up to more than model.replicas.max",
        "model.variants",
    ),
    rule(
        "!has(self.model.variants) || !has(self.regions) || self.regions.all(r,"
        " !has(r.maxReplicas) || self.model.variants.map(v, v.minReplicas).sum() <= r.maxReplicas)",
        "their minReplicas add up to more than a region's maxReplicas",
        "model.variants",
    ),
    rule(
        "!has(self.model.workloads) || self.model.workloads.map(w, has(w.minReplicas),"
        " w.minReplicas).sum() <= self.model.replicas.max",
        "their minReplicas add up to more than model.replicas.max",
        "model.workloads",
    ),
    rule(
        "!has(self.fallback) || !has(self.fallback.variants) && (!has(self.fallback.workloads)"
        " || self.fallback.workloads.all(w, w.priority == 0 && !has(w.capacity)))",
        "has no variants, and its workloads have no priority or capacity of their own",
        "fallback",
    ),
)
_DOOR_RULES = (
    rule(
        "!has(self.frontDoor) || !(has(self.routing) && has(self.routing.existing))"
        " && (!has(self.regions) || self.regions.all(r, !has(r.backendRef)))",
        "does not go with routing.existing, or with a region's backendRef",
        "frontDoor",
    ),
    rule(
        f"!{_door_has('hostedFallback')} || {_CAN_OVERFLOW} && !has(self.fallback)",
        "needs spec.routing or frontDoor.queue, and takes the place of spec.fallback",
        "frontDoor.hostedFallback",
    ),
    rule(f"!{_door_has('easy')} || {_ANY_FALLBACK}", "needs a fallback", "frontDoor.easy"),
    rule(
        f"!{_door_has('hedging')} || (has(self.model.existing) ? size(self.model.existing) > 1"
        f" : {_PRIMARY_POOLS} > 1)",
        "needs a second pool to ask",
        "frontDoor.hedging",
    ),
)


class AIDeploymentSpec(Model):
    """An inference service and the latency that it must hold."""

    model_config = checked(
        rule(
            "!has(self.regions) || has(self.model.existing)"
            " || self.regions.filter(r, !has(r.peer)).map(r, r.minReplicas).sum()"
            " <= self.model.replicas.max",
            "the regions' minReplicas (1 each by default) add up to more than model.replicas.max",
            "regions",
        ),
        rule(
            "!has(self.model.existing) || (has(self.regions) ? self.regions.filter(r,"
            " self.model.existing.exists(e, has(e.region) && e.region == r.name))"
            ".map(r, r.minReplicas).sum() : size(self.model.existing)) <= self.model.replicas.max",
            "must cover each existing Deployment's minReplicas (1 by default)",
            "model.replicas.max",
        ),
        *(check for tier in ("model", "fallback") for check in _tier_rules(tier)),
        rule(
            "!has(self.regions) || self.regions.exists(r, !has(r.peer))",
            "at least one must be in this cluster",
            "regions",
        ),
        rule(
            "!has(self.regions) || self.regions.all(r, !has(r.peer))"
            " || has(self.routing) && has(self.routing.parentRefs)",
            "a peer needs routing.parentRefs, as only an owned route can stop requests looping",
            "regions",
        ),
        *later_rules(
            "!has(self.routing) || !has(self.regions) || self.regions.all(a, !has(a.backendRef)"
            f" || self.regions.exists_one(b, {_SAME_REF}))",
            "two regions have one backendRef, so a route cannot split traffic between them",
            "regions",
        ),
        *_DOOR_RULES,
        *_VARIANT_RULES,
        rule(
            f"!has(self.fallback) || {_CAN_OVERFLOW}",
            "needs spec.routing or frontDoor.queue",
            "fallback",
        ),
        rule(
            "!has(self.fallback) || has(self.model.name) || has(self.model.source)",
            "is required with a fallback, which must serve the same name",
            "model.name",
        ),
        rule(
            "!has(self.fallback) || !has(self.fallback.name) || has(self.frontDoor)"
            " || self.fallback.name == (has(self.model.name) ? self.model.name"
            " : has(self.model.source) ? self.model.source : self.fallback.name)",
            "must be the name that clients send, unless a frontDoor rewrites it",
            "fallback.name",
        ),
        rule(
            "!has(self.fallback) || self.fallback.replicas.min > 0",
            "must be at least 1, as a fallback is of use only while it is warm",
            "fallback.replicas.min",
        ),
        rule(
            f"{_ANY_FALLBACK} || !has(self.routing) || !has(self.routing.fallbackHeaders)",
            "needs spec.fallback",
            "routing.fallbackHeaders",
        ),
        # A route has at most 16 rules, of at most 16 backends.
        rule(
            f"!has(self.routing) || !({_ANY_FALLBACK} || has(self.retrieval))"
            " || (has(self.regions) ? size(self.regions) <= 8"
            " : !has(self.model.existing) || size(self.model.existing) <= 8)",
            "at most 8 with a route and a fallback or retrieval",
            "regions",
        ),
        rule(
            "self.prewarm.windows.all(w, w.replicas <= self.model.replicas.max)",
            "a window's replicas must not be above model.replicas.max",
            "prewarm.windows",
        ),
        rule(
            f"self.model.replicas.min > 0 || size(self.prewarm.windows) > 0 || {_door_has('hold')}",
            "0 needs a window or frontDoor.hold, as nothing else wakes an empty pool",
            "model.replicas.min",
        ),
        rule(
            "has(self.model.image) || size(self.prewarm.requests) == 0",
            "warm-up runs inside the pod, so it has no effect with model.existing or workloads",
            "prewarm.requests",
        ),
        rule(
            "has(self.model.image) || self.remediation.rollouts != 'RollBack'",
            "RollBack needs model.image, as Shorttail does not write an existing pool's pods",
            "remediation.rollouts",
        ),
    )

    mode: Literal["Enforce", "Observe"] = "Enforce"
    """Enforce carries out Shorttail's decisions. Observe only shows them in this resource's
    status."""
    sla: Sla
    model: ModelSpec
    fallback: FallbackSpec | None = None
    regions: list[Region] | None = Field(
        None, min_length=1, max_length=16, json_schema_extra=keyed_by("name")
    )
    """The regions in which the model may run. Shorttail never uses another. If this is left out,
    there is one Deployment, on any node."""
    retrieval: Retrieval | None = None
    prewarm: Prewarm = Prewarm()
    routing: Routing | None = None
    front_door: FrontDoor | None = None
    remediation: Remediation = Remediation()

    @property
    def public_name(self) -> str | None:
        return self.model.name or self.model.source

    @property
    def queue(self) -> Queue | None:
        return self.front_door.queue if self.front_door else None

    @property
    def any_fallback(self) -> FallbackSpec | None:
        """A hosted API stands in as a model that is always there and never full."""
        if not (self.front_door and (hosted := self.front_door.hosted_fallback)):
            return self.fallback
        return FallbackSpec(
            engine=Engine.CUSTOM,
            name=hosted.model,
            replicas=ReplicaRange(max=16),
            capacity=Capacity(requests_per_second=1000),
            max_traffic_percent=hosted.max_traffic_percent,
        )

    @property
    def local_regions(self) -> list[Region]:
        return [region for region in self.regions or () if region.peer is None]

    def for_fallback(self) -> "AIDeploymentSpec | None":
        """The fallback as a resource of its own, which only the route feeds."""
        if (small := self.any_fallback) is None:
            return None
        model = small.model_copy(update={"name": small.name or self.public_name})
        # Its minimum is spread as widely as it goes, so that losing a region does not lose it all.
        ranked = sorted(self.local_regions, key=lambda region: region.priority)
        warm = [region.name for region in ranked if region.min_replicas][: model.replicas.min]
        regions = [
            region.model_copy(
                update={"min_replicas": int(region.name in warm), "backend_ref": None}
            )
            for region in self.local_regions
        ]
        prewarm = Prewarm(forecast=Forecast(mode="Disabled"), requests=self.prewarm.requests)
        changes: dict[str, object] = {
            "model": model,
            "fallback": None,
            "regions": regions or None,
            "prewarm": prewarm,
        }
        if door := self.front_door:
            plain = {"hosted_fallback": None, "easy": None, "hold": None}
            changes["front_door"] = door.model_copy(update=plain)
        return self.model_copy(update=changes)
