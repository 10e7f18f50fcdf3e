import functools
import itertools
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
from tests.support.specs import GATEWAY, TWO_REGIONS, spec
from tests.support.world import World

ROUTED = {
    "regions": TWO_REGIONS,
    "routing": GATEWAY,
    "model": {"capacity": {"requestsPerSecond": 4}},
}


def settled(demand=5.5, **changes):
    world = World(demand=demand, **ROUTED | changes)
    world.run(30)
    assert world["east"].weight == 100
    return world


def east_weights(writes):
    return [write["east"] for write in writes if isinstance(write, dict)]


def reversals(values):
    rises = [b > a for a, b in itertools.pairwise(values) if abs(b - a) > 0]
    return sum(a != b for a, b in itertools.pairwise(rises))


@pytest.mark.parametrize("seed", range(3))
def test_a_slow_region_loses_its_traffic_as_the_other_warms_and_gets_it_back(seed):
    world = settled(seed=seed)
    world["east"].slow_share = 1
    assert world.run_until(lambda: world["east"].weight < 100, 2) <= 30
    assert 4 * world.ready("west") >= 0.8 * world.demand * world["west"].weight / 100
    world.run_until(lambda: world["east"].weight == 1, 8)
    world.run(3)
    assert east_weights(world.run(60)) == []
    assert world.status.shifted == "west 99%"
    assert world.status.sla.state == "Met"

    world["east"].slow_share = 0.01
    returning = east_weights(world.run(30))
    assert returning == sorted(returning)
    assert (world["east"].weight, world.ordered("west")) == (100, 1)
    assert world.most_replicas <= 5


def test_a_pool_that_is_slow_only_at_times_keeps_the_larger_probe():
    world = settled(30, model={"capacity": {"requestsPerSecond": 4}, "replicas": {"max": 30}})
    world["east"].slow_share = 0.25
    world.run(15)
    assert world["east"].weight == 2


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("percentile", [95, 99])
def test_with_every_pool_in_breach_the_one_that_is_mostly_on_time_covers(percentile, seed):
    objective = {"metric": "TimeToFirstToken", "target": "750ms", "percentile": percentile}
    world = settled(seed=seed, sla={"objectives": [objective]})
    world["east"].slow_share, world["west"].slow_share = 1, 0.2
    world.run(20)
    world.restart()
    assert east_weights(world.run(40)) == []
    assert world["west"].weight >= 98
    assert world.most_replicas <= 5

    world["east"].slow_share = world["west"].slow_share = 0.001
    world.run(40)
    assert (world["east"].weight, world.ordered("west")) == (100, 1)


def test_a_slow_pool_does_not_grow_with_demand_until_its_traffic_returns():
    world = settled(model={"capacity": {"requestsPerSecond": 4}, "replicas": {"max": 20}})
    world["east"].slow_share = 1
    world.run(15)
    world.demand = 13
    world.run(30)
    assert (world.ordered("east"), world.ready("west") >= 4) == (2, True)

    world["east"].slow_share = 0.01
    world.run(20)
    world.sent = world.slow = 0
    world.run(30)
    assert (world["east"].weight, world.ordered("west")) == (100, 1)
    assert world.slow < 0.05 * world.sent


def test_a_window_is_met_while_a_pool_is_slow():
    office = {"name": "office", "start": "01:00", "end": "02:00", "replicas": 7}
    world = settled(prewarm={"windows": [office]})
    world["east"].slow_share = 1
    world.run(31)
    assert world.ready() >= 7


def test_pools_that_are_all_slow_still_grow_with_demand():
    world = settled()
    world["east"].slow_share = world["west"].slow_share = 1
    world.run(15)
    world.demand = 13
    world.run(30)
    assert world.ready() >= 4


def test_pools_that_are_equally_slow_are_not_warmed_for_one_another():
    world = settled()
    world["east"].slow_share = world["west"].slow_share = 1
    world.run(30)
    assert world.run(40) == []
    assert world.ordered() == 3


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


def test_going_back_traffic_leaves_before_replicas_do():
    world = settled()
    world["east"].slow_share = 1
    world.run(15)
    world["east"].slow_share = 0
    world.run_until(lambda: world.ordered("west") == 1, 30)
    assert world["west"].weight * world.demand / 100 <= 4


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


