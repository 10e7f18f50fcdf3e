"""The metrics that vLLM exports, with its names, labels and bucket edges."""

from collections.abc import Mapping, Sequence

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram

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
# fmt: on


class Metrics:
    def __init__(self, model: str, batcher: Batcher, edges: Mapping[str, Sequence[float]]) -> None:
        self.registry = registry = CollectorRegistry()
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
        self._prompt_tokens = counter("prompt_tokens")
        self._output_tokens = counter("generation_tokens")
        gauge("num_requests_running").set_function(lambda: len(batcher.running))
        gauge("num_requests_waiting").set_function(lambda: len(batcher.waiting))
        finished = Counter(
            "vllm:request_success", "", [*labels, "finished_reason"], registry=registry
        )
        self.finished = {
            reason: finished.labels(**labels, finished_reason=reason)
            for reason in ("stop", "length", "abort", "error")
        }

    def token(self, job: Job, now: float) -> None:
        self._output_tokens.inc()
        if job.produced == 1:
            job.first_token_at = now
            self._first_token.observe(now - job.arrived_at)
            self._prompt_tokens.inc(job.prompt_tokens)
        else:
            self._gap.observe(now - job.last_token_at)
        job.last_token_at = now
        if job.done:
            self.finished["length"].inc()
            self._end_to_end.observe(now - job.arrived_at)
            self._per_token.observe((now - job.first_token_at) / max(1, job.produced - 1))
