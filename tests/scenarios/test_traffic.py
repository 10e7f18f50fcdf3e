import itertools

import pytest

from tests.support.specs import GATEWAY, TWO_REGIONS
from tests.support.world import KNOWN, SLOW, World

ROUTED = {"regions": TWO_REGIONS, "routing": GATEWAY, "model": KNOWN}


def settled(demand=5.5, **changes):
    world = World(demand=demand, **ROUTED | changes).warmed()
    assert world.weight("east") == 100
    return world


def slow(world, *pools):
    for pool in pools:
        world.fault(pool, **SLOW)


def east_weights(writes):
    return [write.get("east", 0) for write in writes if isinstance(write, dict)]


def reversals(values):
    rises = [b > a for a, b in itertools.pairwise(values) if abs(b - a) > 0]
    return sum(a != b for a, b in itertools.pairwise(rises))


def comes_home(world, minutes):
    world.run_until(lambda: is_home(world), minutes)
    assert world.run(8) == []


def is_home(world):
    return (world.weight("east"), world.ordered("west")) == (100, 1)


@pytest.mark.parametrize("seed", range(3))
def test_a_slow_region_loses_its_traffic_as_the_other_warms_and_gets_it_back(seed):
    world = settled(seed=seed)
    slow(world, "east")
    assert world.run_until(lambda: world.weight("east") < 100, 2) <= 30
    assert 4 * world.ready("west") >= 0.8 * world.demand * world.weight("west") / 100
    world.run_until(lambda: world.weight("east") == 1, 8)
    world.run(3)
    assert east_weights(world.run(20)) == []
    assert world.status.shifted == "west 99%"
    assert world.status.sla.state == "Met"

    world.fault("east")
    world.writes.clear()
    comes_home(world, 30)
    assert east_weights(world.writes) == sorted(east_weights(world.writes))
    assert world.most_replicas <= 5


def test_a_pool_that_is_slow_only_at_times_keeps_the_larger_probe():
    world = settled(30, model=KNOWN | {"replicas": {"max": 30}})
    world.fault("east", delayed_percent=25, **SLOW)
    world.run(8)
    assert world.weight("east") == 2


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("percentile", [95, 99])
def test_with_every_pool_in_breach_the_one_that_is_mostly_on_time_covers(percentile, seed):
    objective = {"metric": "TimeToFirstToken", "target": "750ms", "percentile": percentile}
    world = settled(seed=seed, sla={"objectives": [objective]})
    slow(world, "east")
    world.fault("west", delayed_percent=20, **SLOW)
    world.run(20)
    world.restart()
    assert east_weights(world.run(15)) == []
    assert world.weight("west") >= 98
    assert world.most_replicas <= 5

    world.fault("east")
    world.fault("west")
    comes_home(world, 40)


def test_a_slow_pool_does_not_grow_with_demand_until_its_traffic_returns():
    world = settled(model=KNOWN | {"replicas": {"max": 20}})
    slow(world, "east")
    world.run(8)
    world.demand = 13
    world.run(15)
    assert (world.ordered("east"), world.ready("west") >= 4) == (2, True)

    world.fault("east")
    assert world.late_share(30) < 0.05
    assert is_home(world)


def test_a_window_is_met_while_a_pool_is_slow():
    office = {"name": "office", "start": "00:20", "end": "02:00", "replicas": 7}
    world = settled(prewarm={"windows": [office]})
    slow(world, "east")
    world.run(17)
    assert world.ready() >= 7


def test_pools_that_are_all_slow_still_grow_with_demand():
    world = settled()
    slow(world, "east", "west")
    world.run(10)
    world.demand = 13
    world.run(10)
    assert world.ready() >= 4


def test_pools_that_are_equally_slow_are_not_warmed_for_one_another():
    world = settled()
    slow(world, "east", "west")
    world.run(15)
    assert world.run(20) == []
    assert world.ordered() == 3


def test_going_back_traffic_leaves_before_replicas_do():
    world = settled()
    slow(world, "east")
    world.run(8)
    world.fault("east")
    world.run_until(lambda: world.ordered("west") == 1, 30)
    assert world.weight("west") * world.demand / 100 <= 4


