"""The most that a forecast may ask for, whatever its regressions have learned."""

import numpy as np

from shorttail.decide.forecast import Floats

_MULTIPLE = 1.5
_LEAST_REPLICAS = 2
"""A pool of one could otherwise never have its second replica ready in time."""
_ROUNDING = 0.998
"""History is stored to three digits, and that error must not pass for one more replica."""


def above(busiest: Floats, capacity: float | None) -> Floats:
    """The rate of 1.5 times the replicas that the `busiest` rate needs, rounded down."""
    if not capacity:
        return _MULTIPLE * busiest
    needed = np.ceil(_ROUNDING * busiest / capacity)
    rate: Floats = capacity * np.maximum(_LEAST_REPLICAS, np.floor(_MULTIPLE * needed))
    return rate
