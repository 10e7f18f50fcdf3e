"""The answers after which a request may be sent again, as `tests/contract` shows them."""

import re

import aiohttp
from yarl import URL

from shorttail.dispatch.tickets import Declined
from shorttail.frontdoor.call import Answer
from shorttail.frontdoor.discovery import CONNECT_SECONDS

_CORE_IS_GONE = re.compile(rb"had an error while processing|EngineCore encountered an issue")
"""What vLLM says, now and in earlier versions, both while it drains and once it has crashed."""


async def no_work_done(answer: Answer, streams: bool, pod: URL, *, vllm: bool) -> Declined | None:
    """A 503 is a full queue. A stream that vLLM has begun is a 200, whatever comes of it."""
    if answer.status == 503:
        return Declined.FOR_NOW
    if answer.status != 500 or not vllm:
        return None
    if _CORE_IS_GONE.search(await answer.read_ahead()) and await _is_healthy(pod):
        return Declined.DRAINING
    return Declined.FOR_NOW if streams else None


async def _is_healthy(pod: URL) -> bool:
    """The request may be what crashed the engine. One that merely drains still looks healthy."""
    timeout = aiohttp.ClientTimeout(total=CONNECT_SECONDS)
    try:
        async with aiohttp.request(
            "GET", pod / "health", timeout=timeout, allow_redirects=False
        ) as health:
            return health.status == 200
    except (aiohttp.ClientError, TimeoutError):
        return False
