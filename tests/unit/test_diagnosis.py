import functools
import math
from dataclasses import replace

import numpy as np
import pytest

from shorttail.api.conditions import Diagnosis
from shorttail.decide.assess.health import check
from shorttail.decide.histogram import Histogram, Samples
from shorttail.decide.inputs import Load, Pool
from shorttail.decide.policy import resolve
from shorttail.decide.state import Overload
from tests.support.objects import NOW
from tests.support.passes import decided
from tests.support.specs import spec

HEALTHY, OVERLOADED, SLOW = Diagnosis.HEALTHY, Diagnosis.OVERLOADED, Diagnosis.SLOW
FULL = Load(6, finishing=5, standing_queue=True, waiting=30, busy_replicas=1)


def steady(rps, **more):
    return Load(rps, latest=rps, finishing=rps, **more)


CASES = {
    "a few late": (steady(3), 2, HEALTHY),
    "busy and on time": (steady(4.6, waiting=1), 0, HEALTHY),
    "full, at its usual speed": (FULL, 50, OVERLOADED),
    "full, before any sample is late": (FULL, 0, OVERLOADED),
    "full, at half its speed": (replace(FULL, finishing=2.5), 50, SLOW),
    "a queue near capacity": (steady(3.5, waiting=2), 12, OVERLOADED),
    "a queue well under capacity": (steady(3, waiting=2), 12, SLOW),
    "a queue too short to make all late": (steady(3.5, waiting=2), 50, SLOW),
    "a burst that the mean does not show": (Load(2, 9, 2, waiting=20), 12, OVERLOADED),
    "no queue, some late, over capacity": (steady(4.3), 12, OVERLOADED),
    "no queue, all late, over capacity by chance": (steady(4.3), 50, SLOW),
    "no queue, all late, far over capacity": (steady(4.6), 50, OVERLOADED),
}


@pytest.mark.parametrize(("load", "late", "diagnosis"), CASES.values(), ids=CASES)
def test_only_a_pool_that_load_does_not_explain_has_its_breaker_opened(load, late, diagnosis):
    pool = decided(load, late, capacity_rps=4).pools[0]
    assert (pool.diagnosis, pool.after.breaker is not None) == (diagnosis, diagnosis is SLOW)


@pytest.mark.parametrize(
    ("seconds_ago", "late_then", "diagnosis"),
    [(60, 20, OVERLOADED), (60, 10, SLOW), (200, 20, SLOW)],
)
def test_an_overload_that_has_passed_excuses_only_its_own_late_requests(
    seconds_ago, late_then, diagnosis
):
    overload = Overload(NOW - seconds_ago, late_then)
    assert decided(steady(2), 20, 4, overload=overload).pools[0].diagnosis is diagnosis


@pytest.mark.parametrize(
    ("overload", "diagnosis"), [(Overload(NOW - 15), OVERLOADED), (None, SLOW)]
)
def test_a_queue_on_one_pod_of_many_is_a_fault_unless_an_overload_left_it(overload, diagnosis):
    load = steady(12, standing_queue=True, waiting=500, queue_growth=-2, busy_replicas=2.5)
    assert decided(load, 20, 4, replicas=6, overload=overload).pools[0].diagnosis is diagnosis


@pytest.mark.parametrize("demand", [0.2, 2])
def test_a_pool_with_three_percent_slow_causes_under_one_action_a_day(demand):
    """Every window of 100 days, judged every 10 s as the operator does."""
    days, chance, policy = 100, np.random.default_rng(0), resolve(spec(), scrape_seconds=15)
    arrived = chance.poisson(demand * 10, days * 8640)
    window = np.ones(round(policy.window_seconds / 10), dtype=int)
    counts, slows = (
        np.convolve(x, window, "valid") for x in (arrived, chance.binomial(arrived, 0.03))
    )

    @functools.cache
    def acts(count, slow):
        seen = Samples((Histogram((0.75, math.inf), (count - slow, count)),))
        return check(policy, Pool("p", evidence=(seen,))).breached

    acting = np.flatnonzero(list(map(acts, counts.tolist(), slows.tolist())))
    actions = 1 + (np.diff(acting) > len(window)).sum() if len(acting) else 0
    print(f"{actions / days} actions a day at {demand} requests a second")
    assert actions < days
    assert acts(round(demand * 120), round(demand * 40))


def test_an_engine_with_no_gauges_that_has_never_been_on_time_buys_no_gpus():
    plan = decided(steady(3), late=50)
    assert (plan.pools[0].diagnosis, plan.capacity_rps) == (SLOW, None)
