"""`status.forecast`."""

from shorttail.api.status import ForecastStatus, PeakStatus
from shorttail.api.times import stamp
from shorttail.decide import coldstart
from shorttail.decide.forecast import DAY
from shorttail.decide.forecast.forecaster import FIRST_MINUTES
from shorttail.decide.plan import Plan
from shorttail.decide.sizing import replicas_for
from shorttail.decide.snapshot import Outlook
from shorttail.explain.situation import Situation
from shorttail.explain.wording import rounded


def forecast_status(situation: Situation) -> ForecastStatus | None:
    plan, outlook = situation.plan, situation.plan.outlook
    if situation.policy.shortfall is None:
        return None
    if plan.history_pending:
        return ForecastStatus(message="Loading history from Prometheus.")
    if outlook is None:
        return ForecastStatus(
            message=f"It takes {FIRST_MINUTES} minutes of request counts, up to the present."
        )
    coming = [point for point in outlook.profile if point[0] > situation.now]
    at, rate = max(coming, key=lambda point: point[1], default=(0, 0))
    peak = PeakStatus(time=stamp(at), requests_per_second=rounded(rate), replicas=_for(plan, rate))
    warming = warming_starts(situation)
    return ForecastStatus(
        message=_basis(outlook),
        requests_per_second=round(rounded(outlook.expected), 3),
        headroom_percent=5 * round(20 * (_headroom(outlook) - 1)),
        error_percent=_percent(outlook.error_share),
        shortfall_percent=_percent(outlook.shortfall_share),
        next_peak=peak if rate > 0.001 else None,
        warming_starts=stamp(warming) if warming else None,
    )


def warming_starts(situation: Situation) -> float | None:
    plan = situation.plan
    if plan.outlook is None or plan.replicas >= plan.sizing.maximum:
        return None
    lead = 60 * (coldstart.longest_seconds(plan.memory.cold_starts) // 60 + 1)
    ahead = (point for point in plan.outlook.profile if point[0] - lead > situation.now)
    return next((at - lead for at, rate in ahead if (_for(plan, rate) or 0) > plan.replicas), None)


def _basis(outlook: Outlook) -> str:
    if outlook.history_minutes < DAY:
        return "Under a day of history: level and trend, with no daily shape yet."
    if outlook.history_minutes < 7 * DAY:
        return "Under a week of history: level, trend and daily shape, with no weekly shape yet."
    return "Level, trend, and daily and weekly shape."


def _headroom(outlook: Outlook) -> float:
    return max(1, outlook.rate / outlook.expected) if outlook.expected > 0.01 else 1


def _for(plan: Plan, rate: float) -> int | None:
    if plan.capacity is None or plan.outlook is None:
        return None
    # Headroom is about constant in the square root of the rate, so it is less at a peak.
    margin = max(0, plan.outlook.rate**0.5 - plan.outlook.expected**0.5)
    return replicas_for((rate**0.5 + margin) ** 2, plan.capacity)


def _percent(share: float | None) -> float | None:
    return None if share is None else round(rounded(100 * share), 2)
