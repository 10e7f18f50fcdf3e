"""Answers again what has been answered before: the same request, or one that means the same."""

import asyncio
import contextlib
import json
import logging
import time
from collections.abc import Awaitable, Callable, Coroutine
from typing import TYPE_CHECKING, Any

from shorttail import completions, streams
from shorttail.api.durations import seconds
from shorttail.api.frontdoor import ResponseCache
from shorttail.frontdoor import keys
from shorttail.frontdoor.call import Answer, Call, Refusal
from shorttail.frontdoor.flight import Flight
from shorttail.frontdoor.keys import Keys
from shorttail.frontdoor.metrics import Metrics
from shorttail.frontdoor.stores import Answers, Entry, Question, Questions
from shorttail.frontdoor.tracing import Tracing

if TYPE_CHECKING:
    from shorttail.frontdoor.embedding import Embedder, Vector
    from shorttail.frontdoor.sharing import Shared

RESULT_HEADER = "x-shorttail-cache"
LARGEST_ANSWER = 1 << 20
REFRESH_SHARE = 0.2
"""An answer that is asked for in this last part of its life is made afresh, in the background."""
JOINING_SECONDS, REFRESH_SECONDS = 30, 120
"""So that one call that is stuck does not hold up a question for good."""
_GOOD_ENDINGS = ("stop", "length", "tool_calls")

Fetch = Callable[[Call], Awaitable[Answer]]

log = logging.getLogger(__name__)


