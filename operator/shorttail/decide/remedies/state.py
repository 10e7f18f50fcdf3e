"""The replacements and the trial that are under way. They are part of `State`."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum, auto

from shorttail.api.remediation import TrialEnding, TrialPhase
from shorttail.decide.assess.tally import Tally


@dataclass(frozen=True, slots=True)
class Replacement:
    pod: str
    node: str | None
    since: float
    surge: bool = False
    """A replica has been added to take the pod's place."""
    surge_refused: bool = False
    """That replica found no node, and was withdrawn."""
    evicted: bool = False
    """Its eviction has been asked for. A disruption budget may still refuse that."""
    until: float | None = None
    """When the pod left or recovered."""


class Hold(Enum):
    """Why a bad pod is not being evicted now."""

    NOT_ASKED = auto()
    NO_RIGHT = auto()
    NOT_ACTING = auto()
    BLIND = auto()
    WIDESPREAD = auto()
    ROLLING_OUT = auto()
    BAD_NODE = auto()
    ONLY_HTTP_ERRORS = auto()
    TOO_MANY = auto()
    OTHERS_STARTING = auto()
    AWAITING_GPU = auto()
    AWAITING_SURGE = auto()
    NO_ROOM = auto()
    CONFIRMING = auto()


@dataclass(frozen=True, slots=True)
class PoolRemedy:
    current: Replacement | None = None
    past: tuple[Replacement, ...] = ()
    """Those that still bear on the next, oldest first."""
    pod: str | None = None
    """The bad pod that is being replaced, or is first in line."""
    hold: Hold | None = None
    """If there is such a pod and no hold, it is to be evicted now."""

    @property
    def evict(self) -> str | None:
        return None if self.hold else self.pod


@dataclass(frozen=True, slots=True)
class Trial:
    revision: str
    generation: int
    since: float
    pool: str | None = None
    borrows_replica: bool = False
    awaits_gpu: bool = False
    """Its GPUBudget has not granted its pod, so there is none."""
    failing_since: float | None = None
    windows: int = 0
    counted_until: float = 0.0
    figures: tuple[tuple[Tally, Tally], ...] = ()
    """For each of `tally.guarded`: the trial pod's, and the other pods'."""
    ending: TrialEnding | None = None
    detail: str | None = None
    """What Kubernetes said of a pod that did not start."""

    @property
    def phase(self) -> TrialPhase:
        return self.ending.phase if self.ending else TrialPhase.TRYING


@dataclass(frozen=True, slots=True)
class Remedies:
    pools: Mapping[str, PoolRemedy] = field(default_factory=dict)
    trial: Trial | None = None

    def of(self, pool: str) -> PoolRemedy:
        return self.pools.get(pool) or PoolRemedy()

    @property
    def running_trial(self) -> Trial | None:
        return self.trial if self.trial and not self.trial.ending else None

    def extra_replicas(self, pool: str) -> int:
        """What is added to the pool's size: one for a surge, less one that a trial borrows."""
        current, trial = self.of(pool).current, self.running_trial
        borrowed = bool(trial and trial.pool == pool and trial.borrows_replica)
        return bool(current and current.surge) - borrowed
