"""What is true of one resource at one moment: the input of `decide`."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from itertools import groupby

from shorttail.api.conditions import Problem
from shorttail.api.status import RequestSource
from shorttail.decide.account import Account
from shorttail.decide.gpus.allotment import Allotment, Extra
from shorttail.decide.histogram import Samples
from shorttail.decide.pods import Candidate, ReadyPod, TrialPod
from shorttail.decide.policy import Policy
from shorttail.decide.tuning import Tuning
from shorttail.forecast import Forecast
from shorttail.forecast.risk import Risk

Evidence = Samples | Problem
"""The samples for one objective, or why there are none to trust."""


@dataclass(frozen=True, slots=True)
class Covered:
    """The requests that the SLA covers, in a pool that also does work of a low priority."""

    finishing: float
    work_share: float


@dataclass(frozen=True, slots=True)
class Load:
    """A pool's work over the load window. Rates are per second."""

    arriving: float | None = 0.0
    """Requests that ended in any way, plus the growth of those in flight. None if not counted."""
    latest: float = 0.0
    """The same over the last two scrapes: noisy, but quick to show a burst."""
    finishing: float = 0.0
    """Requests that ended after the engine had worked on them."""
    draining: float = 0.0
    """The part of `finishing` that is from pods which are leaving, or have left."""
    covered: Covered | None = None
    running: float = 0.0
    most_running: float = 0.0
    """At one pod."""
    waiting: float = 0.0
    held: float = 0.0
    """Waiting at a front door for the pool to start."""
    queue_growth: float = 0.0
    standing_queue: bool = False
    """Requests were waiting at every scrape."""
    mean_waiting: float = 0.0
    busy_replicas: float | None = None
    """The replicas' worth of batch slots in use. Only a queue shows how many slots there are."""
    prompt_tokens: float | None = None
    output_tokens: float | None = None
    unserved: float = 0.0
    """Requests that ended with no work done: refused, failed, or abandoned in the queue."""
    refusing: float = 0.0
    demoted: float = 0.0
    """Requests that a front door's queue put behind those that could still be on time."""
    overflowed: float = 0.0
    """Requests that it handed to another pool. They count as refused, and not as arriving."""
    leaving: float = 0.0
    """Clients that left, at any point."""
    queue_limit: float | None = None
    """The most requests that waited at a pod, if it refused some."""
    hides_leavers: bool = False
    """No counter shows the clients that leave, so under a queue `arriving` is a lower bound."""

    @property
    def most_arriving(self) -> float:
        """The higher of the two arrival rates, so that a burst counts at once."""
        return max(self.arriving or 0, self.latest)

    @property
    def crowded(self) -> bool:
        """Some request has to wait now, or was lately turned away."""
        return bool(self.waiting or self.refusing)


@dataclass(frozen=True, slots=True)
class Start:
    """One pod's cold start."""

    ready_at: float
    seconds: float
    witnessed: bool = True
    """The operator saw the pod load. Otherwise it may only have recovered from a failed probe."""


@dataclass(frozen=True, slots=True)
class Pool:
    """One workload, its Service and its share of traffic."""

    name: str
    region: str | None = None
    priority: int = 0
    """Pools with a lower number are filled first."""
    min_replicas: int = 0
    max_replicas: int = Tuning.UNLIMITED_REPLICAS
    variant: str | None = None
    """Pools of one variant have the same capacity and cold start."""
    variant_priority: int = 0
    capacity_rps: float | None = None
    """What the spec says that one replica of its variant can serve."""
    region_max_replicas: int = Tuning.UNLIMITED_REPLICAS
    """For all of its region's pools together."""
    entry: str | None = None
    """With no route, pools with the same entry share their traffic: it goes where replicas are."""
    managed: bool = True
    """False for a workload that a team already ran."""
    workload: str | None = None
    """The team's own workload, as KIND/NAME. None for a managed pool."""
    has_ordinals: bool = False
    """Its pods are numbered, so a scale-down takes the last, and not one that is starting."""
    fallback: bool = False
    pinned: bool = False
    contested: bool = False
    """Something else scales it, so Shorttail does not."""
    in_spec: bool = True
    has_index: bool = True
    """The region has a usable copy of the vector index, or may read one remotely."""
    remote: float | None = None
    """The round trip to the index, unless the region has a usable copy."""

    replicas: int = 0
    """Ordered, whether or not they are ready."""
    ready: int = 0
    scheduled: int = 0
    unschedulable: int = 0
    """Ordered replicas that the scheduler has refused."""
    no_spare_gpu: bool = False
    """The scheduler has refused the replica that was added to replace a bad pod."""
    loading_since: float | None = None
    """Since when the slowest scheduled pod has not been ready."""
    obstacle: Problem | None = None
    """Why some ordered replicas are not going to be ready."""
    starts: tuple[Start, ...] = ()
    pod_kind: str | None = None
    """A digest of what its pods run, and on which hardware."""
    rolling_out: bool = False
    trial: TrialPod | None = None
    allotment: Allotment | None = None
    """Set if it takes its GPUs from a GPUBudget."""

    blind: Problem | None = None
    """Set when metrics are missing, stale or partial. The load is then only a lower bound."""
    load: Load = Load()
    evidence: tuple[Evidence, ...] = ()
    """One entry for each objective."""
    account: Account | None = None
    """What became of the requests in the SLA window. None if nothing counts requests."""
    pods: tuple[ReadyPod, ...] = ()
    stalled: tuple[str, ...] = ()
    resting: tuple[str, ...] = ()
    """Ready pods that are not known to have made progress in the load window."""
    retrieval: Evidence | None = None
    """How long the region's searches of the vector index took."""
    unseen_network: float = 0.0
    """Seconds that `retrieval` leaves out: the round trip, if the index times the searches."""

    @property
    def label(self) -> str:
        if self.fallback and self.region:
            return f"fallback {self.region}"
        if self.variant:
            return f"{self.region}/{self.variant}" if self.region and self.managed else self.variant
        return self.region or self.name

    @property
    def rank(self) -> tuple[int, int]:
        """A region's priority comes before a variant's."""
        return self.priority, self.variant_priority

    def may_add(self, extra: Extra, has_it: bool) -> bool:
        if self.allotment is None:
            return True
        if (answer := self.allotment.answer) is None:
            return has_it
        return extra in answer.granted_extras or (has_it and not self.is_refused(extra))

    def is_refused(self, extra: Extra) -> bool:
        answer = self.allotment and self.allotment.answer
        return bool(answer and extra in answer.refused_extras)

    @property
    def requests(self) -> float | None:
        return self.account.ended if self.account else None

    @property
    def serving(self) -> int:
        """Ready replicas that have not stalled."""
        return max(0, self.ready - len(self.stalled))


