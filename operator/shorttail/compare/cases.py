"""The frozen request set: JSON lines, or one JSON list."""

import json
import unicodedata
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from shorttail.compare import CompareError
from shorttail.streams import Json

LARGEST_BYTES = 64 << 20


@dataclass(frozen=True, slots=True)
class Case:
    body: Json
    expected: tuple[str, ...]

    def accepts(self, answer: str) -> bool:
        return all(_plain(wanted) in _plain(answer) for wanted in self.expected)


def read(path: Path) -> list[Case]:
    try:
        if path.stat().st_size > LARGEST_BYTES:
            raise CompareError(f"{path} is over the limit of {LARGEST_BYTES >> 20} MiB")
        text = path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise CompareError(f"{path} cannot be read: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise CompareError(f"{path} is not UTF-8. Save it as that") from error

    cases: list[Case] = []
    decoder, at = json.JSONDecoder(), 0
    try:
        while (at := _after_space(text, at)) < len(text):
            value, end = decoder.raw_decode(text, at)
            for entry in value if isinstance(value, list) else [value]:
                cases.append(_case(entry, f"{path}, request {len(cases) + 1}"))
            at = end
    except json.JSONDecodeError as error:
        raise CompareError(f"{path}, line {error.lineno}, is not JSON: {error.msg}") from error
    except RecursionError as error:
        raise CompareError(f"{path} is nested too deeply") from error
    if not cases:
        raise CompareError(f"{path} has no requests")
    return cases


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
    return Case(body, tuple(map(str, wanted)))


def _after_space(text: str, at: int) -> int:
    while at < len(text) and text[at].isspace():
        at += 1
    return at


def _plain(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())
