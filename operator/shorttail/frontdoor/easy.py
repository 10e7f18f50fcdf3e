"""Which requests the small model is good enough for."""

from typing import TYPE_CHECKING

import numpy as np

from shorttail.api.frontdoor import Easy
from shorttail.frontdoor.call import Call
from shorttail.streams import Json

if TYPE_CHECKING:
    from shorttail.frontdoor.embedding import Embedder


class Triage:
    def __init__(self, settings: Easy, embedder: "Embedder | None") -> None:
        self._settings, self._embedder = settings, embedder
        vectors = (embedder.embed(text) for text in settings.examples or () if embedder)
        self._examples = np.array([vector for vector in vectors if vector is not None])

    async def is_easy(self, call: Call) -> bool:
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
