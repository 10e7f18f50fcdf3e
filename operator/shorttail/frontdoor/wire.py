"""What a proxy needs of asyncio and aiohttp, and neither has a setting for."""

import re
from asyncio import constants, selector_events, sslproto

from aiohttp import http_writer
from multidict import CIMultiDict

PIECE_BYTES = 16 << 10
_CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")


def adjust() -> None:
    """For the whole process."""
    # asyncio reads 256 KiB at a time, which is 500 MiB for 2,000 answers that nobody takes.
    selector_events._SelectorTransport.max_size = PIECE_BYTES  # type: ignore[attr-defined]
    sslproto.SSLProtocol.max_size = PIECE_BYTES
    constants.FLOW_CONTROL_HIGH_WATER_SSL_READ = 2 * PIECE_BYTES >> 10  # type: ignore[misc]
    http_writer._serialize_headers = _serialized


def _serialized(status_line: str, headers: CIMultiDict[str]) -> bytes:
    """aiohttp reads a byte that is no UTF-8 as a surrogate, and its own writer leaves those out."""
    lines = [status_line, *map(": ".join, headers.items())]
    if _CONTROL.search("".join(lines)):
        raise ValueError("A header has a control character.")
    return "\r\n".join([*lines, "", ""]).encode(errors="surrogateescape")
