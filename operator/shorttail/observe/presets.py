"""What each engine exports. Supporting another engine, or a renamed metric, is an entry here."""

from dataclasses import dataclass, replace
from typing import Any

from shorttail.api.model import Engine, Metrics, ModelSpec, TimedSeries
from shorttail.api.sla import Unit
from shorttail.observe.promql import Matcher, Selector, equalities

UNIT_SECONDS: dict[Unit, float] = {"Seconds": 1, "Milliseconds": 1e-3, "Microseconds": 1e-6}


@dataclass(frozen=True, slots=True)
class Signal:
    """One thing to measure, under each name that it has had. With no names, it is not exported."""

    names: tuple[Selector, ...] = ()
    unit_seconds: float = 1

    def __bool__(self) -> bool:
        return bool(self.names)


def named(*names: str, where: tuple[Matcher, ...] = (), unit: Unit = "Seconds") -> Signal:
    return Signal(tuple(Selector(name, where) for name in names), UNIT_SECONDS[unit])


@dataclass(frozen=True, slots=True)
class Preset:
    """The signals carry the names of `spec.model.metrics`, which can replace any of them."""

    time_to_first_token: Signal = Signal()
    inter_token_latency: Signal = Signal()
    time_per_output_token: Signal = Signal()
    end_to_end: Signal = Signal()
    requests: Signal = Signal()
    errors: Signal = Signal()
    cancelled: Signal = Signal()
    running: Signal = Signal()
    waiting: Signal = Signal()
    progress: Signal = Signal()
    prompt_tokens: Signal = Signal()
    output_tokens: Signal = Signal()

    attempts: Signal = Signal()
    """What errors are a share of, where that is not `requests`."""
    held: Signal = Signal()
    """Set where a front door times the requests."""
    requests_are_arrivals: bool = False
    requests_omit_errors: bool = False
    silent_until_used: bool = True
    """Its series appear with the first request, so a pod without them may just be idle."""
    vantage: str = "the engine, which does not see retrieval or the network"
    hint: str = ""
    """What to check when the metrics are missing."""


_SGLANG_INFERENCE = Matcher("endpoint", "/generate|/v1/(chat/)?completions|/v1/responses", "=~")


def _otel(name: str, suffix: str = "", *where: Matcher) -> Signal:
    return named(f"gen_ai_{name}_seconds{suffix}", f"gen_ai_{name}{suffix}", where=where)


