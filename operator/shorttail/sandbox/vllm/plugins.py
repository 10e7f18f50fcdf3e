"""The entry points that vLLM calls as it starts, in each of its processes."""

import asyncio
import os
import random
from typing import Any

from shorttail.sandbox.engine import faults

STEP_VARIABLE = "SHORTTAIL_STEP"


def platform() -> str:
    return f"{__package__}.platform.TimerPlatform"


def inject_faults() -> None:
    """The two faults that belong to the API server. Without their annotations, nothing changes."""
    from vllm.v1.engine.async_llm import AsyncLLM
    from vllm.v1.engine.core_client import AsyncMPClient

    admit, enqueue = AsyncLLM.check_admission, AsyncMPClient.add_request_async

    def check_admission(self: Any, n: int = 1, request_id: str | None = None) -> None:
        # Only the check that has no id comes before the status line is sent.
        if request_id is None and random.random() * 100 < faults.current().error_percent:
            raise RuntimeError("A simulated failure.")
        admit(self, n, request_id)

    async def add_request_async(self: Any, request: Any) -> None:
        if delay := faults.current().delay:
            await asyncio.sleep(delay)
        await enqueue(self, request)

    AsyncLLM.check_admission, AsyncMPClient.add_request_async = check_admission, add_request_async


class Signed:
    """An ASGI middleware that names the pod in each answer, as the simulated engine does."""

    def __init__(self, app: Any) -> None:
        self._app = app
        self._header = (faults.POD_HEADER.encode(), os.environ.get("HOSTNAME", "").encode())

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        async def signed(message: Any) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], self._header]
            await send(message)

        await self._app(scope, receive, signed)
