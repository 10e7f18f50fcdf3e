"""What each engine exports. Supporting another engine, or a renamed metric, is an entry here."""

from dataclasses import replace
from typing import Any

from shorttail.api.model import Engine, Metrics, ModelSpec, TimedSeries
from shorttail.observe.metrics.promql import Matcher, Operator, Selector, equalities
from shorttail.observe.metrics.signals import ENDPOINT_LABELS, Http, Preset, Signal, named

_POOLING_PATHS = "(/v[12])?/(embed(dings)?|rerank|score|classify|pooling|encode)"
_INFERENCE_PATHS = (
    "/v1/((chat/)?completions(/batch)?|responses|messages|audio/.*|decisions|systemone)"
    "|/(cohere/v2|api)/chat|(/inference/v1|/api)?/generate|/generative_scoring|/invocations"
    f"|{_POOLING_PATHS}"
)
_NO_PREFLIGHT = Matcher("method", "OPTIONS", "!=")
_VLLM_RUNNING = Selector("vllm:num_requests_running")


def _vllm_http(paths: str, *where: Matcher, split: str | None = None) -> Signal:
    matchers = (Matcher("handler", paths, "=~"), _NO_PREFLIGHT, *where)
    own = ("handler", "method", "status")
    name = Selector("http_requests_total", matchers, witness=_VLLM_RUNNING, first_use_labels=own)
    return Signal((replace(name, split=split),))


def _sglang(*names: str, where: tuple[Matcher, ...] = ()) -> Signal:
    # Some versions of prometheus_client give Prometheus 2 an underscore for the colon.
    return named(*(f"sglang{joint}{name}" for name in names for joint in ":_"), where=where)


def _sglang_per_rank(name: str, where: tuple[Matcher, ...] = ()) -> Signal:
    """Every rank of one model reports it all."""
    spellings = _sglang(name, where=where).names
    return Signal(tuple(replace(n, ranks=("tp_rank", "pp_rank", "moe_ep_rank")) for n in spellings))


def _sglang_gauge(name: str) -> Signal:
    """Each priority is reported beside the total."""
    return _sglang_per_rank(name, (Matcher("priority", ""),))


def _sglang_http(*where: Matcher, split: str | None = None) -> Signal:
    paths = (Matcher(label, _INFERENCE_PATHS, "=~") for label in ENDPOINT_LABELS)
    found = (_sglang("http_responses_total", where=(path, _NO_PREFLIGHT, *where)) for path in paths)
    return Signal(tuple(replace(n, split=split, beside=True) for f in found for n in f.names))


def _tgi_failures(kinds: str, operator: Operator = "=~") -> Signal:
    return named("tgi_request_failure", where=(Matcher("err", kinds, operator),))


def _triton_failures(reasons: str, operator: Operator = "=~") -> Signal:
    return named("nv_inference_request_failure", where=(Matcher("reason", reasons, operator),))


def _otel(name: str) -> Signal:
    """Prometheus 3 can keep OpenTelemetry's dots, and leave out the unit."""
    spellings = (f"gen_ai_server_{name}", f"gen_ai.server.{name.replace('request_', 'request.')}")
    return named(*(spelling + unit for spelling in spellings for unit in ("_seconds", "")))


def _otel_errors() -> Signal:
    names = _otel("request_duration").count.names
    return Signal(
        tuple(
            replace(name, having="error.type")
            if "." in name.name
            else replace(name, matchers=(Matcher("error_type", "", "!="),))
            for name in names
        )
    )


