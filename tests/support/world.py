"""A seeded fleet in virtual time, around the real account of requests, `decide` and status.

Its engines count as `tests/contract` shows vLLM to.
"""

import math
from collections import deque, namedtuple
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from itertools import islice
from statistics import fmean

import numpy as np

from shorttail.api import overrides
from shorttail.api.conditions import Problem, Reason
from shorttail.api.status import AIDeploymentStatus, RequestSource
from shorttail.decide import pins
from shorttail.decide.histogram import Histogram, Samples, Untimed
from shorttail.decide.inputs import Background, Group, Load, Peer, Pool, Role, Snapshot, Start
from shorttail.decide.loop import decide
from shorttail.decide.plan import Splits
from shorttail.decide.policy import resolve, resolve_fallback
from shorttail.decide.state import State, peer_target
from shorttail.explain import changes, status
from shorttail.explain.situation import Outcome, RouteVerdict, Situation
from shorttail.explain.stored import from_status
from shorttail.observe.metrics.counters import Counters, Responses
from shorttail.observe.metrics.load import PodLoad, Sight, of_pool
from tests.support.specs import spec

STEP = 10
MONDAY = datetime(2025, 6, 2, tzinfo=UTC).timestamp()
EDGES = (0.25, 0.75, 2.5, math.inf)
DOWN = Problem(Reason.PROMETHEUS_UNREACHABLE, "Prometheus is down.")
NO_GPUS = Problem(Reason.GPU_UNAVAILABLE, "No GPUs.")
LOST = Problem(Reason.NODE_LOST, "Its nodes are gone.")
BATCH = 16
Step = namedtuple("Step", "finished slow left refused failed running waiting")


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
    lost: bool = False
    failing_share: float = 0
    patience: float = 30
    """Seconds after which a client leaves the queue."""
    queue_limit: float = math.inf
    """For each replica. Requests beyond it are refused."""
    http_counters: bool = True
    slow_retrieval: bool = False
    callers: float = 0
    """The share of all requests that name this region."""


