"""What one decision hands to the next. `explain.stored` maps it to and from status."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum, auto

from shorttail.api.conditions import Problem
from shorttail.api.remediation import PodFault
from shorttail.decide.inputs import Role
from shorttail.decide.remedies.state import Remedies

Weights = dict[str, int]
"""Whole percentages of traffic, by pool or overflow target."""

FALLBACK_TARGET = "/fallback"
"""The key of the fallback among a route's weights. No pool's name has a slash."""


def peer_target(region: str) -> str:
    """The key of a peer among a route's weights."""
    return f"/peer/{region}"


class Phase(Enum):
    """The state of a breaker. One that is closed is not kept at all."""

    OPEN = auto()
    """Only a probe of traffic is let through."""
    HALF_OPEN = auto()
    """Traffic is returning in steps."""
    PROBATION = auto()
    """There is no limit, but another fault would count as a relapse."""


@dataclass(frozen=True, slots=True)
class Breaker:
    """A limit on the share of traffic that a pool or a peer gets while others have room."""

    phase: Phase
    limit: float
    since: float
    """When the limit last changed."""
    suspect_at: float
    """When the pool last looked unwell."""
    relapses: int = 0
    slow_retrieval: bool = False
    """The fault is in the index, which neither more replicas nor a smaller model would mend."""
    mostly_late: bool = False
    """Most of the probe was late. A probe has too few samples to show that at every pass."""

    @property
    def is_limiting(self) -> bool:
        return self.phase is not Phase.PROBATION


@dataclass(frozen=True, slots=True)
class Overload:
    """When a pool last had too much load, and how many late requests that accounts for."""

    at: float
    late_requests: float = math.inf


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
class GpuShare:
    """What a pool wants of its GPUBudget and what it gets, in replicas."""

    wanted: int
    granted: int
    spare: int
    """Those beyond `wanted`. Sizing leaves them out, or it would keep them as its own."""
    gave_way: bool
    recalled: int = 0
    """What was granted before a restart, until the pool can tell again what it needs."""


@dataclass(frozen=True, slots=True)
class Losses:
    """How often a pool has lately lost ready replicas that it still wanted."""

    count: int
    at: float
    """When it was last seen to lack them."""
    lasting: bool = True


@dataclass(frozen=True, slots=True)
class BadPod:
    """A pod that has been named for doing worse than its siblings."""

    name: str
    fault: PodFault
    since: float
    seen_at: float
    """When the evidence last showed the fault."""


@dataclass(frozen=True, slots=True)
class PoolRevision:
    """The revision of a pool's newest pod, and whether a breach may be its doing."""

    name: str
    changed_at: float | None = None
    """When the pool was last seen changing to it. None once that can explain no breach."""
    rps_before: float = 0.0
    blamed: bool = False


@dataclass(frozen=True, slots=True)
class PoolState:
    ordered: int | None = None
    weight: int | None = None
    """Percent of its own group's traffic."""
    breaker: Breaker | None = None
    callers: float = 0.0
    """The share of all traffic that asks for this pool's region."""
    shortage: Shortage | None = None
    losses: Losses | None = None
    gpu_share: GpuShare | None = None
    recommendations: tuple[Recommendation, ...] = ()
    """The peaks within the release delay, the highest and oldest first."""
    breached: bool = False
    stalled: tuple[str, ...] = ()
    bad_pods: tuple[BadPod, ...] = ()
    revision: PoolRevision | None = None
    overload: Overload | None = None
    fault_at: float = -math.inf
    """When its diagnosis was last a fault."""
    ready: int = 0
    ready_since: float | None = None
    """Since when `ready` has been the same. Rates per replica need a load window of that."""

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
    """The most that a replica is known to serve within the SLA, for a while at least."""
    trusted_tokens_per_second: float = 0.0
    """A guess above what has been served. It is used until a limit is met, and to retest one."""
    sla_tokens_per_second: float | None = None
    """The limit: the most that a replica can go on serving within the SLA."""
    running_at_limit: float | None = None
    """The requests that a replica runs at once when it serves that much."""
    doubted: bool = False
    """The limit may come from a fault, so it is soon tested again."""
    retest_at: float = 0.0
    pod_kinds: frozenset[str] = frozenset()
    """The `Pool.pod_kind` of the pools that these figures were learned on."""
    rolling_out: bool = False
    """Pods of an earlier kind may still serve, so the figures are learned again once they go."""
    requests_weighed: float = math.inf
    """How many requests `tokens_per_request` is the mean of."""

    @property
    def tokens_per_second(self) -> float:
        """The figure in use."""
        return max(self.sla_tokens_per_second or 0, self.trusted_tokens_per_second)


@dataclass(frozen=True, slots=True)
class ColdStarts:
    seconds: tuple[float, ...] = ()
    until: float = 0.0
    """When the newest of them ended, so that none is counted twice."""


@dataclass(frozen=True, slots=True)
class VariantState:
    learned: Learned = Learned()
    cold_starts: ColdStarts = ColdStarts()


@dataclass(frozen=True, slots=True)
class GroupState:
    pools: Mapping[str, PoolState] = field(default_factory=dict)
    load_replicas: int | None = None
    """The replicas that demand or the forecast last asked for."""
    learned: Learned = Learned()
    cold_starts: ColdStarts = ColdStarts()
    """These two are for the pools with no variant or, if there are none, the preferred variant."""
    variants: Mapping[str, VariantState] = field(default_factory=dict)
    weights_since: float = 0.0
    decided_at: float | None = None

    def of(self, pool: str) -> PoolState:
        return self.pools.get(pool) or PoolState()

    def of_variant(self, name: str | None) -> VariantState:
        if name is None:
            return VariantState(self.learned, self.cold_starts)
        return self.variants.get(name) or VariantState()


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
    remedies: Remedies = Remedies()

    def of(self, role: Role) -> GroupState:
        return self.groups.get(role) or GroupState()
