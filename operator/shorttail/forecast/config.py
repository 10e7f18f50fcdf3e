"""What a forecast is for, and the constants that it is tuned by."""

import math
from dataclasses import dataclass
from datetime import tzinfo

from shorttail.forecast import DAY

FIRST_MINUTES = 10
"""With less history than this there is no forecast."""
REFIT_MINUTES = 60
"""The regressions are refitted on the hour, so a rebuilt forecast equals one that was kept up."""
PROFILE_STEP_MINUTES = 5


@dataclass(frozen=True, slots=True)
class ForecastConfig:
    zone: tzinfo
    cold_start_seconds: float
    shortfall: float
    """The allowance: the share of requests that may meet a full pool."""
    capacity: float | None
    """Requests a second for one replica."""

    longest_horizon_minutes: int = 45
    stale_minutes: int = 3
    """With no figure for this long, there is no forecast."""
    calibrate_after_minutes: int = 4 * 60
    """Headroom stays at its default until this many forecasts have been scored."""
    model_half_life_minutes: int = 7 * DAY
    headroom_half_life_minutes: int = 5 * DAY
    under_weight: float = 0.5
    """In the size of an error, a forecast that was too low counts for this much more."""
    cheap_cover: float = 0.7
    """A wider margin costs least where the error is small beside the level, so more is bought."""

    surge_errors: float = 7
    """A minute that is this many predicted errors above its forecast starts a surge."""
    surge_minutes: int = 20
    """For this long after that, the forecast is at least `surge_room` times the latest rate."""
    surge_room: float = 1.1
    surge_growth_minutes: float = 3
    """A surge is taken to go on rising at its latest slope for this long."""
    surge_most_growth: float = 1 / 3
    """Of the latest rate. A step looks like the steepest of ramps, though it rises no further."""

    ceiling_multiple: float = 1.5
    """No forecast asks for more than this many times the replicas of the busiest recent minute."""
    ceiling_least_replicas: int = 2
    """A pool of one could otherwise never have its second replica ready in time."""
    plateau_room: float = 1.1
    """The ceiling, over the busiest minute, once traffic has held still at a new height. The
    regressions have then seen only the rise to it, and would go on predicting more of that."""

    aim: float = 0.75
    """Headroom aims at this part of the allowance, since the coming days will differ."""
    beyond_reach: float = 0.6
    """The part of the allowance that is accepted on top of surges that no margin would cover."""
    worst_episode_days: float = 2
    """One hour counts for at most this many days' allowance, so no spike sets a week's cost."""
    shortfall_price: float = 0.4
    """Spare capacity of this share of demand is worth buying to avoid one allowance's shortfall."""
    reserve_aim: float = 0.2
    """Lower than `aim`: a reserve for some surges costs nearly as much as one for all of them."""
    kept_replicas: float = 0.15
    """Sizing releases a replica late, so on average this much more is there than is asked for."""
    switch_fee: float = 0.1
    """Taking a reserve on, or giving it up, must gain this much, so that chance does not decide."""

    risk_spread: float = 1.75
    risk_tail: float = 4
    """Errors follow a power law with this exponent, scaled by `risk_spread` predicted errors."""
    risk_of_past: float = 0.02
    """The chance that the forecast is no guide, and the minute is like any other in the history."""

    @property
    def horizon(self) -> int:
        """Minutes from the last whole one to the first in which a replica ordered now is ready."""
        cold_start_minutes = math.ceil(max(1, self.cold_start_seconds) / 60)
        return min(self.longest_horizon_minutes, cold_start_minutes + 1)
