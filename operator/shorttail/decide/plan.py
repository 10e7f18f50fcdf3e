"""What should be done, with the reasons: the output of `decide`."""

from dataclasses import dataclass

from shorttail.api.conditions import Reason, State
from shorttail.decide.callers import Splits
from shorttail.decide.health import Health
from shorttail.decide.memory import Level, Memory, PoolMemory
from shorttail.decide.sizing import Sizing
from shorttail.decide.snapshot import Outlook, Pool
from shorttail.decide.verdict import Verdict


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
    before: PoolMemory
    after: PoolMemory


@dataclass(frozen=True, slots=True)
class Plan:
    pools: tuple[PoolPlan, ...]
    splits: Splits | None
    """None when there is no route, or nothing could take any traffic."""
    verdicts: tuple[Verdict, ...]
    state: State
    capacity: float | None
    outlook: Outlook | None
    history_pending: bool
    sizing: Sizing
    lead_seconds: float
    memory: Memory

    @property
    def replicas(self) -> int:
        return sum(plan.replicas for plan in self.pools)

    @property
    def ready(self) -> int:
        return sum(plan.pool.ready for plan in self.pools)
