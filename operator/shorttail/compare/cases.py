"""The frozen request set: JSON lines, or one JSON list."""

import json
import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from shorttail.compare import CompareError
from shorttail.streams import Json

LARGEST_BYTES = 64 << 20
MOST_VALUES = 8_000_000
"""Keys count too. A parsed value can take 150 bytes, however few it has in the file."""
DEEPEST = 200

# A token is a string, an opening bracket (group 1), a closing one (group 2) or any other value.
_TOKEN = re.compile(r'"(?:[^"\\]++|\\.)*+"?|([\[{])|([\]}])|[^\s,:"\[\]{}]++')
_SPACE = re.compile(r"\s*")
_QUOTED_CHARACTERS = 20
_TYPED_PUNCTUATION = str.maketrans("\u2018\u2019\u201c\u201d\u2010\u2013\u2014", "''\"\"---")
"""Word processors and models write curly quotes and long dashes where a keyboard has these."""


@dataclass(frozen=True, slots=True)
class Case:
    encoded: bytes
    """The body as JSON, which is a fraction of its size as objects."""
    expected: tuple[str, ...]

    @property
    def body(self) -> Json:
        body: Json = json.loads(self.encoded)
        return body

    def accepts(self, answer: str) -> bool:
        answer = _plain(answer)
        return all(_plain(wanted) in answer for wanted in self.expected)


def read(path: Path) -> list[Case]:
    values = _values(_text(path), str(path))
    entries = (entry for v in values for entry in (v if isinstance(v, list) else [v]))
    cases = [_case(entry, f"{path}, request {at}") for at, entry in enumerate(entries, 1)]
    if not cases:
        raise CompareError(f"{path} has no requests")
    return cases


def addition(text: str, where: str) -> Json:
    """Fields for every request, within the same limits as a file."""
    match list(_values(text, where)):
        case [dict() as fields]:
            return fields
    raise CompareError(f"{where} is not a JSON object")


def _text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(LARGEST_BYTES + 1)
        if len(data) > LARGEST_BYTES:
            raise CompareError(f"{path} is over the limit of {LARGEST_BYTES >> 20} MiB")
        return data.decode("utf-8-sig").replace("\r\n", "\n").replace("\r", "\n")
    except OSError as error:
        raise CompareError(f"{path} cannot be read: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise CompareError(f"{path} is not UTF-8. Save it as that") from error


def _values(text: str, where: str) -> Iterator[Any]:
    _require_limits(text, where)
    decoder, at = json.JSONDecoder(), 0
    while (at := _after_space(text, at)) < len(text):
        try:
            value, at = decoder.raw_decode(text, at)
        except json.JSONDecodeError as error:
            found = text[error.pos : error.pos + _QUOTED_CHARACTERS].partition("\n")[0]
            place = repr(found) if found else "its end"
            raise CompareError(
                f"{where}, line {error.lineno}, is not JSON at {place}: {error.msg}"
            ) from error
        except ValueError as error:
            line = text.count("\n", 0, at) + 1
            raise CompareError(f"{where} has too large a number, from line {line} on") from error
        yield value


def _require_limits(text: str, where: str) -> None:
    values = depth = 0
    for token in _TOKEN.finditer(text):
        opens, closes = token.lastindex == 1, token.lastindex == 2
        values, depth = values + (not closes), depth + opens - closes
        if values > MOST_VALUES:
            raise CompareError(f"{where} is over the limit of {MOST_VALUES:,} JSON keys and values")
        if depth > DEEPEST:
            line = text.count("\n", 0, token.start()) + 1
            raise CompareError(
                f"{where}, line {line}, is nested over {DEEPEST} deep, or brackets are left open"
            )


def _case(entry: Any, where: str) -> Case:
    if not isinstance(entry, dict) or ("messages" in entry) == ("prompt" in entry):
        raise CompareError(f'{where} must be an object with either "prompt" or "messages"')
    body = dict(entry)
    if "expected" in body:
        raise CompareError(f'{where} has "expected". The field is called "expect"')
    expected = body.pop("expect", None)
    wanted = expected if isinstance(expected, list) else [expected] * (expected is not None)
    if not all(isinstance(each, str | int | float) for each in wanted):
        raise CompareError(f'{where}: "expect" must be a text, or a list of texts')
    if "prompt" in body:
        if not isinstance(body["prompt"], str) or not body["prompt"].strip():
            raise CompareError(f'{where}: "prompt" must be a text, and not an empty one')
        body["messages"] = [{"role": "user", "content": body.pop("prompt")}]
    return Case(json.dumps(body).encode(), tuple(map(str, wanted)))


def _after_space(text: str, at: int) -> int:
    space = _SPACE.match(text, at)
    return space.end() if space else at


def _plain(text: str) -> str:
    folded = unicodedata.normalize("NFKC", text).casefold().translate(_TYPED_PUNCTUATION)
    return " ".join(folded.split())
