"""A pool's load, from its account and its gauges over the load window."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from shorttail.decide.account import Account
from shorttail.decide.inputs import Covered, Load
from shorttail.observe.metrics.counters import Counters


@dataclass(frozen=True, slots=True)
class PodLoad:
    """Rates are for each second. Gauges are the scheduler's, and zero for a pod that is gone."""

    counters: Counters = Counters()
    latest: float | None = None
    """Arrivals over the last two scrapes. None if Prometheus has not stored both yet."""
    waiting_growth: float = 0.0
    prompt_tokens: float = 0.0
    output_tokens: float = 0.0
    running: float = 0.0
    most_running: float = 0.0
    waiting: float = 0.0
    least_waiting: float = 0.0
    mean_waiting: float = 0.0
    most_waiting: float = 0.0
    leaving: bool = False
    lag_factor: float = 1.0
    """Makes up for the end of the window, if samples reach Prometheus late."""


@dataclass(frozen=True, slots=True)
class DoorLoad:
    account: Account
    arriving: float
    latest: float | None
    held: float
    sole_source: bool = False
    """The engines' arrivals are no demand: some have a low priority, or come from a long queue."""


@dataclass(frozen=True, slots=True)
class QueueLoad:
    """The queue at a pool's front doors. Rates are for each second."""

    waiting: float
    least_waiting: float
    mean_waiting: float
    growth: float
    demoted: float
    overflowed: float
    concurrency: float
    served: float
    """Requests that the SLA covers."""
    low_priority_share: float


@dataclass(frozen=True, slots=True)
class Sight:
    """What the engine's metrics can show."""

    requests: bool = True
    leavers: bool = True
    refusals: bool = True
    tokens_as_made: bool = True


def of_pool(pods: Sequence[PodLoad], door: DoorLoad | None, sight: Sight) -> Load:
    accounts = [pod.counters.account().scaled(pod.lag_factor) for pod in pods]
    account = Account.total(accounts)
    # One request can be several to the scheduler, whose gauges are turned into requests here.
    each = [pod.counters.sequences_per_request for pod in pods]

    def in_requests(values: Sequence[float]) -> float:
        return sum(value / sequences for value, sequences in zip(values, each, strict=True))

    growths = [(p.counters.running_growth + p.waiting_growth) * p.lag_factor for p in pods]
    arrivals = [a.ended + g / k for a, g, k in zip(accounts, growths, each, strict=True)]
    arriving = sum(arrivals)
    latest = sum(a if p.latest is None else p.latest for p, a in zip(pods, arrivals, strict=True))
    finishing, unserved, refusing = account.served, account.unserved, account.refused
    if door:
        arriving, latest = (0, 0) if door.sole_source and sight.requests else (arriving, latest)
        latest = max(latest, door.arriving if door.latest is None else door.latest)
        unserved = max(unserved, door.account.unserved)
        refusing = refusing if sight.refusals else door.account.refused
        finishing = finishing if sight.requests else max(0, door.arriving - arriving - unserved)
        # The engines see more only of hedges, and of requests that go round the door.
        arriving = max(arriving, door.arriving)

    # Tokens that are counted as they are made belong partly to requests that have yet to end.
    started = finishing
    if sight.tokens_as_made:
        started = in_requests([(p.counters.first_tokens or 0) * p.lag_factor for p in pods])
    started = started or finishing
    refusers = [a.refused or (refusing and not sight.refusals) for a in accounts]
    limited = [(p, k) for p, k, r in zip(pods, each, refusers, strict=True) if r and p.most_running]
    return Load(
        arriving=max(0.0, arriving) if sight.requests or door else None,
        latest=max(0.0, latest),
        finishing=finishing,
        draining=sum(a.served for a, pod in zip(accounts, pods, strict=True) if pod.leaving),
        running=in_requests([pod.running for pod in pods]),
        most_running=max((p.most_running / k for p, k in zip(pods, each, strict=True)), default=0),
        waiting=in_requests([pod.waiting for pod in pods]),
        held=door.held if door else 0,
        queue_growth=in_requests([pod.waiting_growth for pod in pods]),
        standing_queue=any(pod.least_waiting > 0 for pod in pods),
        mean_waiting=in_requests([pod.mean_waiting for pod in pods]),
        busy_replicas=_busy_replicas(pods, [pod for pod, _ in limited]),
        prompt_tokens=mean(sum(p.prompt_tokens * p.lag_factor for p in pods), started),
        output_tokens=mean(
            sum(p.output_tokens * p.lag_factor for p in pods), (started + finishing) / 2
        ),
        unserved=unserved,
        refusing=refusing,
        leaving=max(account.left, door.account.left if door else 0),
        queue_limit=max((pod.most_waiting / k for pod, k in limited), default=None),
        hides_leavers=not (door or sight.leavers or any(pod.counters.responses for pod in pods)),
    )


def with_queue(load: Load, queue: QueueLoad) -> Load:
    """What waits at the front door would otherwise have waited in an engine, or been refused."""
    slots = min(queue.concurrency, load.most_running)
    was_full = slots and (queue.mean_waiting or queue.demoted or queue.overflowed)
    return replace(
        load,
        waiting=load.waiting + queue.waiting,
        queue_growth=load.queue_growth + queue.growth,
        standing_queue=load.standing_queue or queue.least_waiting > 0,
        mean_waiting=load.mean_waiting + queue.mean_waiting,
        busy_replicas=load.running / slots if was_full else load.busy_replicas,
        refusing=load.refusing + queue.overflowed,
        covered=Covered(queue.served, 1 - queue.low_priority_share)
        if queue.low_priority_share
        else None,
        demoted=queue.demoted,
        overflowed=queue.overflowed,
    )


def _busy_replicas(pods: Sequence[PodLoad], refusing: Sequence[PodLoad]) -> float | None:
    """A pod that made several requests wait, or refused some, ran as many as it can."""
    queued = [pod for pod in pods if pod.most_waiting >= 2 or pod.least_waiting] or refusing
    if not queued:
        return None
    slots = mean(sum(pod.most_running for pod in queued), len(queued)) or math.inf
    return sum(1 if pod.least_waiting else min(1, pod.running / slots) for pod in pods) or None


def mean(total: float, count: float) -> float | None:
    return total / count if total and count else None
