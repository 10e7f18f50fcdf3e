"""The demo. Every step waits for what the cluster and the client show, and fails without it."""

import asyncio
import itertools
import json
import os
import time
from collections import Counter
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path

import yaml

from shorttail.api.conditions import SlaState
from shorttail.api.durations import seconds
from shorttail.api.names import NODE_REGION_LABEL
from shorttail.api.status import AIDeploymentStatus, PoolStatus
from shorttail.kube import kinds
from shorttail.kube.client import Client, connect
from shorttail.kube.kinds import Body
from shorttail.sandbox import SandboxError
from shorttail.sandbox.demo.screen import Screen
from shorttail.sandbox.demo.traffic import Traffic, burst
from shorttail.sandbox.engine.faults import PREFIX
from shorttail.sandbox.load import LoadGenerator, first_token_percentile

NAMESPACE = "demo"
TARGET_SECONDS = 0.75
WINDOW_REPLICAS = 3
_REAL_START_SECONDS = 120
"""The most that real vLLM is given to start, on a machine that is busy."""
_BURSTS = {"First come, first served": "burst-plain", "frontDoor.queue": "burst-queue"}
_EAST = ("node", "-l", f"{NODE_REGION_LABEL}=east")


def tell(traffic: Traffic, *, real_vllm: bool) -> None:
    async def connected() -> None:
        async with connect() as client:
            await Story(client, traffic, real_vllm).tell()

    asyncio.run(connected())


