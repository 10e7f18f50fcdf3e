"""Tells vLLM that its hardware is the timer."""

from typing import Any

from vllm.platforms.interface import Platform, PlatformEnum


class TimerPlatform(Platform):
    _enum = PlatformEnum.OOT
    device_name = "timer"
    device_type = "cpu"

    @classmethod
    def check_and_update_config(cls, vllm_config: Any) -> None:
        vllm_config.parallel_config.worker_cls = f"{__package__}.worker.TimerWorker"
        vllm_config.parallel_config.distributed_executor_backend = "uni"

    @classmethod
    def update_block_size_for_backend(cls, vllm_config: Any) -> None:
        """There is no attention backend to suit."""

    @classmethod
    def import_kernels(cls) -> None:
        """The wheel's kernels are all for GPUs."""
