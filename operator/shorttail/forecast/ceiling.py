"""The most that a forecast may ask for, whatever its regressions have learned."""

import numpy as np

from shorttail.forecast import Floats
from shorttail.forecast.config import ForecastConfig

_ROUNDING = 0.998
"""History is stored to three digits, and that error must not pass for one more replica."""


def above(busiest: Floats, config: ForecastConfig) -> Floats:
    """The rate of a multiple of the replicas that the `busiest` rate needs, rounded down."""
    if not config.capacity:
        return config.ceiling_multiple * busiest
    needed = np.ceil(_ROUNDING * busiest / config.capacity)
    most = np.maximum(config.ceiling_least_replicas, np.floor(config.ceiling_multiple * needed))
    rate: Floats = config.capacity * most
    return rate
