"""Users' files: the same result as a clean one, or a message that names the cause."""

import os
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pytest

from shorttail import tables
from shorttail.replay import ReplayError
from shorttail.replay.csvfile import CsvOptions, from_csv
from shorttail.replay.manifest import read_manifest
from shorttail.sandbox.demo import traffic
from shorttail.tables import TableError
from tests.support.cluster import ROOT

START = datetime(2025, 1, 31, 23, 30, tzinfo=UTC)
TIMES = [START + timedelta(minutes=minute) for minute in range(60)]
COUNTS = [600 + 990 * (minute % 7) for minute in range(60)]


@pytest.fixture
def read(tmp_path):
    def write_and_read(text, **options):
        path = tmp_path / "trace.csv"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return from_csv(path, CsvOptions(**options))

    return write_and_read


def csv(header="timestamp,requests", row=lambda t, n: f"{t:%Y-%m-%dT%H:%M:%SZ},{n}", end="\n"):
    return end.join([header, *(row(t, n) for t, n in zip(TIMES, COUNTS, strict=True)), ""])


@pytest.mark.parametrize(
    "text",
    [
        csv(),
        "\ufeff" + csv(end="\r\n"),
        csv(end="\r"),
        csv(row=lambda t, n: f"{t},{n:.3e}"),
        "Time range,Last 7 days\n" + csv(row=lambda t, n: f"{t:%Y%m%d%H%M},{n}"),
        csv("Response time,timestamp,requests", lambda t, n: f"0.4,{t},{n}"),
        csv("Date,Time (UTC),Requests", lambda t, n: f"{t:%Y-%m-%d,%H:%M},{n}"),
        csv("Date,Time,Requests", lambda t, n: f"{45657 + t.timetuple().tm_yday},{t:%H:%M},{n}"),
        csv("time,Error rate,req/s,Remarks", lambda t, n: f"{t},0.1,{n / 60},checked"),
        "Traffic report\nDate range,2025-01-31\n\n" + csv() + ",\n\n",
        "sep=;\n" + csv("Time;Requests", lambda t, n: f"{t:%d.%m.%Y %H:%M};{n}"),
        csv(
            '"Time","sum(rate(requests[1m]))"', lambda t, n: f"{t.timestamp() * 1000:.0f},{n / 60}"
        ),
        csv("Time;req/s", lambda t, n: f"{t.timestamp():.0f};{n / 60}".replace(".", ",")),
        csv("date\tcount", lambda t, n: f"{t.month}/{t.day}/{t.year} {t:%I:%M %p}\t{n}"),
        csv("Date,Time,Requests,Errors", lambda t, n: f'{t:%Y/%m/%d},{t:%H:%M:%S},"{n:,}",0'),
        csv(row=lambda t, n: f"{t.timestamp() / 86400 + 25569:.8f},{n}"),
        csv(row=lambda t, n: f"{t.astimezone(ZoneInfo('Asia/Kolkata')).isoformat()}, {n}.0"),
        "\n".join([csv().split()[0], *csv().split()[:0:-1]]),
    ],
)
def test_every_usual_export_reads_the_same(read, text):
    trace = read(text)
    assert trace.first_minute == START.timestamp() / 60
    assert trace.rates == pytest.approx(np.array(COUNTS) / 60)


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        (csv("Time,Request rate (per minute)"), "--rate or --count"),
        (csv("time,rps", lambda t, n: f'{t},"5,{n % 900 + 100}"'), "may be 5700 or 5.7"),
        (csv("minute,requests", lambda t, n: f"{t.minute},{n}"), "not a date or an epoch"),
        (csv(row=lambda t, n: f"{t},{t.timestamp() // 120:.0f}"), "running total"),
        (csv() + "".join(f"2025-02-01T01:{m:02}:00Z,9\n" for m in range(0, 60, 5)), "another step"),
        (csv().replace("2025-01-31T23:35:00Z", "#REF!"), "line 7"),
        (csv("Time,Value"), "--rate or --count"),
        (csv("Time,east,west", lambda t, n: f"{t},{n},{n}"), "--column .* 'east', 'west'"),
        (csv(row=lambda t, n: f"01/02/2025 10:{t:%M},{n}"), "--day-first or --month-first"),
        (csv("time;rps", lambda t, n: f"{t};1.{n % 900 + 100}"), "line 2: .* may be 1.7 or 1700"),
        (csv().replace(",1590", ",lots", 1), "line 3: requests is 'lots'"),
        (csv().replace(",1590", ",-4", 1), "line 3"),
        (csv().replace("23:32", "23:31"), "line 4: .* comes twice"),
        (csv() + "Thanks,9\n", "line 62"),
        (csv(row=lambda t, n: f"{t},{t.timestamp():.0f}"), "running total"),
        (csv().replace("2025-01-31T23:30", "1999-01-31T23:30"), "limit is 100"),
        (csv().encode("utf-16"), "not UTF-8"),
        ("", "no header line"),
        ("timestamp,requests\n2025-01-01,5\n", "under 30 minutes"),
    ],
)
def test_what_is_ambiguous_or_wrong_is_named(read, text, complaint):
    with pytest.raises((ReplayError, TableError), match=complaint):
        read(text)


