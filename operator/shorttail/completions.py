"""OpenAI's answers in their two forms: a stream of events, and one object."""

import json
from typing import Any

from shorttail.streams import Events, Json, choices, message_of, parsed

_IN_PIECES = ("content", "text", "reasoning", "reasoning_content", "refusal", "arguments")
"""The strings that a stream sends a piece at a time. Any other is sent whole."""


class _NotUnderstood(Exception):
    """The events could be put together in more than one way."""


def text_of(answer: Json) -> str:
    """Of an event or of a whole answer."""
    texts = (c.get("text") or message_of(c).get("content") or "" for c in choices(answer)[:1])
    return "".join(map(str, texts))


def assembled(stream: bytes) -> Json | None:
    """None unless the stream ended well, and all of it was understood."""
    events = Events()
    whole: Json = {}
    parts: list[Any] = []
    try:
        for event in events.feed(stream + b"\n\n"):
            given = event.get("choices", [] if "usage" in event else None)
            if given != choices(event) or any("message" in choice for choice in given):
                raise _NotUnderstood
            whole |= {key: value for key, value in event.items() if value is not None}
            parts = _by_index(parts, [{"index": 0} | choice for choice in given])
    except (_NotUnderstood, RecursionError):
        return None
    if not events.done or events.failed or events.garbled:
        return None
    for choice in parts:
        if isinstance(choice.get("delta"), dict):
            choice["message"] = {"role": "assistant", "content": None} | choice.pop("delta")
        calls = message_of(choice).get("tool_calls") or ()
        if not all(map(_has_whole_arguments, calls)):
            return None
    return whole | {"choices": parts, "object": str(whole.get("object", "")).removesuffix(".chunk")}


def streamed(whole: Json, *, with_usage: bool) -> bytes:
    chat = any("message" in choice for choice in choices(whole))
    head = {key: value for key, value in whole.items() if key not in ("choices", "usage")}
    head |= {"object": "chat.completion.chunk"} if chat else {}
    contents, endings = [], []
    for choice in choices(whole):
        content = {key: value for key, value in choice.items() if key != "message"}
        if chat:
            content["delta"] = delta = dict(message_of(choice))
            if calls := delta.get("tool_calls"):
                delta["tool_calls"] = [call | {"index": at} for at, call in enumerate(calls)]
        contents.append(content | {"finish_reason": None})
        ending = {"index": choice.get("index", 0), "finish_reason": choice.get("finish_reason")}
        ending["delta" if chat else "text"] = {} if chat else ""
        endings.append(ending)
    events = [head | {"choices": contents}, head | {"choices": endings}]
    if with_usage and "usage" in whole:
        events.append(head | {"choices": [], "usage": whole["usage"]})
    return (
        "".join(f"data: {json.dumps(event)}\n\n" for event in events).encode() + b"data: [DONE]\n\n"
    )


def _joined(old: Any, new: Any, key: str = "") -> Any:
    if key == "tool_calls" and new:
        return _by_index(old or [], new)
    if new is None or (new == "" and old is not None):
        return old
    if isinstance(new, dict) and isinstance(old, dict | None):
        old = old or {}
        return old | {name: _joined(old.get(name), value, name) for name, value in new.items()}
    if old is None or old == "":
        return new
    if isinstance(old, list) and isinstance(new, list):
        return old + new
    if isinstance(old, str) and isinstance(new, str) and key in _IN_PIECES:
        return old + new
    if old != new:
        # Such as a second id: some servers send every tool call at index 0.
        raise _NotUnderstood
    return old


def _by_index(old: list[Json], new: Any) -> list[Json]:
    entries = {entry["index"]: entry for entry in old}
    for entry in new if isinstance(new, list) else [None]:
        if not (isinstance(entry, dict) and isinstance(entry.get("index"), int)):
            raise _NotUnderstood
        earlier = entries.get(entry["index"])
        if _names_a_call(earlier) and _names_a_call(entry) and not entry.get("id"):
            raise _NotUnderstood  # The same function again, or a second call to it.
        entries[entry["index"]] = _joined(earlier, entry)
    return list(entries.values())


def _has_whole_arguments(call: Json) -> bool:
    """Two calls under one index and one id would have been joined into what is no JSON."""
    arguments = call["function"].get("arguments") if _names_a_call(call) else None
    return not (arguments and isinstance(arguments, str)) or parsed(arguments.encode()) is not None


def _names_a_call(entry: Json | None) -> bool:
    function = (entry or {}).get("function")
    return isinstance(function, dict) and bool(function.get("name"))
