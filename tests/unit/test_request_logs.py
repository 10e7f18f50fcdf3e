"""Files with a row for each request, times that are offsets, and a spreadsheet's totals."""

import json
import re
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pytest
from typer.testing import CliRunner

from shorttail.cli import app
from shorttail.replay import ReplayError
from shorttail.replay.csvfile import CsvOptions, from_csv
from shorttail.tables import TableError

START = datetime(2025, 1, 31, 23, 30, tzinfo=UTC)
PER_MINUTE = [0 if minute == 9 else 20 + 30 * (minute % 5) for minute in range(40)]
_CHANCE = np.random.default_rng(0)
OFFSETS = sorted(
    round(60 * minute + 59 * _CHANCE.random(), 3)
    for minute, count in enumerate(PER_MINUTE)
    for _ in range(count)
)


@pytest.fixture
def read(tmp_path):
    def write_and_read(text, **options):
        (path := tmp_path / "log").write_bytes(text.encode())
        return from_csv(path, CsvOptions(**options))

    return write_and_read


def log(header, row, end="\n"):
    rows = (row(offset, START + timedelta(seconds=offset)) for offset in OFFSETS)
    return end.join([*filter(None, [header]), *rows, ""])


def lines(record):
    return log("", lambda s, t: json.dumps(record(s, t)))


TOKENS = "TIMESTAMP,ContextTokens,GeneratedTokens"
AZURE = log(TOKENS, lambda s, t: f"{t:%Y-%m-%d %H:%M:%S.%f}0,4808,10")


@pytest.mark.parametrize(
    "text",
    [
        AZURE,
        AZURE + "Total,91000,400\n",
        AZURE + ",91000,400\n",
        "\n".join([TOKENS, *reversed(AZURE.splitlines()[1:])]),
        log(TOKENS, lambda s, t: f"{t:%Y-%m-%d %H:%M:%S},4808,10"),
        log("offset_seconds,input_tokens,output_tokens", lambda s, t: f"{s},374,44"),
        log("Offset (ms);Prompt tokens", lambda s, t: f"{1000 * s:.0f};374", "\r\n"),
        log("time_s;input_length", lambda s, t: f"{s:.3f}1;374".replace(".", ",")),
        log("timestamp", lambda s, t: t.isoformat()),
        log("response_time,created_at,status", lambda s, t: f"0.4,{t},200"),
        log("time,request,status", lambda s, t: f"{t},POST /v1/completions HTTP/1.1,200"),
        log("Date,Time,Model", lambda s, t: f"{t:%Y-%m-%d,%H:%M:%S},small"),
        lines(lambda s, t: {"created": int(t.timestamp()), "usage": {"prompt_tokens": 5}}),
        "\ufeff" + lines(lambda s, t: {"@timestamp": t.isoformat(), "prompt": "a\u2028b"}) + "\n",
        lines(lambda s, t: {"timestamp_ms": round(1000 * s), "input_length": 9, "ids": [1]}),
        lines(lambda s, t: {"ts": round(1e9 * t.timestamp())}),
        log("id,response_time,logged_at,status", lambda s, t: f"1,{s},{t},200"),
        log("request,timestamp,input_tokens", lambda s, t: f"{1000 * s:.0f},{t},5"),
        log("time_local,status", lambda s, t: f"{t:%d/%b/%Y:%H:%M:%S %z},200"),
        log("@timestamp,status", lambda s, t: f'"{t:%b %d, %Y @ %H:%M:%S.%f}",200'),
        AZURE + "Total tokens,9,9\n,1,1\n,2,2\n",
        lines(lambda s, t: {"request_time": 0.5, "msec": t.timestamp()}) + '{"request_time": 0',
        AZURE.upper(),
    ],
    ids=range(23),
)
def test_every_usual_log_gives_the_rate_at_which_its_rows_arrived(read, text):
    assert (60 * read(text).rates).round().tolist() == PER_MINUTE


def test_offsets_with_no_unit_need_one(read):
    text = lines(lambda s, t: {"timestamp": round(1000 * s), "input_length": 9})
    with pytest.raises(ReplayError, match="--time-unit ms"):
        read(text)
    assert (60 * read(text, time_unit="ms").rates).round().tolist() == PER_MINUTE


