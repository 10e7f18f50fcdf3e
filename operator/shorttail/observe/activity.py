"""What a pool's pods are doing now: their load, and whether any has stalled."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from shorttail.api.sla import Metric
from shorttail.decide.account import Account
from shorttail.decide.policy import Policy
from shorttail.decide.snapshot import Load
from shorttail.observe.coverage import Figures
from shorttail.observe.ledger import Ledger
from shorttail.observe.load import DoorLoad, PodLoad, Sight, of_pool
from shorttail.observe.questions import LOST_REQUESTS, Figure, Questions
from shorttail.observe.records import Pod

_LONGEST_WAIT_SECONDS = 0.5
"""A client has waited once it has spent half its target, or this."""


@dataclass(frozen=True, slots=True)
class Activity:
    policy: Policy
    questions: Questions
    figures: Figures
    rates: Ledger
    counts: Ledger

    def load(self, pods: Sequence[Pod], fresh: Collection[str], door: str | None) -> Load:
        preset = self.questions.preset
        sight = Sight(
            requests=bool(preset.requests),
            leavers=bool(preset.cancelled),
            refusals=bool(preset.refused or preset.http.responses),
            tokens_as_made=preset.counts_tokens_as_made,
        )
        # A deleted pod's rates still count. Its gauges, which linger in Prometheus, do not.
        loads = [self._pod(p.name, alive=p.gone_at is None and p.name in fresh) for p in pods]
        if door is None:
            return of_pool(loads, None, sight)
        at_door = DoorLoad(
            account=self.rates.at_door([door]) or Account(),
            arriving=self._number(Figure.DOOR_ARRIVALS, door),
            latest=self.figures[Figure.LATEST_ARRIVALS].get(door),
            held=self._number(Figure.HELD, door),
        )
        # Where the engine has no gauges or token counts, the front door's are filed as a pod's.
        return of_pool([*loads, self._pod(door, alive=True, is_door=True)], at_door, sight)

    def stalled(self, pod: str) -> bool:
        if self.figures[Figure.PROGRESS].get(pod) != 0:
            return False
        if self._number(Figure.LEAST_RUNNING, pod) + self._number(Figure.LEAST_WAITING, pod):
            return True
        # Only vLLM's core updates its gauges, so one that froze while idle seems to hold nothing.
        # Its clients show as connections while they wait, and as ended requests once they leave.
        if pod in self.figures[Figure.PILING_UP]:
            return True
        waits = (Metric.TIME_TO_FIRST_TOKEN, Metric.END_TO_END)
        halves = (goal.threshold / 2 for goal in self.policy.goals if goal.metric in waits)
        wait = min([_LONGEST_WAIT_SECONDS, *halves])
        waited = self.counts.untimed_at_engines(Metric.TIME_TO_FIRST_TOKEN, wait, [pod])
        lately = self.rates.at_engines([pod]).abandoned * self.policy.load_window_seconds
        return min(round(lately), waited.abandoned + waited.unknown) >= LOST_REQUESTS

    def resting(self, pod: str) -> bool:
        return not self._number(Figure.PROGRESS, pod)

    def _pod(self, pod: str, *, alive: bool, is_door: bool = False) -> PodLoad:
        def gauge(figure: Figure) -> float:
            return self._number(figure, pod) if alive else 0.0

        span, scrape = self.policy.load_window_seconds, self.policy.scrape_seconds
        # A rate reaches half an interval past its last sample, and takes the rest for silence.
        age = gauge(Figure.AGE)
        unseen = age - scrape / 2 if age > 1.5 * scrape else 0
        latest = self.figures[Figure.LATEST_ARRIVALS].get(pod)
        return PodLoad(
            counters=self.rates.counters(pod),
            latest=latest if alive and not is_door else 0.0,
            waiting_growth=self._number(Figure.WAITING_GROWTH, pod) / span,
            prompt_tokens=self._number(Figure.PROMPT_RATE, pod),
            output_tokens=self._number(Figure.OUTPUT_RATE, pod),
            running=gauge(Figure.RUNNING),
            most_running=gauge(Figure.MOST_RUNNING),
            waiting=gauge(Figure.WAITING),
            least_waiting=gauge(Figure.LEAST_WAITING),
            mean_waiting=gauge(Figure.MEAN_WAITING),
            most_waiting=gauge(Figure.MOST_WAITING),
            lag_factor=span / (span - unseen),
        )

    def _number(self, figure: Figure, pod: str) -> float:
        """A pod may export anything, but only a growth can really be below zero."""
        value = self.figures[figure].get(pod, 0.0)
        return value if figure is Figure.WAITING_GROWTH else max(0.0, value)
