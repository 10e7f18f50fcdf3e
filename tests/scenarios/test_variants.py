"""One model on several kinds of hardware."""

import pytest

from shorttail.kube import kinds
from shorttail.sim.clients import Tally
from tests.support.specs import GATEWAY, TWO_REGIONS, existing
from tests.support.world import KNOWN, NO_FORECAST, SLOW, World

COLD_START = 300
FAST = {"name": "fast", "nodeSelector": {"gpu": "fast"}}
SMALL = {
    "name": "small",
    "priority": 1,
    "nodeSelector": {"gpu": "small"},
    "args": ["--sim-step=37.2ms", "--sim-prefill=0.05ms"],
}
"""A full batch takes 2.5 times as long for each step."""
GIVEN = [FAST | KNOWN, SMALL | {"capacity": {"requestsPerSecond": 1.5}}]
ZONES = [{"name": zone, "nodeSelector": {"zone": zone}} for zone in "abc"]
ROUTED = {"routing": GATEWAY}
WAYS_IN = pytest.mark.parametrize(
    "way_in", [ROUTED, {}, {"frontDoor": {"queue": {}}}], ids=["route", "service", "queue"]
)


def with_variants(variants, demand, way_in=ROUTED, model=None, **changes):
    model = {"variants": variants, "replicas": {"min": 1, "max": 20}} | (model or {})
    world = World(demand=demand, model=model, **way_in, **changes)
    if "frontDoor" in way_in:
        world.sim.clients = {"chat-door": world.clients}
    return world.warmed()


def workload(name, **fields):
    target = {"apiVersion": "apps/v1", "kind": "Deployment", "name": f"chat-{name}"}
    return {
        "name": name,
        "scaleTargetRef": target,
        "service": f"chat-{name}",
        "port": 8000,
    } | fields


def scalings(writes, pool):
    return [write[1] for write in writes if isinstance(write, tuple) and write[0] == pool]


@WAYS_IN
def test_the_preferred_variant_is_filled_first(way_in):
    world = with_variants(GIVEN, 7, way_in, prewarm=NO_FORECAST)
    assert world.late_share(20) < 0.05
    assert (world.ordered("fast"), world.ordered("small")) in ((2, 0), (3, 0))


def test_the_rest_goes_to_the_next_variant_in_its_own_number_and_weights_follow_capacity():
    world = with_variants([GIVEN[0] | {"maxReplicas": 1}, GIVEN[1]], 8, prewarm=NO_FORECAST)
    assert world.late_share(30) < 0.05
    assert world.ordered("small") in (4, 5)
    assert world.weight("fast") == pytest.approx(45, abs=10)


def test_equal_priorities_share_the_load_by_capacity():
    variants = [GIVEN[0] | {"minReplicas": 2}, GIVEN[1] | {"priority": 0, "minReplicas": 2}]
    assert with_variants(variants, 5).weights() == {"fast": 73, "small": 27}


@WAYS_IN
@pytest.mark.parametrize("how", ["lost", "gpus"])
def test_the_next_variant_stands_in_at_once_and_leaves_only_when_the_first_is_warm(way_in, how):
    world = with_variants(GIVEN, 7, way_in)
    setattr(world.region("fast"), how, {"lost": True, "gpus": 0}[how])
    assert world.run_until(lambda: world.ready("small") >= 5, 10) <= COLD_START + 60
    world.run(10)
    assert world.late_share(10) < 0.05
    assert world.ordered("small") <= 7
    world.region("fast").lost, world.region("fast").gpus = False, 100
    assert world.late_share(40) < 0.05
    assert (world.ordered("small"), world.status.sla.state) == (0, "Met")
    assert not world.clients.tally.lost["failed"]


@pytest.mark.parametrize("minutes", [2, 4, 7, 10])
def test_nothing_oscillates_when_the_preferred_gpus_come_and_go(minutes):
    world = with_variants(GIVEN, 7)
    world.region("fast").gpus = 0
    world.run(20)
    world.clients.tally, before = Tally(), world.ordered("small")
    for gpus in (100, 0) * 4:
        world.region("fast").gpus = gpus
        # Demand and the forecast wander by a replica or two.
        assert all(abs(n - before) <= 2 for n in scalings(world.run(minutes), "small"))
    assert world.clients.tally.late_share(0.75) < 0.05


