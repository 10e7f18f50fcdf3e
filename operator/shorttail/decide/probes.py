"""A trickle of traffic for a place that can be judged only by trying it."""

from collections.abc import Mapping

from shorttail.decide.health import Health
from shorttail.decide.traffic import Supply, Weights

STALLED_PERCENT = 1
"""An engine that holds no request can show that it works again only if it is sent one."""
COMPARISON_PERCENT = 10
"""For each other place, while it is not known whether a pool's failures are its own."""


def added(weights: Weights, supply: Supply, healths: Mapping[str, Health]) -> Weights:
    least = {
        pool.name: STALLED_PERCENT
        for pool in supply.eligible
        if pool.ready and not (pool.serving or pool.load.running or pool.load.waiting)
    }
    if any(health.failures_unexplained for health in healths.values()):
        pools = (p for p in supply.eligible if p.serving and p.name not in supply.limits)
        rooms = {pool.name: supply.room(pool, pool.serving) for pool in pools}
        rooms = {name: room for name, room in rooms.items() if not healths[name].failing}
        # A smaller model's answers are worse, so it is tried only if no other pool can be.
        if len(rooms) < 2:
            rooms |= {outlet.name: outlet.room for outlet in supply.outlets if outlet.usable}
        least |= {name: min(COMPARISON_PERCENT, int(100 * room)) for name, room in rooms.items()}
    weights = dict(weights)
    for name, percent in least.items():
        for _ in range(percent - weights[name]):
            weights[max(weights, key=weights.__getitem__)] -= 1
            weights[name] += 1
    return weights
