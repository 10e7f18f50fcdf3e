"""What is true of one resource at one moment: the input of `decide`."""

from dataclasses import dataclass

from shorttail.api.conditions import Problem
from shorttail.api.status import RequestSource
from shorttail.decide.account import Account
from shorttail.decide.histogram import Samples
from shorttail.forecast import Forecast

Evidence = Samples | Problem
"""The samples for one goal, or why there are none to trust."""

_REFUSING_SHARE = 0.05


@dataclass(frozen=True, slots=True)
class Load:
    """A pool's work over the load window. Rates are per second."""

    arriving: float | None = 0.0
    """Requests that ended in any way, plus the growth of those in flight. None if not counted."""
    latest: float = 0.0
    """The same over the last two scrapes: noisy, but quick to show a burst."""
    finishing: float = 0.0
    """Requests that ended after the engine had worked on them."""
    running: float = 0.0
    waiting: float = 0.0
    held: float = 0.0
    """Waiting at a front door for the pool to start."""
    queue_growth: float = 0.0
    standing_queue: bool = False
    """Requests were waiting at every scrape."""
    mean_waiting: float = 0.0
    batch_limit: float | None = None
    """The most requests that a pod ran, if several had to wait at some point."""
    prompt_tokens: float | None = None
    output_tokens: float | None = None
    unserved: float = 0.0
    """Requests that ended with no work done: refused, failed, or abandoned in the queue."""
    refusing: float = 0.0
    leaving: float = 0.0
    """Clients that left, at any point."""
    queue_limit: float | None = None
    """The most requests that waited at a pod, if it refused some."""
    hides_leavers: bool = False
    """No counter shows the clients that leave, so under a queue `arriving` is a lower bound."""

    @property
    def full(self) -> bool:
        """More work was on offer than the engines took, all through the window."""
        arriving = self.arriving or 0
        steady = abs(self.latest - arriving) <= arriving / 2
        return self.standing_queue or (steady and self.refusing > _REFUSING_SHARE * arriving)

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
    """If not, the pod may have been ready before, and have only failed a probe since."""


@dataclass(frozen=True, slots=True)
class Pool:
    """One Deployment, its Service and its share of traffic."""

    name: str
    region: str | None = None
    priority: int = 0
    min_replicas: int = 0
    max_replicas: int = 1000
    managed: bool = True
    """False for a Deployment that a team already ran."""
    fallback: bool = False
    pinned: bool = False
    in_spec: bool = True
    has_index: bool = True
    """Beside it, or near enough to read it remotely."""
    remote: float | None = None
    """The round trip to the index, unless the region has a usable copy."""

    replicas: int = 0
    """Ordered, whether or not they are ready."""
    ready: int = 0
    scheduled: int = 0
    unschedulable: int = 0
    """Ordered replicas that the scheduler has refused."""
    loading_since: float | None = None
    """Since when the slowest scheduled pod has not been ready."""
    obstacle: Problem | None = None
    """Why some ordered replicas are not going to be ready."""
    starts: tuple[Start, ...] = ()

    blind: Problem | None = None
    """Set when metrics are missing, stale or partial. The load is then only a lower bound."""
    load: Load = Load()
    evidence: tuple[Evidence, ...] = ()
    """One entry for each goal."""
    account: Account | None = None
    """For the SLA window. None if nothing counts requests."""
    stalled: tuple[str, ...] = ()
    resting: tuple[str, ...] = ()
    """Ready pods that are not known to have made progress in the load window."""
    retrieval: Evidence | None = None
    """The region's searches."""
    unseen_network: float = 0.0
    """What they take beyond that: timed at the index, a remote search omits its round trip."""

    @property
    def label(self) -> str:
        if self.fallback and self.region:
            return f"fallback {self.region}"
        return self.region or self.name

    @property
    def requests(self) -> float | None:
        return self.account.ended if self.account else None

    @property
    def serving(self) -> int:
        return max(0, self.ready - len(self.stalled))


@dataclass(frozen=True, slots=True)
class Peer:
    """A region that another cluster's operator runs."""

    region: str
    priority: int = 0
    max_share: float = 1.0
    round_trip: float = 0.0
    spare: float | None = None
    """Requests a second that it can take, or wants taken back. None if its figures are stale."""
    problem: Problem | None = None
    """Why it can take nothing at all."""
    reachable: bool = True


@dataclass(frozen=True, slots=True)
class Snapshot:
    pools: tuple[Pool, ...]
    evidence: tuple[Evidence, ...]
    """One entry for each goal, over the whole resource."""
    forecast: Forecast | None = None
    history_pending: bool = False
    """The forecast is still being rebuilt, and may be about to ask for what is running."""
    fallback: "Snapshot | None" = None
    withheld: Problem | None = None
    """Why this fallback must get no traffic."""
    peers: tuple[Peer, ...] = ()

    @property
    def all_pools(self) -> tuple[Pool, ...]:
        return self.pools + (self.fallback.pools if self.fallback else ())

    @property
    def arriving(self) -> float:
        return sum(pool.load.arriving or 0 for pool in self.pools)

    @property
    def blind(self) -> Problem | None:
        return next((pool.blind for pool in self.pools if pool.blind), None)

    @property
    def undercounts(self) -> bool:
        """Demand may be higher than it reads. A stalled engine's counters stand still too."""
        return any(
            pool.blind or pool.stalled or (pool.load.standing_queue and pool.load.hides_leavers)
            for pool in self.pools
        )


@dataclass(frozen=True, slots=True)
class Background:
    """Figures that status reports and no decision uses."""

    scraped: int = 0
    vantages: tuple[str | None, ...] = ()
    """Where each goal is measured."""
    stages: tuple[Evidence, ...] = ()
    first_token: Evidence = Samples()
    past: tuple[Samples, ...] = ()
    """Each goal's samples over the compliance period."""
    past_end_to_end: Samples = Samples()
    past_seconds: float | None = None
    """How much of the compliance period Prometheus has data for."""
    source: RequestSource | None = None
    """The least complete source of any pool's account."""
    usual_prompt_tokens: float | None = None
    usual_output_tokens: float | None = None