class Story:
    def __init__(self, client: Client, traffic: Traffic, real_vllm: bool) -> None:
        self._client, self._traffic, self._screen = client, traffic, Screen()
        self._real_vllm = real_vllm
        host = {"Host": "answers.example.com"}
        self._load = LoadGenerator(os.environ["GATEWAY_URL"], "answers", host)
        self._status = AIDeploymentStatus()
        self._version = ""
        self._phases: dict[str, float] = {}

    async def tell(self) -> None:
        self._screen.heading("Shorttail holds p95 time to first token under 750ms.")
        vllm = "real, with a timer for its GPU" if self._real_vllm else "simulated too"
        self._screen.console.print(
            "Kubernetes, Prometheus, Traefik and PostgreSQL are real. Nodes and GPUs are simulated."
            f"\nvLLM is {vllm}."
            f"\nTraffic: {self._traffic.description}. Rows are from kubectl get aid."
        )
        await self._start_beside_the_index()
        await self._warm_before_the_window()
        over = asyncio.Event()
        requests = itertools.takewhile(lambda _: not over.is_set(), self._traffic.requests)
        sending = asyncio.create_task(self._load.send(requests))
        try:
            await self._add_a_region()
            await self._slow_a_region()
            await self._mend_the_region()
        except BaseException:
            sending.cancel()
            raise
        over.set()
        await sending
        self._report()
        await self._meet_a_burst()

    async def _start_beside_the_index(self) -> None:
        self._screen.heading("1/6  Inference may run in east and west. The index is only in east.")
        await _kubectl("create", "namespace", NAMESPACE)
        await _kubectl("apply", "-f", "-", stdin=_database("east"))
        await _kubectl("apply", "-f", str(Path(__file__).with_name("cluster.yaml")))
        await self._until("east serves", lambda: self._status.reason == "Minimum", 60)
        pods = [pod async for pod in self._client.items(kinds.POD, NAMESPACE)]
        in_west = [pod for pod in pods if pod["spec"].get("nodeName", "").startswith("west")]
        self._check("west has no index, and got no inference", not in_west)

    async def _warm_before_the_window(self) -> None:
        cold = self._status.cold_start
        opens = round(time.time() + max(24, seconds(cold.lead_time) + 3 if cold else 0))
        start, end = (f"{datetime.fromtimestamp(at, UTC):%H:%M:%S}" for at in (opens, opens + 900))
        self._screen.heading(
            f"2/6  A window wants {WINDOW_REPLICAS} replicas ready by {start} UTC."
        )
        window = {"name": "office", "start": start, "end": end, "replicas": WINDOW_REPLICAS}
        patch = json.dumps({"spec": {"prewarm": {"windows": [window]}}})
        await _kubectl("patch", "aid", "answers", "--type=merge", f"--patch={patch}")
        await self._until("they are ready", lambda: self._pool("east").ready == WINDOW_REPLICAS, 60)
        self._check(f"warm {opens - time.time():.0f}s before the window opens", time.time() < opens)

    async def _add_a_region(self) -> None:
        self._screen.heading("3/6  Traffic starts. A copy of the index comes up in west.")
        self._phases["All is well"] = time.time()
        await _kubectl("apply", "-f", "-", stdin=_database("west"))
        await self._until("west has a standby pool", lambda: self._pool("west").ready > 0, 60)
        await self._until("the SLA is met, in east", self._at_home, 60)

    async def _slow_a_region(self) -> None:
        self._screen.heading("4/6  East slows down: every first token takes 1.5s longer.")
        await _kubectl("annotate", *_EAST, f"{PREFIX}delay=1500ms")
        self._phases["East is slow"] = time.time()
        await self._until("p95 breaches", lambda: self._state() is SlaState.BREACHED, 60)
        await self._until("traffic moves west", lambda: (self._pool("west").weight or 0) >= 90, 60)
        moved = self._phases["Traffic has moved"] = time.time() + 1
        await self._until("p95 recovers at the client", lambda: self._recovered(moved), 90)

    async def _mend_the_region(self) -> None:
        self._screen.heading("5/6  East recovers.")
        await _kubectl("annotate", *_EAST, f"{PREFIX}delay-")
        await _kubectl("apply", "-f", str(Path(__file__).with_name("burst.yaml")))
        self._phases["Traffic returns"] = time.time()
        await self._until("the SLA is met again", lambda: self._state() is SlaState.MET, 60)
        await self._until("all traffic is back in east", self._at_home, 150)

    async def _meet_a_burst(self) -> None:
        self._screen.heading("6/6  Two small models get half as much again as they can serve.")
        wait = ("wait", f"--timeout={60 + _REAL_START_SECONDS}s", "--for=condition=Ready")
        await _kubectl(*wait, "aid", *_BURSTS.values())
        through_door = "--for=jsonpath={.spec.rules[0].backendRefs[0].name}=burst-queue-door"
        await _kubectl(*wait[:2], through_door, "httproute", "burst-queue")
        loads = {
            name: LoadGenerator(os.environ["GATEWAY_URL"], "burst", {"Host": f"{aid}.example.com"})
            for name, aid in _BURSTS.items()
        }
        await asyncio.gather(*(load.send(burst()) for load in loads.values()))
        self._screen.measurements({name: x.results for name, x in loads.items()}, TARGET_SECONDS)
        plain, queued = (sum(r.is_late(TARGET_SECONDS) for r in x.results) for x in loads.values())
        self._check("with the queue, fewer requests are late", queued < plain)

    def _report(self) -> None:
        self._screen.heading("Time to first token, as the client measured it")
        edges = itertools.pairwise([*self._phases.values(), time.time()])
        phases = zip(self._phases, edges, strict=True)
        self._screen.measurements(
            {name: self._load.between(*at) for name, at in phases}, TARGET_SECONDS
        )
        errors = Counter(result.error for result in self._load.results if not result.complete)
        for error, count in errors.items():
            self._screen.say(f"{count} failed: {error}", "red")
        self._check("no request failed", not errors)

    def _pool(self, region: str) -> PoolStatus:
        absent = PoolStatus(name=region, replicas=0, ready=0, state=SlaState.IDLE)
        return next((pool for pool in self._status.pools if pool.region == region), absent)

    def _state(self) -> SlaState | None:
        return self._status.sla.state if self._status.sla else None

    def _at_home(self) -> bool:
        return self._state() is SlaState.MET and self._pool("east").weight == 100

    def _recovered(self, since: float) -> bool:
        judged = self._load.between(since, time.time() - TARGET_SECONDS)[-60:]
        return len(judged) >= 60 and first_token_percentile(judged, 95) <= TARGET_SECONDS

    async def _until(self, what: str, happened: Callable[[], bool], limit: float) -> None:
        deadline = time.monotonic() + limit + _REAL_START_SECONDS * self._real_vllm
        with self._screen.console.status(f"waiting until {what}"):
            await self._look()
            while not happened() and time.monotonic() < deadline:
                await asyncio.sleep(0.25)
                await self._look()
        self._check(what, happened())

    async def _look(self) -> None:
        resource = await self._client.get(kinds.AI_DEPLOYMENT, NAMESPACE, "answers")
        if "status" in resource and resource["metadata"]["resourceVersion"] != self._version:
            self._version = resource["metadata"]["resourceVersion"]
            self._status = AIDeploymentStatus.model_validate(resource["status"])
            self._screen.kubectl(await _kubectl("get", "aid"))

    def _check(self, what: str, happened: bool) -> None:
        if not happened:
            raise SandboxError(f"this did not happen: {what}. Status says: {self._status.summary}")
        self._screen.say(f"ok: {what}", "bold green")


def _database(region: str) -> str:
    name = f"docs-{region}"
    labels = {"app": name}
    container = {
        "name": "postgres",
        "image": "pgvector/pgvector:pg17",
        "env": [{"name": "POSTGRES_HOST_AUTH_METHOD", "value": "trust"}],
        "readinessProbe": {"tcpSocket": {"port": 5432}, "periodSeconds": 1},
    }
    pod: Body = {
        "kind": "Pod",
        "spec": {"nodeSelector": {NODE_REGION_LABEL: region}, "containers": [container]},
    }
    service = {"kind": "Service", "spec": {"selector": labels, "ports": [{"port": 5432}]}}
    common = {"apiVersion": "v1", "metadata": {"name": name, "labels": labels}}
    return yaml.safe_dump_all([common | pod, common | service])


async def _kubectl(*arguments: str, stdin: str = "") -> str:
    pipe = asyncio.subprocess.PIPE
    process = await asyncio.create_subprocess_exec(
        "kubectl", f"--namespace={NAMESPACE}", *arguments, stdin=pipe, stdout=pipe, stderr=pipe
    )
    output, complaint = await process.communicate(stdin.encode())
    if process.returncode:
        raise SandboxError(f"kubectl {arguments[0]} failed: {complaint.decode().strip()}")
    return output.decode()
