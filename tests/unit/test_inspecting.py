"""`status` and `doctor` against a stand-in API server, whose resources say what a test chooses."""

import json
import re
import socket

import pytest
import yaml
from typer.testing import CliRunner

from shorttail.api import crds
from shorttail.cli import app
from tests.support import secured
from tests.support.cluster import ROOT
from tests.support.specs import raw_spec

STORED = yaml.safe_load((ROOT / "tests/unit/stored/v1alpha1-aideployment.yaml").read_text())
DEFINITIONS = {each["metadata"]["name"]: each for each in crds.definitions()}
HOSTILE = "\x1b[2J\x9b0m\r\x07\u202e[/b]:smile:"
SHOWN = r"\x1b[2J\x9b0m\r\x07\u202e[/b]:smile:"
OBEYED = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202e]")


def condition(kind="Ready", status="True", reason="Serving", message="It serves."):
    when = "2025-01-01T00:00:00Z"
    said = {"type": kind, "status": status, "reason": reason, "message": message}
    return said | {"lastTransitionTime": when}


def saying(*conditions, **more):
    return {"observedGeneration": 1, "conditions": list(conditions or [condition()])} | more


def resource(status, name="chat"):
    metadata = {"namespace": "default", "name": name, "generation": 1}
    return {"metadata": metadata, "spec": raw_spec(), "status": status}


@pytest.fixture
def shorttail(tmp_path):
    """Runs a command in a sound cluster. A status and a text in place of a list is a refusal."""

    def run(*arguments, **lists):
        pod = resource(saying(), "operator") | {"spec": {"serviceAccountName": "operator"}}

        def answer(request):
            # Otherwise each answer's body waits 40 ms for its headers to be acknowledged.
            request.connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            request.rfile.read(int(request.headers.get("Content-Length", 0)))
            path = request.path.partition("?")[0]
            last = path.rpartition("/")[2]
            if last in DEFINITIONS:
                return 200, json.dumps(DEFINITIONS[last])
            if last == "healthz":
                return 200, '{"prometheus": null, "namespaces": []}'
            if last == "subjectaccessreviews":
                return 403, '{"message": "forbidden"}'
            items = ({"pods": [pod]} | lists).get(last, [])
            if "/namespaces/" in path:
                items = lists.get(f"own_{last}", items)
            if isinstance(items, tuple):
                return items[0], json.dumps({"message": items[1]})
            return 200, json.dumps({"metadata": {}, "items": items})

        with secured.server(answer) as url:
            config = {
                "current-context": "a",
                "contexts": [{"name": "a", "context": {"cluster": "a"}}],
                "clusters": [{"name": "a", "cluster": {"server": url}}],
            }
            (path := tmp_path / "config").write_text(json.dumps(config))
            command = [*arguments, f"--kubeconfig={path}"]
            return CliRunner().invoke(app, command, catch_exceptions=False)

    return run


def test_doctor_fails_and_lists_all_that_any_resource_says_is_wrong(shorttail):
    long = "0/9 nodes are available. " * 40 + "Add a node."
    wrong = {
        "DeploymentNotFound: Gone.": saying(
            condition("Ready", "False", "DeploymentNotFound", "Gone.")
        ),
        f"Unschedulable: {long}": saying(
            condition("CapacityAvailable", "False", "Unschedulable", long)
        ),
        "OverTarget: Slow.": saying(condition("SLAMet", "False", "OverTarget", "Slow.")),
        "NewReason: Odd.": saying(condition("NewType", "False", "NewReason", "Odd.")),
        "status.pools cannot be read": saying(pools=7),
    }
    stale = saying(condition("CopiesFresh", "False", "CopyStale", "Behind."))
    result = shorttail(
        "doctor",
        aideployments=[resource(status, f"r{at}") for at, status in enumerate(wrong.values())],
        vectorindexes=[resource(stale, "docs")],
    )
    assert (result.exit_code, re.findall(r"FAIL (\w+)", result.stdout)) == (1, ["Resources"])
    for at, text in enumerate(wrong):
        assert f"AIDeployment default/r{at}: {text}" in result.stdout
    assert "VectorIndex default/docs: CopyStale: Behind." in result.stdout


