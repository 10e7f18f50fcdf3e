"""One bad pod among healthy ones: naming it, and replacing it when that is asked for."""

import pytest

from shorttail.sim.apiserver import Failure
from shorttail.sim.clients import Loss
from shorttail.sim.engines import Faults
from shorttail.sim.simulation import Simulation
from tests.support.specs import GATEWAY, TWO_REGIONS, existing
from tests.support.world import KNOWN, SLOW, World

REPLACE = {"pods": "Replace"}
PARTLY_SLOW = SLOW | {"delayed_percent": 30}
FAULTS = {
    "SlowPod": SLOW,
    "FailingPod": {"error_percent": 70},
    "StalledPod": {"stall": True},
}
COLD_START, WINDOW = 300, 120


def pool_of(replicas=3, demand=5, remediation=REPLACE, **changes):
    model = KNOWN | {"replicas": {"min": replicas, "max": replicas}} | changes.pop("model", {})
    world = World(demand=demand, model=model, remediation=remediation, **changes).warmed()
    world.run(1)
    return world


def advice(world):
    return world.condition("PodsHealthy").message


@pytest.mark.parametrize("reason", FAULTS)
def test_by_default_a_bad_pod_is_named_with_its_node_and_left_alone(reason):
    world = pool_of(2, demand=3, remediation={})
    pod = world.spoil(1, **FAULTS[reason])
    assert world.run_until(lambda: reason in world.events, 2) <= 75
    assert world.status.reason == ("NoProgress" if reason == "StalledPod" else reason)
    assert f"pod {pod.name} on node node-1 " in world.status.summary
    assert "With spec.remediation.pods: Replace" in advice(world)
    assert [row.fault for row in world.pool("only").pods] == [reason.removesuffix("Pod"), None]
    assert world.run(30) == world.evictions == []
    assert world.events.count(reason) == 1


@pytest.mark.parametrize("queue", [{}, {"frontDoor": {"queue": {}}, "routing": GATEWAY}])
@pytest.mark.parametrize("fault", [*FAULTS.values(), {"slowdown": 6}], ids=str)
def test_a_pod_that_does_harm_is_evicted_and_no_other_stream_is_cut(fault, queue):
    world = pool_of(**queue)
    pod = world.spoil(0, **fault)
    world.run_until(lambda: world.evictions, 12 if queue else 3)
    assert world.late_share(10) < 0.01
    assert world.evictions == [pod.name]
    assert (world.ordered("only"), world.ready("only"), world.status.sla.state) == (3, 3, "Met")
    assert not world.clients.tally.lost[Loss.CUT]
    assert world.events.count("Evicted") == 1
    assert world.condition("PodsHealthy").status == "True"


def test_a_pod_that_is_of_some_use_goes_only_when_its_successor_is_ready():
    world = pool_of()
    pod = world.spoil(0, **PARTLY_SLOW)
    world.run_until(lambda: world.ordered() == 4, 3)
    assert "A replica has been added" in advice(world)
    assert world.run_until(lambda: world.evictions, 6) == pytest.approx(COLD_START, abs=15)
    world.step()
    assert (world.ordered(), world.ready(), world.evictions) == (3, 3, [pod.name])
    assert world.run(20) == []
    assert [d.reason for d in world.status.decisions[-2:]] == ["Replacing", "Evicted"]


def test_a_pod_that_recovers_meanwhile_is_kept():
    world = pool_of()
    world.spoil(0, **PARTLY_SLOW)
    world.run_until(lambda: world.ordered() == 4, 3)
    world.spoil(0)
    assert (world.run(20), world.evictions) == ([("only", 3)], [])


def test_a_mostly_late_pod_stays_until_the_others_have_room():
    world = pool_of(demand=9)
    world.spoil(0, **SLOW)
    world.run_until(lambda: world.evictions, 8)
    world.step()
    assert world.writes == [("only", 4), ("only", 3)]


@pytest.mark.parametrize("steps", [0, 5, 19])
def test_a_restart_during_a_replacement_changes_nothing(steps):
    world = pool_of()
    pod = world.spoil(0, **PARTLY_SLOW)
    world.run_until(lambda: world.ordered() == 4, 3)
    for _ in range(steps):
        world.step()
    world.restart()
    assert (world.run(15), world.evictions) == ([("only", 3)], [pod.name])


def test_a_surge_does_not_grow_a_pool_whose_capacity_is_being_learned():
    world = World(demand=5, model={"replicas": {"min": 3, "max": 8}}, remediation=REPLACE).warmed()
    world.run(5)
    world.spoil(0, **PARTLY_SLOW)
    assert world.run(20) == [("only", 4), ("only", 3)]


