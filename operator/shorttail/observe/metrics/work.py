"""What each pod's engine did in the SLA window: the queries, and their results as a `Work`."""

from collections.abc import Mapping
from enum import StrEnum

from shorttail.decide.pods import Work
from shorttail.observe.metrics import promql
from shorttail.observe.metrics.signals import Preset, Signal


class WorkMetric(StrEnum):
    PROMPT_TOKENS = "prompt tokens in the SLA window"
    CACHED_TOKENS = "prompt tokens that were cached, in the SLA window"
    OUTPUT_TOKENS = "output tokens in the SLA window"
    PREEMPTIONS = "preemptions in the SLA window"
    FIRST_TOKEN_SECONDS = "mean time to first token"
    QUEUE_SECONDS = "mean wait in the engine's queue"
    PREFILL_SECONDS = "mean prefill time"
    TOKEN_SECONDS = "mean time between tokens"
    KV_CACHE_SHARE = "most KV cache in use"


def queries(engine: Preset, window: float) -> dict[WorkMetric, str]:
    totals = {
        WorkMetric.PROMPT_TOKENS: engine.prompt_tokens,
        WorkMetric.CACHED_TOKENS: engine.cached_tokens,
        WorkMetric.OUTPUT_TOKENS: engine.output_tokens,
        WorkMetric.PREEMPTIONS: engine.preemptions,
    }
    means = {
        WorkMetric.FIRST_TOKEN_SECONDS: engine.time_to_first_token,
        WorkMetric.QUEUE_SECONDS: engine.queue_time,
        WorkMetric.PREFILL_SECONDS: engine.prefill_time,
        WorkMetric.TOKEN_SECONDS: engine.inter_token_latency or engine.time_per_output_token,
    }
    found = {metric: promql.over("increase", s.names, window) for metric, s in totals.items() if s}
    found |= {metric: _mean_seconds(signal, window) for metric, signal in means.items() if signal}
    if engine.kv_cache_usage:
        found[WorkMetric.KV_CACHE_SHARE] = promql.peak(engine.kv_cache_usage.names, window)
    return found


def read(
    results: Mapping[WorkMetric, Mapping[str, float]], pod: str, running: float, waiting: float
) -> Work:
    found = {metric: max(0.0, each[pod]) for metric, each in results.items() if pod in each}
    return Work(
        prompt_tokens=found.get(WorkMetric.PROMPT_TOKENS, 0),
        cached_tokens=found.get(WorkMetric.CACHED_TOKENS),
        output_tokens=found.get(WorkMetric.OUTPUT_TOKENS, 0),
        first_token_seconds=found.get(WorkMetric.FIRST_TOKEN_SECONDS),
        queue_seconds=found.get(WorkMetric.QUEUE_SECONDS),
        prefill_seconds=found.get(WorkMetric.PREFILL_SECONDS),
        token_seconds=found.get(WorkMetric.TOKEN_SECONDS),
        running=max(0.0, running),
        waiting=max(0.0, waiting),
        kv_cache_share=found.get(WorkMetric.KV_CACHE_SHARE),
        preemptions=found.get(WorkMetric.PREEMPTIONS, 0),
    )


def _mean_seconds(histogram: Signal, window: float) -> str:
    mean = promql.mean(histogram.sum.names, histogram.count.names, window)
    return mean if histogram.unit_seconds == 1 else f"{mean} * {histogram.unit_seconds:f}"
