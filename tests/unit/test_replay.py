import csv
import io
import json
import math
import re
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner
from yarl import URL

from shorttail.cli import app
from shorttail.decide.policy import Policy
from shorttail.replay import baselines
from shorttail.replay.fleet import Fleet
from shorttail.replay.trace import Trace
from tests.support import secured
from tests.support.cluster import ROOT


def fleet(needs, cold_start=120):
    return Fleet(Trace("t", 0, np.array(needs, dtype=float)), Policy((), 1, 200), 1, cold_start, 0)


def usual_orders(name, needs):
    (baseline,) = (
        baseline for baseline in baselines.all_baselines(fleet(needs)) if baseline.name == name
    )
    return baseline.orders[:, baseline.default].tolist()


def test_a_replica_serves_one_cold_start_after_it_is_ordered_unless_cancelled():
    orders = np.array([1, 3, 3, 3, 1, 3, 3], dtype=np.int16)
    assert fleet([1] * 7).ready(orders).tolist() == [1, 1, 1, 3, 1, 1, 1]
    assert fleet([1, 1, 2, 3, 1, 1, 1]).late_share(orders) == 0.2


def test_the_hpa_ignores_a_tenth_rises_at_once_and_falls_after_five_minutes():
    needs = [8, 8.5, 16, 4, 4, 4, 4, 4, 4, 4]
    assert usual_orders("HPA", needs) == [1, 10, 10, 20, 20, 20, 20, 20, 5, 5]


def test_knative_follows_demand_at_seventy_percent():
    assert usual_orders("Knative", [6.9, 13.9, 3.4, 1]) == [1, 10, 20, 5]


def test_kedas_timetable_is_ahead_of_the_hour():
    needs = ([1] * 540 + [8] * 60 + [1] * 840) * 2
    learning = Fleet(Trace("t", 0, np.array(needs, dtype=float)), Policy((), 1, 200), 1, 300, 1440)
    (keda,) = (
        baseline
        for baseline in baselines.all_baselines(learning)
        if baseline.name.startswith("KEDA")
    )
    assert learning.late_share(keda.orders[:, keda.default]) == 0


def write_trace(path, scale_after=math.inf):
    start, chance = datetime(2025, 6, 2, tzinfo=UTC), np.random.default_rng(0)
    counts = chance.poisson(900 + 700 * np.sin(np.arange(720) / 40))
    rows = (
        f"{start + timedelta(minutes=at)},{count * (3 if at >= scale_after else 1)}\n"
        for at, count in enumerate(counts)
    )
    path.write_text("timestamp,requests\n" + "".join(rows))
    return str(path)


def replay(*arguments):
    return CliRunner().invoke(app, ["replay", *arguments])


def column(text, name):
    return [row[name] for row in csv.DictReader(io.StringIO(text))]


def test_no_decision_depends_on_later_traffic(tmp_path):
    plain, changed = (
        column(
            replay(write_trace(tmp_path / "t.csv", cut), "--capacity=2", "--format=csv").stdout,
            "replicas",
        )
        for cut in (math.inf, 500)
    )
    assert len(plain) == 720
    assert plain[:501] == changed[:501]
    assert plain[501] != changed[501]


def test_tuned_peers_are_no_later_and_the_manifest_sets_the_bounds(tmp_path):
    arguments = (
        write_trace(tmp_path / "t.csv"),
        "--capacity=2",
        "-f",
        str(ROOT / "examples/regions.yaml"),
    )
    ours, *others = json.loads(replay(*arguments, "--format=json", "--max=40").stdout)["policies"]
    assert len(others) == 8
    assert all(
        baseline["latePercent"] <= ours["latePercent"] for baseline in others if baseline["tuned"]
    )
    assert ours["gpuHours"] == pytest.approx(ours["meanReplicas"] * 2 * 8, abs=0.1)
    assert sorted(
        {*map(int, column(replay(*arguments, "--format=csv").stdout, "replicas"))}
    ) == list(range(2, 9))


