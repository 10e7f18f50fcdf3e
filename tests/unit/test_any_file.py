"""Properties of the readers of users' files: the right values, or a message, for any input."""

import csv
import io
import json
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from shorttail import tables
from shorttail.compare import CompareError, cases
from shorttail.replay import ReplayError, timestamps
from shorttail.replay.csvfile import CsvOptions, from_csv
from shorttail.replay.trace import HIGHEST_RATE
from shorttail.tables import TableError

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

SEPARATORS = st.sampled_from(",;\t|")
ZONES = st.sampled_from(
    [UTC, *map(ZoneInfo, ["Europe/Dublin", "America/New_York", "Australia/Lord_Howe"])]
)
STARTS = st.datetimes(datetime(1990, 1, 1), datetime(2060, 1, 1), timezones=st.just(UTC))  # noqa: DTZ001
SPELLINGS = {
    "%Y-%m-%dT%H:%M:%S%z": None,
    "%Y-%m-%d %H:%M": None,
    "%Y/%m/%d %H:%M:%S.%f": None,
    "%Y%m%d%H%M": None,
    "%d %b %Y, %H:%M": None,
    "%B %d, %Y %I:%M %p": None,
    "%d.%m.%Y %H:%M:%S": True,
    "%m/%d/%y %I:%M:%S %p": False,
    "%m/%d/%Y %H:%M:%S %z": False,
}
"""Each way of writing a time, and whether its day comes before its month."""
SCRAPS = st.text(max_size=4) | st.sampled_from(
    [
        *'"\n\r\0,;.:-+ TZe#[]{}\\',
        *("9" * 20, "9" * 308, "9" * 5000, "e99", "e-99", "0001", "9999", "+23:59", " UTC"),
        *("²", "٣", "NaN", "null", "\\ud800", "[" * 2000, "time", "date"),
    ]
)
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=8,
)
REQUESTS = st.lists(
    st.fixed_dictionaries({"messages": JSON, "expect": st.lists(st.text(), max_size=2)}),
    min_size=1,
    max_size=3,
)


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("any") / "file"


def table_of(path, rows, separator, end="\n"):
    text = io.StringIO()
    csv.writer(text, delimiter=separator, lineterminator="\n").writerows([("a", "b"), *rows])
    path.write_bytes(text.getvalue().replace("\n", end).encode())
    return tables.read(path, lambda cells: cells == ["a", "b"], "a and b")


@st.composite
def damaged(draw, texts):
    text = draw(texts)
    for _ in range(draw(st.integers(0, 4))):
        at = draw(st.integers(0, len(text)))
        old, new = text[at : at + draw(st.integers(0, 12))], draw(SCRAPS)
        everywhere = len(old) > 1 and draw(st.booleans())
        text = text.replace(old, new) if everywhere else text[:at] + new + text[at + len(old) :]
    return text.encode() + draw(st.just(b"") | st.binary(max_size=2))


@st.composite
def exports(draw):
    header = draw(st.sampled_from(["time|rps", "timestamp|requests|note", '"rps"|"time"']))
    pattern = draw(st.sampled_from([*SPELLINGS, "{0:.0f}", "{0:.0f}000", "{1:.8f}"]))
    if draw(st.booleans()):
        header, pattern = "date|hour|count", "%Y-%m-%d|%H"
    start, step = draw(STARTS), timedelta(minutes=draw(st.sampled_from([15, 60, 1440])))
    lines = [header]
    for at, figure in enumerate(draw(st.lists(st.integers(0, 9999), min_size=2, max_size=9))):
        seconds = (time := start + at * step).timestamp()
        cells = [time.strftime(pattern).format(seconds, seconds / 86400 + 25569), str(figure)]
        lines.append("|".join(cells[::-1] if header.startswith('"') else cells))
    return "\n".join(lines).replace("|", draw(SEPARATORS))


@given(
    st.lists(st.text(st.characters(codec="utf-8", exclude_characters="\r")), min_size=1),
    SEPARATORS,
    st.sampled_from(["\n", "\r\n", "\r"]),
)
def test_any_text_in_a_cell_is_read_back(path, texts, separator, end):
    table = table_of(path, enumerate(texts), separator, end)
    assert table.cells(1).tolist() == [text.strip() for text in texts]
    assert list(table.numbers(0)) == list(range(len(texts)))


@given(
    st.lists(st.integers(0, 10**12), min_size=1, max_size=5),
    st.sampled_from([(".", ""), (".", ","), (".", "'"), (",", ""), (",", "."), (",", "\u202f")]),
    st.integers(0, 4),
)
def test_a_number_is_read_rightly_or_called_ambiguous(path, units, marks, places):
    values = [each / 10**places for each in units]
    local = str.maketrans(dict(zip(".,", marks, strict=True)))
    table = table_of(path, enumerate(f"{v:,.{places}f}".translate(local) for v in values), ";")
    if places == 3 or (places == 0 and marks[1] in (".", ",")):
        try:
            table.numbers(1)
        except TableError as error:
            assert "which may be" in str(error)
            return
    assert list(table.numbers(1)) == values


@given(STARTS, st.integers(1, 3000), st.sampled_from(list(SPELLINGS)), ZONES, st.booleans())
def test_times_are_read_rightly_in_any_spelling(path, start, step, pattern, zone, newest_first):
    start = start.replace(second=0, microsecond=0)
    times = [(start + timedelta(minutes=step * at)).astimezone(zone) for at in range(5)]
    # In a repeated hour the text alone does not say which time is meant.
    times = [time for time in times if not time.fold][:: -1 if newest_first else 1] or [start]
    zone = times[0].tzinfo
    table = table_of(path, enumerate(time.strftime(pattern) for time in times), ",")
    read = timestamps.read(table, 1, zone, SPELLINGS[pattern])
    assert read.tolist() == [time.timestamp() for time in times]


@given(damaged(exports()), ZONES, st.none() | st.booleans(), st.none() | st.booleans())
def test_a_damaged_export_gives_a_trace_or_a_message(path, data, zone, per_second, day_first):
    path.write_bytes(data)
    try:
        trace = from_csv(path, CsvOptions(None, None, per_second, zone, day_first))
    except (TableError, ReplayError) as error:
        assert path.name in str(error)
        return
    assert 0 <= np.nanmin(trace.rates) <= np.nanmax(trace.rates) <= HIGHEST_RATE
    for minute in trace.minutes[[0, -1]].tolist():
        assert 1 < datetime.fromtimestamp(60 * minute, UTC).year <= 9999


@given(REQUESTS, st.booleans(), st.sampled_from([None, 2]), st.booleans())
def test_any_requests_are_read_back(path, requests, as_list, indent, escaped):
    values = [requests] if as_list else requests
    text = "\n".join(json.dumps(value, indent=indent, ensure_ascii=escaped) for value in values)
    path.write_bytes(text.encode())
    assert [case.body | {"expect": list(case.expected)} for case in cases.read(path)] == requests


@given(damaged(REQUESTS.map(lambda requests: "\n".join(map(json.dumps, requests)))))
def test_damaged_requests_give_cases_or_a_message(path, data):
    path.write_bytes(data)
    try:
        found = cases.read(path)
    except CompareError as error:
        assert path.name in str(error)
        return
    assert all("messages" in case.body and case.accepts(" ".join(case.expected)) for case in found)
