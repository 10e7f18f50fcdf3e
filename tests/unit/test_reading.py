"""Users' files: the same result as a clean one, or a message that names the cause."""

from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pytest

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
        (csv() + "Total,9\n", "line 62"),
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
