"""Passes a WebSocket session, such as one of the Realtime API, between a client and a pool."""

import asyncio
import sys
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack, suppress
from typing import cast

import aiohttp
from aiohttp import WSMsgType, web
from yarl import URL

from shorttail.frontdoor.budget import Budget
from shorttail.frontdoor.call import Refusal, end_to_end
from shorttail.frontdoor.clients import Visit
from shorttail.frontdoor.listening import Connection
from shorttail.frontdoor.pools import CONNECTION_BYTES, Pool, Unreachable

Socket = web.WebSocketResponse | aiohttp.ClientWebSocketResponse

_COPIES = 3
"""Of a message on its way: as it was read, as a frame, and in the socket's buffer."""


async def connect(
    pool: Pool, request: web.BaseRequest, most_bytes: int, stack: AsyncExitStack
) -> aiohttp.ClientWebSocketResponse | web.Response:
    """The pool's socket, which `stack` closes, or the status with which it declined."""
    headers = end_to_end(request.headers)
    offered = ",".join(headers.getall("Sec-WebSocket-Protocol", [])).replace(",", " ").split()
    for name in {name for name in headers if name.lower().startswith("sec-websocket-")}:
        headers.popall(name, None)
    url = URL(pool.upstream.url + request.rel_url.raw_path_qs, encoded=True)
    session, give_back = pool.connections.borrow()
    async with AsyncExitStack() as attempt:
        attempt.callback(give_back)
        attempt.enter_context(pool.budget.claim(CONNECTION_BYTES))
        try:
            socket = await attempt.enter_async_context(
                session.ws_connect(url, headers=headers, protocols=offered, max_msg_size=most_bytes)
            )
        except aiohttp.WSServerHandshakeError as declined:
            return web.Response(status=declined.status if declined.status >= 400 else 502)
        except (aiohttp.ClientConnectorError, TimeoutError) as error:
            raise Unreachable(pool.name) from error
        except aiohttp.ClientError as error:
            raise Refusal(502, "no_answer", f"{pool.name} hung up without an answer.") from error
        stack.push_async_exit(attempt.pop_all())
        return socket


async def relay(
    engine: aiohttp.ClientWebSocketResponse, visit: Visit, budget: Budget, most_bytes: int
) -> web.WebSocketResponse:
    agreed = [engine.protocol] if engine.protocol else []
    # Answering the client's close at once would end this handler before the engine had the code.
    # A compressed message would take more memory than was claimed for its bytes.
    client = web.WebSocketResponse(
        protocols=agreed, max_msg_size=most_bytes, autoclose=False, compress=False
    )
    await client.prepare(visit.request)

    async def to_engine(data: str | bytes) -> None:
        cast(Connection, visit.request.protocol).taken()
        with budget.claim(_COPIES * sys.getsizeof(data)):
            await _send(engine, data)

    async def to_client(data: str | bytes) -> None:
        with budget.claim(_COPIES * sys.getsizeof(data)), visit.writing():
            await _send(client, data)
            await visit.request.writer.drain()

    await asyncio.gather(_carry(client, engine, to_engine), _carry(engine, client, to_client))
    return client


async def _send(sink: Socket, data: str | bytes) -> None:
    await (sink.send_str(data) if isinstance(data, str) else sink.send_bytes(data))


async def _carry(
    source: Socket, sink: Socket, send: Callable[[str | bytes], Awaitable[None]]
) -> None:
    with suppress(ConnectionError, Refusal):
        while (message := await source.receive()).type in (WSMsgType.TEXT, WSMsgType.BINARY):
            await send(message.data)
            del message  # It would stay in memory, unclaimed, until the next one came.
        if message.type is WSMsgType.CLOSE:
            code = message.data or aiohttp.WSCloseCode.OK
            await sink.close(code=code, message=(message.extra or "").encode())
            await source.close(code=code)
        if message.type is WSMsgType.CLOSING:
            return
    await sink.close(code=aiohttp.WSCloseCode.INTERNAL_ERROR)
    await source.close(code=aiohttp.WSCloseCode.INTERNAL_ERROR)
