"""What the queue needs to know of a prompt: its length, and the conversation that it is part of."""

import zlib
from collections.abc import Iterator

from shorttail.dispatch.tickets import Prompt
from shorttail.streams import Json

_HASHED_CHARACTERS = 4096
"""This much of each end of a text tells conversations apart, with no copy of a long one."""


def of(body: Json) -> Prompt | None:
    """None if the body has no messages. Images and audio count for nothing."""
    messages = body.get("messages") or body.get("input")
    if not (isinstance(messages, list) and messages and isinstance(messages[0], dict)):
        return None
    characters, digest, opened, continues = 0, 0, False, False
    for message in (each for each in messages if isinstance(each, dict)):
        for text in _texts(message.get("content")):
            characters += len(text)
            if not opened:
                ends = text[:_HASHED_CHARACTERS] + text[-_HASHED_CHARACTERS:]
                digest = zlib.crc32(ends.encode(errors="replace"), digest)
        continues |= opened and message.get("role") == "assistant"
        opened |= message.get("role") == "user"
    return Prompt(characters, digest, continues)


def _texts(content: object) -> Iterator[str]:
    for part in content if isinstance(content, list) else [content]:
        if isinstance(text := part.get("text") if isinstance(part, dict) else part, str):
            yield text
