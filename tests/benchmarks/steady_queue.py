"""The queue beside round robin, at the steady load at which round robin has 5% of requests late.

python -m tests.benchmarks.steady_queue TRACE.csv

Four replicas in the simulator serve the trace's request sizes, at Poisson times.
"""

import csv
import random
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

from shorttail.sandbox.load import Request
from shorttail.sim.clients import Loss, RecordedClients
from shorttail.sim.simulation import Simulation
from tests.benchmarks.learned_capacity import TARGET_SECONDS
from tests.support import race
from tests.support.specs import GATEWAY, raw_spec

REPLICAS, SECONDS, SEEDS, LATE_SHARE = 4, 1200, range(4), 0.05


def run(sizes, rps, queue, seed):
    sim, chance, requests, at = Simulation(cold_start_seconds=10), random.Random(seed), [], 0
    while (at := at + chance.expovariate(1) / rps) < SECONDS:
        requests.append(Request(at, *chance.choice(sizes)))
    model = {"args": race.arguments(race.PRIMARY), "replicas": {"min": REPLICAS, "max": REPLICAS}}
    door = {"frontDoor": {"queue": {}}} if queue else {}
    sim.apply("chat", raw_spec(model=model, routing=GATEWAY, **door))
    sim.run(60)
    sim.clients["chat"] = clients = RecordedClients(requests, sim.now)
    sim.run(SECONDS + 40)
    return clients.tally


def over_seeds(workers, sizes, rps, queue):
    whole, *others = workers.map(partial(run, sizes, rps, queue), SEEDS)
    for tally in others:
        whole.first_token_seconds += tally.first_token_seconds
        whole.lost += tally.lost
        whole.sent_to += tally.sent_to
    return whole


def main():
    with Path(sys.argv[1]).open(newline="") as trace:
        sizes = [(int(r["input_tokens"]), int(r["output_tokens"])) for r in csv.DictReader(trace)]
    with ProcessPoolExecutor() as workers:
        low, high = 8, 16
        for _ in range(6):
            rps = (low + high) / 2
            plain = over_seeds(workers, sizes, rps, queue=False)
            low, high = (low, rps) if plain.late_share(TARGET_SECONDS) > LATE_SHARE else (rps, high)
        queued = over_seeds(workers, sizes, rps, queue=True)
    print(f"{rps / REPLICAS:.2f} requests a second for each replica, {plain.sent} in all")
    for name, tally in (("Round robin", plain), ("The queue", queued)):
        p99, longest = map(tally.first_token_percentile, (99, 100))
        print(
            f"{name}: {tally.late_share(TARGET_SECONDS):.2%} late, p99 {p99:.2f} s,"
            f" longest {longest:.2f} s, {tally.lost[Loss.REFUSED]} refused"
        )


if __name__ == "__main__":
    main()
