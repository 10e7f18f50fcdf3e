"""Whatever demand has been, the forecast is finite and within its ceiling."""

import math
from datetime import UTC

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from shorttail.forecast import DAY
from shorttail.forecast.config import FIRST_MINUTES, ForecastConfig
from shorttail.forecast.forecaster import Forecaster

WATCHED_MINUTES = 8
"""Of each stretch. The rest is taken in at once, as after a restart."""

rates = st.one_of(st.just(0.0), st.floats(0, 1e-3), st.floats(0, 500), st.floats(0, 1e300))
stretches = st.fixed_dictionaries(
    {
        "gap": st.one_of(st.just(0), st.integers(0, 90), st.integers(0, 20 * DAY)),
        "minutes": st.one_of(st.integers(1, 40), st.integers(1, DAY)),
        "first": rates,
        "last": st.none() | rates,
        "noise": st.sampled_from([0, 0.01, 1]),
    }
)
terms = st.builds(
    ForecastConfig,
    zone=st.just(UTC),
    cold_start_seconds=st.floats(0, 3600),
    shortfall=st.floats(0.0005, 0.25),
    capacity=st.none() | st.floats(1e-3, 1e4),
)


def level(rate, minutes):
    return {"gap": 0, "minutes": minutes, "first": rate, "last": None, "noise": 0}


def batches(series):
    """Each stretch is a line from its first rate to its last, or level, with noise on top."""
    chance, start = np.random.default_rng(0), 29_000_000
    for stretch in series:
        minutes = start + stretch["gap"] + np.arange(stretch["minutes"])
        first, last = stretch["first"], stretch["last"]
        line = np.linspace(first, first if last is None else last, len(minutes))
        demand = np.maximum(0, line) * (1 + stretch["noise"] * chance.uniform(-1, 1, len(line)))
        cuts = range(1, min(WATCHED_MINUTES, len(minutes)))
        yield from zip(np.split(minutes, cuts), np.split(demand, cuts), strict=True)
        start = minutes[-1] + 1


def stated_bound(busiest, capacity):
    # History keeps three digits of each rate, and stores silence as a trace of traffic.
    stored = 1.002 * (math.sqrt(busiest) + 1e-4) ** 2
    if capacity is None:
        return 1.5 * stored
    return 1.000001 * capacity * max(2, 1.5 * math.ceil(stored / capacity))


@pytest.mark.filterwarnings("error::RuntimeWarning")
@given(terms, st.lists(stretches, min_size=1, max_size=6))
@example(ForecastConfig(UTC, 300, 0.01, 4), [level(40, 200), level(1e12, 5), level(40, 200)])
def test_the_forecast_is_finite_and_within_its_bound(terms, series):
    forecaster, busiest, first = Forecaster(terms), 0.0, None
    for minutes, demand in batches(series):
        forecaster.observe(minutes, demand)
        busiest, first = max(busiest, demand.max()), first or minutes[0]
        forecast = forecaster.forecast(60 * (minutes[-1] + 1))
        if minutes[-1] - first + 1 < FIRST_MINUTES:
            assert forecast is None
            continue
        bound = stated_bound(busiest, terms.capacity)
        for rate in (forecast.rate, forecast.expected, forecast.profile[:, 1].max(initial=0)):
            assert 0 <= rate <= bound
        assert math.isfinite(forecast.error_share or 0)
        assert 0 <= (forecast.shortfall_share or 0) <= 1.000001
