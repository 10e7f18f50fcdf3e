"""Takes demand a minute at a time, and says what to have ready one cold start ahead."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from shorttail.forecast import DAY, Floats, Forecast, Minutes, ceiling, features
from shorttail.forecast.calendar import earlier_days
from shorttail.forecast.config import (
    FIRST_MINUTES,
    PROFILE_STEP_MINUTES,
    REFIT_MINUTES,
    ForecastConfig,
)
from shorttail.forecast.headroom import MARGINS, RESERVES, Headroom
from shorttail.forecast.history import History
from shorttail.forecast.regression import Regression
from shorttail.forecast.risk import Risk, late_by_replicas


@dataclass(frozen=True, slots=True)
class _Prediction:
    """Roots of the rate, for the next minute and for one cold start ahead."""

    inputs: features.Features
    mean: Floats
    error: Floats
    most: Floats
    """The ceiling of each minute, which is a rate and not a root."""


class Forecaster:
    def __init__(self, config: ForecastConfig) -> None:
        self._start(config)

    def _start(self, config: ForecastConfig) -> None:
        self._config, self._horizons = config, (1, config.horizon)
        self._history: History | None = None
        self._models: tuple[Regression, Regression] | None = None
        self._headroom = Headroom()
        self._fitted_until = 0
        self._rows = self._missed = self._demand = 0.0
        self._errors, self._sharpness = np.zeros((2, 1)), np.zeros((2, 1))
        self._profile: Floats | None = None
        self._late_in_past: tuple[float, tuple[float, ...]] | None = None
        """A capacity, and the late requests in the history for each number of such replicas."""
        self._forecast: tuple[int, Forecast] | None = None
        self._surge_limit = (0, math.inf)
        """The minute after the latest forecast, and the rate that would be a surge in it."""
        self._surge_at = -math.inf

    @property
    def last_minute(self) -> int | None:
        return self._history.last if self._history else None

    def fits(self, config: ForecastConfig) -> bool:
        """A slightly shorter cold start is not worth learning everything again for."""
        learned, asked = self._horizons[1], config.horizon
        same = (config.zone, config.shortfall) == (self._config.zone, self._config.shortfall)
        return same and 0.7 * learned <= asked <= learned

    def adopt(self, config: ForecastConfig) -> None:
        if self.fits(config):
            self._config = config
            return
        history = self._history
        self._start(config)
        if history:
            self.observe(*history.export())

    def observe(self, minutes: Minutes, rates: Floats) -> None:
        """Mean requests a second in each of some minutes, ascending. Known ones are ignored."""
        if self._history is None and len(minutes):
            self._history = History(int(minutes[0]), float(rates[0]))
            self._start_period(self._history)
        history = self._history
        while history and (start := minutes.searchsorted(history.last, "right")) < len(minutes):
            hour_end = (minutes[start] // REFIT_MINUTES + 1) * REFIT_MINUTES
            end = minutes.searchsorted(hour_end)
            added = minutes[start:end]
            history.add(added, rates[start:end])
            self._note_surge(history, added[added > minutes[-1] - self._config.surge_minutes])
            if history.last == hour_end - 1 or history.last - self._fitted_until > REFIT_MINUTES:
                self._refit(history)
                self._start_period(history)

    def forecast(self, now: float) -> Forecast | None:
        history = self._history
        if history is None or history.last - history.first + 1 < FIRST_MINUTES:
            return None
        if now / 60 - (history.last + 1) > self._config.stale_minutes:
            return None
        if self._forecast is None or self._forecast[0] != history.last:
            self._forecast = history.last, self._look_ahead(history)
        return self._forecast[1]

    def risk(self, now: float, capacity: float) -> Risk | None:
        if self._history is None or (forecast := self.forecast(now)) is None:
            return None
        if self._late_in_past is None or self._late_in_past[0] != capacity:
            self._late_in_past = capacity, late_by_replicas(self._history.export()[1], capacity)
        return Risk(self._config, capacity, forecast, self._late_in_past[1])

    def _start_period(self, history: History) -> None:
        self._fitted_until = history.last
        self._days = earlier_days(history.last + 1, history.first + 30, self._config.zone)
        self._profile = self._late_in_past = None

    def _predict(self, history: History, minutes: Minutes) -> _Prediction:
        inputs = features.extract(history, minutes, self._horizons, self._days)
        if self._models is None:
            change, spread = (np.zeros(x.shape[::2]) for x in (inputs.change, inputs.spread))
            change[1, features.TREND] = -0.9
            spread[:, features.VOLATILITY] = 0.6
            self._models = Regression(change), Regression(spread)
        usual_error = self._errors / max(1, self._rows)
        least = np.maximum(0.3 * usual_error, 0.002 + 0.004 * inputs.level)
        rise, error = self._models[0].predict(inputs.change), self._models[1].predict(inputs.spread)
        # Regression hedges. A sharp step that comes on most days is taken at its full height.
        sharp = inputs.habit > self._config.surge_errors * np.maximum(usual_error, least)
        rise = np.where(sharp, np.maximum(rise, inputs.habit), rise)
        most = ceiling.above(inputs.peak**2, self._config)
        on_plateau = self._config.plateau_room * inputs.peak**2
        most = np.where(inputs.plateau, np.minimum(most, on_plateau), most)
        mean = np.minimum(np.maximum(0, inputs.level + rise), np.sqrt(most))
        return _Prediction(inputs, mean, np.maximum(least, error), most)

    def _note_surge(self, history: History, minutes: Minutes) -> None:
        """Each minute is held to its forecast from the minute before, in loaded history too."""
        if not (self._rows and len(minutes)):
            return
        if minutes.tolist() == [self._surge_limit[0]]:
            limits = np.array(self._surge_limit[1:])
        else:
            limits = self._surge_limits(self._predict(history, minutes - 1))
        self._surge_at = max(
            [self._surge_at, *minutes[history.roots(minutes) ** 2 > limits].tolist()]
        )

    def _surge_limits(self, guess: _Prediction) -> Floats:
        limits: Floats = (guess.mean[0] + self._config.surge_errors * guess.error[0]) ** 2
        return limits

    def _covered(self, guess: _Prediction, margins: Floats) -> Floats:
        """The rate to have ready, by minute and margin."""
        sharpness = (
            _sharpness(guess) - self._sharpness / self._rows if self._rows else 0 * guess.mean
        )
        widths = np.maximum(
            0, margins + self._config.cheap_cover * np.minimum(2, sharpness)[:, :, None]
        )
        roots = (guess.mean[:, :, None] + widths * guess.error[:, :, None]).max(0)
        covered: Floats = np.minimum(roots**2, guess.most[:, None])
        return covered

    def _reserved(self, history: History, guess: _Prediction, reserves: Floats) -> Floats:
        """By minute and reserve. A surge can come at any hour, so all history sets its ceiling."""
        most = ceiling.above(np.array(history.peak() ** 2), self._config)
        return np.minimum(reserves * guess.inputs.usual[:, None] ** 2, most)

    def _look_ahead(self, history: History) -> Forecast:
        guess = self._predict(history, np.array([history.last]))
        before, latest = history.roots(np.array([history.last - 1, history.last])) ** 2
        rate = self._covered(guess, np.array([self._headroom.margin]))[0, 0]
        # What was learned of ordinary days says that a jump will fade. In a surge, believe it.
        if self._surge_at == history.last:
            growth = min(
                self._config.surge_growth_minutes * (latest - before),
                self._config.surge_most_growth * latest,
            )
            rate = max(rate, min(latest + growth, guess.most[0]))
        if history.last - self._surge_at < self._config.surge_minutes:
            rate = max(rate, self._config.surge_room * latest)
        if reserve := self._headroom.reserve:
            rate = max(rate, self._reserved(history, guess, np.array([reserve]))[0, 0])
        self._surge_limit = history.last + 1, float(self._surge_limits(guess)[0])

        if self._profile is None:
            self._profile = self._coming_day(history)
        return Forecast(
            rate=float(rate),
            expected=float(guess.mean[:, 0].max() ** 2),
            root_error=float(guess.error[1, 0]),
            history_minutes=history.last - history.first + 1,
            error_share=self._missed / self._demand if self._demand else None,
            shortfall_share=self._headroom.shortfall,
            profile=self._profile,
        )

    def _refit(self, history: History) -> None:
        far, config = self._horizons[1], self._config
        count = min(2 * REFIT_MINUTES, history.last - self._fitted_until)
        minutes = np.arange(history.last - far - count + 1, history.last)
        # A forecast is judged once its minute has come. Newer ones only say what stayed ordered.
        targets = minutes[:count] + np.array(self._horizons)[:, None]
        measured = history.measured(np.vstack([minutes[:count] - 2, minutes[:count], targets]))
        usable = np.flatnonzero(measured.all(0))
        guess = self._predict(history, minutes)
        if not len(usable) or self._models is None:
            return
        covered = self._covered(guess, MARGINS)

        outcome = history.roots(targets)[:, usable]
        demand, miss = outcome[1] ** 2, outcome - guess.mean[:, usable]
        size = abs(miss) + config.under_weight * miss
        keep = 0.5 ** (count / config.model_half_life_minutes)
        moved = outcome - guess.inputs.level[usable]
        self._models[0].learn(guess.inputs.change[:, usable], moved, keep)
        self._models[1].learn(guess.inputs.spread[:, usable], size, keep)
        self._rows = keep * self._rows + len(demand)
        self._errors = keep * self._errors + size.sum(1, keepdims=True)
        self._sharpness = keep * self._sharpness + _sharpness(guess)[:, usable].sum(
            1, keepdims=True
        )
        self._missed = keep * self._missed + abs(demand - guess.mean[1, usable] ** 2).sum()
        self._demand = keep * self._demand + demand.sum()

        if self._rows > config.calibrate_after_minutes / 2:
            reserves = self._reserved(history, guess, RESERVES)
            ordered = np.maximum(covered[:, :, None], reserves[:, None, :])
            if config.capacity:
                # Replicas come whole, and the release band keeps a little more.
                ordered = (
                    np.ceil(ordered / config.capacity + config.kept_replicas) * config.capacity
                )
            ready = sliding_window_view(ordered, far, axis=0).min(-1)[usable]
            daily = DAY * self._demand / self._rows
            keep = 0.5 ** (count / config.headroom_half_life_minutes)
            self._headroom.score(ready, demand, daily, config, keep)
        if self._rows > config.calibrate_after_minutes:
            self._headroom.choose(config)

    def _coming_day(self, history: History) -> Floats:
        """The usual rate over the next 23 hours, for status to name the next peak."""
        parts = [np.empty((0, 2))]
        for start in range(self._fitted_until + 1, self._fitted_until + 23 * 60, 6 * 60):
            days = earlier_days(start, history.first, self._config.zone)
            minutes = np.arange(start, min(start + 6 * 60, self._fitted_until + 23 * 60 + 1))
            if len(days.lags):
                usual = np.median(history.roots(minutes - days.lags[days.alike, None]), axis=0)
                rates = usual.reshape(-1, PROFILE_STEP_MINUTES).mean(1) ** 2
                parts.append(np.column_stack([60 * minutes[::PROFILE_STEP_MINUTES], rates]))
        return np.concatenate(parts)


def _sharpness(guess: _Prediction) -> Floats:
    return np.log(np.maximum(guess.mean / guess.error, 1))
