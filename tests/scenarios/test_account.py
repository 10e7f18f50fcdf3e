"""Requests that get no answer: refused, failed, abandoned, or sent to a frozen engine."""

import pytest

from shorttail.observe.metrics.queries import Count
from tests.support.specs import FALLBACK, GATEWAY, TWO_REGIONS
from tests.support.world import World

ROOMY = {"replicas": {"max": 40}}
KNOWN = ROOMY | {"capacity": {"requestsPerSecond": 4}}
NO_QUEUE = {"args": ["--max-num-queued-reqs=16"]}
HTTP_COUNTERS = {Count.RESPONSES, Count.HTTP_DURATIONS}


def regions(demand=6, **changes):
    return World(demand=demand, **{"regions": TWO_REGIONS, "routing": GATEWAY} | changes).warmed()


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("model", [KNOWN, ROOMY], ids=["given", "learned"])
@pytest.mark.parametrize("dropped", [set(), HTTP_COUNTERS], ids=["http", "scheduler"])
def test_a_step_with_clients_that_leave_is_covered_within_two_cold_starts(dropped, model, seed):
    world = World(demand=7, seed=seed, model=model).warmed()
    world.sim.prometheus.dropped = dropped
    world.run(2)
    world.demand = 40
    world.run_until(lambda: world.ready() * 5 >= 40, 10)
    world.run(25)
    assert world.status.sla.state == "Met"
    assert world.ordered() <= 14


def test_clients_that_leave_are_demand_and_misses_and_do_not_inflate_capacity():
    world = World(demand=12, model={"replicas": {"max": 1}}).warmed()
    world.run(5)
    status = world.status
    assert status.requests_per_second == pytest.approx(12, rel=0.15)
    assert status.signals.cancelled_percent == pytest.approx(100 * (12 - 5.3) / 12, rel=0.2)
    assert "abandoned after the target" in status.summary
    assert 3.5 <= status.capacity.requests_per_second <= 5


@pytest.mark.parametrize("model", [KNOWN, ROOMY], ids=["given", "learned"])
def test_refusals_are_a_breach_that_replicas_mend(model):
    world = World(demand=12, model=model | NO_QUEUE)
    world.run(8)
    assert world.status.sla.state == "Breached"
    assert "requests are refused" in world.status.summary
    assert world.status.requests.refused > 0 == world.status.requests.failed
    world.run(20)
    assert world.status.sla.state == "Met"
    assert world.ordered() in (3, 4, 5)


def test_a_pool_that_refuses_for_want_of_room_is_not_taken_for_broken():
    world = regions(model=KNOWN | NO_QUEUE)
    world.demand = 30
    for _ in range(48):
        world.step()
        assert not [pool for pool in world.status.pools if pool.cut]
    assert (world.weight("east"), world.status.sla.state) == (100, "Met")


def test_failures_are_misses_and_buy_no_replicas():
    world = World(demand=5).warmed()
    world.run(10)
    before, world.most_replicas = world.ordered(), 0
    world.fault("only", error_percent=50)
    world.run(15)
    assert world.status.sla.state == "Breached"
    assert world.status.requests.failed == pytest.approx(world.status.requests.arrived / 2, rel=0.2)
    assert "no other pool is known to do better" in world.status.holding
    assert world.most_replicas <= before


def test_failures_that_follow_the_traffic_cut_no_pool():
    world = regions(model=KNOWN)
    for pool in ("east", "west"):
        world.fault(pool, error_percent=30)
    world.run(5)
    assert world.run(30) == []
    assert world.weights() == {"east": 90, "west": 10}
    assert "TrafficCut" not in world.events
    for pool in ("east", "west"):
        world.fault(pool)
    world.run_until(lambda: world.weight("east") == 100, 5)


def test_a_failing_pool_is_cut_once_a_standby_is_seen_to_do_better():
    world = regions(model=KNOWN)
    world.fault("east", error_percent=30)
    assert world.run_until(lambda: world.weight("east") < 100, 2)
    assert (world.weight("east"), world.pool("east").cut) == (90, None)
    world.run_until(lambda: world.weight("east") <= 2, 8)


def test_a_failing_pool_with_only_a_fallback_beside_it_overflows_there():
    fallback = FALLBACK | {"replicas": {"min": 2, "max": 4}}
    world = regions(regions=[{"name": "east"}], model=KNOWN, fallback=fallback)
    world.fault("east", error_percent=100)
    world.run_until(lambda: world.status.fallback.traffic_percent >= 90, 10)


def test_a_core_that_freezes_while_idle_is_a_stall_until_it_makes_progress():
    world = World(demand=0, model=KNOWN).warmed()
    world.fault("only", stall=True)
    world.demand = 2
    world.run_until(lambda: world.status.sla.state == "Stalled", 2)
    world.demand = 0
    world.run(10)
    world.restart()
    world.run(1)
    assert world.pool("only").stalled_pods == [world.sim.kubernetes.pods[0].name]
    world.fault("only")
    world.demand = 2
    world.run_until(lambda: world.status.sla.state == "Met", 4)


def test_a_stalled_pool_that_holds_nothing_keeps_a_trickle_and_so_recovers():
    world = regions(demand=0, model=KNOWN)
    world.fault("east", stall=True)
    world.demand = 3
    world.run(10)
    assert (world.weight("east"), world.status.sla.state) == (1, "Stalled")
    world.fault("east")
    world.run_until(lambda: world.weight("east") == 100, 40)
