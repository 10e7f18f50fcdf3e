"""How vLLM answers and counts requests. `make engine-test` runs this on the real one."""

import json
import socket

import pytest
from yarl import URL

from shorttail.sandbox.engine.metrics import EDGES, HTTP_EDGES
from tests.support.cluster import eventually

BATCH, LIMIT = 2, 4
SERVED = {"2xx": 1, "first token": 1, "length": 1, "timed whole": 1}
BROKEN_GRAMMAR = {"structured_outputs": {"choice": ["x"]}}
HTTP_DURATION = "http_request_duration_highr_seconds"


@pytest.fixture(scope="module")
def shared(start):
    limits = f"--max-num-seqs={BATCH}", f"--max-num-queued-reqs={LIMIT}", "--max-model-len=4096"
    with start(*limits, VLLM_HTTP_TIMEOUT_KEEP_ALIVE="1") as engine:
        yield engine


@pytest.fixture
def engine(shared):
    shared.mark()
    yield shared
    shared.fault()
    shared.ask()
    eventually(lambda: shared.gauges() == (0, 0))


def bucket(engine, name, edge):
    found = (s for s in engine.samples() if s.name == f"{name}_bucket")
    return sum(s.value for s in found if float(s.labels["le"]) == edge)


def test_the_schedulers_counters_start_at_zero_and_http_counters_with_their_first_request(engine):
    names = {sample.name for sample in engine.samples()}
    assert {"vllm:request_success_total", "vllm:admission_rejections_total"} <= names
    assert {"vllm:prompt_tokens_cached_total", "vllm:num_preemptions_total"} <= names
    assert "5xx" not in engine.counters()


def test_an_answer_is_counted_once_everywhere_under_its_path(engine):
    assert engine.ask().json()["choices"][0]["finish_reason"] == "length"
    engine.counted(SERVED)
    assert engine.ask(stream=True).text.endswith("data: [DONE]\n\n")
    engine.counted(SERVED)
    paths = {s.labels["handler"] for s in engine.samples() if s.name == "http_requests_total"}
    assert paths == {"/v1/chat/completions"}


@pytest.mark.parametrize(
    ("name", "edges"),
    [
        ("vllm:time_to_first_token_seconds", EDGES["time_to_first_token"]),
        ("vllm:inter_token_latency_seconds", EDGES["inter_token_latency"]),
        ("vllm:request_time_per_output_token_seconds", EDGES["inter_token_latency"]),
        ("vllm:e2e_request_latency_seconds", EDGES["request_latency"]),
        (HTTP_DURATION, HTTP_EDGES),
    ],
)
def test_bucket_edges(engine, name, edges):
    found = [float(s.labels["le"]) for s in engine.samples() if s.name == f"{name}_bucket"]
    assert found == [*edges, float("inf")]


def test_a_client_that_leaves_mid_answer_is_a_2xx_that_the_scheduler_never_finishes(engine):
    with engine.busy(1):
        engine.counted({"first token": 1})
    engine.counted({"2xx": 1})
    eventually(lambda: engine.gauges() == (0, 0))


@pytest.mark.parametrize("stream", [True, False])
def test_a_client_that_leaves_the_queue_is_a_2xx_and_nothing_else(engine, stream):
    with engine.busy(BATCH):
        engine.counted({"first token": BATCH})
        early, all_ = (bucket(engine, HTTP_DURATION, edge) for edge in (0.5, 60))
        engine.give_up(1.5, stream=stream)
        engine.counted({"2xx": 1})
        assert [bucket(engine, HTTP_DURATION, edge) for edge in (0.5, 60)] == [early, all_ + 1]


def test_a_queued_stream_has_its_headers_and_is_not_yet_counted(engine):
    with engine.busy(BATCH + 1) as streams:
        assert (streams[-1].status_code, engine.gauges()) == (200, (BATCH, 1))
        engine.counted({"first token": BATCH})


@pytest.mark.parametrize("stream", [True, False])
def test_past_the_queue_limit_a_request_is_a_503_and_a_rejection(engine, stream):
    with engine.busy(LIMIT):
        engine.counted({"first token": BATCH})
        assert engine.ask(stream=stream).status_code == 503
        engine.counted({"5xx": 1, "refused": 1})


@pytest.mark.parametrize("stream", [True, False])
def test_a_failure_of_the_api_server_is_only_a_5xx(engine, stream):
    engine.fault(**{"error-percent": "100"})
    assert engine.ask(stream=stream).status_code == 500
    engine.counted({"5xx": 1})


def test_an_error_of_the_engine_is_a_finish_and_in_a_stream_still_a_2xx(engine):
    finish = {"error": 1, "first token": 1, "timed whole": 1}
    *_, last, done = engine.ask(stream=True, **BROKEN_GRAMMAR).text.strip().split("\n\n")
    assert (json.loads(last.removeprefix("data:"))["error"]["code"], done) == (500, "data: [DONE]")
    engine.counted(finish | {"2xx": 1})
    whole = engine.ask(**BROKEN_GRAMMAR)
    assert (whole.status_code, "after shutdown" in whole.text) == (500, False)
    engine.counted(finish | {"5xx": 1})


@pytest.mark.parametrize("mistake", [{"model": "other"}, {"messages": 7}, {"max_tokens": 5000}])
def test_a_clients_mistake_is_only_a_4xx(engine, mistake):
    assert engine.ask(**mistake).is_client_error
    engine.counted({"4xx": 1})


def test_a_length_beyond_the_context_is_refused_by_name(engine):
    assert "max_model_len" in engine.ask(5000).json()["error"]["message"]


def test_a_plain_completion_stops_at_16_tokens_unless_told_otherwise(engine):
    answer = engine.client.post("/v1/completions", json={"model": "test", "prompt": "Hello"})
    assert answer.json()["usage"]["completion_tokens"] == 16


def test_a_core_that_froze_while_idle_looks_idle_and_healthy(engine):
    engine.fault(stall="true")
    with engine.stream():
        engine.give_up(1, stream=True)
        assert (engine.gauges(), engine.listening()) == ((0, 0), True)
    engine.counted({"2xx": 2})


def test_each_request_that_hangs_holds_a_file_of_the_api_server_open(engine):
    def open_files():
        return next(s.value for s in engine.samples() if s.name == "process_open_fds")

    engine.fault(stall="true")
    with engine.stream():
        before = min(open_files() for _ in range(5))
        with engine.stream(), engine.stream():
            eventually(lambda: open_files() == before + 2, 10)


def test_a_core_that_froze_while_busy_keeps_its_gauges_after_the_clients_have_left(engine):
    with engine.busy(BATCH + 1):
        engine.fault(stall="true")
    engine.counted({"2xx": BATCH + 1, "first token": BATCH})
    assert engine.gauges() == (BATCH, 1)


def test_an_idle_connection_is_closed_after_the_keep_alive_time(engine):
    with socket.create_connection(("127.0.0.1", URL(engine.url).port)) as connection:
        connection.sendall(b"GET /health HTTP/1.1\r\nHost: test\r\n\r\n")
        # Under the default of five seconds, so only the variable can have ended it.
        connection.settimeout(4)
        assert connection.makefile("rb").read().startswith(b"HTTP/1.1 200")
