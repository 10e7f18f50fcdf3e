"""The little that the operator keeps of each object that it watches."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

from shorttail.api.conditions import Problem
from shorttail.api.gpubudget import GPUBudgetSpec
from shorttail.api.names import WORKLOAD_NAME_LENGTH
from shorttail.kube.kinds import Body

TEAMS_PODS = "pods/all"
"""The group in which a workload's selector is looked up."""

Devices = tuple[tuple[str, int], ...]
"""Amounts of extended resources, such as nvidia.com/gpu."""


@dataclass(frozen=True, slots=True)
class Record:
    name: str
    uid: str
    owner: str | None
    """The uid of its controller."""
    revision: int
    """Changes when the object is edited: its generation or, lacking one, its resource version."""

    @property
    def groups(self) -> tuple[str, ...]:
        """What it is looked up by, besides its name."""
        return (self.owner,) if self.owner else ()


@dataclass(frozen=True, slots=True)
class Resource(Record):
    spec: Body
    deleting: bool
    created: str
    overrides: dict[str, str]
    status: str = field(compare=False)
    """As JSON, which is far smaller, as it is read only once."""
    claims: tuple[str, ...]
    """The groups of what it scales, weighs and reads."""

    @property
    def groups(self) -> tuple[str, ...]:
        return self.claims


@dataclass(frozen=True, slots=True)
class Index(Resource):
    """A VectorIndex, with the part of its status that inference follows."""

    primary_regions: list[str]
    usable_in: frozenset[str]
    reads: dict[str, str]
    """The Service of the copy that each region reads."""
    port: int | None
    trouble: str | None


@dataclass(frozen=True, slots=True)
class GpuBudget(Resource):
    parsed: GPUBudgetSpec | None
    """None if the spec is invalid. Such a budget binds nobody."""


@dataclass(frozen=True, slots=True)
class Deployment(Record):
    """A Deployment or a StatefulSet, or the /scale of any other workload."""

    replicas: int
    region: str | None
    failure: Problem | None
    template: str | None
    """A digest of the pod template that the operator last wrote, without the helper's image."""
    helper_image: str | None
    index_link: str | None
    role: str | None
    """What it is, if not a pool of the primary."""
    made_for: str | None
    """The AIDeployment whose pool it is."""
    other_writer: str | None
    claims: list[Body]
    """A StatefulSet's volume claim templates, which cannot be changed."""
    latest_template: str | None = None
    pod_kind: str | None = None
    """A digest of what its pods run, and on which hardware."""
    pod_fields: str | None = None
    """The revision that the operator last wrote, as JSON."""
    previous_revision: str | None = None
    variant: str | None = None
    ports: dict[str, int] = field(default_factory=dict)
    """The port on which a front door listens for each pool."""
    one_at_a_time: bool = False
    """A StatefulSet that starts a pod only when the one before is ready."""
    selector: str | None = None
    """The label selector that a /scale gives. None for a watched kind."""
    rolled_out: bool = True
    """Every pod that it counts has the latest template."""
    devices: Devices = ()
    node_selector: tuple[tuple[str, str], ...] = ()

    @property
    def groups(self) -> tuple[str, ...]:
        alike = starting_like(self.name) if len(self.name) >= WORKLOAD_NAME_LENGTH else None
        return tuple(filter(None, (self.owner, alike)))


@dataclass(frozen=True, slots=True)
class Service(Record):
    ports: dict[int, int | str]
    """Each port, and the pods' port that it leads to."""
    port_names: dict[int, str]
    selector: dict[str, str]
    external_name: str | None


@dataclass(frozen=True, slots=True)
class Pod(Record):
    workload: str
    """Its Deployment or, as `replica_pods` spells it, its StatefulSet. Empty for any other."""
    node: str | None
    address: str | None
    created_at: float
    changed_at: float
    """When it last became ready, or ceased to be."""
    ready_at: float | None
    """None unless it is ready now."""
    restarts: int
    leaving: bool
    obstacle: Problem | None
    template: str = ""
    """What the pods that were made from one template have in common."""
    labels: tuple[tuple[str, str], ...] = ()
    """Only of a pod that a team's own workload may have made."""
    scheduled_at: float | None = None
    started_at: float | None = None
    """When the last of its containers started, less the time that init containers ran."""
    grace_ends_at: float | None = None
    """When a pod that is being deleted should be gone at the latest."""
    gone_at: float | None = None
    first_ready_at: float | None = None
    witnessed: bool = False
    """The operator saw it before it was ready."""
    devices: Devices = ()
    """Empty once it has finished, as they are free then."""
    workers: tuple["Pod", ...] = ()
    """The other pods of a replica that spans several."""

    def following(self, earlier: "Pod | None") -> "Pod":
        """With what only its earlier states can tell."""
        if earlier is None or earlier.uid != self.uid:
            return replace(self, first_ready_at=self.ready_at, witnessed=self.ready_at is None)
        first = earlier.first_ready_at or self.ready_at
        return replace(self, first_ready_at=first, witnessed=earlier.witnessed)

    @property
    def groups(self) -> tuple[str, ...]:
        return (self.workload, TEAMS_PODS) if self.labels else (self.workload,)

    @property
    def ready(self) -> bool:
        return self.ready_at is not None and not self.leaving


class Endpoint(NamedTuple):
    pod: str | None
    node: str | None
    address: str | None = None


@dataclass(frozen=True, slots=True)
class Endpoints(Record):
    service: str
    ready: tuple[Endpoint, ...]
    ports: dict[str, int]
    """The pods' port, by the name of the Service's."""
    nodes: frozenset[str] = frozenset()
    """Of every endpoint, ready or not."""
    address_type: str = "IPv4"

    @property
    def groups(self) -> tuple[str, ...]:
        return (self.service, self.owner) if self.owner else (self.service,)


@dataclass(frozen=True, slots=True)
class Autoscaler(Record):
    target: str
    """As `scaling` spells it."""

    @property
    def groups(self) -> tuple[str, ...]:
        return (self.target,)


@dataclass(frozen=True, slots=True)
class Node(Record):
    region: str | None
    devices: Devices = ()
    """What it offers to pods. Empty while it is cordoned or not ready."""
    labels: tuple[tuple[str, str], ...] = ()
    """Only of a node that has devices."""


@dataclass(frozen=True, slots=True)
class Route(Record):
    answered: bool
    """A gateway has judged the current generation."""
    refusal: str | None
    rules: list[Body]
    """Only the name and the backends of each."""
    annotations: dict[str, str]
    other_writer: str | None
    version: str = field(compare=False)


def scaling(name: str, kind: str = "Deployment") -> str:
    """The group of whatever scales a workload."""
    return f"{kind.lower()}/{name}"


def weighing(route: str, rule: str | None) -> str:
    return f"route/{route}/{rule}"


def reading(index: str) -> str:
    return f"index/{index}"


def listing(namespace: str, resource: str) -> str:
    """The group of the GPUBudgets that list an AIDeployment."""
    return f"member/{namespace}/{resource}"


def replica_pods(stateful_set: str) -> str:
    """The group of a StatefulSet's pods, which a Deployment of the same name does not share."""
    return f"statefulset/{stateful_set}"


def starting_like(deployment: str) -> str:
    """The group of the Deployments whose long names start alike, as their pods' names then do."""
    return f"prefix/{deployment[:WORKLOAD_NAME_LENGTH]}"
