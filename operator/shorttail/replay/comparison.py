"""Shorttail beside each baseline: at its usual setting, and at its best for the same lateness."""

from dataclasses import dataclass

import numpy as np

from shorttail.replay import baselines
from shorttail.replay.fleet import Fleet, Orders, run_shorttail

SHORTTAIL = "Shorttail"


@dataclass(frozen=True)
class Entry:
    policy: str
    tuned: bool
    setting: str
    orders: Orders
    late_share: float
    mean_replicas: float
    starts_per_day: float

    @property
    def label(self) -> str:
        return f"{self.policy}, tuned" if self.tuned else self.policy


@dataclass(frozen=True)
class Comparison:
    fleet: Fleet
    gpus: int
    entries: list[Entry]
    """Shorttail comes first."""
    frontiers: dict[str, list[tuple[float, float]]]
    """For each baseline, mean replicas and late share at its best settings."""

    @property
    def scored_hours(self) -> float:
        return self.fleet.scored_minutes / 60

    def gpu_hours(self, entry: Entry) -> float:
        return entry.mean_replicas * self.gpus * self.scored_hours

    def saving(self, entry: Entry) -> float | None:
        """Only like for like: against a policy's cheapest setting that is no later."""
        ours = self.entries[0]
        if not entry.tuned or entry.late_share > ours.late_share:
            return None
        return 1 - ours.mean_replicas / entry.mean_replicas if entry.mean_replicas else 0

    @property
    def best_baseline(self) -> Entry | None:
        """The cheapest baseline that is no later than Shorttail."""
        no_later = (entry for entry in self.entries if self.saving(entry) is not None)
        return min(no_later, key=lambda entry: entry.mean_replicas, default=None)


def compare(fleet: Fleet, gpus: int) -> Comparison:
    def entry(policy: str, tuned: bool, setting: str, orders: Orders) -> Entry:
        late, mean = float(fleet.late_share(orders)), float(fleet.mean_replicas(orders))
        return Entry(
            policy, tuned, setting, orders.copy(), late, mean, fleet.starts_per_day(orders)
        )

    shortfall = fleet.policy.shortfall
    setting = f"shortfall {100 * shortfall:g}%" if shortfall else "no forecast"
    entries, frontiers = [entry(SHORTTAIL, False, setting, run_shorttail(fleet))], {}
    for baseline in baselines.all_baselines(fleet):
        late, mean = fleet.late_share(baseline.orders), fleet.mean_replicas(baseline.orders)
        best = int(np.lexsort((late, mean, np.maximum(late, entries[0].late_share)))[0])
        for tuned, column in ((False, baseline.default), (True, best)):
            entries.append(
                entry(baseline.name, tuned, baseline.settings[column], baseline.orders[:, column])
            )
        frontier: list[tuple[float, float]] = []
        for column in np.lexsort((late, mean)).tolist():
            if not frontier or late[column] < frontier[-1][1]:
                frontier.append((float(mean[column]), float(late[column])))
        frontiers[baseline.name] = frontier
    return Comparison(fleet, gpus, entries, frontiers)
