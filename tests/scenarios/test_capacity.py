import pytest

from tests.support.world import World


def learned_world():
    world = World(demand=2)
    world.run(15)
    world.demand = 14
    world.run(60)
    return world


def test_a_latency_target_alone_sizes_the_pool():
    world = learned_world()
    assert world.status.capacity.source == "Learned"
    assert 3.5 <= world.plan.primary.capacity_rps <= 5
    world.sent = world.slow = 0
    world.run(60)
    assert world.slow / world.sent < 0.05
    assert world.ordered() in (4, 5)


def test_longer_answers_lower_the_request_rate_without_another_breach():
    world = learned_world()
    before = world.plan.primary.capacity_rps
    world.demand, world.tokens = 5, 400
    world.run(20)
    assert world.plan.primary.capacity_rps == pytest.approx(before / 2, rel=0.05)


@pytest.mark.parametrize("fault", [{"slow_share": 1}, {"capacity": 1}])
def test_a_breach_that_load_does_not_explain_buys_no_gpus(fault):
    world = learned_world()
    before = world.ordered()
    vars(world["only"]).update(fault)
    world.most_replicas = 0
    world.run(30)
    assert world.status.sla.state == "Breached"
    assert world.most_replicas <= before


def test_spare_replicas_go_before_any_limit_is_known():
    world = World(demand=0.3, model={"replicas": {"min": 4}})
    world.run(15)
    world.edit()
    world.run(30)
    assert world.ordered() == 1


def test_a_restart_keeps_what_was_learned():
    world = learned_world()
    capacity, lead = world.plan.primary.capacity_rps, world.plan.primary.lead_seconds
    world.restart()
    assert world.run(1) == []
    assert world.plan.primary.capacity_rps == pytest.approx(capacity, rel=0.03)
    assert world.plan.primary.lead_seconds == lead


def test_another_model_is_learned_afresh():
    world = learned_world()
    world.edit(model={"source": "org/larger"})
    assert world.run(0.2) == []
    assert world.status.capacity.source == "Learning"


@pytest.mark.parametrize("minutes_to_peak", [0, 60])
def test_an_engine_that_slows_under_load_without_queueing_gets_more_replicas(minutes_to_peak):
    world = World(demand=0 if minutes_to_peak else 13)
    world["only"].capacity, world["only"].slow_above = 10, 5
    for minute in range(minutes_to_peak + 1):
        world.demand = 13 * (minute + 1) / (minutes_to_peak + 1)
        world.run(1)
    world.run(90)
    assert world.status.sla.state == "Met"
    assert world.ordered() in (3, 4)
