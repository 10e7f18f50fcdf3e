"""The weights of each rule of the route, by pool and by peer."""

from collections.abc import Collection
from dataclasses import dataclass, field

from shorttail.decide.traffic import FALLBACK, Weights, in_proportion


@dataclass(frozen=True, slots=True)
class Splits:
    default: Weights
    by_region: dict[str, Weights] = field(default_factory=dict)
    local: Weights = field(default_factory=dict)
    """For requests that have crossed from another cluster already."""
    primary: Weights = field(default_factory=dict)
    fallback: Weights = field(default_factory=dict)

    def sends_to(self, name: str) -> bool:
        rules = (self.default, self.local, self.primary, self.fallback, *self.by_region.values())
        return any(weights.get(name) for weights in rules)


def of(
    default: Weights,
    by_region: dict[str, Weights],
    serving: Weights,
    small: Weights,
    peers: Collection[str],
) -> Splits:
    """`serving` has each primary pool's ready replicas, and `small` the fallback's own weights."""
    whole = spelled_out(default, small)
    local = {name: weight for name, weight in whole.items() if name not in peers}
    primary = _first_with_weight({name: whole[name] for name in serving}, serving)
    return Splits(
        default=whole,
        by_region={region: spelled_out(weights, small) for region, weights in by_region.items()},
        local=_first_with_weight(local, serving, small),
        primary=primary,
        fallback=small or primary,
    )


def spelled_out(weights: Weights, small: Weights) -> Weights:
    """With the fallback's pools in place of the fallback."""
    pools = in_proportion(small, weights.get(FALLBACK, 0)) if small else {}
    return {name: weight for name, weight in weights.items() if name != FALLBACK} | pools


def _first_with_weight(*candidates: Weights) -> Weights:
    return next((in_proportion(each) for each in candidates if any(each.values())), {})
