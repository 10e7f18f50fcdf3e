"""One burst on generated traffic, and the replicas that the real decisions order because of it."""

import copy
import math
from dataclasses import dataclass
from datetime import UTC

import numpy as np

from shorttail.decide.inputs import Group, Load, Pool, Snapshot
from shorttail.decide.loop import decide
from shorttail.decide.policy import Policy
from shorttail.decide.state import State
from shorttail.forecast import DAY
from shorttail.forecast.config import ForecastConfig
from shorttail.forecast.forecaster import Forecaster

HOUR = 60
POLICY = Policy((), 1, 100_000, capacity_rps=4, shortfall=0.01)


def _wave(hours_past_peak):
    return lambda at: 1 + 0.7 * np.cos(2 * np.pi * (at + hours_past_peak * HOUR) / DAY)


SHAPES = {
    "flat": lambda at: np.ones(len(at)),
    "flat after a ramp": lambda at: np.interp(at, [at[0], at[0] / 1.2], [0.1, 1]),
    "ramp up": lambda at: np.interp(at, [at[0], 0, -at[0]], [0.25, 1, 1.75]),
    "ramp down": lambda at: np.interp(at, [at[0], 0, -at[0]], [1.75, 1, 0.25]),
    "daily peak": _wave(0),
    "daily fall": _wave(6),
    "daily evening": _wave(9),
    "daily trough": _wave(12),
    "daily rise": _wave(18),
    "after office hours": lambda at: np.where((at + 9.5 * HOUR) % DAY < 8 * HOUR, 5.0, 1),
}
"""Times the usual rate, at each minute counted from the start of the burst."""


@dataclass(frozen=True)
class Traffic:
    shape: str
    noisy: bool
    history_minutes: int
    rate: float = 40
    cold_start_minutes: int = 5


def overshoots(traffic, bursts):
    """For each (times, minutes), the most replicas ordered over those that the burst needed.

    Orders are watched for three hours, and again around the same time on the next day. Where
    ordinary traffic is about to need more than the burst did, they are compared with that.
    """
    start, lead = traffic.history_minutes, traffic.cold_start_minutes + 1
    usual = traffic.rate * SHAPES[traffic.shape](np.arange(-start, DAY + 2 * HOUR))
    watched = [*range(start - 5, start + 3 * HOUR), *range(start + DAY - HOUR, start + DAY + HOUR)]
    fitted = Forecaster(
        ForecastConfig(UTC, 60 * traffic.cold_start_minutes, POLICY.shortfall, POLICY.capacity_rps)
    )
    past = arrivals(usual[: watched[0]], traffic.noisy)
    fitted.observe(np.arange(len(past)), past)

    for times, minutes in bursts:
        rates = usual.copy()
        rates[start : start + minutes] *= times
        rates = np.concatenate([past, arrivals(rates[len(past) :], traffic.noisy)])
        burst = rates[start : start + minutes].max()
        yield max(
            replicas / math.ceil(max(burst, *rates[at - 1 : at + lead]) / POLICY.capacity_rps)
            for at, replicas in _orders(copy.deepcopy(fitted), rates, watched)
            if at >= start
        )


def arrivals(rates, noisy):
    return np.random.default_rng(len(rates)).poisson(60 * rates) / 60 if noisy else rates


def _orders(forecaster, rates, watched):
    state, replicas = State(), POLICY.min_replicas
    for at in watched:
        unseen = np.arange(forecaster.last_minute + 1, at)
        forecaster.observe(unseen, rates[unseen])
        pool = Pool("only", replicas=replicas, ready=replicas, load=Load(arriving=rates[at - 1]))
        group = Group(POLICY, (pool,), forecast=forecaster.forecast(60 * at))
        plan = decide(Snapshot((group,), ()), state, 60 * at)
        state, replicas = plan.state, plan.primary.replicas
        yield at, replicas
