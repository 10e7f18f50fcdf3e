"""The front door's queue, with the operator around it."""

import pytest

from shorttail.sim.clients import Clients, Loss, Tally
from shorttail.sim.engines import Faults
from shorttail.sim.simulation import Simulation
from tests.support.specs import FALLBACK, GATEWAY, TWO_REGIONS
from tests.support.world import KNOWN, NO_FORECAST, SLOW, World

QUEUE = {"frontDoor": {"queue": {}}, "routing": GATEWAY}
BATCH = {"name": "batch", "headers": {"x-tier": "batch"}, "priority": 1, "maxWait": "10m"}


def fixed(replicas, **model):
    return {"replicas": {"min": replicas, "max": replicas}} | model


def test_in_a_burst_those_that_there_is_room_for_are_on_time_and_nobody_waits_for_ever():
    plain, world = (
        World(demand=5, model=KNOWN | {"replicas": {"min": 2}}, **changes).warmed()
        for changes in ({"routing": GATEWAY}, QUEUE)
    )
    plain.demand = world.demand = 15
    world.clients.patience_seconds = 600
    assert world.late_share(2) < 0.4 < 0.9 < plain.late_share(2)
    assert world.clients.tally.first_token_percentile(100) < 31
    queue = world.status.queue
    assert (queue.concurrency, queue.longest_wait) == (16, "45s")
    assert min(queue.waiting, queue.demoted, queue.refused) > 50
    assert world.status.requests_per_second == pytest.approx(15, rel=0.15)
    assert 4 <= world.ordered("only") <= 6
    world.run_until(lambda: world.ready("only") >= 4, 5)
    demands = [(world.step(), world.status.requests_per_second)[1] for _ in range(6)]
    assert max(demands) < 17.5, "The queue that is being worked off is no new demand"


def test_a_limit_that_memory_sets_is_learned_and_follows_the_size_of_requests():
    model = fixed(2, args=["--max-num-seqs=256", "--num-gpu-blocks-override=750"])
    world = World(sim=Simulation(), demand=2, model=model, **QUEUE).warmed()
    for prompt_tokens, fits in ((400, 21), (2000, 5.5), (400, 21)):
        world.demand, world.clients.prompt_tokens = 16, prompt_tokens
        world.run(0.5)
        doors = world.sim.doors.running.values()
        limits = [door.dispatchers["chat"].slots.limit.total for door in doors]
        assert sum(limits) / 2 == pytest.approx(fits, rel=0.35)


def test_demotion_does_not_make_the_pool_leaner():
    plain, world = (
        World(demand=4, prewarm=NO_FORECAST, cold_start=60, **changes).warmed()
        for changes in ({"routing": GATEWAY}, QUEUE)
    )
    for demand in (8, 14, 20, 20):
        for each in (plain, world):
            each.demand = demand
            each.run(4)
    assert world.status.capacity.source == "Learned"
    assert (
        world.status.capacity.requests_per_second < 1.1 * plain.status.capacity.requests_per_second
    )
    assert world.late_share(2) < 0.02


def test_a_scale_down_fails_no_request_while_dns_is_30_seconds_behind():
    world = World(demand=6, model=fixed(6), **QUEUE).warmed()
    world.clients.tally = tally = Tally()
    world.edit(model=fixed(2), **QUEUE)
    world.run(1)
    assert (world.ready("only"), tally.lost) == (2, {})


@pytest.mark.parametrize("fault", [SLOW, {"stall": True}, {"error_percent": 60}, {"slowdown": 6}])
def test_a_bad_pod_is_avoided_and_used_again_when_it_is_well(fault):
    world = World(demand=6, model=fixed(3, **KNOWN), **QUEUE).warmed()
    pod = world.sim.kubernetes.endpoints["chat"][0]
    world.sim.kubernetes.faults[pod.name] = Faults(**fault)
    world.run(1)
    served = pod.engine.scrape(0).first_tokens
    assert world.late_share(1) < 0.03
    assert pod.engine.scrape(0).first_tokens - served < 10
    world.sim.kubernetes.faults.clear()
    world.run(2)
    assert pod.engine.scrape(0).first_tokens - served > 100


