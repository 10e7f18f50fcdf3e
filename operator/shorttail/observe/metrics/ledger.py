"""The account of a pool's requests over one span of time, from the best source that there is."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import replace

from shorttail.api.conditions import Problem
from shorttail.api.frontdoor import Ending, priority_label
from shorttail.api.sla import Metric
from shorttail.api.status import RequestSource
from shorttail.decide.account import Account
from shorttail.decide.histogram import Histogram, Samples, Untimed
from shorttail.observe.metrics.counters import Counters, Responses, when_clients_left
from shorttail.observe.metrics.door_metrics import ENDING_OF_PART
from shorttail.observe.metrics.lineage import Lineage
from shorttail.observe.metrics.queries import Count
from shorttail.observe.metrics.results import Readings, Table

_THROUGH_THE_DOOR = 0.5
"""A front door that saw less of the traffic than this is down, or clients are going round it."""


class Ledger:
    """Where a method takes pods, a pool's front door is among them as `promql.as_pod` names it."""

    def __init__(
        self,
        queries: Mapping[Count, str],
        readings: Readings,
        namespace: str,
        door_only: bool = False,
    ) -> None:
        self._least_at_door = 0 if door_only else _THROUGH_THE_DOOR
        self.failure: Problem | None = None
        self._tables: defaultdict[Count, Table] = defaultdict(Table)
        self._counters: dict[str, Counters] = {}
        self._accounts: dict[tuple[str, ...], Account] = {}
        for count, query in queries.items():
            if isinstance(table := readings.table(query, namespace), Problem):
                self.failure = self.failure or table
            else:
                self._tables[count] = table

    def pods_of(self, lineage: Lineage) -> list[str]:
        """By their names alone, for a span of time that outlives them."""
        counts = (Count.FINISHED, Count.RESPONSES, Count.ENDINGS)
        return sorted({pod for count in counts for pod in self._tables[count].pods_of(lineage)})

    def exports(self, count: Count, pod: str) -> bool:
        table = self._tables[count]
        return pod in table.numbers or pod in table.parts

    def counters(self, pod: str) -> Counters:
        if pod not in self._counters:
            self._counters[pod] = self._read_counters(pod)
        return self._counters[pod]

    def _read_counters(self, pod: str) -> Counters:
        def number(count: Count) -> float:
            value = self._tables[count].numbers.get(pod, 0.0)
            return value if count is Count.RUNNING_GROWTH else max(0.0, value)

        parts = self._tables[Count.RESPONSES].parts.get(pod, {})
        by_status = {part.partition("=")[2]: count for part, count in parts.items()}
        return Counters(
            finished=number(Count.FINISHED),
            errors=number(Count.ERRORS),
            refused=number(Count.REFUSED),
            cancelled=number(Count.CANCELLED),
            first_tokens=self._tables[Count.FIRST_TOKENS].numbers.get(pod),
            running_growth=number(Count.RUNNING_GROWTH),
            responses=Responses.of(by_status) if by_status else None,
        )

    def sequences_per_request(self, pods: Iterable[str]) -> float:
        return max((self.counters(pod).sequences_per_request for pod in pods), default=1)

    def at_engines(self, pods: Iterable[str]) -> Account:
        if (key := tuple(pods)) not in self._accounts:
            self._accounts[key] = (
                self.counters(key[0]).account()
                if len(key) == 1
                else Account.total(self.at_engines([pod]) for pod in key)
            )
        return self._accounts[key]

    def at_door(self, pods: Iterable[str]) -> Account | None:
        found = [parts for pod in pods if (parts := self._tables[Count.ENDINGS].parts.get(pod))]
        if not found:
            return None
        endings: defaultdict[str, float] = defaultdict(float)
        for part, count in (item for parts in found for item in parts.items()):
            endings[ENDING_OF_PART.get(part, Ending.INVALID)] += count
        endings.pop(Ending.INVALID, None)
        endings.pop(Ending.OVERFLOWED, None)
        return Account(**endings)

    def demoted(self, door: str) -> float:
        return max(0.0, self._tables[Count.DEMOTED].numbers.get(door, 0.0))

    def low_priority_share(self, door: str) -> float:
        """The share of the time in slots that went to requests of a low priority."""
        used = self._tables[Count.SLOT_SECONDS].parts.get(door, {})
        low = used.get(f"priority={priority_label(1)}", 0)
        return low / sum(used.values()) if low else 0

    def overflowed(self, door: str) -> float:
        return (
            self._tables[Count.ENDINGS].parts.get(door, {}).get(f"outcome={Ending.OVERFLOWED}", 0)
        )

    def source(self, pods: list[str]) -> RequestSource | None:
        """None while nothing has been counted."""
        if self._at_trusted_door(pods):
            return RequestSource.FRONT_DOOR
        if any(self.exports(Count.RESPONSES, pod) for pod in pods):
            return RequestSource.ENGINE_HTTP
        return RequestSource.ENGINE_SCHEDULER if self.at_engines(pods).ended else None

    def account(self, pods: list[str]) -> Account:
        return self._at_trusted_door(pods) or self.at_engines(pods)

    def untimed(self, metric: Metric, target: float, pods: list[str]) -> Untimed:
        """The requests that count against an objective, and have no sample in its histogram."""
        if not self._at_trusted_door(pods):
            return self.untimed_at_engines(metric, target, pods)
        waits = {
            Metric.TIME_TO_FIRST_TOKEN: Count.LEFT_WITH_NO_TOKEN,
            Metric.END_TO_END: Count.LEFT,
        }
        histograms = self._tables[waits[metric]].histograms if metric in waits else {}
        left = Samples.of(histograms[pod] for pod in pods if pod in histograms)
        late, possibly = left.over(target), left.count - left.surely_within(target)
        return _untimed(metric, self.account(pods), late, possibly).scaled()

    def untimed_at_engines(self, metric: Metric, target: float, pods: list[str]) -> Untimed:
        total = Untimed()
        for pod in pods:
            account, late, possibly = self.at_engines([pod]), 0.0, 0.0
            if account.ended == account.answered:
                continue
            if account.left and metric in (Metric.TIME_TO_FIRST_TOKEN, Metric.END_TO_END):
                durations = (Count.HTTP_DURATIONS, Count.FINISHED_DURATIONS)
                http, finished = (self._tables[count].histograms.get(pod) for count in durations)
                late, possibly = when_clients_left(account, http, finished, target)
            if metric is Metric.TIME_TO_FIRST_TOKEN:
                # Those that had a token have a sample already, and may be the ones that waited.
                late, possibly = max(0, late - account.cancelled), min(possibly, account.abandoned)
            total += _untimed(metric, account, late, possibly)
        return total.scaled()

    def whole_pooling_requests(self, pod: str) -> Histogram | None:
        """Durations by HTTP, for a pod that embeds or reranks. Clients that left are in them."""
        http = self._tables[Count.HTTP_DURATIONS].histograms.get(pod)
        if http is None or not self.exports(Count.POOLING, pod):
            return None
        # What was never admitted is in them too. Taking out the quickest cannot hide a breach.
        account = self.at_engines([pod])
        others = max(0, round(http.counts[-1] - account.served - account.abandoned))
        return replace(http, counts=tuple(max(0, count - others) for count in http.counts))

    def _at_trusted_door(self, pods: list[str]) -> Account | None:
        door = self.at_door(pods)
        saw_enough = door and door.ended >= self._least_at_door * self.at_engines(pods).ended
        return door if saw_enough else None


def _untimed(metric: Metric, account: Account, late: float, possibly_late: float) -> Untimed:
    failed = account.errors if metric is Metric.END_TO_END else account.failed
    return Untimed(failed, account.refused + account.shed, late, max(0, possibly_late - late))
