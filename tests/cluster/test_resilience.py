"""The operator is lost in every way, in the middle of a breach and under streaming load."""

import itertools
import json
import time
from contextlib import contextmanager

import httpx
import pytest

from tests.support.cluster import (
    Namespace,
    eventually,
    holder,
    namespace,
    operator_uninstalled,
    resource,
    run,
    stopped,
    upgrade_operator,
)
from tests.support.specs import TWO_REGIONS

WARM_UP = {
    "requests": [{"prompt": "Cost: $(HOME) $$", "maxTokens": 50}],
    "forecast": {"mode": "Disabled"},
}
_edits = itertools.count(1)


@contextmanager
def mid_breach(ns):
    """Afterwards, checks that no request failed, no pod restarted and no weight moved."""
    model = {"capacity": {"requestsPerSecond": 20}, "replicas": {"max": 2}}
    # With so long a window, traffic is not due back before the test has ended.
    sla = {"window": "10m"}
    ns.apply(
        resource(
            "chat", sla=sla, model=model, regions=TWO_REGIONS, routing=ns.routing, prewarm=WARM_UP
        )
    )
    ns.until_ready("chat", 2)
    ns.fault(ns.pods("chat-east")[0], delay="1s")

    def untouched():
        pods = {
            (p["metadata"]["uid"], p["status"]["containerStatuses"][0]["restartCount"])
            for p in ns.pods()
        }
        return pods, [child["metadata"]["generation"] for child in ns.get("httproutes,deployments")]

    with ns.traffic(3, output_tokens=100) as load:
        eventually(lambda: ns.weights("chat") == {"chat-east": 2, "chat-west": 98})
        before = untouched()
        yield
        eventually(lambda: sum(result.complete for result in load.results) > 20)
        assert untouched() == before
    assert not [result.error for result in load.results if result.error]


def until_reconciling(ns):
    ns.patch("chat", {"sla": {"compliancePeriod": f"{next(_edits)}h"}})
    return ns.until_ready("chat", 2)


def lose_the_leader(ns, system, **fault):
    """Returns its pod, and the seconds until another was at work."""
    before = holder(system)
    (leader,) = system.pods(before.partition("_")[0])
    began = time.monotonic()
    system.fault(leader, **fault)
    eventually(lambda: holder(system) != before)
    until_reconciling(ns)
    return leader, time.monotonic() - began


@pytest.mark.xdist_group("peer")
def test_serving_outlives_the_leader_the_api_server_an_upgrade_and_an_uninstall(spare_ns):
    ns, system = spare_ns, Namespace("shorttail-system")
    with mid_breach(ns), namespace() as doomed:
        doomed.apply(resource("chat"))
        _, killed = lose_the_leader(ns, system, crash="now")
        frozen, seconds = lose_the_leader(ns, system, freeze="true")
        print(f"Failover took {killed:.1f} s after a kill, and {seconds:.1f} s after a freeze")
        successor, name = holder(system), frozen["metadata"]["name"]
        system.fault(frozen, freeze="false")
        eventually(
            lambda: "Another replica has taken the Lease" in system.kubectl("logs", name).stdout
        )
        assert holder(system) == successor
        assert {"time", "level", "message"} <= json.loads(
            system.kubectl("logs", name, "--tail=1").stdout
        ).keys()

        with stopped("peer-kube-apiserver"):
            pass
        until_reconciling(ns)
        upgrade_operator({"image": {"tag": "next"}})
        images = {pod["spec"]["containers"][0]["image"] for pod in system.get("pods")}
        assert images == {"shorttail:next"}
        until_reconciling(ns)

        with operator_uninstalled():
            assert ns.get("aid", "chat")["status"]["pools"][0]["cut"]
            run("kubectl", "delete", "namespace", doomed.name)
            run("kubectl", "create", "namespace", doomed.name)
        assert until_reconciling(ns).shifted == "west 98%"


@pytest.mark.xdist_group("peer")
def test_a_pod_warms_up_again_with_the_operator_gone(spare_ns):
    ns = spare_ns
    ns.apply(resource("chat", prewarm=WARM_UP))
    ns.until_ready("chat")
    (pod,) = ns.pods()

    def restarted_and_ready():
        (engine,) = ns.pods()[0]["status"]["containerStatuses"]
        return engine["restartCount"] == 1 and engine["ready"]

    with operator_uninstalled():
        ns.fault(pod, crash="once")
        eventually(restarted_and_ready)
        metrics = httpx.get(f"http://{pod['status']['podIP']}:8000/metrics").text
        assert 'vllm:generation_tokens_total{engine="0",model_name="test"} 50.0' in metrics


@pytest.mark.alone
def test_serving_outlives_prometheus(ns):
    with mid_breach(ns):
        with stopped("prometheus"):
            ns.until_condition("chat", "MetricsAvailable", "False PrometheusUnreachable")
        ns.until_condition("chat", "MetricsAvailable", "True Scraped")
