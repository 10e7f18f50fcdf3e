"""OpenAI's answers in their two forms: a stream of events, and one object."""

import io
import itertools
import json
from typing import Any

from shorttail.streams import Events, Json, choices, message_of, parsed

LARGEST_ANSWER = 1 << 20
"""As JSON. A larger one is not put together or replayed."""
_GOOD_ENDINGS = ("stop", "length", "tool_calls")
_IN_PIECES = ("content", "text", "reasoning", "reasoning_content", "refusal", "arguments")
"""The strings that a stream sends a piece at a time. Any other is sent whole."""


class _NotUnderstood(Exception):
    """The events could be put together in more than one way, or are too much to keep."""


def text_of(answer: Json) -> str:
    """Of an event or of a whole answer."""
    texts = (c.get("text") or message_of(c).get("content") or "" for c in choices(answer)[:1])
    return "".join(map(str, texts))


def assembled(stream: bytes | bytearray) -> Json | None:
    """None unless the stream ended well, and all of it was understood."""
    events, assembly = Events(), _Assembly()
    try:
        for event in itertools.chain(events.feed(stream), events.feed(b"\n\n\n")):
            assembly.add(event)
        whole = assembly.head | {"choices": _finished(assembly.choices)}
    except (_NotUnderstood, RecursionError):
        return None
    if not events.done or events.failed or events.garbled:
        return None
    for choice in whole["choices"]:
        if isinstance(choice.get("delta"), dict):
            choice["message"] = {"role": "assistant", "content": None} | choice.pop("delta")
        calls = message_of(choice).get("tool_calls") or ()
        if not all(map(_has_whole_arguments, calls)):
            return None
    return whole | {"object": str(whole.get("object", "")).removesuffix(".chunk")}


def replayable(content: bytes | bytearray) -> Json | None:
    """The answer, if it ended well and can be given again in either form."""
    whole = (parsed(content) if len(content) <= LARGEST_ANSWER else None) or {}
    found = choices(whole)
    if not found or found != whole["choices"] or whole.get("error"):
        return None
    for choice in found:
        calls = message_of(choice).get("tool_calls") or []
        listed = isinstance(calls, list) and all(isinstance(call, dict) for call in calls)
        if not listed or choice.get("finish_reason") not in _GOOD_ENDINGS:
            return None
    return whole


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


class _Indexed(dict[int, Json]):
    """A list whose entries arrive in pieces, each with its index."""


class _Assembly:
    """Joins in place, because a copy for each event would take quadratic time."""

    def __init__(self) -> None:
        self.head: Json = {}
        self.choices = _Indexed()
        self._room = LARGEST_ANSWER

    def add(self, event: Json) -> None:
        given = event.get("choices", [] if "usage" in event else None)
        if given != choices(event) or any("message" in choice for choice in given):
            raise _NotUnderstood
        for key, value in event.items():
            if value is not None and key != "choices" and value != self.head.get(key):
                self._room += _size([key, self.head[key]]) if key in self.head else 0
                self._spend(_size([key, value]))
                self.head[key] = value
        self._by_index(self.choices, [{"index": 0} | choice for choice in given])

    def _joined(self, old: Any, new: Any, key: str = "") -> Any:
        if key == "tool_calls" and new:
            return self._by_index(old or _Indexed(), new)
        if new is None or (new in ("", []) and isinstance(old, _Indexed)):
            return old
        if new == "" and old is not None:
            return old
        if isinstance(new, dict) and (old is None or type(old) is dict):
            old = old or {}
            for name, value in new.items():
                self._spend(0 if name in old else len(name) + 4)
                old[name] = self._joined(old.get(name), value, name)
            return old
        if isinstance(new, str) and key in _IN_PIECES and isinstance(old, str | io.StringIO):
            self._spend(len(new))
            text = old if isinstance(old, io.StringIO) else _text(old)
            text.write(new)
            return text
        if old is None or old == "":
            self._spend(_size(new))
            return new
        if isinstance(old, list) and isinstance(new, list):
            self._spend(_size(new) - len("[]"))
            old += new
        elif old != new:
            # Such as a second id: some servers send every tool call at index 0.
            raise _NotUnderstood
        return old

    def _by_index(self, entries: _Indexed, new: Any) -> _Indexed:
        for entry in new if isinstance(new, list) else [None]:
            if not (isinstance(entry, dict) and isinstance(entry.get("index"), int)):
                raise _NotUnderstood
            earlier = entries.get(entry["index"])
            if _names_a_call(earlier) and _names_a_call(entry) and not entry.get("id"):
                raise _NotUnderstood  # The same function again, or a second call to it.
            entries[entry["index"]] = self._joined(earlier, entry)
        return entries

    def _spend(self, size: int) -> None:
        self._room -= size
        if self._room < 0:
            raise _NotUnderstood


def _size(value: Any) -> int:
    return len(json.dumps(value))


def _text(start: str) -> io.StringIO:
    text = io.StringIO()
    text.write(start)
    return text


def _finished(value: Any) -> Any:
    if isinstance(value, _Indexed):
        return [_finished(entry) for entry in value.values()]
    if isinstance(value, dict):
        return {key: _finished(inner) for key, inner in value.items()}
    return value.getvalue() if isinstance(value, io.StringIO) else value


def _has_whole_arguments(call: Json) -> bool:
    """Two calls under one index and one id would have been joined into what is no JSON."""
    arguments = call["function"].get("arguments") if _names_a_call(call) else None
    if not (arguments and isinstance(arguments, str)):
        return True
    return parsed(arguments.encode(errors="surrogatepass")) is not None


def _names_a_call(entry: Json | None) -> bool:
    function = (entry or {}).get("function")
    return isinstance(function, dict) and bool(function.get("name"))
