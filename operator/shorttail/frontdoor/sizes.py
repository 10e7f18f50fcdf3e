"""The most memory that a JSON text can take in CPython, told without decoding it."""

import re
from dataclasses import dataclass

COPIES_TO_TELL = 4
"""Of a text, while its size is told. Any text then takes at least as much."""
_BYTES_A_MARK = 128
"""Each value and key follows a bracket, a comma or a colon. `{},` decodes to 72 bytes."""
_SHORT, _MOST_QUOTES = 1 << 14, 20_000
_ASCII = bytes(range(0x80))
_ASTRAL_ESCAPE = re.compile(rb"\\u[dD][89abAB]")


@dataclass(frozen=True, slots=True)
class Size:
    decoded: int
    working: int
    """For the copies that are made while it is decoded, or encoded again and sent."""


def of_json(text: bytes) -> Size:
    high = 0 if text.isascii() else len(text.translate(None, _ASCII))
    # Python also reads UTF-16 and UTF-32, in which a byte may only look like a quote.
    wide = b"\0" in text[:4]
    # One character beyond the basic plane makes every character of its string take four bytes.
    if (
        wide
        or (high and any(lead in text for lead in range(0xF0, 0xF5)))
        or _ASTRAL_ESCAPE.search(text)
    ):
        width = 4
    else:
        width = 2 if high or b"\\u" in text else 1
    structure = text if wide or len(text) < _SHORT else _without_strings(text)
    marks = sum(map(structure.count, b"{[,:"))
    # Encoding writes DEL and all that is not ASCII as six-byte escapes, and 1e15 in full.
    escaped = len(text) + 2 * (len(text) if wide else high) + 5 * text.count(0x7F) + 16 * marks
    # A string that has escapes is built in a buffer, which is copied as it widens.
    return Size(width * len(text) + _BYTES_A_MARK * marks, max(2 * escaped, 2 * width * len(text)))


def _without_strings(text: bytes) -> bytes:
    """Only the first strings are taken out, as the list of pieces takes memory too."""
    unescaped = text.replace(b"\\\\", b"").replace(b'\\"', b"")
    return b"".join(unescaped.split(b'"', _MOST_QUOTES)[::2])
