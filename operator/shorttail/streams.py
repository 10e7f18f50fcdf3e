"""Reading a streamed answer, in any of the APIs that engines offer."""

import json
from collections.abc import Iterator
from typing import Any

Json = dict[str, Any]

LONGEST_EVENT = 1 << 20
"""A longer one is passed over, so that a line with no end cannot fill the memory."""
_SPLIT_BYTES = 1 << 16
_MOST_TOKENS = 1 << 53
_FIRST_EVENTS = ("response.created", "message_start")
_LAST_EVENTS = ("response.completed", "response.incomplete", "message_stop")
_FAILURES = ("error", "response.failed")
_TEXT_FIELDS = ("text", "content", "token", "response", "text_output")
"""Where SGLang, llama.cpp, TGI, Ollama and Triton put a token in their own APIs."""


class Events:
    """Takes the bytes of server-sent events or JSON lines as they come, and gives the events."""

    def __init__(self) -> None:
        self.done = False
        """The stream's last event has come."""
        self.ended = False
        """It is done, or has had a finish reason: some engines send no [DONE]."""
        self.failed = False
        self.aborted = False
        """The failure is that the engine gave up on the answer, as vLLM does when it is stopped."""
        self.status: int | None = None
        """What an error in the stream would have been sent as, had the headers not gone out."""
        self.has_last_event = False
        """It is of an API whose streams always end with one."""
        self.garbled = False
        """Some of it was no JSON object, so the events are not the whole answer."""
        self.unread = 0
        """How many events were passed over for their length."""
        self._line, self._data = bytearray(), bytearray()
        self._after_return = self._skipping = False

    @property
    def pending_bytes(self) -> int:
        return len(self._line) + len(self._data)

    def feed(self, chunk: bytes | bytearray) -> Iterator[Json]:
        for start in range(0, len(chunk), _SPLIT_BYTES):
            for line in self._lines(chunk[start : start + _SPLIT_BYTES]):
                if (event := self._read(line)) is not None:
                    self._note(event)
                    yield event

    def skip(self) -> None:
        """Forgets the event that has begun, and passes over the rest of its line."""
        self.unread += bool(self._data) or not self._line.startswith(b":")
        self.garbled, self._skipping = True, bool(self._line)
        self._line, self._data = bytearray(), bytearray()

    def _lines(self, piece: bytes | bytearray) -> Iterator[bytes]:
        ends_a_pair, self._after_return = self._after_return, piece.endswith(b"\r")
        for part in (piece.removeprefix(b"\n") if ends_a_pair else piece).splitlines(keepends=True):
            text = part.rstrip(b"\r\n")
            if text and not self._skipping:
                self._line += text
                if self.pending_bytes > LONGEST_EVENT:
                    self.skip()
            if len(text) < len(part):
                line, skipped = bytes(self._line), self._skipping
                self._line, self._skipping = bytearray(), False
                if not skipped:
                    yield line

    def _read(self, line: bytes) -> Json | None:
        field, _, data = line.partition(b":")
        if line.startswith(b"{"):
            field, data = b"data", line
        if field == b"error":
            self.failed = True
        elif field == b"data" and data.strip() == b"[DONE]":
            self.done = self.ended = True
        elif field == b"data":
            # Nearly every event is one line, and some servers put no blank line after it.
            if not self._data and (event := parsed(data)) is not None:
                return event
            self._data += data + b"\n"
        elif not line:
            text, self._data = self._data.strip(), bytearray()
            event = parsed(text) if text else None
            self.garbled |= event is None and bool(text)
            return event
        elif field not in (b"", b"event", b"id", b"retry"):
            self.garbled = True
        return None

    def _note(self, event: Json) -> None:
        self.failed |= has_failed(event)
        self.aborted |= was_aborted(event)
        self.status = self.status or _status_of_error(event)
        self.has_last_event |= event.get("type") in _FIRST_EVENTS
        self.done |= event.get("type") in _LAST_EVENTS or event.get("done") is True
        self.ended |= self.done or any(c.get("finish_reason") for c in choices(event))


def parsed(text: bytes | bytearray) -> Json | None:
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


def message_of(choice: Json) -> Json:
    part = choice.get("delta") or choice.get("message")
    return part if isinstance(part, dict) else {}


def has_failed(answer: Json) -> bool:
    """Of an event or of a whole answer."""
    return (
        bool(answer.get("error"))
        or answer.get("type") in _FAILURES
        or not {"abort", "cancelled", "error", "failed"}.isdisjoint(_endings(answer))
    )


def was_aborted(answer: Json) -> bool:
    return not {"abort", "cancelled"}.isdisjoint(_endings(answer))


def _endings(answer: Json) -> list[str]:
    """How it says that it ended: as a completion, in the Responses API, or in SGLang's own."""
    found = [choice.get("finish_reason") for choice in choices(answer)]
    found += [answer.get("status"), _inner(answer, "response").get("status")]
    found += [_inner(_inner(answer, "meta_info"), "finish_reason").get("type")]
    return [ending for ending in found if isinstance(ending, str)]


def _inner(answer: Json, field: str) -> Json:
    return value if isinstance(value := answer.get(field), dict) else {}


def _status_of_error(event: Json) -> int | None:
    error = _inner(event, "error")
    code = 503 if error.get("type") == "overloaded_error" else error.get("code")
    return code if isinstance(code, int) and 400 <= code < 600 else None


def has_token(event: Json) -> bool:
    """An event that only names the role, or opens the answer, is sent before any work is done."""
    if "choices" not in event and isinstance(kind := event.get("type"), str):
        return kind.endswith((".delta", "content_block_delta"))
    return any(
        any(part.get(field) for field in _TEXT_FIELDS)
        or any(value for key, value in message_of(part).items() if key != "role")
        for part in (choices(event) if "choices" in event else [event])
    )


def usage_of(answer: Json) -> dict[str, int]:
    # The Responses and Messages APIs keep it one level down, in some of their events.
    holders = (answer, answer.get("response"), answer.get("message"))
    found = (holder.get("usage") for holder in holders if isinstance(holder, dict))
    usage = next((usage for usage in found if isinstance(usage, dict)), {})
    details = usage.get("prompt_tokens_details")
    counts = {
        "input": usage.get("prompt_tokens", usage.get("input_tokens")),
        "output": usage.get("completion_tokens", usage.get("output_tokens")),
        "cached": details.get("cached_tokens") if isinstance(details, dict) else None,
    }
    return {kind: n for kind, n in counts.items() if type(n) is int and 0 <= n < _MOST_TOKENS}
