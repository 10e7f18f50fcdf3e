import itertools
import json
import os
import time

import pytest
import yaml

from tests.support import history
from tests.support.cluster import eventually, resource, run

DAY = 86400
COLD_START = 20


@pytest.mark.alone
def test_replicas_are_ready_before_a_learned_ramp_and_late_without_the_forecast(ns, tmp_path):
    now = time.time()
    ramp = 60 * ((now + 110) // 60 + 1)
    times = range(round(now) - 4 * DAY, round(now), 20)
    rates = (7 if (at - ramp - 1) % DAY < 3600 else 0 for at in times)
    counter = list(zip(times, itertools.accumulate(20 * rate for rate in rates), strict=True))
    labels = {"__name__": "vllm:request_success_total", "namespace": ns.name}
    names = {"ahead": "Enabled", "behind": "Disabled"}
    history.replace_with(
        [(labels | {"pod": f"{name}-5d8f7c9b6d-x2x4z"}, counter) for name in names]
    )

    model = {"args": [f"--sim-cold-start={COLD_START}s"], "capacity": {"requestsPerSecond": 2}}
    ahead, behind = (
        resource(name, model=model, prewarm={"forecast": {"mode": mode}})
        for name, mode in names.items()
    )
    behind["spec"]["routing"] = ns.routing
    ns.apply(ahead, behind)
    status = ns.until(
        "ahead", lambda status: status.replicas.ready == 1 and status.forecast.next_peak
    )
    assert status.forecast.next_peak.requests_per_second == 7
    assert status.replicas.desired == 1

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

    status = ns.until("ahead", lambda status: status.replicas.ready >= 4, seconds=180)
    assert time.time() < ramp
    assert status.reason == "Forecast"

    eventually(lambda: time.time() >= ramp)
    assert ns.status("behind").replicas.desired == 1
    with ns.traffic(7):
        late = ns.until("behind", lambda status: status.replicas.desired >= 3)
    assert (late.replicas.ready, late.reason) == (1, "Demand")
