"""Headroom that calibrates itself: every setting is scored on recent traffic, and the cheapest
that stays within the user's shortfall is the one in use.

A setting has two parts. The margin, in units of the predicted error, covers ordinary noise. The
reserve, a multiple of the usual level, is for traffic with surges that no forecast can see coming.
"""

import numpy as np

from shorttail.forecast import Floats
from shorttail.forecast.config import ForecastConfig

MARGINS = np.linspace(0.5, 6.5, 25)
RESERVES = np.array([0, 1.25, 1.5, 1.75, 2, 2.4, 2.8, 3.3, 4])


class Headroom:
    def __init__(self) -> None:
        self._short = np.zeros((len(MARGINS), len(RESERVES)))
        self._bought = np.zeros_like(self._short)
        self._demand = 0.0
        self._choice = (int(np.searchsorted(MARGINS, 3)), 0)

    @property
    def margin(self) -> float:
        return float(MARGINS[self._choice[0]])

    @property
    def reserve(self) -> float:
        return float(RESERVES[self._choice[1]])

    @property
    def shortfall(self) -> float | None:
        """The share of recent requests that the setting in use would have left short."""
        return float(self._short[self._choice] / self._demand) if self._demand else None

    def score(
        self, supplied: Floats, demand: Floats, daily: float, config: ForecastConfig, keep: float
    ) -> None:
        """`supplied` is the rate that each setting had ready, by minute, margin and reserve."""
        short = np.tensordot(demand, demand[:, None, None] > supplied, 1)
        self._short = keep * self._short + np.minimum(
            short, config.worst_episode_days * config.shortfall * daily
        )
        self._bought = keep * self._bought + supplied.sum(0)
        self._demand = keep * self._demand + demand.sum()

    def choose(self, config: ForecastConfig) -> None:
        if not self._demand:
            return
        allowed = config.shortfall
        short, aim = self._short / self._demand, config.aim * allowed
        margins = (short <= np.maximum(aim, short[-1] + config.beyond_reach * allowed)).argmax(0)
        candidates = (margins, np.arange(len(RESERVES)))
        cost = self._bought[candidates] / self._demand
        excess = np.maximum(
            0, short[candidates] - np.where(RESERVES > 0, config.reserve_aim * allowed, aim)
        )
        fee = config.switch_fee * ((RESERVES > 0) != (self.reserve > 0))
        best = int(np.argmin(cost + fee + config.shortfall_price * excess / allowed))
        self._choice = (int(margins[best]), best)
