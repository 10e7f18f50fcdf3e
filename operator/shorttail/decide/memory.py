"""What one decision hands to the next. `explain.recall` rebuilds it from status after a restart."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field

from shorttail.api.conditions import Problem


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
    mostly_late: bool = False
    """Most of what it still got was late, which its few samples may not show again for a while."""


@dataclass(frozen=True, slots=True)
class Level:
    """A number of replicas, and when it was last needed or when it takes effect."""

    replicas: int
    at: float


@dataclass(frozen=True, slots=True)
class Shortage:
    """The scheduler has found room for only `fits` replicas."""

    fits: int
    since: float
    problem: Problem


@dataclass(frozen=True, slots=True)
class Away:
    """The shares of traffic that went to peers and to the fallback, from a moment on."""

    since: float
    peers: float
    fallback: float


@dataclass(frozen=True, slots=True)
class PoolMemory:
    ordered: int | None = None
    weight: int | None = None
    cut: Cut | None = None
    callers: float = 0.0
    """The share of all traffic that asks for this pool's region."""
    shortage: Shortage | None = None
    needed: tuple[Level, ...] = ()
    """The peaks within the release delay, the highest and oldest first."""
    failing: bool = False
    stalled: tuple[str, ...] = ()
    swamped_at: float | None = None
    """When it was last sent more than its capacity."""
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
    requests_weighed: float = math.inf
    """How many requests `request_work` is the mean of."""


@dataclass(frozen=True, slots=True)
class ColdStarts:
    seconds: tuple[float, ...] = ()
    until: float = 0.0


@dataclass(frozen=True, slots=True)
class Memory:
    pools: Mapping[str, PoolMemory] = field(default_factory=dict)
    demand: float = 0.0
    burst_at: float | None = None
    for_load: int | None = None
    """The replicas that demand or the forecast last asked for."""
    learned: Learned = Learned()
    cold_starts: ColdStarts = ColdStarts()
    weights_since: float = 0.0
    decided_at: float | None = None
    outlets: Mapping[str, int] = field(default_factory=dict)
    """The weights of peers and of the fallback."""
    peer_cuts: Mapping[str, Cut] = field(default_factory=dict)
    away: tuple[Away, ...] = ()
    """The changes within the load window, and the one before."""
    fallback: "Memory | None" = None
    fallback_since: float | None = None

    def of(self, pool: str) -> PoolMemory:
        return self.pools.get(pool) or PoolMemory()
