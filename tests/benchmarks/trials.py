"""How often a trial comes to the wrong end, at one request a second for each pod.

Prompts are heavy-tailed, so a few requests are late on any revision. Each trial pod is also slow
for its first 45 seconds, as with a cold cache.
"""

import argparse
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from statistics import median

from shorttail.sim.clients import Clients
from shorttail.sim.engines import Faults
from shorttail.sim.simulation import Simulation
from tests.support.world import NO_FORECAST, World

NEW = "vllm/vllm-openai:v0.34.0"
LIMIT_SECONDS, COLD_SECONDS = 600, 45


def run(late_percent, seed):
    """The phase ten minutes after the trial pod was ready, and when it was reached."""
    replicas = 1 + seed % 4
    model = {
        "args": ["--sim-prefill=0.15ms"],
        "capacity": {"requestsPerSecond": 2},
        "replicas": {"min": replicas, "max": replicas},
    }
    changes = {"prewarm": NO_FORECAST, "remediation": {"rollouts": "RollBack"}}
    world = World(sim=Simulation(cold_start_seconds=20, seed=seed), model=model, **changes)
    world.clients = world.sim.clients["chat"] = Clients(0, seed, prompt_spread=1 + seed % 3 / 4)
    world.clients.prompt_tokens = 1000
    world.warmed()
    world.demand = replicas + 1
    world.edit(model=model | {"image": NEW}, **changes)
    world.run_until(lambda: len(world.engines()) > replicas, 1)
    ready_at = world.engines()[-1].ready_at
    while world.status.rollout.phase == "Trying" and world.now - ready_at < LIMIT_SECONDS:
        cold = world.now - ready_at < COLD_SECONDS
        percent = max(late_percent, 30 * cold)
        world.sim.kubernetes.faults[NEW] = Faults(delay=1.5, delayed_percent=percent)
        world.step()
    return world.status.rollout.phase.value, world.now - ready_at


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", type=int, nargs="?", default=200)
    seeds = range(parser.parse_args().runs)
    with ProcessPoolExecutor() as workers:
        for kind, percent in (("Harmless", 0), ("A fifth late", 20)):
            results = list(workers.map(partial(run, percent), seeds))
            phases, seconds = zip(*results, strict=True)
            print(f"{kind}: {dict(Counter(phases))}, after a median of {median(seconds):.0f} s")


if __name__ == "__main__":
    main()
