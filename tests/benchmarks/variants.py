"""Two simulated variants: what is learned of each, and how soon one stands in for the other.

A variant's true capacity is the highest rate at which one replica has at most 5% of requests late.
"""

import math
from concurrent.futures import ProcessPoolExecutor

from shorttail.sim.simulation import Simulation
from tests.support.specs import GATEWAY
from tests.support.world import NO_FORECAST, World

ARGUMENTS = {"fast": [], "small": ["--sim-step=33ms", "--sim-prefill=0.05ms"]}
SEEDS = range(4)


def true_capacity(variant):
    low, high = 0.5, 6
    while high - low > 0.02 * high:
        rps = (low + high) / 2
        model = {"args": ARGUMENTS[variant], "replicas": {"min": 1, "max": 1}}
        world = World(demand=rps, sim=Simulation(), model=model, prewarm=NO_FORECAST).warmed()
        low, high = (rps, high) if world.late_share(90) <= 0.05 else (low, rps)
    return low


def run(small_rps, seed):
    fast, small = ({"name": n, "nodeSelector": {"gpu": n}, "args": a} for n, a in ARGUMENTS.items())
    variants = [fast | {"maxReplicas": 2}, small | {"priority": 1}]
    model = {"variants": variants, "replicas": {"min": 1, "max": 30}}
    world = World(demand=2, seed=seed, sim=Simulation(seed=seed), model=model, routing=GATEWAY)
    world.warmed()
    for world.demand in (6, 10, 14):
        world.run(40)
    learned = [variant.capacity.requests_per_second for variant in world.status.variants]
    world.region("fast").lost, enough = True, math.ceil(world.demand / small_rps)
    seconds = world.run_until(lambda: world.ready("small") >= enough, 30)
    return learned, seconds, enough, world.ordered("small")


def main():
    with ProcessPoolExecutor() as workers:
        true = list(workers.map(true_capacity, ARGUMENTS))
        print(f"True capacities: {true[0]:.2f} and {true[1]:.2f} requests a second")
        for learned, seconds, enough, ordered in workers.map(run, [true[1]] * len(SEEDS), SEEDS):
            errors = ", ".join(
                f"{each / t - 1:+.0%}" for each, t in zip(learned, true, strict=True)
            )
            print(
                f"Learned {learned} ({errors}). Ready after {seconds:.0f} s: {enough} of {ordered}"
            )


if __name__ == "__main__":
    main()
