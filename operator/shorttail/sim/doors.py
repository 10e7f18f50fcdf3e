"""The front doors' pods, and the DNS and Services through which they find the others."""

import math
import random
from collections import defaultdict

from shorttail.act.pods import ENDPOINT_REMOVAL_SECONDS
from shorttail.api.frontdoor import DoorConfig
from shorttail.dispatch.dispatcher import TICK_SECONDS, Dispatcher
from shorttail.dispatch.tickets import Declined
from shorttail.sim.clients import Call
from shorttail.sim.door import Door
from shorttail.sim.door_counters import DoorCounters, DoorScrape
from shorttail.sim.engines import Engine
from shorttail.sim.kubernetes import Kubernetes, Pod

_LOOK_SECONDS = 0.5


class Doors:
    def __init__(self, kubernetes: Kubernetes, seed: int) -> None:
        self.dns_seconds = 30.0
        """How long the cluster's DNS keeps an answer."""
        self.running: dict[Pod, Door] = {}
        self._kubernetes, self._chance = kubernetes, random.Random(seed)
        self._counters: dict[str, DoorCounters] = {}
        self._targets: set[float] = set()
        self._answers: dict[str, tuple[float, list[str]]] = {}
        self._now = self._ticked_at = self._looked_at = -math.inf

    def sync(self, now: float) -> None:
        for pod in self._kubernetes.pods:
            if pod.is_door and pod.running and pod not in self.running:
                config = DoorConfig.model_validate_json(pod.spec["containers"][0]["args"][0])
                self._targets.update(*config.edges.values())
                self.running[pod] = Door(config, self)
                self._look(now)
        for pod, door in list(self.running.items()):
            if not pod.running and pod.deleted_at is None:
                door.kill()
            if not (pod.running or door.visits):
                del self.running[pod]

    def receive(self, pod: Pod, port: int | None, call: Call) -> None:
        door = self.running[pod]
        pool = next(each for each in door.pools.values() if port in (None, each.port))
        call.tally.sent_to[pool.pool] += 1
        self._now = call.arrived_at
        door.receive(pool, call, call.arrived_at)

    def run(self, now: float) -> None:
        """The front doors hear what the engines have done since the last time."""
        self._now = now
        for door in self.running.values():
            door.catch_up(now)
        if now - self._looked_at >= _LOOK_SECONDS:
            self._look(now)
        if now - self._ticked_at >= 0.99 * TICK_SECONDS:
            self._ticked_at = now
            for door in self.running.values():
                door.tick(now)

    def scrape(self, now: float) -> dict[str, DoorScrape]:
        queues: defaultdict[str, list[Dispatcher]] = defaultdict(list)
        for door in self.running.values():
            for pool, dispatcher in door.dispatchers.items():
                queues[pool].append(dispatcher)
        return {pool: self.counters(pool).scrape(each, now) for pool, each in queues.items()}

    def counters(self, label: str) -> DoorCounters:
        if label not in self._counters:
            self._counters[label] = DoorCounters(self._targets)
        return self._counters[label]

    def engine_at(self, pool: str, address: str) -> Engine | Declined | None:
        if not address:
            ready = self._kubernetes.endpoints.get(pool)
            return self._chance.choice(ready).engine if ready else None
        pod = next((pod for pod in self._kubernetes.pods if pod.name == address), None)
        if not (pod and pod.engine):
            return None
        draining = self._now - (pod.deleted_at or math.inf) >= ENDPOINT_REMOVAL_SECONDS
        return Declined.DRAINING if draining else pod.engine

    def door_of(self, pool: str) -> Door | None:
        found = [door for pod, door in self.running.items() if pod.ready and pool in door.pools]
        return self._chance.choice(found) if found else None

    def _look(self, now: float) -> None:
        self._looked_at, alive = now, {pod.name for pod in self.running if pod.running}
        for own, door in self.running.items():
            siblings = alive.intersection(self._resolve(own.deployment, now))
            for pool, dispatcher in door.dispatchers.items():
                slots = dispatcher.slots
                slots.set_doors(siblings, own.name)
                slots.set_pods(self._resolve(pool, now) if door.pools[pool].pods else ())
                slots.service.reachable |= bool(self._kubernetes.endpoints.get(pool))
                for lost in (pod for pod in slots.pods.values() if not pod.reachable):
                    lost.reachable = self.engine_at(pool, lost.address) is not None

    def _resolve(self, deployment: str, now: float) -> list[str]:
        if deployment not in self._answers or now >= self._answers[deployment][0]:
            ready = [pod.name for pod in self._kubernetes.endpoints.get(deployment, ())]
            self._answers[deployment] = now + self.dns_seconds, ready
        return self._answers[deployment][1]
