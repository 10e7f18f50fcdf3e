"""Stands where vLLM's GPU worker does. A step takes as long as it does in the simulated engine."""

import os
import time
from typing import Any

import torch
from vllm.platforms.interface import PlatformEnum
from vllm.v1.kv_cache_interface import FullAttentionSpec
from vllm.v1.outputs import EMPTY_MODEL_RUNNER_OUTPUT, AsyncModelRunnerOutput, ModelRunnerOutput
from vllm.v1.worker.worker_base import CompilationTimes, WorkerBase

from shorttail.api.durations import seconds
from shorttail.sandbox.engine import faults
from shorttail.sandbox.engine.batching import Hardware
from shorttail.sandbox.vllm.plugins import STEP_VARIABLE

_CACHE_BYTES = 8 << 30
"""Reported, and never allocated."""
_TOKEN = 2618
"""Every answer is this word, over and over."""


class _Step(AsyncModelRunnerOutput):
    def __init__(self, output: Any, due: float) -> None:
        self._output, self._due = output, due

    def get_output(self) -> Any:
        time.sleep(max(0.0, self._due - time.monotonic()))
        while faults.current().stall:
            time.sleep(faults.POLL_SECONDS)
        return self._output

    def get_kv_connector_output(self) -> None:
        return None


class TimerWorker(WorkerBase):
    def init_device(self) -> None:
        step = os.environ.get(STEP_VARIABLE)
        self._hardware = Hardware(step_seconds=seconds(step)) if step else Hardware()
        self._pooling = self.model_config.runner_type == "pooling"
        self._prompt_tokens: dict[str, int] = {}
        self._due = 0.0

    def load_model(self, **_: Any) -> None:
        """There are no weights."""

    def initialize_from_config(self, *_: Any) -> None:
        """There is no cache to allocate."""

    def reset_encoder_cache(self) -> None:
        """There is no encoder."""

    def get_kv_cache_spec(self) -> dict[str, Any]:
        model, parallel = self.model_config, self.parallel_config
        layer = FullAttentionSpec(
            block_size=self.cache_config.block_size,
            num_kv_heads=model.get_num_kv_heads(parallel),
            head_size=model.get_head_size(),
            dtype=model.dtype,
        )
        return {f"layers.{n}.attn": layer for n in range(model.get_num_layers(parallel))}

    def get_supported_kv_cache_layouts(self) -> list[str]:
        return ["LBNHC"]

    def determine_available_memory(self) -> int:
        return _CACHE_BYTES

    def compile_or_warm_up_model(self) -> Any:
        return CompilationTimes(0, 0)

    def get_supported_tasks(self) -> tuple[str, ...]:
        return (self.model_config.convert_type,) if self._pooling else ("generate",)

    def execute_model(self, scheduler_output: Any) -> Any:
        for request in scheduler_output.finished_req_ids:
            self._prompt_tokens.pop(request, None)
        scheduled = scheduler_output.num_scheduled_tokens
        if not scheduled:
            return EMPTY_MODEL_RUNNER_OUTPUT
        known = scheduler_output.scheduled_cached_reqs
        computed = dict(zip(known.req_ids, known.num_computed_tokens, strict=True))
        # A request that was preempted reads its prompt again, and its answer so far.
        answered = dict(zip(known.req_ids, known.num_output_tokens, strict=True))
        for new in scheduler_output.scheduled_new_reqs:
            computed[new.req_id] = new.num_computed_tokens
            self._prompt_tokens[new.req_id] = len(new.prompt_token_ids)
        caught_up = [
            computed[r] + count >= self._prompt_tokens[r] + answered.get(r, 0)
            for r, count in scheduled.items()
        ]

        read = sum(count for count in scheduled.values() if count > 1)
        duration = self._hardware.step(len(scheduled), read) * faults.current().slowdown
        self._due = max(self._due, time.monotonic()) + duration
        output = ModelRunnerOutput(list(scheduled), {r: at for at, r in enumerate(scheduled)})
        self._step = _Step(output, self._due)
        if not self._pooling:
            output.sampled_token_ids = [[_TOKEN] if done else [] for done in caught_up]
            return None
        width = 1 if self.model_config.convert_type == "classify" else 8
        output.pooler_output = [torch.ones(width) if done else None for done in caught_up]
        return self._step

    def sample_tokens(self, grammar_output: Any) -> _Step:
        return self._step

    def shutdown(self) -> None:
        # On any other platform, vLLM's clean-up asks PyTorch for an accelerator, and raises.
        type(self.current_platform)._enum = PlatformEnum.CPU