PRESETS = {
    Engine.VLLM: Preset(
        time_to_first_token=named("vllm:time_to_first_token_seconds"),
        inter_token_latency=named(
            "vllm:inter_token_latency_seconds", "vllm:time_per_output_token_seconds"
        ),
        time_per_output_token=named("vllm:request_time_per_output_token_seconds"),
        end_to_end=named("vllm:e2e_request_latency_seconds"),
        # Despite its name, this counts errors too. It omits refusals, and clients that left.
        requests=named("vllm:request_success_total"),
        errors=named("vllm:request_success_total", where=(Matcher("finished_reason", "error"),)),
        refused=named("vllm:admission_rejections_total"),
        http=Http(
            responses=_vllm_http(_INFERENCE_PATHS, split="status"),
            demand=_vllm_http(_INFERENCE_PATHS, Matcher("status", "[25].*", "=~")),
            durations=Signal(
                (Selector("http_request_duration_highr_seconds", witness=_VLLM_RUNNING),)
            ),
            pooling=_vllm_http(_POOLING_PATHS),
        ),
        running=named("vllm:num_requests_running"),
        waiting=named("vllm:num_requests_waiting"),
        progress=named("vllm:generation_tokens_total", "vllm:prompt_tokens_total"),
        prompt_tokens=named("vllm:prompt_tokens_total"),
        output_tokens=named("vllm:generation_tokens_total"),
        queue_time=named("vllm:request_queue_time_seconds"),
        prefill_time=named("vllm:request_prefill_time_seconds"),
        cached_tokens=named("vllm:prompt_tokens_cached_total", "vllm:prefix_cache_hits_total"),
        kv_cache_usage=named("vllm:kv_cache_usage_perc", "vllm:gpu_cache_usage_perc"),
        preemptions=named("vllm:num_preemptions_total"),
        open_files=Signal((Selector("process_open_fds", witness=_VLLM_RUNNING),)),
        counts_tokens_as_made=True,
        silent_until_used=False,
        hint="vLLM exports none with --disable-log-stats.",
    ),
    Engine.SGLANG: Preset(
        # A request that does not stream is first heard from at its fiftieth token.
        time_to_first_token=replace(
            _sglang("time_to_first_token_seconds", where=(Matcher("is_streaming", "false", "!="),)),
            streams_only=True,
        ),
        first_tokens=_sglang("time_to_first_token_seconds").count,
        inter_token_latency=_sglang("inter_token_latency_seconds", "time_per_output_token_seconds"),
        time_per_output_token=_sglang("request_time_per_output_token_seconds"),
        end_to_end=_sglang("e2e_request_latency_seconds"),
        requests=_sglang("num_requests_total"),
        cancelled=_sglang("num_aborted_requests_total"),
        http=Http(
            responses=_sglang_http(split="status_code"),
            demand=_sglang_http(Matcher("status_code", "[25]..|429", "=~")),
        ),
        running=_sglang_gauge("num_running_reqs"),
        waiting=_sglang_gauge("num_queue_reqs"),
        stale_gauge_seconds=30,
        # Its token totals move only when a request ends, so a long answer would look stalled.
        progress=_sglang("realtime_tokens_total", "inter_token_latency_seconds_count"),
        prompt_tokens=_sglang("prompt_tokens_total"),
        output_tokens=_sglang("generation_tokens_total"),
        queue_time=_sglang("queue_time_seconds"),
        cached_tokens=_sglang("cached_tokens_total"),
        kv_cache_usage=_sglang("token_usage"),
        preemptions=_sglang_per_rank("num_retracted_requests_total"),
        hint="SGLang needs --enable-metrics.",
    ),
    Engine.TGI: Preset(
        time_per_output_token=named("tgi_request_mean_time_per_token_duration"),
        end_to_end=named("tgi_request_duration"),
        # Not tgi_request_count, which counts a request on an OpenAI path twice.
        requests=named("tgi_request_success")
        + _tgi_failures("overloaded|template|validation", "!~"),
        errors=_tgi_failures("dropped|overloaded|template|validation", "!~"),
        refused=_tgi_failures("overloaded"),
        cancelled=_tgi_failures("dropped"),
        running=named("tgi_batch_current_size"),
        waiting=named("tgi_queue_size"),
        progress=named("tgi_batch_inference_count"),
        queue_time=named("tgi_request_queue_duration"),
        prompt_tokens=named("tgi_request_input_length_sum"),
        output_tokens=named("tgi_request_generated_tokens_sum"),
    ),
    Engine.TRITON: Preset(
        time_to_first_token=named("nv_inference_first_response_histogram_ms", unit="Milliseconds"),
        requests=named("nv_inference_request_success") + _triton_failures("REJECTED", "!~"),
        errors=_triton_failures("CANCELED|REJECTED", "!~"),
        refused=_triton_failures("REJECTED"),
        cancelled=_triton_failures("CANCELED"),
        waiting=named("nv_inference_pending_request_count"),
        progress=named(
            "nv_inference_request_success", "nv_inference_first_response_histogram_ms_count"
        ),
        silent_until_used=False,
        hint="Triton serves metrics on port 8002, and times first responses only with"
        " --metrics-config histogram_latencies=true.",
    ),
    Engine.LLAMA_CPP: Preset(
        running=named("llamacpp:requests_processing"),
        waiting=named("llamacpp:requests_deferred"),
        progress=named("llamacpp:n_decode_total"),
        prompt_tokens=named("llamacpp:prompt_tokens_total"),
        output_tokens=named("llamacpp:tokens_predicted_total"),
        silent_until_used=False,
        hint="llama-server needs --metrics. With --api-key, Prometheus must send the key too."
        " Old builds do not answer /metrics while they are busy.",
    ),
    Engine.OPEN_TELEMETRY: Preset(
        time_to_first_token=_otel("time_to_first_token"),
        time_per_output_token=_otel("time_per_output_token"),
        end_to_end=_otel("request_duration"),
        errors=_otel_errors(),
        vantage="the instrumented server, which does not see the network",
    ),
    Engine.CUSTOM: Preset(vantage="the pool's pods, which do not see the network"),
}


def preset_for(model: ModelSpec) -> Preset:
    """The engine's preset, with the resource's own metric names in place."""
    changes: dict[str, Any] = {}
    for field, series in model.metrics or Metrics():
        if series is not None:
            unit = series.unit if isinstance(series, TimedSeries) else "Seconds"
            changes[field] = named(series.name, where=equalities(series.labels), unit=unit)
    preset = PRESETS[model.engine]
    if changes.keys() & {"requests", "errors"}:
        # The HTTP counters stand for both, and must not overrule what was asked for by name.
        changes = {"http": Http(), **changes}
    elif "end_to_end" in changes:
        changes["http"] = replace(preset.http, durations=Signal())
    preset = replace(preset, **changes)
    # Any histogram of whole requests counts them too.
    return replace(
        preset,
        requests=preset.requests or (preset.end_to_end or preset.time_to_first_token).count,
        first_tokens=preset.first_tokens or preset.time_to_first_token.count,
    )
