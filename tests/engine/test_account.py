"""What the operator makes of real vLLM, beside what the client counted."""

import itertools
import json
import random
import time

import httpx
import pytest

from shorttail.sandbox.load import LoadGenerator, Request
from tests.support.cluster import eventually, query, resource

TARGET, WINDOW, WATCHED = 0.75, 12, 20
START_SECONDS = 240
SETTLED = WINDOW + 8
"""By then, the windows hold nothing from before the traffic changed."""


def paced(rate, patience=lambda chance: None):
    """Nearly evenly, so that a rate is the same over any few seconds."""
    chance = random.Random(0)
    return (Request((n + chance.random()) / rate, 100, 54, patience(chance)) for n in range(3000))


def start(ns, *args, door, **changes):
    model = {"args": ["--max-num-seqs=8", *args], "replicas": {"max": 1}, "drain": "0s"}
    changes = {"model": model, "sla": {"window": f"{WINDOW}s"}, "routing": ns.routing} | changes
    ns.apply(resource("chat", **changes, **({"frontDoor": {"replicas": 1}} if door else {})))
    ns.until_ready("chat", seconds=START_SECONDS)
    eventually(lambda: list(ns.weights("chat")) == ["chat-door" if door else "chat"])
    ns.until_condition("chat", "MetricsAvailable", "True Scraped")


def watch(ns, name, requests):
    """Checks demand against the client's count. Gives the verdicts, and the client's misses."""
    ours = f'{{resource_namespace="{ns.name}"}}'
    with ns.sending(requests) as load:
        until = time.time() + SETTLED + WATCHED
        eventually(lambda: load.results and load.results[-1].sent_at > until)
        (demand,) = query(f"avg_over_time(shorttail_demand_requests_per_second{ours}[{WATCHED}s])")
        seen = query(f"count_over_time(shorttail_sla_state{ours}[{WATCHED}s])")
        ns.patch("chat", {"prewarm": {"scaleDownDelay": f"{random.randint(1, 999)}ms"}})
        status = ns.until("chat", lambda status: status.requests)
    results = load.between(until - WATCHED - 4, until - 4)
    demand, sent = float(demand["value"][1]), len(results) / WATCHED
    states = {each["metric"]["state"] for each in seen}
    left = sum(result.gave_up for result in results) / len(results)
    missed = sum(bool(r.error) or (r.first_token or 0) > TARGET for r in results) / len(results)
    print(f"{name}: sent {sent:.1f}/s, demand {demand:.1f}, {states}")
    print(f"  client: {missed:.0%} late or failed, {left:.0%} left. {status.requests.to_json()}")
    assert demand == pytest.approx(sent, rel=0.1)
    return states, missed, left, status


@pytest.mark.parametrize("door", [False, True], ids=["direct", "door"])
def test_patient_clients_and_clients_that_give_up(ns, door):
    start(ns, door=door)
    (pod,) = (pod for pod in ns.pods() if "door" not in pod["metadata"]["name"])

    states, missed, _, status = watch(ns, "patient", paced(4))
    assert (states, missed <= 0.05) == ({"Met"}, True)
    assert status.requests.source == ("FrontDoor" if door else "EngineHTTP")
    assert status.capacity.tokens_per_request == pytest.approx(54 + 130 / 25, rel=0.1)

    ns.fault(pod, delay="300ms")
    states, _, left, _ = watch(ns, "typing", paced(8, lambda c: 0.15 if c.random() < 0.6 else None))
    assert left > 0.4
    assert states <= ({"Met"} if door else {"Met", "Uncertain"})

    ns.fault(pod, delay="0s")
    states, _, left, status = watch(ns, "giving up", paced(16, lambda _: 1.6))
    assert (states, left > 0.2) == ({"Breached"}, True)
    assert status.capacity.requests_per_second < 10.5

    ns.fault(pod, error_percent=50)
    states, missed, _, status = watch(ns, "failing", paced(6))
    assert (states, missed > 0.3) == ({"Breached"}, True)
    assert status.requests.failed > 0.25 * status.requests.arrived


