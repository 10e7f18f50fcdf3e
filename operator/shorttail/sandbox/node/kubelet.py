"""Registers the nodes, and runs every pod that the scheduler puts on one."""

import asyncio
import contextlib
import logging
import time
from collections.abc import Awaitable, Callable

import httpx
from aiohttp import web

from shorttail.api.durations import seconds
from shorttail.api.names import NODE_REGION_LABEL
from shorttail.api.times import stamp
from shorttail.kube import kinds
from shorttail.kube.client import ApiError, Client
from shorttail.kube.kinds import Body, Kind
from shorttail.sandbox.engine import faults
from shorttail.sandbox.network import Network
from shorttail.sandbox.node import volumes
from shorttail.sandbox.node.pod import Machine, Pod
from shorttail.sandbox.node.services import Services
from shorttail.sandbox.site import Site

PORT = 10250
NODES = {"east-1": "east", "east-2": "east", "west-1": "west", "west-2": "west"}
GPUS_PER_NODE = 8

log = logging.getLogger(__name__)


class Kubelet:
    def __init__(self, client: Client, network: Network, site: Site, search_path: str) -> None:
        http = httpx.AsyncClient(
            verify=False,
            trust_env=False,
            timeout=None,
            limits=httpx.Limits(max_keepalive_connections=0),
        )
        self._machine = Machine(client, http, site, search_path)
        self._network = network
        self._pods: dict[str, Pod] = {}
        self._node_annotations: dict[str, dict[str, str]] = {}
        self._tasks: set[asyncio.Task[None]] = set()

    async def start(self) -> None:
        client, services = self._machine.client, Services(self._round_trip)
        for name, region in NODES.items():
            await client.request("POST", kinds.NODE.path(), _node(name, region, self._machine.site))
        await volumes.offer(client)
        self._keep(self._follow(volumes.CLAIM, self._on_claim))
        self._keep(self._follow(kinds.SERVICE, services.on_service))
        self._keep(self._follow(kinds.ENDPOINT_SLICE, services.on_slice))
        self._keep(self._follow(kinds.NODE, self._on_node))
        self._keep(self._follow(kinds.POD, self._on_pod))

    async def logs(self, request: web.Request) -> web.StreamResponse:
        wanted = request.match_info
        files = [
            container.log
            for pod in self._pods.values()
            for container in pod.containers
            if (pod.body["metadata"]["namespace"], pod.body["metadata"]["name"], container.name)
            == (wanted["namespace"], wanted["pod"], wanted["container"])
        ]
        if not files or not files[0].exists():
            raise web.HTTPNotFound
        response = web.StreamResponse()
        await response.prepare(request)
        with files[0].open("rb") as file:
            tail = int(request.query.get("tailLines", 0))
            await response.write(b"".join(file.readlines()[-tail:]))
            while request.query.get("follow") == "true" and files[0].exists():
                await asyncio.sleep(0.2)
                await response.write(file.read())
        return response

    def _keep(self, work: Awaitable[None]) -> None:
        async def logged() -> None:
            try:
                await work
            except Exception:
                log.exception("A node's task failed")

        task = asyncio.create_task(logged())
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    async def _follow(self, kind: Kind, handle: Callable[[str, Body], Awaitable[None]]) -> None:
        while True:
            try:
                async for change, body in self._machine.client.watch(kind):
                    await handle(change, body)
            except ApiError as error:
                log.info("The watch on %s broke: %s", kind.plural, error)
            await asyncio.sleep(0.3)

    async def _on_node(self, _: str, body: Body) -> None:
        self._node_annotations[body["metadata"]["name"]] = body["metadata"].get("annotations", {})
        for pod in self._pods.values():
            self._update_faults(pod)

    async def _on_claim(self, change: str, body: Body) -> None:
        if change != "DELETED":
            await volumes.provide(self._machine.client, self._machine.site.state, body, NODES)

    async def _on_pod(self, change: str, body: Body) -> None:
        metadata = body["metadata"]
        pod = self._pods.get(metadata["uid"])
        if pod is None:
            if change == "DELETED" or "nodeName" not in body["spec"]:
                return
            if (
                metadata.get("deletionGracePeriodSeconds") == 0
                or body["spec"]["nodeName"] not in NODES
            ):
                return
            network = await asyncio.to_thread(self._network.attach)
            pod = self._pods[metadata["uid"]] = Pod(self._machine, body, network)
            self._keep(pod.live())
        pod.body = body
        if change == "DELETED":
            del self._pods[metadata["uid"]]
            pod.leave(0)
            return
        self._update_faults(pod)
        if "deletionTimestamp" in metadata:
            pod.leave(metadata.get("deletionGracePeriodSeconds", 0))

    def _round_trip(self, client: str, server: str) -> float:
        nodes = {pod.address: pod.body["spec"]["nodeName"] for pod in self._pods.values()}
        if client in nodes and server in nodes and NODES[nodes[client]] != NODES[nodes[server]]:
            wanted = faults.from_annotations(self._node_annotations.get(nodes[client], {}))
            with contextlib.suppress(ValueError):
                return seconds(wanted.get("round-trip", "0s"))
        return 0

    def _update_faults(self, pod: Pod) -> None:
        of_node = self._node_annotations.get(pod.body["spec"]["nodeName"], {})
        pod.set_faults(of_node | pod.body["metadata"].get("annotations", {}))


def _node(name: str, region: str, site: Site) -> Body:
    resources = {
        "cpu": "64",
        "memory": "512Gi",
        "pods": "110",
        "nvidia.com/gpu": str(GPUS_PER_NODE),
    }
    labels = {
        "kubernetes.io/hostname": name,
        "kubernetes.io/os": "linux",
        NODE_REGION_LABEL: region,
        "topology.kubernetes.io/zone": name,
        "nvidia.com/gpu.product": "H100" if name.endswith("1") else "L40S",
    }
    return {
        "metadata": {"name": name, "labels": labels},
        "status": {
            "capacity": resources,
            "allocatable": resources,
            "addresses": [{"type": "InternalIP", "address": site.host}],
            "daemonEndpoints": {"kubeletEndpoint": {"Port": PORT}},
            "conditions": [
                {"type": "Ready", "status": "True", "lastTransitionTime": stamp(time.time())}
            ],
        },
    }
