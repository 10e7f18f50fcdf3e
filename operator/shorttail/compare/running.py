"""Sends every request to every endpoint, in random order, so that drift falls on all alike."""

import asyncio
import json
import random
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

import httpx

from shorttail import completions, streams
from shorttail.compare.cases import Case

MOST_TRIALS = 2_000_000
LARGEST_ANSWER_BYTES = 64 << 20
_LONGEST_ERROR_BYTES = 2 << 10
_LONGEST_TIER = 100
_MOST_ERROR_TEXTS = 1000
"""Each error's text may have an id of its own, and a long run could not keep them all."""
_MOST_TOKENS = 1 << 53
"""A larger count is nonsense, and may not fit in a float."""


@dataclass(frozen=True, slots=True)
class Endpoint:
    name: str
    url: str
    model: str | None = None
    key: str | None = None
    extra: streams.Json = field(default_factory=dict)

    @property
    def completions_url(self) -> httpx.URL:
        """A bare host, a base that ends in /v1, or the whole path."""
        url = httpx.URL(self.url)
        base = url.path.rstrip("/").removesuffix("/chat/completions") or "/v1"
        return url.copy_with(path=f"{base}/chat/completions")


@dataclass(slots=True)
class Trial:
    case: int
    endpoint: str
    first_token: float | None = None
    first_record: float | None = None
    total: float | None = None
    tokens_per_second: float | None = None
    usage: dict[str, int] = field(default_factory=dict)
    service_tier: str | None = None
    correct: bool | None = None
    error: str | None = None


async def run(
    cases: Sequence[Case],
    endpoints: Sequence[Endpoint],
    *,
    repeat: int,
    concurrency: int,
    timeout: float,
    seed: int,
    finished: Callable[[Trial], None],
) -> list[Trial]:
    waiting, trials = _order(len(cases), endpoints, repeat, seed), []
    total = len(cases) * len(endpoints) * repeat
    errors: dict[str, str] = {}

    async def work(client: httpx.AsyncClient) -> None:
        async with client:
            for number, endpoint in waiting:
                trials.append(trial := Trial(number, endpoint.name))
                try:
                    async with asyncio.timeout(timeout):
                        await _send(client, endpoint, cases[number], trial)
                except TimeoutError:
                    trial.error = f"no whole answer in {timeout:g}s"
                except httpx.HTTPError as error:
                    trial.error = str(error) or type(error).__name__
                if trial.error:
                    if len(errors) < _MOST_ERROR_TEXTS:
                        errors.setdefault(trial.error, trial.error)
                    trial.error = errors.get(trial.error) or trial.error.partition(":")[0]
                finished(trial)

    # Making a client blocks the loop, so all are made before any request is timed.
    tls, workers = httpx.create_ssl_context(), min(concurrency, total)
    clients = [httpx.AsyncClient(timeout=None, verify=tls) for _ in range(workers)]
    await asyncio.gather(*map(work, clients))
    return trials


def _order(
    cases: int, endpoints: Sequence[Endpoint], repeat: int, seed: int
) -> Iterator[tuple[int, Endpoint]]:
    chance = random.Random(seed)
    for _ in range(repeat):
        # A request goes to all endpoints at about the same time, and each is as often the first.
        for number in chance.sample(range(cases), cases):
            yield from ((number, each) for each in chance.sample(endpoints, len(endpoints)))


def has_record(text: str) -> bool:
    """Whether the first JSON list in the text has a whole entry."""
    entries = text.partition("[")[2].lstrip()
    try:
        value, end = json.JSONDecoder().raw_decode(entries)
    except (ValueError, RecursionError):
        return False
    # A number may have more digits to come.
    return isinstance(value, dict | list | str) or entries[end:].lstrip()[:1] in (",", "]")


async def _send(client: httpx.AsyncClient, endpoint: Endpoint, case: Case, trial: Trial) -> None:
    body = case.body | endpoint.extra | ({"model": endpoint.model} if endpoint.model else {})
    body |= {"stream": True, "stream_options": {"include_usage": True}}
    headers = {"Content-Type": "application/json"}
    headers |= {"Authorization": f"Bearer {endpoint.key}"} if endpoint.key else {}
    events, text, chunks, last, received = streams.Events(), "", 0, 0.0, 0
    content = json.dumps(body).encode()
    # A large request is far larger as objects, and others are read while this one waits.
    del body
    began = time.perf_counter()
    async with client.stream(
        "POST", endpoint.completions_url, content=content, headers=headers
    ) as response:
        if not response.is_success:
            trial.error = f"status {response.status_code}: {await _complaint(response)}"
            return
        async for chunk in response.aiter_bytes():
            now = time.perf_counter() - began
            if (received := received + len(chunk)) > LARGEST_ANSWER_BYTES:
                trial.error = f"the answer is over the limit of {LARGEST_ANSWER_BYTES >> 20} MiB"
                return
            for event in events.feed(chunk):
                counts = streams.usage_of(event).items()
                trial.usage = {kind: n for kind, n in counts if n < _MOST_TOKENS} or trial.usage
                if tier := event.get("service_tier"):
                    trial.service_tier = sys.intern(str(tier)[:_LONGEST_TIER])
                if streams.has_token(event):
                    trial.first_token, last, chunks = trial.first_token or now, now, chunks + 1
                    text += completions.text_of(event)
                    if trial.first_record is None and has_record(text):
                        trial.first_record = now
    if events.failed or not events.ended:
        trial.error = (
            "the stream reported an error" if events.failed else "the stream was cut, or is none"
        )
        return
    trial.total, tokens = time.perf_counter() - began, trial.usage.get("output", chunks)
    if trial.first_token and last > trial.first_token and tokens > 1:
        trial.tokens_per_second = (tokens - 1) / (last - trial.first_token)
    trial.correct = case.accepts(text) if case.expected else None


async def _complaint(response: httpx.Response) -> str:
    """The body of an error or, if that goes on for pages, its first sentences."""
    said = b""
    async for chunk in response.aiter_bytes():
        if len(said := said + chunk) > _LONGEST_ERROR_BYTES:
            break
    text = " ".join(said[:_LONGEST_ERROR_BYTES].decode(errors="replace").split())
    if len(said) <= _LONGEST_ERROR_BYTES:
        return text
    return f"{''.join(text.rpartition('. ')[:2]) or text + ' '}[The rest is left out.]"
