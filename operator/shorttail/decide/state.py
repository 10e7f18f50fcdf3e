"""What one decision hands to the next. `explain.stored` maps it to and from status."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field

from shorttail.api.conditions import Problem
from shorttail.decide.inputs import Role

Weights = dict[str, int]
"""Whole percentages of traffic, by pool or overflow target."""

FALLBACK_TARGET = "/fallback"
"""The key of the fallback among a route's weights. No pool's name has a slash."""


def peer_target(region: str) -> str:
    """The key of a peer among a route's weights."""
    return f"/peer/{region}"


@dataclass(frozen=True, slots=True)
class Breaker:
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
class Recommendation:
    """A number of replicas, and when it was last needed or when it takes effect."""

    replicas: int
    at: float


@dataclass(frozen=True, slots=True)
class Shortage:
    """The scheduler has found room for only `fits` replicas of a pool."""

    fits: int
    since: float
    problem: Problem


@dataclass(frozen=True, slots=True)
class PoolState:
    ordered: int | None = None
    weight: int | None = None
    """Percent of its own group's traffic."""
    breaker: Breaker | None = None
    callers: float = 0.0
    """The share of all traffic that asks for this pool's region."""
    shortage: Shortage | None = None
    recommendations: tuple[Recommendation, ...] = ()
    """The peaks within the release delay, the highest and oldest first."""
    breached: bool = False
    stalled: tuple[str, ...] = ()
    overloaded_at: float | None = None
    """When it was last sent more than its capacity."""
    ready: int = 0
    ready_since: float | None = None
    """Since when `ready` has been the same. A rate for each replica is wrong until it has."""

    def steady_since(self, ready: int, now: float) -> float:
        return self.ready_since if self.ready_since is not None and self.ready == ready else now


@dataclass(frozen=True, slots=True)
class Learned:
    """What one replica can do. Prompt tokens count as `Tuning.prompt_token_cost` of a token."""

    workload: str = ""
    """The `Policy.workload` that these figures hold for."""
    tokens_per_request: float = 0.0
    """The size of a typical request, or 1 if the engine counts no tokens."""
    peak_tokens_per_second: float = 0.0
    """The most that a replica has served within the SLA."""
    trusted_tokens_per_second: float = 0.0
    """The guess that is used until a limit is met."""
    sla_tokens_per_second: float | None = None
    """The limit: the most that a replica can go on serving within the SLA."""
    requests_weighed: float = math.inf
    """How many requests `tokens_per_request` is the mean of."""


@dataclass(frozen=True, slots=True)
class ColdStarts:
    seconds: tuple[float, ...] = ()
    until: float = 0.0
    """When the newest of them ended, so that none is counted twice."""


@dataclass(frozen=True, slots=True)
class GroupState:
    pools: Mapping[str, PoolState] = field(default_factory=dict)
    load_replicas: int | None = None
    """The replicas that demand or the forecast last asked for."""
    learned: Learned = Learned()
    cold_starts: ColdStarts = ColdStarts()
    weights_since: float = 0.0
    decided_at: float | None = None

    def of(self, pool: str) -> PoolState:
        return self.pools.get(pool) or PoolState()


@dataclass(frozen=True, slots=True)
class OverflowShares:
    """The shares of traffic that went to peers and to the fallback, from a moment on."""

    since: float
    peers: float
    fallback: float


@dataclass(frozen=True, slots=True)
class State:
    groups: Mapping[Role, GroupState] = field(default_factory=dict)
    demand_rps: float = 0.0
    burst_at: float | None = None
    overflow_weights: Mapping[str, int] = field(default_factory=dict)
    """The weights of the peers and of the fallback."""
    overflow_history: tuple[OverflowShares, ...] = ()
    """Each change of those weights within the load window, and the one before."""
    peer_breakers: Mapping[str, Breaker] = field(default_factory=dict)
    fallback_since: float | None = None

    def of(self, role: Role) -> GroupState:
        return self.groups.get(role) or GroupState()
