"""What is true of single pods: the part of the input by which they are compared."""

from dataclasses import dataclass

from shorttail.api.conditions import Problem, Reason
from shorttail.decide.account import Account
from shorttail.decide.histogram import Samples


@dataclass(frozen=True, slots=True)
class Work:
    """What a pod's engine did in the SLA window. None means that the engine does not say."""

    prompt_tokens: float = 0.0
    cached_tokens: float | None = None
    """The prompt tokens that were found in the prefix cache."""
    output_tokens: float = 0.0
    first_token_seconds: float | None = None
    """This and the next three are means."""
    queue_seconds: float | None = None
    prefill_seconds: float | None = None
    token_seconds: float | None = None
    running: float = 0.0
    waiting: float = 0.0
    """These two are means over the load window."""
    kv_cache_share: float | None = None
    """The largest share of the KV cache that was in use."""
    preemptions: float = 0.0

    @property
    def uncached_tokens(self) -> float:
        return max(0, self.prompt_tokens - (self.cached_tokens or 0))


@dataclass(frozen=True, slots=True)
class ReadyPod:
    name: str
    node: str | None = None
    revision: str = ""
    """Pods with the same revision were made from the same template."""
    created_at: float = 0.0
    ready_at: float = 0.0
    trial: bool = False
    account: Account | None = None
    """What became of its requests in the SLA window. None while it has no metrics."""
    engine_errors: float = 0.0
    """The errors that the engine's core reported. Other 5xx come from its HTTP server."""
    samples: tuple[Samples | None, ...] = ()
    """For each objective, as its own engine measures it."""
    work: Work = Work()


@dataclass(frozen=True, slots=True)
class TrialPod:
    """The pod that tries a revision, from when its Deployment exists."""

    revision: str | None
    """None if no pod could be created."""
    restarts: int = 0
    obstacle: Problem | None = None
    was_ready: bool = False
    """It has been ready, and is not now."""

    @property
    def is_failing(self) -> bool:
        """A pod that waits for a node, or has lost it, says nothing about its revision."""
        return self.obstacle.reason is Reason.POD_FAILING if self.obstacle else self.was_ready


@dataclass(frozen=True, slots=True)
class Candidate:
    """A revision that the spec asks for, and that is being kept from the pools."""

    revision: str
    generation: int
    forced: bool = False
    """A person has promoted it."""
