"""Shorttail beside the tuned baselines on generated traffic with surges that nothing announces."""

import numpy as np

from shorttail.decide.policy import Policy
from shorttail.replay.comparison import compare
from shorttail.replay.fleet import Fleet
from shorttail.replay.trace import Trace

DAY, DAYS, SEEDS = 1440, 10, 3


def traffic(surges_a_day, minutes_to_rise, seed):
    chance, minutes = np.random.default_rng(seed), np.arange(DAYS * DAY)
    factor = np.ones(len(minutes))
    for start in chance.integers(0, len(minutes), surges_a_day * DAYS):
        during = minutes[start : start + chance.integers(10, 90)]
        rise = np.minimum(1, (during - start + 1) / minutes_to_rise)
        factor[during] = np.maximum(factor[during], 1 + chance.uniform(0.5, 2) * rise)
    return chance.poisson(60 * factor * (14 + 10 * np.sin(2 * np.pi * minutes / DAY))) / 60


def main():
    print("Surges a day, minutes to rise: Shorttail's late share, and the best baseline's over it")
    for surges_a_day, minutes_to_rise in ((1, 1), (1, 5), (6, 1), (6, 5)):
        cells = []
        for seed in range(SEEDS):
            trace = Trace("generated", 0, traffic(surges_a_day, minutes_to_rise, seed))
            result = compare(
                Fleet(trace, Policy((), 1, 200, capacity_rps=2, shortfall=0.01), 2, 300, 4 * DAY), 1
            )
            ours = result.entries[0]
            points = (point for frontier in result.frontiers.values() for point in frontier)
            baseline = min(late for replicas, late in points if replicas <= ours.mean_replicas)
            cells.append(
                f"{ours.late_share:.2%} {(baseline + 1e-4) / (ours.late_share + 1e-4):.2f}x"
            )
        print(f"{surges_a_day}, {minutes_to_rise}:", " | ".join(cells), flush=True)


if __name__ == "__main__":
    main()
