"""SGLang's own metrics classes, serving ten requests a second that never ran.

The wheel is unpacked beside vLLM's environment. Only the modules that need a GPU or a running
server are stood in for. `--install` fetches it.
"""

import subprocess
import sys
import time
import types
from pathlib import Path
from unittest.mock import MagicMock

VERSION = "1.0.1"
FIRST, WHOLE = 0.3, 3


def directory():
    from shorttail.sandbox import tools

    return tools.cache() / f"sglang-{VERSION}"


def install():
    from shorttail.sandbox.vllm import install as vllm

    python = vllm.ensure() / "bin/python"
    if not (directory() / "sglang").exists():
        pip = (python, "-m", "pip", "install", "--quiet", "--no-deps", f"--target={directory()}")
        result = subprocess.run([*pip, f"sglang=={VERSION}"], capture_output=True, text=True)
        assert not result.returncode, result.stderr


def command():
    from shorttail.sandbox.vllm import install as vllm

    # Isolated, or this file would be imported in place of SGLang.
    return [str(vllm.ensure() / "bin/python"), "-I", __file__, str(directory())]


def _imported(root):
    for package in ("sglang", "sglang.srt.utils"):
        sys.modules[package] = module = types.ModuleType(package)
        module.__path__ = [str(Path(root, *package.split(".")))]
    for name in (
        "runtime_context",
        "server_args",
        "model_executor.forward_mode",
        "utils.nvtx_utils",
    ):
        sys.modules[f"sglang.srt.{name}"] = MagicMock()
    context = sys.modules["sglang.srt.runtime_context"]
    context.exports_expert_balancedness_to_prometheus.return_value = False
    context.get_observability.return_value = types.SimpleNamespace(
        prompt_tokens_buckets=None, generation_tokens_buckets=None
    )
    context.get_schedule.return_value = types.SimpleNamespace(
        prefill_delayer_max_delay_passes=30,
        prefill_delayer_forward_passes_buckets=None,
        prefill_delayer_wait_seconds_buckets=None,
    )
    from sglang.srt.observability import http_request_metrics, metrics_collector

    return metrics_collector, http_request_metrics._HttpRequestMetrics()


def serve(root):
    """Priorities and two pipeline stages. Of fifty requests, one fails and five do not stream."""
    from prometheus_client import start_http_server

    collector, http = _imported(root)
    labels = {"model_name": "test", "engine_type": "unified", "priority": ""}
    tokenizer = collector.TokenizerMetricsCollector(labels=labels)
    scheduler = collector.SchedulerMetricsCollector(
        labels | {"tp_rank": 0, "pp_rank": 0, "moe_ep_rank": 0}, MagicMock()
    )
    start_http_server(8000)
    began = time.monotonic()
    for number in range(1, 100_000):
        time.sleep(max(0, began + number / 10 - time.monotonic()))
        failed, stream = number % 50 == 0, number % 10 != 1
        http.responses_total.labels("/v1/chat/completions", 500 if failed else 200, "POST").inc()
        http.responses_total.labels("/health", 503, "GET").inc()
        if not failed:
            theirs = labels | {"priority": "1"}
            tokenizer.observe_time_to_first_token(theirs, FIRST if stream else WHOLE, stream=stream)
            tokenizer.observe_one_finished_request(
                theirs, 500, 90, 0, WHOLE, False, is_streaming=stream
            )
        for stage in (0, 1):
            scheduler.labels["pp_rank"] = stage
            stats = collector.SchedulerStats()
            stats.num_running_reqs = collector.QueueCount(30, {1: 30})
            stats.num_queue_reqs = collector.QueueCount(4, {1: 4})
            scheduler.log_stats(stats)
            scheduler.increment_realtime_tokens(None, decode_tokens=90)


if __name__ == "__main__":
    install() if sys.argv[1] == "--install" else serve(sys.argv[1])