@pytest.mark.parametrize(
    ("status", "line"),
    [
        (saying(condition(), condition("SLAMet", "Unknown")), "ok   Resources     1 checked"),
        (saying(condition("Ready", "False", "Starting")), "note Resources .* Starting"),
        (saying(condition("SLAMet", "False", "OverTarget")), "note Resources .* OverTarget"),
        (saying(observedGeneration=0), "note Resources .* latest edit"),
        (saying(warnings=["Old."]), "note Resources .* SpecWarning: Old."),
        (saying(reason="TrafficCut", summary="Moved."), "note Resources .* TrafficCut: Moved."),
        ({}, "note Resources .* no status"),
    ],
)
def test_doctor_passes_what_is_well_and_notes_what_is_no_fault(shorttail, status, line):
    result = shorttail("doctor", aideployments=[resource(status)])
    assert result.exit_code == 0
    assert re.search(line, result.stdout)


def test_doctor_leaves_out_a_namespace_that_is_being_deleted(shorttail):
    lost = resource(saying(condition("Ready", "False", "NoEndpoints")))
    leaving = {"metadata": {"name": "default", "deletionTimestamp": "2025-01-01T00:00:00Z"}}
    exit_codes = [
        shorttail("doctor", aideployments=[lost], namespaces=namespaces).exit_code
        for namespaces in ([leaving], [], (403, "forbidden"))
    ]
    assert exit_codes == [0, 1, 1]


def test_doctor_does_not_pass_resources_for_being_hard_to_list(shorttail):
    missing = resource(saying(condition("Ready", "False", "DeploymentNotFound")))
    result = shorttail(
        "doctor",
        aideployments=(403, "forbidden"),
        own_aideployments=[missing],
        vectorindexes=(500, "etcd is down"),
    )
    assert "FAIL Resources     AIDeployment default/chat: DeploymentNotFound" in result.stdout
    assert "vectorindexes cannot be listed: etcd is down" in result.stdout


def damaged():
    for value in (None, "text", 7, [None], {"a": []}):
        yield value
        yield from (STORED | {field: value} for field in ("conditions", "sla", "pools", "metrics"))
    for field, value in (("type", []), ("reason", {}), ("message", None)):
        yield saying(condition("MetricsAvailable", "False") | {field: value})
    for wrong in ({"time": "yesterday"}, {"level": 1e308}, {"level": "nan"}, {"level": "-inf"}):
        change = {"time": "2025-01-01T00:00:00Z", "state": "Met"} | wrong
        yield {"sla": {"state": "Met", "recent": [change]}}
    for interval in ("soon", "0s", "9" * 400 + "s"):
        yield {"metrics": {"scraped": "1/1", "scrapeInterval": interval}}


@pytest.mark.parametrize(
    ("arguments", "exit_code"),
    [(["status", "--promql"], 0), (["status", "--promql", "-o", "json"], 0), (["doctor"], 1)],
)
def test_a_damaged_status_hides_no_other_resource(shorttail, arguments, exit_code):
    broken = [resource(status, f"r{at}") for at, status in enumerate(damaged())]
    broken.append(resource(STORED, "unreadable-spec") | {"spec": {}})
    last = resource(saying(warnings=["The last one."]))
    result = shorttail(*arguments, aideployments=[*broken, last], gateways=broken)
    assert (result.exit_code, "The last one." in result.stdout) == (exit_code, True)


def test_status_says_which_field_it_cannot_read(shorttail):
    drawn = shorttail("status", aideployments=[resource(saying(pools=7))]).stdout
    assert "status.pools cannot be read" in drawn
    assert "no status yet" not in drawn


def hostile(value, field=""):
    if isinstance(value, dict):
        return {key: hostile(inner, key) for key, inner in value.items()}
    if isinstance(value, list):
        return [hostile(inner) for inner in value]
    times = ("time", "since", "measuredUntil", "lastTransitionTime")
    checked = field in ("state", "status", "scrapeInterval", *times)
    return HOSTILE if isinstance(value, str) and not checked else value


@pytest.mark.parametrize("arguments", [["status", "--promql"], ["doctor"]])
def test_text_in_a_status_stays_text(shorttail, arguments):
    status = hostile(STORED | {"sla": STORED["sla"] | {"compliancePeriod": "30d"}})
    status["metrics"]["matchers"] = {HOSTILE: HOSTILE}
    printed = shorttail(*arguments, aideployments=[resource(status)]).stdout
    assert "cannot be" not in printed
    assert SHOWN in printed
    assert not OBEYED.search(printed)


@pytest.mark.parametrize("arguments", [["status"], ["doctor"], ["restore", "route"]])
def test_text_from_the_api_server_stays_text(shorttail, arguments):
    refusal = (500, f"{HOSTILE}\nok   Forged")
    printed = shorttail(*arguments, aideployments=refusal, httproutes=refusal).output
    assert SHOWN in printed
    assert not OBEYED.search(printed)
    assert "\nok   Forged" not in printed
