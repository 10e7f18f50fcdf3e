"""The loop that runs the batches. It stands for vLLM's engine core, which is a process apart."""

import asyncio
import time
from collections.abc import AsyncGenerator

from shorttail.sandbox.engine import faults
from shorttail.sandbox.engine.batching import Batcher, Job
from shorttail.sandbox.engine.metrics import Metrics


class Core:
    def __init__(self, batcher: Batcher, metrics: Metrics, stream_interval: int = 1) -> None:
        self._batcher, self._metrics, self._stream_interval = batcher, metrics, stream_interval
        self._listeners: dict[Job, asyncio.Event] = {}
        self._work = asyncio.Event()

    @property
    def unfinished(self) -> int:
        return len(self._listeners)

    async def run(self) -> None:
        batcher, due = self._batcher, 0.0
        while True:
            if not (batcher.running or batcher.waiting):
                self._metrics.batch(batcher)
                self._work.clear()
                await self._work.wait()
                due = time.monotonic()
            # Steps follow a timetable, so that a busy host does not make the simulated GPU slower.
            step = batcher.begin_step(time.monotonic()) * faults.current().slowdown
            due = max(due, time.monotonic() - 0.01) + step
            await asyncio.sleep(due - time.monotonic())
            while faults.current().stall:
                await asyncio.sleep(faults.POLL_SECONDS)
            now = time.monotonic()
            for job in batcher.end_step():
                self._metrics.advanced(job, now)
                if job.done or (job.produced - 1) % self._stream_interval == 0:
                    self._listeners[job].set()
            # Only the core updates the gauges, so they keep their last value while it is frozen.
            self._metrics.batch(batcher)

    async def generate(self, job: Job) -> AsyncGenerator[int, None]:
        """How many tokens have been made since the last time."""
        news = self._listeners[job] = asyncio.Event()
        try:
            await asyncio.sleep(faults.current().delay)
            job.queued_at = time.monotonic()
            self._batcher.waiting.append(job)
            self._work.set()
            sent = 0
            while sent < job.output_tokens and job.ending != "abort":
                await news.wait()
                news.clear()
                count, sent = job.produced - sent, job.produced
                yield count
        finally:
            # The scheduler's counters never hear of a client that has left.
            del self._listeners[job]
            self._batcher.drop(job)

    def abort_all(self) -> None:
        for job, news in self._listeners.items():
            job.ending = "abort"
            self._batcher.drop(job)
            news.set()
