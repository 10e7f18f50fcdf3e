"""Continuous batching, with no clock: latency follows from load and token counts alone."""

import math
from collections import deque
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Hardware:
    batch_limit: int = 16
    step_seconds: float = 0.012
    """One forward pass, which gives every running request a token."""
    seconds_per_sequence: float = 0.0003
    seconds_per_prompt_token: float = 0.00002
    memory_tokens: float = math.inf
    """A request is admitted only if there is room for its prompt and its whole answer."""

    def step(self, sequences: int, prompt_tokens: int) -> float:
        """The seconds that one forward pass takes."""
        return (
            self.step_seconds
            + self.seconds_per_sequence * sequences
            + self.seconds_per_prompt_token * prompt_tokens
        )


@dataclass(eq=False, slots=True)
class Job:
    prompt_tokens: int
    output_tokens: int
    arrived_at: float
    produced: int = 0
    queued_at: float = 0
    scheduled_at: float = 0
    first_token_at: float = 0
    last_token_at: float = 0
    ending: str = "length"
    """vLLM's finish reason."""

    @property
    def done(self) -> bool:
        return self.produced >= self.output_tokens


@dataclass
class Batcher:
    hardware: Hardware
    waiting: deque[Job] = field(default_factory=deque)
    running: list[Job] = field(default_factory=list)

    def begin_step(self, now: float) -> float:
        """Admits what fits, and returns how long the step takes."""
        hardware, prompt_tokens = self.hardware, 0
        while self.waiting and self._has_room_for(self.waiting[0]):
            self.running.append(self.waiting.popleft())
            self.running[-1].scheduled_at = now
            prompt_tokens += self.running[-1].prompt_tokens
        return hardware.step(len(self.running), prompt_tokens)

    def end_step(self) -> list[Job]:
        """Returns the jobs that got a token."""
        advanced = self.running
        for job in advanced:
            job.produced += 1
        self.running = [job for job in advanced if not job.done]
        return advanced

    def _has_room_for(self, job: Job) -> bool:
        if len(self.running) >= self.hardware.batch_limit:
            return False
        room = self.hardware.memory_tokens - job.prompt_tokens - job.output_tokens
        return room == math.inf or self.tokens_held <= room or not self.running

    @property
    def tokens_held(self) -> int:
        return sum(job.prompt_tokens + job.output_tokens for job in self.running)

    def drop(self, job: Job) -> None:
        if job in self.running:
            self.running.remove(job)
        elif job in self.waiting:
            self.waiting.remove(job)
