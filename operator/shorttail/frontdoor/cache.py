"""Answers again what has been answered before: the same request, or one that means the same."""

import asyncio
import contextlib
import hashlib
import json
import logging
import math
import time
from collections.abc import Awaitable, Callable, Coroutine, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from shorttail import completions, streams
from shorttail.api.durations import seconds
from shorttail.api.frontdoor import ResponseCache
from shorttail.api.names import EASY_HEADER
from shorttail.api.sla import Metric
from shorttail.frontdoor import keys
from shorttail.frontdoor.budget import Budget
from shorttail.frontdoor.call import Answer, Call, Refusal
from shorttail.frontdoor.flight import Flight
from shorttail.frontdoor.keys import Keys
from shorttail.frontdoor.metrics import Metrics
from shorttail.frontdoor.racing import Race
from shorttail.frontdoor.stores import Answers, Entry, Question, Questions
from shorttail.frontdoor.tracing import Tracing

if TYPE_CHECKING:
    from shorttail.frontdoor.embedding import Embedder, Vector
    from shorttail.frontdoor.sharing import Shared

RESULT_HEADER = "x-shorttail-cache"
REFRESH_SHARE = 0.2
"""An answer that is asked for in this last part of its life is made afresh, in the background."""
JOINING_SECONDS, REFRESH_SECONDS = 30, 120
"""These limits keep one stuck call from holding up a question for good."""
PATIENCE_SHARE, PATIENCE_SECONDS = 0.5, 5
"""A joiner waits for this share of its target, which leaves the rest for a second call. With no
target, it waits for these seconds."""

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
        budget: Budget,
        targets: Mapping[str, Sequence[float]],
    ) -> None:
        width = embedder.width if embedder else 0
        self.questions = Questions(width)
        self._warm = Questions(width, len(settings.warm.questions) if settings.warm else 0)
        """Warm questions are kept apart, so that no number of others pushes them out."""
        self._budget, self._targets = budget, targets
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
        fresh = "no-cache" in wishes
        with self._tracing.span("cache"):
            if not fresh and (entry := _fit(await self._get(key.exact), call)):
                if self._ageing(entry):
                    call.body.hold()
                    refreshing = self._in_background(self._refresh(call, key, fetch))
                    refreshing.add_done_callback(lambda _: call.body.release())
                return self._marked(self._replayed(entry, call), "hit")
            if fresh or not self._joinable(key, call):
                vector = await self._embed(call, key)
            if not fresh and (entry := await self._similar(call, key, vector)):
                return self._marked(self._replayed(entry, call), "semantic")
        if fresh or not self._joinable(key, call):
            return self._marked(await self._launch(call, key, vector, fetch).join(), "miss")
        return await self._join(call, key, fetch)

    async def keep_warm(self, calls: list[Call], maker: str, fetch: Fetch) -> None:
        listed = [(call, keys.of(call, maker, self._settings.vary_headers)) for call in calls]
        for call, key in listed:
            self._answers.pinned.add(key.exact)
            if self._embedder and key.scope and call.body.question:
                vector = await asyncio.to_thread(self._embedder.embed, call.body.question)
                if vector is not None:
                    self._warm.add(
                        Question(key.exact, key.scope, math.inf, vector, call.body.question)
                    )
        while True:
            for call, key in listed:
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
        if self._embedder and key.scope and call.body.question:
            return await self._embedder.unless_busy(call.body.question)
        return None

    async def _similar(self, call: Call, key: Keys, vector: "Vector | None") -> Entry | None:
        semantic = self._settings.semantic
        if vector is None or not (semantic and key.scope):
            return None
        nearest = (each.nearest(key.scope, vector) for each in (self._warm, self.questions))
        if not (found := sorted(filter(None, nearest), reverse=True)):
            return None
        score, other, text = found[0]
        if semantic.log_nearest or semantic.log_prompts:
            facts = {"score": round(score, 4), "hit": score >= semantic.threshold}
            texts = (
                {"question": call.body.question, "nearest": text} if semantic.log_prompts else {}
            )
            log.info(
                "Nearest match",
                extra=facts | {"key": key.exact[:12], "nearestKey": other[:12]} | texts,
            )
        for other in dict.fromkeys(name for score, name, _ in found if score >= semantic.threshold):
            if (entry := _fit(await self._get(other), call)) and not _calls_a_tool(entry):
                return entry
        return None

    def _patience(self, call: Call) -> float:
        waits = (Metric.TIME_TO_FIRST_TOKEN,) * call.streaming + (Metric.END_TO_END,)
        targets = [target for wait in waits for target in self._targets.get(wait, ())]
        return PATIENCE_SHARE * min(targets) if targets else PATIENCE_SECONDS

    def _joinable(self, key: Keys, call: Call) -> Flight | None:
        flight = self._flights.get(_flight_key(key, call))
        if flight is None or time.monotonic() - flight.began >= JOINING_SECONDS:
            return None
        # Once a joiner has passed on a token, it is too late for a call of its own.
        return flight if flight.silent_seconds < self._patience(call) else None

    async def _join(self, call: Call, key: Keys, fetch: Fetch) -> Answer:
        tried: list[Flight] = []

        def untried() -> Flight | None:
            return None if (flight := self._joinable(key, call)) in tried else flight

        async def attempt() -> Answer:
            """Joiners grow late together, so the first makes a new call and the rest share it."""
            vector = None if untried() else await self._embed(call, key)
            if entry := _fit(self._answers.get(key.exact), call):
                return self._replayed(entry, call)
            tried.append(flight := untried() or self._launch(call, key, vector, fetch))
            return await flight.join()

        self._metrics.cache.labels("joined").inc()
        with Race(attempt()) as race:
            if await race.is_late(self._patience(call)):
                race.add(attempt())
            answer = await race.answer()
        answer.headers[RESULT_HEADER] = "miss" if answer.pool else "joined"
        return answer

    def _launch(self, call: Call, key: Keys, vector: "Vector | None", fetch: Fetch) -> Flight:
        """Makes a call, which those who ask next will join."""
        name, wants_usage = _flight_key(key, call), call.wants_usage
        semantic, question = self._settings.semantic, None
        if vector is not None and semantic and key.scope:
            text = (call.body.question or "") * semantic.log_prompts
            question = Question(key.exact, key.scope, 0, vector, text)

        def landed(answer: Answer | None, content: bytearray) -> None:
            if self._flights.get(name) is flight:
                del self._flights[name]
            if not answer or answer.status != 200 or answer.stand_in:
                return
            read = completions.assembled if answer.is_stream else completions.replayable
            if whole := read(content):
                # A null usage says that the engine was asked for token counts, and gave none.
                whole = {"usage": None} | whole if wants_usage else whole
                self._store(key, json.dumps(whole).encode(), question)

        flight = Flight(fetch(call), call.body, landed, self._budget.claim())
        self._flights[name] = flight
        return flight

    def _store(self, key: Keys, content: bytes, question: Question | None) -> None:
        if not completions.replayable(content):
            return
        self._answers.put(key.exact, entry := Entry(content, time.time() + self._ttl))
        if question and not _calls_a_tool(entry):
            self.questions.add(question := replace(question, expires_at=entry.expires_at))
        else:
            question = None
        if self._shared:
            self._in_background(self._share(self._shared, key, entry, question))

    async def _share(
        self, shared: "Shared", key: Keys, entry: Entry, question: Question | None
    ) -> None:
        # The value is copied into a command, and that into the socket's buffer.
        with contextlib.suppress(Refusal), self._budget.claim(4 * len(entry.content)):
            await shared.put(key.exact, entry, question)

    async def _refresh(self, call: Call, key: Keys, fetch: Fetch) -> None:
        with contextlib.suppress(Refusal, TimeoutError):
            vector = None if self._joinable(key, call) else await self._embed(call, key)
            if self._joinable(key, call):
                return
            async with asyncio.timeout(REFRESH_SECONDS):
                answer = await self._launch(call, key, vector, fetch).join()
                with contextlib.closing(answer):
                    while await answer.next():
                        pass
            if answer.status != 200:
                log.warning("Refreshing an answer failed with status %d", answer.status)

    def _replayed(self, entry: Entry, call: Call) -> Answer:
        kind, content = "application/json", entry.content
        if call.streaming:
            kind = "text/event-stream"
            content = completions.streamed(json.loads(content), with_usage=call.wants_usage)
        return Answer.of(kind, content, self._budget.claim(len(content)).release)

    def _in_background(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        self._background.add(task := asyncio.create_task(work))
        task.add_done_callback(self._background.discard)
        return task

    def _marked(self, answer: Answer, result: str) -> Answer:
        self._metrics.cache.labels(result).inc()
        answer.headers[RESULT_HEADER] = result
        return answer


def _flight_key(key: Keys, call: Call) -> tuple[str, str]:
    """Those who share an answer as it is made get the same bytes, from the same place in line."""
    primary_only = call.headers.get(EASY_HEADER) == "0"
    form = [call.streaming, call.fields.get("stream_options"), primary_only, call.terms.name]
    return key.exact, hashlib.sha256(json.dumps(form).encode()).hexdigest()


def _fit(entry: Entry | None, call: Call) -> Entry | None:
    """A stream has token counts only if they were asked for."""
    return (
        entry if entry and (not call.wants_usage or "usage" in json.loads(entry.content)) else None
    )


def _calls_a_tool(entry: Entry) -> bool:
    """A tool call acts on the very words that were asked, so no other wording gets it."""
    found = streams.choices(json.loads(entry.content))
    return any(choice.get("finish_reason") == "tool_calls" for choice in found)
