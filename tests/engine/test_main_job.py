"""The pods that the operator renders, on real vLLM."""

import os
import time
from dataclasses import replace
from pathlib import Path

from shorttail.sandbox.demo import traffic
from shorttail.sandbox.load import first_token_percentile
from tests.support.cluster import eventually, resource
from tests.support.specs import TWO_REGIONS

START_SECONDS = 240


def requests(rate):
    """The sizes of the trace's requests, evenly spaced."""
    path = os.environ.get("SHORTTAIL_REQUESTS")
    sizes = (traffic.from_trace(Path(path)) if path else traffic.generated()).requests
    return (replace(each, offset=number / rate) for number, each in enumerate(sizes))


def test_verdict_scale_up_traffic_shift_and_a_scale_down_that_cuts_no_stream(ns):
    model = {
        "args": ["--max-num-seqs=32"],
        "capacity": {"requestsPerSecond": 2},
        "replicas": {"max": 3},
    }
    warm_up = {"requests": [{"prompt": "Hello \N{WAVING HAND SIGN}"}]}
    sla = {"window": "20s"}
    ns.apply(
        resource(
            "chat", sla=sla, model=model, regions=TWO_REGIONS, prewarm=warm_up, routing=ns.routing
        )
    )
    ns.until_ready("chat", 2, START_SECONDS)
    ns.until("chat", lambda status: status.pools[0].weight == 100)

    with ns.sending(requests(3)) as load:
        grown = ns.until("chat", lambda status: status.pools[0].ready == 2, START_SECONDS)
        assert "Demand" in [decision.reason for decision in grown.decisions]
        ns.until("chat", lambda status: (status.sla.state, status.pools[0].weight) == ("Met", 100))

        for pod in ns.pods("chat-east"):
            ns.fault(pod, delay="1500ms")
        ns.until_state("chat", "Breached")
        ns.until("chat", lambda status: status.pools[1].weight >= 50 and status.pools[0].cut)
        moved = time.time()
        eventually(lambda: len([r for r in load.between(moved) if r.first_token]) >= 20)
        in_west = [r for r in load.between(moved) if r.served_by.startswith("chat-west")]
        assert len(in_west) >= 8
        assert first_token_percentile([r for r in in_west if r.first_token], 50) < 0.75

        for pod in ns.pods("chat-east"):
            ns.fault(pod, delay="0s")
        ns.until("chat", lambda status: status.pools[0].weight == 100, 2 * START_SECONDS)
        ns.until("chat", lambda status: status.pools[0].ready == 2, START_SECONDS)

        # Slowed, so that the pod that leaves has streams that outlast its preStop pause.
        east = [pod["metadata"]["name"] for pod in ns.pods("chat-east")]
        for pod in ns.pods("chat-east"):
            ns.fault(pod, slowdown=3)
        slowed = time.time()
        eventually(lambda: len(load.between(slowed)) > 15)
        ns.patch("chat", {"model": {"replicas": {"max": 2}}})
        (left,) = eventually(lambda: set(east) - {p["metadata"]["name"] for p in ns.pods()})
        draining = [r for r in load.results if r.served_by == left and not r.complete]
        eventually(lambda: left not in [pod["metadata"]["name"] for pod in ns.get("pods")], 150)
        assert draining
        assert all(result.complete for result in draining)
    assert not [result.error for result in load.results if result.error]
