"""Passes a WebSocket session, such as one of the Realtime API, between a client and a pool."""

import asyncio
from contextlib import AsyncExitStack, suppress

import aiohttp
from aiohttp import WSMsgType, web
from yarl import URL

from shorttail.frontdoor.call import Refusal, end_to_end
from shorttail.frontdoor.pools import Pool, Unreachable

Socket = web.WebSocketResponse | aiohttp.ClientWebSocketResponse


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
    engine: aiohttp.ClientWebSocketResponse, request: web.BaseRequest, most_bytes: int
) -> web.WebSocketResponse:
    agreed = [engine.protocol] if engine.protocol else []
    # Answering the client's close at once would end this handler before the engine had the code.
    client = web.WebSocketResponse(protocols=agreed, max_msg_size=most_bytes, autoclose=False)
    await client.prepare(request)
    await asyncio.gather(_carry(client, engine), _carry(engine, client))
    return client


async def _carry(source: Socket, sink: Socket) -> None:
    with suppress(ConnectionError):
        while (message := await source.receive()).type in (WSMsgType.TEXT, WSMsgType.BINARY):
            text = message.type is WSMsgType.TEXT
            await (sink.send_str(message.data) if text else sink.send_bytes(message.data))
        if message.type is WSMsgType.CLOSE:
            code = message.data or aiohttp.WSCloseCode.OK
            await sink.close(code=code, message=(message.extra or "").encode())
            await source.close(code=code)
        if message.type is WSMsgType.CLOSING:
            return
    await sink.close(code=aiohttp.WSCloseCode.INTERNAL_ERROR)
