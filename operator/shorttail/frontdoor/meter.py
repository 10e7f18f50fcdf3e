"""Times one request as its bytes pass, and counts what became of it."""

import time

from shorttail import streams
from shorttail.api.frontdoor import Ending
from shorttail.frontdoor.budget import Claim
from shorttail.frontdoor.call import Answer, Kind, Refusal
from shorttail.frontdoor.metrics import Metrics

_LARGEST_READ_BODY = 1 << 20
_NO_ROOM = (429, 503)
_SHEDDING = ("queue_full", "queue_timeout", "pool_not_ready")


def ending_of_status(status: int, *, hosted: bool = False) -> Ending:
    if status < 300:
        return Ending.ANSWERED
    if status in _NO_ROOM:
        return Ending.REFUSED
    # The client wrote its request for the primary, so what a hosted API dislikes is our failure.
    return Ending.FAILED if status >= 500 or hosted else Ending.INVALID


class Meter:
    def __init__(self, metrics: Metrics, pool: str, began: float, streaming: bool = False) -> None:
        self._metrics, self._pool, self._began, self._streaming = metrics, pool, began, streaming
        self._events, self._whole = streams.Events(), bytearray()
        self._gap = metrics.gap.labels(pool)
        self._first = self._last = 0.0
        self._chunks, self._last_is_unread = 0, False
        self._usage: dict[str, int] = {}
        self._tier: object = None

    def passed(self, chunk: bytes, answer: Answer, claim: Claim) -> None:
        """What `claim` has no room for goes to the client unread."""
        self._streaming = answer.is_stream
        if not answer.is_stream:
            part = chunk[: _LARGEST_READ_BODY - len(self._whole)]
            self._whole += part if claim.try_resize(len(self._whole) + len(part)) else b""
            return
        events, now = self._events, time.monotonic()
        unread = events.unread
        for event in events.feed(chunk):
            self._read(event)
            self._last_is_unread = False
            if streams.has_token(event):
                self._token(answer, now)
        if not claim.try_resize(events.pending_bytes):
            events.skip()
        # A request must not escape the verdict by the length of its events.
        if events.unread > unread:
            self._last_is_unread = True
            self._token(answer, now)

    def _token(self, answer: Answer, now: float) -> None:
        if not self._chunks:
            self._first = now
            self._metrics.first_token.labels(self._pool).observe(now - self._began)
        elif answer.pool is not None:
            self._gap.observe(now - self._last)
        self._last, self._chunks = now, self._chunks + 1

    def has_outcome(self, answer: Answer) -> bool:
        """Many clients hang up at the last event or the first error, and have not given up."""
        return answer.status >= 300 or self._events.done or self._events.failed

    def left(self) -> None:
        self._metrics.cancelled.labels(self._pool).inc()
        self.count(Ending.CANCELLED if self._chunks else Ending.ABANDONED)
        awaited = "first_token" if self._streaming and not self._chunks else "end"
        self._metrics.left_after.labels(self._pool, awaited).observe(self._seconds())

    def refused(self, refusal: Refusal) -> None:
        self.count(Ending.SHED if refusal.code in _SHEDDING else Ending.FAILED)
        self._metrics.duration.labels(self._pool, "refused").observe(self._seconds())

    def ended(self, answer: Answer, kind: Kind, *, cut: bool, hosted: bool, tier: object) -> None:
        """`tier` is the service tier that was asked for."""
        whole = streams.parsed(self._whole) or {}
        self._read(whole)
        events, ending = self._events, ending_of_status(answer.status, hosted=hosted)
        # Only of some APIs is it known how a stream must end.
        must_end = (kind is Kind.COMPLETION and answer.is_stream) or events.has_last_event
        # The Responses API repeats the whole answer in its last event, which may go unread.
        unknown = events.has_last_event and self._last_is_unread
        cut |= must_end and not (events.failed or events.ended or unknown)
        if ending is Ending.ANSWERED and (cut or events.failed or streams.has_failed(whole)):
            unserved = ending_of_status(events.status or 500, hosted=hosted)
            ending = Ending.CUT if self._chunks else unserved
        self.count(ending)
        if ending is Ending.INVALID:
            return
        aborted = events.aborted or streams.was_aborted(whole)
        error = "" if ending is Ending.ANSWERED else "cut" if cut or aborted else "upstream"
        self._metrics.duration.labels(self._pool, error).observe(self._seconds())
        if ending is Ending.ANSWERED and answer.uncounted:
            self._count_tokens(answer.uncounted.pop(), tier, live=answer.pool is not None)

    def count(self, ending: Ending) -> None:
        self._metrics.endings.labels(self._pool, ending).inc()

    def _count_tokens(self, made_by: str, asked_tier: object, *, live: bool) -> None:
        """One who joined a call has caught up at its own pace, which is not the pool's."""
        metrics, usage = self._metrics, {"output": self._chunks} | self._usage
        for kind in ("input", "output"):
            if usage.get(kind):
                metrics.tokens.labels(made_by, kind).observe(usage[kind])
        if live and self._chunks > 1 and usage["output"] > 1:
            per_token = (self._last - self._first) / (usage["output"] - 1)
            metrics.per_token.labels(self._pool).observe(per_token)
        if asked_tier or self._tier:
            metrics.tier(asked_tier, self._tier)

    def _read(self, answer: streams.Json) -> None:
        self._usage |= streams.usage_of(answer)
        self._tier = answer.get("service_tier") or self._tier

    def _seconds(self) -> float:
        return time.monotonic() - self._began
