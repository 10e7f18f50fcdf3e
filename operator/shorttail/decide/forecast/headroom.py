"""Headroom that calibrates itself: every setting is scored on recent traffic, and the cheapest
that stays within the user's shortfall is the one in use.

A setting has two parts. The margin, in units of the predicted error, covers ordinary noise. The
reserve, a multiple of the usual level, is for traffic with surges that no forecast can see coming.
"""

import numpy as np

from shorttail.decide.forecast import Floats

MARGINS = np.linspace(0.5, 6.5, 25)
RESERVES = np.array([0, 1.25, 1.5, 1.75, 2, 2.4, 2.8, 3.3, 4])

_AIM = 0.75
"""Of the allowed shortfall, since the coming days are never quite like the last."""
_BEYOND_REACH = 0.6
"""Of the allowed shortfall: what is accepted on top of surges that no margin would cover."""
_WORST_EPISODE = 2
"""One hour counts for at most this many days' allowance, so one spike cannot set a week's cost."""
_PRICE = 0.4
"""What avoiding one allowance of shortfall is worth, in spare capacity as a share of demand."""
_RESERVE_AIM = 0.2
"""Lower, because a reserve that covers only some surges costs nearly as much as one for all."""
_SWITCH_FEE = 0.1
"""Taking a reserve on, or giving it up, must gain this much, so that chance does not decide."""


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
        self, supplied: Floats, demand: Floats, daily: float, allowed: float, keep: float
    ) -> None:
        """`supplied` is the rate that each setting had ready, by minute, margin and reserve."""
        short = np.tensordot(demand, demand[:, None, None] > supplied, 1)
        self._short = keep * self._short + np.minimum(short, _WORST_EPISODE * allowed * daily)
        self._bought = keep * self._bought + supplied.sum(0)
        self._demand = keep * self._demand + demand.sum()

    def choose(self, allowed: float) -> None:
        if not self._demand:
            return
        short, aim = self._short / self._demand, _AIM * allowed
        margins = (short <= np.maximum(aim, short[-1] + _BEYOND_REACH * allowed)).argmax(0)
        candidates = (margins, np.arange(len(RESERVES)))
        cost = self._bought[candidates] / self._demand
        excess = np.maximum(
            0, short[candidates] - np.where(RESERVES > 0, _RESERVE_AIM * allowed, aim)
        )
        fee = _SWITCH_FEE * ((RESERVES > 0) != (self.reserve > 0))
        best = int(np.argmin(cost + fee + _PRICE * excess / allowed))
        self._choice = (int(margins[best]), best)