def test_the_page_stands_alone_and_a_file_name_stays_text(tmp_path):
    page = replay(write_trace(tmp_path / "<script>.csv"), "--capacity=2", "--format=html").stdout
    assert "&lt;script&gt;.csv" in page
    assert not re.search("<script|src=|href=", page)
    assert page.count("<polyline") >= 8


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ([], "give --capacity"),
        (["--capacity=nan"], "give --capacity"),
        (["--capacity=1e-320"], "give --capacity"),
        (["--capacity=1e308"], "give --capacity"),
        (["--capacity=2", "--cold-start=5"], "with a unit"),
        (["--capacity=2", "--min=5", "--max=2"], "above the maximum"),
        (["--capacity=2", "--time-zone=Dublin"], "IANA"),
    ],
)
def test_bad_options_are_named(tmp_path, arguments, complaint):
    result = replay(write_trace(tmp_path / "t.csv"), *arguments)
    assert result.exit_code == 1
    assert complaint in result.stderr


def test_peers_that_can_go_to_zero_are_allowed_to():
    silent = Fleet(Trace("t", 0, np.zeros(9)), Policy((), 0, 9), 1, 60, 0)
    lowest = {baseline.name: baseline.orders.min() for baseline in baselines.all_baselines(silent)}
    assert lowest == {"Fixed": 0, "HPA": 1, "KEDA with cron": 0, "Knative": 0}


def test_a_lower_shortfall_buys_more_headroom(tmp_path):
    arguments = (write_trace(tmp_path / "t.csv"), "--capacity=0.5", "--format=json")
    careful, bold = (
        json.loads(replay(*arguments, f"--shortfall-percent={percent}").stdout)["policies"][0]
        for percent in (0.05, 25)
    )
    assert careful["meanReplicas"] > bold["meanReplicas"]


def test_a_column_of_times_with_an_unusual_heading_can_be_named(tmp_path):
    path = Path(write_trace(tmp_path / "t.csv"))
    usual = replay(str(path), "--capacity=2", "--format=csv").stdout
    path.write_text(path.read_text().replace("timestamp", "Zeitpunkt"))
    named = replay(str(path), "--capacity=2", "--format=csv", "--time-column=Zeitpunkt")
    assert (named.exit_code, named.stdout) == (0, usual)


def test_a_query_of_ones_own_is_sent_as_it_is():
    def answer(request):
        asked = URL(request.path).query
        assert asked["query"] == "sum(rate(mine[1m]))"
        values = [[at, "5"] for at in range(int(asked["start"]), int(asked["end"]) + 1, 60)]
        return 200, json.dumps({"data": {"result": [{"metric": {}, "values": values}]}})

    with secured.server(answer) as url:
        options = ("--query=sum(rate(mine[1m]))", "--capacity=2", "--days=1", "--format=csv")
        assert column(replay(url, *options).stdout, "replicas")[-1] == "3"


def test_a_thousand_settings_are_each_scored_as_one_alone_is():
    rising = fleet(range(1, 1001))
    orders = np.tile(np.arange(1000, dtype=np.int16), (1000, 1))
    assert rising.late_share(orders).tolist() == [rising.late_share(one) for one in orders.T]


@pytest.mark.parametrize("output", ["table", "html"])
def test_controls_and_markup_in_a_file_name_stay_text(tmp_path, output):
    (path := tmp_path / "\x1b[2J[b]:smile:\udcff.csv").write_text(
        "time,rps\n2025-01-01 10:00,1\n2025-01-01 10:15,2\n"
    )
    printed = replay(str(path), "--capacity=2", f"--format={output}").stdout
    assert r"\x1b[2J[b]:smile:\udcff.csv" in printed
    assert "\x1b" not in printed


def test_controls_in_a_heading_stay_text(tmp_path):
    (path := tmp_path / "t.csv").write_text("time,rps\x1b]0;a\x07\n2025-01-01 10:00,lots\n")
    assert r"rps\x1b]0;a\x07 is 'lots'" in replay(str(path), "--capacity=2").stderr