class Cache:
    def __init__(
        self,
        settings: ResponseCache,
        metrics: Metrics,
        tracing: Tracing,
        embedder: "Embedder | None",
        shared: "Shared | None",
    ) -> None:
        self.questions = Questions()
        self._settings, self._metrics, self._tracing = settings, metrics, tracing
        self._embedder, self._shared = embedder if settings.semantic else None, shared
        self._ttl = seconds(settings.ttl)
        self._answers = Answers(settings.memory_mebibytes << 20)
        self._flights: dict[tuple[str, str], Flight] = {}
        self._background: set[asyncio.Task[None]] = set()

    async def ask(self, call: Call, maker: str, fetch: Fetch) -> Answer:
        wishes = call.headers.get("Cache-Control", "").lower()
        if "no-store" in wishes:
            return self._marked(await fetch(call), "bypass")
        key, vector = keys.of(call, maker, self._settings.vary_headers), None
        with self._tracing.span("cache"):
            if "no-cache" not in wishes and (entry := _fit(await self._get(key.exact), call)):
                if self._ageing(entry):
                    self._in_background(self._refresh(call, key, fetch))
                return self._marked(_replayed(entry, call), "hit")
            if not self._joinable(key, call):
                vector = await self._embed(call, key)
            if "no-cache" not in wishes and (entry := await self._similar(call, key, vector)):
                return self._marked(_replayed(entry, call), "semantic")
        result = "joined" if self._joinable(key, call) else "miss"
        return self._marked(await self._flight(call, key, vector, fetch).join(), result)

    async def keep_warm(self, calls: list[Call], maker: str, fetch: Fetch) -> None:
        while True:
            for call in calls:
                key = keys.of(call, maker, self._settings.vary_headers)
                if not (entry := await self._get(key.exact)) or self._ageing(entry):
                    await self._refresh(call, key, fetch)
            await asyncio.sleep(min(10, self._ttl * REFRESH_SHARE / 2))

    def _ageing(self, entry: Entry) -> bool:
        return entry.expires_at - time.time() < REFRESH_SHARE * self._ttl

    async def _get(self, key: str) -> Entry | None:
        entry = self._answers.get(key)
        # Another front door may have refreshed it already.
        if (
            self._shared
            and (entry is None or self._ageing(entry))
            and (theirs := await self._shared.get(key))
        ):
            self._answers.put(key, entry := theirs)
        return entry

    async def _embed(self, call: Call, key: Keys) -> "Vector | None":
        if self._embedder and key.scope and call.question:
            return await self._embedder.unless_busy(call.question)
        return None

    async def _similar(self, call: Call, key: Keys, vector: "Vector | None") -> Entry | None:
        semantic = self._settings.semantic
        if vector is None or not (
            semantic and key.scope and (found := self.questions.nearest(key.scope, vector))
        ):
            return None
        score, other, text = found
        if semantic.log_nearest or semantic.log_prompts:
            facts = {"score": round(score, 4), "hit": score >= semantic.threshold}
            texts = {"question": call.question, "nearest": text} if semantic.log_prompts else {}
            log.info(
                "Nearest match",
                extra=facts | {"key": key.exact[:12], "nearestKey": other[:12]} | texts,
            )
        return _fit(await self._get(other), call) if score >= semantic.threshold else None

    def _joinable(self, key: Keys, call: Call) -> Flight | None:
        flight = self._flights.get(_flight_key(key, call))
        return flight if flight and time.monotonic() - flight.began < JOINING_SECONDS else None

    def _flight(self, call: Call, key: Keys, vector: "Vector | None", fetch: Fetch) -> Flight:
        name = _flight_key(key, call)

        def landed(answer: Answer | None, content: bytes) -> None:
            if self._flights.get(name) is flight:
                del self._flights[name]
            if answer and answer.status == 200 and len(content) <= 16 * LARGEST_ANSWER:
                whole = (
                    completions.assembled(content) if answer.is_stream else streams.parsed(content)
                )
                self._store(whole or {}, call, key, vector)

        self._flights[name] = flight = self._joinable(key, call) or Flight(fetch(call), landed)
        return flight

    def _store(self, whole: streams.Json, call: Call, key: Keys, vector: "Vector | None") -> None:
        endings = [choice.get("finish_reason") for choice in streams.choices(whole)]
        # Null says that the engine was asked for it, and has none.
        whole = {"usage": None} | whole if call.wants_usage else whole
        entry = Entry(json.dumps(whole).encode(), time.time() + self._ttl)
        if (
            not endings
            or any(e not in _GOOD_ENDINGS for e in endings)
            or len(entry.content) > LARGEST_ANSWER
        ):
            return
        self._answers.put(key.exact, entry)
        question, semantic = None, self._settings.semantic
        # A tool call acts on the very words that were asked.
        if vector is not None and semantic and key.scope and "tool_calls" not in endings:
            text = (call.question or "") * semantic.log_prompts
            self.questions.add(
                question := Question(key.exact, key.scope, entry.expires_at, vector, text)
            )
        if self._shared:
            self._in_background(self._shared.put(key.exact, entry, question))

    async def _refresh(self, call: Call, key: Keys, fetch: Fetch) -> None:
        if self._joinable(key, call):
            return
        with contextlib.suppress(Refusal, TimeoutError):
            async with asyncio.timeout(REFRESH_SECONDS):
                answer = await self._flight(call, key, await self._embed(call, key), fetch).join()
                with contextlib.closing(answer):
                    while await answer.next():
                        pass
            if answer.status != 200:
                log.warning("Refreshing an answer failed with status %d", answer.status)

    def _in_background(self, work: Coroutine[Any, Any, None]) -> None:
        self._background.add(task := asyncio.create_task(work))
        task.add_done_callback(self._background.discard)

    def _marked(self, answer: Answer, result: str) -> Answer:
        self._metrics.cache.labels(result).inc()
        answer.headers[RESULT_HEADER] = result
        return answer


def _flight_key(key: Keys, call: Call) -> tuple[str, str]:
    """Those who share an answer as it is made get the same bytes."""
    return key.exact, json.dumps([call.streaming, (call.body or {}).get("stream_options")])


def _fit(entry: Entry | None, call: Call) -> Entry | None:
    """A stream has token counts only if they were asked for."""
    return (
        entry if entry and (not call.wants_usage or "usage" in json.loads(entry.content)) else None
    )


def _replayed(entry: Entry, call: Call) -> Answer:
    if not call.streaming:
        return Answer.of("application/json", entry.content)
    return Answer.of(
        "text/event-stream",
        completions.streamed(json.loads(entry.content), with_usage=call.wants_usage),
    )
