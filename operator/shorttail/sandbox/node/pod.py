"""One pod's life, from its network to its deletion, with its status kept current."""

import asyncio
import contextlib
import json
import logging
import os
import shutil
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import httpx

from shorttail.api.durations import seconds
from shorttail.api.times import stamp
from shorttail.kube import kinds
from shorttail.kube.client import ApiError, Client
from shorttail.kube.kinds import Body
from shorttail.sandbox.engine import faults
from shorttail.sandbox.network import PodNetwork
from shorttail.sandbox.node import volumes
from shorttail.sandbox.node.container import Container, Surroundings
from shorttail.sandbox.node.inputs import Inputs
from shorttail.sandbox.site import API_PORT, Site

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Machine:
    client: Client
    http: httpx.AsyncClient
    site: Site
    search_path: str


class Pod:
    def __init__(self, machine: Machine, body: Body, network: PodNetwork) -> None:
        self.body, self.address = body, network.address
        self._machine, self._network = machine, network
        self._path = kinds.POD.path(body["metadata"]["namespace"], body["metadata"]["name"])
        self._directory: Path = machine.site.state / "pods" / body["metadata"]["uid"]
        (self._directory / "root").mkdir(parents=True)
        self._changed, self._leaving = asyncio.Event(), asyncio.Event()
        shared = Surroundings(self._directory, network, machine.http, self._changed.set)
        self._first = [Container(spec, shared) for spec in body["spec"].get("initContainers", ())]
        self._main = [Container(spec, shared) for spec in body["spec"]["containers"]]
        self._sidecars = [c for c in self._first if c.spec.get("restartPolicy") == "Always"]
        self.containers = [*self._first, *self._main]
        self._phase, self._started_at, self._deadline = "Pending", stamp(time.time()), 0.0
        self._conditions: dict[str, Body] = {}
        self._crash: str | None = None

    def set_faults(self, annotations: dict[str, str]) -> None:
        if not self._directory.exists():
            return
        wanted = faults.from_annotations(annotations)
        draft = self._directory / "faults.new"
        draft.write_text(json.dumps(wanted))
        draft.replace(self._directory / "faults.json")
        if wanted.get("crash", self._crash) != self._crash:
            self._main[0].kill()
        self._crash = wanted.get("crash")
        if "freeze" in wanted:
            self._main[0].freeze(wanted["freeze"] == "true")

    def leave(self, grace_seconds: float) -> None:
        deadline = time.monotonic() + grace_seconds
        if not self._leaving.is_set():
            self._deadline = deadline
            self._leaving.set()
        elif deadline < self._deadline:
            self._deadline = deadline
            for container in self.containers:
                asyncio.get_running_loop().call_later(grace_seconds, container.kill)

    async def live(self) -> None:
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(self._report()), group.create_task(self._run())]
            await self._leaving.wait()
            self._changed.set()
            await self._stop()
            for task in tasks:
                task.cancel()
        gone = {"gracePeriodSeconds": 0, "preconditions": {"uid": self.body["metadata"]["uid"]}}
        with contextlib.suppress(ApiError):
            await self._machine.client.request("DELETE", self._path, gone)
        os.close(self._network.descriptor)
        shutil.rmtree(self._directory, ignore_errors=True)

    async def _run(self) -> None:
        while not await self._prepare():
            await asyncio.sleep(0.5)
        with contextlib.suppress(ValueError):
            wanted = faults.from_annotations(self.body["metadata"].get("annotations", {}))
            await asyncio.sleep(seconds(wanted.get("pull", "0s")))
        policy = self.body["spec"]["restartPolicy"]
        async with asyncio.TaskGroup() as sidecars:
            codes = []
            for container in self._first:
                if container in self._sidecars:
                    sidecars.create_task(container.run("Always"))
                    await container.started.wait()
                elif code := await container.run("Never" if policy == "Never" else "OnFailure"):
                    codes = [code]
                    break
            if not codes and not self._leaving.is_set():
                self._phase = "Running"
                codes = await asyncio.gather(*(container.run(policy) for container in self._main))
            if not self._leaving.is_set():
                self._phase = "Failed" if any(codes) else "Succeeded"
                await self._stop()

    async def _stop(self) -> None:
        others = (c for c in self.containers if c not in self._sidecars)
        await asyncio.gather(*(container.stop(self._deadline) for container in others))
        for sidecar in reversed(self._sidecars):
            await sidecar.stop(self._deadline)

    async def _prepare(self) -> bool:
        machine, host = self._machine, self._machine.site.host
        pod: Body = self.body | {"status": {"podIP": self.address, "hostIP": host}}
        source, resolver = Inputs(machine.client, pod), self._directory / "resolv.conf"
        domains = f"{pod['metadata']['namespace']}.svc.cluster.local svc.cluster.local"
        resolver.write_text(f"nameserver {host}\nsearch {domains} cluster.local\noptions ndots:5\n")
        usual = {
            "PATH": machine.search_path,
            "HOME": str(self._directory),
            "HOSTNAME": pod["metadata"]["name"],
            "KUBERNETES_SERVICE_HOST": host,
            "KUBERNETES_SERVICE_PORT": str(API_PORT),
            "PYTHONUNBUFFERED": "1",
            faults.FILE_VARIABLE: str(self._directory / "faults.json"),
        }
        try:
            directories = {}
            for volume in pod["spec"].get("volumes", ()):
                directories[volume["name"]] = await self._volume_directory(volume)
                await source.fill(volume, directories[volume["name"]])
            for container in self.containers:
                environment = usual | await source.environment(container.spec)
                mounts = self._mounts(container, directories) | {"/etc/resolv.conf": str(resolver)}
                contexts = (
                    spec.get("securityContext", {}) for spec in (container.spec, pod["spec"])
                )
                user = next((c["runAsUser"] for c in contexts if "runAsUser" in c), 0)
                container.prepare(environment, mounts, user)
        except ApiError as error:
            if self.body["metadata"]["creationTimestamp"] < stamp(time.time() - 5):
                self._main[0].hold("CreateContainerConfigError", str(error))
            return False
        return True

    async def _volume_directory(self, volume: Body) -> Path:
        if wanted := volume.get("persistentVolumeClaim"):
            namespace = self.body["metadata"]["namespace"]
            claim = await self._machine.client.get(volumes.CLAIM, namespace, wanted["claimName"])
            return volumes.directory(self._machine.site.state, claim)
        if host_path := volume.get("hostPath"):
            return Path(host_path["path"])
        return self._directory / "volumes" / str(volume["name"])

    def _mounts(self, container: Container, directories: dict[str, Path]) -> dict[str, str]:
        # A volume at /tmp, say, would hide the very programs that stand in for the image.
        needed = (self._machine.site.state, Path(sys.prefix), Path(__file__))
        mounts = {}
        for mount in container.spec.get("volumeMounts", ()):
            source = directories[mount["name"]] / mount.get("subPath", "")
            if not source.exists():
                source.mkdir(parents=True)
            if not any(path.is_relative_to(mount["mountPath"]) for path in needed):
                mounts[mount["mountPath"]] = str(source)
        return mounts

    async def _report(self) -> None:
        reported = None
        while True:
            if (status := self._status()) != reported:
                try:
                    await self._machine.client.request(
                        "PATCH",
                        f"{self._path}/status",
                        {"metadata": {"uid": self.body["metadata"]["uid"]}, "status": status},
                        content_type="application/strategic-merge-patch+json",
                    )
                    reported = status
                except ApiError as error:
                    log.info("%s: %s", self._path, error)
                    await asyncio.sleep(0.5)
                    continue
            await self._changed.wait()
            self._changed.clear()

    def _status(self) -> Body:
        ready = all(container.status["ready"] for container in (*self._sidecars, *self._main))
        holds = {"Initialized": self._phase != "Pending", "ContainersReady": ready, "Ready": ready}
        for kind, value in holds.items():
            if self._conditions.get(kind, {}).get("status") != str(value):
                since = stamp(time.time())
                self._conditions[kind] = {
                    "type": kind,
                    "status": str(value),
                    "lastTransitionTime": since,
                }
        return {
            "phase": self._phase,
            "hostIP": self._machine.site.host,
            "podIP": self.address,
            "podIPs": [{"ip": self.address}],
            "startTime": self._started_at,
            "conditions": list(self._conditions.values()),
            "initContainerStatuses": [container.status for container in self._first],
            "containerStatuses": [container.status for container in self._main],
        }
