"""Takes vLLM's command line. Options that it does not know are ignored."""

import argparse
import asyncio
import json
import os
import signal
from pathlib import Path

from aiohttp import web
from prometheus_client import disable_created_metrics

from shorttail.api.durations import seconds
from shorttail.sandbox.engine import faults
from shorttail.sandbox.engine.batching import Batcher, Hardware
from shorttail.sandbox.engine.metrics import Metrics
from shorttail.sandbox.engine.server import Engine


def _options() -> argparse.Namespace:
    parser = argparse.ArgumentParser("vllm", allow_abbrev=False)
    parser.add_argument("verb", nargs="?")
    parser.add_argument("source", nargs="?")
    parser.add_argument("--model", default="simulated")
    parser.add_argument("--served-model-name")
    parser.add_argument("--port", type=int, default=8000)
    parser.add_argument("--max-num-seqs", type=int, default=Hardware.batch_limit)
    parser.add_argument("--custom-histogram-buckets", type=json.loads, default={})
    parser.add_argument("--stream-interval", type=int, default=1)
    parser.add_argument("--shutdown-timeout", type=float, default=0)
    parser.add_argument("--sim-cold-start", type=seconds, default=3.0)
    parser.add_argument("--sim-step", type=seconds, default=Hardware.step_seconds)
    return parser.parse_known_args()[0]


async def _serve(options: argparse.Namespace) -> None:
    model = options.served_model_name or options.source or options.model
    print(f"Loading {model} (simulated) for {options.sim_cold_start:g}s")
    await asyncio.sleep(options.sim_cold_start)

    disable_created_metrics()  # type: ignore[no-untyped-call]
    batcher = Batcher(Hardware(options.max_num_seqs, options.sim_step))
    engine = Engine(
        model,
        batcher,
        Metrics(model, batcher, options.custom_histogram_buckets),
        options.stream_interval,
    )
    # Like vLLM, it aborts its streams on SIGTERM unless it is given a shutdown timeout.
    runner = web.AppRunner(
        engine.application(),
        access_log=None,
        handler_cancellation=True,
        shutdown_timeout=options.shutdown_timeout or 0.01,
    )
    stopping = asyncio.Event()
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, stopping.set)
    async with asyncio.TaskGroup() as group:
        tasks = [group.create_task(engine.run_batches())]
        if path := os.environ.get(faults.FILE_VARIABLE):
            tasks.append(group.create_task(engine.follow_faults(Path(path))))
        await runner.setup()
        await web.TCPSite(runner, port=options.port).start()
        print(f"Serving on port {options.port}")
        await stopping.wait()
        await runner.cleanup()
        for task in tasks:
            task.cancel()


asyncio.run(_serve(_options()))
