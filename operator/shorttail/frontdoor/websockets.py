"""Passes a WebSocket session, such as one of the Realtime API, between a client and a pool."""

import asyncio
import sys
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack, suppress
from typing import cast

import aiohttp
from aiohttp import WSCloseCode, WSMessage, WSMsgType, web
from yarl import URL

from shorttail.frontdoor.budget import Budget, no_room
from shorttail.frontdoor.call import Refusal, Unreachable, end_to_end
from shorttail.frontdoor.clients import Visit
from shorttail.frontdoor.listening import Connection
from shorttail.frontdoor.pools import CONNECTION_BYTES, Pool

Socket = web.WebSocketResponse | aiohttp.ClientWebSocketResponse

_CONTROL = (WSMsgType.PING, WSMsgType.PONG)
_CARRIED = (WSMsgType.TEXT, WSMsgType.BINARY, *_CONTROL)
_COPIES = 3
"""A message on its way is kept as it was read, as a frame, and in the socket's buffer."""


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
        protocols=agreed, max_msg_size=most_bytes, autoclose=False, autoping=False, compress=False
    )
    await client.prepare(visit.request)

    connection = cast(Connection, visit.request.protocol)

    async def to_engine(message: WSMessage) -> None:
        if message.type in _CONTROL:
            connection.took_control_frame(len(message.data))
            if message.type is WSMsgType.PING:
                with visit.writing():
                    await client.pong(message.data)
            return
        connection.taken()
        with budget.claim(_COPIES * sys.getsizeof(message.data)):
            await _send(engine, message.data)

    async def to_client(message: WSMessage) -> None:
        with budget.claim(_COPIES * sys.getsizeof(message.data)), visit.writing():
            await _send(client, message.data)
            await visit.request.writer.drain()

    async def watch_for_room() -> None:
        await connection.out_of_room.wait()
        raise no_room()

    try:
        async with asyncio.TaskGroup() as tasks:
            watching = tasks.create_task(watch_for_room())
            ways = (_carry(client, engine, to_engine), _carry(engine, client, to_client))
            await asyncio.wait([tasks.create_task(way) for way in ways])
            watching.cancel()
    except* Refusal as refused:
        too_large = any(cast(Refusal, each).status == 413 for each in refused.exceptions)
        code = WSCloseCode.MESSAGE_TOO_BIG if too_large else WSCloseCode.TRY_AGAIN_LATER
        with visit.writing():
            await asyncio.gather(engine.close(code=code), client.close(code=code))
    return client


async def _send(sink: Socket, data: str | bytes) -> None:
    await (sink.send_str(data) if isinstance(data, str) else sink.send_bytes(data))


async def _carry(
    source: Socket, sink: Socket, send: Callable[[WSMessage], Awaitable[None]]
) -> None:
    with suppress(ConnectionError):
        while (message := await source.receive()).type in _CARRIED:
            await send(message)
            del message  # The message would stay in memory, unclaimed, until the next came.
        if message.type is WSMsgType.CLOSE:
            code = message.data or WSCloseCode.OK
            await sink.close(code=code, message=(message.extra or "").encode())
            await source.close(code=code)
        if message.type is WSMsgType.CLOSING:
            return
    await sink.close(code=WSCloseCode.INTERNAL_ERROR)
    await source.close(code=WSCloseCode.INTERNAL_ERROR)
