"""`shorttail report` beside what a client and the API server saw."""

import json
import threading
import time
from contextlib import contextmanager

import pytest

from shorttail.api.times import stamp
from tests.support.cluster import OPERATOR, Namespace, eventually, holder, resource, run

TARGET_SECONDS = 1


@contextmanager
def sampling_gpus(ns):
    """The times at which the API server was asked, and the GPUs that pods then held on nodes."""
    samples, over = [], threading.Event()

    def sample():
        while not over.wait(0.25):
            pods = ns.api.get(f"/api/v1/namespaces/{ns.name}/pods").json()["items"]
            placed = (pod["spec"] for pod in pods if pod["spec"].get("nodeName"))
            limits = (spec["containers"][0]["resources"].get("limits", {}) for spec in placed)
            samples.append((time.time(), sum(int(x.get("nvidia.com/gpu", 0)) for x in limits)))

    thread = threading.Thread(target=sample)
    thread.start()
    try:
        yield samples
    finally:
        over.set()
        thread.join()


def report(*arguments):
    return run("shorttail", "report", *arguments).stdout


@pytest.mark.alone
def test_a_report_agrees_with_the_client_through_an_outage_and_a_restart(ns):
    model = {"replicas": {"min": 2, "max": 3}, "capacity": {"requestsPerSecond": 20}, "gpus": 2}
    sla = {"objectives": [{"metric": "TimeToFirstToken", "target": f"{TARGET_SECONDS}s"}]}
    chat = resource("chat", model=model, sla=sla, routing=ns.routing)
    ns.apply(chat, chat | {"kind": "GPUBudget", "spec": {"gpus": 8, "members": [{"name": "chat"}]}})
    ns.until_ready("chat", 2)
    ns.until_condition("chat", "MetricsAvailable", "True Scraped")
    system, start = Namespace("shorttail-system"), int(time.time()) + 1

    def sent(count):
        so_far = len(load.results)
        eventually(lambda: len(load.results) >= so_far + count)

    with sampling_gpus(ns) as gpus:
        with ns.traffic(15) as load:
            sent(350)
            pods = ns.pods()
            for pod in pods:
                ns.fault(pod, error_percent=100)
            ns.until_state("chat", "Breached")
            ns.patch("chat", {"model": {"replicas": {"min": 3}}})
            sent(100)
            for pod in pods:
                ns.fault(pod, error_percent=0)
            ns.until_state("chat", "Met")
            sent(100)
            leader = holder(system)
            run("kubectl", OPERATOR[0], "delete", "pods", "--all", "--wait=false")
            eventually(lambda: holder(system) not in ("", leader))
            sent(350)
        ns.until("chat", lambda status: status.sla.objectives[0].samples < 20)
        end = int(time.time())

    period = ("-n", ns.name, f"--since={stamp(start)}", f"--until={stamp(end)}")
    found = json.loads(report("chat", *period, "--price=3", "--format=json"))
    (objective,) = found["resources"][0]["objectives"]
    on_time = sum(not result.is_late(TARGET_SECONDS) for result in load.results) / len(load.results)
    held = [count for at, count in gpus if start <= at <= end]
    gpu_hours = sum(held) / len(held) * (end - start) / 3600
    print(f"The client: {on_time:.2%} on time. The API server: {gpu_hours:.4f} GPU-hours.", found)
    assert objective["compliancePercent"] == pytest.approx(100 * on_time, rel=0.02)
    assert found["gpuHours"] == pytest.approx(gpu_hours, rel=0.02)
    assert found["cost"] == pytest.approx(3 * gpu_hours, rel=0.02)
    assert (objective["state"], objective["dataPercent"] < 100) == ("Breached", True)
    (incident,) = found["incidents"]
    assert incident["causes"][0] in ("Failing", "FailingPod")
    assert [each["action"] for each in incident["actions"]] == ["Scaled chat from 2 to 3"]

    of_budget = json.loads(report("--budget=chat", *period, "--format=json"))
    assert of_budget["gpuHours"] == found["gpuHours"]
    assert of_budget["budgetGPUHours"] == pytest.approx(8 * (end - start) / 3600, rel=0.02)
    assert "requests failed" in report(*period, "--format=html")
    assert f"The SLA was missed by {ns.name}/chat" in report(*period)
