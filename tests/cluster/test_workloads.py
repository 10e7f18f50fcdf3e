"""Workloads other than Deployments, variants, and the phases of a cold start."""

import time
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta

import pytest

from shorttail.kube import kinds
from tests.support import leaderworkerset as lws
from tests.support.cluster import eventually, resource, route, run
from tests.support.starts import cold_start
from tests.support.workloads import IDLE, adopting, started

ZONE = "topology.kubernetes.io/zone"


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["StatefulSet", "LeaderWorkerSet"])
def test_it_gets_a_verdict_and_a_window_and_scales_under_load(ns, kind):
    with ExitStack() as stack:
        version = started(ns, stack, kind, "llama")
        model = {"capacity": {"requestsPerSecond": 4}, "replicas": {"min": 1, "max": 3}}
        ns.apply(adopting(version, kind, "llama", model=model, routing=ns.routing))
        ns.until_ready("chat")
        with ns.traffic(5):
            status = ns.until("chat", lambda s: s.replicas.ready >= 2 and s.sla.state == "Met")
        assert "Demand" in [decision.reason for decision in status.decisions]
        assert {pod.name for pod in status.pools[0].pods} - {"llama-2"} == {"llama-0", "llama-1"}
        assert status.cold_start.recent_seconds

        start, end = (datetime.now(UTC) + timedelta(minutes=minutes) for minutes in (-1, 30))
        window = {"name": "now", "start": f"{start:%H:%M}", "end": f"{end:%H:%M}", "replicas": 3}
        ns.patch("chat", {"prewarm": {"windows": [window]}})
        ns.until("chat", lambda s: s.replicas.ready == 3 and s.reason == "Window")

        target = {"apiVersion": version, "kind": kind, "name": "llama"}
        scaler = {"apiVersion": "autoscaling/v2", "kind": "HorizontalPodAutoscaler"}
        ns.apply(
            scaler
            | {"metadata": {"name": "theirs"}, "spec": {"scaleTargetRef": target, "maxReplicas": 3}}
        )
        ns.until_condition("chat", "SoleWriter", "False OtherScaler")


def test_a_worker_that_finds_no_gpu_is_its_replicas_trouble(ns):
    with ExitStack() as stack:
        greedy = IDLE | {"resources": {"limits": {"nvidia.com/gpu": "64"}}}
        version = started(ns, stack, "LeaderWorkerSet", "llama", greedy)
        ns.apply(adopting(version, "LeaderWorkerSet", "llama"))
        ns.until_condition("chat", "CapacityAvailable", "False GPUUnavailable")


@pytest.mark.parametrize(
    ("kind", "reason", "fix"),
    [
        ("Unscalable", "NotScalable", "has no /scale subresource"),
        ("Private", "WorkloadForbidden", "resource: privates} to the Helm value rbac.scaleTargets"),
        ("Absent", "WorkloadNotFound", "Install its CRD"),
    ],
)
def test_a_kind_that_cannot_be_scaled_says_why(ns, kind, reason, fix):
    group = f"{ns.name}.example.com"
    lws.install(ns, group, kind.replace("Absent", "Other"), scalable=kind != "Unscalable")
    ns.apply(adopting(f"{group}/v1", kind, "llama"))
    assert fix in ns.until_condition("chat", "Ready", f"False {reason}").summary


@pytest.mark.slow
@pytest.mark.parametrize("routed", [True, False], ids=["route", "service"])
def test_adding_zones_fails_no_request_and_a_slow_one_loses_its_traffic(ns, routed):
    model = {"capacity": {"requestsPerSecond": 8}, "replicas": {"min": 3, "max": 6}}
    routing = {"routing": ns.routing} if routed else {}
    ns.apply(resource("chat", model=model | {"replicas": {"min": 1, "max": 6}}, **routing))
    if not routed:
        ns.apply(route(ns, "theirs", {"chat": 1}))
    ns.until_ready("chat")
    names = ("east-1", "east-2", "west-1")
    zones = [{"name": name, "nodeSelector": {ZONE: name}} for name in names]
    with ns.traffic(9) as load:
        ns.patch("chat", {"model": model | {"variants": zones}})
        ns.until(
            "chat", lambda s: [(p.variant, p.ready) for p in s.pools] == [(n, 1) for n in names]
        )
        sent = len(load.results)
        eventually(lambda: len({r.served_by for r in load.results[sent:] if r.complete}) == 3)
        if routed:
            (slow,), began = ns.pods("chat-east-2"), time.monotonic()
            ns.fault(slow, delay="1.5s")
            eventually(lambda: ns.weights("chat")["chat-east-2"] <= 2)
            print(f"The slow zone lost its traffic after {time.monotonic() - began:.0f} s.")
            ns.fault(slow, delay="0s")
            eventually(lambda: ns.weights("chat")["chat-east-2"] >= 25, 240)
    assert not [result.error for result in load.results if result.error]


@pytest.mark.slow
def test_no_phase_of_a_cold_start_is_shorter_than_what_was_injected(ns):
    """A busy host makes any of them longer. `tests.benchmarks.cold_start` says by how much."""
    start = cold_start(ns, node=2, image=4, load=6, warm_up=3)
    reported = start.node_seconds, start.image_seconds, start.load_seconds, start.warm_up_seconds
    assert all(seconds >= least for seconds, least in zip(reported, (1, 3, 5, 3), strict=True))
    assert "Cold start" in run("shorttail", "status", "chat", "-n", ns.name).stdout


@pytest.mark.slow
def test_the_added_replica_stays_until_an_evicted_ordinal_is_ready_again(ns):
    # At this capacity, the other pod has no room for the bad one's requests.
    model = {"capacity": {"requestsPerSecond": 1}, "replicas": {"min": 2, "max": 2}}
    changes = {"model": model, "routing": ns.routing, "remediation": {"pods": "Replace"}}
    ns.apply(adopting(started(ns, None, "StatefulSet", "llama"), "StatefulSet", "llama", **changes))
    ns.until_ready("chat", 2)
    bad = ns.read("pods", "llama-0")
    with ns.traffic(6):
        ns.fault(bad, delay="1.5s")
        ns.until("chat", lambda status: status.decisions[-1].reason == "Evicted", 150)
        eventually(lambda: ns.read("statefulsets", "llama")["spec"]["replicas"] == 2)
        successor = ns.read("pods", "llama-0")
    assert successor["metadata"]["uid"] != bad["metadata"]["uid"]
    assert kinds.condition(successor, "Ready")["status"] == "True"