def test_traffic_returns_overnight_with_nothing_to_measure():
    world = settled()
    slow(world, "east")
    world.run(8)
    world.demand = 0
    world.run_until(lambda: world.weight("east") == 100, 30)


def test_recovery_is_never_declared_on_no_data():
    world = settled()
    slow(world, "east")
    world.run(10)
    world.fault("east")
    world.sim.prometheus.down = True
    assert world.run(30) == []


def test_a_restart_mid_breach_changes_nothing():
    world = settled()
    slow(world, "east")
    world.run(10)
    world.restart()
    assert world.run(10) == []


def test_a_region_with_no_endpoint_loses_its_share_at_once_even_when_blind():
    world = settled()
    world.sim.prometheus.down = True
    world.step()
    world.region("east").gpus = 0
    assert {"west": 100} in world.run(0.2)
    assert world.ordered("west") == 2


def test_a_stalled_region_loses_its_share():
    world = settled()
    world.fault("east", stall=True)
    world.run_until(lambda: world.weight("east") == 0, 2)
    assert world.status.sla.state == "Stalled"


def test_a_burst_spills_while_replicas_load_and_then_comes_home():
    world = settled(2.5)
    world.demand = 9
    world.run_until(lambda: world.weight("west") >= 30, 2)
    world.run(12)
    assert is_home(world)
    assert world.most_replicas <= 7


def test_equal_regions_share_by_their_replicas():
    world = World(demand=12, **ROUTED | {"regions": [{"name": "east"}, {"name": "west"}]}).warmed()
    world.run(5)
    assert (world.weight("east"), world.ordered("east"), world.ordered("west")) == (50, 2, 2)


def test_a_pool_that_keeps_relapsing_is_tried_less_and_less_often():
    world = settled()
    for _ in range(4 * 120):
        world.fault("east", delay=1.5 * (world.weight("east") > 20))
        world.step()
    assert world.pool("east").cut.relapses >= 3
    assert reversals(east_weights(world.writes)) < 14


def test_a_region_without_the_index_gets_no_inference():
    world = World(demand=5, **ROUTED, retrieval={"index": "docs"})
    world.put_index_in("west")
    world.run(10)
    assert (world.ordered("east"), world.weight("west")) == (0, 100)
    assert world.condition("Colocated").status == "True"


def test_a_brief_index_outage_moves_traffic_and_keeps_the_gpus():
    world = settled(2.5, retrieval={"index": "docs"})
    world.put_index_in("west")
    world.run(4)
    assert world.weight("west") > 90
    assert world.ready("east") >= 1
    world.put_index_in("east", "west")
    world.run_until(lambda: world.weight("east") == 100, 2)


def test_with_the_index_nowhere_serving_goes_on():
    world = settled(retrieval={"index": "docs"})
    world.put_index_in()
    world.run(15)
    assert world.weight("east") == 100
    assert world.ready("east") >= 2
    assert world.condition("Colocated").reason == "NoRegionHasIndex"


@pytest.mark.parametrize("maximum", [1, 2, 8])
def test_a_move_is_warm_in_the_new_region_before_it_leaves_the_old(maximum):
    common = {"routing": GATEWAY, "model": KNOWN | {"replicas": {"max": maximum}}}
    world = World(demand=min(6, 3 * maximum), regions=[{"name": "east"}], **common).warmed()
    world.edit(regions=[{"name": "west"}], **common)
    for _ in range(4 * 20):
        world.step()
        assert world.ready() >= 1
    assert (world.ordered("east"), world.weight("west")) == (0, 100)


def test_replicas_that_cannot_be_scheduled_are_ordered_in_the_next_region():
    world = settled(model=KNOWN | {"replicas": {"max": 12}})
    world.region("east").gpus, world.demand = 2, 20
    world.run(10)
    assert world.late_share(10) < 0.05
    assert world.ready("west") >= 4
    assert world.status.reason == "GPUUnavailable"


def test_a_new_resource_with_a_standby_and_no_capacity_stays_small():
    world = World(demand=1, regions=TWO_REGIONS, routing=GATEWAY)
    world.run(30)
    assert (world.most_replicas, world.weight("east")) == (2, 100)
