"""Routes through real Traefik. With SHORTTAIL_UPSTREAM_CRDS, the real schemas judge each one."""

import json
import time

import pytest

from shorttail.act import routes
from shorttail.act.manifests import Owner
from shorttail.api import overrides
from shorttail.api.times import stamp
from shorttail.observe.cache.reading import read_route
from tests.support.cluster import condition, eventually, query, resource, route, run, workload
from tests.support.specs import FALLBACK, TWO_REGIONS, existing

SMALL = FALLBACK | {"args": ["--sim-cold-start=0s"], "maxTrafficPercent": 30}


def engine(name):
    return {"image": "vllm/vllm-openai", "args": [name, "--sim-cold-start=0s"]}


@pytest.mark.slow
def test_the_fallback_takes_overflow_up_to_its_cap_and_headers_choose_a_model(ns):
    headers = {
        "primaryHeaders": [{"name": "x-plan", "value": "gold"}],
        "fallbackHeaders": [{"name": "x-task", "value": "easy"}],
    }
    model = {"replicas": {"max": 1}, "capacity": {"requestsPerSecond": 2}}
    routing = ns.routing | headers | {"timeout": "90.4s"}
    small = SMALL | {"capacity": {"requestsPerSecond": 9}}
    ns.apply(resource("chat", model=model, fallback=small, routing=routing))
    ns.until_ready("chat")
    eventually(lambda: ns.served_by({"x-task": "easy"}, 2) == {"chat-fallback"})
    # If the fallback was ready first, it has everything until the primary is.
    eventually(lambda: ns.served_by({}, 2) == {"chat"})
    assert ns.get("httproute", "chat")["spec"]["rules"][0]["timeouts"] == {"request": "1m30s"}

    with ns.traffic(5) as load:
        small = ns.until("chat", lambda status: status.fallback.traffic_percent > 25).fallback
        assert small.since
        assert small.traffic_percent <= 30
        eventually(lambda: any("fallback" in result.served_by for result in load.results))
        assert ns.served_by({"x-plan": "gold"}) == {"chat"}
        eventually(
            lambda: query(f'shorttail_fallback_seconds{{resource_namespace="{ns.name}"}} > 0')
        )
    assert not [result.error for result in load.results if result.error]
    ns.until("chat", lambda status: status.fallback.traffic_percent == 0)

    ns.patch("chat", {"fallback": None, "routing": {"fallbackHeaders": None}})
    eventually(lambda: [d["metadata"]["name"] for d in ns.get("deployments")] == ["chat"])


def test_a_fallback_that_serves_another_name_gets_no_traffic(ns):
    pool = {"deployment": "small", "service": "small", "port": 8000}
    small = {"engine": "vLLM", "existing": [pool], "replicas": {"max": 1}}
    routing = ns.routing | {"fallbackHeaders": [{"name": "x-task", "value": "easy"}]}
    ns.apply(
        *workload("small", engine("qwen-7b")), resource("chat", fallback=small, routing=routing)
    )
    ns.until_ready("chat")
    status = ns.until_condition("chat", "CapacityAvailable", "False FallbackRefused")
    assert "serves qwen-7b, and is asked for test" in status.conditions[3].message
    eventually(lambda: ns.served_by({"x-task": "easy"}) == {"chat"})
    ns.apply(*workload("small", engine("test")))
    eventually(lambda: ns.served_by({"x-task": "easy"}) == {"small"})


@pytest.mark.slow
def test_failures_move_traffic_with_no_objective_for_them(ns):
    ns.apply(resource("chat", regions=TWO_REGIONS, routing=ns.routing))
    ns.until_ready("chat", 2)
    with ns.traffic(5):
        eventually(lambda: ns.weights("chat")["chat-east"] == 100)
        ns.fault(ns.pods("chat-east")[0], error_percent=80)
        ns.until("chat", lambda status: "error rate" in status.decisions[-1].message)
        assert ns.weights("chat")["chat-west"] > 50


def test_replicas_that_find_no_gpu_are_ordered_in_the_next_region(ns):
    """A resource of its own, so that no other test's GPUs are taken."""
    slots = '{"status": {"capacity": {"test/slot": "%d"}, "allocatable": {"test/slot": "%d"}}}'
    for node, count in (("east-1", 1), ("west-1", 4)):
        run("kubectl", "patch", "node", node, "--subresource=status", "-p", slots % (count, count))
    model = {"gpuResourceName": "test/slot", "replicas": {"min": 4, "max": 5}}
    ns.apply(resource("chat", model=model, regions=TWO_REGIONS, routing=ns.routing))
    status = ns.until_ready("chat", 4)
    assert [(pool.ready, pool.replicas) for pool in status.pools] == [(1, 2), (3, 3)]
    assert condition(status, "CapacityAvailable") == "False GPUUnavailable"
    assert "Insufficient test/slot" in status.pools[0].note


