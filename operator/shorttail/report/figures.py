"""From what Prometheus has to the figures of a report."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from shorttail.api.conditions import SlaState
from shorttail.explain.history import UNEXPLAINED, Symptom
from shorttail.forecast import Floats
from shorttail.report.period import Period
from shorttail.report.queries import Found, History, Subject

BRIDGED_SECONDS = 300
"""A gap that is no longer, as from a restart of the operator, is filled from either side of it."""


@dataclass(frozen=True)
class ObjectiveFigures:
    """Each array has the requests of every step."""

    name: str
    judged: Floats
    met: Floats
    missed: Floats
    allowed: Floats
    data_share: float
    was_down: bool
    """No replica served for a while, and so nothing may have counted the requests that failed."""

    @property
    def state(self) -> SlaState:
        """As in status, a request that the buckets cannot place counts for neither side."""
        if not (judged := self.judged.sum()):
            return SlaState.UNCERTAIN if self.was_down else SlaState.IDLE
        if self.missed.sum() > (allowed := self.allowed.sum() * (1 + 1e-9)):
            return SlaState.BREACHED
        proven = judged - self.met.sum() <= allowed and not self.was_down
        return SlaState.MET if proven else SlaState.UNCERTAIN

    @property
    def compliance(self) -> float | None:
        return _ratio(self.met.sum(), self.judged.sum())

    @property
    def required(self) -> float | None:
        return _ratio(self.judged.sum() - self.allowed.sum(), self.judged.sum())

    @property
    def budget_left(self) -> float | None:
        return _ratio(self.allowed.sum() - self.missed.sum(), self.allowed.sum())


@dataclass(frozen=True)
class GpuFigures:
    """Each array has the GPU-hours of every step."""

    held: Floats
    ready: Floats
    busy: Floats
    seconds: Floats
    """How much of each step they are for."""

    @property
    def hours(self) -> float:
        return float(self.held.sum())

    @property
    def idle_hours(self) -> float:
        return float((self.ready - self.busy).sum())

    @property
    def starting_hours(self) -> float:
        return float((self.held - self.ready).sum())


@dataclass(frozen=True)
class Incident:
    subject: Subject
    start: float
    end: float
    ongoing: bool
    symptom: str
    causes: list[str]
    """In the order in which they were first seen."""
    actions: list[tuple[float, str]]


@dataclass(frozen=True)
class ResourceFigures:
    subject: Subject
    objectives: list[ObjectiveFigures]
    gpus: GpuFigures
    data_share: float
    fallback_seconds: float


@dataclass(frozen=True)
class Report:
    title: str
    period: Period
    resources: list[ResourceFigures]
    incidents: list[Incident]
    reserved_hours: float | None
    """For a GPUBudget: all its GPUs, used or not."""
    price: float | None

    @cached_property
    def gpus(self) -> GpuFigures:
        each = [resource.gpus for resource in self.resources]
        sums = (np.sum([getattr(g, n) for g in each], axis=0) for n in ("held", "ready", "busy"))
        held, ready, busy = sums
        return GpuFigures(held, ready, busy, np.max([g.seconds for g in each], axis=0))


def work_out(title: str, period: Period, history: History, price: float | None) -> Report:
    incidents = sorted(_incidents(period, history), key=lambda each: each.start)
    down = {each.subject for each in incidents if each.symptom is Symptom.DOWN}
    objectives = defaultdict(list)
    for (subject, (name,)), readings in sorted(history.sample_readings.items(), key=lambda e: e[0]):
        steps = _Steps(period, readings)
        keys = ((subject, (name, count)) for count in ("all", "met", "missed", "allowed"))
        judged, met, missed, allowed = (steps.total(history.sample_sums.get(key)) for key in keys)
        figures = ObjectiveFigures(
            name, judged, met, missed, allowed, steps.data_share, subject in down
        )
        objectives[subject].append(figures)
    resources = []
    for subject in sorted({subject for subject, _ in history.gpu_readings}):
        steps = _Steps(period, history.gpu_readings[subject, ()])
        sums = (history.gpu_sums.get((subject, (state,))) for state in ("held", "ready", "busy"))
        held, ready, busy = (steps.total(each) / 3600 for each in sums)
        on_fallback = steps.total(history.fallback_readings.get((subject, ()))).sum()
        gpus = GpuFigures(held, ready, busy, steps.seconds)
        resources.append(
            ResourceFigures(subject, objectives[subject], gpus, steps.data_share, on_fallback)
        )
    reserved = [
        _Steps(period, readings).total(history.reserved_sums.get(key)).sum() / 3600
        for key, readings in history.reserved_readings.items()
    ]
    return Report(title, period, resources, incidents, sum(reserved) if reserved else None, price)


class _Steps:
    """How much of each step of the period a series has data for."""

    def __init__(self, period: Period, readings: Floats) -> None:
        self._edges = period.edges
        self._readings, lengths = self._in_order(readings), np.diff(self._edges)
        seen = np.minimum(lengths, self._readings * period.reading_seconds)
        self.data_share = float(seen.sum() / period.seconds)
        self._with_data = np.flatnonzero(seen)
        self.seconds = _with_short_gaps_filled(seen.astype(float), lengths)

    def total(self, sums: Floats | None) -> Floats:
        """For each step, a series' mean multiplied by the seconds that it stands for."""
        if sums is None or not len(known := self._with_data):
            return np.zeros(len(self.seconds))
        means = self._in_order(sums)[known] / self._readings[known]
        totals: Floats = np.interp(np.arange(len(self.seconds)), known, means) * self.seconds
        return totals

    def _in_order(self, points: Floats) -> Floats:
        values = np.zeros(len(self._edges) - 1)
        values[(self._edges.searchsorted(points[:, 0]) - 1).clip(0, len(values) - 1)] = points[:, 1]
        return values