PRESETS = {
    Engine.VLLM: Preset(
        time_to_first_token=named("vllm:time_to_first_token_seconds"),
        inter_token_latency=named(
            "vllm:inter_token_latency_seconds", "vllm:time_per_output_token_seconds"
        ),
        time_per_output_token=named("vllm:request_time_per_output_token_seconds"),
        end_to_end=named("vllm:e2e_request_latency_seconds"),
        # Despite its name, this counts every finished request.
        requests=named("vllm:request_success_total"),
        errors=named("vllm:request_success_total", where=(Matcher("finished_reason", "error"),)),
        cancelled=named("vllm:request_success_total", where=(Matcher("finished_reason", "abort"),)),
        running=named("vllm:num_requests_running"),
        waiting=named("vllm:num_requests_waiting"),
        progress=named("vllm:generation_tokens_total", "vllm:prompt_tokens_total"),
        prompt_tokens=named("vllm:prompt_tokens_total"),
        output_tokens=named("vllm:generation_tokens_total"),
        silent_until_used=False,
        hint="vLLM exports none with --disable-log-stats.",
    ),
    Engine.SGLANG: Preset(
        time_to_first_token=named("sglang:time_to_first_token_seconds"),
        inter_token_latency=named(
            "sglang:inter_token_latency_seconds", "sglang:time_per_output_token_seconds"
        ),
        time_per_output_token=named("sglang:request_time_per_output_token_seconds"),
        end_to_end=named("sglang:e2e_request_latency_seconds"),
        requests=named("sglang:num_requests_total"),
        attempts=named("sglang:http_responses_total", where=(_SGLANG_INFERENCE,)),
        errors=named(
            "sglang:http_responses_total",
            where=(_SGLANG_INFERENCE, Matcher("status_code", "5..", "=~")),
        ),
        cancelled=named("sglang:num_aborted_requests_total"),
        running=named("sglang:num_running_reqs"),
        waiting=named("sglang:num_queue_reqs"),
        # Its token totals move only when a request ends, so a long answer would look stalled.
        progress=named("sglang:realtime_tokens_total", "sglang:inter_token_latency_seconds_count"),
        prompt_tokens=named("sglang:prompt_tokens_total"),
        output_tokens=named("sglang:generation_tokens_total"),
        hint="SGLang needs --enable-metrics.",
    ),
    Engine.TGI: Preset(
        time_per_output_token=named("tgi_request_mean_time_per_token_duration"),
        end_to_end=named("tgi_request_duration"),
        requests=named("tgi_request_count"),
        requests_are_arrivals=True,
        errors=named(
            "tgi_request_failure", where=(Matcher("err", "dropped|template|validation", "!~"),)
        ),
        cancelled=named("tgi_request_failure", where=(Matcher("err", "dropped"),)),
        running=named("tgi_batch_current_size"),
        waiting=named("tgi_queue_size"),
        progress=named("tgi_batch_inference_count"),
        prompt_tokens=named("tgi_request_input_length_sum"),
        output_tokens=named("tgi_request_generated_tokens_sum"),
    ),
    Engine.TRITON: Preset(
        time_to_first_token=named("nv_inference_first_response_histogram_ms", unit="Milliseconds"),
        requests=named("nv_inference_request_success"),
        requests_omit_errors=True,
        errors=named("nv_inference_request_failure", where=(Matcher("reason", "CANCELED", "!="),)),
        cancelled=named("nv_inference_request_failure", where=(Matcher("reason", "CANCELED"),)),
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
        hint="llama-server needs --metrics.",
    ),
    Engine.OPEN_TELEMETRY: Preset(
        time_to_first_token=_otel("server_time_to_first_token"),
        time_per_output_token=_otel("server_time_per_output_token"),
        end_to_end=_otel("server_request_duration"),
        requests=_otel("server_request_duration", "_count"),
        errors=_otel("server_request_duration", "_count", Matcher("error_type", "", "!=")),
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
    if "requests" in changes:
        changes |= {"requests_are_arrivals": False, "requests_omit_errors": False}
    if "errors" in changes:
        changes["attempts"] = Signal()
    preset = replace(PRESETS[model.engine], **changes)

    # Any histogram of whole requests counts them too.
    timed = preset.end_to_end or preset.time_to_first_token
    if not preset.requests and timed:
        return replace(preset, requests=Signal(tuple(n.suffixed("_count") for n in timed.names)))
    return preset


def behind_front_door(engine: Preset) -> Preset:
    """Latency and errors are the front door's. Load is the engine's, wherever it exports it."""

    def door(name: str, *where: Matcher) -> Signal:
        return Signal((Selector(name, (Matcher("pool", "", "!="), *where), by_pool=True),))

    whole, tokens = "gen_ai_server_request_duration_seconds", "gen_ai_client_token_usage_sum"
    return replace(
        engine,
        time_to_first_token=door("gen_ai_server_time_to_first_token_seconds"),
        inter_token_latency=door("gen_ai_client_operation_time_per_output_chunk_seconds"),
        time_per_output_token=door("gen_ai_server_time_per_output_token_seconds"),
        end_to_end=door(whole),
        attempts=door(f"{whole}_count"),
        errors=door(f"{whole}_count", Matcher("error_type", "", "!=")),
        cancelled=door("shorttail_door_cancellations_total"),
        held=door("shorttail_door_held_requests"),
        requests=engine.requests or door("shorttail_door_upstream_requests_total"),
        requests_are_arrivals=engine.requests_are_arrivals or not engine.requests,
        requests_omit_errors=False,
        running=engine.running
        or (Signal() if engine.waiting else door("shorttail_door_open_requests")),
        prompt_tokens=engine.prompt_tokens or door(tokens, Matcher("gen_ai_token_type", "input")),
        output_tokens=engine.output_tokens or door(tokens, Matcher("gen_ai_token_type", "output")),
        vantage="the front door, which does not see the network before it",
    )
