import pytest

from tests.support.specs import GATEWAY, TWO_REGIONS
from tests.support.world import KNOWN, SLOW, World

BUDGET = {"budget": {"target": "1s", "stages": [{"name": "retrieval", "target": "100ms"}]}}


def rag(application, demand=3, regions=TWO_REGIONS, **changes):
    return World(
        demand=demand,
        regions=regions,
        routing=GATEWAY,
        sla=BUDGET,
        model=KNOWN | {"replicas": {"max": 12}},
        retrieval={"index": "docs", "application": application},
        **changes,
    ).warmed()


def test_slow_retrieval_in_the_pod_moves_what_fits_and_buys_no_gpu():
    world = rag("InPod", demand=6)
    world.fault("east", search_seconds=1.5, **SLOW)
    writes = world.run(15)
    assert 50 <= world.weight("west") <= 75
    assert [write for write in writes if isinstance(write, tuple)] == []
    assert world.status.reason == "SlowRetrieval"

    world.fault("east")
    world.run_until(lambda: world.weight("east") == 100, 20)


def test_slow_retrieval_in_a_separate_application_is_only_reported():
    world = rag("Separate", demand=2)
    world.fault("east", search_seconds=1.5)
    assert world.run(15) == []
    assert world.pool("east").retrieval.state == "Breached"


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("regions", [TWO_REGIONS, [{"name": "east"}, {"name": "west"}]])
def test_callers_stay_in_their_region_once_it_has_been_sized_for_them(regions, seed):
    world = rag("Separate", demand=14, regions=regions, seed=seed)
    world.clients.regions = {"east": 0.2, "west": 0.8}
    world.run(25)
    assert world.late_share(15) < 0.05
    assert world.weights("west")["west"] == world.weights("east")["east"] == 100
    assert 3 <= world.ready("west") <= world.ordered() - 1 <= 5


def test_callers_leave_a_slow_region_and_come_back():
    world = rag("Separate", demand=6)
    world.clients.regions = {"east": 0.5, "west": 0.5}
    world.run(10)
    world.fault("west", **SLOW)
    world.run(10)
    assert world.weights("east")["west"] + world.weights("west")["west"] <= 6
    world.restart()
    world.fault("west")
    world.run(20)
    assert (world.weights("east")["west"], world.weights("west")["west"]) == (0, 100)


def test_traffic_that_names_no_region_follows_priority_and_rewrites_nothing():
    world = rag("Separate", demand=5.5)
    assert world.run(90) == []
    assert world.weights() == {"east": 100, "west": 0}
