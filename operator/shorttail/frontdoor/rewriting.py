"""What is changed in a request on its way to a pool: the model's name, and the answer's length."""

import re
from typing import Any

from shorttail.api.frontdoor import DoorConfig, Upstream
from shorttail.frontdoor.call import Call, Kind
from shorttail.streams import Json

LENGTHS = ("max_tokens", "max_completion_tokens")
_PLAIN_COMPLETION_TOKENS = 16
_OVER_THE_CONTEXT = re.compile(rb"context (length|size|window)|max_model_len|is too large", re.I)
_NO_SUCH_FIELD = re.compile(
    rb"unsupported[ _]param|not supported|unknown|unrecogni[sz]ed|extra.(inputs|forbidden)", re.I
)


def rewritten(call: Call, config: DoorConfig, upstream: Upstream) -> Json:
    body, hosted = dict(call.fields), config.hosted_fallback if upstream.hosted else None
    # Any other name, such as an adapter's, is for the engine to serve or to refuse.
    if upstream.model and (hosted or body.get("model", config.model) == config.model):
        body["model"] = upstream.model
    if hosted:
        # What the key is billed at is not the client's choice.
        body.pop("service_tier", None)
        body |= {"service_tier": hosted.service_tier} if hosted.service_tier else {}
    if call.kind is Kind.COMPLETION and (cap := config.max_output_tokens):
        given = [name for name in LENGTHS if body.get(name) is not None]
        short = upstream.short_completions and not {"messages", "max_tokens"} & body.keys()
        if not (given or (short and cap >= _PLAIN_COMPLETION_TOKENS)):
            given = [LENGTHS[bool(hosted and "messages" in body)]]
        # llama.cpp's own n_predict overrides the others, and to it -1 means no limit.
        for name in given + ["n_predict"] * ("n_predict" in body):
            body[name] = body[name] if _within(body.get(name), cap) else cap
    return body


def _within(length: Any, cap: int) -> bool:
    """Engines take a number in a string too."""
    try:
        return 0 <= float(length) <= cap
    except (TypeError, ValueError, OverflowError):
        return False


def cap_was_added(asked: Json, sent: Json) -> bool:
    return _has_length(sent) and not _has_length(asked)


def without_the_cap(sent: Json, complaint: bytes) -> Json | None:
    """If the cap did not fit in the model's context, that context is the tighter limit."""
    if not _OVER_THE_CONTEXT.search(complaint):
        return None
    return {name: value for name, value in sent.items() if name not in LENGTHS}


def length_field_wanted(sent: Json, complaint: bytes) -> str | None:
    """Some hosted models take only `max_tokens`, and some only `max_completion_tokens`."""
    if not _NO_SUCH_FIELD.search(complaint):
        return None
    refused = (name for name in LENGTHS if name in sent and name.encode() in complaint)
    return next((LENGTHS[1 - LENGTHS.index(name)] for name in refused), None)


def with_length_as(field: str, body: Json) -> Json:
    lengths = [body[name] for name in reversed(LENGTHS) if body.get(name) is not None]
    others = {name: value for name, value in body.items() if name not in LENGTHS}
    return others | ({field: lengths[0]} if lengths else {})


def _has_length(body: Json) -> bool:
    return any(body.get(name) is not None for name in LENGTHS)
