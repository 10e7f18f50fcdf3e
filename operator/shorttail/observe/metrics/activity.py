"""What a pool's pods are doing now: their load, and whether any has stalled."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from shorttail.api.sla import Metric
from shorttail.decide.account import Account
from shorttail.decide.inputs import Load, Pool, QueueFigures
from shorttail.decide.policy import Policy
from shorttail.observe.cache.records import Pod
from shorttail.observe.metrics import promql
from shorttail.observe.metrics.coverage import Figures
from shorttail.observe.metrics.ledger import Ledger
from shorttail.observe.metrics.load import DoorLoad, PodLoad, QueueLoad, Sight, of_pool, with_queue
from shorttail.observe.metrics.queries import LOST_REQUESTS, PodMetric, Queries

_LONGEST_WAIT_SECONDS = 0.5
"""A client has waited once it has spent half its target, or this."""
_LONG_QUEUE_REQUESTS = 2
"""With so many waiting at a front door, the engines see requests well after they arrive."""


@dataclass(frozen=True, slots=True)
class Activity:
    policy: Policy
    queries: Queries
    figures: Figures
    rates: Ledger
    counts: Ledger

    def load(self, pods: Sequence[Pod], fresh: Collection[str], door: str | None) -> Load:
        preset = self.queries.preset
        sight = Sight(
            requests=bool(preset.requests),
            leavers=bool(preset.cancelled),
            refusals=bool(preset.refused or preset.http.responses),
            tokens_as_made=preset.counts_tokens_as_made,
        )
        # A deleted pod's rates still count. Its gauges, which linger in Prometheus, do not.
        loads = [
            self._pod(p.name, alive=p.gone_at is None and p.name in fresh, leaving=p.leaving)
            for p in pods
        ]
        if door is None:
            return of_pool(loads, None, sight)
        at_door = DoorLoad(
            account=self.rates.at_door([door]) or Account(),
            arriving=self._number(PodMetric.DOOR_ARRIVALS, door),
            latest=self.figures[PodMetric.LATEST_ARRIVALS].get(door),
            held=self._number(PodMetric.HELD, door),
            sole_source=bool(self.queries.door_only and door in self.figures[PodMetric.HELD])
            or self._number(PodMetric.DOOR_MEAN_WAITING, door) >= _LONG_QUEUE_REQUESTS,
        )
        # Where the engine has no gauges or token counts, the front door's are filed as a pod's.
        load = of_pool([*loads, self._pod(door, alive=True, is_door=True)], at_door, sight)
        return with_queue(load, self._queue_load(door)) if self.policy.queues else load

    def queue(self, pool: Pool) -> QueueFigures:
        door = promql.as_pod(pool.name)
        return QueueFigures(
            waiting=self._number(PodMetric.DOOR_WAITING, door),
            demoted=self.counts.demoted(door),
            overflowed=self.counts.overflowed(door),
            longest_wait_seconds=self._number(PodMetric.LONGEST_WAIT, door),
            concurrency=self._number(PodMetric.CONCURRENCY, door),
            addressed_pods=self.figures[PodMetric.ADDRESSED_PODS].get(door),
        )

    def stalled(self, pod: str) -> bool:
        if self.figures[PodMetric.PROGRESS].get(pod) != 0:
            return False
        if self._number(PodMetric.LEAST_RUNNING, pod) + self._number(PodMetric.LEAST_WAITING, pod):
            return True
        # Only vLLM's core updates its gauges, so one that froze while idle seems to hold nothing.
        # Its clients show as connections while they wait, and as ended requests once they leave.
        if pod in self.figures[PodMetric.PILING_UP]:
            return True
        waits = (Metric.TIME_TO_FIRST_TOKEN, Metric.END_TO_END)
        halves = (
            objective.threshold / 2
            for objective in self.policy.objectives
            if objective.metric in waits
        )
        wait = min([_LONGEST_WAIT_SECONDS, *halves])
        waited = self.counts.untimed_at_engines(Metric.TIME_TO_FIRST_TOKEN, wait, [pod])
        lately = self.rates.at_engines([pod]).abandoned * self.policy.load_window_seconds
        return min(round(lately), waited.abandoned + waited.unknown) >= LOST_REQUESTS

    def resting(self, pod: str) -> bool:
        return not self._number(PodMetric.PROGRESS, pod)

    def _pod(
        self, pod: str, *, alive: bool, leaving: bool = False, is_door: bool = False
    ) -> PodLoad:
        def gauge(figure: PodMetric) -> float:
            return self._number(figure, pod) if alive else 0.0

        span, scrape = self.policy.load_window_seconds, self.policy.scrape_seconds
        # A rate reaches half an interval past its last sample, and takes the rest for silence.
        age = gauge(PodMetric.AGE)
        unseen = age - scrape / 2 if age > 1.5 * scrape else 0
        latest = self.figures[PodMetric.LATEST_ARRIVALS].get(pod)
        return PodLoad(
            counters=self.rates.counters(pod),
            latest=latest if alive and not is_door else 0.0,
            waiting_growth=self._number(PodMetric.WAITING_GROWTH, pod) / span,
            prompt_tokens=self._number(PodMetric.PROMPT_RATE, pod),
            output_tokens=self._number(PodMetric.OUTPUT_RATE, pod),
            running=gauge(PodMetric.RUNNING),
            most_running=gauge(PodMetric.MOST_RUNNING),
            waiting=gauge(PodMetric.WAITING),
            least_waiting=gauge(PodMetric.LEAST_WAITING),
            mean_waiting=gauge(PodMetric.MEAN_WAITING),
            most_waiting=gauge(PodMetric.MOST_WAITING),
            leaving=leaving,
            lag_factor=span / (span - unseen),
        )

    def _queue_load(self, door: str) -> QueueLoad:
        growth = self.figures[PodMetric.DOOR_WAITING_GROWTH].get(door, 0.0)
        return QueueLoad(
            waiting=self._number(PodMetric.DOOR_WAITING, door),
            least_waiting=self._number(PodMetric.DOOR_LEAST_WAITING, door),
            mean_waiting=self._number(PodMetric.DOOR_MEAN_WAITING, door),
            growth=growth / self.policy.load_window_seconds,
            demoted=self.rates.demoted(door),
            overflowed=self.rates.overflowed(door),
            concurrency=self._number(PodMetric.CONCURRENCY, door),
            served=(self.rates.at_door([door]) or Account()).served,
            low_priority_share=self.rates.low_priority_share(door),
        )

    def _number(self, figure: PodMetric, pod: str) -> float:
        """A pod may export anything, but only a growth can really be below zero."""
        value = self.figures[figure].get(pod, 0.0)
        return value if figure is PodMetric.WAITING_GROWTH else max(0.0, value)
