"""One pod's engine. It counts requests as `tests/contract` shows vLLM to."""

import math
import random
from abc import ABC, abstractmethod
from bisect import bisect_left
from collections import deque
from dataclasses import dataclass
from heapq import heapify, heappop, heappush
from itertools import count
from typing import NamedTuple, cast

from shorttail.sandbox.engine import faults
from shorttail.sandbox.engine.batching import Batcher, Hardware
from shorttail.sandbox.engine.metrics import EDGES, HTTP_EDGES
from shorttail.sim.clients import Call, Loss

FIRST_TOKEN_EDGES = (*EDGES["time_to_first_token"], math.inf)
END_TO_END_EDGES = (*EDGES["request_latency"], math.inf)
HTTP_DURATION_EDGES = (*HTTP_EDGES, math.inf)


@dataclass(frozen=True)
class Faults(faults.Faults):
    """The sandbox's faults, and some more."""

    delayed_percent: float = 100
    """The requests that `delay` applies to."""
    crashes: bool = False
    """The engine exits each time that it has loaded."""
    search_seconds: float = 0.02
    """What an application in the pod reports for each search of its index."""


class Sums(NamedTuple):
    """The totals of the engine's histograms, in seconds, and the gaps between tokens."""

    first_token: float
    queue: float
    prefill: float
    decode: float
    gaps: int


class Scrape(NamedTuple):
    """What the engine exports at one moment. Counters and buckets count from its start."""

    at: float
    finished: int
    http_ok: int
    http_errors: int
    refused: int
    first_tokens: int
    prompt_tokens: int
    output_tokens: float
    running: int
    waiting: int
    connections: int
    first_token: tuple[int, ...]
    end_to_end: tuple[int, ...]
    http_duration: tuple[int, ...]
    search: tuple[int, ...]
    progress: int
    """It rises whenever the core has made a token."""
    sums: Sums


class Engine(ABC):
    """The HTTP server and its counters. A subclass is the core, which runs the batches."""

    def __init__(self, hardware: Hardware, most_unfinished: float, chance: random.Random) -> None:
        self.faults = Faults()
        self.connections = 0
        self._hardware, self._most_unfinished, self._chance = hardware, most_unfinished, chance
        self._incoming: list[tuple[float, int, Call]] = []
        """A heap of the requests that have yet to reach the core, by when they will."""
        self._waiting: deque[Call] = deque()
        self._order = count()
        self._finished = self._http_ok = self._http_errors = self._refused = 0
        self._first_tokens = self._prompt_tokens = self._progress = 0
        self._output_tokens = 0.0
        self._first_token_seconds = self._queue_seconds = self._prefill_seconds = 0.0
        self._decode_seconds, self._gaps = 0.0, 0
        self._gauges = (0, 0)
        self._first_token = [0] * len(FIRST_TOKEN_EDGES)
        self._search = [0] * len(FIRST_TOKEN_EDGES)
        self._end_to_end = [0] * len(END_TO_END_EDGES)
        self._http_duration = [0] * len(HTTP_DURATION_EDGES)

    def submit(self, call: Call) -> None:
        faults, due = self.faults, call.arrived_at
        if faults.error_percent and 100 * self._chance.random() < faults.error_percent:
            self._turn_away(call, Loss.FAILED)
            return
        if faults.delay and 100 * self._chance.random() < faults.delayed_percent:
            due += faults.delay
        self.connections, call.queued_at = self.connections + 1, due
        heappush(self._incoming, (due, next(self._order), call))

    def run(self, start: float, end: float) -> None:
        if not self.connections and self._gauges == (0, 0):
            return
        answers, ended = self._first_tokens, self._finished
        if self.faults.stall:
            while self._incoming and self._incoming[0][0] <= end:
                self._arrive(heappop(self._incoming)[2])
            self._freeze(start, end)
        else:
            self._work(start, end)
        self._drop_impatient(end)
        for entry in [entry for entry in self._incoming if entry[2].gives_up_at <= end]:
            self._incoming.remove(entry)
            self._give_up(entry[2])
        heapify(self._incoming)
        search = bisect_left(FIRST_TOKEN_EDGES, self.faults.search_seconds)
        self._search[search] += self._first_tokens - answers
        # Only the core updates the gauges, so they keep their last value while it is frozen.
        if not self.faults.stall:
            self._gauges = len(self._running()), len(self._waiting)
            self._progress += bool(self._gauges[0] or self._finished > ended)

    def kill(self) -> None:
        for call in (*self._running(), *self._waiting, *(call for *_, call in self._incoming)):
            call.on_lost(Loss.CUT)

    def gauges(self) -> tuple[int, int]:
        """The requests running and waiting."""
        return self._gauges

    def scrape(self, now: float) -> Scrape:
        return Scrape(
            now,
            self._finished,
            self._http_ok,
            self._http_errors,
            self._refused,
            self._first_tokens,
            self._prompt_tokens,
            self._output_tokens,
            *self._gauges,
            self.connections,
            tuple(self._first_token),
            tuple(self._end_to_end),
            tuple(self._http_duration),
            tuple(self._search),
            self._progress,
            Sums(
                self._first_token_seconds,
                self._queue_seconds,
                self._prefill_seconds,
                self._decode_seconds,
                self._gaps,
            ),
        )

    @abstractmethod
    def _work(self, start: float, end: float) -> None: ...

    @abstractmethod
    def _freeze(self, start: float, end: float) -> None: ...

    @abstractmethod
    def _running(self) -> list[Call]: ...

    def _arrive(self, call: Call) -> None:
        limit = self._most_unfinished
        if limit < math.inf and len(self._running()) + len(self._waiting) >= limit:
            self.connections, self._refused = self.connections - 1, self._refused + 1
            self._turn_away(call, Loss.REFUSED)
        else:
            self._waiting.append(call)

    def _turn_away(self, call: Call, loss: Loss) -> None:
        self._http_errors += 1
        self._http_duration[0] += 1
        call.on_lost(loss)

    def _drop_impatient(self, now: float) -> None:
        """Only the head of the queue is looked at, since it has waited longest."""
        while self._waiting and self._waiting[0].gives_up_at <= now:
            self._give_up(self._waiting.popleft())

    def _give_up(self, call: Call) -> None:
        """The scheduler's counters never hear of a client that left. To HTTP, it is a 2xx."""
        self._close(call.gives_up_at - call.arrived_at)
        call.on_lost(Loss.GAVE_UP)

    def _start_answer(self, call: Call, now: float) -> None:
        self._first_tokens += 1
        self._prompt_tokens += call.prompt_tokens
        self._first_token[bisect_left(FIRST_TOKEN_EDGES, now - call.arrived_at)] += 1
        self._first_token_seconds += now - call.arrived_at
        call.last_token_at = now
        call.on_first_token(now)

    def _end_answer(self, call: Call, now: float) -> None:
        self._finished += 1
        self._end_to_end[bisect_left(END_TO_END_EDGES, now - call.arrived_at)] += 1
        self._queue_seconds += call.scheduled_at - call.queued_at
        self._prefill_seconds += call.last_token_at - call.scheduled_at
        self._decode_seconds += now - call.last_token_at
        self._gaps += call.output_tokens - 1
        self._close(now - call.arrived_at)
        call.on_end(now)

    def _close(self, seconds: float) -> None:
        self.connections -= 1
        self._http_ok += 1
        self._http_duration[bisect_left(HTTP_DURATION_EDGES, seconds)] += 1