def test_batch_work_fills_idle_slots_orders_no_replica_and_is_outside_the_verdict():
    door = {"frontDoor": {"queue": {"classes": [BATCH]}}}
    world = World(demand=2, model=KNOWN | {"replicas": {"min": 2}}, **QUEUE | door).warmed()
    world.sim.clients["chat-door"] = batch = Clients(10, seed=1)
    batch.headers = BATCH["headers"]
    world.run(1)
    assert world.late_share(3) < 0.02
    assert len(batch.tally.first_token_seconds) > 4 * 60 * 4
    assert (world.ordered("only"), world.status.sla.state) == (2, "Met")
    assert world.status.requests_per_second == pytest.approx(2, rel=0.3)


def test_long_batch_requests_do_not_lower_the_capacity_that_is_learned():
    door = {"frontDoor": {"queue": {"classes": [BATCH]}}}
    world = World(demand=4, model={"replicas": {"min": 2}}, **QUEUE | door).warmed()
    size = world.status.capacity.tokens_per_request
    world.sim.clients["chat-door"] = batch = Clients(3, seed=1)
    batch.headers, batch.prompt_tokens, batch.output_tokens = BATCH["headers"], 3000, 600
    assert not world.run(6)
    assert world.status.capacity.tokens_per_request == pytest.approx(size, rel=0.25)


def test_a_slow_region_overflows_at_once_and_is_still_seen_to_be_slow():
    model = KNOWN | {"replicas": {"min": 2}}
    regions = [TWO_REGIONS[0], TWO_REGIONS[1] | {"priority": 1}]
    world = World(demand=3, model=model, regions=regions, **QUEUE).warmed()
    world.fault("east", **SLOW)
    assert world.late_share(0.5) < 0.5
    world.run_until(lambda: world.pool("east").weight < 10, 3)
    assert world.pool("east").diagnosis == "Slow"
    assert world.status.requests_per_second == pytest.approx(3, rel=0.3)


def test_with_no_route_the_doors_service_has_the_queue_and_the_fallback_within_its_cap():
    small = FALLBACK | {"maxTrafficPercent": 30, "args": ["--max-num-seqs=64"]}
    world = World(demand=4, model=KNOWN, fallback=small, frontDoor={"queue": {}})
    world.sim.clients = {"chat-door": world.clients}
    world.warmed()
    world.demand = 14
    assert world.late_share(2) < 0.15
    tally = world.clients.tally
    assert 0.15 < tally.sent_to["chat-fallback"] / tally.sent <= 0.3 + 10 / tally.sent
    assert world.status.queue.overflowed > 100
    assert world.status.fallback.since
    assert world.ordered("only") >= 4


def test_a_held_request_wakes_a_pool_that_has_a_queue():
    door = {"frontDoor": {"queue": {}, "hold": {}}}
    world = World(model={"replicas": {"min": 0}}, cold_start=60, **QUEUE | door)
    world.run(2)
    world.demand, world.clients.patience_seconds = 0.5, 300
    world.run(3)
    assert world.clients.tally.first_token_percentile(100) > 60
    assert world.clients.tally.lost.keys().isdisjoint({Loss.FAILED, Loss.REFUSED})


def test_the_fallback_answers_for_a_pool_at_zero_and_that_still_wakes_it():
    door = {"queue": {}, "hold": {}}
    world = World(model={"replicas": {"min": 0}}, fallback=FALLBACK, frontDoor=door, cold_start=60)
    world.sim.clients = {"chat-door": world.clients}
    world.run(3)
    world.demand = 1
    assert world.late_share(3) < 0.05
    assert world.ready("only") == 1
