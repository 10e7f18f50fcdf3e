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
    overloaded: bool = False
    """It had too much for its replicas, so more replicas lift the limit."""
    retrieval: bool = False
    """Its searches were slow, which neither more replicas nor a smaller model would mend."""


@dataclass(frozen=True, slots=True)
class Level:
    """A number of replicas, and when it was last needed or when it takes effect."""

    replicas: int
    at: float


@dataclass(frozen=True, slots=True)
class PoolMemory:
    ordered: int | None = None
    weight: int | None = None
    cut: Cut | None = None
    callers: float = 0.0
    """The share of all traffic that asks for this pool's region."""
    needed: tuple[Level, ...] = ()
    """The peaks within the release delay, the highest and oldest first."""
    failing: bool = False
    ready: int = 0
    ready_since: float | None = None
    """Since when `ready` has been the same: a rate per replica means something only after that."""

    def steady_since(self, ready: int, now: float) -> float:
        return self.ready_since if self.ready_since is not None and self.ready == ready else now


@dataclass(frozen=True, slots=True)
class Learned:
    """What one replica can do, in output tokens a second or their equivalent in prompt tokens."""

    workload: str = ""
    request_work: float = 0.0
    """The tokens in a typical request, or 1 if the engine counts none."""
    best: float = 0.0
    """The most that it has served within the SLA."""
    trusted: float = 0.0
    """What it is given until a limit is met."""
    safe: float | None = None


@dataclass(frozen=True, slots=True)
class ColdStarts:
    seconds: tuple[float, ...] = ()
    until: float = 0.0


@dataclass(frozen=True, slots=True)
class Memory:
    pools: Mapping[str, PoolMemory] = field(default_factory=dict)
    demand: float = 0.0
    for_load: int | None = None
    """The replicas that demand or the forecast last asked for."""
    learned: Learned = Learned()
    cold_starts: ColdStarts = ColdStarts()
    weights_since: float = 0.0
    decided_at: float | None = None

    def of(self, pool: str) -> PoolMemory:
        return self.pools.get(pool) or PoolMemory()
