"""An HTTP server whose connections count against the budget before they make a request."""

import asyncio
import socket
from collections.abc import Awaitable, Callable
from contextlib import ExitStack
from typing import Any, cast

from aiohttp import StreamReader, web

from shorttail.api.names import KEEP_ALIVE_SECONDS
from shorttail.frontdoor import clients
from shorttail.frontdoor.budget import no_room
from shorttail.frontdoor.clients import Clients
from shorttail.frontdoor.metrics import Metrics
from shorttail.frontdoor.stalls import Awaited
from shorttail.frontdoor.wire import PIECE_BYTES

Handler = Callable[[web.BaseRequest], Awaitable[web.StreamResponse]]

_COPIES = 3
"""A header is kept as bytes and as text."""
_CONTROL_HEADER_BYTES = 6


class Server(web.Server):
    def __init__(self, handler: Handler, everyone: Clients, metrics: Metrics) -> None:
        async def handle(request: web.BaseRequest) -> web.StreamResponse:
            connection = cast(Connection, request.protocol)
            connection.began()
            try:
                response = await handler(request)
                if connection.out_of_room.is_set():
                    response.force_close()
                return response
            finally:
                connection.ended()

        super().__init__(handle, handler_cancellation=True)
        self._clients, self._metrics = everyone, metrics

    def __call__(self) -> "Connection":
        return Connection(
            self,
            self._clients,
            self._metrics,
            loop=asyncio.get_running_loop(),
            access_log=None,
            keepalive_timeout=KEEP_ALIVE_SECONDS,
            read_bufsize=PIECE_BYTES // 2,
        )


class Connection(web.RequestHandler):
    """Claims the bytes that no request has taken yet: headers, and a WebSocket's next message."""

    def __init__(self, server: Server, everyone: Clients, metrics: Metrics, **options: Any) -> None:
        super().__init__(server, **options)
        self._stalls, self._claim = everyone.stalls, everyone.budget.claim()
        self._body: StreamReader | None = None
        self._metrics, self._busy = metrics, False
        self.out_of_room = asyncio.Event()
        """This is set once the client's bytes do not fit. All that it sends next is discarded."""
        self._deadline: ExitStack | None = None

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        super().connection_made(transport)
        # Neither this process nor the kernel then keeps megabytes for a client that does not read.
        cast(asyncio.Transport, transport).set_write_buffer_limits(0)
        unsent = (socket.IPPROTO_TCP, socket.TCP_NOTSENT_LOWAT, PIECE_BYTES)
        transport.get_extra_info("socket").setsockopt(*unsent)

    def data_received(self, data: bytes) -> None:
        if self.out_of_room.is_set():
            return
        if not data or (self._body and not self._body.is_eof()):
            self._parse(data)
        elif self._claim.try_resize(self._claim.size + _COPIES * len(data)):
            self._parse(data)
            # A request whose headers are whole is about to begin, unless an answer is stuck.
            if self.writing_paused or not self._messages:
                self._await_headers()
        elif self._payload_parser:
            self.out_of_room.set()
        elif self._messages or self.writing_paused:
            self._hang_up(False)
        else:
            # The handler needs only the headers to refuse the request and count it.
            self.out_of_room.set()
            self._parse(b"".join(data.partition(b"\r\n\r\n")[:2]))
            if not self._messages:
                self._refuse()

    def _parse(self, data: bytes) -> None:
        super().data_received(data)
        if self._messages:
            self._body = self._messages[-1][1]

    def _refuse(self) -> None:
        """There is no room to wait for the rest of the headers, so no handler can answer."""
        self._metrics.refused.labels("queue_full").inc()
        if self.transport and not self._busy:
            response = no_room().response()
            head = {**response.headers, "Content-Length": response.content_length}
            lines = "".join(f"{name}: {value}\r\n" for name, value in head.items())
            text = f"HTTP/1.1 429 {response.reason}\r\n{lines}Connection: close\r\n\r\n"
            self.transport.write(f"{text}{response.text}".encode())
        self._hang_up(False)

    def connection_lost(self, exc: BaseException | None) -> None:
        self._claim.release()
        self._stop_waiting()
        super().connection_lost(exc)

    def began(self) -> None:
        self._busy = True
        self._stop_waiting()
        self.taken()

    def taken(self) -> None:
        """The handler now claims what has come so far, unless more requests are queued."""
        if not self._messages:
            self._claim.release()

    def took_control_frame(self, payload_bytes: int) -> None:
        """A ping can come in the middle of a message, whose bytes must stay claimed."""
        size = _COPIES * (_CONTROL_HEADER_BYTES + payload_bytes)
        self._claim.resize(max(0, self._claim.size - size))

    def ended(self) -> None:
        self._busy = False
        self._await_headers()

    def _await_headers(self) -> None:
        if self._claim.size and not (self._busy or self._deadline):
            self._deadline = ExitStack()
            self._deadline.enter_context(
                self._stalls.waiting(
                    Awaited.HEADERS, clients.UPLOAD_SECONDS, self._claim, self._hang_up
                )
            )

    def _stop_waiting(self) -> None:
        if self._deadline:
            self._deadline.close()
        self._deadline = None

    def _hang_up(self, _: bool) -> None:
        self._claim.release()
        if self.transport:
            self.transport.abort()
