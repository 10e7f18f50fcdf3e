"""The most memory that a JSON text can take in CPython, told without decoding it."""

import re

COPIES_TO_TELL = 4
"""How many times its length a text takes while `of_json` reads it."""
_BYTES_A_MARK = 128
"""Each value and key follows a bracket, a comma or a colon. `{},` decodes to 72 bytes."""
_MOST_QUOTES = 20_000
_ASCII = bytes(range(0x80))
_ASTRAL_ESCAPE = re.compile(rb"\\u[dD][89abAB]")


def of_json(text: bytes) -> int:
    """Enough to decode the text and encode it again."""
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
    structure = text if wide else _without_strings(text)
    marks = sum(map(structure.count, b"{[,:"))
    # Encoding writes DEL and all that is not ASCII as six-byte escapes, and 1e15 in full.
    escaped = len(text) + 2 * (len(text) if wide else high) + 5 * text.count(0x7F) + 16 * marks
    # A string that has escapes is built in a buffer, which is copied as it widens.
    copies = 2 * max(escaped, width * len(text))
    return width * len(text) + _BYTES_A_MARK * marks + copies


def _without_strings(text: bytes) -> bytes:
    """Only the first strings are taken out, as the list of pieces takes memory too."""
    unescaped = text.replace(b"\\\\", b"").replace(b'\\"', b"")
    return b"".join(unescaped.split(b'"', _MOST_QUOTES)[::2])