class SteppedEngine(Engine):
    """Takes every forward pass, with the same batching code as the sandbox's engine."""

    def __init__(self, hardware: Hardware, most_unfinished: float, chance: random.Random) -> None:
        super().__init__(hardware, most_unfinished, chance)
        self._batcher = Batcher(hardware)
        self._waiting = cast("deque[Call]", self._batcher.waiting)
        self._step_ends_at: float | None = None

    def _work(self, start: float, end: float) -> None:
        batcher, incoming, now = self._batcher, self._incoming, start
        while True:
            if self._step_ends_at is not None:
                now = min(self._step_ends_at, end)
            elif not (batcher.running or batcher.waiting):
                if not incoming or incoming[0][0] > end:
                    return
                now = incoming[0][0]
            while incoming and incoming[0][0] <= now:
                self._arrive(heappop(incoming)[2])
            if self._step_ends_at is not None:
                if self._step_ends_at > end:
                    return
                self._end_step(now)
            self._drop_impatient(now)
            if batcher.running or batcher.waiting:
                self._step_ends_at = now + batcher.begin_step(now) * self.faults.slowdown

    def _end_step(self, now: float) -> None:
        advanced = cast("list[Call]", self._batcher.end_step())
        self._output_tokens, self._step_ends_at = self._output_tokens + len(advanced), None
        for call in advanced:
            if call.produced == 1:
                self._start_answer(call, now)
            if call.done:
                self._end_answer(call, now)

    def _freeze(self, start: float, end: float) -> None:
        if self._step_ends_at is not None:
            self._step_ends_at += end - start

    def _running(self) -> list[Call]:
        return cast("list[Call]", self._batcher.running)


class CoarseEngine(Engine):
    """Takes two events for each request, which is quick enough for days of traffic.

    A request's duration is fixed when it is admitted, from the size of the batch at that moment.
    """

    def __init__(self, hardware: Hardware, most_unfinished: float, chance: random.Random) -> None:
        super().__init__(hardware, most_unfinished, chance)
        self._ends: list[tuple[float, int, Call]] = []

    def _work(self, start: float, end: float) -> None:
        incoming, ends, waiting, now = self._incoming, self._ends, self._waiting, start
        while True:
            if waiting:
                self._drop_impatient(now)
            while waiting and len(ends) < self._hardware.batch_limit:
                self._admit(waiting.popleft(), now)
            arrives = incoming[0][0] if incoming else math.inf
            leaves = ends[0][0] if ends else math.inf
            if (now := min(arrives, leaves)) > end:
                return
            if arrives < leaves:
                self._arrive(heappop(incoming)[2])
            else:
                call = heappop(ends)[2]
                self._output_tokens += call.output_tokens / 2
                self._end_answer(call, now)

    def _admit(self, call: Call, now: float) -> None:
        size, slowdown = len(self._ends) + 1, self.faults.slowdown
        step = self._hardware.step(size, 0) * slowdown
        prefill = self._hardware.seconds_per_prompt_token * call.prompt_tokens * slowdown
        call.scheduled_at = now
        self._start_answer(call, now + step + prefill)
        # Tokens are made all through a request, so half count at each end of it.
        self._output_tokens += call.output_tokens / 2
        # A prompt holds up the whole batch, so a request waits for as many prompts as run with it.
        ends_at = now + call.output_tokens * step + size * prefill
        heappush(self._ends, (ends_at, next(self._order), call))

    def _freeze(self, start: float, end: float) -> None:
        self._ends = [(at + end - start, order, call) for at, order, call in self._ends]

    def _running(self) -> list[Call]:
        return [call for *_, call in self._ends]
