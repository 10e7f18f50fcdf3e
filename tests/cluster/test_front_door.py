import json

import openai
import pytest

from shorttail.api.names import EASY_HEADER
from shorttail.sandbox.network import HOST
from tests.support import secured, smollm
from tests.support.cluster import eventually, resource, workload
from tests.support.specs import FALLBACK, TWO_REGIONS, existing

ONE = {"replicas": 1}


@pytest.mark.slow
def test_the_openai_client_reaches_real_llama_server_and_status_has_a_real_p95(ns):
    model = {
        "engine": "llama.cpp",
        "image": "ggml-org/llama.cpp:server",
        "source": str(smollm.PATH),
        "args": ["--threads", "1", "--ctx-size", "512"],
        "gpus": 0,
        "drain": "0s",
        "replicas": {"max": 1},
    }
    sla = {"window": "5m", "objectives": [{"metric": "TimeToFirstToken", "target": "9100ms"}]}
    ns.apply(
        resource("llama", model=model, sla=sla, frontDoor=ONE | {"cache": {}}, routing=ns.routing)
    )
    eventually(lambda: "llama-door" in ns.weights("llama"))
    ns.until_condition("llama", "MetricsAvailable", "True Scraped")
    client = openai.OpenAI(
        base_url=f"{ns.gateway}/v1", api_key="none", default_headers={"Host": ns.host}
    )

    def ask(question, tokens, **options):
        messages = [{"role": "user", "content": question}]
        return client.chat.completions.create(
            model="test", messages=messages, max_tokens=tokens, temperature=0, **options
        )

    def streamed(question, tokens):
        return "".join(
            c.delta.content or ""
            for part in ask(question, tokens, stream=True)
            for c in part.choices
        )

    assert [each.id for each in client.models.list()] == ["test"]
    whole = ask("What is the capital of France?", 10).choices[0].message.content
    assert "Paris" in whole
    assert streamed("What is the capital of France?", 10) == whole
    assert "Rome" in streamed("What is the capital of Italy?", 10)
    for number in range(22):
        streamed(f"Count from {number}.", 2)
    ns.until_state("llama", "Met")
    assert " p95 " in ns.kubectl("get", "aid").stdout
    assert "front door" in ns.status("llama").sla.objectives[0].measured_at


@pytest.mark.slow
def test_a_held_request_wakes_a_pool_from_zero(ns):
    ns.apply(
        resource(
            "chat", model={"replicas": {"min": 0}}, frontDoor=ONE | {"hold": {}}, routing=ns.routing
        )
    )
    eventually(lambda: ns.weights("chat") == {"chat-door": 100})
    assert [pod["metadata"]["name"][:9] for pod in ns.pods()] == ["chat-door"]
    eventually(lambda: ns.served_by({}, 1) == {"chat"})


@pytest.mark.slow
def test_hedges_and_easy_requests_cross_pools_and_removing_the_door_fails_no_request(ns):
    door = ONE | {
        "hedging": {"after": "2s", "budgetPercent": 50},
        "easy": {"maxPromptCharacters": 3},
    }
    small = FALLBACK | {"name": "tiny", "maxTrafficPercent": 50, "args": ["--sim-cold-start=0s"]}
    # With capacity left to be learned, the delay below could order replicas.
    pools = {"model": {"capacity": {"requestsPerSecond": 50}}, "regions": TWO_REGIONS}
    ns.apply(resource("chat", **pools, fallback=small, frontDoor=door, routing=ns.routing))
    ns.until_ready("chat", 2)
    eventually(lambda: ns.served_by({}) == {"chat-east", "chat-fallback-east"})
    (change,) = ns.get("httproute", "chat")["spec"]["rules"][0]["filters"]
    assert {"name": EASY_HEADER, "value": "50"} in change["requestHeaderModifier"]["set"]

    ns.annotate(
        "chat",
        {"shorttail.dev/pin-until": "2999-01-01T00:00Z", "shorttail.dev/pin-weights": "east=1"},
    )
    with ns.traffic(2) as load:
        ns.fault(ns.pods("chat-east")[0], delay="4s")
        eventually(lambda: any(result.served_by.startswith("chat-west") for result in load.results))
        ns.patch("chat", {"frontDoor": None, "fallback": None})
        eventually(
            lambda: len(ns.get("pods")) == 2, explain=lambda: ns.kubectl("get", "pods,aid").stdout
        )
    assert not [result.error for result in load.results if result.error]


def test_an_engine_with_no_metrics_gets_a_verdict_and_overflows_to_a_hosted_api(ns):
    seen = []

    def api(request):
        body = json.loads(request.rfile.read(int(request.headers["Content-Length"])))
        seen.append((request.headers["Authorization"], body["model"]))
        return 200, "data: [DONE]\n\n"

    engine = {"image": "vllm/vllm-openai", "args": ["test", "--sim-cold-start=0s"]}
    pool = {"deployment": "quiet", "service": "quiet", "port": 8000}
    model = existing(pool, engine="Custom", replicas={"max": 1}, capacity={"requestsPerSecond": 4})
    ns.kubectl("create", "secret", "generic", "api", "--from-literal=token=sesame")
    with secured.server(api, HOST) as url:
        hosted = {
            "url": f"{url}/v1",
            "model": "mini",
            "apiKey": {"name": "api"},
            "maxTrafficPercent": 40,
        }
        chat = resource(
            "chat", model=model, frontDoor=ONE | {"hostedFallback": hosted}, routing=ns.routing
        )
        ns.apply(*workload("quiet", engine, scraped=False), chat)
        eventually(lambda: "chat-door" in ns.weights("chat"))
        with ns.traffic(8):
            ns.until("chat", lambda status: status.sla.state == "Met" and status.fallback.since)
            eventually(lambda: seen)
    assert set(seen) == {("Bearer sesame", "mini")}


def test_while_a_door_cannot_start_requests_go_round_it(ns):
    broken = {"podTemplate": {"spec": {"containers": [{"name": "door", "command": ["false"]}]}}}
    ns.apply(resource("chat", frontDoor=ONE | broken, routing=ns.routing))
    ns.until_condition("chat", "CapacityAvailable", "False FrontDoorDown")
    eventually(lambda: ns.served_by({}, 1) == {"chat"})
