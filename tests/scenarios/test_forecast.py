"""The forecast, on generated traffic."""

from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import numpy as np
import pytest

from shorttail.decide.replicas.sizing import forecast_config
from shorttail.decide.state import GroupState
from shorttail.forecast import DAY
from shorttail.forecast.config import ForecastConfig
from shorttail.forecast.forecaster import Forecaster
from shorttail.reconcile.intent import interpret
from tests.support.objects import SETTINGS
from tests.support.specs import raw_spec
from tests.support.world import KNOWN, World

MONDAY = int(datetime(2025, 6, 2, tzinfo=UTC).timestamp() // 60)
DUBLIN = ZoneInfo("Europe/Dublin")


def noisy(rates, seed=0):
    return np.random.default_rng(seed).poisson(60 * np.asarray(rates)) / 60


def office(first, days, zone=UTC, weekends=True):
    """2 requests a second, and 20 from 09:00 to 17:00."""
    times = [datetime.fromtimestamp(60 * (first + at), zone) for at in range(days * DAY)]
    return noisy([20 if 9 <= t.hour < 17 and (weekends or t.weekday() < 5) else 2 for t in times])


def fitted(rates, first=MONDAY, zone=UTC, shortfall=0.01):
    forecaster = Forecaster(ForecastConfig(zone, 300, shortfall, capacity=2))
    known = ~np.isnan(rates)
    forecaster.observe((first + np.arange(len(rates)))[known], rates[known])
    return forecaster


def forecast(rates, first=MONDAY, **config):
    return fitted(rates, first, **config).forecast(60 * (first + len(rates)))


def test_with_too_little_history_there_is_no_forecast():
    assert forecast(noisy([5] * 9)) is None


def test_it_leads_a_ramp_within_the_first_hour():
    ramp = np.linspace(2, 20, 36)
    assert forecast(noisy(ramp[:30])).rate >= ramp[-1]


def test_it_is_ahead_of_a_daily_step_and_not_long_before():
    rates = office(MONDAY, 5)
    nine = 4 * DAY + 9 * 60
    assert forecast(rates[: nine - 5]).rate >= 20
    assert forecast(rates[: nine - 30]).rate < 4


def test_it_knows_weekends_from_working_days():
    rates = office(MONDAY, 15, weekends=False)
    saturday, monday = (forecast(rates[: day * DAY + 9 * 60 - 5]) for day in (12, 14))
    assert monday.rate >= 20
    assert saturday.expected < 4


@pytest.mark.parametrize("sunday", [(2025, 3, 30), (2025, 10, 26)])
def test_it_follows_the_local_clock_across_both_changes(sunday):
    nine = int(datetime(*sunday, 9, tzinfo=DUBLIN).timestamp() // 60)
    first = nine - 9 * DAY
    rates = office(first, 10, DUBLIN)
    assert forecast(rates[: nine - first - 5], first, zone=DUBLIN).rate >= 20
    assert forecast(rates[: nine - first - 50], first, zone=DUBLIN).rate < 4


def test_a_holiday_is_believed_at_once_and_forgotten_by_the_next_day():
    rates = office(MONDAY, 11)
    rates[9 * DAY : 10 * DAY] = noisy([2] * DAY)
    assert forecast(rates[: 9 * DAY + 11 * 60]).rate < 6
    assert forecast(rates[: 10 * DAY + 9 * 60 - 5]).rate >= 18


def test_a_one_off_spike_is_not_paid_for_the_next_day():
    rates = noisy([10] * 8 * DAY)
    spiked = rates.copy()
    spiked[6 * DAY + 600 : 6 * DAY + 630] *= 8
    same_time_next_day = 7 * DAY + 597
    assert (
        forecast(spiked[:same_time_next_day]).rate
        < 1.15 * forecast(rates[:same_time_next_day]).rate
    )


def test_a_gap_is_not_taken_for_silence():
    rates = office(MONDAY, 6)
    rates[4 * DAY : 4 * DAY + 14 * 60] = np.nan
    assert forecast(rates[: 4 * DAY + 14 * 60 + 2]).rate == pytest.approx(22, abs=4)
    assert forecast(rates[: 5 * DAY + 9 * 60 - 5]).rate >= 18


def test_a_stale_forecast_is_none():
    assert fitted(noisy([5] * 100)).forecast(60 * (MONDAY + 110)) is None


def test_a_surge_is_followed_with_room_to_spare():
    rates = noisy([5] * (2 * DAY + 7))
    forecaster = fitted(rates)
    forecaster.forecast(60 * (MONDAY + len(rates)))
    for at, rate in enumerate([10, 15, 15, 15], start=MONDAY + len(rates)):
        forecaster.observe(np.array([at]), np.array([rate], dtype=float))
        assert forecaster.forecast(60 * (at + 1)).rate >= 1.09 * rate


@pytest.mark.parametrize("minutes_in", [1, 2, 12, 19, 25])
def test_a_forecast_that_is_rebuilt_in_a_surge_is_the_one_that_was_kept_up(minutes_in):
    """The hourly refit falls in the surge's tenth minute."""
    rates = noisy([4] * (2 * DAY - 10) + [15] * minutes_in)
    kept_up = fitted(rates[: 2 * DAY - 15])
    for at in range(2 * DAY - 15, len(rates)):
        kept_up.observe(np.array([MONDAY + at]), rates[at : at + 1])
        latest = kept_up.forecast(60 * (MONDAY + at + 1))
    assert latest.rate == pytest.approx(forecast(rates).rate)
    assert latest.rate > 15 or minutes_in > 20


def test_a_rebuilt_forecast_is_the_one_that_was_kept_up():
    rates = office(MONDAY, 2)[:-100]
    kept_up = Forecaster(ForecastConfig(UTC, 300, 0.01, 2))
    for at, rate in enumerate(rates):
        kept_up.observe(np.array([MONDAY + at]), np.array([rate]))
    assert kept_up.forecast(60 * (MONDAY + len(rates))) == forecast(rates)


@pytest.mark.parametrize(("forecast", "share"), [({}, 0.01), ({"shortfallPercent": 8}, 0.08)])
def test_the_shortfall_comes_from_the_manifest(forecast, share):
    policy = interpret(raw_spec(prewarm={"forecast": forecast}), SETTINGS).policy
    assert forecast_config(policy, GroupState()).shortfall == share


@pytest.mark.parametrize("allowed", [0.02, 0.08])
def test_headroom_meets_the_stated_shortfall_without_wasting_it(allowed):
    chance, level = np.random.default_rng(1), [0.0]
    for step in chance.normal(0, 0.05, 6 * DAY - 1):
        level.append(0.9 * level[-1] + step)
    rates, learning = noisy(40 * np.exp(level)), 3 * DAY
    forecaster, ordered = fitted(rates[:learning], shortfall=allowed), []
    for at in range(learning, len(rates)):
        ordered.append(2 * np.ceil(forecaster.forecast(60 * (MONDAY + at)).rate / 2 + 0.15))
        forecaster.observe(np.array([MONDAY + at]), rates[at : at + 1])
    ready = np.lib.stride_tricks.sliding_window_view(ordered, 6).min(1)
    demand = rates[learning + 5 :]
    assert allowed / 4 < demand[demand > ready].sum() / demand.sum() < 1.2 * allowed


def test_a_longer_cold_start_is_learned_again_from_the_history_held():
    rates = office(MONDAY, 5)[: 4 * DAY + 9 * 60 - 20]
    forecaster, now = fitted(rates), 60 * (MONDAY + len(rates))
    assert forecaster.forecast(now).rate < 5
    forecaster.adopt(ForecastConfig(UTC, 1200, 0.01, 2))
    assert forecaster.forecast(now).rate >= 18


def test_it_names_the_next_peak():
    profile = forecast(office(MONDAY, 3)).profile
    at, rate = profile[profile[:, 1].argmax()]
    assert 9 <= datetime.fromtimestamp(at, UTC).hour < 17
    assert rate == pytest.approx(20, rel=0.1)


def test_an_hourly_peak_is_led_before_there_is_a_day_of_history():
    rates = noisy(np.where(np.arange(DAY) % 60 >= 50, 20, 4))
    assert 20 <= forecast(rates[: 20 * 60 + 46]).rate <= 1.5 * 22


def test_a_pool_of_one_gets_its_second_replica_before_it_is_full():
    assert forecast(np.linspace(0.2, 1.9, 30)).rate > 2


def test_a_reserve_for_frequent_surges_stands_between_them():
    rates = noisy([10] * 6 * DAY)
    for start in np.random.default_rng(0).integers(0, 5 * DAY, 40):
        rates[start : start + 20] = 23
    assert 23 <= forecast(rates).rate <= 1.5 * 23


@pytest.mark.parametrize("history", [63, DAY + 60])
def test_a_new_level_that_has_held_still_is_not_expected_to_go_on_rising(history):
    rates = noisy([1.4] * history + list(np.linspace(1.4, 14, 30)) + [14] * 50)
    assert 14 <= forecast(rates).rate <= 1.11 * rates[-30:].max()


@pytest.mark.parametrize("loading_passes", range(1, 7))
def test_status_shows_the_forecast_as_soon_as_its_history_has_loaded(loading_passes, monkeypatch):
    world = World(demand=3, model=KNOWN).warmed()
    with monkeypatch.context() as patched:
        patched.setattr(world.sim.forecasts, "follow", lambda *_: None)
        world.run_until(lambda: "Loading" in world.status.forecast.message, minutes=2)
        for _ in range(loading_passes):
            world.step()
    world.step()
    assert world.status.forecast.requests_per_second == pytest.approx(3, rel=0.2)