def test_traffic_returns_overnight_with_nothing_to_measure():
    world = settled()
    world["east"].slow_share = 1
    world.run(10)
    world.demand = 0
    world.run_until(lambda: world["east"].weight == 100, 30)


def test_recovery_is_never_declared_on_no_data():
    world = settled()
    world["east"].slow_share = 1
    world.run(10)
    world["east"].slow_share, world.blind = 0, True
    assert world.run(60) == []


def test_a_restart_mid_breach_changes_nothing():
    world = settled()
    world["east"].slow_share = 1
    world.run(15)
    world.restart()
    assert world.run(10) == []


def test_a_region_with_no_endpoint_loses_its_share_at_once_even_when_blind():
    world = settled()
    world.blind, world["east"].gpus = True, 0
    assert {"east": 0, "west": 100} in world.run(0.2)
    assert world.ordered("west") == 2


def test_a_stalled_region_loses_its_share():
    world = settled()
    world["east"].stalled = True
    world.run_until(lambda: world["east"].weight == 0, 2)
    assert world.status.sla.state == "Stalled"


def test_a_burst_spills_while_replicas_load_and_then_comes_home():
    world = settled(3)
    world.demand = 9
    world.run_until(lambda: world["west"].weight >= 30, 2)
    world.run(40)
    assert (world["east"].weight, world.ordered("west")) == (100, 1)
    assert world.most_replicas <= 7


def test_equal_regions_share_by_their_replicas():
    world = World(demand=12, **ROUTED | {"regions": [{"name": "east"}, {"name": "west"}]})
    world.run(40)
    assert (world["east"].weight, world.ordered("east"), world.ordered("west")) == (50, 2, 2)


def test_a_pool_that_keeps_relapsing_is_tried_less_and_less_often():
    world = settled()
    world.writes.clear()
    for _ in range(3 * 360):
        world["east"].slow_share = 1 if world["east"].weight > 20 else 0
        world.step()
    assert world.status.pools[0].cut.relapses >= 3
    assert reversals(east_weights(world.writes)) < 20


def test_a_region_without_the_index_gets_no_inference():
    world = World(demand=5, **ROUTED, retrieval={"index": "docs"})
    world["east"].has_index = False
    world.run(30)
    assert (world.ordered("east"), world["west"].weight) == (0, 100)
    assert world.condition("Colocated").status == "True"


def test_a_brief_index_outage_moves_traffic_and_keeps_the_gpus():
    world = settled(3, retrieval={"index": "docs"})
    world["east"].has_index = False
    world.run(4)
    assert world["west"].weight > 90
    assert world.ready("east") >= 1
    world["east"].has_index = True
    world.run_until(lambda: world["east"].weight == 100, 2)


def test_with_the_index_nowhere_serving_goes_on():
    world = settled(retrieval={"index": "docs"})
    world["east"].has_index = world["west"].has_index = False
    world.run(30)
    assert world["east"].weight == 100
    assert world.ready("east") >= 2
    assert world.condition("Colocated").reason == "NoRegionHasIndex"


@pytest.mark.parametrize("maximum", [1, 2, 8])
def test_a_move_is_warm_in_the_new_region_before_it_leaves_the_old(maximum):
    model = {"capacity": {"requestsPerSecond": 4}, "replicas": {"max": maximum}}
    common = {"routing": GATEWAY, "model": model}
    world = World(demand=min(6, 3 * maximum), regions=[{"name": "east"}], **common)
    world.run(30)
    world.edit(regions=[{"name": "west"}], **common)
    for _ in range(6 * 40):
        world.step()
        assert world.ready() >= 1
    assert (world.ordered("east"), world["west"].weight) == (0, 100)


def test_replicas_that_cannot_be_scheduled_are_ordered_in_the_next_region():
    world = settled(model=ROUTED["model"] | {"replicas": {"max": 12}})
    world["east"].gpus, world.demand = 2, 20
    world.run(30)
    world.sent = world.slow = 0
    world.run(30)
    assert world.ready("west") >= 4
    assert world.slow / world.sent < 0.05
    assert world.status.reason == "GPUUnavailable"


def test_a_new_resource_with_a_standby_and_no_capacity_stays_small():
    world = World(demand=1, regions=TWO_REGIONS, routing=GATEWAY)
    world.run(30)
    assert (world.most_replicas, world["east"].weight) == (2, 100)
