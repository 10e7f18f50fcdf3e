"""The metrics that vLLM exports, with its names, labels and bucket edges."""

from collections.abc import Mapping, Sequence

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

from shorttail.sandbox.engine.batching import Batcher, Job

# fmt: off
EDGES: dict[str, Sequence[float]] = {
    "time_to_first_token": (
        0.001, 0.005, 0.01, 0.02, 0.04, 0.06, 0.08, 0.1, 0.25, 0.5, 0.75, 1, 2.5, 5, 7.5, 10, 20,
        40, 80, 160, 640, 2560,
    ),
    "inter_token_latency": (
        0.01, 0.025, 0.05, 0.075, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.75, 1, 2.5, 5, 7.5, 10, 20, 40,
        80,
    ),
    "request_latency": (
        0.3, 0.5, 0.8, 1, 1.5, 2, 2.5, 5, 10, 15, 20, 30, 40, 50, 60, 120, 240, 480, 960, 1920,
        7680,
    ),
}
HTTP_EDGES = (
    0.01, 0.025, 0.05, 0.075, 0.1, 0.25, 0.5, 0.75, 1, 1.5, 2, 2.5, 3, 3.5, 4, 4.5, 5, 7.5, 10, 30,
    60,
)
# fmt: on


class Metrics:
    def __init__(self, model: str, pooling: bool, edges: Mapping[str, Sequence[float]]) -> None:
        self._pooling = pooling
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        labels = {"model_name": model, "engine": "0"}

        def histogram(name: str, family: str) -> Histogram:
            buckets = edges.get(family, EDGES[family])
            made = Histogram(f"vllm:{name}_seconds", "", labels, buckets=buckets, registry=registry)
            return made.labels(**labels)

        def counter(name: str) -> Counter:
            return Counter(f"vllm:{name}", "", labels, registry=registry).labels(**labels)

        def gauge(name: str) -> Gauge:
            return Gauge(f"vllm:{name}", "", labels, registry=registry).labels(**labels)

        self._first_token = histogram("time_to_first_token", "time_to_first_token")
        self._gap = histogram("inter_token_latency", "inter_token_latency")
        self._per_token = histogram("request_time_per_output_token", "inter_token_latency")
        self._end_to_end = histogram("e2e_request_latency", "request_latency")
        self._queue = histogram("request_queue_time", "request_latency")
        self._prefill = histogram("request_prefill_time", "request_latency")
        self._kv_cache = gauge("kv_cache_usage_perc")
        self._prompt_tokens = counter("prompt_tokens")
        self._output_tokens = counter("generation_tokens")
        # These stay at zero, as this engine has no prefix cache and preempts nothing.
        counter("prompt_tokens_cached")
        counter("num_preemptions")
        self._running, self._waiting = gauge("num_requests_running"), gauge("num_requests_waiting")
        finished = Counter(
            "vllm:request_success", "", [*labels, "finished_reason"], registry=registry
        )
        self._finished = {
            reason: finished.labels(**labels, finished_reason=reason)
            for reason in ("stop", "length", "abort", "error")
        }
        self.refused = Counter(
            "vllm:admission_rejections", "", ["model_name", "reason"], registry=registry
        ).labels(model, "max_num_queued_reqs")
        self._http = Counter(
            "http_requests", "", ["handler", "method", "status"], registry=registry
        )
        self._http_duration = Histogram(
            "http_request_duration_highr_seconds", "", buckets=HTTP_EDGES, registry=registry
        )

    def answered(self, path: str, method: str, status: int, seconds: float) -> None:
        self._http.labels(path, method, f"{status // 100}xx").inc()
        self._http_duration.observe(seconds)

    def batch(self, batcher: Batcher) -> None:
        self._running.set(len(batcher.running))
        self._waiting.set(len(batcher.waiting))
        self._kv_cache.set(batcher.tokens_held / batcher.hardware.memory_tokens)

    def advanced(self, job: Job, now: float) -> None:
        self._output_tokens.inc(not self._pooling)
        if job.produced == 1:
            job.first_token_at = now
            self._first_token.observe(now - job.arrived_at)
            self._prompt_tokens.inc(job.prompt_tokens)
        else:
            self._gap.observe(now - job.last_token_at)
        job.last_token_at = now
        if job.done:
            self._finished[job.ending].inc()
            self._end_to_end.observe(now - job.arrived_at)
            self._queue.observe(job.scheduled_at - job.queued_at)
            self._prefill.observe(job.first_token_at - job.scheduled_at)
            self._per_token.observe((now - job.first_token_at) / max(1, job.produced - 1))
