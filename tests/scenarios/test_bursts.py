"""A burst orders no more than 1.5 times the replicas that it needs, then or later."""

import math
from dataclasses import replace
from datetime import UTC

import numpy as np
import pytest

from shorttail.decide.loop import decide
from shorttail.decide.tuning import DEFAULT_TUNING
from shorttail.forecast import DAY
from shorttail.forecast.config import ForecastConfig
from shorttail.forecast.forecaster import Forecaster
from tests.support.bursts import SHAPES, Traffic, arrivals, overshoots
from tests.support.world import World


def forecasting_world(monkeypatch, past):
    """Replicas serve 4 requests a second. The forecast has seen `past`, and then sees arrivals."""
    model = {"capacity": {"requestsPerSecond": 4}, "replicas": {"min": 1, "max": 1000}}
    world = World(demand=past[-1], model=model)
    world["only"].capacity, world["only"].ready_at = 4.5, [0] * round(past[-1] / 4 + 1)
    forecaster, counted = Forecaster(ForecastConfig(UTC, world.cold_start, 0.01, 4)), 0
    forecaster.observe(int(world.now // 60) + np.arange(-len(past), 0), past)

    def decide_with_outlook(snapshot, state, now):
        nonlocal counted
        if now % 60 == 0:
            rate, counted = (world.sent - counted) / 60, world.sent
            forecaster.observe(np.array([int(now // 60) - 1]), np.array([rate]))
        group = replace(snapshot.primary, forecast=forecaster.forecast(now))
        return decide(replace(snapshot, groups=(group,)), state, now)

    monkeypatch.setattr("tests.support.world.decide", decide_with_outlook)
    return world


def test_a_burst_that_has_ended_orders_no_fleet(monkeypatch):
    usual = 40 * SHAPES["flat after a ramp"](np.arange(-DAY - 30, 0))
    world = forecasting_world(monkeypatch, arrivals(usual, noisy=True))
    world.run(5)
    world.demand, needed = 100, 100 / 4
    world.run(15)
    assert world.ready() >= needed

    # The replicas that worked off the burst's queue have gone by now.
    world.demand, world.most_replicas = 40, 0
    world.run(60)
    assert world.most_replicas <= 1.5 * needed
    assert world.ordered() <= 1.5 * 40 / 4


@pytest.mark.parametrize(("usual", "times"), [(8, 2), (8, 4), (40, 2.5), (40, 4)])
def test_the_queue_of_patient_clients_orders_no_fleet_either(monkeypatch, usual, times):
    world = forecasting_world(monkeypatch, arrivals(np.full(300, usual), noisy=True))
    world["only"].patience = 600
    world.run(5)
    world.demand = usual * times
    needed = math.ceil(world.demand / (4 * DEFAULT_TUNING.target_utilisation))
    world.run(20)
    assert needed < world.most_replicas <= 1.5 * needed
    assert not world["only"].queue


@pytest.mark.parametrize(
    "traffic",
    [
        Traffic("flat", noisy=False, history_minutes=100),
        Traffic("flat after a ramp", noisy=True, history_minutes=DAY + 35),
        Traffic("ramp up", noisy=True, history_minutes=100),
        Traffic("ramp down", noisy=False, history_minutes=DAY + 35),
        Traffic("daily rise", noisy=False, history_minutes=8 * DAY),
        Traffic("daily trough", noisy=True, history_minutes=3 * DAY, rate=14),
        Traffic("after office hours", noisy=True, history_minutes=DAY + 35, cold_start_minutes=15),
    ],
    ids=lambda traffic: traffic.shape,
)
def test_no_burst_orders_more_than_half_as_much_again_as_it_needed(traffic):
    for ratio in overshoots(traffic, [(2, 30), (4, 5)]):
        assert 1 <= ratio <= 1.5
