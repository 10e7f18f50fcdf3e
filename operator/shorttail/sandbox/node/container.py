"""One container's life: started, probed, restarted when it ends, and stopped gracefully."""

import asyncio
import contextlib
import json
import os
import signal
import sys
import time
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import httpx

from shorttail.api.times import stamp
from shorttail.kube.kinds import Body
from shorttail.sandbox.isolation import shell_status
from shorttail.sandbox.network import PodNetwork
from shorttail.sandbox.node import images, inputs

_LONGEST_BACKOFF_SECONDS = 30


@dataclass(frozen=True)
class Surroundings:
    """What the containers of one pod share."""

    directory: Path
    network: PodNetwork
    http: httpx.AsyncClient
    changed: Callable[[], None]


class Container:
    def __init__(self, spec: Body, pod: Surroundings) -> None:
        self.spec, self.name = spec, spec["name"]
        self.log = pod.directory / f"{self.name}.log"
        self.started = asyncio.Event()
        self._pod, self._plan = pod, pod.directory / f"{self.name}.json"
        self._command: list[str] = []
        self._process: asyncio.subprocess.Process | None = None
        self._state: Body = {"waiting": {"reason": "ContainerCreating"}}
        self._last_state: Body = {}
        self._ready, self._stopping, self._restarts = False, False, 0

    @property
    def status(self) -> Body:
        return {
            "name": self.name,
            "image": self.spec["image"],
            "imageID": self.spec["image"],
            "ready": self._ready,
            "started": self.started.is_set(),
            "restartCount": self._restarts,
            "state": self._state,
            "lastState": self._last_state,
        }

    def hold(self, reason: str, message: str) -> None:
        self._enter({"waiting": {"reason": reason, "message": message}})

    def prepare(self, environment: dict[str, str], mounts: dict[str, str], user: int) -> None:
        entry_point = self.spec.get("command") or images.entry_point(self.spec["image"])
        words = [*entry_point, *self.spec.get("args", ())] if entry_point else []
        self._command = [inputs.expand(word, environment) for word in words]
        plan = {
            "network": self._pod.network.descriptor,
            "root": str(self._pod.directory / "root"),
            "directory": self.spec.get("workingDir", str(self._pod.directory)),
            "mounts": mounts,
            "user": user,
            "environment": environment,
        }
        self._plan.write_text(json.dumps(plan))

    async def run(self, restart_policy: str) -> int:
        if not self._command:
            self.hold("ErrImagePull", "The sandbox has no program for this image. Give a command.")
            await asyncio.Future()
        backoff = 0.5
        while True:
            began = time.time()
            code = await self._run_once(began)
            ended = {"exitCode": code, "startedAt": stamp(began), "finishedAt": stamp(time.time())}
            ended["reason"] = "Error" if code else "Completed"
            again = restart_policy == "Always" or (restart_policy == "OnFailure" and code)
            if self._stopping or not again:
                self._enter({"terminated": ended})
                return code
            self._last_state = {"terminated": ended}
            backoff = 1 if time.time() - began > 10 else min(2 * backoff, _LONGEST_BACKOFF_SECONDS)
            self.hold("CrashLoopBackOff" if backoff > 1 else "ContainerCreating", "Restarting.")
            await asyncio.sleep(backoff)
            if self._stopping:
                self._enter({"terminated": ended})
                return code
            self._restarts += 1

    async def stop(self, deadline: float) -> None:
        self._stopping = True
        if (process := self._process) is None:
            return
        with contextlib.suppress(TimeoutError, ProcessLookupError):
            async with asyncio.timeout(deadline - time.monotonic()):
                if hook := self.spec.get("lifecycle", {}).get("preStop"):
                    await self._perform(hook)
                process.terminate()
                await process.wait()
        self.kill()

    def freeze(self, frozen: bool) -> None:
        if self._process:
            self._process.send_signal(signal.SIGSTOP if frozen else signal.SIGCONT)

    def kill(self) -> None:
        if self._process:
            _kill_group(self._process)

    async def _run_once(self, began: float) -> int:
        self._process = process = await self._spawn(self._command)
        self._enter({"running": {"startedAt": stamp(began)}})
        probing = asyncio.create_task(self._probe())
        try:
            return shell_status(await process.wait())
        finally:
            probing.cancel()
            self.kill()
            self._process = None
            self.started.clear()

    async def _spawn(self, command: Sequence[str]) -> asyncio.subprocess.Process:
        with self.log.open("ab") as log:
            return await asyncio.create_subprocess_exec(
                *(sys.executable, "-m", "shorttail.sandbox.node.launch", str(self._plan), *command),
                stdin=asyncio.subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                pass_fds=[self._pod.network.descriptor],
                start_new_session=True,
            )

    def _enter(self, state: Body) -> None:
        self._state = state
        self._set_ready(False)

    def _set_ready(self, ready: bool) -> None:
        self._ready = ready
        self._pod.changed()

    async def _probe(self) -> None:
        hook, startup = (
            self.spec.get("lifecycle", {}).get("postStart"),
            self.spec.get("startupProbe"),
        )
        if (hook and not await self._perform(hook)) or (
            startup and not await self._settle(startup)
        ):
            return self.kill()
        self.started.set()
        self._pod.changed()
        await asyncio.gather(self._follow_readiness(), self._follow_liveness())
        return None

    async def _follow_readiness(self) -> None:
        probe = self.spec.get("readinessProbe")
        self._set_ready(probe is None)
        while probe:
            self._set_ready(await self._settle(probe, until=not self._ready))
            probe = probe | {"initialDelaySeconds": probe["periodSeconds"]}

    async def _follow_liveness(self) -> None:
        if probe := self.spec.get("livenessProbe"):
            await self._settle(probe, until=False)
            if not self._stopping:
                self.kill()

    async def _settle(self, probe: Body, until: bool | None = None) -> bool:
        """Probes until a result reaches its threshold: the given result, or either."""
        await asyncio.sleep(probe.get("initialDelaySeconds", 0))
        last, streak = None, 0
        while True:
            passed = await _within(probe["timeoutSeconds"], self._perform(probe))
            last, streak = passed, streak + 1 if passed == last else 1
            threshold = probe["successThreshold" if passed else "failureThreshold"]
            if streak >= threshold and until in (None, passed):
                return passed
            await asyncio.sleep(probe["periodSeconds"])

    async def _perform(self, action: Body) -> bool:
        address = self._pod.network.address
        if "sleep" in action:
            await asyncio.sleep(action["sleep"]["seconds"])
            return True
        if "exec" in action:
            process = await self._spawn(action["exec"]["command"])
            try:
                return await process.wait() == 0
            finally:
                _kill_group(process)
        try:
            if get := action.get("httpGet"):
                url = f"{get['scheme'].lower()}://{address}:{self._port(get)}{get['path']}"
                headers = [
                    (header["name"], header["value"]) for header in get.get("httpHeaders", ())
                ]
                return (await self._pod.http.get(url, headers=headers)).status_code < 400
            port = self._port(action.get("tcpSocket") or action["grpc"])
            _, writer = await asyncio.open_connection(address, port)
            writer.close()
        except (OSError, httpx.HTTPError):
            return False
        return True

    def _port(self, target: Body) -> int:
        named = {port.get("name"): port["containerPort"] for port in self.spec.get("ports", ())}
        return int(named.get(target["port"]) or target["port"])


async def _within(seconds: float, check: Awaitable[bool]) -> bool:
    try:
        return await asyncio.wait_for(check, seconds)
    except TimeoutError:
        return False


def _kill_group(process: asyncio.subprocess.Process) -> None:
    with contextlib.suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
