"""JSON from the API server, which stores objects that are nested deeper than Python can follow."""

import re
from typing import Any

from pydantic_core import from_json

_KEPT_LEVELS = 100
"""Far more than any field that is read, and within the decoder's own limit of 200."""
_STRING_OR_BRACKET = re.compile(rb'"(?:[^"\\]++|\\.)*+"?|[][{}]')


def decode(data: bytes) -> Any:
    """One object that is nested too deeply loses its depths, and the list around it is whole."""
    try:
        return from_json(data)
    except ValueError:
        return from_json(_pruned(data))


def _pruned(data: bytes) -> bytes:
    """With null in place of every list or mapping below `_KEPT_LEVELS`."""
    kept, start, level = [], 0, 0
    for token in _STRING_OR_BRACKET.finditer(data):
        if token[0] in (b"[", b"{"):
            level += 1
            if level == _KEPT_LEVELS + 1:
                kept.append(data[start : token.start()] + b"null")
        elif token[0] in (b"]", b"}"):
            level -= 1
            if level == _KEPT_LEVELS:
                start = token.end()
    return b"".join([*kept, data[start:]])
