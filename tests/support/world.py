"""A seeded fleet in virtual time, around the real `decide` and the real status."""

import math
from collections import deque
from dataclasses import dataclass, field
from datetime import UTC, datetime

import numpy as np

from shorttail.api.conditions import Problem, Reason
from shorttail.api.status import AIDeploymentStatus
from shorttail.decide.callers import Splits
from shorttail.decide.histogram import Histogram, Samples
from shorttail.decide.loop import decide
from shorttail.decide.memory import Memory
from shorttail.decide.policy import resolve
from shorttail.decide.snapshot import Background, Load, Pool, Snapshot, Start
from shorttail.explain import status
from shorttail.explain.recall import recall
from shorttail.explain.situation import Outcome, RouteVerdict, Situation
from tests.support.specs import spec

STEP = 10
MONDAY = datetime(2025, 6, 2, tzinfo=UTC).timestamp()
EDGES = (0.25, 0.75, 2.5, math.inf)
DOWN = Problem(Reason.PROMETHEUS_UNREACHABLE, "Prometheus is down.")
PATIENCE_SECONDS = 30


@dataclass
class Region:
    name: str
    settings: dict
    ready_at: list = field(default_factory=list)
    weight: int = 0
    queue: float = 0
    steps: deque = field(default_factory=lambda: deque(maxlen=400))
    # What a test may change:
    slow_share: float = 0.01
    capacity: float = 5
    slow_above: float = math.inf
    gpus: int = 1000
    has_index: bool = True
    in_spec: bool = True
    stalled: bool = False
    slow_retrieval: bool = False
    callers: float = 0
    """The share of all requests that name this region."""