@pytest.mark.parametrize(("demand", "evicted"), [(5, 1), (9, 0)])
def test_with_no_spare_gpu_it_is_evicted_only_if_the_others_have_room(demand, evicted):
    world = pool_of(demand=demand)
    world.region("only").gpus = 3
    world.spoil(0, **PARTLY_SLOW)
    world.run(20)
    assert world.events.count("Evicted") == evicted
    assert world.condition("CapacityAvailable").status == "True" or evicted
    assert evicted or "no room for its requests" in advice(world)


def test_a_disruption_budget_holds_and_the_healthy_pods_stay():
    world = pool_of()
    world.sim.api.fails = lambda w: Failure.OVER_DISRUPTION_BUDGET if w.part == "eviction" else None
    pod = world.spoil(0, **SLOW)
    assert world.run(20) == [("only", 4)]
    assert pod.ready
    assert "Its eviction was refused" in advice(world)
    assert (world.condition("Ready").status, "Evicted" in world.events) == ("True", False)
    world.sim.api.fails = lambda write: None
    assert (world.run(2), pod.ready, world.ready()) == ([("only", 3)], False, 3)


@pytest.mark.parametrize("bad", [2, 3])
@pytest.mark.parametrize("fault", FAULTS.values(), ids=str)
def test_nothing_is_evicted_when_most_pods_share_the_fault(fault, bad):
    world = pool_of()
    for number in range(bad):
        world.spoil(number, **fault)
    assert world.run(30) == world.evictions == []


def test_a_pools_only_pod_is_evicted_once_a_new_one_shows_that_the_fault_is_its_own():
    world = pool_of(1, demand=2)
    pod = world.spoil(0, stall=True)
    world.run(15)
    assert (world.writes, world.evictions) == ([("only", 2), ("only", 1)], [pod.name])


def test_a_pools_only_pod_is_not_evicted_if_the_new_one_stalls_too():
    world = pool_of(1, demand=2)
    world.fault("only", stall=True)
    world.run(60)
    assert not world.evictions


def test_nothing_is_evicted_while_metrics_are_missing():
    world = pool_of()
    world.spoil(0, **PARTLY_SLOW)
    world.run_until(lambda: world.ordered() == 4, 3)
    world.sim.prometheus.down = True
    assert world.run(20) == world.evictions == []
    assert "while metrics are missing" in advice(world)


def test_one_at_a_time_and_three_an_hour():
    world, times = pool_of(10, demand=12), []
    for number in range(4):
        world.spoil(number, **SLOW)
    for count in range(1, 5):
        world.run_until(lambda count=count: len(world.evictions) == count, 70)
        times.append(world.now)
        assert world.ready() == 9
        world.restart()
    assert 3600 <= times[3] - times[0] < 3700


def test_it_stops_and_names_the_node_if_the_successor_is_bad_there_too():
    world = pool_of()
    world.region("only").gpus = 3
    world.sim.kubernetes.faults["node-1"] = Faults(**SLOW)
    world.run(180)
    assert (len(world.evictions), world.status.reason) == (1, "BadNode")
    assert "evicted from node node-1 too" in advice(world)
    assert world.events.count("BadNode") == 1


def test_errors_that_come_on_top_of_a_pods_usual_answers_evict_nothing():
    world = pool_of()
    engine = world.engines()[0].engine
    for _ in range(120):
        world.step()
        # One client's bad requests, all on one connection.
        engine.faults = Faults(error_percent=100)
        for call in type(world.clients)(4, int(world.now)).send(world.now - 15, world.now):
            engine.submit(call)
        engine.faults = Faults()
    assert (world.status.reason, world.evictions, world.writes) == ("FailingPod", [], [])
    assert "one client's bad requests" in advice(world)


@pytest.mark.parametrize(
    ("annotations", "changes", "said"),
    [
        ({}, {"mode": "Observe"}, "Observe mode"),
        ({"shorttail.dev/pause-until": "2030-01-01T00:00:00Z"}, {}, "paused"),
        (
            {"shorttail.dev/pin-until": "2030-01-01T00:00:00Z", "shorttail.dev/pin-replicas": "3"},
            {},
            "pinned",
        ),
    ],
)
def test_a_person_who_has_taken_over_is_not_overruled(annotations, changes, said):
    world = pool_of()
    world.spec = world.spec | changes
    world.annotate(annotations)
    world.spoil(0, **SLOW)
    assert world.run(15) == world.evictions == []
    assert said in advice(world)


def test_without_the_right_to_evict_status_names_the_helm_value():
    world = pool_of(sim=Simulation(coarse=True, may_evict=False))
    world.spoil(0, **SLOW)
    assert world.run(15) == world.evictions == []
    assert "rbac.evictPods" in advice(world)


