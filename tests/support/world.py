"""One resource in the simulator, with short names for what scenario tests look at.

With the default engine and clients, one replica finishes about 5.3 requests a second when it is
full, and keeps a p95 first token under 750 ms up to about 4.
"""

import numpy as np

from shorttail.api.names import LOCAL_ONLY_HEADER
from shorttail.kube import kinds
from shorttail.sim.clients import Clients, Tally
from shorttail.sim.engines import Faults
from shorttail.sim.kubernetes import NAMESPACE
from shorttail.sim.simulation import Simulation
from tests.support.specs import raw_spec

TARGET_SECONDS = 0.75
KNOWN = {"capacity": {"requestsPerSecond": 4}}
NO_FORECAST = {"forecast": {"mode": "Disabled"}}
SLOW = {"delay": 1.5}
WARM_MINUTES = 3


class World:
    """Pools are named by their region, as "east" or "fallback-east", or "only" if there is one."""

    def __init__(self, *, demand=0.0, seed=0, sim=None, name="chat", cold_start=300, **changes):
        self.sim = sim or Simulation(coarse=True, cold_start_seconds=cold_start, seed=seed)
        self.name, self.seed, self.writes, self.most_replicas = name, seed, [], 0
        self.clients = self.sim.clients[name] = Clients(demand, seed)
        self.clients.patience_seconds = 30
        self._annotations, self._read, self._replicas, self._weights = {}, (None, None), {}, {}
        self.edit(**changes)
        if "retrieval" in changes:
            self.put_index_in("east", "west")

    def warmed(self, history_minutes=60):
        """As if it had served its demand for a while: the forecast and the replicas are there."""
        demand, self.demand = self.demand, 0
        counts = np.random.default_rng(self.seed).poisson(60 * demand, history_minutes)
        self.sim.forecasts.give_history(self.name, counts / 60, self.now)
        self.sim.kubernetes.warm = True
        self.step()
        self.demand = demand
        self.run(WARM_MINUTES)
        self.sim.kubernetes.warm = False
        self.writes.clear()
        self.sim.api.events.clear()
        self.most_replicas = self.ordered()
        return self

    # What a test can change

    @property
    def demand(self):
        return self.clients.rps

    @demand.setter
    def demand(self, rps):
        self.clients.rps = rps

    def edit(self, **changes):
        self.spec = raw_spec(**changes)
        self.annotate({})

    def annotate(self, annotations):
        self._annotations |= annotations
        self.sim.apply(self.name, self.spec, self._annotations)

    def fault(self, pool, **faults):
        """With no faults, the pool is healthy again."""
        self.sim.kubernetes.faults[self._deployment(pool)] = Faults(**faults)

    def spoil(self, number, **faults):
        """One of the ready engine pods, counted from the oldest."""
        pod = self.engines()[number]
        self.sim.kubernetes.faults[pod.name] = Faults(**faults)
        return pod

    def put_deployment(self, name, image):
        """A team's own, with its Service. It keeps the replicas that it has."""
        pod = {"spec": {"containers": [{"name": "main", "image": image}]}}
        self.sim.put(kinds.DEPLOYMENT, name, spec={"replicas": self.ordered(), "template": pod})
        self.sim.put(kinds.SERVICE, name, spec={"ports": [{"port": 8000}]})

    def region(self, name):
        return self.sim.kubernetes.regions["" if name == "only" else name]

    def put_index_in(self, *regions):
        spec = {"engine": "pgvector", "primary": {"service": "db"}}
        address = {"port": 5432, "leadsTo": "db", "host": "docs"}
        reads = [address | {"region": region} for region in ("east", "west")]
        status = {"regions": list(regions), "readAddresses": reads}
        self.sim.put(kinds.VECTOR_INDEX, "docs", spec=spec, status=status)

    def restart(self):
        self.sim.restart_operator()

    # Time

    @property
    def now(self):
        return self.sim.now

    def step(self):
        self.sim.run(self.sim.pass_seconds)
        self.note_writes()

    def run(self, minutes):
        """Returns the changes: (pool, replicas) for a Deployment, and the weights for the route."""
        before, end = len(self.writes), self.now + 60 * minutes
        while self.now < end:
            self.step()
        return self.writes[before:]

    def run_until(self, happened, minutes):
        """Returns how many seconds it took."""
        began = self.now
        while not happened():
            assert self.now - began < minutes * 60, (self.writes[-10:], self.status.summary)
            self.step()
        return self.now - began

    def late_share(self, minutes):
        """Runs on, and counts at the clients."""
        self.clients.tally = Tally()
        self.run(minutes)
        return self.clients.tally.late_share(TARGET_SECONDS)

    def note_writes(self):
        for (kind, _, name), body in self.sim.api.objects.items():
            if kind is kinds.DEPLOYMENT and name.startswith(self.name):
                pool, replicas = self._pool(name), body["spec"]["replicas"]
                if self._replicas.get(pool, 0) != replicas:
                    self.writes.append((pool, replicas))
                    self._replicas[pool] = replicas
        weights = {pool: weight for pool, weight in self.weights().items() if weight}
        if weights != self._weights:
            self.writes.append(weights)
            self._weights = weights
        self.most_replicas = max(self.most_replicas, self.ordered())

    # What a test can see

    @property
    def status(self):
        body = self.sim.api.objects[kinds.AI_DEPLOYMENT, NAMESPACE, self.name]
        if self._read[0] is not body:
            self._read = body, self.sim.status(self.name)
        return self._read[1]

    @property
    def status_writes(self):
        return sum((w.name, w.part) == (self.name, "status") for w in self.sim.api.writes)

    @property
    def events(self):
        return [event["reason"] for event in self.sim.api.events]

    @property
    def evictions(self):
        """The pods whose eviction was asked for."""
        return [write.name for write in self.sim.api.writes if write.part == "eviction"]

    def engines(self):
        return [pod for pod in self.sim.kubernetes.pods if pod.ready and not pod.is_door]

    def pool(self, pool):
        return next(each for each in self.status.pools if each.name == self._deployment(pool))

    def condition(self, kind):
        return next(condition for condition in self.status.conditions if condition.type == kind)

    def ordered(self, pool=None):
        return self._replicas.get(pool, 0) if pool else sum(self._replicas.values())

    def ready(self, pool=None):
        pools = [pool] if pool else self._replicas
        return sum(len(self.sim.kubernetes.endpoints.get(self._deployment(p), ())) for p in pools)

    def waiting(self):
        engines = (pod.engine for pod in self.sim.kubernetes.pods if pod.engine)
        return sum(engine.scrape(self.now).waiting for engine in engines)

    def weights(self, region=None):
        """Of the route's default rule, or of the one for a region's callers."""
        route = self.sim.api.objects.get((kinds.HTTP_ROUTE, NAMESPACE, self.name))
        for rule in route["spec"]["rules"] if route else ():
            header = rule["matches"][0].get("headers", [{}])[0]
            if header.get("value") == region and header.get("name") != LOCAL_ONLY_HEADER:
                return {self._pool(ref["name"]): ref["weight"] for ref in rule["backendRefs"]}
        return {}

    def weight(self, pool):
        return self.weights().get(pool, 0)

    def _deployment(self, pool):
        return self.name if pool == "only" else f"{self.name}-{pool}"

    def _pool(self, deployment):
        return "only" if deployment == self.name else deployment.removeprefix(f"{self.name}-")
