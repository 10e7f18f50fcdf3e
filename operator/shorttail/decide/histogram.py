"""What bucket counts prove about the samples in them, and nothing more."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from dataclasses import dataclass, replace


@dataclass(frozen=True, slots=True)
class Histogram:
    edges: tuple[float, ...]
    """Ascending upper bounds, in seconds. The last is infinity."""
    counts: tuple[float, ...]
    """Cumulative: the samples at or under each edge."""

    def surely_within(self, bound: float) -> float:
        below = bisect_right(self.edges, bound)
        return self.counts[below - 1] if below else 0

    def possibly_within(self, bound: float) -> float:
        return self.counts[bisect_left(self.edges, bound)]


@dataclass(frozen=True, slots=True)
class Untimed:
    """Requests that count against an objective, and that its histogram has no sample of."""

    failed: float = 0
    refused: float = 0
    abandoned: float = 0
    """The client waited beyond the target, and then left."""
    unknown: float = 0
    """The client left, and the metrics cannot tell whether that was before the target or after."""

    def __add__(self, other: "Untimed") -> "Untimed":
        return Untimed(
            self.failed + other.failed,
            self.refused + other.refused,
            self.abandoned + other.abandoned,
            self.unknown + other.unknown,
        )

    def scaled(self, factor: float = 1) -> "Untimed":
        """In whole requests."""
        parts = (self.failed, self.refused, self.abandoned, self.unknown)
        return Untimed(*(round(part * factor) for part in parts))

    @property
    def missed(self) -> float:
        return self.failed + self.refused + self.abandoned


@dataclass(frozen=True, slots=True)
class Samples:
    """Samples from many pods. During a rollout their edges may differ, so layouts stay apart."""

    layouts: tuple[Histogram, ...] = ()
    untimed: Untimed = Untimed()
    """Counts and percentiles leave these requests out until `with_misses` adds them."""

    @classmethod
    def of(cls, histograms: Iterable[Histogram]) -> "Samples":
        alike: dict[tuple[float, ...], list[tuple[float, ...]]] = {}
        for histogram in histograms:
            alike.setdefault(histogram.edges, []).append(histogram.counts)
        return cls(
            tuple(
                Histogram(edges, tuple(map(sum, zip(*counts, strict=True))))
                for edges, counts in alike.items()
            )
        )

    @classmethod
    def joined(cls, parts: Iterable["Samples"]) -> "Samples":
        parts = list(parts)
        layouts = cls.of(layout for part in parts for layout in part.layouts).layouts
        return cls(layouts, sum((part.untimed for part in parts), Untimed()))

    @classmethod
    def late(cls, count: float, target: float) -> "Samples":
        """Samples of which nothing is known but that they are over the target."""
        return cls((Histogram((target, math.inf), (0, count)),) if count > 0 else ())

    @classmethod
    def outcomes(cls, total: float, failed: float) -> "Samples":
        """Successes as samples of 0, failures as more: an error rate is then a percentile."""
        return cls((Histogram((0, math.inf), (max(0, total - failed), max(total, failed))),))

    def with_misses(self, target: float) -> "Samples":
        return Samples(self.layouts + self.late(self.untimed.missed, target).layouts, self.untimed)

    def without_failures(self) -> "Samples":
        return replace(self, untimed=replace(self.untimed, failed=0))

    def over(self, bound: float) -> float:
        """The samples that are provably above it."""
        return self.count - self.possibly_within(bound)

    @property
    def count(self) -> float:
        return sum(layout.counts[-1] for layout in self.layouts)

    def surely_within(self, bound: float) -> float:
        return sum(layout.surely_within(bound) for layout in self.layouts)

    def possibly_within(self, bound: float) -> float:
        return sum(layout.possibly_within(bound) for layout in self.layouts)

    def rank(self, percentile: float, more: float = 0) -> int:
        """How many of these samples and `more` must be within a bound for the percentile to be."""
        return max(1, math.ceil(round((self.count + more) * percentile / 100, 9)))

    def bounds(self, percentile: float) -> tuple[float, float]:
        """The percentile is above the first figure, and at or under the second."""
        rank = min(self.rank(percentile), self.count)
        if len(self.layouts) == 1:
            edges, at = self.layouts[0].edges, bisect_left(self.layouts[0].counts, rank)
            return edges[at - 1] if at else 0.0, edges[at]
        edges = tuple(sorted({edge for layout in self.layouts for edge in layout.edges}))
        lower = bisect_left(edges, rank, key=self.possibly_within)
        upper = bisect_left(edges, rank, key=self.surely_within)
        return edges[lower - 1] if lower else 0.0, edges[upper]

    def estimate(self, percentile: float) -> float:
        """An interpolated percentile. It can be off by a whole bucket, so no verdict uses it."""
        lower, upper = self.bounds(percentile)
        below, within = self.surely_within(lower), self.surely_within(upper)
        if math.isinf(upper) or within == below:
            return lower
        return lower + (upper - lower) * (self.rank(percentile) - below) / (within - below)
