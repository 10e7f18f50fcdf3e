"""A request's wait for a slot, and its report on the pod that it was given."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from typing import TypeVar

from shorttail import streams
from shorttail.api.frontdoor import DoorConfig, Upstream, priority_label
from shorttail.dispatch.dispatcher import TICK_SECONDS, Dispatcher
from shorttail.dispatch.settings import PoolSettings
from shorttail.dispatch.tickets import Declined, Fate, Terms, Ticket
from shorttail.frontdoor import retries
from shorttail.frontdoor.call import Answer, Call, Refusal, Unreachable
from shorttail.frontdoor.clients import REQUEST_BYTES
from shorttail.frontdoor.metrics import Metrics
from shorttail.frontdoor.tracing import Tracing

_SESSIONS = Terms("websocket")
_LEAST_GAPS = 8
"""Fewer gaps between tokens say too little about a pod's speed."""

T = TypeVar("T")


class Queue:
    """With neither `queue` nor `hold`, it passes every request straight to the Service."""

    def __init__(
        self, upstream: Upstream, config: DoorConfig, metrics: Metrics, tracing: Tracing
    ) -> None:
        self._pool, self._metrics, self._tracing = upstream.pool, metrics, tracing
        self._pods, self._hold = upstream.pods, config.hold
        demoted = metrics.demoted.labels(upstream.pool)
        self.dispatcher = Dispatcher(PoolSettings.of(config, upstream), lambda _: demoted.inc())
        metrics.follow(upstream.pool, self.dispatcher)

    async def keep_time(self) -> None:
        while True:
            await asyncio.sleep(TICK_SECONDS)
            self.dispatcher.tick(time.monotonic())

    @property
    def uses_the_service(self) -> bool:
        return not self.dispatcher.slots.reachable

    def would_be_on_time(self, call: Call) -> bool:
        return self.dispatcher.would_be_on_time(_ticket(call, lambda: None), time.monotonic())

    async def send(self, call: Call, attempt: Callable[[str], Awaitable[Answer]]) -> Answer:
        """`attempt` sends the request to an address or, if that is empty, to the Service."""
        ticket = _ticket(call, (settled := asyncio.Event()).set)
        try:
            while True:
                await self._wait(ticket, settled)
                if ticket.fate is Fate.AT_RISK:
                    if call.elsewhere and (answer := await call.elsewhere(call, False)):
                        return answer
                elif answer := await self._unless_held(ticket, self._try_pod(ticket, attempt)):
                    return self._watched(answer, ticket)
        except BaseException:
            self.dispatcher.leave(ticket, time.monotonic())
            raise

    async def open_session(self, attempt: Callable[[], Awaitable[T]]) -> T:
        """A session may be idle for long, so it takes no slot. It can only be held."""
        settled = asyncio.Event()
        ticket = Ticket(time.monotonic(), settled.set, _SESSIONS, takes_slot=False, streams=False)
        try:
            while True:
                await self._wait(ticket, settled)
                if (opened := await self._unless_held(ticket, attempt())) is not None:
                    return opened
        finally:
            self.dispatcher.leave(ticket, time.monotonic())

    async def _wait(self, ticket: Ticket, settled: asyncio.Event) -> None:
        settled.clear()
        self.dispatcher.submit(ticket, time.monotonic())
        if not settled.is_set():
            with self._tracing.span("queue"):
                await settled.wait()
        if ticket.fate is Fate.NO_ROOM:
            raise Refusal(429, "queue_full", f"Too many requests are waiting for {self._pool}.")
        if ticket.fate is Fate.EXPIRED:
            waited = f"{ticket.terms.max_wait_seconds:g}s"
            raise Refusal(429, "queue_timeout", f"{self._pool} had no room within {waited}.")
        if ticket.fate is Fate.NOT_READY and self._hold:
            message = f"{self._pool} did not start within {self._hold.timeout}."
            raise Refusal(503, "pool_not_ready", message)

    async def _unless_held(self, ticket: Ticket, sending: Awaitable[T]) -> T | None:
        """None if no work was done, and the request is to wait again."""
        try:
            return await sending
        except Unreachable:
            if self.dispatcher.unreachable(ticket):
                return None
            raise

    async def _try_pod(
        self, ticket: Ticket, attempt: Callable[[str], Awaitable[Answer]]
    ) -> Answer | None:
        answer = await self._try(ticket, attempt)
        if answer.status < 500 or not (ticket.address and self._pods) or ticket.declined_by:
            return answer
        why = await retries.no_work_done(answer, ticket.streams, vllm=self._pods.vllm)
        if why is None:
            return answer
        answer.close()
        self.dispatcher.declined(ticket, why, time.monotonic())
        return await self._try(ticket, attempt) if why is Declined.DRAINING else None

    async def _try(self, ticket: Ticket, attempt: Callable[[str], Awaitable[Answer]]) -> Answer:
        try:
            return await attempt(ticket.address)
        except Refusal as refusal:
            if refusal.code == "no_answer":
                self.dispatcher.ended(ticket, True, None, time.monotonic())
            raise

    def _watched(self, answer: Answer, ticket: Ticket) -> Answer:
        used = self._metrics.slot_seconds.labels(self._pool, priority_label(ticket.terms.priority))
        watch = _Watch(self.dispatcher, ticket, answer, used.inc)
        answer.read, answer.close = watch.read, watch.close
        return answer


