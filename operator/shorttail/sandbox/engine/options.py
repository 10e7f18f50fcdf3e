"""vLLM's command line, as far as the simulated engine heeds it. Other options are ignored."""

import argparse
import json
import math
from collections.abc import Sequence

from shorttail.api.durations import seconds
from shorttail.sandbox.engine.batching import Hardware

_BLOCK_TOKENS = 16


def parse(arguments: Sequence[str] | None = None) -> argparse.Namespace:
    parser = argparse.ArgumentParser("vllm", allow_abbrev=False)
    parser.add_argument("verb", nargs="?")
    parser.add_argument("source", nargs="?")
    parser.add_argument("--model", default="simulated")
    parser.add_argument("--served-model-name")
    parser.add_argument("--runner")
    parser.add_argument("--host")
    parser.add_argument("--port", type=int, default=8000)
    parser.add_argument("--max-num-seqs", type=int, default=Hardware.batch_limit)
    parser.add_argument("--max-num-queued-reqs", type=int, default=math.inf)
    parser.add_argument("--num-gpu-blocks-override", type=int, default=math.inf)
    parser.add_argument("--max-model-len", type=int, default=math.inf)
    parser.add_argument("--custom-histogram-buckets", type=json.loads, default={})
    parser.add_argument("--stream-interval", type=int, default=1)
    parser.add_argument("--shutdown-timeout", type=float, default=0)
    parser.add_argument("--sim-cold-start", type=seconds, default=3.0)
    parser.add_argument("--sim-step", type=seconds, default=Hardware.step_seconds)
    parser.add_argument("--sim-prefill", type=seconds, default=Hardware.seconds_per_prompt_token)
    return parser.parse_known_args(arguments)[0]


def hardware(given: argparse.Namespace) -> Hardware:
    return Hardware(
        given.max_num_seqs,
        given.sim_step,
        seconds_per_prompt_token=given.sim_prefill,
        memory_tokens=given.num_gpu_blocks_override * _BLOCK_TOKENS,
    )
