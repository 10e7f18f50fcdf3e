"""For one index: where its replicas run, and which copy each region reads."""

from collections.abc import Collection, Mapping, Sequence, Set
from dataclasses import dataclass, replace

from shorttail.api.conditions import Problem


@dataclass(frozen=True, slots=True)
class IndexCopy:
    service: str
    port: int | None = None
    ready: bool = False
    regions: tuple[str, ...] = ()
    pods: tuple[str, ...] = ()
    """Those that report its metrics."""
    problem: Problem | None = None
    max_lag: float | None = None
    """None if its lag is not checked."""
    lag: float | None = None
    lag_metric: str = ""
    blind: bool = False
    """Its lag is unknown because Prometheus cannot be read."""
    cut_off: bool = False
    """It gets nothing from the primary, so its own figure for lag means nothing."""
    part: str | None = None
    """Of a Service that spans regions, each region's pods are a copy. This is the region."""

    @property
    def key(self) -> str:
        return f"{self.service}/{self.part}" if self.part else self.service

    @property
    def behind(self) -> bool:
        return self.max_lag is not None and (self.cut_off or (self.lag or 0) > self.max_lag)

    @property
    def unproven(self) -> bool:
        return self.max_lag is not None and self.lag is None and not self.cut_off


@dataclass(frozen=True, slots=True)
class InferenceRegions:
    """Regions, by what inference asks of the index."""

    wanted: Set[str]
    kept: Set[str]
    """They get no new replica, and keep one that they have."""
    running: Set[str]


@dataclass(frozen=True, slots=True)
class Standing:
    fresh: bool = False
    """Reads go to it."""
    usable: bool = False
    """Inference may run beside it."""
    doubted_at: float | None = None
    """When it last fell short, having been fresh before."""
    measured_at: float = 0.0
    regions: tuple[str, ...] = ()
    """Where it runs or, while it is down, where it ran."""


def replica_regions(
    demand: InferenceRegions, allowed: Collection[str] | None, yours: Sequence[Standing]
) -> list[str]:
    """Until the primary has been found, there is no telling which region needs no replica."""
    wanted = demand.wanted if yours[0].regions else frozenset()
    covered = {region for copy in yours for region in copy.regions}
    # A replica that is running goes only when the copy that takes its place can be read.
    replaced = {region for copy in yours if copy.fresh for region in copy.regions}
    needed = {*wanted} - covered | {*(demand.kept & demand.running)} - replaced
    return sorted(region for region in needed if allowed is None or region in allowed)


def earlier(copy: IndexCopy, standings: Mapping[str, Standing]) -> Standing:
    """A copy keeps its standing when its Service starts or stops spanning regions."""
    if copy.key in standings:
        return standings[copy.key]
    of_service = (s for key, s in standings.items() if key.partition("/")[0] == copy.service)
    here = [s for s in of_service if not copy.regions or set(s.regions) & set(copy.regions)]
    worst = min(here, key=lambda each: (each.usable, each.fresh), default=Standing())
    return replace(worst, regions=tuple(sorted({r for each in here for r in each.regions})))


def standing(copy: IndexCopy, was: Standing, settle_seconds: float, now: float) -> Standing:
    """Reads leave at once, and return when the copy has been in order for `settle_seconds`."""
    in_order = copy.ready and not (copy.behind or copy.unproven)
    doubted_at = was.doubted_at
    if not in_order and (was.fresh or doubted_at is not None):
        doubted_at = now
    fresh = in_order and (doubted_at is None or now - doubted_at >= settle_seconds)
    measured_at = now if copy.blind or not copy.unproven else was.measured_at
    # A gap in the metrics is reason enough to move reads, and too little to move inference.
    excused = was.usable and copy.ready and not copy.behind and now - measured_at < settle_seconds
    return Standing(
        fresh,
        fresh or excused,
        None if fresh else doubted_at,
        measured_at,
        copy.regions or was.regions,
    )


def target(
    region: str, copies: Sequence[IndexCopy], standings: Mapping[str, Standing]
) -> IndexCopy:
    """The local copy if fresh, else the primary. With the primary down, old data beats none."""
    primary = copies[0]
    ready = [copy for copy in copies if copy.ready]
    local = [copy for copy in ready if region in copy.regions]
    fresh = [copy for copy in ready if standings[copy.key].fresh]
    choices = (
        *(copy for copy in local if copy in fresh),
        *([primary] if primary.ready else ()),
        *local,
        *fresh,
        *ready,
    )
    return next(iter(choices), primary)


def usable_regions(copies: Sequence[IndexCopy], standings: Mapping[str, Standing]) -> list[str]:
    primary = copies[0]
    usable = (
        copy
        for copy in copies
        if copy.ready and (copy is primary or not primary.ready or standings[copy.key].usable)
    )
    return sorted({region for copy in usable for region in copy.regions})
