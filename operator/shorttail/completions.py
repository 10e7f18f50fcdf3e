"""OpenAI's answers in their two forms: a stream of events, and one object."""

import json
from collections.abc import Iterator
from typing import Any

Json = dict[str, Any]

_WHOLE_STRINGS = ("role", "id", "type", "finish_reason", "stop_reason")


class Events:
    """Takes a stream's bytes as they come, and gives its events."""

    def __init__(self) -> None:
        self.done = self.failed = self.ended = False
        """Some engines end with a finish reason, and no [DONE]."""
        self._rest = b""

    def feed(self, chunk: bytes) -> Iterator[Json]:
        *lines, self._rest = (self._rest + chunk).split(b"\n")
        for line in lines:
            field, _, data = line.partition(b":")
            if field == b"error":
                self.failed = True
            elif field == b"data" and data.strip() == b"[DONE]":
                self.done = self.ended = True
            elif field == b"data" and (event := parsed(data)) is not None:
                self.failed |= bool(event.get("error"))
                self.ended |= any(choice.get("finish_reason") for choice in choices(event))
                yield event


def parsed(text: bytes) -> Json | None:
    try:
        value = json.loads(text)
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) else None


def choices(answer: Json) -> list[Json]:
    found = answer.get("choices")
    return (
        [choice for choice in found if isinstance(choice, dict)] if isinstance(found, list) else []
    )


def has_token(event: Json) -> bool:
    """An event that only names the role is sent before any work is done."""
    return any(
        choice.get("text") or any(value for key, value in _part(choice).items() if key != "role")
        for choice in choices(event)
    )


def text_of(answer: Json) -> str:
    """Of an event or of a whole answer."""
    return "".join(str(c.get("text") or _part(c).get("content") or "") for c in choices(answer)[:1])


def usage_of(answer: Json) -> dict[str, int]:
    usage = answer.get("usage")
    if not isinstance(usage, dict):
        return {}
    details = usage.get("prompt_tokens_details")
    counts = {
        "input": usage.get("prompt_tokens"),
        "output": usage.get("completion_tokens"),
        "cached": details.get("cached_tokens") if isinstance(details, dict) else None,
    }
    return {kind: count for kind, count in counts.items() if isinstance(count, int) and count >= 0}


def assembled(stream: bytes) -> Json | None:
    """None unless the stream ended well."""
    events = Events()
    whole: Json = {}
    parts: list[Any] = []
    for event in events.feed(stream):
        whole |= {key: value for key, value in event.items() if value is not None}
        parts = _joined(parts, choices(event))
    if not events.done or events.failed:
        return None
    for choice in parts:
        if "delta" in choice:
            choice["message"] = {"role": "assistant", "content": None} | choice.pop("delta")
    return whole | {"choices": parts, "object": str(whole.get("object", "")).removesuffix(".chunk")}


def streamed(whole: Json, *, with_usage: bool) -> bytes:
    chat = any("message" in choice for choice in choices(whole))
    head = {key: value for key, value in whole.items() if key not in ("choices", "usage")}
    head |= {"object": "chat.completion.chunk"} if chat else {}
    contents, endings = [], []
    for choice in choices(whole):
        content = {key: value for key, value in choice.items() if key != "message"}
        if chat:
            content["delta"] = delta = dict(_part(choice))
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


def _part(choice: Json) -> Json:
    part = choice.get("delta") or choice.get("message")
    return part if isinstance(part, dict) else {}


def _joined(old: Any, new: Any, key: str = "") -> Any:
    """Text is appended, and entries of a list are joined by their index."""
    if isinstance(old, dict) and isinstance(new, dict):
        return old | {name: _joined(old.get(name), value, name) for name, value in new.items()}
    if isinstance(old, list) and isinstance(new, list):
        if not all(isinstance(entry, dict) and "index" in entry for entry in old + new):
            return old + new
        entries = {entry["index"]: entry for entry in old}
        for entry in new:
            entries[entry["index"]] = _joined(entries.get(entry["index"]), entry)
        return list(entries.values())
    if isinstance(old, str) and isinstance(new, str) and key not in _WHOLE_STRINGS:
        return old + new
    return old if new is None else new