class World:
    def __init__(self, *, demand=0.0, cold_start=300, seed=0, noise=0.0, **changes):
        self.demand, self.cold_start, self.blind, self.tokens = demand, cold_start, False, 200
        self.now, self.chance, self.noise = MONDAY, np.random.default_rng(seed), noise
        self.regions, self.memory, self.status = {}, State(), AIDeploymentStatus()
        self.writes, self.notices, self.status_writes, self.written_at = [], [], 0, self.now
        self.sent = self.slow = self.most_replicas = 0
        self.splits, self.annotations = Splits({}), {}
        self.peers, self.spilled_in, self.offers = {}, {}, deque([None] * 3, maxlen=3)
        self.edit(**changes)

    def edit(self, **changes):
        self.spec = spec(**changes)
        self.policy = resolve(self.spec, scrape_seconds=15)
        for region in self.regions.values():
            region.in_spec = False
        for tier, prefix in ((self.spec, ""), (self.spec.for_fallback(), "small-")):
            for wanted in (tier.local_regions or [None]) if tier else ():
                place = wanted.name if wanted else "only"
                settings = {"region": place, "fallback": bool(prefix)}
                if wanted:
                    settings |= {"priority": wanted.priority, "min_replicas": wanted.min_replicas}
                    settings["max_replicas"] = wanted.max_replicas or 1000
                region = self.regions.setdefault(prefix + place, Region(prefix + place, settings))
                region.in_spec, region.settings = True, settings

    def __getitem__(self, name):
        return self.regions[name]

    def restart(self):
        stored = AIDeploymentStatus.model_validate(self.status.to_json())
        self.memory = from_status(stored, self.now)

    def ready(self, name=None):
        regions = [r for r in self.regions.values() if name in (None, r.name) and not r.lost]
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
        pools = [self._observe(region) for region in self.regions.values()]
        whole = DOWN if self.blind else Samples.joined(p.evidence[0] for p in pools)
        primary, small = (tuple(p for p in pools if p.fallback == is_small) for is_small in (0, 1))
        peers = tuple(self._peer(region) for region in self.spec.regions or () if region.peer)
        groups = [Group(self.policy, primary)]
        if small:
            groups.append(
                Group(resolve_fallback(self.spec.for_fallback(), self.policy), small, Role.FALLBACK)
            )
        snapshot = Snapshot(tuple(groups), (whole,), peers)
        names = pins.scalable(snapshot), pins.routable(snapshot)
        given = overrides.read(self.annotations, *names, self.now)
        snapshot = pins.apply(given, snapshot)
        policy = snapshot.primary.policy
        self.plan = decide(snapshot, self.memory, self.now)
        self.memory = self.plan.state
        self.offers.append(self.plan.primary.pools[0].offer_rps)
        outcome = self._act() if policy.acting else Outcome()
        self.most_replicas = max(self.most_replicas, self.ordered())

        background = Background(
            vantages=(None,),
            past=(Samples(),),
            stages=(Samples(),),
            source=RequestSource.ENGINE_HTTP,
        )
        situation = Situation(
            self.spec,
            self.plan,
            background,
            self.now,
            1,
            outcome,
            overrides=given,
            route=RouteVerdict(True),
        )
        new, notices = status.describe(situation, self.status)
        if changes.worth_writing(self.status, new, self.now - self.written_at, changes.states):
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
        spilled = sum(self.spilled_in.values()) * self.splits.local.get(region.name, 0) / 100
        arrived = self.chance.poisson((self.demand * share + spilled) * STEP)
        ready = self.ready(region.name)
        rate = 0 if region.stalled else ready * region.capacity * 200 / self.tokens
        failed = round(arrived * region.failing_share)
        offered = region.queue + arrived - failed
        finished = min(offered, round(rate * STEP))
        excess = offered - finished
        refused = max(0, excess - region.queue_limit * max(1, ready))
        region.queue = min(excess - refused, region.patience * max(rate, 1)) if ready else 0
        left = excess - refused - region.queue
        crowded = self.demand * share > region.slow_above * ready
        slow = (
            finished
            if excess - refused > rate or crowded
            else self.chance.binomial(finished, region.slow_share)
        )
        busy = min(1, finished / STEP / rate) if rate else 0
        gauges = BATCH * ready * (1 if excess else busy), region.queue
        if region.stalled and region.steps:
            gauges = region.steps[-1][-2:]  # Only the engine's core updates them.
        counted = Step(finished, slow, left, refused, failed, *gauges)
        region.steps.append(counted if ready else Step(*[0] * 7))
        self.sent += arrived
        self.slow += slow + left + refused

    def _peer(self, region):
        """Its figure takes a scrape and a pass to arrive."""
        other, cap = self.peers[region.name], region.peer.max_traffic_percent / 100
        other.spilled_in[id(self)] = self.demand * self.share(peer_target(region.name))
        refuses = other.offers[0] == -math.inf
        spare, problem = (None, DOWN) if refuses else (other.offers[0], None)
        return Peer(region.name, region.priority, cap, 0, spare, problem)

    def _observe(self, region):
        ready, span = self.ready(region.name), self.policy.load_window_seconds
        load = self._load(region, ready)
        window = _last(region, self.policy.window_seconds)
        account = _counters(region, window, 1).account()
        count, slow = sum(window.finished), sum(window.slow)
        # Clients here wait far beyond any target, as the HTTP durations would show.
        untimed = Untimed(account.failed, account.refused, account.abandoned)
        seen = Samples((Histogram(EDGES, (count - slow, count - slow, count, count)),), untimed)
        pods = tuple(f"pod-{number}" for number in range(ready))
        resting = not any(_last(region, span).finished)
        in_vain = load.running or load.standing_queue or load.leaving * span >= 3
        stuck = len(region.ready_at[region.gpus :])
        started = (at for at in region.ready_at[: region.gpus] if at <= self.now)
        loading = (at - self.cold_start for at in region.ready_at[: region.gpus] if at > self.now)
        return Pool(
            region.name,
            **region.settings,
            in_spec=region.in_spec,
            has_index=region.has_index,
            replicas=len(region.ready_at),
            ready=ready,
            scheduled=len(region.ready_at) - stuck,
            unschedulable=stuck,
            loading_since=min(loading, default=None),
            obstacle=NO_GPUS if stuck else LOST if region.lost else None,
            account=None if self.blind else account,
            starts=tuple(Start(at, self.cold_start) for at in started),
            blind=DOWN if self.blind else None,
            load=Load() if self.blind else load,
            evidence=(DOWN if self.blind else seen,),
            retrieval=Samples(
                (Histogram((0.1, math.inf), (count * (not region.slow_retrieval), count)),)
            ),
            stalled=pods if region.stalled and resting and in_vain and not self.blind else (),
            resting=pods if resting or self.blind else (),
        )

    def _load(self, region, ready):
        # Noise is an error of measurement, so it touches what is counted and not what happened.
        blur = self.chance.lognormal(0, self.noise) if self.noise else 1
        if not ready:
            return Load()
        span = self.policy.load_window_seconds
        steps, lately = _last(region, span), _last(region, 2 * STEP)

        def growth(seconds):
            waiting = _last(region, seconds + STEP).waiting
            return (waiting[-1] - waiting[0]) / seconds

        each = PodLoad(
            counters=_counters(region, steps, 1 / span / ready),
            latest=_counters(region, lately, 1 / (2 * STEP)).account().ended / ready
            + growth(2 * STEP) / ready,
            waiting_growth=growth(span) / ready,
            output_tokens=self.tokens * sum(steps.finished) / span / ready,
            running=fmean(steps.running) / ready,
            most_running=BATCH,
            waiting=steps.waiting[-1] / ready,
            least_waiting=min(steps.waiting) / ready,
            mean_waiting=fmean(steps.waiting) / ready,
            most_waiting=max(steps.waiting) / ready,
        )
        load = of_pool([each] * ready, None, Sight(leavers=False))
        return replace(load, arriving=load.arriving * blur, latest=load.latest * blur)

    def _act(self):
        scaled = set()
        for plan in self.plan.all_pools:
            region = self[plan.pool.name]
            if plan.replicas != len(region.ready_at):
                more = [self.now + self.cold_start] * plan.replicas
                region.ready_at = (region.ready_at + more)[: plan.replicas]
                self.writes.append((region.name, plan.replicas))
                scaled.add(region.name)
            # A pod that waits for a GPU has its whole cold start still to come.
            waiting = len(region.ready_at[region.gpus :])
            region.ready_at[region.gpus :] = [self.now + self.cold_start] * waiting
        weights = {p.pool.name: p.weight for p in self.plan.all_pools if p.weight is not None}
        rerouted = any(self[name].weight != weight for name, weight in weights.items())
        if rerouted:
            self.writes.append(weights)
            for name, weight in weights.items():
                self[name].weight = weight
        self.splits = self.plan.splits or self.splits
        return Outcome(frozenset(scaled), rerouted)


def _last(region, seconds):
    steps = list(islice(reversed(region.steps), round(seconds / STEP)))[::-1]
    return Step(*zip(*steps, strict=True))


def _counters(region, steps, scale):
    finished, _, left, refused, failed, *_ = (sum(column) * scale for column in steps)
    responses = Responses(ok=finished + left, turned_away=refused + failed)
    return Counters(
        finished=finished,
        first_tokens=finished,
        refused=refused,
        responses=responses if region.http_counters else None,
    )
