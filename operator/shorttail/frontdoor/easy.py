"""Which requests the small model is good enough for, and whether its cap has room."""

from typing import TYPE_CHECKING

import numpy as np

from shorttail.api.frontdoor import Easy
from shorttail.api.names import EASY_HEADER
from shorttail.frontdoor.call import Call
from shorttail.streams import Json

if TYPE_CHECKING:
    from shorttail.frontdoor.embedding import Embedder

SAVED_REQUESTS = 5


class Triage:
    def __init__(self, settings: Easy, cap_percent: float, embedder: "Embedder | None") -> None:
        self._settings, self._cap, self._embedder = settings, cap_percent, embedder
        vectors = (embedder.embed(text) for text in settings.examples or () if embedder)
        self._examples = np.array([vector for vector in vectors if vector is not None])
        self._credit = 0.0

    async def takes(self, call: Call) -> bool:
        """The route says how much of the cap is left, after what overflows to the fallback."""
        left = call.headers.get(EASY_HEADER, "")
        percent = min(self._cap, int(left)) if left.isdecimal() and len(left) <= 3 else self._cap
        self._credit = min(SAVED_REQUESTS, self._credit + percent / 100)
        if not percent or self._credit < 1 or not await self._easy(call) or self._credit < 1:
            return False
        self._credit -= 1
        return True

    async def _easy(self, call: Call) -> bool:
        most, length = self._settings.max_prompt_characters, call.body.examined(_plain_length)
        if length is None:
            return False
        if most and length <= most:
            return True
        if not (self._embedder and len(self._examples) and call.body.question):
            return False
        vector = await self._embedder.unless_busy(call.body.question)
        return vector is not None and bool(
            (self._examples @ vector).max() >= self._settings.threshold
        )


def _plain_length(body: Json) -> int | None:
    """None with images or tools, which are beyond many small models however short the text."""
    messages = found if isinstance(found := body.get("messages"), list) else []
    texts = [m.get("content") if isinstance(m, dict) else m for m in messages] or [
        body.get("prompt")
    ]
    if body.get("tools") or not all(isinstance(text, str) for text in texts):
        return None
    return sum(len(str(text)) for text in texts)
