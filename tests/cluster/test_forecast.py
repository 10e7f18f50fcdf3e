import json
import os
import re
import time
from contextlib import ExitStack

import pytest
import yaml

from shorttail.sandbox.supervisor import chart
from tests.support import history
from tests.support.cluster import (
    eventually,
    exporting,
    in_region,
    namespace,
    query,
    resource,
    run,
    vector_index,
)
from tests.support.workloads import adopting, started

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("forecast")]
COLD_START = 20


@pytest.fixture(scope="module")
def with_history():
    name, ramp = history.ramp_after(time.time() + 110)
    with namespace(name) as made:
        yield made, ramp


def test_replicas_are_ready_before_a_learned_ramp_and_late_without_the_forecast(
    with_history, tmp_path
):
    ns, ramp = with_history
    names = {"ahead": "Enabled", "behind": "Disabled"}
    model = {"args": [f"--sim-cold-start={COLD_START}s"], "capacity": {"requestsPerSecond": 2}}
    ahead, behind = (
        resource(name, model=model, prewarm={"forecast": {"mode": mode}})
        for name, mode in names.items()
    )
    behind["spec"]["routing"] = ns.routing
    ns.apply(ahead, behind)
    # Until a cold start has been measured, the forecast looks far enough ahead to see the ramp.
    status = ns.until("ahead", lambda s: s.replicas.display == "1/1" and s.forecast.next_peak)
    assert status.forecast.next_peak.requests_per_second == 7

    (tmp_path / "ahead.yaml").write_text(yaml.safe_dump(ahead))
    replay = (
        "shorttail",
        "replay",
        os.environ["PROMETHEUS_URL"],
        "-f",
        str(tmp_path / "ahead.yaml"),
    )
    report = json.loads(run(*replay, "-n", ns.name, "--days=5", "--format=json").stdout)
    shorttail, hpa = (
        next(p for p in report["policies"] if p["policy"] == n) for n in ("Shorttail", "HPA")
    )
    assert shorttail["latePercent"] < hpa["latePercent"]

    ns.until("ahead", lambda s: s.replicas.ready >= 4 and s.reason == "Forecast", seconds=180)
    assert time.time() < ramp

    eventually(lambda: time.time() >= ramp)
    assert ns.status("behind").replicas.desired == 1
    with ns.traffic(7):
        late = ns.until("behind", lambda s: s.replicas.desired >= 3 and s.reason == "Demand")
    assert late.replicas.ready == 1


@pytest.mark.parametrize("kind", ["StatefulSet", "LeaderWorkerSet"])
def test_pods_with_ordinals_have_their_history(with_history, kind):
    (ns, _), name = with_history, kind.lower()
    with ExitStack() as stack:
        ns.apply(adopting(started(ns, stack, kind, name), kind, name, name, mode="Observe"))
        status = ns.until(name, lambda status: status.forecast.next_peak, seconds=180)
    assert status.forecast.next_peak.requests_per_second == 7


def test_every_query_of_the_dashboard_has_data(with_history):
    """Here because a forecast takes history, and minutes to get going."""
    ns, _ = with_history
    index = vector_index(
        "docs",
        "Custom",
        {"service": "primary"},
        copies=[{"service": "copy"}],
        metrics={"lag": {"name": "behind_ms", "unit": "Milliseconds"}},
    )
    stores = (
        in_region(r, exporting("application", n))
        for n, r in (("primary", "east"), ("copy", "west"))
    )
    ahead = resource("ahead", routing=ns.routing, frontDoor={"replicas": 1, "queue": {}})
    shared = {"gpus": 100, "members": [{"name": "ahead"}]}
    budget = ahead | {"kind": "GPUBudget", "spec": shared}
    ns.apply(index, *(part for store in stores for part in store), ahead, budget)
    ns.kubectl("delete", "aid", "behind", "--ignore-not-found", "--cascade=foreground")
    dashboard = json.loads((chart() / "generated/dashboard.json").read_bytes())
    plots = (panel for panel in dashboard["panels"] if panel["type"] != "row")
    queries = [target["expr"] for panel in plots for target in panel["targets"]]
    chosen = [re.sub(r"\$\w+", "ahead", text.replace("$namespace", ns.name)) for text in queries]

    def empty():
        return [text for text in chosen if not query(text)]

    with ns.traffic(5):
        eventually(lambda: not empty(), 180, empty)
