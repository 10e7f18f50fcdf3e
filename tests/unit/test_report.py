"""The report's periods, arithmetic and formats. tests/cluster has it on the real Prometheus."""

import json
import re
from dataclasses import replace
from datetime import UTC
from zoneinfo import ZoneInfo

import numpy as np
import pytest
from typer.testing import CliRunner
from yarl import URL

from shorttail.api.times import moment
from shorttail.cli import app
from shorttail.cli.terminal import printable
from shorttail.report import figures, formats, period
from shorttail.report.period import Period
from shorttail.report.queries import History, Subject
from tests.support import secured

NOW = moment("2025-11-15T12:00:00Z")
CHAT = Subject("", "ns", "chat")
HOUR = Period(0, 3600, UTC)


def test_a_month_follows_the_local_calendar_and_stops_at_the_present():
    october = period.of_month("last", ZoneInfo("Europe/Berlin"), NOW)
    assert (october.start, october.seconds / 3600) == (moment("2025-09-30T22:00:00Z"), 745)
    assert period.of_month("2025-11", UTC, NOW).end == NOW
    assert period.between("2025-11-01", "1d", UTC, NOW).seconds == 13.5 * 86400


def history(over, seen, subject=CHAT, missed=0.1, unknown=0, incidents=(), symptom="Breached"):
    """Ten requests a second on four GPUs, one of them busy, in the steps that `seen` allows."""
    ends = np.array([end for end in over.edges[1:] if seen(end)], float)

    def by_step(value):
        return np.column_stack([ends, np.full(len(ends), value * over.step / over.reading_seconds)])

    counts = {"all": 10, "met": 10 - missed - unknown, "missed": missed, "allowed": 0.5}
    return History(
        {(subject, ("p95", count)): by_step(rate) for count, rate in counts.items()},
        {(subject, ("p95",)): by_step(1)},
        {(subject, (k,)): by_step(n) for k, n in (("held", 4), ("ready", 3), ("busy", 1))},
        {(subject, ()): by_step(1)},
        {},
        {},
        {},
        {
            (subject, (symptom, cause)): np.column_stack([times, np.ones(len(times))])
            for cause, times in incidents
        },
        {},
    )


def made(over=HOUR, seen=lambda end: True, **changes):
    return figures.work_out("Report", over, history(over, seen, **changes), 2.5)


def data(*arguments, **changes):
    return json.loads(formats.as_json(made(*arguments, **changes)))


def test_the_figures_of_a_steady_hour():
    found = data()
    (objective,) = found["resources"][0]["objectives"]
    names = "gpuHours", "cost", "idleGPUHours", "startingGPUHours"
    assert [found[name] for name in names] == [4, 10, 2, 1]
    names = "state", "requests", "compliancePercent", "errorBudgetLeftPercent", "dataPercent"
    assert [objective[name] for name in names] == ["Met", 36000, 99, 80, 100]


@pytest.mark.parametrize(
    ("missed", "unknown", "state"), [(0.5, 0, "Met"), (0.6, 0, "Breached"), (0.1, 1, "Uncertain")]
)
def test_the_result_is_only_what_the_counts_prove(missed, unknown, state):
    assert made(missed=missed, unknown=unknown).resources[0].objectives[0].state == state


def test_a_short_gap_is_filled_and_a_long_one_is_left_out_and_said():
    short = data(seen=lambda end: not 600 < end <= 780)
    assert (short["gpuHours"], short["resources"][0]["dataPercent"]) == (4, 95)
    long = data(seen=lambda end: not 600 < end <= 2400)
    assert long["gpuHours"] == pytest.approx(2, rel=0.01)
    assert "The figures cover 50% of the period" in long["conclusion"]


def test_an_incident_outlasts_a_restart_and_has_its_causes_in_order():
    causes = [
        ("Unexplained", np.arange(101, 201)),
        ("Overloaded", np.arange(201, 211)),
        ("NodeLost", np.concatenate([np.arange(300, 401), np.arange(3000, 3601)])),
    ]
    first, second = made(incidents=causes).incidents
    assert (first.start, first.end, first.causes) == (100, 400, ["Overloaded", "NodeLost"])
    assert (first.ongoing, second.ongoing) == (False, True)


def test_names_with_markup_or_controls_stay_text():
    odd = Subject("", "<script>[b]", '"><img src=x>\x1b[2J')
    report = made(subject=odd, incidents=[("<i>", np.arange(5, 9))])
    page, table = formats.as_html(report), formats.as_table(report, printable)
    assert not re.search("<script|<img|<i>", page)
    assert ("&lt;script&gt;" in page, "[b]" in table, "\x1b" in table) == (True, True, False)


def test_weeks_are_asked_for_in_small_parts_with_the_credentials_and_the_name_as_text(tmp_path):
    asked = []

    def answer(request):
        asked.append((URL(request.path, encoded=True).query, request.headers["Authorization"]))
        return 200, json.dumps({"data": {"result": []}})

    (token := tmp_path / "token").write_text("secret")
    with secured.server(answer) as url:
        settings = {"prometheus": {"url": url, "bearerTokenFile": str(token)}}
        (config := tmp_path / "settings.yaml").write_text(json.dumps(settings))
        arguments = ["report", 'a"} or up{', "--since=20d", f"--config={config}"]
        result = CliRunner().invoke(app, arguments, env={"PROMETHEUS_URL": None})
    assert "Prometheus has no metrics of" in result.stderr
    assert {header for _, header in asked} == {"Bearer secret"}
    for query, _ in asked[1:]:
        assert 'resource="a\\"} or up{"' in query["query"]
        assert int(query["end"]) - int(query["start"]) <= 86400


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["--since=30"], "such as 30d"),
        ([], "Prometheus cannot be read"),
        (["--since=401d"], "at most 400 days"),
        (["--since=1d", "--until=2d"], "before it ends"),
        (["--month=2025-13"], "such as 2025-01"),
        (["--month=2999-01"], "start in the past"),
        (["--month=last", "--since=1d"], "either --month"),
        (["--price=nan"], "--price"),
        (["--time-zone=Dublin"], "IANA"),
    ],
)
def test_bad_options_are_named(arguments, complaint):
    with secured.server(lambda request: (503, "")) as url:
        result = CliRunner().invoke(app, ["report", f"--prometheus-url={url}", *arguments])
    assert (result.exit_code != 0, complaint in result.stderr) == (True, True)


def test_an_outage_that_no_counter_saw_is_no_proof_that_the_sla_was_met():
    found = data(incidents=[("NodeLost", np.arange(1, 601))], symptom="Down")
    assert found["resources"][0]["objectives"][0]["state"] == "Uncertain"
    assert found["conclusion"].startswith("The metrics do not prove that the SLA was met by ns/")
    assert "stopped serving, lasted 10m" in found["conclusion"]


def test_steps_of_one_second_keep_their_order_and_are_told_once():
    during = history(HOUR, lambda end: True, incidents=[("Slow", np.arange(100, 104))])
    readings = {
        "Set traffic to east 33%": [(100, 99.008), (101, 99.007), (102, 99.006)],
        "Set traffic to east 2%": [(100, 99.009), (101, 99.008), (102, 99.007)],
        "Scaled west from 2 to 3": [(101, 99.009), (102, 99.008)],
    }
    actions = {(CHAT, (text,)): np.array(points) for text, points in sorted(readings.items())}
    (incident,) = figures.work_out("Report", HOUR, replace(during, actions=actions), 1).incidents
    assert incident.actions == [(99, text) for text in readings]
