import pytest

from shorttail.kube import kinds
from shorttail.sim.engines import Engine, Faults
from shorttail.sim.kubernetes import NAMESPACE
from tests.support.specs import GATEWAY, TWO_REGIONS, existing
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
    world = World(demand=2).warmed(history_minutes=1500)
    world.demand = 14
    world.run(30)
    assert world.status.capacity.source == "Learned"
    assert 3.5 <= capacity(world) <= 5
    assert world.ordered() in (4, 5)
    assert world.late_share(30) < 0.05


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
    assert world.most_replicas <= before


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


def test_a_delay_while_traffic_rises_is_not_learned():
    """One replica can serve about 11 requests a second."""
    world = World(demand=1, model={"args": ["--max-num-seqs=64"]}).warmed()
    world.run(5)
    world.demand = 2.5
    world.run(0.75)
    world.fault("only", delay=1)
    world.run(0.5)
    world.fault("only")
    world.run(20)
    assert (world.ordered(), world.status.capacity.source) == (1, "Learning")


@pytest.mark.parametrize("patience", [30, 600])
def test_a_stall_at_night_does_not_size_the_next_day(patience):
    world = World(demand=0.5, model={"replicas": {"max": 100}}).warmed()
    world.clients.patience_seconds = patience
    world.run(5)
    world.fault("only", stall=True)
    world.run(3)
    world.fault("only")
    world.run(10)
    for world.demand in range(1, 13):
        world.run(2)
    world.run(15)
    assert world.most_replicas <= 8
    assert world.ordered() in (4, 5)


def restart_with(world, change):
    stored = world.sim.api.objects[kinds.AI_DEPLOYMENT, NAMESPACE, "chat"]
    status = stored["status"] | {"capacity": change(stored["status"]["capacity"])}
    world.sim.api.store(kinds.AI_DEPLOYMENT, stored | {"status": status})
    world.restart()


def of_the_first_release(stored):
    added = ("learnedOn", "runningAtLimit", "retestAt", "retestTokensPerSecond")
    return {key: value for key, value in stored.items() if key not in added}


def with_batch(batch, demand):
    model = {"args": [f"--max-num-seqs={batch}"], "replicas": {"max": 99}}
    world = World(demand=demand, model=model).warmed(history_minutes=1500)
    world.run(10)
    return world


@pytest.mark.parametrize(("batch", "as_stored"), [(16, dict), (64, of_the_first_release)])
def test_a_low_figure_is_tested_again(batch, as_stored):
    world = with_batch(batch, demand=12)
    right, low = world.ordered(), {"tokensPerSecond": 200, "bestTokensPerSecond": 200}
    world.sim.kubernetes.warm = True
    restart_with(world, lambda stored: as_stored(stored) | low | {"source": "Learned"})
    world.run(0.25)
    world.sim.kubernetes.warm = False
    assert world.ready() >= 10
    assert world.late_share(60) < 0.05
    assert world.ordered() <= right + 1


@pytest.mark.parametrize(("batch", "demand"), [(4, 5), (16, 14), (64, 30)])
def test_a_right_figure_from_the_first_release_is_kept(batch, demand):
    world = with_batch(batch, demand)
    before = capacity(world)
    restart_with(world, of_the_first_release)
    assert world.late_share(25) < 0.02
    assert capacity(world) == pytest.approx(before, rel=0.12)


@pytest.mark.parametrize(("slowdown", "edit"), [(2, {}), (4, {"image": "vllm/vllm-openai:next"})])
def test_a_slow_region_is_limited_and_does_not_set_the_capacity_of_the_other(slowdown, edit):
    both = {"regions": [{"name": "east"}, {"name": "west"}], "routing": GATEWAY}
    world = World(demand=14, model={"replicas": {"max": 40}}, cold_start=120, **both).warmed()
    world.run(8)
    world.fault("east", slowdown=slowdown)
    world.edit(model={"replicas": {"max": 40}} | edit, **both)
    world.run(15)
    assert world.late_share(5) < 0.05
    assert capacity(world) > 3
    assert world.pool("east").cut


def test_an_engine_with_no_gauges_still_learns_a_limit(monkeypatch):
    scrape = Engine.scrape
    monkeypatch.setattr(
        Engine, "scrape", lambda *given: scrape(*given)._replace(running=0, waiting=0)
    )
    world = World(demand=4, regions=TWO_REGIONS, routing=GATEWAY, model={"replicas": {"max": 20}})
    world.warmed().demand = 14
    world.run(40)
    assert world.status.capacity.source == "Learned"
    assert world.late_share(30) < 0.1


def test_adding_a_region_beside_the_index_keeps_what_was_learned():
    common = {"routing": GATEWAY, "retrieval": {"index": "docs"}}
    world = World(demand=9, regions=[{"name": "east"}], **common).warmed()
    world.edit(regions=TWO_REGIONS, **common)
    world.run(1)
    assert (world.ordered("west"), world.status.capacity.source) == (1, "Learned")


SLOWER = {
    "podTemplate": {"podTemplate": {"spec": {"nodeSelector": {"gpu": "l4"}}}},
    "command": {"command": ["python3", "-m", "slow"]},
    "gpuResourceName": {"gpuResourceName": "nvidia.com/mig-1g.10gb"},
}


@pytest.mark.parametrize("edit", SLOWER.values(), ids=SLOWER)
def test_slower_pods_are_learned_afresh(edit):
    world = World(demand=6, cold_start=120).warmed()
    world.run(5)
    before, faults = world.status.capacity, world.sim.kubernetes.faults
    faults |= {pod.name: Faults() for pod in world.sim.kubernetes.pods}
    world.fault("only", slowdown=2.5)
    world.edit(model=edit)
    world.run(2)
    world.restart()
    world.run(18)
    assert world.late_share(10) < 0.05
    assert capacity(world) < 0.5 * before.requests_per_second
    assert world.status.capacity.learned_for == before.learned_for


def test_a_new_image_in_a_teams_own_deployment_is_learned_afresh_and_a_restart_is_not():
    def deploy(image, **metadata):
        pod = {"metadata": metadata, "spec": {"containers": [{"image": image}]}}
        spec = {"replicas": world.ordered() or 1, "template": pod}
        world.sim.put(kinds.DEPLOYMENT, "chat", spec=spec)

    world = World(demand=6, model=existing({"deployment": "chat", "service": "chat", "port": 80}))
    world.sim.put(kinds.SERVICE, "chat", spec={"ports": [{"port": 80}]})
    deploy("vllm:1")
    world.warmed().restart()
    deploy("vllm:1", annotations={"kubectl.kubernetes.io/restartedAt": "now"})
    world.run(1)
    assert world.status.capacity.source == "Learned"
    world.restart()
    deploy("vllm:2")
    world.run(0.25)
    assert world.status.capacity.source == "Learning"