def each_minute(header, cells):
    rows = (f"{START + timedelta(minutes=at)},{cells}\n" for at in range(40))
    return f"{header}\n{''.join(rows)}"


@pytest.mark.parametrize(
    ("text", "options", "complaint"),
    [
        (AZURE, {"column": "ContextTokens", "per_second": False}, "counts tokens"),
        (AZURE, {"per_second": True}, "counts tokens"),
        (each_minute("time,total_tokens", 9000), {}, "rows every 1m, and no column that counts"),
        (each_minute("time,tokens/s", 90), {"per_second": True}, "counts tokens"),
        (log("time,bytes", lambda s, t: f"{t},5"), {}, "--per-request"),
        (lines(lambda s, t: {"ts": str(t)}) + '{"ts": "2025\n', {}, "line \\d+, is not one whole"),
        (lines(lambda s, t: {"ts": str(t)}).replace("}\n", "}\n{}\n", 1), {}, "line 2: ts is ''"),
        (lines(lambda s, t: {"when": str(t)}), {}, "--time-column"),
        (AZURE.replace("2025-02-01 00:09", "2026-02-01 00:09"), {}, "limit is 100"),
        (f"{TOKENS}\nTotal,1,1\n", {}, "has no times"),
        (re.sub(r".*[137]:00\+.*\n", "", each_minute("time,tokens", 9)), {}, "rows every 1m"),
        (log("timestamp,input_length", lambda s, t: f"{1000 * s + 0.5},5"), {}, "--time-unit"),
        ("offset_seconds,input_tokens\nNaN,5\n4,5\n", {}, "line 2: .* not a number"),
    ],
    ids=range(13),
)
def test_what_cannot_be_told_is_named(read, text, options, complaint):
    with pytest.raises((ReplayError, TableError), match=complaint):
        read(text, **options)


def test_requests_are_preferred_to_the_tokens_beside_them(read):
    assert set(read(each_minute("time,tokens,requests", "9000,120")).rates) == {2}
    usage = "start_time,num_model_requests,model,input_tokens"
    assert set(read(each_minute(usage, "120,small,9000")).rates) == {2}
    assert set(read("Created at,Monday\n" + each_minute("time,requests", 120)).rates) == {2}


@pytest.mark.parametrize(
    "metric",
    ["vllm:time_to_first_token_seconds_count", "prompt_tokens_count", "calls{job='token-api'}"],
)
def test_a_rate_of_requests_may_have_tokens_in_its_name(read, metric):
    assert set(read(each_minute(f"time,sum(rate({metric}[1m]))", 3)).rates) == {3}


def test_rows_can_be_said_to_be_requests(read):
    assert set(read(each_minute("time,bytes", 5), per_request=True).rates) == {1 / 60}


@pytest.mark.parametrize("total", ["Total,4800", "Grand Total,4800", ",4800"])
def test_a_total_is_skipped_with_a_note(read, total):
    trace = read(each_minute("time,requests", 120) + total)
    assert (set(trace.rates), len(trace.rates)) == ({2}, 40)
    assert trace.notes == ("Line 42 has no time. It was skipped as a total, or as unfinished.",)


def test_a_log_in_local_time_keeps_both_hours_when_the_clocks_go_back(read):
    zone, start = ZoneInfo("Europe/Berlin"), datetime(2025, 10, 25, 23, 30, tzinfo=UTC)
    times = (start + timedelta(seconds=int(s)) for s in np.arange(0, 3 * 3600, 0.4))
    text = "time,model\n" + "".join(f"{t.astimezone(zone):%F %T},a\n" for t in times)
    assert set(read(text, zone=zone).rates) == {2.5}


def test_a_saving_is_shown_only_against_the_cheapest_setting_that_is_no_later(tmp_path):
    (path := tmp_path / "log.csv").write_text(AZURE + "Total,1,1\n")
    arguments = ["replay", str(path), "--capacity=0.5", "--format=json"]
    report = json.loads(CliRunner().invoke(app, arguments).stdout)
    ours, *others = report["policies"]
    for each in others:
        like_for_like = each["tuned"] and each["latePercent"] <= ours["latePercent"]
        assert (each["shorttailSavesPercent"] is not None) == like_for_like
    assert "skipped as a total" in " ".join(report["method"])
