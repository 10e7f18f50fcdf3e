"""Asks a pod a question over HTTP. A pod may answer anything, or be behind a network policy."""

import asyncio
import json
from typing import Any

import httpx

_LARGEST_ANSWER = 1 << 20


async def get_json(
    http: httpx.AsyncClient, address: str, port: int, path: str, timeout_seconds: float
) -> Any:
    """None unless it answers with JSON, in time."""
    url, body = httpx.URL(scheme="http", host=address, port=port, path=path), b""
    try:
        async with asyncio.timeout(timeout_seconds), http.stream("GET", url) as response:
            async for chunk in response.raise_for_status().aiter_raw():
                if len(body := body + chunk) > _LARGEST_ANSWER:
                    return None
        return json.loads(body)
    except (httpx.HTTPError, TimeoutError, ValueError, RecursionError):
        return None
