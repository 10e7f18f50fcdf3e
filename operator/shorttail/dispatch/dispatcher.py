"""One pool's queue in one front door. It has no clock: every call says what time it is."""

import math
from collections import deque
from collections.abc import Callable

from shorttail.dispatch.latency import Latency
from shorttail.dispatch.line import Line
from shorttail.dispatch.pods import Pod
from shorttail.dispatch.settings import PoolSettings
from shorttail.dispatch.slots import Slots
from shorttail.dispatch.tickets import Declined, Fate, Ticket

TICK_SECONDS = 0.05
_TARGET_SHARE = 0.9
"""The rest of the target is left for the gateway, and for errors in the expected latency."""
_PATIENCE_SHARE = 0.7
"""A request that has waited for this share of what it can afford looks for another pool."""
_LEAST_MEMORY_SECONDS, _MEMORY_TARGETS = 10, 4
"""How long a sample of latency is believed: these seconds, or this many times the target."""
_RELEASES = 20
"""The rate at which slots come free is taken over so many of them."""
_LONGEST_WAIT_SECONDS = 60
"""How long a wait is remembered, so that every scrape sees it."""


class Dispatcher:
    def __init__(self, settings: PoolSettings, on_demoted: Callable[[Ticket], None]) -> None:
        self.slots, self.line = Slots(settings), Line()
        self._settings, self._on_demoted = settings, on_demoted
        self._first_token, self._whole = (
            Latency(max(_LEAST_MEMORY_SECONDS, _MEMORY_TARGETS * (target or 0)))
            for target in (settings.first_token_seconds, settings.end_to_end_seconds)
        )
        self._releases: deque[float] = deque(maxlen=_RELEASES)
        self._down_at = -math.inf
        self._waits: deque[tuple[float, float]] = deque()
        """When each wait ended and how long it was, of those that no later one was longer than."""

    def submit(self, ticket: Ticket, now: float) -> None:
        ticket.fate, ticket.latest_start = Fate.WAITING, self._latest_start(ticket, now)
        if ticket.may_overflow and ticket.latest_start < now:
            self._settle(ticket, Fate.AT_RISK, now)  # Even a free slot would not save it here.
            return
        self.line.add(ticket)
        self._dispatch(now)
        if ticket.fate is Fate.WAITING and ticket.may_overflow and ticket.latest_start < math.inf:
            slack = ticket.latest_start - now
            ticket.at_risk_from = now + _PATIENCE_SHARE * slack
            if self._expected_wait(ticket, now) > slack:
                self._drop(ticket, Fate.AT_RISK, now)
        while self._is_over_full():
            self._drop(self.line.last(), Fate.NO_ROOM, now)

    def would_be_on_time(self, ticket: Ticket, now: float) -> bool:
        """Whether the pool can take a request from another at once, ahead of none of its own."""
        pod = None if self.waiting else self.slots.find(ticket, now)
        has_room = pod is not None and (bool(pod.address) or not self._settings.lists_pods)
        return has_room and self._latest_start(ticket, now) >= now

    def first_token(self, ticket: Ticket, now: float) -> None:
        self.slots.answering(ticket, now)
        self._first_token.add(ticket.prompt.characters, now - ticket.sent_at, now)

    def ended(self, ticket: Ticket, failed: bool, gap_seconds: float | None, now: float) -> None:
        """The pod has finished with the request. `gap_seconds` is the mean between its tokens."""
        self.slots.ended(ticket, failed, gap_seconds, now)
        if not failed:
            self._whole.add(ticket.prompt.characters, now - ticket.sent_at, now)
        self.leave(ticket, now)

    def leave(self, ticket: Ticket, now: float) -> None:
        """Frees whatever the request has: its slot, or its place in the line."""
        if ticket.fate is Fate.WAITING:
            self._drop(ticket, Fate.EXPIRED, now)
        elif self.slots.release(ticket):
            self._releases.append(now)
            self._dispatch(now)

    def retry(self, ticket: Ticket, why: Declined, now: float) -> None:
        """Moves a request that a pod did no work for. It has had its turn, so it does not wait."""
        ticket.retried = True
        self.slots.move(ticket, why, now)

    def unreachable(self, address: str) -> None:
        if address in self.slots.pods:
            self.slots.pods[address].reachable = False
        elif not address and self._settings.hold_seconds is not None:
            self.slots.service.reachable = False

    def tick(self, now: float) -> None:
        """Call this every `TICK_SECONDS`, and after changing `slots`."""
        self.slots.find_silent(now)
        self._down_at = now if self.slots.down else self._down_at
        self._dispatch(now)
        for ticket in self.line:
            if fate := self._overdue(ticket, now):
                self._drop(ticket, fate, now)

    @property
    def waiting(self) -> int:
        """Of the requests that the SLA covers."""
        return sum(not ticket.terms.priority for ticket in self.line)

    def longest_wait(self, now: float) -> float:
        """In the last minute, of the requests that the SLA covers."""
        self._forget_waits(now)
        open_waits = (now - t.arrived_at for t in self.line if not t.terms.priority)
        return max([self._waits[0][1] if self._waits else 0, *open_waits])

    def _dispatch(self, now: float) -> None:
        late = self.line.demote(now)
        while found := self._next(now):
            ticket, pod = found
            self.slots.take(ticket, pod, now)
            self._drop(ticket, Fate.SENT, now)
        for ticket in (ticket for ticket in late if ticket.fate is Fate.WAITING):
            self._on_demoted(ticket)

    def _next(self, now: float) -> tuple[Ticket, Pod] | None:
        offers = ((ticket, self.slots.find(ticket, now)) for ticket in self.line.heads())
        return next(((ticket, pod) for ticket, pod in offers if pod), None)

    def _latest_start(self, ticket: Ticket, now: float) -> float:
        target, latency = self._settings.first_token_seconds, self._first_token
        if not (ticket.streams and target):
            target, latency = self._settings.end_to_end_seconds, self._whole
        if not target or ticket.terms.priority:
            return math.inf
        needed = latency.expected(ticket.prompt.characters, now)
        return ticket.arrived_at + _TARGET_SHARE * target - needed

    def _expected_wait(self, ticket: Ticket, now: float) -> float:
        if not self._releases:
            return math.inf
        return (self.line.ahead_of(ticket) + 1) * (now - self._releases[0]) / len(self._releases)

    def _overdue(self, ticket: Ticket, now: float) -> Fate | None:
        if ticket.may_overflow and now >= ticket.at_risk_from:
            return Fate.AT_RISK
        if self._down_at < now or self._settings.hold_seconds is None:
            waited = now - max(ticket.arrived_at, self._down_at)
            return Fate.EXPIRED if waited >= ticket.terms.max_wait_seconds else None
        return Fate.NOT_READY if now - ticket.arrived_at >= self._settings.hold_seconds else None

    def _is_over_full(self) -> bool:
        settings = self._settings
        most = settings.most_held if self.slots.down else settings.most_waiting
        return len(self.line) > most or self.line.bytes > settings.most_bytes

    def _drop(self, ticket: Ticket, fate: Fate, now: float) -> None:
        self.line.remove(ticket)
        self._settle(ticket, fate, now)

    def _settle(self, ticket: Ticket, fate: Fate, now: float) -> None:
        if not ticket.terms.priority:
            waited = now - ticket.arrived_at
            while self._waits and self._waits[-1][1] <= waited:
                self._waits.pop()
            self._waits.append((now, waited))
            self._forget_waits(now)
        ticket.fate, ticket.may_overflow = fate, False
        ticket.notify()

    def _forget_waits(self, now: float) -> None:
        while self._waits and now - self._waits[0][0] > _LONGEST_WAIT_SECONDS:
            self._waits.popleft()
