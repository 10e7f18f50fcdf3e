"""The clients: the requests that they send, and what they saw of the answers."""

import math
from array import array
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from enum import StrEnum

import numpy as np

from shorttail.sandbox.engine.batching import Job
from shorttail.sandbox.load import Request

_SPREAD = 0.5
_BLOCK = 512
"""Random numbers are drawn this many at a time, which is far quicker than one by one."""


class Loss(StrEnum):
    FAILED = "failed"
    REFUSED = "refused"
    GAVE_UP = "gave up"
    CUT = "cut"


@dataclass
class Tally:
    """What clients saw of the requests that they sent."""

    first_token_seconds: "array[float]" = field(default_factory=lambda: array("d"))
    """Of each request whose answer has begun, and has not been cut."""
    token_seconds: "array[float]" = field(default_factory=lambda: array("d"))
    """The mean time between tokens, of each whole answer."""
    lost: Counter[Loss] = field(default_factory=Counter)
    sent_to: Counter[str] = field(default_factory=Counter)
    """By Deployment."""

    @property
    def sent(self) -> int:
        return self.sent_to.total()

    def late(self, target_seconds: float) -> int:
        """A request that was lost, or that still waits for its first token, is late too."""
        on_time = np.count_nonzero(np.asarray(self.first_token_seconds) <= target_seconds)
        return self.sent - int(on_time)

    def first_token_percentile(self, percentile: float) -> float:
        """Only requests that were answered count."""
        return float(np.percentile(self.first_token_seconds or [math.nan], percentile))

    def late_share(self, target_seconds: float) -> float:
        return self.late(target_seconds) / max(1, self.sent)


@dataclass(eq=False, kw_only=True, slots=True)
class Call(Job):
    """A request on its way through the gateway and an engine."""

    tally: Tally
    gives_up_at: float
    region: str | None = None
    """The region that the client asks for by a header."""
    headers: Mapping[str, str] | None = None

    def on_first_token(self, now: float) -> None:
        self.first_token_at = now
        self.tally.first_token_seconds.append(now - self.arrived_at)

    def on_end(self, now: float) -> None:
        self.tally.token_seconds.append(
            (now - self.first_token_at) / max(1, self.output_tokens - 1)
        )

    def on_lost(self, loss: Loss) -> None:
        self.tally.lost[loss] += 1
        if self.first_token_at:
            self.tally.first_token_seconds.remove(self.first_token_at - self.arrived_at)


class Clients:
    """Poisson arrivals with log-normal sizes. Any attribute may be changed between passes."""

    def __init__(self, rps: float = 0, seed: int = 0, prompt_spread: float = _SPREAD) -> None:
        """`prompt_spread` is the standard deviation of the logarithm of a prompt's length."""
        self.rps = rps
        self.prompt_tokens, self.output_tokens = 400.0, 170.0
        self.patience_seconds = math.inf
        """A client leaves if it has had no token by then."""
        self.regions: dict[str, float] = {}
        """The share of requests that name each region."""
        self.headers: Mapping[str, str] | None = None
        self.tally = Tally()
        """Requests are counted in the one that is here when they are sent."""
        self._draws = _draws(seed, prompt_spread)
        self._gap, *self._next = next(self._draws)

    def send(self, start: float, end: float) -> list[Call]:
        """The same seed gives the same requests, however the time is cut into spans."""
        calls, now, rps, gap = [], start, self.rps, self._gap
        prompt, output, choice = self._next
        while gap < (end - now) * rps:
            now += gap / rps
            call = Call(
                int(prompt * self.prompt_tokens) + 1,
                int(output * self.output_tokens) + 1,
                now,
                tally=self.tally,
                gives_up_at=now + self.patience_seconds,
                headers=self.headers,
            )
            if self.regions:
                call.region = self._region(choice)
            calls.append(call)
            gap, prompt, output, choice = next(self._draws)
        self._gap, self._next = gap - (end - now) * rps, [prompt, output, choice]
        return calls

    def _region(self, choice: float) -> str | None:
        for region, share in self.regions.items():
            if (choice := choice - share) < 0:
                return region
        return None


class RecordedClients(Clients):
    """Sends given requests, such as a trace's. Their offsets count from `start`."""

    def __init__(self, requests: Iterable[Request], start: float) -> None:
        super().__init__()
        self._left, self._start = sorted(requests, key=lambda r: -r.offset), start

    def send(self, start: float, end: float) -> list[Call]:
        calls = []
        while self._left and (at := self._start + self._left[-1].offset) < end:
            request = self._left.pop()
            sizes = request.input_tokens, max(1, request.output_tokens)
            gives_up_at = at + (request.patience or math.inf)
            calls.append(Call(*sizes, at, tally=self.tally, gives_up_at=gives_up_at))
        return calls


def _draws(seed: int, prompt_spread: float) -> Iterator[list[float]]:
    """For each request: the gap before it and its two sizes, each with a mean of 1, and a lot."""
    chance, spread = np.random.default_rng(seed), np.array([[prompt_spread], [_SPREAD]])
    while True:
        sizes = chance.lognormal(-(spread**2) / 2, spread, (2, _BLOCK))
        yield from np.column_stack(
            [chance.exponential(size=_BLOCK), *sizes, chance.random(_BLOCK)]
        ).tolist()
