"""Only a stream that was fully understood may be stored and replayed."""

import json
import random

import pytest

from shorttail.completions import assembled, text_of
from shorttail.streams import Events
from tests.support.door import event

END = event(finish_reason="stop") + b"data: [DONE]\n\n"


def said(*words):
    return b"".join(event(delta={"content": word}) for word in words)


def calls(*parts):
    return b"".join(event(delta={"tool_calls": [part]}) for part in parts) + END


def call(index=0, id=None, **function):
    return {"index": index, "id": id, "function": function}


SPREAD = b'data: {"choices": [{"index": 0,\ndata: "delta": {"content": "NOT "}}]}\n\n'
WARNING = said("Do ") + b": ping\n\nevent: x\n" + SPREAD + said("delete it.") + END


@pytest.mark.parametrize("line_end", [b"\n", b"\r\n", b"\r"])
def test_events_may_span_lines_and_arrive_in_any_pieces(line_end):
    stream, chance = WARNING.replace(b"\n", line_end), random.Random(0)
    assert text_of(assembled(stream)) == "Do NOT delete it."
    for _ in range(50):
        cuts, events = sorted(chance.sample(range(1, len(stream)), 60)), Events()
        pieces = (stream[a:b] for a, b in zip([0, *cuts], [*cuts, None], strict=True))
        texts = [text_of(each) for piece in pieces for each in events.feed(piece)]
        assert ("".join(texts), events.done, events.garbled) == ("Do NOT delete it.", True, False)


def test_events_with_no_blank_line_between_them_are_read():
    assert text_of(assembled((said("a", "b") + END).replace(b"\n\n", b"\n"))) == "ab"


@pytest.mark.parametrize(
    "odd",
    [
        b'data: {"choices": [{"delta": {"content": "NOT \n\n',
        b'data: {"choices": [{"delta": {"content": "\xff"}}]}\n\n',
        b'data: "NOT "\n\n',
        b"NOT \n\n",
        b'data: {"text": "NOT "}\n\n',
        b'data: {"choices": ["NOT "]}\n\n',
        event(message={"content": "Do NOT "}),
        event(delta={"content": ["NOT "]}),
        event(delta={"audio": {"data": "a"}}) + event(delta={"audio": {"data": "b"}}),
        event(finish_reason="abort"),
    ],
)
def test_a_stream_with_anything_that_is_not_understood_is_not_assembled(odd):
    assert assembled(said("Do ") + odd + said("delete it.") + END) is None


@pytest.mark.parametrize(
    "parts",
    [
        [call(0, "a", name="rm", arguments="{}"), call(0, "b", name="ls", arguments="{}")],
        [call(0, "a", name="rm", arguments="{}"), call(0, "b", name="rm", arguments="{}")],
        [call(0, "a", name="rm", arguments="{}"), call(0, "a", name="rm", arguments="{}")],
        [call(name="rm", arguments="{}"), call(name="rm", arguments="{}")],
        [call(None, "a", name="rm", arguments="{"), call(None, arguments="}")],
    ],
)
def test_tool_calls_that_cannot_be_told_apart_are_not_merged(parts):
    assert assembled(calls(*parts)) is None


@pytest.mark.parametrize("again", [{}, {"id": "a", "name": "rm"}, {"id": "", "name": ""}])
def test_tool_calls_are_joined_by_index_whether_or_not_their_names_are_repeated(again):
    stream = calls(
        call(0, "a", name="rm", arguments='{"x":'),
        call(1, "b", name="ls", arguments="{}"),
        call(0, arguments=" 1}", **again),
    )
    made = assembled(stream)["choices"][0]["message"]["tool_calls"]
    assert [
        (c["id"], c["function"]["name"], json.loads(c["function"]["arguments"])) for c in made
    ] == [
        ("a", "rm", {"x": 1}),
        ("b", "ls", {}),
    ]