def test_options_settle_what_was_ambiguous(read):
    text = csv("Time,east,west", lambda t, n: f"01/02/2025 10:{t:%M},1,2")
    trace = read(
        text, column="west", per_second=True, day_first=True, zone=ZoneInfo("Europe/Berlin")
    )
    assert trace.first_minute * 60 == datetime(2025, 2, 1, 9, tzinfo=UTC).timestamp()
    assert set(trace.rates) == {2}


def test_local_times_across_the_repeated_hour(read):
    zone, first = ZoneInfo("Europe/Dublin"), datetime(2025, 10, 25, 23, tzinfo=UTC)
    times = [(first + timedelta(minutes=minute)).astimezone(zone) for minute in range(240)]
    text = "time,rps\n" + "".join(f"{t:%Y-%m-%d %H:%M},{at + 1}\n" for at, t in enumerate(times))
    assert read(text, zone=zone).rates.tolist() == list(range(1, 241))


def test_a_missing_row_or_cell_is_a_gap_and_not_zero(read):
    lines = csv().replace(",1590", ",", 1).splitlines()
    assert np.flatnonzero(np.isnan(read("\n".join(lines[:6] + lines[7:])).rates)).tolist() == [1, 5]


def test_a_manifest_with_unquoted_times_reads_as_kubectl_reads_it(tmp_path):
    text = (ROOT / "examples/regions.yaml").read_text()
    (tmp_path / "m.yaml").write_text(
        text.replace('"18:00"', "18:00").replace("    gpus: 2", "    args:")
    )
    assert read_manifest(tmp_path / "m.yaml").spec.prewarm.windows[0].end == "18:00"
    (tmp_path / "m.yaml").write_text(text.replace("timeZone", "timezone"))
    with pytest.raises(ReplayError, match=r"spec\.prewarm\.timezone"):
        read_manifest(tmp_path / "m.yaml")


def test_a_request_trace_keeps_its_sizes_and_rhythm_at_the_demos_rate(tmp_path):
    path = tmp_path / "requests.csv"
    path.write_text(
        "Output Tokens;Offset Seconds;Input Tokens\n5;10,0;1.200\n6;11,5;20\n7;16,0;30\n"
    )
    requests = traffic.from_trace(path).requests
    assert [(r.offset, r.input_tokens, r.output_tokens) for r in requests[:4]] == [
        (0, 1200, 5),
        (0.125, 20, 6),
        (0.5, 30, 7),
        (0.75, 1200, 5),
    ]
    assert len(requests) == traffic.REQUESTS_PER_SECOND * traffic.SECONDS


def test_a_spreadsheet_with_every_column_in_use_reads_like_a_narrow_one(read):
    text = csv("timestamp,requests" + "".join(f",c{at}" for at in range(16_382)))
    assert read(text).rates.tolist() == read(csv()).rates.tolist()


def test_of_thousands_of_columns_to_choose_from_the_first_are_named(read):
    with pytest.raises(ReplayError, match=r"'c0', .* 'c19' and 16,363 more$"):
        read(csv("timestamp" + "".join(f",c{at}" for at in range(16_383))))


def test_a_quotation_mark_left_open_in_the_last_row_loses_nothing(read):
    text = csv("time,requests,note").rstrip() + ',"a\n\n'
    assert read(text).rates.tolist() == read(csv()).rates.tolist()


def test_a_trace_whose_top_spans_too_long_is_refused_before_the_rest_is_read(read, monkeypatch):
    monkeypatch.setattr(tables, "TOP_ROWS", 2)
    with pytest.raises(ReplayError, match="by line 3, spans 151 days"):
        read("time,rps\n2025-01-01,1\n2025-06-01,1\ntoo,many,cells\n")


