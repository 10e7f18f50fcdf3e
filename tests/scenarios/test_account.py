"""Requests that get no answer: refused, failed, abandoned, or sent to a frozen engine."""

import pytest

from tests.support.specs import FALLBACK, GATEWAY, TWO_REGIONS
from tests.support.world import World

ROOMY = {"replicas": {"max": 40}}
KNOWN = ROOMY | {"capacity": {"requestsPerSecond": 4}}


def regions(demand=6, **changes):
    world = World(demand=demand, **{"regions": TWO_REGIONS, "routing": GATEWAY} | changes)
    world.run(60)
    world.notices.clear()
    return world


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("model", [KNOWN, ROOMY], ids=["given", "learned"])
@pytest.mark.parametrize("http_counters", [True, False], ids=["http", "scheduler"])
def test_a_step_with_clients_that_leave_is_covered_within_two_cold_starts(
    http_counters, model, seed
):
    world = World(demand=7, seed=seed, model=model)
    world["only"].http_counters = http_counters
    world.run(60)
    world.demand = 40
    world.run_until(lambda: world.ready() * world["only"].capacity >= 40, 2 * world.cold_start / 60)
    world.run(30)
    assert world.status.sla.state == "Met"
    assert world.ordered() <= 14


def test_clients_that_leave_are_demand_and_misses_and_do_not_inflate_capacity():
    world = World(demand=12, model={"replicas": {"max": 1}})
    world.run(20)
    status = world.status
    assert status.requests_per_second == pytest.approx(12, rel=0.15)
    assert status.signals.cancelled_percent == pytest.approx(100 * 7 / 12, rel=0.2)
    assert "abandoned after the target" in status.summary
    assert 3.5 <= world.plan.primary.capacity_rps <= 5


@pytest.mark.parametrize("model", [KNOWN, ROOMY], ids=["given", "learned"])
def test_refusals_are_a_breach_that_replicas_mend(model):
    world = World(demand=12, model=model)
    world["only"].queue_limit = 0
    world.run(8)
    assert world.status.sla.state == "Breached"
    assert "requests are refused" in world.status.summary
    assert world.status.requests.refused > 0 == world.status.requests.failed
    world.run(20)
    assert world.status.sla.state == "Met"
    assert world.ordered() in (3, 4, 5)


def test_a_pool_that_refuses_for_want_of_room_is_not_taken_for_broken():
    world = regions(model=KNOWN)
    world["east"].queue_limit = world["west"].queue_limit = 0
    world.demand = 30
    for _ in range(60):
        world.step()
        assert not [
            p
            for p in world.plan.primary.pools
            if p.after.breaker and not p.after.breaker.overloaded
        ]
    assert (world["east"].weight, world.status.sla.state) == (100, "Met")


def test_failures_are_misses_and_buy_no_replicas():
    world = World(demand=5)
    world.run(30)
    world["only"].failing_share, world.most_replicas, before = 0.5, 0, world.ordered()
    world.run(30)
    assert world.status.sla.state == "Breached"
    assert world.status.requests.failed == pytest.approx(world.status.requests.arrived / 2, rel=0.2)
    assert "no other pool is known to do better" in world.status.holding
    assert world.most_replicas <= before


def test_failures_that_follow_the_traffic_cut_no_pool():
    world = regions(model=KNOWN)
    world["east"].failing_share = world["west"].failing_share = 0.3
    world.run(5)
    assert world.run(60) == []
    assert (world["east"].weight, world["west"].weight) == (90, 10)
    assert "TrafficCut" not in {notice.reason for notice in world.notices}
    world["east"].failing_share = world["west"].failing_share = 0
    world.run(5)
    assert world["east"].weight == 100


def test_a_failing_pool_is_cut_once_a_standby_is_seen_to_do_better():
    world = regions(model=KNOWN)
    world["east"].failing_share = 0.3
    assert world.run_until(lambda: world["east"].weight < 100, 2)
    assert (world["east"].weight, world.plan.primary.pools[0].after.breaker) == (90, None)
    world.run_until(lambda: world["east"].weight <= 2, 8)


def test_a_failing_pool_with_only_a_fallback_beside_it_overflows_there():
    small = FALLBACK | {"replicas": {"min": 2, "max": 4}}
    world = regions(regions=[{"name": "east"}], model=KNOWN, fallback=small)
    world["east"].failing_share = 1
    world.run_until(lambda: world.status.fallback.traffic_percent >= 90, 10)


def test_a_core_that_freezes_while_idle_is_a_stall_until_it_makes_progress():
    world = World(demand=0, model=KNOWN)
    world.run(10)
    world["only"].stalled, world.demand = True, 2
    world.run_until(lambda: world.status.sla.state == "Stalled", 2)
    world.demand = 0
    world.run(30)
    world.restart()
    world.run(1)
    assert world.status.pools[0].stalled_pods == ["pod-0"]
    world["only"].stalled, world.demand = False, 2
    world.run_until(lambda: world.status.sla.state == "Met", 4)


def test_a_stalled_pool_that_holds_nothing_keeps_a_trickle_and_so_recovers():
    world = regions(demand=0, model=KNOWN)
    world["east"].stalled, world.demand = True, 3
    world.run(10)
    assert (world["east"].weight, world.status.sla.state) == (1, "Stalled")
    world["east"].stalled = False
    world.run_until(lambda: world["east"].weight == 100, 40)
