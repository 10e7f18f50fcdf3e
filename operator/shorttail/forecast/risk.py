"""How many requests are likely to be late, for any number of replicas."""

import math
from dataclasses import dataclass

import numpy as np

from shorttail.forecast import Floats, Forecast
from shorttail.forecast.config import ForecastConfig

_MOST_REPLICAS = 1000


@dataclass(frozen=True, slots=True)
class Risk:
    config: ForecastConfig
    capacity: float
    forecast: Forecast
    late_in_past: tuple[float, ...]

    def late_rps(self, replicas: int) -> float:
        """One cold start ahead. Every request of a minute with too few replicas is late."""
        config, forecast, ready = self.config, self.forecast, replicas * self.capacity
        room = math.sqrt(ready) - math.sqrt(forecast.expected)
        errors = abs(room) / (config.risk_spread * forecast.root_error)
        tail: float = (1 + errors) ** -config.risk_tail / 2
        chance = tail if room > 0 else 1 - tail
        past = self.late_in_past[replicas] if replicas < len(self.late_in_past) else 0
        rate = max(ready + self.capacity / 2, forecast.expected)
        return chance * rate + config.risk_of_past * past


def late_by_replicas(rates: Floats, capacity: float) -> tuple[float, ...]:
    """The mean rate of late requests over these minutes with no replica, with one, and so on."""
    needed = np.ceil(np.minimum(rates / capacity, _MOST_REPLICAS)).astype(int)
    at_or_above = np.bincount(needed, rates)[::-1].cumsum()[::-1]
    return tuple((at_or_above[1:] / len(rates)).tolist())
