"""The VectorIndex resource: where the copies of a vector store run."""

from typing import Literal

from pydantic import Field

from shorttail.api.conditions import Condition
from shorttail.api.fields import Model, Name, Port, keyed_by


class Copy(Model):
    """A copy of the index that you run. It is watched, never edited."""

    service: Name
    """Its Service, in this namespace. Its regions are those of the ready pods' nodes."""
    port: Port | None = None
    """The Service's port. Defaults to the engine's usual one."""


class VectorIndexSpec(Model):
    """A vector store that inference should stay close to."""

    engine: Literal["pgvector", "Qdrant", "Milvus", "Weaviate", "Custom"]
    """The kind of store."""
    primary: Copy
    """The copy that takes writes."""
    copies: list[Copy] = Field([], max_length=16, json_schema_extra=keyed_by("service"))
    """Other copies that you run."""


class CopyStatus(Model):
    service: str
    """The copy's Service."""
    ready: bool
    """Whether the Service has a ready endpoint."""
    regions: list[str]
    """Where its ready pods run."""


class VectorIndexStatus(Model):
    """Where the index can be read."""

    observed_generation: int | None = None
    """The generation that this status describes."""
    conditions: list[Condition] = Field([], json_schema_extra=keyed_by("type"))
    """Ready: the primary can be read, and its region is known."""
    primary_region: str | None = None
    """Where the primary runs."""
    ready_copies: str | None = None
    """Ready copies out of all, the primary included."""
    regions: list[str] = []
    """The regions with a ready copy."""
    copies: list[CopyStatus] = []
    """Each copy, the primary first."""