def _with_short_gaps_filled(seen: Floats, lengths: NDArray[np.int64]) -> Floats:
    """The seconds that each step stands for. A gap reaches to the nearest steps with data."""
    if not len(with_data := np.flatnonzero(seen)):
        return seen
    steps, missing_until = np.arange(len(seen)), np.append(0, np.cumsum(lengths - seen))
    before = with_data[np.maximum(0, with_data.searchsorted(steps, "right") - 1)]
    after = with_data[np.minimum(len(with_data) - 1, with_data.searchsorted(steps))]
    short = missing_until[after + 1] - missing_until[before] <= BRIDGED_SECONDS
    inside = (steps > with_data[0]) & (steps < with_data[-1])
    return np.where(short & inside, lengths, seen)


def _incidents(period: Period, history: History) -> Iterator[Incident]:
    """Readings that are under five minutes apart are one incident."""
    actions, every = _by_subject(history.actions), period.reading_seconds
    for subject, series in _by_subject(history.incidents).items():
        times = np.unique(np.concatenate([points[:, 0] for points in series.values()]))
        breaks = np.flatnonzero(np.diff(times) > BRIDGED_SECONDS) + 1
        for run in filter(len, np.split(times, breaks)):
            first_seen = []
            symptoms = set()
            for (symptom, cause), points in series.items():
                if len(seen := _during(points, run)):
                    symptoms.add(symptom)
                    first_seen.append((seen[0, 0], cause))
            causes = dict.fromkeys(cause for _, cause in sorted(first_seen))
            named = [cause for cause in causes if cause != UNEXPLAINED]
            yield Incident(
                subject,
                start=run[0] - every,
                end=run[-1],
                ongoing=bool(period.end - run[-1] < every),
                symptom=next((each for each in Symptom if each in symptoms), Symptom.BREACHED),
                causes=named or [UNEXPLAINED],
                actions=_in_order(actions.get(subject, {}), run),
            )


def _in_order(actions: Mapping[tuple[str, ...], Floats], run: Floats) -> list[tuple[float, str]]:
    """A step's fraction of a second is its place in the status, which falls as older ones leave.

    So the steps of one second are ordered by when each was first read, and then by that place.
    """
    first: dict[tuple[float, str], tuple[float, float]] = {}
    for (text,), points in actions.items():
        for read_at, at in _during(points, run).tolist():
            first.setdefault((at // 1, text), (read_at, at))
    return sorted(first, key=lambda step: (step[0], first[step]))


def _by_subject(found: Found) -> dict[Subject, dict[tuple[str, ...], Floats]]:
    grouped: defaultdict[Subject, dict[tuple[str, ...], Floats]] = defaultdict(dict)
    for (subject, labels), points in found.items():
        grouped[subject][labels] = points
    return grouped


def _during(points: Floats, times: Floats) -> Floats:
    first, last = points[:, 0].searchsorted(times[0]), points[:, 0].searchsorted(times[-1], "right")
    return points[first:last]


def _ratio(part: float, whole: float) -> float | None:
    return float(part / whole) if whole else None
