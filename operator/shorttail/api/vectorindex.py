"""The VectorIndex resource: where a vector store's copies run, and which one a region reads."""

from enum import StrEnum
from typing import Annotated, Literal

from pydantic import Field

from shorttail.api.conditions import Condition
from shorttail.api.fields import (
    Argument,
    Count,
    Duration,
    Model,
    Name,
    ObjectName,
    Port,
    RegionName,
    Schemaless,
    Text,
    checked,
    keyed_by,
    rule,
)
from shorttail.api.model import TimedSeries


class Store(StrEnum):
    PGVECTOR = "pgvector"
    QDRANT = "Qdrant"
    MILVUS = "Milvus"
    WEAVIATE = "Weaviate"
    CUSTOM = "Custom"


class Copy(Model):
    """A copy of the index that you run yourself. Shorttail watches it, and never changes it."""

    service: Name
    """Its Service, in this namespace: of type ExternalName for a store outside the cluster."""
    port: Port | None = None
    """The Service's port. Defaults to the primary's, the engine's usual one, or its first."""
    region: RegionName | None = None
    """The region of a store outside the cluster. For any other, Shorttail uses the region of its
    pods' nodes."""
    metrics_service: Name | None = None
    """The Service of an exporter that reports this copy's metrics, if its own pods do not."""


class ReadReplicas(Model):
    """Copies that Shorttail runs, one in each region that needs one."""

    placement: Literal["FollowInference"] = "FollowInference"
    """Where replicas run: in each allowed region in which an AIDeployment reads this index, unless
    that region has a copy already."""
    image: Text | None = None
    """For pgvector: an image with the primary's major version and extensions."""
    secret_name: ObjectName | None = None
    """For pgvector: a Secret with the username and password of a role that may replicate."""
    args: Annotated[list[Argument], Field(max_length=128)] | None = None
    """For pgvector: more arguments for postgres, such as --shared-buffers=4GB."""
    storage: Annotated[str, Field(max_length=16, pattern=r"^[1-9][0-9]*[MGT]i?$")] | None = None
    """The size of each new replica's volume, such as 20Gi. The volume is named data."""
    storage_class_name: ObjectName | None = None
    """For each new replica's volume. The cluster's default when left out."""
    port: Port | None = None
    """Where a replica listens. Defaults to the primary's port."""
    pod_template: Schemaless | None = None
    """The replica's pod or, for pgvector, changes to it. Its containers are given
    SHORTTAIL_PRIMARY_HOST, SHORTTAIL_PRIMARY_PORT and SHORTTAIL_REGION."""


class IndexMetrics(Model):
    """Metrics to read in place of the engine's preset."""

    search_latency: TimedSeries | None = None
    """Histogram of searches, exported by the copies or by their clients."""
    lag: TimedSeries | None = None
    """Gauge of how far a copy is behind the primary."""


class VectorIndexSpec(Model):
    """A vector store that inference should stay close to."""

    model_config = checked(
        *(
            rule(
                "!has(self.readReplicas) || self.engine != 'pgvector'"
                f" || has(self.readReplicas.{f})",
                "is required for pgvector",
                f"readReplicas.{f}",
            )
            for f in ("image", "secretName", "storage")
        ),
        rule(
            "!has(self.readReplicas) || self.engine == 'pgvector'"
            " || has(self.readReplicas.podTemplate) && !(has(self.readReplicas.image)"
            " || has(self.readReplicas.secretName) || has(self.readReplicas.args))",
            "engines other than pgvector take a podTemplate, and no image, secretName or args",
            "readReplicas",
        ),
        rule(
            "!has(self.maxLag) || self.engine == 'pgvector'"
            " || has(self.metrics) && has(self.metrics.lag)",
            "needs metrics.lag, as only pgvector has a preset for it",
            "maxLag",
        ),
        rule(
            "!has(self.maxLag) || !self.maxLag.matches('[a-z]$')"
            " || duration(self.maxLag) >= duration('1s')",
            "must be at least 1s",
            "maxLag",
        ),
        rule(
            "self.copies.all(c, c.service != self.primary.service)",
            "must not repeat the primary",
            "copies",
        ),
    )

    engine: Store
    """The kind of store, which selects its port, readiness check and metrics."""
    primary: Copy
    """The copy that takes writes."""
    copies: list[Copy] = Field([], max_length=16, json_schema_extra=keyed_by("service"))
    """Other copies that you run."""
    read_replicas: ReadReplicas | None = None
    allowed_regions: Annotated[list[RegionName], Field(max_length=32)] | None = None
    """Where Shorttail may make a copy of the data. Any region when left out."""
    max_lag: Duration | None = None
    """A copy that is further behind, or whose lag is unknown, is not read. When left out, it is 30s
    for Shorttail's own pgvector replicas, and other copies are not checked."""
    metrics: IndexMetrics | None = None


class CopyStatus(Model):
    service: str
    """The copy's Service."""
    ready: bool
    """Whether the Service has a ready endpoint."""
    regions: list[str]
    """Where it runs."""
    fresh: bool | None = None
    """Whether it is read: it is ready, and has stayed within maxLag."""
    lag: str | None = None
    """How far it is behind the primary, rounded up."""
    note: str | None = None
    """Why it is not read."""


class ReadAddress(Model):
    region: str
    """The region whose clients should use this address."""
    host: str
    """A DNS name that stays the same, whichever copy it leads to."""
    port: Count
    """Its port."""
    leads_to: str
    """The Service of the copy that new connections reach."""
    retrieval: str | None = None
    """The p95 of this region's searches."""


class VectorIndexStatus(Model):
    """Where the index can be read."""

    observed_generation: int | None = None
    """The generation that this status describes."""
    conditions: list[Condition] = Field([], json_schema_extra=keyed_by("type"))
    """Ready is true if the primary can be read and its region is known. CopiesFresh is true if the
    other copies can be read too."""
    reason: str | None = None
    """What most needs attention."""
    primary_region: str | None = None
    """Where the primary runs, or last ran."""
    ready_copies: str | None = None
    """Ready copies out of all, the primary included."""
    worst_lag: str | None = None
    """The most that a ready copy is behind."""
    retrieval: str | None = None
    """The p95 of all searches."""
    regions: list[str] = []
    """The regions with a usable copy."""
    copies: list[CopyStatus] = []
    """Each copy, the primary first."""
    read_addresses: list[ReadAddress] = []
    """One for each region."""
