"""Sends every request to every endpoint, in random order, so that drift falls on all alike."""

import asyncio
import json
import random
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import httpx

from shorttail import completions, streams
from shorttail.compare.cases import Case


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
    chance, order = random.Random(seed), []
    for _ in range(repeat):
        # A request goes to all endpoints at about the same time, and each is as often the first.
        for number in chance.sample(range(len(cases)), len(cases)):
            order += [(number, each) for each in chance.sample(endpoints, len(endpoints))]
    waiting, trials = iter(order), []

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
                finished(trial)

    # Making a client blocks the loop, so all are made before any request is timed.
    tls, workers = httpx.create_ssl_context(), min(concurrency, len(order))
    clients = [httpx.AsyncClient(timeout=None, verify=tls) for _ in range(workers)]
    await asyncio.gather(*map(work, clients))
    return trials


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
    events, text, chunks, last = streams.Events(), "", 0, 0.0
    content, began = json.dumps(body), time.perf_counter()
    async with client.stream(
        "POST", endpoint.completions_url, content=content, headers=headers
    ) as response:
        if not response.is_success:
            said = " ".join((await response.aread()).decode(errors="replace").split())
            trial.error = f"status {response.status_code}: {said[:200]}"
            return
        async for chunk in response.aiter_bytes():
            now = time.perf_counter() - began
            for event in events.feed(chunk):
                trial.usage = streams.usage_of(event) or trial.usage
                trial.service_tier = event.get("service_tier") or trial.service_tier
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
    if trial.first_token and last > trial.first_token:
        trial.tokens_per_second = (tokens - 1) / (last - trial.first_token)
    trial.correct = case.accepts(text) if case.expected else None
