"""How often a healthy pod is named or evicted, with heavy-tailed prompts and uneven load.

It records what the operator sees of single pods in the simulator, at loads from light to more
than a pod can serve. It then makes pools of random stretches of those recordings, and feeds them
to the policy. A stretch stays in order, so a queue that lasts for minutes still does.
"""

import argparse
import random
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from itertools import product
from unittest.mock import patch

from shorttail.decide.assess.siblings import bad_pods
from shorttail.decide.histogram import Samples
from shorttail.decide.inputs import Group, Load, Pool, Role, Snapshot
from shorttail.decide.loop import decide
from shorttail.decide.state import State
from shorttail.sim.clients import Clients
from shorttail.sim.simulation import Simulation
from tests.support.world import NO_FORECAST, World

PASS_SECONDS, STRETCH_PASSES = 30, 60
PROMPT_SPREADS = (1.0, 1.5)
"""One prompt in a thousand has 13 or 33 times the mean length, which is 1,000 tokens."""
RATES = (0.3, 0.6, 1, 1.4, 1.8, 2.2, 2.6, 3)
"""At 1 request a second, 4% or 8% are late. At 3, a pod is full and most are."""
MODEL = {"args": ["--sim-prefill=0.15ms"], "capacity": {"requestsPerSecond": 2}}


def record(spread, rps, hours):
    """The policy, and one pod's pool at each pass."""
    seed, seen = round(1000 * spread + 10 * rps), []
    model = MODEL | {"replicas": {"min": 1, "max": 1}}
    changes = {"model": model, "prewarm": NO_FORECAST, "remediation": {"pods": "Replace"}}
    world = World(sim=Simulation(seed=seed), **changes)
    world.clients = world.sim.clients["chat"] = Clients(rps, seed, spread)
    world.clients.prompt_tokens, world.clients.patience_seconds = 1000, 30
    world.warmed()

    def watched(snapshot, state, now):
        seen.append(snapshot.primary)
        return decide(snapshot, state, now)

    pools = []
    with patch("shorttail.reconcile.aideployment.decide", watched):
        for _ in range(round(3600 * hours / PASS_SECONDS)):
            world.sim.run(PASS_SECONDS)
            pools.append(seen.pop().pools[0])
    return seen[0].policy, pools


def pool_of(parts):
    """`parts` has each pod's name, and the pool of one that was recorded."""
    pods = tuple(replace(p.pods[0], name=name, node=name, revision="1") for name, p in parts)
    rates = {f: sum(getattr(p.load, f) for _, p in parts) for f in ("arriving", "finishing")}
    evidence = (Samples.joined(p.evidence[0] for _, p in parts),)
    size = len(parts)
    return Pool("p", replicas=size, ready=size, pods=pods, evidence=evidence, load=Load(**rates))


def feed(library, pod_days, seed):
    """Returns how many pods were named, and how many evicted."""
    chance, named, evicted, days = random.Random(seed), set(), set(), 0
    while days < pod_days:
        spread, size = chance.choice(PROMPT_SPREADS), chance.choice((2, 2, 3, 3, 4, 6, 8))
        # The pods' loads differ by up to three steps, which is from 1.7 to 4.7 times.
        lowest = chance.randrange(len(RATES) - 1)
        recordings = [
            library[spread, chance.choice(RATES[lowest : lowest + 4])] for _ in range(size + 1)
        ]
        starts = [chance.randrange(len(pools) - STRETCH_PASSES) for _, pools in recordings]
        policy = replace(recordings[0][0], min_replicas=size, max_replicas=size)
        state, days = State(), days + size * STRETCH_PASSES * PASS_SECONDS / 86400
        for step in range(STRETCH_PASSES):
            # An added replica is ready at once, and takes no load off the others.
            pods = size + state.remedies.extra_replicas("p")
            parts = [(f"{days}-{n}", recordings[n][1][starts[n] + step]) for n in range(pods)]
            pool, now = pool_of(parts), 2e9 + step * PASS_SECONDS
            before = state.of(Role.PRIMARY).of("p")
            if before.bad_pods or bad_pods(policy, pool, before, now):
                state = decide(Snapshot((Group(policy, (pool,)),), pool.evidence), state, now).state
                named |= {bad.name for bad in state.of(Role.PRIMARY).of("p").bad_pods}
            if pod := state.remedies.of("p").evict:
                evicted.add(pod)
                break
    return len(named), len(evicted)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pod-days", type=float, default=1000)
    parser.add_argument("--hours", type=float, default=6, help="the length of each recording")
    parser.add_argument("--seed", type=int, default=0)
    options, kinds = parser.parse_args(), list(product(PROMPT_SPREADS, RATES))
    with ProcessPoolExecutor(2) as workers:
        recorded = workers.map(partial(record, hours=options.hours), *zip(*kinds, strict=True))
        library = dict(zip(kinds, recorded, strict=True))
        seeds = (2 * options.seed, 2 * options.seed + 1)
        results = list(workers.map(partial(feed, library, options.pod_days / 2), seeds))
    for (spread, rps), (_, pools) in library.items():
        late = [Samples.joined(p.evidence).with_misses(0.75) for p in pools]
        share = sum(s.over(0.75) for s in late) / sum(s.count for s in late)
        print(f"Spread {spread}, {rps} requests a second: {share:.1%} late")
    named, evicted = map(sum, zip(*results, strict=True))
    print(f"In {options.pod_days:g} pod-days, {named} healthy pods were named, {evicted} evicted.")


if __name__ == "__main__":
    main()
