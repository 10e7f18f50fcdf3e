"""Judges each pod against its siblings, and ejects one that is slow, silent or failing."""

import math
from collections.abc import Collection
from statistics import median

from shorttail.dispatch.pods import FIRST_EJECTION_SECONDS, RESULTS, Pod
from shorttail.dispatch.settings import PoolSettings
from shorttail.dispatch.tickets import Ticket

_STRIKES = 4
"""A pod is ejected when so many of its last results are bad."""
_SIBLINGS_STRIKE_SHARE = 0.15
"""If more of the others' results are bad too, the fault is not this pod's."""
_SLOW_MULTIPLE = 3
_LEAST_PATIENCE_SECONDS = 2
"""With no target, a shorter wait is not held against a pod."""
_FIRST_TOKEN, _GAP, _WHOLE = "first token", "gap between tokens", "whole answer"


class Fitness:
    def __init__(self, settings: PoolSettings, pods: Collection[Pod]) -> None:
        """`pods` is a view that follows the pool."""
        self._targets = {
            _FIRST_TOKEN: settings.first_token_seconds,
            _WHOLE: settings.end_to_end_seconds,
        }
        self._pods = pods

    def first_token(self, pod: Pod, ticket: Ticket, now: float) -> None:
        self._answered(pod, ticket, _FIRST_TOKEN, now)

    def ended(
        self, pod: Pod, ticket: Ticket, failed: bool, gap_seconds: float | None, now: float
    ) -> None:
        if not failed and _is_timed_whole(ticket):
            self._answered(pod, ticket, _WHOLE, now)
        slow = gap_seconds is not None and gap_seconds > self._slow_from(_GAP, pod)
        self._judge(pod, ticket, failed or slow, now)
        if gap_seconds is not None:
            pod.time(_GAP, gap_seconds)

    def find_silent(self, now: float) -> None:
        for pod in self._pods:
            # One long answer is no silence while others end.
            whole = [t for t in pod.tickets if _is_timed_whole(t) and t.sent_at >= pod.heard_at]
            overdue = self._overdue(pod, pod.starting, _FIRST_TOKEN, now)
            overdue += self._overdue(pod, whole, _WHOLE, now)
            pod.silent = bool(overdue)
            for ticket in overdue:
                self._judge(pod, ticket, True, now)

    def _overdue(
        self, pod: Pod, tickets: Collection[Ticket], what: str, now: float
    ) -> list[Ticket]:
        since = now - self._patience(what, pod) if tickets else now
        return [ticket for ticket in tickets if ticket.sent_at < since]

    def _answered(self, pod: Pod, ticket: Ticket, what: str, now: float) -> None:
        if now - ticket.sent_at > self._patience(what, pod):
            self._judge(pod, ticket, True, now)
        pod.time(what, now - ticket.sent_at)
        pod.heard_at = now

    def _patience(self, what: str, pod: Pod) -> float:
        return max(self._targets[what] or _LEAST_PATIENCE_SECONDS, self._slow_from(what, pod))

    def _slow_from(self, what: str, pod: Pod) -> float:
        usual = [each.means[what] for each in self._pods if each is not pod and what in each.means]
        return _SLOW_MULTIPLE * median(usual) if usual else math.inf

    def _judge(self, pod: Pod, ticket: Ticket, bad: bool, now: float) -> None:
        """Counts a request for or against its pod, once."""
        if ticket.judged:
            return
        ticket.judged = True
        pod.strikes.append(bad)
        if pod.ejected_at is not None:
            if not bad and ticket.sent_at >= pod.ejected_at:
                pod.ejected_at, pod.draining = None, False
                pod.strikes.clear()
        elif sum(pod.strikes) >= _STRIKES and self._others_can_cover(pod):
            pod.eject(now)
        elif len(pod.strikes) == RESULTS and not any(pod.strikes):
            pod.ejection_seconds = FIRST_EJECTION_SECONDS

    def _others_can_cover(self, pod: Pod) -> bool:
        """At least half of the pods stay in use, and they must be doing well."""
        others = [each for each in self._pods if each is not pod and each.reachable]
        in_use = [each for each in others if each.ejected_at is None]
        results = [bad for each in in_use for bad in each.strikes]
        well = sum(results) <= _SIBLINGS_STRIKE_SHARE * len(results)
        return well and any(each.heard_at for each in in_use) and 2 * len(in_use) > len(others)


def _is_timed_whole(ticket: Ticket) -> bool:
    """Batch work may rightly take far longer than other requests."""
    return not (ticket.streams or ticket.terms.priority)
