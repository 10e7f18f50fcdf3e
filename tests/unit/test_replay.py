import csv
import io
import json
import math
import re
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import pytest
import yaml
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


def write_model(path, rates, start=datetime(2025, 6, 2, tzinfo=UTC)):
    rows = (f"{start + timedelta(minutes=at)},{rate}\n" for at, rate in enumerate(rates))
    path.write_text("timestamp,rps\n" + "".join(rows))
    return str(path)


@pytest.fixture
def day_and_night(tmp_path):
    wave = 8 * np.sin(np.arange(360) / 30)
    return write_model(tmp_path / "day.csv", 9 + wave), write_model(
        tmp_path / "night.csv", 9 - wave
    )


def test_models_with_opposite_peaks_need_fewer_gpus_than_their_peaks_add_up_to(day_and_night):
    def report(gpus):
        options = ("--capacity=2", f"--gpus={gpus}", "--spare=Warm", "--format=json")
        return json.loads(replay(*day_and_night, *options).stdout)

    fewest = report(4)["fewestGPUs"]
    assert 9 < fewest < 18
    assert max(model["latePercent"] for model in report(fewest)["models"]) <= 1
    assert max(model["latePercent"] for model in report(fewest - 1)["models"]) > 1


def test_the_first_priority_takes_gpus_that_are_free_and_the_other_keeps_one(day_and_night):
    options = ("--capacity=2", "--gpus=9", "--priority=1, 0", "--format=csv")
    printed = replay(*day_and_night, *options).stdout
    held = np.array([column(printed, f"replicas_{name}") for name in ("day", "night")], dtype=int)
    assert np.maximum(held[:, 1:], held[:, :-1]).sum(axis=0).max() == 9
    assert held[:, 141].tolist() == [1, 8]


def test_models_are_replayed_over_the_minutes_that_they_have_in_common(tmp_path):
    early = write_model(tmp_path / "early.csv", [3] * 90)

    def beside(hours):
        late = write_model(tmp_path / "late.csv", [3] * 90, datetime(2025, 6, 2, hours, tzinfo=UTC))
        return replay(early, late, "--capacity=2", "--gpus=8", "--format=csv")

    times = column(beside(1).stdout, "timestamp")
    assert (times[0], len(times)) == ("2025-06-02T01:00:00Z", 30)
    assert "30 minutes in common" in beside(2).stderr


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ([], "give --gpus"),
        (["--gpus=1"], "minimums need 2 GPUs"),
        (["--gpus=4", "--priority=0"], "each of the 2 files"),
        (["--gpus=4", "--priority=0,-1"], "from 0 to 999"),
        (["--gpus=4", "--format=html"], "table, json or csv"),
        (["--gpus=4", "old/day.csv"], "2 files are called day"),
        (["--gpus=4", "http://localhost:1"], "takes CSV files"),
    ],
)
def test_bad_sharing_options_name_their_cause(day_and_night, options, message):
    result = replay(*day_and_night, "--capacity=2", *options)
    assert result.exit_code != 0
    assert message in result.stderr


def shared(tmp_path, *options, **models):
    files = (write_model(tmp_path / f"{name}.csv", rates) for name, rates in models.items())
    return replay(*files, "--capacity=2", *options)


def test_spare_gpus_go_to_the_model_whose_traffic_has_jumped_before(tmp_path):
    options = ("--gpus=12", "--spare=Warm", "--format=csv")
    jumpy = [3] * 20 + [15] * 10 + [3] * 210
    printed = shared(tmp_path, *options, steady=[3] * 240, jumpy=jumpy).stdout
    assert int(column(printed, "replicas_jumpy")[-1]) >= 8


def test_the_fewest_gpus_are_never_more_than_a_number_that_is_enough(tmp_path):
    options = ("--gpus=100", "--spare=Warm", "--format=json")
    spike = [3] * 100 + [20] * 2 + [3] * 18
    report = json.loads(shared(tmp_path, *options, flat=[3] * 120, spike=spike).stdout)
    assert [model["latePercent"] for model in report["models"]] == [0, 0]
    assert 12 <= report["fewestGPUs"] <= 100


def test_a_window_ranks_with_live_demand(tmp_path):
    documents = yaml.safe_load_all((ROOT / "examples/regions.yaml").read_text())
    (resource,) = (each for each in documents if each["kind"] == "AIDeployment")
    window = {"name": "morning", "start": "00:00", "end": "12:00", "replicas": 5}
    resource["spec"]["prewarm"] = {"windows": [window]}
    (manifest := tmp_path / "model.yaml").write_text(yaml.safe_dump(resource))
    gpus = 12 * resource["spec"]["model"]["gpus"]
    options = (f"--gpus={gpus}", f"--manifest={manifest}", "--max=20", "--format=csv")
    printed = shared(tmp_path, *options, small=[3] * 60, big=[20] * 60).stdout
    assert column(printed, "replicas_small")[-1] == "4"


def test_a_model_at_its_maximum_or_with_no_figures_is_named(tmp_path):
    capped = shared(tmp_path, "--gpus=30", "--max=5", small=[3] * 60, big=[20] * 60)
    assert "big: The peak needs 10 replicas, and the maximum is 5." in capped.stdout
    empty = shared(tmp_path, "--gpus=4", small=[3] * 60, hole=[20] * 10 + [""] * 60 + [20] * 30)
    assert "hole.csv has no figures" in empty.stderr