def test_a_pod_of_an_existing_deployment_is_replaced():
    world = World(
        demand=0,
        model=existing(
            {"deployment": "chat", "service": "chat", "port": 8000},
            **KNOWN,
            replicas={"min": 3, "max": 3},
        ),
        remediation=REPLACE,
    )
    world.put_deployment("chat", "vllm:1")
    world.demand = 5
    world.warmed().run(2)
    pod = world.spoil(0, **PARTLY_SLOW)
    assert (world.run(15), world.evictions) == ([("only", 4), ("only", 3)], [pod.name])


def test_traffic_returns_to_a_region_whose_bad_pod_has_been_replaced():
    regions = [TWO_REGIONS[0] | {"minReplicas": 3}, TWO_REGIONS[1]]
    world = World(
        demand=5, model=KNOWN, regions=regions, routing=GATEWAY, remediation=REPLACE
    ).warmed()
    world.run(1)
    pod = world.spoil(0, **SLOW)
    world.run(30)
    assert (world.evictions, world.weights()["east"]) == ([pod.name], 100)


@pytest.mark.parametrize(
    ("change", "said"),
    [
        (lambda world: setattr(world, "demand", 18), "Most of the time goes on waiting for a slot"),
        (
            lambda world: world.fault("only", **SLOW),
            "Most of the time goes on the way to the engine",
        ),
    ],
)
def test_a_breach_says_where_the_time_goes(change, said):
    world = pool_of()
    change(world)
    world.run(4)
    assert said in world.pool("only").cause
    assert said in world.status.summary
    assert world.condition("PodsHealthy").status == "True"


def test_pods_that_recovered_do_not_hold_up_the_eviction_of_a_stalled_one():
    world = pool_of()
    for _ in range(3):
        world.spoil(0, **PARTLY_SLOW)
        world.run_until(lambda: world.ordered() == 4, 3)
        world.spoil(0)
        world.run_until(lambda: world.ordered() == 3, 5)
    world.spoil(1, stall=True)
    world.run_until(lambda: world.evictions, 2)


def test_the_added_replica_goes_when_the_fault_turns_out_to_be_shared():
    world = pool_of()
    world.spoil(0, **PARTLY_SLOW)
    world.run_until(lambda: world.ordered() == 4, 3)
    world.fault("only", **PARTLY_SLOW)
    assert (world.run(20), world.evictions) == ([("only", 3)], [])


def test_a_borderline_pod_is_not_named_over_and_over():
    world = pool_of(remediation={})
    world.spoil(0, **SLOW, delayed_percent=13)
    world.run(120)
    assert world.events.count("SlowPod") == 1


def with_a_young_pod(window, late_percent=0, **changes):
    """The third pod has just become ready, and the window is full of the others' good times."""
    changes |= {"remediation": REPLACE, "sla": {"window": window}}
    world = pool_of(2, demand=3, **changes)
    world.fault("only", **SLOW, delayed_percent=late_percent)
    world.run(15)
    world.edit(model=KNOWN | {"replicas": {"min": 3, "max": 3}}, **changes)
    world.run_until(lambda: len(world.engines()) == 3, 8)
    return world


@pytest.mark.parametrize("window", ["2m", "5m", "15m"])
@pytest.mark.parametrize("fault", [SLOW, FAULTS["FailingPod"], {"slowdown": 6}], ids=str)
def test_a_young_pod_is_not_blamed_for_a_fault_of_its_whole_pool(fault, window):
    world = with_a_young_pod(window)
    world.run(0.5)
    world.fault("only", **fault)
    world.run(16)
    assert (set(world.events) & set(FAULTS), world.evictions) == (set(), [])


def test_a_young_pod_with_a_fault_of_its_own_is_named_before_the_window_is_full():
    world = with_a_young_pod("15m", late_percent=2)
    pod = world.spoil(2, **SLOW)
    world.run_until(lambda: world.evictions, 2)
    assert world.evictions == [pod.name]


def test_a_young_pod_that_the_queue_avoids_is_named_before_the_window_is_full():
    world = with_a_young_pod("15m", late_percent=2, frontDoor={"queue": {}}, routing=GATEWAY)
    world.spoil(2, **SLOW)
    world.run_until(lambda: "SlowPod" in world.events, 3)


@pytest.mark.parametrize("demand", [0.3, 9])
def test_a_young_pod_is_not_blamed_for_a_shared_fault_when_traffic_changes_too(demand):
    world = with_a_young_pod("15m")
    world.fault("only", **SLOW)
    world.run(0.5)
    world.demand = demand
    world.run(16)
    assert ("SlowPod" in world.events, world.evictions) == (False, [])
