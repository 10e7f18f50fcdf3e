"""The simulated engine as a program, which stands in for `vllm serve`."""

import argparse
import asyncio
import math
import os
import signal
import time

from aiohttp import web
from prometheus_client import disable_created_metrics

from shorttail.sandbox.engine import faults
from shorttail.sandbox.engine.batching import Batcher
from shorttail.sandbox.engine.core import Core
from shorttail.sandbox.engine.metrics import Metrics
from shorttail.sandbox.engine.options import hardware, parse
from shorttail.sandbox.engine.server import Model, Server


async def _serve(options: argparse.Namespace) -> None:
    name = options.served_model_name or options.source or options.model
    print(f"Loading {name} (simulated) for {options.sim_cold_start:g}s")
    await asyncio.sleep(options.sim_cold_start)

    disable_created_metrics()  # type: ignore[no-untyped-call]
    pooling = options.runner == "pooling"
    metrics = Metrics(name, pooling, options.custom_histogram_buckets)
    batcher = Batcher(hardware(options))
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


asyncio.run(_serve(parse()))