@pytest.mark.parametrize(
    "top",
    ["01/02/2025,1\n02/02/2025,1", "01/01/2020,\n01/02/2025,1", "a,\nb,\n01/02/2025,1"],
    ids=["ambiguous", "old, with no figure", "empty"],
)
def test_a_trace_is_not_refused_for_what_later_rows_settle(read, monkeypatch, top):
    monkeypatch.setattr(tables, "TOP_ROWS", 2)
    trace = read(f"time,rps\n{top}\n13/02/2025,1\n")
    assert trace.first_minute * 60 == datetime(2025, 2, 1, tzinfo=UTC).timestamp()


def test_a_table_holds_only_the_columns_that_are_asked_for(tmp_path):
    (path := tmp_path / "t.csv").write_text('Title\na,b,c\n1,"x\ny",3\n\n# note\n4\n')
    table = tables.read(path, lambda cells: "a" in cells, "a")
    assert (table.cells(2).tolist(), table.lines.tolist()) == (["3", ""], [4, 7])
    assert list(table.columns) == [2]


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        (f"time,rps\n1748822400,1\n{'9' * 400},1\n", "line 3: .* too large"),
        (f"time,rps\n1748822400,1\n{'9' * 40},1\n", "line 3: .* not a date or an epoch"),
        (csv().replace(",1590", "," + "9" * 400, 1), "line 3: .* too large"),
        ("time,rps\n9999-12-31 22:00,1\n9999-12-31 23:59,1\n", "line 2: .* not a time"),
        ("time,rps\n0001-01-01 00:00,1\n0001-01-01 01:00,1\n", "line 2: .* not a time"),
        (f"time,rps\n1{' ' * 100_000}1,1\n", "line 2: .* not a time"),
        (csv() + "," * 100_000, "line 62, is over the limit of 100,000 columns"),
        (csv() + '"\n",' * 100_000, "over the limit of 100,000 columns"),
        ("," * 100_000, "line 1, is over the limit of 100,000 columns"),
        (csv() + "x" * 140_000, "line 62: a cell is over the limit"),
        ('rps,"ts\nx"\n1,1748822400\n', "line 1: a heading has a line break"),
        (csv().replace(",1590", "," + "9" * 308, 1), "line 3: .* too large"),
        (csv("time,requests,note").replace(",1590", ',1590,"a', 1), "line 3: .* never closed"),
    ],
    ids=range(13),
)
def test_what_is_past_a_limit_is_named(read, text, complaint):
    with pytest.raises(TableError, match=complaint):
        read(text)


def test_a_file_of_too_many_bytes_or_lines_is_refused_before_it_is_parsed(read, tmp_path):
    with pytest.raises(TableError, match="limit of 20,000,000 lines"):
        read(b"\n" * 20_000_001)
    os.truncate(path := tmp_path / "trace.csv", 1 << 40)
    with pytest.raises(TableError, match="limit of 100 MiB"):
        from_csv(path, CsvOptions())


ALIASES = "a0: &a0 {k: v}\n" + "".join(
    f"a{n + 1}: &a{n + 1} {{<<: [*a{n}, *a{n}]}}\n" for n in range(40)
)


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        (ALIASES, "aliases expand"),
        ("a: &a [*a]", "nested too deeply"),
        ("a: " + "{a: " * 600, "nested too deeply"),
        ("a: !!bool maybe", "cannot be read"),
        ("items: 5", "0 AIDeployments"),
    ],
    ids=range(5),
)
def test_a_manifest_that_cannot_be_used_says_why(tmp_path, text, complaint):
    (tmp_path / "m.yaml").write_text(text)
    with pytest.raises(ReplayError, match=complaint):
        read_manifest(tmp_path / "m.yaml")


def test_an_unquoted_date_in_a_manifest_is_text(tmp_path):
    text = (ROOT / "examples/regions.yaml").read_text()
    template = "    podTemplate: {metadata: {labels: {built: 2025-01-31}}}"
    (tmp_path / "m.yaml").write_text(text.replace("    gpus: 2", template))
    model = read_manifest(tmp_path / "m.yaml").spec.model
    assert model.pod_template["metadata"]["labels"] == {"built": "2025-01-31"}
