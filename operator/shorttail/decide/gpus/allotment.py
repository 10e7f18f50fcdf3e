"""What a GPUBudget tells one pool, and what the pool asks of it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from enum import Enum, auto


class Extra(Enum):
    """A pod that runs beside a pool's replicas for a while."""

    TRIAL = auto()
    REPLACEMENT = auto()


class Limit(Enum):
    """Why a pool cannot order all that it wants."""

    DRAINING = auto()
    MAX_GPUS = auto()
    NO_NODE = auto()
    MINIMUMS = auto()
    PRIORITY = auto()
    SHARED = auto()

    @property
    def is_its_own(self) -> bool:
        """Another pool of the same resource could still get GPUs from this budget."""
        return self in (Limit.MAX_GPUS, Limit.NO_NODE)


@dataclass(frozen=True, slots=True)
class Answer:
    had: int
    """As in the claim that this answers."""
    replicas: int
    """What the pool may order now."""
    entitled: int
    """What it may order once other pods have drained."""
    rationed: bool
    """Its member gets less than it wants, so the rest should be ordered in other pools."""
    limit: Limit | None = None
    ahead: tuple[str | None, ...] = ()
    """The members that have the GPUs instead. None stands for all those of other namespaces."""
    granted_extras: frozenset[Extra] = frozenset()
    refused_extras: frozenset[Extra] = frozenset()


@dataclass(frozen=True, slots=True)
class Allotment:
    """A pool's place in a budget."""

    budget: str
    member: int
    """Its entry in the budget's spec.members."""
    warm_spare: bool
    disputed: bool = False
    """A second budget lists it too."""
    answer: Answer | None = None
    """None until the budget has heard from all its members. The pool then stays as it is."""


@dataclass(frozen=True, slots=True)
class GpuClaim:
    """Each figure is a total number of replicas."""

    replicas: int
    """What the pool has once this decision is carried out."""
    minimum: int
    demand: int
    wanted: int
    most: int
    """With spare replicas."""
    untouchable: int = 0
    """The replicas that not even maxGPUs takes away."""
    keeps_spare: bool = False
    had: int = 0
    """For a pool that Shorttail may not scale: the replicas that it was seen to have."""
    late_rps: Callable[[int], float] | None = field(default=None, compare=False)

    @property
    def needed(self) -> int:
        """With no forecast, nothing that the pool wants is mere headroom."""
        return self.demand if self.late_rps else self.wanted
