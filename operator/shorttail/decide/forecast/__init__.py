"""Demand one cold start ahead, with headroom set by the forecast's own errors.

It works on the square root of the request rate, where noise is much the same size at any load.
`forecaster.Forecaster` is the one stateful part of `decide`; it too has no I/O and no clock.
"""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Minutes = NDArray[np.int64]
"""Counted from the epoch."""

DAY = 1440
