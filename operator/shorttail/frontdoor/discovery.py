"""Keeps a queue's picture of its pool up to date, with DNS and the pods' own ports alone."""

import asyncio
import logging
import math
import socket
import time
from collections.abc import Awaitable, Callable, Sequence
from itertools import compress

import aiohttp
from prometheus_client.parser import text_string_to_metric_families
from yarl import URL

from shorttail.api.frontdoor import EngineGauge, Pods, Upstream
from shorttail.dispatch.dispatcher import TICK_SECONDS, Dispatcher

LOOK_SECONDS = 0.5
CONNECT_SECONDS = 1
"""The address of a pod that has gone may answer nothing at all."""
_DNS_SECONDS, _METRICS_SECONDS = 2, 2
_SERVICE_SECONDS = 30
"""The time to look up a Service and connect to it. Slow DNS must not keep a pool asleep."""
_LONGEST_METRICS_BYTES = 16 << 20
_NO_ADDRESSES = (socket.EAI_NONAME, socket.EAI_NODATA)

log = logging.getLogger(__name__)


async def resolve(host: str) -> set[str] | None:
    """None if DNS fails, which is not the same as a Service with no ready pod."""
    try:
        async with asyncio.timeout(_DNS_SECONDS):
            found = await asyncio.get_running_loop().getaddrinfo(host, 0, type=socket.SOCK_STREAM)
    except socket.gaierror as error:
        return set() if error.errno in _NO_ADDRESSES else None
    except OSError:
        return None
    return {str(address[0]) for *_, address in found}


async def accepts(host: str, port: int, seconds: float) -> bool:
    try:
        async with asyncio.timeout(seconds):
            _, writer = await asyncio.open_connection(host, port)
    except OSError:
        return False
    writer.close()
    return True


async def look_for_pods(dispatcher: Dispatcher, upstream: Upstream) -> None:
    """Lists the pods, and tries again whatever could not be reached."""
    slots, pods, service = dispatcher.slots, upstream.pods, URL(upstream.url)
    # The Service is looked at first, so that a pool that wakes has its pods listed in time.
    woke = not slots.service.reachable and await accepts(
        service.host or "", service.port or 0, _SERVICE_SECONDS
    )
    was_addressed = bool(slots.reachable)
    if pods and (addresses := await resolve(pods.host)) is not None:
        slots.set_pods(addresses)
    lost = [pod for pod in slots.pods.values() if not pod.reachable]
    answers = await asyncio.gather(
        *(accepts(pod.address, pods.port, CONNECT_SECONDS) for pod in lost if pods)
    )
    for pod, reachable in zip(lost, answers, strict=True):
        pod.reachable = reachable
    slots.service.reachable |= woke
    if was_addressed and not slots.reachable:
        log.warning("No pod of %s can be addressed, so its Service is used", upstream.pool)


class Siblings:
    """The front doors that share the slots."""

    def __init__(self, dispatchers: Sequence[Dispatcher], host: str, port: int, own: str) -> None:
        self._dispatchers, self._host, self._port, self._own = dispatchers, host, port, own
        self._listed: list[str] = []

    async def look(self) -> None:
        """DNS goes on listing one that has died, so each must also accept a connection."""
        if (found := await resolve(self._host)) is not None:
            self._listed = sorted(found - {self._own})
        answers = await asyncio.gather(
            *(accepts(each, self._port, CONNECT_SECONDS) for each in self._listed)
        )
        for dispatcher in self._dispatchers:
            dispatcher.slots.set_doors(list(compress(self._listed, answers)), self._own)


async def repeat(look: Callable[[], Awaitable[None]]) -> None:
    while True:
        await asyncio.sleep(LOOK_SECONDS)
        await look()


async def follow_gauges(dispatcher: Dispatcher, pods: Pods) -> None:
    slots, timeout = dispatcher.slots, aiohttp.ClientTimeout(total=_METRICS_SECONDS)
    async with aiohttp.ClientSession(timeout=timeout, raise_for_status=True) as client:
        while True:
            await asyncio.sleep(TICK_SECONDS)
            if address := slots.to_read(bool(dispatcher.line), time.monotonic()):
                gauges = await _gauges(client, address, pods)
                slots.read(address, gauges, bool(dispatcher.line), time.monotonic())


async def _gauges(
    client: aiohttp.ClientSession, address: str, pods: Pods
) -> tuple[float, float] | None:
    url = URL.build(
        scheme="http", host=address, port=pods.metrics_port or pods.port, path="/metrics"
    )
    text = bytearray()
    try:
        async with client.get(url, allow_redirects=False) as response:
            while len(text) < _LONGEST_METRICS_BYTES and (part := await response.content.readany()):
                text += part
        lines = text.decode().splitlines()
        running, waiting = (_value(lines, each) for each in (pods.running, pods.waiting))
    except (aiohttp.ClientError, TimeoutError, ValueError):
        return None
    return None if running is None or waiting is None else (running, waiting)


def _value(lines: Sequence[str], gauge: EngineGauge | None) -> float | None:
    if gauge is None:
        return None
    # Parsing all of an engine's metrics would hold up every stream for milliseconds.
    names = tuple(gauge.names)
    ours = "\n".join(line for line in lines if line.startswith(names))
    values = [
        sample.value
        for family in text_string_to_metric_families(ours)
        for sample in family.samples
        if sample.name in names
        and all(sample.labels.get(label, "") == value for label, value in gauge.labels.items())
        and 0 <= sample.value < math.inf
    ]
    return (max if gauge.repeated else sum)(values) if values else None
