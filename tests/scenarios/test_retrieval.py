import pytest

from tests.support.specs import GATEWAY, TWO_REGIONS
from tests.support.world import World

BUDGET = {"budget": {"target": "1s", "stages": [{"name": "retrieval", "target": "100ms"}]}}


def rag(application, demand=3, regions=TWO_REGIONS, **changes):
    return World(
        demand=demand,
        regions=regions,
        routing=GATEWAY,
        sla=BUDGET,
        model={"capacity": {"requestsPerSecond": 4}, "replicas": {"max": 12}},
        retrieval={"index": "docs", "application": application},
        **changes,
    )


def test_slow_retrieval_in_the_pod_moves_what_fits_and_buys_no_gpu():
    world = rag("InPod", demand=6)
    world.run(30)
    world["east"].slow_retrieval = world["east"].slow_share = 1
    writes = world.run(30)
    assert 50 <= world["west"].weight <= 75
    assert [write for write in writes if isinstance(write, tuple)] == []
    assert world.status.reason == "SlowRetrieval"

    world["east"].slow_retrieval = world["east"].slow_share = 0
    world.run_until(lambda: world["east"].weight == 100, 20)


def test_slow_retrieval_in_a_separate_application_is_only_reported():
    world = rag("Separate")
    world.run(30)
    world["east"].slow_retrieval = True
    assert world.run(30) == []
    assert world.status.pools[0].retrieval.state == "Breached"


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("regions", [TWO_REGIONS, [{"name": "east"}, {"name": "west"}]])
def test_callers_stay_in_their_region_once_it_has_been_sized_for_them(regions, seed):
    world = rag("Separate", demand=14, regions=regions, seed=seed)
    world["east"].callers, world["west"].callers = 0.2, 0.8
    world.run(60)
    world.sent = world.slow = 0
    world.run(60)
    assert world.splits.by_region["west"]["west"] == 100
    assert world.splits.by_region["east"]["east"] == 100
    assert 3 <= world.ready("west") <= world.ordered() - 1 <= 5
    assert world.slow / world.sent < 0.05


def test_callers_leave_a_slow_region_and_come_back():
    world = rag("Separate", demand=6)
    world["east"].callers = world["west"].callers = 0.5
    world.run(40)
    world["west"].slow_share = 1
    world.run(15)
    assert world.share("west") <= 0.03
    world.restart()
    world["west"].slow_share = 0.01
    world.run(40)
    assert world.share("west") == 0.5


def test_traffic_that_names_no_region_follows_priority_and_rewrites_nothing():
    world = rag("Separate", demand=5.5)
    world.run(30)
    assert world.run(240) == []
    assert world.splits.default == {"east": 100, "west": 0}
