"""The queue, with real DNS, the real gateway and real Prometheus."""

import math
import socket
import time

import pytest

from shorttail.api.names import headless_service
from tests.support.cluster import eventually, query, resource, run, workload
from tests.support.specs import FALLBACK, existing

SMALL_BATCH = ["--sim-cold-start=1s", "--max-num-seqs=4", "--sim-step=100ms"]
"""A replica finishes about five of the tests' requests a second."""


def until_listed(ns, pool, pods, doors):
    listing = f'shorttail_door_pods{{namespace="{ns.name}",pool="{pool}"}} == {pods}'
    eventually(lambda: len(query(listing)) == doors)


def doors_that_lost_a_pod(ns, since):
    seconds = math.ceil(time.time() - since)
    return len(
        query(f'min_over_time(shorttail_door_pods{{namespace="{ns.name}"}}[{seconds}s]) < 2')
    )


def errors(load):
    return [result for result in load.results if result.error and "429" not in result.error]


def shows_the_burst(status):
    queue = status.queue
    counted = queue and queue.concurrency == 4 and queue.refused and queue.demoted
    return counted and status.pools[0].diagnosis == "Overloaded"


@pytest.mark.slow
def test_in_a_burst_it_learns_the_limit_and_a_killed_pod_loses_only_what_it_held(ns):
    model = {"args": SMALL_BATCH, "replicas": {"min": 2, "max": 2}}
    ns.apply(
        resource("chat", model=model, frontDoor={"queue": {"maxWait": "3s"}}, routing=ns.routing)
    )
    eventually(lambda: ns.weights("chat") == {"chat-door": 100})
    until_listed(ns, "chat", pods=2, doors=2)
    with ns.traffic(14) as load:
        ns.until_figures("chat", shows_the_burst)
        words = run("shorttail", "status", "chat", "-n", ns.name).stdout.split()
        assert "longest wait up to" in " ".join(words)
        assert not errors(load)

        engine = next(pod for pod in ns.pods() if "-door-" not in pod["metadata"]["name"])
        killed_at = time.time()
        ns.fault(engine, crash="in a burst")
        eventually(lambda: errors(load) and doors_that_lost_a_pod(ns, killed_at) == 2)
        noticed_at = time.time()
        until_listed(ns, "chat", pods=2, doors=2)
        # A request that had no headers yet does not say which pod held it.
        assert {result.served_by for result in errors(load)} <= {engine["metadata"]["name"], ""}
        assert max(result.sent_at for result in errors(load)) < noticed_at

        lost, door = len(errors(load)), ns.pods("chat-door")[0]
        ns.fault(door, crash="in a burst")
        eventually(lambda: len(errors(load)) > lost and is_back(ns, door))
        sent = len(load.results)
        eventually(lambda: sum(result.complete for result in load.results[sent:]) >= 30)
    assert not [result for result in errors(load) if result.sent_at >= load.results[sent].sent_at]


def accepts(address, port):
    with socket.socket() as probe:
        return probe.connect_ex((address, port)) == 0


def is_back(ns, pod):
    (container,) = ns.read("pods", pod["metadata"]["name"])["status"]["containerStatuses"]
    return container["restartCount"] and container["ready"]


def test_with_no_route_the_doors_service_queues_for_existing_pods_and_has_the_fallback(ns):
    deployment, service = workload(
        "mine", {"image": "vllm/vllm-openai", "args": ["test", *SMALL_BATCH]}
    )
    deployment["spec"]["template"]["spec"]["containers"][0]["ports"] = [
        {"name": "api", "containerPort": 8000}
    ]
    service["spec"]["ports"] = [{"port": 80, "targetPort": "api"}]
    pool = {"deployment": "mine", "service": "mine", "port": 80}
    model = existing(pool, replicas={"max": 1}, capacity={"concurrency": 4})
    small = FALLBACK | {"name": "tiny", "args": ["--sim-cold-start=0s"], "replicas": {"max": 1}}
    door = {"replicas": 1, "queue": {}}
    ns.apply(deployment, service, resource("chat", model=model, fallback=small, frontDoor=door))
    for name in ("mine", "chat-fallback"):
        until_listed(ns, name, pods=1, doors=1)
    eventually(lambda: len(ns.get("pods")) == 3)
    address = ns.read("services", "chat-door")["spec"]["clusterIP"]
    eventually(lambda: accepts(address, 8000))
    with ns.traffic(8, url=f"http://{address}:8000") as load:
        status = ns.until_figures(
            "chat",
            lambda s: s.queue and s.queue.overflowed >= 10 and 6 < s.requests_per_second < 10,
        )
    assert (status.queue.concurrency, status.warnings, errors(load)) == (4, None, [])
    assert any(result.served_by.startswith("chat-fallback") for result in load.results)

    ns.patch("chat", {"fallback": None, "frontDoor": None, "model": {"capacity": None}})
    eventually(lambda: headless_service("mine") not in str(ns.get("services")))
