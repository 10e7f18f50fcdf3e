"""GPUBudget: a fixed number of GPUs that several AIDeployments share."""

from enum import StrEnum
from typing import Annotated

from pydantic import Field

from shorttail.api.conditions import Condition
from shorttail.api.fields import Count, Model, Name, ObjectName, RegionName, keyed_by


class Spare(StrEnum):
    RELEASE = "Release"
    WARM = "Warm"


class Member(Model):
    """An AIDeployment, or some of its pools, that takes its GPUs from this budget."""

    name: ObjectName
    """The name of the AIDeployment."""
    namespace: Name | None = None
    """The namespace of the AIDeployment, by default the budget's own. Only a budget in the
    operator's namespace may name another."""
    variant: Name | None = None
    """Only the pools of this variant, or this entry of model.workloads, belong to the budget."""
    region: RegionName | None = None
    """Only the pools in this region belong to the budget."""
    priority: Annotated[int, Field(ge=0, le=999)] = 0
    """When GPUs are short, members with a lower number are served first."""
    max_gpus: Annotated[int, Field(ge=0, le=100_000)] | None = Field(None, alias="maxGPUs")
    """The most GPUs that this member gets, even if its minimum, a window or a pin asks for more."""


class GPUBudgetSpec(Model):
    """A fixed number of GPUs, which Shorttail shares between the AIDeployments that it lists."""

    gpus: Annotated[int, Field(ge=0, le=100_000)]
    """How many GPUs the members may use together."""
    spare: Spare = Spare.RELEASE
    """What happens to GPUs that no member needs. Release leaves them free. Warm runs extra
    replicas on them, which are the first to be taken back."""
    members: Annotated[list[Member], Field(min_length=1, max_length=256)]
    """The AIDeployments that share the GPUs."""


class MemberStatus(Model):
    """One entry of spec.members. Every figure counts GPUs."""

    namespace: str
    """The namespace of the AIDeployment."""
    name: str
    """The name of the AIDeployment."""
    variant: str | None = None
    """The variant that the entry names."""
    region: str | None = None
    """The region that the entry names."""
    in_use: Count = 0
    """GPUs of its pods, including pods that are Pending or still draining."""
    wanted: Count = 0
    """GPUs that it would use if there were no budget."""
    granted: Count = 0
    """The part of wanted that it gets."""
    spare: Count = 0
    """GPUs of the warm replicas that it has beyond what it wants."""
    short: Count = 0
    """GPUs that it lacks for its minimum, its windows and its present traffic."""
    note: str | None = None
    """Why it gets less than it wants, or what is wrong with the entry."""


class GPUBudgetStatus(Model):
    """Who has the GPUs, and who lacks some."""

    observed_generation: int | None = None
    """The generation that this status describes."""
    conditions: list[Condition] = Field([], json_schema_extra=keyed_by("type"))
    """Ready, MembersValid, MinimumsFit and DemandMet."""
    reason: str | None = None
    """What most needs attention, in one word."""
    in_use: Count | None = None
    """GPUs of the members' pods, including pods that are Pending or still draining."""
    spare: Count | None = None
    """GPUs that no member needs now. They are free or, with spare: Warm, run warm replicas."""
    short: str | None = None
    """The members that are short of GPUs, each with the number that it lacks."""
    members: list[MemberStatus] = []
    """The figures for each entry of spec.members, in the same order."""


class GPUShareStatus(Model):
    """What a pool gets from its GPUBudget. Every figure counts replicas."""

    budget: str
    """The GPUBudget, as NAMESPACE/NAME."""
    wanted: Count
    """Replicas that the pool would have if there were no budget."""
    granted: Count
    """The part of wanted that the budget grants."""
    spare: Count
    """Warm replicas beyond those that it wants. The budget takes these back first."""
    gave_way: bool | None = None
    """True if the budget has taken replicas that the pool still wants."""
