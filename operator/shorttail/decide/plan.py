"""What should be done, with the reasons: the output of `decide`."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum, auto

from shorttail.api.conditions import Diagnosis, Problem, Reason, SlaState
from shorttail.decide.assess.health import Health
from shorttail.decide.assess.verdict import Verdict
from shorttail.decide.gpus.allotment import GpuClaim
from shorttail.decide.inputs import Group, Peer, Pool
from shorttail.decide.replicas.sizing import Sizing
from shorttail.decide.state import GroupState, PoolState, Recommendation, State, Weights


@dataclass(frozen=True, slots=True)
class PoolPlan:
    pool: Pool
    health: Health
    diagnosis: Diagnosis
    capacity_rps: float | None
    lead_seconds: float
    eligible: bool
    replicas: int
    target: int
    """What `replicas` will be once a surplus is released, or the maximum leaves room."""
    next_release: Recommendation | None
    reason: Reason
    """Why it has that many replicas."""
    weight: int | None
    """Percent of all traffic. None when there is no route, or no pool could take any."""
    usual_weight: int
    offer_rps: float | None
    """What it offers to other clusters."""
    before: PoolState
    after: PoolState
    gpu_claim: GpuClaim | None = None

    @property
    def obstacle(self) -> Problem | None:
        return self.pool.obstacle or (self.after.shortage.problem if self.after.shortage else None)


@dataclass(frozen=True, slots=True)
class GroupPlan:
    group: Group
    pools: tuple[PoolPlan, ...]
    sizing: Sizing
    wanted_replicas: int
    """What the group would have with no maximum, in replicas of the variants that it would use."""
    has_choice: bool
    """Traffic has more than one place to go."""
    capacity_rps: float | None
    lead_seconds: float
    overflow_weights: Mapping[str, int]
    """The percentages that go to each peer and to the fallback."""
    excess_share: float
    """The share of traffic that nothing has room for."""
    state: GroupState

    @property
    def replicas(self) -> int:
        return sum(plan.replicas for plan in self.pools)

    @property
    def ready(self) -> int:
        return sum(plan.pool.ready for plan in self.pools)


@dataclass(frozen=True, slots=True)
class Splits:
    """The weights of each rule of the route, by pool and by peer."""

    default: Weights
    by_region: dict[str, Weights] = field(default_factory=dict)
    local: Weights = field(default_factory=dict)
    """For requests that have crossed from another cluster already."""
    primary: Weights = field(default_factory=dict)
    """For requests that ask for the primary model by a header."""
    fallback: Weights = field(default_factory=dict)

    def sends_to(self, name: str) -> bool:
        rules = (self.default, self.local, self.primary, self.fallback, *self.by_region.values())
        return any(weights.get(name) for weights in rules)


class Cause(Enum):
    PINNED = auto()
    STALLED = auto()
    NO_ENDPOINT = auto()
    SLOW_RETRIEVAL = auto()
    BREACH = auto()
    COMPARING_FAILURES = auto()
    QUEUE = auto()
    LEAVING = auto()
    NOT_RECOVERED = auto()
    PROBING_STALL = auto()
    RECOVERING = auto()
    NO_ROOM = auto()
    CAPACITY = auto()


@dataclass(frozen=True, slots=True)
class Shift:
    """Why the weights change."""

    cause: Cause
    pool: PoolPlan | None = None
    verdict: Verdict | None = None


@dataclass(frozen=True, slots=True)
class Plan:
    groups: tuple[GroupPlan, ...]
    """The primary, and then the fallback if there is one."""
    splits: Splits | None
    """None when there is no route, or nothing could take any traffic."""
    shift: Shift | None
    verdicts: tuple[Verdict, ...]
    """One for each objective, over the whole resource."""
    sla_state: SlaState
    peers: tuple[Peer, ...]
    state: State
    """For the next decision."""

    @property
    def primary(self) -> GroupPlan:
        return self.groups[0]

    @property
    def fallback(self) -> GroupPlan | None:
        return self.groups[1] if len(self.groups) > 1 else None

    @property
    def all_pools(self) -> list[PoolPlan]:
        return [pool for group in self.groups for pool in group.pools]
