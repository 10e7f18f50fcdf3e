"""What one decision hands to the next. `explain.recall` rebuilds it from status after a restart."""

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True, slots=True)
class Cut:
    """A limit on a pool's share of traffic. At 1, the pool is merely on probation."""

    limit: float
    since: float
    suspect_at: float
    relapses: int = 0
    rising: bool = False


@dataclass(frozen=True, slots=True)
class PoolMemory:
    ordered: int | None = None
    weight: int | None = None
    cut: Cut | None = None
    surplus_since: float | None = None
    """Since when the pool has had more replicas than it needs."""
    ready: int = 0
    ready_since: float | None = None
    """Since when `ready` has been the same: a rate per replica means something only after that."""


@dataclass(frozen=True, slots=True)
class Learned:
    """Requests a second for one replica: the most served well, and the least that was too much."""

    workload: str = ""
    proven: float = 0.0
    limit: float | None = None


@dataclass(frozen=True, slots=True)
class ColdStarts:
    seconds: tuple[float, ...] = ()
    until: float = 0.0


@dataclass(frozen=True, slots=True)
class Memory:
    pools: Mapping[str, PoolMemory] = field(default_factory=dict)
    demand: float = 0.0
    for_demand: int | None = None
    """The replicas that demand last asked for."""
    learned: Learned = Learned()
    cold_starts: ColdStarts = ColdStarts()
    weights_since: float = 0.0
