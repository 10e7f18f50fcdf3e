"""Service addresses: each connection is forwarded to a ready endpoint, as kube-proxy would.

One that crosses regions is delayed by the round trip that its client's node is annotated with.
"""

import asyncio
import contextlib
import logging
import random
from collections import defaultdict
from collections.abc import Callable
from functools import partial

from shorttail.kube.kinds import Body

Name = tuple[str, str]
RoundTrip = Callable[[str, str], float]
"""Seconds between two addresses."""

_CHUNKS_IN_FLIGHT = 256

log = logging.getLogger(__name__)


class Services:
    def __init__(self, round_trip: RoundTrip) -> None:
        self._round_trip = round_trip
        self._specs: dict[Name, Body] = {}
        self._slices: defaultdict[Name, dict[str, Body]] = defaultdict(dict)
        self._servers: defaultdict[Name, dict[tuple[str, int, str], asyncio.Server]] = defaultdict(
            dict
        )
        self._changing = asyncio.Lock()

    async def on_service(self, change: str, body: Body) -> None:
        service = body["metadata"]["namespace"], body["metadata"]["name"]
        self._specs[service] = {} if change == "DELETED" else body["spec"]
        await self._listen(service)

    async def on_slice(self, change: str, body: Body) -> None:
        metadata = body["metadata"]
        owner = metadata.get("labels", {}).get("kubernetes.io/service-name", "")
        slices = self._slices[metadata["namespace"], owner]
        slices[metadata["name"]] = body
        if change == "DELETED":
            del slices[metadata["name"]]
        await self._listen((metadata["namespace"], owner))

    async def _listen(self, service: Name) -> None:
        """A port with no ready endpoint refuses connections."""
        async with self._changing:
            spec, servers = self._specs.get(service, {}), self._servers[service]
            address = spec.get("clusterIP", "None")
            wanted = {
                (address, port["port"], port.get("name", ""))
                for port in spec.get("ports", ())
                if address != "None" and self._targets(service, port.get("name", ""))
            }
            for key in servers.keys() - wanted:
                servers.pop(key).close()
            for key in wanted - servers.keys():
                forward = partial(self._forward, service, key[2])
                try:
                    servers[key] = await asyncio.start_server(forward, address, key[1])
                except OSError as error:
                    log.warning("Service %s has no address: %s", service[1], error)

    def _targets(self, service: Name, port_name: str) -> list[tuple[str, int]]:
        return [
            (endpoint["addresses"][0], port["port"])
            for endpoints in self._slices[service].values()
            for port in endpoints.get("ports") or ()
            for endpoint in endpoints.get("endpoints") or ()
            if port.get("name", "") == port_name and endpoint.get("conditions", {}).get("ready", 1)
        ]

    async def _forward(
        self,
        service: Name,
        port_name: str,
        from_client: asyncio.StreamReader,
        to_client: asyncio.StreamWriter,
    ) -> None:
        with contextlib.closing(to_client), contextlib.suppress(OSError):
            if not (targets := self._targets(service, port_name)):
                return
            address, port = random.choice(targets)
            round_trip = self._round_trip(to_client.get_extra_info("peername")[0], address)
            await asyncio.sleep(round_trip)  # The handshake.
            from_server, to_server = await asyncio.open_connection(address, port)
            with contextlib.closing(to_server):
                await asyncio.gather(
                    _carry(from_client, to_server, round_trip / 2),
                    _carry(from_server, to_client, round_trip / 2),
                )


async def _carry(source: asyncio.StreamReader, sink: asyncio.StreamWriter, delay: float) -> None:
    clock = asyncio.get_running_loop().time
    wire: asyncio.Queue[tuple[float, bytes]] = asyncio.Queue(_CHUNKS_IN_FLIGHT)

    async def send() -> None:
        with contextlib.suppress(OSError):
            while chunk := await source.read(1 << 16):
                await wire.put((clock() + delay, chunk))
        await wire.put((clock() + delay, b""))

    sending = asyncio.create_task(send())
    try:
        while True:
            due, chunk = await wire.get()
            await asyncio.sleep(due - clock())
            if not chunk:
                return sink.write_eof()
            sink.write(chunk)
            await sink.drain()
    finally:
        sending.cancel()
