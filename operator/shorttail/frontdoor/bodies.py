"""A request's body, kept as bytes. Its JSON can take 25 times as much, so it is never kept."""

import hashlib
import json
import sys
from collections.abc import Callable
from typing import Any, TypeVar

from shorttail import streams
from shorttail.dispatch.tickets import Prompt
from shorttail.frontdoor import prompts, sizes
from shorttail.frontdoor.budget import Budget
from shorttail.frontdoor.call import Refusal
from shorttail.streams import Json

_FIELDS = (
    "model",
    "stream",
    "stream_options",
    "service_tier",
    "max_tokens",
    "max_completion_tokens",
    "n_predict",
)
_LONGEST_FIELD, _FIELD_BYTES_A_CHARACTER = 1024, 48
_LONGEST_QUESTION = 2048
"""A longer question is not embedded."""

T = TypeVar("T")


class Body:
    """Its maker holds it, and the bytes are freed when the last holder releases it.

    A traceback can keep a body in a cycle, which Python may not collect for a long time.
    """

    def __init__(self, raw: bytes, budget: Budget) -> None:
        self.raw, self._budget, self._claim = raw, budget, budget.claim(len(raw))
        self._holders, self._decoding_bytes = 1, 0
        self.fields: Json | None = None
        """The top-level fields that the front door acts on, if `outline` found a JSON object."""
        self.question: str | None = None
        """The last message, if it is the user's, plain text and short."""
        self.prompt = Prompt(len(raw))

    def hold(self) -> None:
        self._holders += 1

    def release(self) -> None:
        self._holders -= 1
        if not self._holders:
            self.raw = b""
            self._claim.release()

    def outline(self) -> int:
        """Sets `fields`, `question` and `prompt`, and says how much memory they take."""
        try:
            self._claim.resize(sizes.COPIES_TO_TELL * len(self.raw))
            self._decoding_bytes = sizes.of_json(self.raw)
            self._claim.resize(len(self.raw) + self._decoding_bytes)
            if (whole := streams.parsed(self.raw)) is None:
                return 0
        finally:
            self._claim.resize(len(self.raw))
        self.fields = {name: _shortened(whole[name]) for name in _FIELDS if name in whole}
        self.prompt = prompts.of(whole) or self.prompt
        if "messages" in whole:
            self.fields["messages"] = []
        match whole.get("messages"):
            case [*_, {"role": "user", "content": str(text)}] if len(text) <= _LONGEST_QUESTION:
                self.question = text
        nested = (repr(v) for v in self.fields.values() if isinstance(v, dict | list))
        flat = sum(map(sys.getsizeof, (self.question, *self.fields.values())))
        return flat + _FIELD_BYTES_A_CHARACTER * sum(map(len, nested))

    def examined(self, look: Callable[[Json], T]) -> T:
        """What `look` makes of the whole JSON, for which there is a claim only while it runs."""
        with self._budget.claim(self._decoding_bytes):
            # JSON that was only just shallow enough can be too deep further down the stack.
            if (whole := streams.parsed(self.raw)) is None:
                raise Refusal(400, "invalid_json", "The request's body is nested too deeply.")
            return look(whole)

    def with_fields(self, fields: Json) -> "Body":
        """A body in which `fields` replace this one's. The caller must release it."""
        if fields == (before := self.fields or {}):
            self.hold()
            return self

        def encoded(whole: Json) -> bytes:
            for name in before.keys() - fields.keys():
                del whole[name]
            whole |= {k: v for k, v in fields.items() if k not in before or before[k] != v}
            return json.dumps(whole).encode()

        return Body(self.examined(encoded), self._budget)


def _shortened(value: Any) -> Any:
    """No field has a valid value that is this long, and a digest still tells two values apart."""
    text = json.dumps(value).encode()
    return value if len(text) <= _LONGEST_FIELD else f"#{hashlib.sha256(text).hexdigest()}"
