"""A VectorIndex's status."""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass

from shorttail.api import metrics, names
from shorttail.api.conditions import ConditionType, Problem, Reason
from shorttail.api.durations import spell
from shorttail.api.vectorindex import CopyStatus, ReadAddress, VectorIndexStatus
from shorttail.decide.histogram import Samples
from shorttail.explain import conditions, events, gauges, wording
from shorttail.explain.conditions import Finding
from shorttail.explain.events import Event
from shorttail.explain.gauges import Sample
from shorttail.vectorindex import decide
from shorttail.vectorindex.decide import IndexCopy, Standing

_SAMPLES_FOR_P95 = 20


@dataclass(frozen=True, slots=True)
class IndexSituation:
    namespace: str
    name: str
    generation: int
    copies: Sequence[IndexCopy]
    standings: Mapping[str, Standing]
    targets: Mapping[str, IndexCopy]
    port: int | None
    """Of the read addresses."""
    refused_regions: Collection[str]
    """Inference wants a replica there, and allowedRegions forbids it."""
    searches: Mapping[str | None, Samples]
    """By region, and all of them under None."""
    failure: Problem | None
    now: float


def describe(
    situation: IndexSituation, previous: VectorIndexStatus
) -> tuple[VectorIndexStatus, list[Event]]:
    copies, standings, primary = situation.copies, situation.standings, situation.copies[0]
    regions = [r for r in decide.usable_regions(copies, standings) if r in situation.targets]
    serving = Finding(True, Reason.SERVING, f"The index can be read in {', '.join(regions)}.")
    problem = situation.failure or primary.problem
    findings = {ConditionType.READY: Finding.against(problem) if problem else serving}
    if len(copies) > 1 or situation.refused_regions:
        findings[ConditionType.COPIES_FRESH] = _copies_fresh(situation)
    current = [
        conditions.stamped(kind, finding, previous.conditions, situation.generation, situation.now)
        for kind, finding in findings.items()
    ]
    lags = [copy.lag for copy in copies[1:] if copy.lag is not None]
    unknown = any(copy.ready and (copy.unproven or copy.cut_off) for copy in copies)
    status = VectorIndexStatus(
        observed_generation=situation.generation,
        conditions=current,
        reason=next((f.reason for f in findings.values() if not f.holds), Reason.SERVING),
        primary_region=",".join(standings[primary.service].regions) or None,
        ready_copies=f"{sum(copy.ready for copy in copies)}/{len(copies)}",
        worst_lag="unknown" if unknown else _lag(max(lags, default=None)),
        retrieval=_p95(situation.searches.get(None)),
        regions=regions,
        copies=[_copy(copy, situation) for copy in copies],
        read_addresses=[
            ReadAddress(
                region=region,
                host=f"{names.read_service(situation.name, region)}.{situation.namespace}.svc",
                port=situation.port,
                leads_to=target.service,
                retrieval=_p95(situation.searches.get(region)),
            )
            for region, target in situation.targets.items()
            if situation.port
        ],
    )
    before = {address.region: address.leads_to for address in previous.read_addresses}
    moves = (
        Event(Reason.READS_MOVED, f"Reads in {address.region} go to {address.leads_to}.")
        for address in status.read_addresses
        if before.get(address.region, address.leads_to) != address.leads_to
    )
    return status, [*events.transitions(previous.conditions, current), *moves]


def states(status: VectorIndexStatus) -> object:
    """What is written at once when it changes, as opposed to figures."""
    return (
        status.observed_generation,
        [(c.type, c.status, c.reason) for c in status.conditions],
        [c.message for c in status.conditions if c.status == "False"],
        status.regions,
        [(c.service, c.ready, c.fresh, c.regions, c.lag is None) for c in status.copies],
        [(a.region, a.port, a.leads_to, a.retrieval is None) for a in status.read_addresses],
    )


def from_status(status: VectorIndexStatus, now: float) -> dict[str, Standing]:
    services = [copy.service for copy in status.copies]

    def key(copy: CopyStatus) -> str:
        part = "".join(copy.regions) if services.count(copy.service) > 1 else None
        return IndexCopy(copy.service, part=part).key

    return {
        key(copy): Standing(
            fresh=bool(copy.fresh),
            usable=not set(copy.regions).isdisjoint(status.regions),
            doubted_at=None if copy.fresh or copy.lag is None else now,
            measured_at=now,
            regions=tuple(copy.regions),
        )
        for copy in status.copies
    }


def _copies_fresh(situation: IndexSituation) -> Finding:
    for copy in situation.copies[1:]:
        if problem := _shortcoming(copy, situation):
            return Finding(False, problem.reason, f"{copy.key}: {problem.message}")
    if refused := ", ".join(sorted(situation.refused_regions)):
        return Finding(
            False,
            Reason.REGION_NOT_ALLOWED,
            f"Inference may run in {refused}, where no copy may be made. Add it to"
            " spec.allowedRegions, or take it out of the AIDeployment's regions.",
        )
    return Finding(True, Reason.FRESH, "Every copy is read in its own region.")


def _shortcoming(copy: IndexCopy, situation: IndexSituation) -> Problem | None:
    if copy.problem or situation.standings[copy.key].fresh:
        return copy.problem
    if copy.blind and copy.unproven:
        return Problem(Reason.LAG_UNKNOWN, "Its lag is unknown while Prometheus cannot be read.")
    if copy.unproven:
        return Problem(
            Reason.LAG_UNKNOWN,
            f"Prometheus has no recent {copy.lag_metric} from its pods. Unless they are new,"
            " check that they are scraped and read their logs, or set spec.metrics.lag.",
        )
    if copy.cut_off:
        return Problem(Reason.COPY_STALE, "It is not receiving the primary's log.")
    if copy.behind:
        limit = spell(copy.max_lag or 0)
        return Problem(Reason.COPY_STALE, f"It is more than {limit} behind the primary.")
    return Problem(Reason.COPY_STALE, "It has recovered, and is read again once that has lasted.")


def _copy(copy: IndexCopy, situation: IndexSituation) -> CopyStatus:
    standing, primary = situation.standings[copy.key], copy is situation.copies[0]
    problem = copy.problem if primary else _shortcoming(copy, situation)
    return CopyStatus(
        service=copy.service,
        ready=copy.ready,
        regions=list(standing.regions),
        fresh=copy.ready if primary else standing.fresh,
        lag=_lag(copy.lag),
        note=problem.message if problem else None,
    )


def _lag(seconds: float | None) -> str | None:
    if seconds is None:
        return None
    return "<1s" if seconds < 1 else spell(math.ceil(seconds))


def _p95(samples: Samples | None) -> str | None:
    if samples is None or samples.count < _SAMPLES_FOR_P95:
        return None
    return f"p95 {wording.between(*samples.bounds(95))}"


def samples(situation: IndexSituation, status: VectorIndexStatus) -> Iterator[Sample]:
    yield from gauges.of_conditions("VectorIndex", status.conditions)
    measured = [(copy.lag, copy.service) for copy in situation.copies[1:] if copy.lag is not None]
    # A Service that spans regions has the worst of their lags.
    for service, lag in {service: lag for lag, service in sorted(measured)}.items():
        yield metrics.COPY_LAG, (service,), lag
