"""Everything that a status is made from."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime

from shorttail.api.aideployment import AIDeploymentSpec
from shorttail.api.conditions import Problem
from shorttail.api.overrides import Overrides
from shorttail.api.status import StartStatus
from shorttail.decide.inputs import Background
from shorttail.decide.plan import Plan
from shorttail.decide.policy import Policy


@dataclass(frozen=True, slots=True)
class Outcome:
    """What came of acting on a plan."""

    scaled: frozenset[str] = frozenset()
    rerouted: bool = False
    complete: bool = True
    """No write failed."""
    route_stuck: bool = False
    """The route's write failed, or keeps being undone."""
    failure: Problem | None = None
    """A refusal, or a passing failure that has come twice in a row."""
    contest: Problem | None = None
    """Writes that keep being undone."""
    evictions: Mapping[str, str | None] = field(default_factory=dict)
    """The pods whose eviction was asked for, each with the API server's refusal if any."""


@dataclass(frozen=True, slots=True)
class RouteVerdict:
    answered: bool
    refusal: str | None = None
    coarse: bool = False
    """In a team's own rule, the pools have too little weight between them to share it finely."""
    has_timeouts: bool = False


@dataclass(frozen=True, slots=True)
class Situation:
    spec: AIDeploymentSpec
    plan: Plan
    background: Background
    now: float
    generation: int = 1
    outcome: Outcome = Outcome()
    blocker: Problem | None = None
    """Why nothing may be written until the spec or the cluster is mended."""
    missing: Problem | None = None
    references: tuple[str, ...] = ()
    door_problem: Problem | None = None
    conflict: Problem | None = None
    index_problem: Problem | None = None
    index_trouble: str | None = None
    """What the index's own status complains of."""
    overrides: Overrides = Overrides()
    route: RouteVerdict | None = None
    warnings: tuple[str, ...] = ()
    scrape_interval: str = "15s"
    starts: Mapping[str, StartStatus] = field(default_factory=dict)
    """The latest cold start of each pool."""
    gpus: Mapping[str, tuple[int, int]] = field(default_factory=dict)
    """For each pool: the GPUs that its pods hold on nodes, and those of one replica."""
    last_good: str | None = None
    """The revision that the pools keep, while they are kept from the spec's."""
    matchers: dict[str, str] = field(default_factory=dict)

    @property
    def policy(self) -> Policy:
        return self.plan.primary.group.policy

    @property
    def observing(self) -> bool:
        return not self.policy.acting

    @property
    def has_choice(self) -> bool:
        """Whether traffic has more than one place to go."""
        return self.policy.routed and self.plan.primary.has_choice

    @property
    def blind(self) -> Problem | None:
        return next((plan.pool.blind for plan in self.plan.all_pools if plan.pool.blind), None)

    def clock(self, moment: float) -> str:
        """A moment in the resource's time zone. Never "in 5m", which would be out of date."""
        local = datetime.fromtimestamp(moment, self.policy.schedule.zone)
        day = "%a" if moment - self.now < 6 * 86400 else "%Y-%m-%d"
        return f"{local:{day} %H:%M:%S}".removesuffix(":00") + f" {local:%Z}"
