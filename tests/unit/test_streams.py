"""Only a stream that was fully understood may be stored and replayed."""

import json
import random
from unittest.mock import patch

import pytest
from hypothesis import given
from hypothesis import strategies as st

from shorttail import streams
from shorttail.completions import LARGEST_ANSWER, assembled, replayable, streamed, text_of
from shorttail.streams import LONGEST_EVENT, Events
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


@pytest.mark.parametrize(("arguments", "whole"), [("\ud83d", False), ('{"a": "\ud83d"}', True)])
def test_half_a_surrogate_pair_in_a_tool_call_raises_nothing(arguments, whole):
    assert bool(assembled(calls(call(0, "a", name="say", arguments=arguments)))) == whole


@pytest.mark.parametrize("piece", [b"x" * 65536, b"x" * 65530 + b"\ndata:"], ids=["line", "lines"])
def test_an_event_with_no_end_is_passed_over_and_those_after_it_are_read(piece):
    events = Events()
    assert not list(events.feed(b"data: "))
    for _ in range(64):
        assert not list(events.feed(piece))
        assert events.pending_bytes <= LONGEST_EVENT
    assert [text_of(each) for each in events.feed(b"\n\n" + said("a"))] == ["a"]
    assert events.garbled and events.unread


@pytest.mark.parametrize(
    "part",
    [
        lambda _: event(delta={"content": "x" * 65536}),
        lambda _: event(logprobs={"content": [{}] * 16384}),
        lambda n: event(delta={f"{n}" + "x" * 65536: None}),
        lambda n: b'data: {"choices": [], "%d": "%s"}\n\n' % (n, b"x" * 65536),
    ],
    ids=["text", "lists", "keys", "fields"],
)
def test_no_more_is_put_together_than_could_be_stored(part):
    enough = LARGEST_ANSWER // 65536
    assert assembled(b"".join(map(part, range(enough - 2))) + END)
    assert assembled(b"".join(map(part, range(enough + 2))) + END) is None


FIELDS = st.sampled_from(
    [
        *("choices", "delta", "message", "index", "content", "text", "role", "finish_reason"),
        *("tool_calls", "function", "name", "arguments", "id", "usage", "completion_tokens"),
        *("error", "code", "type", "status", "response", "meta_info", "done", "object"),
    ]
)
WORDS = st.sampled_from(["", "stop", "abort", "{}", '{"a":', "\ud83d", "message_start", "a.delta"])
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(-1, 2) | st.floats() | st.just(10**400) | WORDS,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(FIELDS, inner, max_size=3),
    max_leaves=5,
)


def mostly(usual, odd):
    return st.integers(0, 7).flatmap(lambda throw: odd if throw == 7 else usual)


def objects(**likely):
    """Most often with just these fields, each of the right type."""
    known = st.fixed_dictionaries({name: mostly(value, VALUES) for name, value in likely.items()})
    others = st.dictionaries(FIELDS, VALUES, max_size=2)
    return mostly(known, others | st.builds(dict.__or__, known, others))


INDEXES = st.integers(0, 1)
CALLS = objects(index=INDEXES, id=WORDS, function=objects(name=WORDS, arguments=WORDS))
DELTAS = objects(content=WORDS, tool_calls=st.lists(CALLS, max_size=2))
ENDINGS = mostly(st.just("stop"), st.none())
CHOICES = objects(index=INDEXES, delta=DELTAS, finish_reason=ENDINGS)
USAGE = objects(completion_tokens=st.integers())
EVENTS = objects(choices=st.lists(CHOICES, min_size=1, max_size=2), usage=USAGE)
ANSWERS = objects(choices=st.lists(objects(message=DELTAS, finish_reason=ENDINGS), max_size=2))
DATA = EVENTS.map(lambda body: b"data: %s\n\n" % json.dumps(body).encode())
NOISE = st.binary(max_size=8) | st.sampled_from(
    [b"\r", b"\n", b"\r\n", b"data:", b"data", b":", b"{", b"}", b"error:", b"\xef\xbb\xbf", END]
)
STREAMS = (st.lists(DATA, max_size=4) | st.lists(DATA | NOISE, max_size=12)).map(b"".join)
CUTS = st.lists(st.integers(0, 400), max_size=12).map(sorted)


def read(stream, cuts=()):
    """The events, as text because NaN equals nothing, and all that was noted of them."""
    events = Events()
    pieces = (stream[a:b] for a, b in zip([0, *cuts], [*cuts, None], strict=True))
    found = [each for piece in pieces for each in events.feed(piece)]
    facts = {name: value for name, value in vars(events).items() if not name.startswith("_")}
    return json.dumps(found), facts


@given(STREAMS, CUTS, st.integers(1, 200) | st.just(LONGEST_EVENT))
def test_any_bytes_are_read_alike_however_they_are_cut(stream, cuts, longest):
    with patch.object(streams, "LONGEST_EVENT", longest):
        assert read(stream, cuts) == read(stream)
    for each in Events().feed(stream):
        assert streams.has_token(each) in (True, False)
        assert all(float(count) >= 0 for count in streams.usage_of(each).values())


@given(STREAMS.map(lambda stream: assembled(stream + END)) | ANSWERS)
def test_whatever_may_be_stored_is_replayed_with_the_same_text(answer):
    if whole := replayable(json.dumps(answer).encode()):
        events = Events()
        content, *_ = events.feed(streamed(whole, with_usage=True))
        assert (text_of(content), events.done, events.garbled) == (text_of(whole), True, False)


@given(st.lists(st.text(), min_size=1), st.sampled_from([b"\n", b"\r", b"\r\n"]), st.booleans())
def test_any_text_is_put_together_as_it_was_said(words, line_end, spread):
    parts = ({"choices": [{"delta": {"content": word}}]} for word in words)
    texts = (json.dumps(part, ensure_ascii=False, indent=spread or None) for part in parts)
    stream = b"".join(b"data: %s\n\n" % t.encode().replace(b"\n", b"\ndata: ") for t in texts)
    assert text_of(assembled((stream + END).replace(b"\n", line_end))) == "".join(words)
