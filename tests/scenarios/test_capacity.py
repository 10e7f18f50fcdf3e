import pytest

from tests.support.world import SLOW, World

NEVER_QUEUES = {"args": ["--max-num-seqs=1000"]}
END_TO_END = {"objectives": [{"metric": "EndToEnd", "target": "10s", "action": "Enforce"}]}


def learned_world():
    world = World(demand=14).warmed()
    world.run(10)
    return world


def capacity(world):
    return world.status.capacity.requests_per_second


def test_a_latency_target_alone_sizes_the_pool():
    world = World(demand=2).warmed()
    world.demand = 14
    world.run(30)
    assert world.status.capacity.source == "Learned"
    assert 3.5 <= capacity(world) <= 5
    assert world.late_share(30) < 0.05
    assert world.ordered() in (4, 5)


def test_longer_answers_lower_the_request_rate_without_another_breach():
    world = learned_world()
    before = capacity(world)
    world.demand = 5
    world.clients.prompt_tokens *= 2
    world.clients.output_tokens *= 2
    assert world.late_share(20) < 0.05
    assert capacity(world) == pytest.approx(before / 2, rel=0.1)


@pytest.mark.parametrize("fault", [SLOW, {"slowdown": 5}], ids=["delay", "slowdown"])
def test_a_breach_that_load_does_not_explain_buys_no_gpus(fault):
    world = learned_world()
    before, world.most_replicas = world.ordered(), 0
    world.fault("only", **fault)
    world.run(30)
    assert world.status.sla.state == "Breached"
    assert world.most_replicas <= before + 1


def test_spare_replicas_go_before_any_limit_is_known():
    world = World(demand=0.3, model={"replicas": {"min": 4}}).warmed()
    world.edit()
    world.run_until(lambda: world.ordered() == 1, 30)


def test_a_restart_keeps_what_was_learned():
    world = learned_world()
    before, lead = capacity(world), world.status.cold_start.lead_time
    world.restart()
    assert world.run(1) == []
    assert capacity(world) == pytest.approx(before, rel=0.05)
    assert world.status.cold_start.lead_time == lead


def test_another_model_is_learned_afresh():
    world = learned_world()
    world.edit(model={"source": "org/larger"})
    assert world.run(0.2) == []
    assert world.status.capacity.source == "Learning"


@pytest.mark.parametrize("minutes_to_peak", [0, 30])
def test_an_engine_that_slows_under_load_without_queueing_gets_more_replicas(minutes_to_peak):
    """One replica keeps the objective up to about 8 requests a second."""
    world = World(model=NEVER_QUEUES, sla=END_TO_END).warmed()
    for minute in range(minutes_to_peak + 1):
        world.demand = 15 * (minute + 1) / (minutes_to_peak + 1)
        world.run(1)
    world.run(40)
    assert world.status.sla.state == "Met"
    assert world.ordered() in (2, 3, 4)
