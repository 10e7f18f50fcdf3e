"""One pool's queue in one front door. It has no clock: every call says what time it is."""

import math
from collections.abc import Callable

from shorttail.dispatch.latency import Latency
from shorttail.dispatch.line import Line
from shorttail.dispatch.pods import Pod
from shorttail.dispatch.settings import PoolSettings
from shorttail.dispatch.slots import Slots
from shorttail.dispatch.tickets import Declined, Fate, Ticket
from shorttail.dispatch.waits import Waits

TICK_SECONDS = 0.05
_TARGET_SHARE = 0.9
"""The rest of the target is left for the gateway, and for errors in the expected latency."""
_PATIENCE_SHARE = 0.7
"""A request that has waited for this share of what it can afford looks for another pool."""
_LEAST_MEMORY_SECONDS, _MEMORY_TARGETS = 10, 4
"""How long a sample of latency is believed: these seconds, or this many times the target."""


class Dispatcher:
    def __init__(self, settings: PoolSettings, on_demoted: Callable[[Ticket], None]) -> None:
        self.slots, self.line = Slots(settings), Line()
        self._settings, self._on_demoted = settings, on_demoted
        self._first_token, self._whole = (
            Latency(max(_LEAST_MEMORY_SECONDS, _MEMORY_TARGETS * (target or 0)))
            for target in (settings.first_token_seconds, settings.end_to_end_seconds)
        )
        self._down_at = -math.inf
        self._waits = Waits()

    def submit(self, ticket: Ticket, now: float) -> None:
        ticket.fate = Fate.WAITING
        self._schedule(ticket, now)
        if ticket.may_overflow and ticket.latest_start < now:
            self._settle(ticket, Fate.AT_RISK, now)  # Even a free slot would not save it here.
        elif self.slots.down and not ticket.held:
            # One failed connection does not prove that the Service has no pod.
            self.slots.take(ticket, self.slots.service, now)
            self._settle(ticket, Fate.SENT, now)
        else:
            self._line_up(ticket, now)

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
        self.slots.fitness.ended(self.slots.pod_of(ticket), ticket, failed, gap_seconds, now)
        if not (failed or ticket.terms.priority):
            self._whole.add(ticket.prompt.characters, now - ticket.sent_at, now)
        self.leave(ticket, now)

    def leave(self, ticket: Ticket, now: float) -> None:
        """Frees whatever the request has: its slot, or its place in the line."""
        if ticket.fate is Fate.WAITING:
            self._drop(ticket, Fate.EXPIRED, now)
        elif self.slots.release(ticket):
            self._dispatch(now)

    def declined(self, ticket: Ticket, why: Declined, now: float) -> None:
        """A pod did no work for the request, which goes to the Service or is submitted again."""
        pod, ticket.declined_by = self.slots.pod_of(ticket), ticket.address
        self.slots.fitness.ended(pod, ticket, True, None, now)
        self.slots.release(ticket)
        if why is Declined.DRAINING:
            # The list of pods is stale, so others may be draining too. The Service's is not.
            pod.draining = True
            pod.eject(now)
            self.slots.take(ticket, self.slots.service, now)

    def unreachable(self, ticket: Ticket) -> bool:
        """Nothing accepted a connection. Says whether the request may be submitted again."""
        pod = self.slots.pod_of(ticket)
        self.slots.release(ticket)
        if not pod.address and self._settings.hold_seconds is None:
            return False
        pod.reachable, ticket.held = False, not pod.address
        return True

    def tick(self, now: float) -> None:
        """Call this every `TICK_SECONDS`. It also acts on any change to `slots`."""
        self.slots.fitness.find_silent(now)
        self._down_at = now if self.slots.down else self._down_at
        self._dispatch(now)
        for ticket in self.line:
            if fate := self._overdue(ticket, now):
                self._drop(ticket, fate, now)

    @property
    def waiting(self) -> int:
        """How many requests wait, of those that the SLA covers."""
        return sum(not ticket.terms.priority for ticket in self.line)

    @property
    def held(self) -> int:
        """The requests that wait for a pool with no pod."""
        return self.waiting if self.slots.down else 0

    @property
    def queued(self) -> int:
        """Those that wait for a slot."""
        return self.waiting - self.held

    @property
    def known_concurrency(self) -> float:
        """Zero until the limit is known."""
        return self.slots.limit.total if self.slots.limit.known else 0

    def longest_wait(self, now: float) -> float:
        """The longest wait in the last minute, of the requests that the SLA covers."""
        open_waits = (now - t.arrived_at for t in self.line if not t.terms.priority)
        return max([self._waits.longest(now), *open_waits])

    def _schedule(self, ticket: Ticket, now: float) -> None:
        ticket.latest_start = ticket.due = self._latest_start(ticket, now)
        if ticket.demoted:
            ticket.due = ticket.arrived_at
        elif ticket.due == math.inf:
            # With no deadline, it takes its turn among the streams that came with it.
            usual_slack = _TARGET_SHARE * (self._settings.first_token_seconds or 0)
            ticket.due = ticket.arrived_at + usual_slack

    def _line_up(self, ticket: Ticket, now: float) -> None:
        self.line.add(ticket)
        self._dispatch(now)
        if ticket.fate is Fate.WAITING and ticket.may_overflow:
            expires_at = ticket.arrived_at + ticket.terms.max_wait_seconds
            slack = min(ticket.latest_start, expires_at) - now
            ticket.at_risk_from = now + _PATIENCE_SHARE * slack
            if self._expected_wait(ticket) > slack:
                self._drop(ticket, Fate.AT_RISK, now)
        while self._is_over_full():
            self._drop(self.line.last(), Fate.NO_ROOM, now)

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

    def _expected_wait(self, ticket: Ticket) -> float:
        """Every slot comes free once in the time that a request usually takes."""
        if not (self._whole.mean_seconds and self.slots.in_flight):
            return math.inf
        return (self.line.ahead_of(ticket) + 1) * self._whole.mean_seconds / self.slots.in_flight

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
            self._waits.add(now - ticket.arrived_at, now)
        ticket.fate = fate
        ticket.may_overflow &= fate is not Fate.AT_RISK
        ticket.notify()
