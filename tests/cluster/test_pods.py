import json
import os
import re
from contextlib import ExitStack, contextmanager

import httpx
import pytest

from shorttail.sandbox.node.inputs import expand
from tests.support import tiny_model
from tests.support.cluster import eventually, resource, run


@contextmanager
def open_stream(ns):
    body = {"model": "test", "prompt": "a", "max_tokens": 200, "stream": True}
    url, headers = f"{os.environ['GATEWAY_URL']}/v1/completions", {"Host": ns.host}
    with httpx.stream("POST", url, json=body, headers=headers, timeout=60) as response:
        yield response


def running(pod):
    text = httpx.get(f"http://{pod['status']['podIP']}:8000/metrics").text
    return float(re.search(r"^vllm:num_requests_running\S* (\S+)", text, re.MULTILINE)[1])


@pytest.mark.parametrize(
    "change",
    [{"replicas": {"min": 1, "max": 1}}, {"args": ["--sim-cold-start=0s"]}],
    ids=["scale-down", "rollout"],
)
def test_a_long_stream_survives(ns, change):
    ns.apply(resource("chat", routing=ns.routing, model={"replicas": {"min": 2, "max": 2}}))
    ns.until_ready("chat", 2)
    ns.until_routed()
    pods = ns.pods()

    def engine_was_told_to_stop(pod):
        url = f"http://{pod['status']['podIP']}:8000/v1/completions"
        try:
            return httpx.post(url, json={"prompt": "a", "max_tokens": 1}).status_code == 500
        except httpx.TransportError:
            return True

    with ExitStack() as stack:
        for pod in pods:
            ns.fault(pod, slowdown=40)
        streams = []
        eventually(
            lambda: streams.append(stack.enter_context(open_stream(ns))) or all(map(running, pods))
        )
        ns.patch("chat", {"model": change})
        eventually(lambda: any(map(engine_was_told_to_stop, pods)))
        for pod in pods:
            ns.fault(pod, slowdown=1)
        for stream in streams:
            text = stream.read().decode()
            assert (text.count("la "), text.split()[-1]) == (200, "[DONE]")


def test_real_llama_server_is_not_ready_until_warm_up_has_run(ns, tmp_path):
    tiny_model.write(tmp_path / "tiny.gguf")
    model = {
        "engine": "llama.cpp",
        "image": "ggml-org/llama.cpp:server",
        "source": str(tmp_path / "tiny.gguf"),
        "args": ["--threads", "1", "--chat-template", "chatml"],
        "gpus": 0,
        "drain": "0s",
    }
    refused = {"prompt": "Hello", "body": {"messages": "not a list"}}
    ns.apply(resource("llama", model=model, prewarm={"requests": [refused]}))

    def warm_up_log():
        return ns.kubectl("logs", "deployment/llama", "-c", "warmup", check=False).stdout

    eventually(lambda: warm_up_log().count("Request 1 failed") >= 2, explain=warm_up_log)
    (cold,) = ns.pods()
    assert httpx.get(f"http://{cold['status']['podIP']}:8080/health").is_success
    assert not cold["status"]["containerStatuses"][0]["ready"]

    letters = {"ignore_eos": True, "grammar": "root ::= [a-z]+"}
    ns.patch(
        "llama", {"prewarm": {"requests": [{"prompt": "Hi", "maxTokens": 40, "body": letters}]}}
    )
    ns.until_ready("llama")
    (warm,) = (pod for pod in ns.pods() if pod["status"]["containerStatuses"][0]["ready"])
    metrics = httpx.get(f"http://{warm['status']['podIP']}:8080/metrics").text
    assert "llamacpp:tokens_predicted_total 40" in metrics
    status = ns.until_condition("llama", "MetricsAvailable", "False NotMeasurable")
    assert "TimeToFirstToken" in status.sla.objectives[0].message


def test_a_rollout_with_no_spare_gpu_is_reported_and_replace_first_ends_it(ns):
    name = f"{ns.name}.example.com/gpu"
    one_gpu = (
        f'--patch={{"status": {{"allocatable": {{"{name}": "1"}}, "capacity": {{"{name}": "1"}}}}}}'
    )
    run("kubectl", "patch", "node", "east-1", "--subresource=status", "--type=merge", one_gpu)
    ns.apply(resource("chat", model={"gpuResourceName": name, "drain": "0s"}))
    ns.until_ready("chat")
    ns.patch("chat", {"model": {"source": "org/other"}})
    ns.until_condition("chat", "CapacityAvailable", "False RolloutBlocked")
    ns.patch("chat", {"model": {"rollout": "ReplaceFirst"}})
    ns.kubectl("rollout", "status", "deployment/chat", "--timeout=90s")
    assert [pod["spec"]["containers"][0]["args"][0] for pod in ns.pods()] == ["org/other"]


def test_any_text_reaches_a_pod_and_one_volume_is_mounted_twice(ns):
    text = "Hi \N{WAVING HAND SIGN} \x7f\x85\u2028\ufffe\0 é $(HOME) \\u0041"
    mounts = [{"name": "shm", "mountPath": path} for path in ("/a", "/b")]
    template = {"spec": {"containers": [{"name": "engine", "volumeMounts": mounts}]}}
    warm_up = {"requests": [{"prompt": text}]}
    ns.apply(resource("chat", prewarm=warm_up, model={"podTemplate": template}))
    ns.until_ready("chat")
    (pod,) = ns.pods()
    sent = json.loads(expand(pod["spec"]["initContainers"][0]["args"][-1], {"HOME": "/"}))
    assert sent["messages"][0]["content"] == text
    paths = [mount["mountPath"] for mount in pod["spec"]["containers"][0]["volumeMounts"]]
    assert paths == ["/dev/shm", "/a", "/b"]


@pytest.mark.slow
@pytest.mark.parametrize("door", [{}, {"frontDoor": {"replicas": 1}}], ids=["direct", "door"])
def test_a_new_port_fails_no_request(ns, door):
    model = {"capacity": {"requestsPerSecond": 50}}
    ns.apply(resource("chat", model=model, routing=ns.routing, **door))
    eventually(lambda: list(ns.weights("chat")) == ["chat-door" if door else "chat"])
    with ns.traffic(6) as load:
        before = {pod["metadata"]["name"] for pod in ns.pods()}
        ns.patch("chat", {"model": {"port": 9000}})
        eventually(lambda: not before & {pod["metadata"]["name"] for pod in ns.get("pods")})
        eventually(
            lambda: [p["port"] for p in ns.read("services", "chat")["spec"]["ports"]] == [9000]
        )
        sent = len(load.results)
        eventually(lambda: sum(result.complete for result in load.results[sent:]) >= 10)
    assert not [result.error for result in load.results if result.error]
