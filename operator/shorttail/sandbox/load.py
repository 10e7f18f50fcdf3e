"""An open-loop load generator: requests leave on time, however slow the answers are."""

import asyncio
import math
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import aiohttp

from shorttail.sandbox.engine.faults import POD_HEADER

_TAIL_BYTES = 512


@dataclass(frozen=True, slots=True)
class Request:
    offset: float
    input_tokens: int
    output_tokens: int
    patience: float | None = None
    """The client leaves if it has had no token by then."""


@dataclass(slots=True)
class Result:
    sent_at: float
    first_token: float | None = None
    """Seconds until it came."""
    complete: bool = False
    error: str | None = None
    gave_up: bool = False
    served_by: str = ""
    """The pod, as the sandbox's engines name it."""

    def is_late(self, target_seconds: float) -> bool:
        return self.first_token is None or self.first_token > target_seconds


class LoadGenerator:
    path = "/v1/chat/completions"

    def __init__(self, url: str, model: str, headers: dict[str, str] | None = None) -> None:
        self.results: list[Result] = []
        self._url, self._model, self._headers = url, model, headers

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

    def body(self, request: Request) -> dict[str, object]:
        return {
            "model": self._model,
            "messages": [{"role": "user", "content": "a " * request.input_tokens}],
            "max_tokens": max(1, request.output_tokens),
            "stream": True,
        }

    async def _send(self, client: aiohttp.ClientSession, request: Request) -> None:
        result = Result(time.time())
        self.results.append(result)
        try:
            async with (
                asyncio.timeout(request.patience) as patience,
                client.post(self._url + self.path, json=self.body(request)) as response,
            ):
                result.served_by = response.headers.get(POD_HEADER, "")
                tail = b""
                async for chunk in response.content.iter_any():
                    if result.first_token is None:
                        result.first_token = time.time() - result.sent_at
                        patience.reschedule(None)
                    tail = (tail + chunk)[-_TAIL_BYTES:]
            result.complete = response.content_type == "application/json" or _ended_well(tail)
            result.error = None if result.complete else "the stream was cut"
        except aiohttp.ClientError as error:
            result.error = f"{type(error).__name__}: {error}"
        except TimeoutError:
            result.gave_up = True


def _ended_well(tail: bytes) -> bool:
    return b"[DONE]" in tail and not any(word in tail for word in (b'"abort"', b'"error"'))


def first_token_percentile(results: Sequence[Result], percentile: float) -> float:
    """A request that got no first token counts as the slowest."""
    waits = sorted(math.inf if r.first_token is None else r.first_token for r in results)
    return waits[math.ceil(len(waits) * percentile / 100) - 1] if waits else math.nan
