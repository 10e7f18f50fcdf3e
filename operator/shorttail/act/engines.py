"""How each engine is started in a pod."""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass

from shorttail.act.renderings import Rules
from shorttail.api.durations import seconds
from shorttail.api.model import Engine, ModelSpec

_SETS_PARALLELISM = {
    Rules.FIRST: r"--?([tpd]p\b|\w+[-_]parallel)",
    Rules.SECOND: r"--?([tpd]p([-_]size)?|(tensor|pipeline|data)[-_]parallel([-_]size)?)(=|\s|$)",
}


@dataclass(frozen=True, slots=True)
class Launch:
    port: int = 8000
    health_path: str = "/health"
    metrics_port: int | None = None
    command: tuple[str, ...] = ()
    """Empty for the image's own entry point."""
    arguments: Callable[[ModelSpec, int, Rules], list[str]] = lambda model, port, rules: []
    drain_arguments: Callable[[int], list[str]] = lambda seconds: []
    """What it needs to finish its streams on SIGTERM."""
    keep_alive_variable: str | None = None
    """Sets how long it keeps an idle connection, which is otherwise 5 s."""


def drains_itself(model: ModelSpec) -> bool:
    """Whether the engine finishes its streams on SIGTERM."""
    if model.graceful_shutdown is not None:
        return model.graceful_shutdown
    # Before 0.18, vLLM lacks the option for it, and would not start if given it.
    version = re.search(r":v0\.(\d+)\.", f"{model.image}")
    recent = not version or int(version[1]) >= 18
    return model.engine is Engine.SGLANG or (model.engine is Engine.VLLM and recent)


def _edges(model: ModelSpec) -> dict[str, list[float]]:
    given = model.bucket_edges or ()
    return {field: sorted(set(map(seconds, edges)) - {0}) for field, edges in given if edges}


def _across_gpus(model: ModelSpec, option: str, rules: Rules) -> list[str]:
    """Both engines use one GPU unless told otherwise."""
    chosen = any(
        re.match(_SETS_PARALLELISM[min(rules, Rules.SECOND)], word) for word in model.args or ()
    )
    return [f"{option}={model.gpus}"] if (model.gpus or 0) > 1 and not chosen else []


def _vllm(model: ModelSpec, port: int, rules: Rules) -> list[str]:
    arguments = [f"{model.source}", f"--port={port}"]
    arguments += [f"--served-model-name={model.name or model.source}"]
    arguments += _across_gpus(model, "--tensor-parallel-size", rules)
    if edges := _edges(model):
        families = {"request_latency" if f == "end_to_end" else f: e for f, e in edges.items()}
        arguments += [f"--custom-histogram-buckets={json.dumps(families)}"]
    return arguments


def _sglang(model: ModelSpec, port: int, rules: Rules) -> list[str]:
    arguments = [f"--model-path={model.source}", "--host=0.0.0.0", f"--port={port}"]
    arguments += [f"--served-model-name={model.name or model.source}", "--enable-metrics"]
    arguments += _across_gpus(model, "--tp-size", rules)
    for field, edges in _edges(model).items():
        flag = "e2e-request-latency" if field == "end_to_end" else field.replace("_", "-")
        arguments += [f"--bucket-{flag}", *map(str, edges)]
    return arguments


def _llama_cpp(model: ModelSpec, port: int, rules: Rules) -> list[str]:
    source = f"{model.source}"
    return [
        *("--model" if source.startswith("/") else "--hf-repo", source),
        *("--alias", model.name or source),
        *("--host", "0.0.0.0", "--port", str(port), "--metrics"),
    ]


LAUNCHES = {
    Engine.VLLM: Launch(
        command=("vllm", "serve"),
        arguments=_vllm,
        drain_arguments=lambda seconds: [f"--shutdown-timeout={seconds}"],
        keep_alive_variable="VLLM_HTTP_TIMEOUT_KEEP_ALIVE",
    ),
    Engine.SGLANG: Launch(
        port=30000,
        command=("python3", "-m", "sglang.launch_server"),
        arguments=_sglang,
        keep_alive_variable="SGLANG_TIMEOUT_KEEP_ALIVE",
    ),
    Engine.LLAMA_CPP: Launch(port=8080, arguments=_llama_cpp),
    Engine.TGI: Launch(port=80),
    Engine.TRITON: Launch(health_path="/v2/health/ready", metrics_port=8002),
    Engine.OPEN_TELEMETRY: Launch(),
    Engine.CUSTOM: Launch(),
}