class _Watch:
    """Times an answer as it is read, and frees its slot when it ends."""

    def __init__(
        self, dispatcher: Dispatcher, ticket: Ticket, answer: Answer, used: Callable[[float], None]
    ) -> None:
        """`used` is told for how many seconds the request had its slot."""
        self._dispatcher, self._ticket = dispatcher, ticket
        self._used: Callable[[float], None] | None = used
        self._read, self._close, self._status = answer.read, answer.close, answer.status
        timed = ticket.streams and answer.is_stream and answer.status == 200
        self._events = streams.Events() if timed else None
        self._gaps, self._gap_seconds = 0, 0.0
        self._over = self._said_done = False

    async def read(self) -> bytes:
        # Only the wait for the pod is timed, so that a slow client is not held against it.
        asked_at = time.monotonic()
        try:
            chunk = await self._read()
        except Refusal:
            self._end(failed=True)
            raise
        if not chunk:
            self._end(failed=bool(self._events and self._events.failed))
        elif self._ticket.answering:
            self._gaps += 1
            self._gap_seconds += time.monotonic() - asked_at
        elif self._events and any(map(streams.has_token, self._events.feed(chunk))):
            self._dispatcher.first_token(self._ticket, time.monotonic())
            self._events = None
        self._said_done = b"[DONE]" in chunk[-16:]
        return chunk

    def close(self) -> None:
        # Many clients hang up at [DONE], without waiting for the end of the body.
        if self._said_done or self._status >= 500:
            self._end(failed=bool(self._events and self._events.failed))
        if used := self._used:
            used(time.monotonic() - self._ticket.sent_at)
        self._over, self._events, self._used = True, None, None
        self._close()
        self._dispatcher.leave(self._ticket, time.monotonic())

    def _end(self, *, failed: bool) -> None:
        # A client's own mistake says nothing about the pod.
        if not (self._over or 400 <= self._status < 500):
            gap = self._gap_seconds / self._gaps if self._gaps >= _LEAST_GAPS else None
            failed |= self._status >= 500
            self._dispatcher.ended(self._ticket, failed, gap, time.monotonic())
        self._over = True


def _ticket(call: Call, notify: Callable[[], None]) -> Ticket:
    return Ticket(
        call.began or time.monotonic(),
        notify,
        call.terms,
        call.body.prompt,
        size=REQUEST_BYTES + len(call.body.raw),
        streams=call.streaming,
        may_overflow=call.elsewhere is not None,
    )
