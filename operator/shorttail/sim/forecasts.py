"""Feeds each resource's real forecaster from the simulated Prometheus, a minute at a time."""

from collections import defaultdict
from collections.abc import Collection, Sequence

import numpy as np

from shorttail.forecast.config import ForecastConfig
from shorttail.forecast.forecaster import Forecaster
from shorttail.observe.cache.cluster import Key
from shorttail.observe.metrics.lineage import Lineage
from shorttail.sim.prometheus import Prometheus


class Forecasts:
    def __init__(self, prometheus: Prometheus, load_window_seconds: float) -> None:
        self._prometheus, self._span = prometheus, max(60, load_window_seconds)
        self._history: defaultdict[str, list[tuple[int, float]]] = defaultdict(list)
        """Each minute and its rate, by resource. It stands for what Prometheus has stored."""
        self._followed: dict[str, tuple[Forecaster, Collection[str]]] = {}

    def give_history(self, name: str, rates: Sequence[float], now: float) -> None:
        """Requests a second in each of the minutes up to now."""
        self._history[name] = list(enumerate(rates, int(now // 60) - len(rates)))

    def follow(
        self, key: Key, query: str, lineage: Lineage, config: ForecastConfig
    ) -> Forecaster | None:
        if key.name in self._followed:
            forecaster = self._followed[key.name][0]
            forecaster.adopt(config)
        elif self._prometheus.down:
            return None
        else:
            forecaster = Forecaster(config)
            _feed(forecaster, self._history[key.name])
        self._followed[key.name] = forecaster, lineage.deployments
        return forecaster

    def forget(self, key: Key) -> None:
        self._followed.pop(key.name, None)

    def on_minute(self, now: float) -> None:
        """While Prometheus is down, the minutes are stored, and fed when it is back."""
        for name, (forecaster, deployments) in self._followed.items():
            history = self._history[name]
            if (rate := self._prometheus.arrivals(deployments, self._span, now)) is not None:
                history.append((int(now // 60) - 1, rate))
            if not self._prometheus.down:
                behind = int(now // 60) - 1 - (forecaster.last_minute or 0)
                _feed(forecaster, history[-behind:])


def _feed(forecaster: Forecaster, history: Sequence[tuple[int, float]]) -> None:
    if history:
        minutes, rates = zip(*history, strict=True)
        forecaster.observe(np.array(minutes), np.array(rates, dtype=float))
