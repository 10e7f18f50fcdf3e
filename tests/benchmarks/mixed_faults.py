"""Whether fleets come back to their right size after faults, and then stay still.

python -m tests.benchmarks.mixed_faults [RUNS] [--first SEED] [--trace]

Each run has two to five faults in half an hour, and learns its capacity. Where two of one kind
overlap, both end with the first. An hour after the last fault, the run is compared with its twin:
the same fleet on the same requests, with no fault.

It fails if a fleet is left larger than its twin by more than one replica and by more than 25%.
"""

import argparse
import random
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial

from shorttail.kube import kinds
from shorttail.sim.apiserver import Failure
from shorttail.sim.engines import Faults
from tests.support.specs import FALLBACK, GATEWAY, TWO_REGIONS
from tests.support.world import NO_FORECAST, World

RUNS_FOR_EACH_TWIN = 8
FAULT_MINUTES, QUIET_MINUTES, WATCHED_MINUTES = 30, 60, 15
LAYOUTS = {
    "one pool": {},
    "two regions": {"regions": [{"name": "east"}, {"name": "west"}], "routing": GATEWAY},
    "a standby": {"regions": TWO_REGIONS, "routing": GATEWAY},
    "a fallback": {"regions": TWO_REGIONS, "routing": GATEWAY, "fallback": FALLBACK},
}
ENGINE_FAULTS = {
    "delay": lambda chance: Faults(delay=chance.uniform(0.8, 3)),
    "some delay": lambda chance: Faults(delay=1.5, delayed_percent=chance.uniform(10, 50)),
    "slowdown": lambda chance: Faults(slowdown=chance.uniform(1.5, 6)),
    "stall": lambda chance: Faults(stall=True),
    "errors": lambda chance: Faults(error_percent=chance.uniform(10, 100)),
}
OTHER_FAULTS = ("lost region", "no GPUs", "no Prometheus", "failing writes", "restart")


@dataclass(frozen=True)
class Setup:
    seed: int
    layout: str
    rps: float
    first_rps: float
    """Traffic rises from this while the faults come."""
    batch: int
    forecast: bool
    history_minutes: int

    @classmethod
    def of(cls, seed):
        chance = random.Random(seed)
        rps = chance.choice([2.5, 6, 12, 20, 40]) * chance.uniform(0.8, 1.2)
        first_rps, batch = rps * chance.choice([0.1, 0.4, 1]), chance.choice([8, 16, 64])
        forecast, history = chance.random() < 0.8, chance.choice([60, 1500, 3000])
        return cls(seed, list(LAYOUTS)[seed % 4], rps, first_rps, batch, forecast, history)


@dataclass(frozen=True)
class Result:
    replicas: int
    writes: int
    """To Deployments and the route, in the last minutes."""
    late_share: float
    capacity: float
    faults: tuple


def schedule(seed):
    """Each fault's kind, first second and last. The last of them ends with the half hour."""
    chance, faults = random.Random(f"faults {seed}"), []
    for number in range(chance.randint(2, 5)):
        seconds = chance.choice([25, 60, 180, 300, 600])
        end = chance.uniform(seconds, 60 * FAULT_MINUTES) if number else 60 * FAULT_MINUTES
        kind = chance.choice([*ENGINE_FAULTS, *ENGINE_FAULTS, *OTHER_FAULTS])
        faults.append((kind, round(end - seconds), round(end)))
    return tuple(faults)


def begin(world, kind, chance):
    """Returns what ends the fault."""
    kubernetes = world.sim.kubernetes
    pod = chance.choice(kubernetes.pods)
    region = kubernetes.regions[pod.region]
    if kind in ENGINE_FAULTS:
        place = chance.choice([pod.name, pod.deployment, pod.region])
        kubernetes.faults[place] = ENGINE_FAULTS[kind](chance)
        return partial(kubernetes.faults.pop, place, None)
    if kind == "restart":
        return world.restart
    failure = chance.choice(list(Failure))
    owner, name, faulty, healthy = {
        "lost region": (region, "lost", True, False),
        "no GPUs": (region, "gpus", chance.randint(0, 2), 1000),
        "no Prometheus": (world.sim.prometheus, "down", True, False),
        "failing writes": (world.sim.api, "fails", lambda _: failure, lambda _: None),
    }[kind]
    setattr(owner, name, faulty)
    return partial(setattr, owner, name, healthy)


def run(setup, seed=None, trace=False):
    """With no seed, there is no fault."""
    model = {"args": [f"--max-num-seqs={setup.batch}"], "replicas": {"min": 1, "max": 100}}
    changes = LAYOUTS[setup.layout] | ({} if setup.forecast else {"prewarm": NO_FORECAST})
    world = World(demand=setup.first_rps, seed=setup.seed, model=model, **changes)
    world.warmed(setup.history_minutes)
    faults, chance = () if seed is None else schedule(seed), random.Random(seed)
    began, step, ends = world.now, world.sim.pass_seconds, {}
    while (second := world.now - began) <= 60 * FAULT_MINUTES:
        for fault in faults:
            if second - step < fault[1] <= second:
                ends[fault] = begin(world, fault[0], chance)
            if second - step < fault[2] <= second:
                ends[fault]()
        rise = min(1, second / (60 * FAULT_MINUTES))
        world.demand = setup.first_rps + rise * (setup.rps - setup.first_rps)
        world.step()
    world.run(QUIET_MINUTES - WATCHED_MINUTES)
    before = len(world.sim.api.writes)
    late_share = world.late_share(WATCHED_MINUTES)
    writes = [w for w in world.sim.api.writes[before:] if w.kind is not kinds.AI_DEPLOYMENT]
    for event in world.sim.api.events if trace else ():
        print(event["lastTimestamp"][11:19], event["reason"], event["message"])
    capacity = world.status.capacity.requests_per_second
    return Result(world.ordered(), len(writes), late_share, capacity, faults)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", type=int, nargs="?", default=200)
    parser.add_argument("--first", type=int, default=0, help="the seed of the first run")
    parser.add_argument("--trace", action="store_true", help="print the Events of each run")
    options, began = parser.parse_args(), time.monotonic()
    seeds = range(options.first, options.first + options.runs)
    setups = [Setup.of(seed // RUNS_FOR_EACH_TWIN) for seed in seeds]
    distinct = list(dict.fromkeys(setups))
    with ProcessPoolExecutor() as workers:
        twins = dict(zip(distinct, workers.map(run, distinct), strict=True))
        results = list(workers.map(partial(run, trace=options.trace), setups, seeds))
    larger = writing = late = 0
    for seed, setup, result in zip(seeds, setups, results, strict=True):
        twin = twins[setup]
        is_larger = result.replicas > max(twin.replicas + 1, 1.25 * twin.replicas)
        larger, writing = larger + is_larger, writing + bool(result.writes)
        late += result.late_share > 0.05
        if is_larger or result.writes or result.late_share > 0.05:
            print(f"Run {seed}: {setup}\n  {result}\n  twin: {twin}")
    print(f"Of {len(seeds)} runs, {larger} are too large beside their twin.")
    print(f"In the last {WATCHED_MINUTES} minutes, {late} had over 5% late, and {writing} wrote:")
    print("  writes in each:", sorted(result.writes for result in results if result.writes))
    print("  in the twins:", sorted(twin.writes for twin in twins.values() if twin.writes))
    print(f"It took {time.monotonic() - began:.0f} s.")
    raise SystemExit(bool(larger))


if __name__ == "__main__":
    main()
