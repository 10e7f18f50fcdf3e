"""An HTTP server whose connections count against the budget before they make a request."""

import asyncio
import socket
from collections.abc import Awaitable, Callable
from contextlib import ExitStack
from typing import Any, cast

from aiohttp import StreamReader, web

from shorttail.api.names import KEEP_ALIVE_SECONDS
from shorttail.frontdoor import clients
from shorttail.frontdoor.clients import Clients
from shorttail.frontdoor.wire import PIECE_BYTES

Handler = Callable[[web.BaseRequest], Awaitable[web.StreamResponse]]

_COPIES = 3
"""A header is kept as bytes and as text."""


class Server(web.Server):
    def __init__(self, handler: Handler, everyone: Clients) -> None:
        async def handle(request: web.BaseRequest) -> web.StreamResponse:
            connection = cast(Connection, request.protocol)
            connection.began(request)
            try:
                return await handler(request)
            finally:
                connection.ended()

        super().__init__(handle, handler_cancellation=True)
        self._clients = everyone

    def __call__(self) -> "Connection":
        return Connection(
            self,
            self._clients,
            loop=asyncio.get_running_loop(),
            access_log=None,
            keepalive_timeout=KEEP_ALIVE_SECONDS,
            read_bufsize=PIECE_BYTES // 2,
        )


class Connection(web.RequestHandler):
    """Claims the bytes that no request has taken yet: headers, and a WebSocket's next message."""

    def __init__(self, server: Server, everyone: Clients, **options: Any) -> None:
        super().__init__(server, **options)
        self._stalls, self._claim = everyone.stalls, everyone.budget.claim()
        self._body: StreamReader | None = None
        self._busy = False
        self._deadline: ExitStack | None = None

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        super().connection_made(transport)
        # Neither this process nor the kernel then keeps megabytes for a client that does not read.
        cast(asyncio.Transport, transport).set_write_buffer_limits(0)
        unsent = (socket.IPPROTO_TCP, socket.TCP_NOTSENT_LOWAT, PIECE_BYTES)
        transport.get_extra_info("socket").setsockopt(*unsent)

    def data_received(self, data: bytes) -> None:
        unclaimed = data and (self._body is None or self._body.is_eof())
        if unclaimed and not self._claim.try_resize(self._claim.size + _COPIES * len(data)):
            self._hang_up(False)
            return
        super().data_received(data)
        # A request whose headers are whole is about to begin, unless an answer is stuck before it.
        if unclaimed and (self.writing_paused or not self._messages):
            self._await_headers()

    def connection_lost(self, exc: BaseException | None) -> None:
        self._claim.release()
        self._stop_waiting()
        super().connection_lost(exc)

    def began(self, request: web.BaseRequest) -> None:
        self._body, self._busy = request.content, True
        self._stop_waiting()
        self.taken()

    def taken(self) -> None:
        """What has come so far is now another's to claim, unless more requests are queued."""
        if not self._messages:
            self._claim.release()

    def ended(self) -> None:
        self._busy = False
        self._await_headers()

    def _await_headers(self) -> None:
        if self._claim.size and not (self._busy or self._deadline):
            self._deadline = ExitStack()
            self._deadline.enter_context(
                self._stalls.waiting(clients.UPLOAD_SECONDS, self._hang_up)
            )

    def _stop_waiting(self) -> None:
        if self._deadline:
            self._deadline.close()
        self._deadline = None

    def _hang_up(self, _: bool) -> None:
        self._claim.release()
        if self.transport:
            self.transport.abort()
