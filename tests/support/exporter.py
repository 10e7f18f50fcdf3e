"""Serves each engine's exposition text, for ten requests a second since it started.

Each takes 0.3 s to its first token, 0.03 s a token and 3 s in all. One in ten fails.
Of vLLM's clients, two in ten leave in mid-answer.
"""

import sys
import time
from http.server import BaseHTTPRequestHandler, HTTPServer

FIRST, GAP, WHOLE = 0.3, 0.03, 3
AWKWARD = 'a"} or vector(1) #\\'


def histogram(name, edges, value, count, labels=""):
    for edge in (*edges, "+Inf"):
        yield f'{name}_bucket{{{labels}le="{edge}"}} {count if value <= float(edge) else 0}'
    yield f"{name}_count{{{labels}}} {count}"
    yield f"{name}_sum{{{labels}}} {count * value}"


def vllm(n, gap="vllm:inter_token_latency_seconds"):
    for engine in "01":
        labels = f'model_name="m",engine="{engine}",'
        yield from histogram(
            "vllm:time_to_first_token_seconds", (0.25, 0.5, "1.0"), FIRST, n // 2, labels
        )
    yield from histogram(gap, (0.025, 0.05), GAP, 90 * n)
    yield from histogram("vllm:e2e_request_latency_seconds", (2.5, "5.0"), WHOLE, n * 8 // 10)
    if "inter" in gap:
        yield from histogram("vllm:request_time_per_output_token_seconds", (0.025, 0.05), GAP, n)
    yield f'vllm:request_success_total{{finished_reason="stop"}} {n * 7 // 10}'
    yield f'http_requests_total{{handler="/v1/chat/completions",method="POST",status="2xx"}} {n}'
    yield f'http_requests_total{{handler="/v1/chat/completions",method="POST",status="4xx"}} {n}'
    yield f'http_requests_total{{handler="/v1/models",method="GET",status="2xx"}} {n}'
    yield f'vllm:request_success_total{{finished_reason="error"}} {n // 10}'
    yield from ("vllm:num_requests_running 30", "vllm:num_requests_waiting 0")
    yield from (f"vllm:generation_tokens_total {90 * n}", f"vllm:prompt_tokens_total {500 * n}")


def vllm_old(n):
    return vllm(n, gap="vllm:time_per_output_token_seconds")


def decimal_comma(n):
    return (line.replace('le="0.25"', 'le="0,25"') for line in vllm(n))


def clashing(n):
    """Two series that a query cannot keep apart, as it uses the same label for its own ends."""
    yield from vllm(n)
    for part in "ab":
        labels = f'handler="/v1/completions",method="POST",status="2xx",part="{part}"'
        yield f"http_requests_total{{{labels}}} {n}"


def sglang(n):
    labels, failed, n = 'model_name="m",is_streaming="true",', n // 10, n * 9 // 10
    yield from histogram("sglang:time_to_first_token_seconds", (0.2, 0.4, "1.0"), FIRST, n, labels)
    yield from histogram("sglang:inter_token_latency_seconds", (0.025, 0.03), GAP, 90 * n)
    yield from histogram(
        "sglang:request_time_per_output_token_seconds", (0.025, 0.04), GAP, n, labels
    )
    yield from histogram("sglang:e2e_request_latency_seconds", ("2.0", "4.0"), WHOLE, n, labels)
    yield f"sglang:num_requests_total{{{labels}}} {n}"
    for endpoint, code, count in (
        ("/v1/chat/completions", 200, n),
        ("/generate", 500, failed),
        ("/health", 503, n),
    ):
        yield f'sglang:http_responses_total{{endpoint="{endpoint}",status_code="{code}"}} {count}'
    yield from ('sglang:num_running_reqs{tp_rank="0"} 30', 'sglang:num_queue_reqs{tp_rank="0"} 0')


def tgi(n):
    edges = [0.0001 * 1.5**power for power in range(1, 36)]
    yield from histogram("tgi_request_duration", edges, WHOLE, n)
    yield from histogram("tgi_request_mean_time_per_token_duration", edges, GAP, n)
    yield f"tgi_request_count {2 * n}"
    yield from (
        f"tgi_request_success {n * 9 // 10}",
        f'tgi_request_failure{{err="generation"}} {n // 10}',
    )
    yield f'tgi_request_failure{{err="validation"}} {n // 5}'
    yield from ("tgi_queue_size 0", "tgi_batch_current_size 30", f"tgi_batch_inference_count {n}")


def triton(n):
    name = "nv_inference_first_response_histogram_ms"
    yield from histogram(name, (100, 500, 2000, 5000), 1000 * FIRST, n, 'model="m",version="1",')
    yield f'nv_inference_request_success{{model="m"}} {n * 9 // 10}'
    yield f'nv_inference_request_failure{{model="m",reason="BACKEND"}} {n // 10}'
    yield 'nv_inference_pending_request_count{model="m"} 0'


def llama_cpp(n):
    yield from ("llamacpp:requests_processing 1", "llamacpp:requests_deferred 0")
    yield from (f"llamacpp:n_decode_total {n}", "llamacpp:predicted_tokens_seconds NaN")


def otel(n):
    yield from histogram("gen_ai_server_time_to_first_token_seconds", (0.25, 0.5), FIRST, n)
    yield from histogram("gen_ai_server_time_per_output_token_seconds", (0.025, 0.05), GAP, n)
    name = "gen_ai_server_request_duration_seconds"
    yield from histogram(name, (2.56, 5.12), WHOLE, n * 9 // 10)
    yield from histogram(name, (2.56, 5.12), WHOLE, n // 10, 'error_type="timeout",')


def application(n):
    quoted = AWKWARD.replace("\\", "\\\\").replace('"', '\\"')
    yield from histogram("first_record_ms", (250, 500), 1000 * FIRST, n, f'route="{quoted}",')
    yield from histogram("first_record_ms", (250, 500), 9000, n, 'route="other",')
    yield from histogram("guardrail_seconds", (0.1, 0.5, 1), 0.7, n)
    yield from histogram("retrieval_seconds", (0.05, 0.1), 0.07, n)
    # One edge under both of its spellings, as across an upgrade to Prometheus 3.
    yield from histogram("respelled_seconds", ("1", "2"), 1.5, n, 'shard="a",')
    yield from histogram("respelled_seconds", ("1.0", "2.0"), 1.5, n, 'shard="b",')
    yield from (f"answers_total {n}", "queue_length NaN", "behind_ms 2500")


def current(n):
    yield "behind_ms 0"


def qdrant(n):
    for path, seconds in (("query", 0.03), ("scroll", 9)):
        labels = f'endpoint="/collections/{{collection_name}}/points/{path}",'
        yield from histogram("rest_responses_duration_seconds", (0.02, 0.05), seconds, n, labels)


def milvus(n):
    for kind, milliseconds in (("search", 30), ("query", 9000)):
        labels = f'query_type="{kind}",'
        yield from histogram("milvus_proxy_sq_latency", (16, 32), milliseconds, n, labels)


def weaviate(n):
    yield from histogram("queries_durations_ms", (10, 50), 30, n, 'class_name="Docs",')


if __name__ == "__main__":
    began, lines = time.monotonic(), globals()[sys.argv[1]]

    class Metrics(BaseHTTPRequestHandler):
        def do_GET(self):
            text = "\n".join(lines(10 * round(time.monotonic() - began))).replace(",}", "}")
            self.send_response_only(200)
            self.end_headers()
            self.wfile.write(f"{text}\n".encode())

    HTTPServer(("", 8000), Metrics).serve_forever()