def test_each_variant_learns_its_own_capacity_and_cold_start():
    world = with_variants([FAST | {"maxReplicas": 1}, SMALL], 2)
    world.region("small").cold_start_seconds = 120
    for world.demand in (5, 8, 12):
        world.run(40)
    world.restart()
    world.run(2)
    fast, small = world.status.variants
    assert (fast.capacity.source, small.capacity.source) == ("Learned", "Learned")
    assert small.capacity.requests_per_second / fast.capacity.requests_per_second == pytest.approx(
        0.4, rel=0.2
    )
    assert (max(fast.cold_start.recent_seconds), max(small.cold_start.recent_seconds)) == (300, 120)
    assert world.late_share(20) < 0.05


def test_a_slow_zone_loses_its_traffic_and_gets_it_back():
    world = with_variants(ZONES, 9, model=KNOWN | {"replicas": {"min": 6, "max": 12}})
    assert sorted(world.weights().values()) == [33, 33, 34]
    world.fault("b", **SLOW)
    assert world.run_until(lambda: world.weight("b") <= 2, 2) <= 60
    world.fault("b")
    world.run(30)
    assert (world.weight("b"), world.ordered()) == (pytest.approx(33, abs=1), 6)


def test_a_regions_priority_comes_before_a_variants_and_its_limits_are_for_all_of_them():
    regions = [TWO_REGIONS[0] | {"maxReplicas": 4}, TWO_REGIONS[1]]
    variants = [GIVEN[0] | {"maxReplicas": 2}, GIVEN[1]]
    world = with_variants(variants, 13, regions=regions, prewarm=NO_FORECAST)
    world.run(10)
    pools = ("east-fast", "east-small", "west-fast", "west-small")
    assert list(map(world.ordered, pools)) in ([2, 2, 1, 0], [2, 2, 2, 0])
    gauges = [
        (g.name, labels) for c in world.sim._controllers.values() for g, labels, _ in c.gauges
    ]
    assert len(gauges) == len(set(gauges))


def test_a_regions_minimum_goes_to_a_variant_that_has_gpus():
    world = with_variants(GIVEN, 2, regions=TWO_REGIONS)
    world.region("west/fast").gpus = 0
    world.run(15)
    assert world.ready("west-small") == 1


@WAYS_IN
@pytest.mark.parametrize("most", [1, 8])
def test_adding_and_removing_variants_fails_no_request(way_in, most):
    model = KNOWN | {"replicas": {"min": 1, "max": most}}
    world = with_variants(None, min(5, 2 * most), way_in, model)
    for variants, gone in ((GIVEN, "only"), (None, "fast")):
        world.clients.tally = Tally()
        world.edit(model=model | {"variants": variants}, **way_in)
        world.run(25)
        assert not world.clients.tally.lost
        assert world.clients.tally.late_share(0.75) < 0.05
        assert (kinds.DEPLOYMENT, "sim", world._deployment(gone)) not in world.sim.api.objects


def test_variants_that_share_a_service_are_warned_of_only_if_they_differ():
    assert "small can serve less" in with_variants(GIVEN, 3, {}).status.warnings[0]
    assert not with_variants(ZONES, 3, {}, KNOWN).status.warnings


def test_a_pin_names_a_variant():
    world = with_variants(GIVEN, 2, regions=TWO_REGIONS)
    until = {"shorttail.dev/pin-until": "2030-01-01T00:00:00Z"}
    world.annotate(until | {"shorttail.dev/pin-replicas": "west/small=3"})
    assert ("west-small", 3) in world.run(1)


def test_callers_that_name_a_region_stay_in_it_on_whichever_variant_serves():
    world = with_variants(GIVEN, 3, regions=TWO_REGIONS, retrieval={"index": "docs"})
    world.clients.regions = {"west": 0.5}
    world.region("west/fast").gpus = 0
    world.run(30)
    assert world.weights("west")["west-small"] == 100
    world.region("west/fast").gpus = 100
    world.run(40)
    assert (world.weights("west")["west-fast"], world.ordered("west-small")) == (100, 0)


