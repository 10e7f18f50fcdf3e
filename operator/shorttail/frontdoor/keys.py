"""What makes two requests the same. Anything not known to be harmless keeps them apart."""

import hashlib
import json
import re
from collections.abc import Sequence
from dataclasses import dataclass

from shorttail.frontdoor import quantities
from shorttail.frontdoor.call import Call
from shorttail.streams import Json

CREDENTIALS = (
    "authorization",
    "cookie",
    "api-key",
    "x-api-key",
    "openai-organization",
    "openai-project",
)
_OF_DELIVERY = ("stream", "stream_options")
_NEGATION = re.compile(r"\b(?:not|no|never|without|cannot|none|nothing)\b|n['\u2019]t\b")


@dataclass(frozen=True, slots=True)
class Keys:
    exact: str
    scope: str | None
    """Shared by requests that differ only in the wording of their last question."""


def of(call: Call, maker: str, vary_headers: Sequence[str]) -> Keys:
    headers = [call.headers.getall(name, []) for name in (*CREDENTIALS, *vary_headers)]
    common, question = [call.target, maker, headers], call.body.question

    def digests(whole: Json) -> Keys:
        body = {key: value for key, value in whole.items() if key not in _OF_DELIVERY}
        if question is None:
            return Keys(_digest(common, body), None)
        *earlier, last = body["messages"]
        rest = body | {"messages": [*earlier, last | {"content": particulars(question)}]}
        return Keys(_digest(common, body), _digest(common, rest))

    return call.body.examined(digests)


def particulars(question: str) -> list[object]:
    """Embeddings barely notice a number or a "not", so these must be the same outright."""
    return [quantities.of(question), len(_NEGATION.findall(question.lower()))]


def _digest(*parts: object) -> str:
    # Keys are not sorted: the order of a schema's properties changes the answer.
    ordered = [sorted(part.items()) if isinstance(part, dict) else part for part in parts]
    return hashlib.sha256(json.dumps(ordered).encode()).hexdigest()
