"""Kubernetes' HPA in the simulator, on requests in flight, as `adapter.autoscaler` sets it up."""

import math
from collections import deque
from statistics import fmean

from shorttail.kube import kinds
from shorttail.sim.kubernetes import NAMESPACE

TOLERANCE = 0.1
AVERAGED_SECONDS = 5


class Hpa:
    def __init__(self, sim, deployment, in_flight, least, most, down_seconds):
        self._sim, self._name, self._target = sim, deployment, in_flight
        self._least, self._most = least, most
        self._samples = deque(maxlen=math.ceil(AVERAGED_SECONDS / sim.pass_seconds))
        self._wanted = deque(maxlen=math.ceil(down_seconds / sim.pass_seconds))

    def sync(self):
        """Once in each pass."""
        sim = self._sim
        body = sim.api.objects[kinds.DEPLOYMENT, NAMESPACE, self._name]
        scrapes = {pod: pod.engine.scrape(sim.now) for pod in sim.kubernetes.endpoints[self._name]}
        # With a front door, the HPA is shown the requests that wait there too.
        queues = (door.dispatchers.get(self._name) for door in sim.doors.running.values())
        at_door = sum(queue.waiting for queue in queues if queue) / max(1, len(scrapes))
        self._samples.append({pod: s.running + s.waiting + at_door for pod, s in scrapes.items()})
        usage = [fmean(s[pod] for s in self._samples if pod in s) for pod in scrapes]
        replicas = body["spec"]["replicas"]
        self._wanted.append(self._proposal(usage, replicas))
        # It rises at once, by four pods or double, and falls to the most that it lately wanted.
        rise = min(self._wanted[-1], max(replicas + 4, 2 * replicas))
        wanted = rise if rise > replicas else min(replicas, max(self._wanted))
        spec = body["spec"] | {"replicas": max(self._least, min(self._most, wanted))}
        sim.api.store(kinds.DEPLOYMENT, body | {"spec": spec})

    def _proposal(self, usage, replicas):
        if not usage:
            return replicas
        rising = fmean(usage) > self._target
        # A pod with no metric counts as idle on the way up, and as on target on the way down.
        usage = usage + [0 if rising else self._target] * (replicas - len(usage))
        ratio = fmean(usage) / self._target
        if abs(ratio - 1) <= TOLERANCE or (ratio > 1) != rising:
            return replicas
        return math.ceil(ratio * len(usage))
