"""What should be done, with the reasons: the output of `decide`."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from shorttail.api.conditions import Problem, Reason, State
from shorttail.decide.health import Health
from shorttail.decide.memory import Level, Memory, PoolMemory
from shorttail.decide.sizing import Sizing
from shorttail.decide.snapshot import Peer, Pool
from shorttail.decide.splits import Splits
from shorttail.decide.verdict import Verdict
from shorttail.forecast import Forecast


@dataclass(frozen=True, slots=True)
class PoolPlan:
    pool: Pool
    health: Health
    eligible: bool
    replicas: int
    target: int
    """What `replicas` will be once a surplus is released, or the maximum leaves room."""
    next_release: Level | None
    reason: Reason
    weight: int | None
    """Percent of traffic. None when there is no route, or no pool could take any."""
    usual_weight: int
    spare: float | None
    """Requests a second that it offers to other clusters."""
    before: PoolMemory
    after: PoolMemory

    @property
    def obstacle(self) -> Problem | None:
        return self.pool.obstacle or (self.after.shortage.problem if self.after.shortage else None)


@dataclass(frozen=True, slots=True)
class Plan:
    pools: tuple[PoolPlan, ...]
    splits: Splits | None
    """None when there is no route, or nothing could take any traffic."""
    verdicts: tuple[Verdict, ...]
    state: State
    capacity: float | None
    forecast: Forecast | None
    history_pending: bool
    sizing: Sizing
    lead_seconds: float
    memory: Memory
    overflow: float = 0.0
    """The share of traffic that nothing has room for."""
    outlets_before: Mapping[str, int] = field(default_factory=dict)
    peers: tuple[Peer, ...] = ()
    fallback: "Plan | None" = None
    withheld: Problem | None = None

    @property
    def all_pools(self) -> tuple[PoolPlan, ...]:
        return self.pools + (self.fallback.pools if self.fallback else ())

    @property
    def replicas(self) -> int:
        return sum(plan.replicas for plan in self.pools)

    @property
    def ready(self) -> int:
        return sum(plan.pool.ready for plan in self.pools)