@pytest.mark.parametrize("door", [False, True], ids=["direct", "door"])
def test_refusals_at_a_queue_limit(ns, door):
    start(ns, "--max-num-queued-reqs=9", door=door)
    states, missed, _, status = watch(ns, "refused", paced(18))
    assert (states, missed > 0.3) == ({"Breached"}, True)
    assert status.requests.refused == pytest.approx(missed * status.requests.arrived, rel=0.25)
    assert (status.requests.failed, status.reason) == (0, "AtMaximum")


@pytest.mark.parametrize("patience", [2, None], ids=["clients leave", "clients wait"])
def test_a_core_that_freezes_while_idle_is_stalled_until_it_works(ns, patience):
    start(ns, door=False)
    (pod,) = ns.pods()
    ns.fault(pod, stall="true")
    with ns.sending(paced(3, lambda _: patience)):
        assert ns.until_state("chat", "Stalled").pools[0].stalled_pods == [pod["metadata"]["name"]]
    gone = time.time()
    quiet = f'rate(http_requests_total{{namespace="{ns.name}"}}[{WINDOW + 5}s]) > 0'
    eventually(lambda: time.time() > gone + WINDOW and not query(quiet))
    assert ns.status("chat").sla.state == "Stalled"
    ns.fault(pod, stall="false")
    with ns.sending(paced(4)):
        ns.until_state("chat", "Met")


def test_the_door_times_each_of_vllms_apis(ns):
    start(ns, door=True)
    turn = [{"role": "user", "content": "Hello"}]
    bodies = {
        "/v1/responses": {"input": "Hello", "max_output_tokens": 3},
        "/v1/messages": {"messages": turn, "max_tokens": 3},
        "/v1/completions": {"prompt": "Hello", "max_tokens": 3},
    }
    ns.until_routed()
    for (path, body), stream in itertools.product(bodies.items(), (True, False)):
        body = json.dumps({"model": "test", "stream": stream} | body)
        headers = {"Host": ns.host, "Content-Type": "application/json"}
        httpx.post(ns.gateway + path, content=body, headers=headers, timeout=60).raise_for_status()

    def counted(series):
        return [each["value"][1] for each in query(f'{series}{{namespace="{ns.name}"}} > 0')]

    eventually(lambda: counted("shorttail_door_requests_total") == ["6"])
    assert counted("gen_ai_server_time_to_first_token_seconds_count") == ["3"]


class Embedding(LoadGenerator):
    path = "/v1/embeddings"

    def body(self, request):
        return {"model": "test", "input": ["a " * request.input_tokens] * 4}


class Reranking(LoadGenerator):
    path = "/v1/rerank"

    def body(self, request):
        return {"model": "test", "query": "b", "documents": ["a " * request.input_tokens] * 4}


@pytest.mark.parametrize(("convert", "generator"), [("embed", Embedding), ("classify", Reranking)])
def test_a_pooling_model_gets_a_verdict_and_is_sized_by_its_load(ns, convert, generator):
    """Four inputs take one step of 100 ms, so a replica serves under ten requests a second."""
    args = ["--runner=pooling", f"--convert={convert}", "--max-num-seqs=4", "--sim-step=100ms"]
    model = {"args": args, "replicas": {"max": 2}, "drain": "0s"}
    sla = {"window": f"{WINDOW}s", "objectives": [{"metric": "EndToEnd", "target": "750ms"}]}
    start(ns, door=False, model=model, sla=sla)
    with ns.sending(paced(3), generator=generator):
        ns.until_figures(
            "chat",
            lambda s: s.sla.state == "Met" and s.requests_per_second == pytest.approx(3, rel=0.1),
        )
    assert ns.status("chat").replicas.desired == 1
    with ns.sending(paced(12), generator=generator):
        ns.until("chat", lambda s: s.replicas.desired == 2 and s.sla.state == "Breached")
