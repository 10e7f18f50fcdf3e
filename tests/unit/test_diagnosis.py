import functools
import math

import numpy as np
import pytest

from shorttail.decide.assess.diagnosis import load_explains
from shorttail.decide.assess.health import check
from shorttail.decide.histogram import Histogram, Samples
from shorttail.decide.inputs import Load, Pool
from shorttail.decide.policy import resolve
from shorttail.decide.state import Breaker, Learned
from shorttail.decide.traffic.breaker import next_breaker
from tests.support.specs import spec

ROUTED = {"model": {"capacity": {"requestsPerSecond": 4}}}


@pytest.mark.parametrize(("seconds_since_cut", "overloaded"), [(20, True), (90, False)])
def test_load_explains_a_breach_only_if_it_shows_at_once(seconds_since_cut, overloaded):
    """Later load is what the others had no room for, and they must go on warming to take it."""
    policy = resolve(spec(), scrape_seconds=15)
    late = Samples((Histogram((0.75, math.inf), (0, 100)),))
    health = check(policy, Pool("p", evidence=(late,)))
    cut = next_breaker(policy, Breaker(0.02, 0, 0), health, 0.5, True, seconds_since_cut)
    assert (cut.overloaded, cut.limit) == (overloaded, 0.35 if overloaded else 0.02)


@pytest.mark.parametrize(
    ("arriving", "waiting", "explained"),
    [(4.3, 0, False), (4.6, 0, True), (3.5, 2, True), (3, 2, False)],
)
def test_without_a_queue_only_load_beyond_chance_explains_a_breach(arriving, waiting, explained):
    policy = resolve(spec(**ROUTED), scrape_seconds=15)
    pool = Pool("p", replicas=1, ready=1, load=Load(arriving=arriving, waiting=waiting))
    assert load_explains(policy, Learned(), pool) == explained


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
