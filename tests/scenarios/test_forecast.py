"""The forecast, on generated traffic."""

from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import numpy as np
import pytest

from shorttail.decide.forecast import DAY
from shorttail.decide.forecast.forecaster import Forecaster, Terms
from shorttail.decide.memory import Memory
from shorttail.runtime.intent import interpret
from tests.support.objects import SETTINGS
from tests.support.specs import raw_spec

MONDAY = int(datetime(2025, 6, 2, tzinfo=UTC).timestamp() // 60)
DUBLIN = ZoneInfo("Europe/Dublin")


def noisy(rates, seed=0):
    return np.random.default_rng(seed).poisson(60 * np.asarray(rates)) / 60


def office(first, days, zone=UTC, weekends=True):
    """2 requests a second, and 20 from 09:00 to 17:00."""
    times = [datetime.fromtimestamp(60 * (first + at), zone) for at in range(days * DAY)]
    return noisy([20 if 9 <= t.hour < 17 and (weekends or t.weekday() < 5) else 2 for t in times])


def taught(rates, first=MONDAY, zone=UTC, shortfall=0.01):
    forecaster = Forecaster(Terms(zone, 300, shortfall, capacity=2))
    known = ~np.isnan(rates)
    forecaster.observe((first + np.arange(len(rates)))[known], rates[known])
    return forecaster


def outlook(rates, first=MONDAY, **terms):
    return taught(rates, first, **terms).outlook(60 * (first + len(rates)))


def test_with_too_little_history_there_is_no_forecast():
    assert outlook(noisy([5] * 9)) is None


def test_it_leads_a_ramp_within_the_first_hour():
    ramp = np.linspace(2, 20, 36)
    assert outlook(noisy(ramp[:30])).rate >= ramp[-1]


def test_it_is_ahead_of_a_daily_step_and_not_long_before():
    rates = office(MONDAY, 5)
    nine = 4 * DAY + 9 * 60
    assert outlook(rates[: nine - 5]).rate >= 20
    assert outlook(rates[: nine - 30]).rate < 4


def test_it_knows_weekends_from_working_days():
    rates = office(MONDAY, 15, weekends=False)
    saturday, monday = (outlook(rates[: day * DAY + 9 * 60 - 5]) for day in (12, 14))
    assert monday.rate >= 20
    assert saturday.expected < 4


@pytest.mark.parametrize("sunday", [(2025, 3, 30), (2025, 10, 26)])
def test_it_follows_the_local_clock_across_both_changes(sunday):
    nine = int(datetime(*sunday, 9, tzinfo=DUBLIN).timestamp() // 60)
    first = nine - 9 * DAY
    rates = office(first, 10, DUBLIN)
    assert outlook(rates[: nine - first - 5], first, zone=DUBLIN).rate >= 20
    assert outlook(rates[: nine - first - 50], first, zone=DUBLIN).rate < 4


def test_a_holiday_is_believed_at_once_and_forgotten_by_the_next_day():
    rates = office(MONDAY, 11)
    rates[9 * DAY : 10 * DAY] = noisy([2] * DAY)
    assert outlook(rates[: 9 * DAY + 11 * 60]).rate < 6
    assert outlook(rates[: 10 * DAY + 9 * 60 - 5]).rate >= 18


def test_a_one_off_spike_is_not_paid_for_the_next_day():
    rates = noisy([10] * 8 * DAY)
    spiked = rates.copy()
    spiked[6 * DAY + 600 : 6 * DAY + 630] *= 8
    same_time_next_day = 7 * DAY + 597
    assert (
        outlook(spiked[:same_time_next_day]).rate < 1.15 * outlook(rates[:same_time_next_day]).rate
    )


def test_a_gap_is_not_taken_for_silence():
    rates = office(MONDAY, 6)
    rates[4 * DAY : 4 * DAY + 14 * 60] = np.nan
    assert outlook(rates[: 4 * DAY + 14 * 60 + 2]).rate == pytest.approx(22, abs=4)
    assert outlook(rates[: 5 * DAY + 9 * 60 - 5]).rate >= 18


def test_a_stale_forecast_is_none():
    assert taught(noisy([5] * 100)).outlook(60 * (MONDAY + 110)) is None


def test_a_surge_is_followed_with_room_to_spare():
    rates = noisy([5] * (2 * DAY + 7))
    forecaster = taught(rates)
    forecaster.outlook(60 * (MONDAY + len(rates)))
    for at, rate in enumerate([10, 15, 15, 15], start=MONDAY + len(rates)):
        forecaster.observe(np.array([at]), np.array([rate], dtype=float))
        assert forecaster.outlook(60 * (at + 1)).rate >= 1.09 * rate


def test_a_rebuilt_forecast_is_the_one_that_was_kept_up():
    rates = office(MONDAY, 2)[:-100]
    kept_up = Forecaster(Terms(UTC, 300, 0.01, 2))
    for at, rate in enumerate(rates):
        kept_up.observe(np.array([MONDAY + at]), np.array([rate]))
    assert kept_up.outlook(60 * (MONDAY + len(rates))) == outlook(rates)


@pytest.mark.parametrize(("forecast", "share"), [({}, 0.01), ({"shortfallPercent": 8}, 0.08)])
def test_the_shortfall_comes_from_the_manifest(forecast, share):
    policy = interpret(raw_spec(prewarm={"forecast": forecast}), SETTINGS).policy
    assert Terms.of(policy, Memory()).shortfall == share


@pytest.mark.parametrize("allowed", [0.02, 0.08])
def test_headroom_meets_the_stated_shortfall_without_wasting_it(allowed):
    chance, level = np.random.default_rng(1), [0.0]
    for step in chance.normal(0, 0.05, 6 * DAY - 1):
        level.append(0.9 * level[-1] + step)
    rates, learning = noisy(40 * np.exp(level)), 3 * DAY
    forecaster, ordered = taught(rates[:learning], shortfall=allowed), []
    for at in range(learning, len(rates)):
        ordered.append(2 * np.ceil(forecaster.outlook(60 * (MONDAY + at)).rate / 2 + 0.15))
        forecaster.observe(np.array([MONDAY + at]), rates[at : at + 1])
    ready = np.lib.stride_tricks.sliding_window_view(ordered, 6).min(1)
    demand = rates[learning + 5 :]
    assert allowed / 4 < demand[demand > ready].sum() / demand.sum() < 1.2 * allowed


def test_a_longer_cold_start_is_learned_again_from_the_history_held():
    rates = office(MONDAY, 5)[: 4 * DAY + 9 * 60 - 20]
    forecaster, now = taught(rates), 60 * (MONDAY + len(rates))
    assert forecaster.outlook(now).rate < 5
    forecaster.adopt(Terms(UTC, 1200, 0.01, 2))
    assert forecaster.outlook(now).rate >= 18


def test_it_names_the_next_peak():
    profile = outlook(office(MONDAY, 3)).profile
    at, rate = profile[profile[:, 1].argmax()]
    assert 9 <= datetime.fromtimestamp(at, UTC).hour < 17
    assert rate == pytest.approx(20, rel=0.1)


def test_an_hourly_peak_is_led_before_there_is_a_day_of_history():
    rates = noisy(np.where(np.arange(DAY) % 60 >= 50, 20, 4))
    assert 20 <= outlook(rates[: 20 * 60 + 46]).rate <= 1.5 * 22


def test_a_pool_of_one_gets_its_second_replica_before_it_is_full():
    assert outlook(np.linspace(0.2, 1.9, 30)).rate > 2


def test_a_reserve_for_frequent_surges_stands_between_them():
    rates = noisy([10] * 6 * DAY)
    for start in np.random.default_rng(0).integers(0, 5 * DAY, 40):
        rates[start : start + 20] = 23
    assert 23 <= outlook(rates).rate <= 1.5 * 23
