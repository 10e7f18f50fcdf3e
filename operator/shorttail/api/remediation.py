"""`spec.remediation`, and the parts of status that are about single pods and revisions."""

from enum import StrEnum
from typing import Literal

from shorttail.api.fields import Amount, Count, Model, Requests, Timestamp


class Remediation(Model):
    """What is done about a bad pod or a bad revision. By default both are only reported."""

    pods: Literal["Report", "Replace"] = "Report"
    """Replace evicts a pod that is slow, failing or stalled compared with the others in its pool.
    It needs the Helm value rbac.evictPods."""
    rollouts: Literal["Report", "RollBack"] = "Report"
    """RollBack tries an edit of the model's pods on one pod first, and keeps the last good
    revision if that pod does worse."""


class PodFault(StrEnum):
    SLOW = "Slow"
    FAILING = "Failing"
    STALLED = "Stalled"


class PodStatus(Model):
    """One ready pod, over the SLA window. Its figures are renewed whenever status is written."""

    name: str
    """The pod."""
    node: str | None = None
    """Its node."""
    fault: PodFault | None = None
    """What is wrong with it compared with the other pods, if anything."""
    trial: bool | None = None
    """Whether it runs a revision that is being tried."""
    requests: int | None = None
    """The requests that it ended. Left out while the pod has no metrics."""
    observed: str | None = None
    """Its latency for the first objective, as its own engine measures it."""
    failed: int | None = None
    """The requests that ended in an error."""
    running: int | None = None
    """The mean number of requests in its batch."""
    waiting: int | None = None
    """The requests in its queue."""
    kv_cache_percent: int | None = None
    """The most of its KV cache that was in use."""


class BadPodStatus(Model):
    """A pod that does worse than the others in its pool."""

    name: str
    """The pod."""
    fault: PodFault
    """What is wrong with it."""
    since: Timestamp
    """When it was first named."""


class ReplacementStatus(Model):
    """The replacement of a bad pod."""

    pod: str
    """The bad pod."""
    node: str | None = None
    """Its node."""
    since: Timestamp
    """When the replacement began."""
    surge: bool = False
    """Whether a replica was added to take the pod's place."""
    surge_refused: bool = False
    """Whether that replica found no node, and was withdrawn."""
    evicted: bool = False
    """Whether its eviction was asked for."""
    until: Timestamp | None = None
    """When the pod left or recovered. Left out while the replacement is under way."""


class PoolRevisionStatus(Model):
    """The revision that a pool's newest ready pod runs."""

    name: str
    """The pod's pod-template-hash label."""
    changed_at: Timestamp | None = None
    """When the pool was last seen changing to it. Left out once that can explain no breach."""
    requests_per_second_before: Amount | None = None
    """The pool's traffic when that change began."""
    blamed: bool | None = None
    """Whether the pool's present breach began with it."""


class TrialPhase(StrEnum):
    TRYING = "Trying"
    PROMOTED = "Promoted"
    ROLLED_BACK = "RolledBack"


class TrialEnding(StrEnum):
    """What ended a trial."""

    NO_WORSE = "NoWorse"
    FORCED = "Forced"
    NOTHING_SERVES = "NothingServes"
    WORSE = "Worse"
    STALLED = "Stalled"
    NO_START = "NoStart"
    NO_METRICS = "NoMetrics"

    @property
    def phase(self) -> TrialPhase:
        promotes = self in (TrialEnding.NO_WORSE, TrialEnding.FORCED, TrialEnding.NOTHING_SERVES)
        return TrialPhase.PROMOTED if promotes else TrialPhase.ROLLED_BACK


class TallyStatus(Model):
    requests: Requests
    """The requests that were counted."""
    missed: Requests
    """Those that provably missed the objective."""


class ComparisonStatus(Model):
    name: str
    """The objective."""
    trial: TallyStatus
    """The counts at the trial pod."""
    last_good: TallyStatus
    """The counts at the other pods of its pool, over the same time."""


class RolloutStatus(Model):
    """The trial of the latest revision, with remediation.rollouts: RollBack."""

    revision: str
    """The revision. The annotation shorttail.dev/promote takes this name."""
    generation: int
    """The generation of the spec that it was tried with."""
    phase: TrialPhase
    """How far it has got."""
    message: str | None = None
    """Why, in a sentence."""
    ending: TrialEnding | None = None
    """What ended the trial, in one word."""
    detail: str | None = None
    """What Kubernetes said, if the trial pod did not start."""
    pool: str | None = None
    """The pool that has the trial pod."""
    borrows_replica: bool | None = None
    """Whether the pool has given up a replica to make room for the trial pod."""
    since: Timestamp
    """When the trial began."""
    failing_since: Timestamp | None = None
    """Since when the trial pod has been unable to start, or to stay ready."""
    windows: Count = 0
    """How many SLA windows have been counted."""
    counted_until: Timestamp | None = None
    """When the last of them ended."""
    figures: list[ComparisonStatus] = []
    """The counts for each enforced objective, and for errors."""