class World:
    def __init__(self, *, demand=0.0, cold_start=300, seed=0, **changes):
        self.demand, self.cold_start, self.blind, self.tokens = demand, cold_start, False, 200
        self.now, self.chance = MONDAY, np.random.default_rng(seed)
        self.regions, self.memory, self.status = {}, Memory(), AIDeploymentStatus()
        self.writes, self.notices, self.status_writes, self.written_at = [], [], 0, self.now
        self.sent = self.slow = self.most_replicas = 0
        self.splits = Splits({})
        self.edit(**changes)

    def edit(self, **changes):
        self.spec = spec(**changes)
        self.policy = resolve(self.spec, scrape_seconds=15)
        for region in self.regions.values():
            region.in_spec = False
        for wanted in self.spec.regions or [None]:
            name = wanted.name if wanted else "only"
            settings = {}
            if wanted:
                settings = {"priority": wanted.priority, "min_replicas": wanted.min_replicas}
                settings["max_replicas"] = wanted.max_replicas or 1000
            region = self.regions.setdefault(name, Region(name, settings))
            region.in_spec, region.settings = True, settings

    def __getitem__(self, name):
        return self.regions[name]

    def restart(self):
        stored = AIDeploymentStatus.model_validate(self.status.to_json())
        self.memory = recall(stored, self.now)

    def ready(self, name=None):
        regions = [self[name]] if name else self.regions.values()
        return sum(at <= self.now for region in regions for at in region.ready_at[: region.gpus])

    def ordered(self, name=None):
        return sum(len(r.ready_at) for r in self.regions.values() if name in (None, r.name))

    def condition(self, kind):
        return next(condition for condition in self.status.conditions if condition.type == kind)

    def run(self, minutes):
        """Returns the writes that were made."""
        before = len(self.writes)
        for _ in range(round(minutes * 60 / STEP)):
            self.step()
        return self.writes[before:]

    def run_until(self, happened, minutes):
        """Returns how many seconds it took."""
        began = self.now
        while not happened():
            assert self.now - began < minutes * 60, self.writes[-10:]
            self.step()
        return self.now - began

    def step(self):
        self.now += STEP
        for region in self.regions.values():
            self._serve(region)
        pools = tuple(self._observe(region) for region in self.regions.values())
        whole = DOWN if self.blind else Samples.of(h for p in pools for h in p.evidence[0].layouts)
        self.plan = decide(self.policy, Snapshot(pools, (whole,)), self.memory, self.now)
        self.memory = self.plan.memory
        outcome = self._act() if self.spec.mode == "Enforce" else Outcome()
        self.most_replicas = max(self.most_replicas, self.ordered())

        background = Background(vantages=(None,), past=(Samples(),), stages=(Samples(),))
        situation = Situation(
            self.spec,
            self.policy,
            self.plan,
            background,
            self.now,
            1,
            outcome,
            route=RouteVerdict(True),
        )
        new, notices = status.describe(situation, self.status)
        if status.worth_writing(self.status, new, self.now - self.written_at, status.states):
            self.status, self.written_at = new, self.now
            self.status_writes += 1
            self.notices += notices

    def share(self, name):
        """Of all requests, by the rules of the route."""
        if not self.policy.routed:
            return 1 / len(self.regions)
        callers = {region.name: region.callers for region in self.regions.values()}
        callers[None] = 1 - sum(callers.values())
        rules = self.splits.by_region
        return sum(
            share * rules.get(region, self.splits.default).get(name, 0) / 100
            for region, share in callers.items()
        )

    def _serve(self, region):
        share = self.share(region.name)
        arrived = self.chance.poisson(self.demand * share * STEP)
        rate = (
            0 if region.stalled else self.ready(region.name) * region.capacity * 200 / self.tokens
        )
        finished = min(region.queue + arrived, round(rate * STEP))
        left = region.queue + arrived - finished
        region.queue = min(left, PATIENCE_SECONDS * max(rate, 1)) if self.ready(region.name) else 0
        crowded = self.demand * share > region.slow_above * self.ready(region.name)
        slow = (
            finished
            if left > rate or crowded
            else self.chance.binomial(finished, region.slow_share)
        )
        region.steps.append((arrived, finished, slow, region.queue))
        self.sent += arrived
        self.slow += slow + left - region.queue

    def _observe(self, region):
        def last(seconds):
            return np.array(list(region.steps)[-round(seconds / STEP) :])

        span, ready = self.policy.load_window_seconds, self.ready(region.name)
        arrived, finished, _, queue = last(span).T
        _, count, slow, _ = last(self.policy.window_seconds).sum(0).tolist()
        full = queue.min() > 0
        load = Load(
            arriving=float(arrived.sum()) / span if ready else 0,
            finishing=float(finished.sum()) / span,
            running=16.0 * ready if full else float(finished.sum()) / span * 16 / region.capacity,
            waiting=float(queue[-1]),
            standing_queue=bool(full),
            output_tokens=self.tokens,
        )
        seen = Samples((Histogram(EDGES, (count - slow, count - slow, count, count)),))
        stuck = len(region.ready_at) > region.gpus
        started = (at for at in region.ready_at[: region.gpus] if at <= self.now)
        return Pool(
            region.name,
            region.name,
            **region.settings,
            in_spec=region.in_spec,
            has_index=region.has_index,
            replicas=len(region.ready_at),
            ready=ready,
            obstacle=Problem(Reason.GPU_UNAVAILABLE, "No GPUs.") if stuck else None,
            starts=tuple(Start(at, self.cold_start) for at in started),
            blind=DOWN if self.blind else None,
            load=Load() if self.blind else load,
            evidence=(DOWN if self.blind else seen,),
            retrieval=Samples(
                (Histogram((0.1, math.inf), (count * (not region.slow_retrieval), count)),)
            ),
            stalled=("pod",) * ready if region.stalled and full and not self.blind else (),
        )

    def _act(self):
        scaled = set()
        for plan in self.plan.pools:
            region = self[plan.pool.name]
            if plan.replicas != len(region.ready_at):
                more = [self.now + self.cold_start] * plan.replicas
                region.ready_at = (region.ready_at + more)[: plan.replicas]
                self.writes.append((region.name, plan.replicas))
                scaled.add(region.name)
            # A pod that waits for a GPU has its whole cold start still to come.
            waiting = len(region.ready_at[region.gpus :])
            region.ready_at[region.gpus :] = [self.now + self.cold_start] * waiting
        weights = {p.pool.name: p.weight for p in self.plan.pools if p.weight is not None}
        rerouted = any(self[name].weight != weight for name, weight in weights.items())
        if rerouted:
            self.writes.append(weights)
            for name, weight in weights.items():
                self[name].weight = weight
        self.splits = self.plan.splits or self.splits
        return Outcome(frozenset(scaled), rerouted)