@dataclass(frozen=True, slots=True)
class Peer:
    """A region that another cluster's operator runs."""

    region: str
    priority: int = 0
    max_share: float = 1.0
    round_trip: float = 0.0
    spare: float | None = None
    """Requests a second that it can take or, if negative, wants taken back. None if stale."""
    problem: Problem | None = None
    """Why it can take nothing at all."""
    reachable: bool = True


class Role(StrEnum):
    PRIMARY = "primary"
    FALLBACK = "fallback"


@dataclass(frozen=True, slots=True)
class Group:
    """The pools that serve one model."""

    policy: Policy
    pools: tuple[Pool, ...]
    role: Role = Role.PRIMARY
    forecast: Forecast | None = None
    risk: Risk | None = None
    """Only for a member of a GPUBudget."""
    history_pending: bool = False
    """The forecast is still being rebuilt, and may be about to ask for what is running."""
    withheld: Problem | None = None
    """Why this fallback must get no traffic."""

    @property
    def arriving(self) -> float:
        return sum(pool.load.arriving or 0 for pool in self.pools)

    @property
    def latest(self) -> float:
        return sum(pool.load.latest for pool in self.pools)

    @property
    def blind(self) -> Problem | None:
        return next((pool.blind for pool in self.pools if pool.blind), None)

    @property
    def shares_entry(self) -> bool:
        entries = {pool.entry for pool in self.pools}
        return (
            len(self.pools) > len(entries) == 1 and None not in entries and not self.policy.routed
        )

    @property
    def undercounts(self) -> bool:
        """Demand may be higher than it reads. A stalled engine's counters stand still too."""
        return any(
            pool.blind or pool.stalled or (pool.load.standing_queue and pool.load.hides_leavers)
            for pool in self.pools
        )


@dataclass(frozen=True, slots=True)
class Snapshot:
    groups: tuple[Group, ...]
    """The primary, and then the fallback if there is one."""
    evidence: tuple[Evidence, ...]
    """One entry for each objective, over the whole resource."""
    peers: tuple[Peer, ...] = ()
    candidate: Candidate | None = None
    blocked: bool = False
    """The spec cannot be carried out, so nothing will be written."""

    @property
    def primary(self) -> Group:
        return self.groups[0]

    @property
    def fallback(self) -> Group | None:
        return self.groups[1] if len(self.groups) > 1 else None

    @property
    def all_pools(self) -> list[Pool]:
        return [pool for group in self.groups for pool in group.pools]


@dataclass(frozen=True, slots=True)
class QueueFigures:
    """Of one pool's queue. Counts are over the SLA window."""

    waiting: float
    demoted: float
    overflowed: float
    longest_wait_seconds: float
    concurrency: float
    addressed_pods: float | None


@dataclass(frozen=True, slots=True)
class Background:
    """Figures that status reports and no decision uses."""

    scraped: int = 0
    vantages: tuple[str | None, ...] = ()
    """Where each objective is measured."""
    stages: tuple[Evidence, ...] = ()
    first_token: Evidence = Samples()
    past: tuple[Samples, ...] = ()
    """Each objective's samples over the compliance period."""
    past_end_to_end: Samples = Samples()
    past_seconds: float | None = None
    """How much of the compliance period Prometheus has data for."""
    queues: tuple[QueueFigures, ...] = ()
    """One for each of the primary's pools, if there is a queue."""
    source: RequestSource | None = None
    """The least complete source of any pool's account."""
    usual_prompt_tokens: float | None = None
    usual_output_tokens: float | None = None
    usual_cached_share: float | None = None


def eligible(pools: Sequence[Pool]) -> list[Pool]:
    """The pools that may run: in the spec, and with their index. If none may, what runs stays."""
    qualified = [pool for pool in pools if pool.in_spec and pool.has_index]
    return qualified or [
        pool
        if pool.in_spec
        else replace(pool, min_replicas=pool.replicas, max_replicas=pool.replicas)
        for pool in pools
        if pool.replicas
    ]


def tiers(pools: Sequence[Pool]) -> Iterator[list[Pool]]:
    """A tier is the pools of one rank. The preferred tier comes first."""
    ranked = sorted(pools, key=lambda pool: pool.rank)
    return (list(tier) for _, tier in groupby(ranked, key=lambda pool: pool.rank))


def preferred(pools: Sequence[Pool]) -> list[Pool]:
    return next(tiers(eligible(pools)), [])
