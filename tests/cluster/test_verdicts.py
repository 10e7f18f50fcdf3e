import json
import time
from datetime import UTC, datetime

import pytest

from shorttail.api.times import moment
from tests.support.cluster import condition, eventually, query, resource, run, stopped
from tests.support.specs import TWO_REGIONS

ROOMY = {"capacity": {"requestsPerSecond": 50}}


def answered(load, count):
    goal = len(load.results) + count
    eventually(lambda: sum(result.complete for result in load.results) >= goal)


def test_requests_at_1100ms_against_2s_move_no_traffic_and_an_edge_settles_it(ns):
    sla = {"objectives": [{"metric": "TimeToFirstToken", "target": "2s"}]}
    ns.apply(resource("chat", sla=sla, model=ROOMY, regions=TWO_REGIONS, routing=ns.routing))
    ns.until_ready("chat", 2)
    ns.patch(
        "chat",
        {
            "model": {
                "podTemplate": {
                    "metadata": {"annotations": {"sandbox.shorttail.dev/delay": "1100ms"}}
                }
            }
        },
    )
    ns.kubectl("rollout", "status", "deployment/chat-east", "--timeout=90s")
    ns.until("chat", lambda status: status.pools[0].weight == 100)
    with ns.traffic(8) as load:
        status = ns.until_state("chat", "Uncertain")
        assert "An edge at 2s in spec.model.bucketEdges" in status.sla.objectives[0].message
        answered(load, 100)
        buckets = f'vllm:time_to_first_token_seconds_bucket{{namespace="{ns.name}"}}'
        (plain,) = query(f"histogram_quantile(0.95, sum by (le) (rate({buckets}[10s])))")
        assert float(plain["value"][1]) > 2.4
        assert ns.status("chat").pools[0].weight == 100

        ns.patch("chat", {"model": {"bucketEdges": {"timeToFirstToken": ["1s", "2s", "5s"]}}})
        assert ns.until_state("chat", "Met").sla.latency == "p95 1-2s"
    assert not {"TrafficCut", "OverTarget"} & set(ns.event_reasons())


def test_one_stalled_pod_among_healthy_ones_is_named(ns):
    ns.apply(resource("chat", model=ROOMY | {"replicas": {"min": 3}}, routing=ns.routing))
    ns.until_ready("chat", 3)
    stuck = ns.pods()[1]
    with ns.traffic(6):
        ns.until_state("chat", "Met")
        ns.fault(stuck, stall="true")
        status = ns.until_state("chat", "Stalled")
        assert status.pools[0].stalled_pods == [stuck["metadata"]["name"]]
        assert stuck["metadata"]["name"] in status.summary
        ns.kubectl("delete", "pod", stuck["metadata"]["name"], "--now")
        ns.until_state("chat", "Met")


def test_a_pod_restart_resets_counters_without_a_false_verdict(ns):
    ns.apply(resource("chat", model=ROOMY, routing=ns.routing))
    ns.until_ready("chat")
    (pod,) = ns.pods()
    with ns.traffic(8) as load:
        # Slow requests stay in the counters, where a mishandled reset would find them.
        ns.fault(pod, delay="1s")
        ns.until_condition("chat", "SLAMet", "False OverTarget")
        ns.fault(pod, delay="0s")
        ns.until_state("chat", "Met")
        crashed = time.time()
        ns.fault(pod, crash="once")
        eventually(lambda: ns.pods()[0]["status"]["containerStatuses"][0]["restartCount"])
        eventually(lambda: sum(result.complete for result in load.between(crashed + 1)) > 120)
        status = ns.until_state("chat", "Met")
    since = {change.state for change in status.sla.recent if moment(change.time) > crashed}
    assert since <= {"Met", "Idle", "Unknown"}
    assert status.requests_per_second < 16
    assert len(status.decisions) == 1


def test_errors_move_traffic_and_status_shows_it_all(ns):
    sla = {
        "objectives": [
            {"metric": "TimeToFirstToken", "target": "750ms"},
            {"metric": "ErrorRate", "maxErrorPercent": 5},
        ]
    }
    ns.apply(resource("chat", sla=sla, model=ROOMY, regions=TWO_REGIONS, routing=ns.routing))
    ns.until("chat", lambda status: status.replicas.ready == 2 and status.pools[0].weight == 100)
    with ns.traffic(6):
        ns.until_state("chat", "Met")
        ns.fault(ns.pods("chat-east")[0], error_percent=100)
        ns.until("chat", lambda status: status.shifted == "west 98%")

        words = run("kubectl", "shorttail", "status", "chat", "-n", ns.name).stdout.split()
        drawn = " ".join(words)
        assert all(text in drawn for text in ("error rate", "98%", "is the target", "TrafficCut"))
        as_json = ("shorttail", "status", "-A", "--context=sandbox", "-o", "json", "--promql")
        (ours,) = (
            i for i in json.loads(run(*as_json).stdout)["items"] if i["namespace"] == ns.name
        )
        # These are fetched only for the pods that need them.
        rare = ("where clients left", "embed or rerank", "pile up")
        empty = [name for name, promql in ours["promql"].items() if not query(promql)]
        assert not [name for name in empty if not any(words in name for words in rare)]
    assert "NEXT" in ns.kubectl("get", "aid", "-o", "wide").stdout
    assert (
        "no AIDeployment chat in namespace default"
        in run("shorttail", "status", "chat", check=False).stderr
    )


@pytest.mark.alone
def test_with_prometheus_stopped_at_peak_nothing_shrinks_and_a_window_opens_on_time(ns):
    ns.apply(resource("chat", model={"capacity": {"requestsPerSecond": 4}}, routing=ns.routing))
    ns.until_ready("chat")
    with ns.traffic(9):
        ns.until("chat", lambda status: status.replicas.ready >= 3 and status.sla.state == "Met")
        assert run("shorttail", "doctor").stdout.count("ok") >= 6
    with stopped("prometheus"):
        status = ns.until_condition("chat", "MetricsAvailable", "False PrometheusUnreachable")
        assert (status.sla.state, condition(status, "Ready")) == ("Unknown", "True Serving")
        peak, opens = status.replicas.desired, time.time() + 32
        start, end = (f"{datetime.fromtimestamp(at, UTC):%H:%M:%S}" for at in (opens, opens + 600))
        window = {"name": "launch", "start": start, "end": end, "replicas": peak + 1}
        ns.patch("chat", {"prewarm": {"windows": [window]}})

        def warm_without_having_shrunk(status):
            assert status.replicas.desired >= peak
            return status.replicas.ready == peak + 1

        ns.until("chat", warm_without_having_shrunk)
        assert time.time() < opens
        doctor = run("shorttail", "doctor", check=False)
        assert doctor.returncode == 1
        assert "FAIL Prometheus    Prometheus cannot be read" in doctor.stdout
    ns.until_condition("chat", "MetricsAvailable", "True Scraped")
