"""A burst orders no more than 1.5 times the replicas that it needs, then or later."""

import math

import numpy as np
import pytest

from shorttail.decide.tuning import DEFAULT_TUNING
from shorttail.forecast import DAY
from tests.support.bursts import SHAPES, Traffic, arrivals, overshoots
from tests.support.world import KNOWN, World

MODEL = KNOWN | {"replicas": {"min": 1, "max": 1000}}


def test_a_burst_that_has_ended_orders_no_fleet():
    world = World(demand=20, model=MODEL).warmed()
    past = arrivals(20 * SHAPES["flat after a ramp"](np.arange(-DAY - 30, 0)), noisy=True)
    world.sim.forecasts.give_history("chat", past, world.now)
    world.restart()
    world.run(2)
    world.demand, needed = 50, math.ceil(50 / 4)
    world.run(15)
    assert world.ready() >= needed

    # The replicas that worked off the burst's queue have gone by now.
    world.demand, world.most_replicas = 20, 0
    world.run(40)
    assert world.most_replicas <= 1.5 * needed
    assert world.ordered() <= 1.5 * 20 / 4


@pytest.mark.parametrize(("usual", "times"), [(8, 2.5), (8, 4), (20, 2.5), (16, 4)])
def test_the_queue_of_patient_clients_orders_no_fleet_either(usual, times):
    world = World(demand=usual, model=MODEL).warmed(history_minutes=300)
    world.clients.patience_seconds = 600
    world.demand = usual * times
    needed = math.ceil(world.demand / (4 * DEFAULT_TUNING.target_utilisation))
    world.run(6)
    world.run_until(lambda: not world.waiting(), 30)
    assert needed < world.most_replicas <= 1.5 * needed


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