def test_workloads_that_share_a_region_are_its_variants():
    workloads = [workload("a", maxReplicas=1), workload("b", priority=1)]
    model = existing(**KNOWN) | {"existing": None, "workloads": workloads}
    world = World(model=model, prewarm=NO_FORECAST, **ROUTED)
    for name in ("chat-a", "chat-b"):
        world.put_deployment(name, "vllm")
    world.demand = 9
    assert world.warmed().late_share(10) < 0.05
    assert (world.ordered("a"), world.ordered("b")) == (1, 2)
    assert "Scaled b from" in "".join(decision.message for decision in world.status.decisions)


@pytest.mark.parametrize("variants", [None, GIVEN], ids=["one pool", "two variants"])
def test_with_nowhere_else_to_order_a_node_autoscaler_sees_all_that_is_needed(variants):
    world = with_variants(variants, 3, model=KNOWN, prewarm=NO_FORECAST)
    first = "fast" if variants else "only"
    world.region(first).gpus, world.region("small").gpus = 1, 0
    world.demand = 5
    world.run(15)
    world.demand = 16
    world.run(20)
    assert world.ordered(first) >= 5
    assert not variants or world.ordered("small") >= 9


@pytest.mark.parametrize("way_in", [{}, ROUTED], ids=["no route", "route"])
@pytest.mark.parametrize(
    "variants",
    [
        GIVEN[1:],
        [GIVEN[0] | {"priority": 2}, GIVEN[1]],
        [ZONES[0] | KNOWN, *(v | {"priority": 3} for v in GIVEN)],
    ],
    ids=["removed", "reordered", "added in front"],
)
def test_an_edit_of_variants_behind_a_front_door_fails_no_request(variants, way_in):
    way_in = way_in | {"frontDoor": {"queue": {}}}
    world = with_variants(GIVEN, 3, way_in)
    world.sim.clients = {"chat" if "routing" in way_in else "chat-door": world.clients}
    world.clients.tally = Tally()
    world.edit(model={"variants": variants}, **way_in)
    world.run(12)
    assert not world.clients.tally.lost
    assert not world.weight("fast")


def test_at_the_maximum_replicas_still_move_back():
    world = with_variants(GIVEN, 9, model={"replicas": {"min": 1, "max": 4}})
    world.region("fast").gpus = 0
    world.run(20)
    world.region("fast").gpus = 100
    world.run(30)
    assert world.late_share(10) < 0.05
    assert world.most_replicas <= 5


@pytest.mark.parametrize("way_in", [ROUTED, {}], ids=["route", "service"])
def test_zones_shrink_to_one_replica_in_all(way_in):
    world = with_variants(ZONES, 9, way_in, KNOWN, prewarm=NO_FORECAST)
    world.demand = 1
    world.run(20)
    assert world.ordered() == 1


def test_a_restart_does_not_release_the_replicas_that_stood_in():
    world = with_variants(GIVEN, 7)
    world.region("fast").gpus = 0
    world.run(10)
    world.region("fast").gpus = 100
    world.run(5.25)
    world.restart()
    world.run(10)
    assert world.ordered("small") >= 5


def test_a_removed_variants_traffic_stays_in_the_history():
    world = with_variants(GIVEN, 3)
    world.edit(model={"variants": GIVEN[1:]}, **ROUTED)
    world.run(15)
    world.restart()
    world.step()
    assert "chat-fast" in world.sim.forecasts._followed["chat"][1]


def test_a_workload_whose_traffic_cannot_be_moved_keeps_a_replica():
    model = existing(**KNOWN) | {
        "existing": None,
        "workloads": [workload(n, region="east") for n in "ab"],
    }
    world = World(model=model, regions=TWO_REGIONS[:1])
    for name in ("chat-a", "chat-b"):
        world.put_deployment(name, "vllm")
    world.run(10)
    assert (world.ordered("a"), world.ordered("b")) == (1, 1)


def test_one_workload_cannot_be_the_model_and_its_fallback():
    model = existing() | {"existing": None, "workloads": [workload("a")]}
    again = workload("a", service="other") | {"name": "b"}
    fallback = {"engine": "vLLM", "workloads": [again], "replicas": {"max": 2}}
    world = World(model=model, fallback=fallback, **ROUTED)
    world.step()
    assert "Deployment chat-a would be two pools" in world.status.summary
