"""llm-d's published ramp, in the simulator, with an engine that is set to the capacity it reports.

python -m tests.benchmarks.ramp

The figures are from guides/workload-autoscaling/slo-aware in llm-d's repository. A request is on
time if its first token comes within 3 s, and the others within 100 ms each on average.
"""

import random
from concurrent.futures import ProcessPoolExecutor

import numpy as np

from shorttail.sandbox.load import Request
from shorttail.sim.clients import Loss, RecordedClients
from shorttail.sim.simulation import Simulation
from tests.support.specs import GATEWAY, raw_spec

STAGES = ((2, 330), (4, 360), (6, 360), (8, 360), (10, 360), (4, 360), (1, 300))
LEAST, MOST, COLD_START_SECONDS, SCRAPE_SECONDS = 3, 8, 100, 5
FIRST_TOKEN_SECONDS, TOKEN_SECONDS = 3, 0.1
ENGINE = ["--max-num-seqs=90", "--sim-step=14ms", "--sim-prefill=0.06ms"]
"""Full, it finishes about 1.45 of these requests a second. `full_rps` measures that."""


def requests(stages, seed):
    chance, start = random.Random(seed), 0
    for rps, seconds in stages:
        for number in range(round(rps * seconds)):
            read = min(4500, max(3500, chance.gauss(4000, 300)))
            made = min(1100, max(900, chance.gauss(1000, 80)))
            yield Request(start + number / rps, round(read), round(made), 900)
        start += seconds


def started(least, most, **changes):
    sim = Simulation(scrape_seconds=SCRAPE_SECONDS, cold_start_seconds=COLD_START_SECONDS)
    sla = {"objectives": [{"metric": "TimeToFirstToken", "target": f"{FIRST_TOKEN_SECONDS}s"}]}
    model = {"args": ENGINE, "replicas": {"min": least, "max": most}} | changes.pop("model", {})
    sim.apply("chat", raw_spec(sla=sla, model=model, routing=GATEWAY, **changes))
    sim.run(COLD_START_SECONDS + 40)
    return sim


def full_rps():
    sim = started(1, 1)
    sim.clients["chat"] = clients = RecordedClients(requests([(2, 900)], 0), sim.now)
    sim.run(300)
    before = len(clients.tally.first_token_seconds)
    sim.run(600)
    return (len(clients.tally.first_token_seconds) - before) / 600


def run(name, changes):
    sim = started(LEAST, MOST, **changes)
    sim.clients["chat"] = clients = RecordedClients(requests(STAGES, 0), began := sim.now)
    paid = sim.replica_seconds["chat"]
    sim.run(sum(seconds for _, seconds in STAGES))
    while sim.status("chat").replicas.desired > LEAST:
        sim.run(sim.pass_seconds)
    mean = (sim.replica_seconds["chat"] - paid) / (sim.now - began)
    sim.run(120)
    tally = clients.tally
    p99, longest = map(tally.first_token_percentile, (99, 100))
    # The slow answers are taken to be other requests than the late ones, which flatters nothing.
    slow = np.count_nonzero(np.asarray(tally.token_seconds) > TOKEN_SECONDS)
    on_time = 1 - (tally.late(FIRST_TOKEN_SECONDS) + slow) / tally.sent
    return (
        f"{name}: {on_time:.1%} of {tally.sent} on time at {mean:.2f} replicas, p99 {p99:.2f} s,"
        f" longest {longest:.2f} s, {tally.lost[Loss.REFUSED]} refused"
    )


def main():
    print(f"A full replica finishes {full_rps():.2f} requests a second")
    queue, given = {"frontDoor": {"queue": {}}}, {"model": {"capacity": {"requestsPerSecond": 1.3}}}
    fleets = {
        "The queue, capacity given": queue | given,
        "The queue, capacity learned": queue,
        "No queue, capacity given": given,
        "No queue, capacity learned": {},
    }
    with ProcessPoolExecutor() as workers:
        print(*workers.map(run, fleets, fleets.values()), sep="\n")


if __name__ == "__main__":
    main()
