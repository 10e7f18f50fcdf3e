"""Takes vLLM's command line. Options that it does not know are ignored."""

import argparse
import asyncio
import json
import math
import os
import signal
import time

from aiohttp import web
from prometheus_client import disable_created_metrics

from shorttail.api.durations import seconds
from shorttail.sandbox.engine import faults
from shorttail.sandbox.engine.batching import Batcher, Hardware
from shorttail.sandbox.engine.core import Core
from shorttail.sandbox.engine.metrics import Metrics
from shorttail.sandbox.engine.server import Model, Server


def _options() -> argparse.Namespace:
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
    parser.add_argument("--max-model-len", type=int, default=math.inf)
    parser.add_argument("--custom-histogram-buckets", type=json.loads, default={})
    parser.add_argument("--stream-interval", type=int, default=1)
    parser.add_argument("--shutdown-timeout", type=float, default=0)
    parser.add_argument("--sim-cold-start", type=seconds, default=3.0)
    parser.add_argument("--sim-step", type=seconds, default=Hardware.step_seconds)
    return parser.parse_known_args()[0]


async def _serve(options: argparse.Namespace) -> None:
    name = options.served_model_name or options.source or options.model
    print(f"Loading {name} (simulated) for {options.sim_cold_start:g}s")
    await asyncio.sleep(options.sim_cold_start)

    disable_created_metrics()  # type: ignore[no-untyped-call]
    pooling = options.runner == "pooling"
    metrics = Metrics(name, pooling, options.custom_histogram_buckets)
    batcher = Batcher(Hardware(options.max_num_seqs, options.sim_step))
    core = Core(batcher, metrics, options.stream_interval)
    model = Model(name, pooling, options.max_model_len, options.max_num_queued_reqs)
    server = Server(model, core, metrics)
    runner = web.AppRunner(
        server.application(),
        access_log=None,
        handler_cancellation=True,
        keepalive_timeout=int(os.environ.get("VLLM_HTTP_TIMEOUT_KEEP_ALIVE", 5)),
    )
    stopping = asyncio.Event()
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, stopping.set)
    async with asyncio.TaskGroup() as group:
        batches = group.create_task(core.run())
        await runner.setup()
        await (site := web.TCPSite(runner, options.host, options.port)).start()
        print(f"Serving on port {options.port}")
        await stopping.wait()
        server.draining = True
        if not options.shutdown_timeout:
            core.abort_all()
        await _until_idle(server, options.shutdown_timeout)
        batches.cancel()
    # Like vLLM once its time has run out, it makes no more tokens and waits for its clients.
    await site.stop()
    await _until_idle(server, math.inf)
    await runner.cleanup()


async def _until_idle(server: Server, most_seconds: float) -> None:
    deadline = time.monotonic() + most_seconds
    while server.open_requests and time.monotonic() < deadline:
        await asyncio.sleep(faults.POLL_SECONDS)


asyncio.run(_serve(_options()))
