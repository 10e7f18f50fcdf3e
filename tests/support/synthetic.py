"""Pods with no process behind them: a node that calls them ready, and one exporter for them all."""

import threading
import time
from contextlib import contextmanager

from shorttail.api.times import stamp
from shorttail.kube import kinds
from shorttail.sandbox.engine.metrics import EDGES, HTTP_EDGES
from shorttail.sandbox.network import HOST
from tests.support import exporter, secured

NODE = "synthetic"
RATE = 2
"""Requests a second at each pod."""
TOKENS = {"generation_tokens": 90, "prompt_tokens": 500}


def exposition(namespace, pod, count, ever):
    """Counters run from the epoch, so that a loaded history can lead up to them."""
    labels = f'namespace="{namespace}",pod="{pod}",'
    for name, edges, seconds in (
        ("time_to_first_token", "time_to_first_token", 0.3),
        ("e2e_request_latency", "request_latency", 3),
    ):
        yield from exporter.histogram(f"vllm:{name}_seconds", EDGES[edges], seconds, count, labels)
    for reason, share in (("stop", 1), ("length", 0), ("abort", 0), ("error", 0)):
        yield f'vllm:request_success_total{{{labels}finished_reason="{reason}"}} {ever * share}'
    inference = f'{labels}handler="/v1/chat/completions",method="POST",status="2xx"'
    yield f"http_requests_total{{{inference}}} {ever}"
    yield from exporter.histogram(
        "http_request_duration_highr_seconds", HTTP_EDGES, 3, count, labels
    )
    yield f'vllm:admission_rejections_total{{{labels}reason="max_num_queued_reqs"}} 0'
    for name, value in (
        ("num_requests_running", 6),
        ("num_requests_waiting", 0),
        *((f"{name}_total", each * ever) for name, each in TOKENS.items()),
    ):
        yield f"vllm:{name}{{{labels}}} {value}"


@contextmanager
def pods(ns):
    """Yields the exporter's address, with a path for each namespace, and the pods it speaks for."""
    known, over, began = set(), threading.Event(), time.time()
    node = {"metadata": {"name": NODE}, "spec": {"unschedulable": True}}
    ns.api.post(kinds.NODE.path(), json=node).raise_for_status()

    def mark_ready():
        pending = {"fieldSelector": f"spec.nodeName={NODE},status.phase=Pending"}
        while not over.wait(2):
            for pod in ns.api.get(kinds.POD.path(), params=pending).json()["items"]:
                place, number = (pod["metadata"]["namespace"], pod["metadata"]["name"]), len(known)
                ready = {
                    "type": "Ready",
                    "status": "True",
                    "lastTransitionTime": stamp(time.time()),
                }
                address = f"10.251.{number // 250}.{number % 250 + 1}"
                status = {
                    "phase": "Running",
                    "podIP": address,
                    "podIPs": [{"ip": address}],
                    "conditions": [ready],
                }
                merge = {"Content-Type": "application/merge-patch+json"}
                ns.api.patch(
                    kinds.POD.path(*place, "status"), json={"status": status}, headers=merge
                )
                known.add(place)

    def metrics(request):
        space, now = request.path.removeprefix("/"), time.time()
        counts = int(RATE * (now - began)), int(RATE * now)
        here = (place for place in list(known) if place[0] == space)
        lines = (line for place in here for line in exposition(*place, *counts))
        return 200, "".join(f"{line}\n" for line in lines).replace(",}", "}")

    thread = threading.Thread(target=mark_ready)
    thread.start()
    try:
        with secured.server(metrics, HOST) as url:
            yield url.removeprefix("http://"), known
    finally:
        over.set()
        thread.join()
