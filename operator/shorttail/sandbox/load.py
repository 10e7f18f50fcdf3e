"""An open-loop load generator: requests leave on time, however slow the answers are."""

import asyncio
import math
import ssl
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import httpx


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
        # A client for each request in flight: httpx's pool slows with the square of its size.
        idle: list[httpx.AsyncClient] = []
        limits, tls = httpx.Limits(keepalive_expiry=2), ssl.create_default_context()

        async def send_one(request: Request) -> None:
            client = (
                idle.pop()
                if idle
                else httpx.AsyncClient(
                    timeout=120, limits=limits, headers=self._headers, trust_env=False, verify=tls
                )
            )
            try:
                await self._send(client, request)
            finally:
                idle.append(client)

        began = time.monotonic()
        try:
            async with asyncio.TaskGroup() as group:
                for request in requests:
                    await asyncio.sleep(began + request.offset - time.monotonic())
                    group.create_task(send_one(request))
        finally:
            await asyncio.gather(*(client.aclose() for client in idle))

    def between(self, start: float, end: float = math.inf) -> list[Result]:
        return [result for result in self.results if start <= result.sent_at < end]

    async def _send(self, client: httpx.AsyncClient, request: Request) -> None:
        body = {
            "model": self._model,
            "messages": [{"role": "user", "content": "a " * request.input_tokens}],
            "max_tokens": max(1, request.output_tokens),
            "stream": True,
        }
        result = Result(time.time())
        self.results.append(result)
        try:
            async with client.stream("POST", self._url, json=body) as response:
                result.served_by = response.raise_for_status().headers.get("X-Served-By", "")
                tail = b""
                async for chunk in response.aiter_raw():
                    if result.first_token is None:
                        result.first_token = time.time() - result.sent_at
                    tail = (tail + chunk)[-16:]
            result.complete = b"[DONE]" in tail
            result.error = None if result.complete else "the stream was cut"
        except httpx.HTTPError as error:
            result.error = repr(error)


def first_token_percentile(results: Sequence[Result], percentile: float) -> float:
    """A request that got no first token counts as the slowest."""
    waits = sorted(math.inf if r.first_token is None else r.first_token for r in results)
    return waits[math.ceil(len(waits) * percentile / 100) - 1] if waits else math.nan
