"""An open-loop load generator: requests leave on time, however slow the answers are."""

import asyncio
import math
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import aiohttp


@dataclass(frozen=True, slots=True)
class Request:
    offset: float
    input_tokens: int
    output_tokens: int


@dataclass(slots=True)
class Result:
    sent_at: float
    first_token: float | None = None
    """Seconds until it came."""
    complete: bool = False
    error: str | None = None
    served_by: str = ""
    """The pod, if it is the simulated engine."""


class LoadGenerator:
    def __init__(self, url: str, model: str, headers: dict[str, str] | None = None) -> None:
        self.results: list[Result] = []
        self._url, self._model, self._headers = f"{url}/v1/chat/completions", model, headers

    async def send(self, requests: Iterable[Request]) -> None:
        """Returns when every answer has ended."""
        # Not httpx, which costs several times the CPU: a busy client makes every answer look late.
        async with (
            aiohttp.ClientSession(
                connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=2),
                timeout=aiohttp.ClientTimeout(connect=120, sock_read=120),
                headers=self._headers,
                raise_for_status=True,
            ) as client,
            asyncio.TaskGroup() as group,
        ):
            began = time.monotonic()
            for request in requests:
                await asyncio.sleep(began + request.offset - time.monotonic())
                group.create_task(self._send(client, request))

    def between(self, start: float, end: float = math.inf) -> list[Result]:
        return [result for result in self.results if start <= result.sent_at < end]

    async def _send(self, client: aiohttp.ClientSession, request: Request) -> None:
        body = {
            "model": self._model,
            "messages": [{"role": "user", "content": "a " * request.input_tokens}],
            "max_tokens": max(1, request.output_tokens),
            "stream": True,
        }
        result = Result(time.time())
        self.results.append(result)
        try:
            async with client.post(self._url, json=body) as response:
                result.served_by = response.headers.get("X-Served-By", "")
                tail = b""
                async for chunk in response.content.iter_any():
                    if result.first_token is None:
                        result.first_token = time.time() - result.sent_at
                    tail = (tail + chunk)[-16:]
            result.complete = b"[DONE]" in tail
            result.error = None if result.complete else "the stream was cut"
        except aiohttp.ClientError as error:
            result.error = f"{type(error).__name__}: {error}"


def first_token_percentile(results: Sequence[Result], percentile: float) -> float:
    """A request that got no first token counts as the slowest."""
    waits = sorted(math.inf if r.first_token is None else r.first_token for r in results)
    return waits[math.ceil(len(waits) * percentile / 100) - 1] if waits else math.nan
