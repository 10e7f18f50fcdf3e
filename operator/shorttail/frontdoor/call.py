"""One request on its way through, and what can come back."""

import re
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import TYPE_CHECKING

from aiohttp import web
from multidict import CIMultiDict

from shorttail.dispatch.tickets import Terms
from shorttail.streams import Json

if TYPE_CHECKING:
    from shorttail.frontdoor.bodies import Body

COMPLETIONS = ("/v1/chat/completions", "/v1/completions")
_LARGEST_COMPLAINT = 1 << 16
_HOUSEKEEPING = re.compile(
    r"(.*/((de)?tokenize|count_tokens|(de)?render|cancel|ping|apply-template|lora-adapters)"
    r"|/api/(show|pull|push|create|copy)|/v1/(files|batches)|/slots/.*|/v2/repository/.*"
    r"|(/v1)?/\w*(_lora_adapter|_profile|_cache|sleep|wake_up|pause|resume|abort|weight)\w*)/?"
)
"""The engines' POST paths that run no model. Any other may, so it is counted."""

_OF_ONE_HOP = frozenset(
    [
        "connection",
        "keep-alive",
        "proxy-authenticate",
        "proxy-authorization",
        "te",
        "trailer",
        "transfer-encoding",
        "upgrade",
        "content-length",
        "host",
        "expect",
    ]
)


class Kind(Enum):
    COMPLETION = auto()
    """Inference that may also be cached, capped, hedged or sent to a hosted API."""
    INFERENCE = auto()
    OTHER = auto()

    @classmethod
    def of(cls, request: web.BaseRequest) -> "Kind":
        if is_websocket(request):
            return cls.INFERENCE
        if request.method != "POST" or _HOUSEKEEPING.fullmatch(request.path):
            return cls.OTHER
        return cls.COMPLETION if request.path in COMPLETIONS else cls.INFERENCE


def is_websocket(request: web.BaseRequest) -> bool:
    return request.method == "GET" and request.headers.get("Upgrade", "").lower() == "websocket"


class Refusal(Exception):
    """An error of the front door's own, in the form that OpenAI's clients read."""

    def __init__(self, status: int, code: str, message: str) -> None:
        self.status, self.code, self.message = status, code, message

    def response(self) -> web.Response:
        retry = self.status == 429 or self.status >= 500
        kind = "server_error" if retry else "invalid_request_error"
        error = {"message": self.message, "type": kind, "param": None, "code": self.code}
        headers = {"Retry-After": "1"} if retry else None
        response = web.json_response({"error": error}, status=self.status, headers=headers)
        if self.status == 408:
            response.force_close()
        return response


class Unreachable(Refusal):
    def __init__(self, pool: str) -> None:
        super().__init__(503, "pool_unreachable", f"No replica of {pool} answers.")


@dataclass(frozen=True, slots=True)
class Call:
    method: str
    target: str
    """The path and query, as they were sent."""
    headers: CIMultiDict[str]
    body: "Body"
    kind: Kind = Kind.COMPLETION
    terms: Terms = Terms()
    began: float | None = None
    """When it reached the first front door. None for a call that no client waits for."""
    elsewhere: "Callable[[Call, bool], Awaitable[Answer | None]] | None" = None
    """Offers a call that would be late to other pools. The flag says that its own has no pod."""
    away: set[str] = field(default_factory=set)
    """Why another pool has the call now: as a hedge, or as overflow. It is never both."""

    @property
    def fields(self) -> Json:
        return self.body.fields or {}

    @property
    def streaming(self) -> bool:
        return bool(self.fields.get("stream"))

    @property
    def wants_usage(self) -> bool:
        options = self.fields.get("stream_options")
        return not self.streaming or (
            isinstance(options, dict) and bool(options.get("include_usage"))
        )


@dataclass(slots=True)
class Answer:
    status: int
    headers: CIMultiDict[str]
    read: Callable[[], Awaitable[bytes]]
    """The next bytes, or none at the end. Raises Refusal if the answer is cut."""
    close: Callable[[], None] = lambda: None
    ahead: list[bytes] = field(default_factory=list)
    """Bytes that have been read already."""
    pool: str | None = None
    """The pool that is making it. None if it is made already, or for another request."""
    failed: bool = False
    """What has been read already ends in an error, or is cut."""
    uncounted: list[str] = field(default_factory=list)
    """The pool that made the answer, until one of its readers has counted the tokens."""
    stand_in: bool = False
    """The fallback made it in the primary's place."""
    overflowed: bool = False
    """Its own pool had no room in time, so it is counted at the pool that made it."""

    @property
    def is_stream(self) -> bool:
        streams = ("text/event-stream", "application/x-ndjson")
        return self.headers.get("Content-Type", "").startswith(streams)

    async def next(self) -> bytes:
        return self.ahead.pop(0) if self.ahead else await self.read()

    async def read_ahead(self) -> bytes:
        """The start of an error, which stays there for the next reader."""
        try:
            while sum(map(len, self.ahead)) < _LARGEST_COMPLAINT and (chunk := await self.read()):
                self.ahead.append(chunk)
        except BaseException:
            self.close()
            raise
        return b"".join(self.ahead)

    @classmethod
    def of(cls, content_type: str, content: bytes, close: Callable[[], None]) -> "Answer":
        async def nothing() -> bytes:
            return b""

        return cls(200, CIMultiDict({"Content-Type": content_type}), nothing, close, [content])


def end_to_end(headers: Mapping[str, str]) -> CIMultiDict[str]:
    named = {name.strip().lower() for name in headers.get("Connection", "").split(",")}
    return CIMultiDict((k, v) for k, v in headers.items() if k.lower() not in _OF_ONE_HOP | named)
