"""Demand one cold start ahead, with headroom that is set by the forecast's own errors.

The forecast works on the square root of the request rate, where noise is much the same size at any
load. `forecaster.Forecaster` keeps state, but has no I/O and no clock. It hands `decide` an
immutable `Forecast`.
"""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Minutes = NDArray[np.int64]
"""Counted from the epoch."""

DAY = 1440


@dataclass(frozen=True, slots=True)
class Forecast:
    """Rates are in requests a second."""

    rate: float
    """What to have ready one cold start from now, headroom included."""
    expected: float
    root_error: float = 0.0
    """The error that is predicted for the square root of `expected`."""
    history_minutes: int = 0
    error_share: float | None = None
    shortfall_share: float | None = None
    profile: Floats = field(default_factory=lambda: np.empty((0, 2)), compare=False)
    """A row for each moment of the coming day: its time, and the usual rate at that time."""
