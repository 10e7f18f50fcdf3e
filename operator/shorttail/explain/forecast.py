"""`status.forecast`."""

import math

from shorttail.api.status import ForecastStatus, PeakStatus
from shorttail.api.times import stamp
from shorttail.decide.assess import coldstart
from shorttail.decide.plan import GroupPlan
from shorttail.decide.replicas.sizing import replicas_for
from shorttail.explain.situation import Situation
from shorttail.explain.wording import rounded
from shorttail.forecast import DAY, Forecast
from shorttail.forecast.config import FIRST_MINUTES

LOADING = ForecastStatus(message="Loading history from Prometheus.")


def forecast_status(situation: Situation) -> ForecastStatus | None:
    plan, forecast = situation.plan.primary, situation.plan.primary.group.forecast
    if situation.policy.shortfall is None:
        return None
    if plan.group.history_pending:
        return LOADING
    if forecast is None:
        return ForecastStatus(
            message=f"No forecast yet: it needs {FIRST_MINUTES} minutes of traffic."
        )
    coming = forecast.profile[forecast.profile[:, 0] > situation.now]
    at, rate = coming[coming[:, 1].argmax()].tolist() if len(coming) else (0, 0)
    peak = PeakStatus(
        time=stamp(at),
        requests_per_second=rounded(rate),
        replicas=_replicas_for(plan, forecast, rate),
    )
    # On a flat day, the highest point would move with every look.
    stands_out = rate > 0.001 and rate > 1.05 * coming[:, 1].min()
    warming = warming_starts(situation)
    return ForecastStatus(
        message=_basis(forecast),
        requests_per_second=round(rounded(forecast.expected), 3),
        headroom_percent=5 * round(20 * (_headroom(forecast) - 1)),
        error_percent=_percent(forecast.error_share),
        shortfall_percent=_percent(forecast.shortfall_share),
        next_peak=peak if stands_out else None,
        warming_starts=stamp(warming) if warming else None,
    )


def warming_starts(situation: Situation) -> float | None:
    plan, forecast = situation.plan.primary, situation.plan.primary.group.forecast
    if forecast is None or plan.capacity_rps is None or plan.replicas >= plan.sizing.maximum:
        return None
    lead = 60 * (coldstart.longest_seconds(situation.policy, plan.state.cold_starts) // 60 + 1)
    times, rates = forecast.profile.T
    short = (rates**0.5 + _margin(forecast)) ** 2 > plan.replicas * plan.capacity_rps
    due = times[short & (times - lead > situation.now)]
    return float(due[0] - lead) if len(due) else None


def _basis(forecast: Forecast) -> str:
    if forecast.history_minutes < DAY:
        return "With under a day of history, it follows the trend, and knows no daily pattern yet."
    if forecast.history_minutes < 7 * DAY:
        return "With under a week of history, it follows the daily pattern, but no weekly one yet."
    return "It follows the trend, and the daily and weekly patterns."


def _headroom(forecast: Forecast) -> float:
    return max(1, forecast.rate / forecast.expected) if forecast.expected > 0.01 else 1


def _replicas_for(plan: GroupPlan, forecast: Forecast, rate: float) -> int | None:
    if plan.capacity_rps is None:
        return None
    with_headroom = (rate**0.5 + _margin(forecast)) ** 2
    return replicas_for(plan.group.policy.tuning, with_headroom, plan.capacity_rps)


def _margin(forecast: Forecast) -> float:
    """Headroom is about constant in the square root of the rate, so it is less at a peak."""
    return max(0.0, math.sqrt(forecast.rate) - math.sqrt(forecast.expected))


def _percent(share: float | None) -> float | None:
    return None if share is None else round(rounded(100 * share), 2)
