"""Puts a front door together from its configuration. A feature that is off is not imported."""

import asyncio
import contextlib
import json
import logging
import os
import signal
import sys
from collections.abc import AsyncIterator, Awaitable, Callable
from functools import partial
from pathlib import Path

from aiohttp import web
from multidict import CIMultiDict
from prometheus_client import generate_latest

from shorttail.api.frontdoor import DoorConfig, Warm
from shorttail.frontdoor import discovery, tracing, wire
from shorttail.frontdoor.asking import Asker
from shorttail.frontdoor.bodies import Body
from shorttail.frontdoor.budget import Budget
from shorttail.frontdoor.cache import Cache
from shorttail.frontdoor.call import COMPLETIONS, Call
from shorttail.frontdoor.clients import Clients
from shorttail.frontdoor.door import Door
from shorttail.frontdoor.easy import Triage
from shorttail.frontdoor.hedging import Hedger
from shorttail.frontdoor.listening import Server
from shorttail.frontdoor.metrics import Metrics
from shorttail.frontdoor.overflow import Overflow
from shorttail.frontdoor.pools import Pool, secret

log = logging.getLogger(__name__)


@contextlib.asynccontextmanager
async def serving(config: DoorConfig, secrets: Path) -> AsyncIterator[Metrics]:
    wire.adjust()
    async with contextlib.AsyncExitStack() as stack:
        metrics, endpoint, clients = Metrics(config), config.otlp_endpoint, Clients(config)
        budget = clients.budget
        metrics.buffered.set_function(lambda: budget.used)
        spans = tracing.Exporting(endpoint, config.name) if endpoint else tracing.Tracing()
        stack.push_async_callback(asyncio.to_thread, spans.close)
        embedder = shared = cache = None
        if (config.cache and config.cache.semantic) or (config.easy and config.easy.examples):
            from shorttail.frontdoor.embedding import Embedder

            embedder = Embedder(config.embedding_model)
        if config.cache and (valkey := config.cache.valkey):
            from shorttail.frontdoor.sharing import Shared

            password = secret(secrets, "valkey") if valkey.password else None
            shared = Shared(
                valkey.url, password, config.name, config.embedding_model, metrics.cache_errors.inc
            )
            stack.push_async_callback(shared.close)
        if config.cache:
            cache = Cache(config.cache, metrics, spans, embedder, shared, budget, config.edges)
        pools = [Pool(each, config, metrics, spans, secrets, budget) for each in config.upstreams]
        triage = Triage(config.easy, embedder) if config.easy else None
        asker = Asker(config, pools, metrics, cache, triage, budget)
        door = Door(config, pools, metrics, spans, asker, clients)
        senders: list[Pool | Hedger | Overflow] = [
            *pools,
            *asker.hedgers.values(),
            asker.overflow,
        ]
        for each in [sender.connections for sender in senders] + [pool.to_pods for pool in pools]:
            stack.push_async_callback(each.close)
        if config.queue or config.hold:
            await _run_queues(stack, config, pools)

        if cache and config.cache:
            if shared and config.cache.semantic:
                stack.callback(asyncio.create_task(shared.follow(cache.questions.add)).cancel)
            if config.cache.warm and door.primary:
                calls = _warming(config.cache.warm, config.model, secrets)
                warming = cache.keep_warm(calls, door.primary.maker, door.primary.ask)
                stack.callback(asyncio.create_task(warming).cancel)

        async def exposition(_: web.BaseRequest) -> web.Response:
            return web.Response(body=generate_latest(metrics.registry), content_type="text/plain")

        servers: dict[int, web.Server] = {
            pool.upstream.port: Server(partial(door.handle, pool), clients, metrics)
            for pool in pools
        }
        # The metrics port is outside the budget, so that a full front door can still be scraped.
        servers[config.metrics_port] = web.Server(exposition, access_log=None)
        runners = []
        # The metrics port opens last, as it is also what says that the pod is ready.
        for port, server in servers.items():
            runners.append(
                runner := web.ServerRunner(server, shutdown_timeout=config.drain_seconds)
            )
            await runner.setup()
            await web.TCPSite(runner, config.host, port, backlog=4096).start()
        try:
            yield metrics
        finally:
            await asyncio.gather(*(runner.cleanup() for runner in runners))


async def _run_queues(
    stack: contextlib.AsyncExitStack, config: DoorConfig, pools: list[Pool]
) -> None:
    queues = {pool.queue.dispatcher: pool.upstream for pool in pools}
    looks: list[Callable[[], Awaitable[None]]]
    looks = [partial(discovery.look_for_pods, *each) for each in queues.items()]
    if config.doors_host:
        own = config.host or os.environ["POD_IP"]
        siblings = discovery.Siblings(list(queues), config.doors_host, config.metrics_port, own)
        looks.append(siblings.look)
    # The first request must find its slots, so this comes before any port is opened.
    await asyncio.gather(*(look() for look in looks))
    loops = [*map(discovery.repeat, looks), *(pool.queue.keep_time() for pool in pools)]
    loops += [discovery.follow_gauges(each, u.pods) for each, u in queues.items() if u.pods]
    tasks = [asyncio.create_task(loop) for loop in loops]
    stack.push_async_callback(asyncio.wait, tasks)
    for task in tasks:
        task.add_done_callback(_stop_if_failed)
        stack.callback(task.cancel)


def _stop_if_failed(task: asyncio.Task[None]) -> None:
    """A queue that has stopped would keep its requests for ever, so the pod is restarted."""
    if not task.cancelled():
        log.error("The queue has failed", exc_info=task.exception())
        signal.raise_signal(signal.SIGTERM)


def _warming(warm: Warm, model: str | None, secrets: Path) -> list[Call]:
    headers = CIMultiDict({"Content-Type": "application/json"})
    if warm.api_key:
        headers["Authorization"] = f"Bearer {secret(secrets, 'warm')}"
    common = ({"model": model} if model else {}) | (warm.body or {})
    bodies = (
        common | {"messages": [*common.get("messages", ()), {"role": "user", "content": question}]}
        for question in warm.questions
    )
    # Warm questions are configuration, so they take no room from requests.
    budget = Budget(sys.maxsize)
    kept = [Body(json.dumps(body).encode(), budget) for body in bodies]
    for body in kept:
        body.outline()
    return [Call("POST", COMPLETIONS[0], headers, body) for body in kept]