def test_a_teams_route_has_only_its_weights_changed_and_gets_them_back(ns):
    pools = [
        {"deployment": n, "service": n, "port": 8000, "region": r}
        for n, r in (("a", "east"), ("b", "west"))
    ]
    theirs = {"existing": {"name": "ours", "rule": "chat"}}
    canary = workload("a", engine("test"))[1] | {"metadata": {"name": "canary"}}
    ns.apply(*workload("a", engine("test")), *workload("b", engine("test")), canary)
    ns.apply(resource("chat", model=existing(*pools), regions=TWO_REGIONS, routing=theirs))
    ns.until_condition("chat", "Ready", "False RouteNotFound")
    ns.apply(route(ns, "ours", {"a": 45, "canary": 10}))
    assert "Service b" in ns.until_condition("chat", "Ready", "False BackendNotListed").summary
    ns.apply(original := route(ns, "ours", {"a": 45, "canary": 10, "b": 45}))
    ns.until_ready("chat", 2)
    eventually(lambda: ns.weights("ours") == {"a": 90, "canary": 10, "b": 0})
    ns.until_condition("chat", "RouteAccepted", "True Accepted")

    restore = ("shorttail", "restore", "ours", "-n", ns.name)
    assert "would change them again" in run(*restore, check=False).stderr
    ns.kubectl("delete", "aid", "chat")
    run(*restore)
    after = ns.get("httproute", "ours")
    assert after["spec"] == original["spec"]
    assert not [key for key in after["metadata"]["annotations"] if key.startswith("shorttail")]


def test_weights_worked_out_before_a_teams_edit_are_refused_after_it(ns):
    pools = {name: {"group": "", "kind": "Service", "name": name, "port": 8000} for name in "ab"}
    ns.apply(route(ns, "ours", {"a": 45, "b": 45, "canary": 10}))
    seen = read_route(ns.read("httproutes", "ours"))
    patch = routes.reweighed(seen, 0, {"a": 100}, pools, (), Owner(ns.name, "chat", "uid"))
    ns.apply(route(ns, "ours", reordered := {"canary": 10, "a": 45, "b": 45}))
    late = ns.kubectl(
        "patch", "httproute", "ours", "--type=json", f"--patch={json.dumps(patch)}", check=False
    )
    assert "the object has been modified" in late.stderr
    assert ns.weights("ours") == reordered


def test_a_pool_may_name_another_kind_of_backend(ns):
    picker = {"group": "inference.networking.k8s.io", "kind": "InferencePool", "name": "picker"}
    model = existing({"deployment": "a", "backendRef": picker})
    ns.apply(workload("a", engine("test"))[0], resource("chat", model=model, routing=ns.routing))
    # This gateway has no such kind, and its verdict is passed on.
    ns.until_condition("chat", "RouteAccepted", "False RouteRefused")
    assert ns.get("httproute", "chat")["spec"]["rules"][0]["backendRefs"] == [
        picker | {"weight": 100}
    ]


def test_a_gateway_that_refuses_timeouts_gets_a_route_without_them(ns):
    ns.apply(resource("chat", routing=ns.routing))
    ns.until_condition("chat", "RouteAccepted", "True Accepted")
    made = ns.get("httproute", "chat")
    (parent,) = made["status"]["parents"]
    refusal = {"status": "False", "reason": "UnsupportedValue", "message": "No timeouts."}
    accepted = next(each for each in parent["conditions"] if each["type"] == "Accepted")
    strict = parent | {"controllerName": "example.com/strict", "conditions": [accepted | refusal]}
    patch = json.dumps([{"op": "add", "path": "/status/parents/-", "value": strict}])
    ns.kubectl("patch", "httproute", "chat", "--subresource=status", "--type=json", "-p", patch)
    status = ns.until_condition("chat", "RouteAccepted", "False RouteRefused")
    assert any("spec.routing.omitTimeout" in each.message for each in status.conditions)

    ns.patch("chat", {"routing": {"omitTimeout": True}})
    ns.until_condition("chat", "RouteAccepted", "True Accepted")
    assert not any("timeouts" in rule for rule in ns.get("httproute", "chat")["spec"]["rules"])


def test_annotations_pause_and_pin(ns):
    ns.apply(resource("chat", regions=TWO_REGIONS, routing=ns.routing))
    ns.until_ready("chat", 2)
    later = stamp(time.time() + 3600)
    ns.annotate("chat", {overrides.PIN_WEIGHTS: "west=100"})
    assert "pin-until" in ns.until_condition("chat", "Ready", "False InvalidOverride").summary
    ns.annotate("chat", {overrides.PIN_UNTIL: later})
    eventually(lambda: ns.served_by({}, 2) == {"chat-west"})

    ns.annotate("chat", {overrides.PAUSE_UNTIL: later, overrides.PIN_REPLICAS: "west=2"})
    assert ns.until("chat", lambda status: status.reason == "Paused").replicas.desired == 3
    assert len(ns.pods()) == 2
    ns.annotate("chat", {overrides.PAUSE_UNTIL: stamp(time.time() + 1)})
    assert ns.until_ready("chat", 3).reason == "Pinned"
