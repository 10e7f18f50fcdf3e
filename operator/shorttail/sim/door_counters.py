"""What all the front doors of a pool export about it, added up."""

import math
from bisect import bisect_left
from collections import Counter
from collections.abc import Collection, Iterable
from typing import NamedTuple

from shorttail.api.frontdoor import Ending, priority_label
from shorttail.dispatch.dispatcher import Dispatcher
from shorttail.sim.engines import END_TO_END_EDGES, FIRST_TOKEN_EDGES


class Buckets:
    def __init__(self, edges: Iterable[float]) -> None:
        self.edges = tuple(sorted({*edges, math.inf}))
        self.counts = [0] * len(self.edges)

    def observe(self, seconds: float) -> None:
        self.counts[bisect_left(self.edges, seconds)] += 1


class DoorScrape(NamedTuple):
    at: float
    arrivals: int
    endings: Counter[Ending]
    demoted: int
    slot_seconds: dict[str, float]
    histograms: dict[str, tuple[tuple[float, ...], tuple[int, ...]]]
    """The edges and the counts of each."""
    waiting: int
    held: int
    longest_wait: float
    concurrency: float
    pods: int

    @property
    def demand(self) -> int:
        return self.arrivals - self.endings[Ending.OVERFLOWED]


class DoorCounters:
    def __init__(self, targets: Collection[float]) -> None:
        self.arrivals = self.demoted = 0
        self.endings: Counter[Ending] = Counter()
        self.slot_seconds = {priority_label(priority): 0.0 for priority in (0, 1)}
        self.first_token = Buckets((*FIRST_TOKEN_EDGES, *targets))
        self.end_to_end = Buckets((*END_TO_END_EDGES, *targets))
        self.left = Buckets(targets)

    def scrape(self, queues: Collection[Dispatcher], now: float) -> DoorScrape:
        named = {"first_token": self.first_token, "end_to_end": self.end_to_end, "left": self.left}
        return DoorScrape(
            now,
            self.arrivals,
            self.endings.copy(),
            self.demoted,
            self.slot_seconds.copy(),
            {name: (each.edges, tuple(each.counts)) for name, each in named.items()},
            waiting=sum(each.queued for each in queues),
            held=sum(each.held for each in queues),
            longest_wait=max(each.longest_wait(now) for each in queues),
            concurrency=max(each.known_concurrency for each in queues),
            pods=max(len(each.slots.reachable) for each in queues),
        )
