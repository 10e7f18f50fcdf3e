import pytest

from shorttail.sim.simulation import MONDAY
from tests.support.specs import GATEWAY, TWO_REGIONS
from tests.support.world import KNOWN, NO_FORECAST, World

OFFICE = {"windows": [{"name": "office", "start": "00:30", "end": "00:40", "replicas": 4}]}
OPENS = MONDAY + 1800


def test_a_quiet_resource_gets_its_minimum_and_then_no_writes_at_all():
    world = World()
    assert world.run(61) == [("only", 1)]
    written = len(world.sim.api.writes)
    world.run(61)
    assert len(world.sim.api.writes) == written


def test_loading_replicas_count_as_ordered():
    world = World(demand=2, model=KNOWN, prewarm=NO_FORECAST).warmed()
    world.demand = 13
    world.run(15)
    assert world.ordered() == 4
    assert world.most_replicas <= 6


@pytest.mark.parametrize(("patience", "minutes_to_clear"), [(30, 1.5), (3600, 12)])
def test_the_queue_of_a_cold_start_is_worked_off_by_replicas_that_then_go(
    patience, minutes_to_clear
):
    """The queue stays on the old pod, which goes on getting its even share of new requests."""
    world = World(demand=3, model=KNOWN | {"replicas": {"max": 20}}, prewarm=NO_FORECAST).warmed()
    world.clients.patience_seconds, world.demand = patience, 12.5
    world.run(1)
    assert world.ordered() > 4
    assert f"queue {world.ordered()} (" in world.status.replicas.arithmetic
    world.run_until(lambda: world.ready() == world.ordered(), 6)
    # Clients that leave keep the queue short, and then it needs fewer replicas of its own.
    assert (world.ready() == 6) == (patience > 300)
    world.run_until(lambda: not world.waiting(), minutes_to_clear)
    world.run(5)
    assert world.ordered() <= 4


def test_the_queue_of_a_slow_pool_orders_nothing():
    world = World(demand=5, model=KNOWN).warmed()
    world.fault("only", slowdown=5)
    assert world.run(10) == []
    assert world.waiting()
    world.demand = 9
    world.run(25)
    assert world.ordered() == 3


@pytest.mark.parametrize("fault", ["stalled", "lost"])
def test_a_queue_in_the_region_that_covers_orders_nothing_in_the_one_that_failed(fault):
    model = KNOWN | {"replicas": {"max": 40}}
    world = World(demand=30, model=model, regions=TWO_REGIONS, routing=GATEWAY).warmed()
    before = world.ordered("east")
    world.fault("east", stall=fault == "stalled")
    world.region("east").lost = fault == "lost"
    for _ in range(12):
        world.run(1)
        assert world.ordered("east") <= before + 1


def test_a_peak_that_passed_during_a_shortage_is_not_bought_after_it():
    world = World(demand=3, model=KNOWN | {"replicas": {"max": 40}}).warmed()
    world.region("only").gpus, world.demand = 2, 30
    world.run(10)
    world.demand = 11
    world.run(20)
    world.region("only").gpus, world.most_replicas = 100, 0
    world.run(15)
    assert world.most_replicas <= 5


def test_replicas_go_only_after_the_dip_has_lasted():
    world = World(demand=13, model=KNOWN, prewarm=NO_FORECAST).warmed()
    world.run(5)
    world.demand = 1
    assert world.run(1.5) == []
    world.run(5)
    assert world.ordered() == 1


def test_scale_down_delay_keeps_spare_replicas():
    world = World(demand=13, model=KNOWN, prewarm=NO_FORECAST).warmed()
    world.run(7)
    world.edit(model=KNOWN, prewarm=NO_FORECAST | {"scaleDownDelay": "20m"})
    world.demand = 1
    assert world.run(19) == []
    assert world.status.next.startswith("chat shrinks to 3 at Mon 00:30")
    assert world.run(3)[-1] == ("only", 1)


def test_a_window_is_ready_by_its_start_and_released_after_its_end():
    world = World(prewarm=OFFICE)
    world.run(10)
    assert world.status.next == (
        "Warming starts at Mon 00:23:15 UTC for window office, Mon 00:30 UTC to Mon 00:40 UTC."
    )
    world.run_until(lambda: world.ready() == 4, 40)
    assert OPENS - 120 < world.now < OPENS
    assert world.run(20) == [("only", 1)]


def test_lead_time_follows_the_measured_cold_start():
    world = World(prewarm=OFFICE, cold_start=720)
    world.run_until(lambda: world.ready() == 4, 40)
    assert world.now < OPENS


def test_a_late_prewarm_is_reported():
    world = World(prewarm=OFFICE, cold_start=60)
    world.run(5)
    world.sim.kubernetes.cold_start_seconds = 900
    world.run(26)
    assert world.condition("CapacityAvailable").reason == "PrewarmLate"
    assert [e["reason"] for e in world.sim.api.events if e["type"] == "Warning"] == ["PrewarmLate"]


def test_minimum_zero_is_empty_between_windows_and_ready_all_the_same():
    world = World(prewarm=OFFICE, model={"replicas": {"min": 0}})
    assert world.run(15) == []
    ready = world.condition("Ready")
    assert (ready.status, ready.reason) == ("True", "ScaledToZero")
    assert world.run(35) == [("only", 4), ("only", 0)]


def test_a_cold_start_is_not_cancelled_because_there_is_no_traffic_yet():
    short = {"windows": [{"name": "blip", "start": "00:10", "end": "00:11", "replicas": 1}]}
    world = World(prewarm=short, model={"replicas": {"min": 0}}, cold_start=1500)
    world.run_until(lambda: world.ready() == 1, 30)
    assert world.writes == [("only", 1)]


def test_with_no_data_nothing_shrinks_and_the_state_is_unknown():
    world = World(demand=13, model=KNOWN).warmed()
    world.sim.prometheus.down, world.demand = True, 0
    assert world.run(15) == []
    assert world.status.sla.state == "Unknown"
    assert world.condition("MetricsAvailable").status == "False"
    assert "nothing shrinks" in world.status.holding


def test_minimums_and_windows_work_without_prometheus():
    world = World(prewarm=OFFICE, model={"replicas": {"min": 2}})
    world.sim.prometheus.down = True
    assert world.run(30) == [("only", 2), ("only", 4)]
    assert world.ready() == 4


def test_the_maximum_holds_and_says_so():
    world = World(demand=60, model=KNOWN).warmed()
    world.run(3)
    assert world.most_replicas == 8
    assert world.status.reason == "AtMaximum"


def test_a_lowered_maximum_applies_at_once():
    world = World(demand=20, model=KNOWN).warmed()
    world.edit(model=KNOWN | {"replicas": {"max": 2}})
    assert world.run(0.2) == [("only", 2)]


def test_observe_mode_shows_decisions_and_writes_nothing():
    world = World(mode="Observe", model={"replicas": {"min": 3}})
    world.run(10)
    assert {write.part for write in world.sim.api.writes} == {"status"}
    assert [d.message.partition(".")[0] for d in world.status.decisions] == [
        "Would scale chat from 0 to 3"
    ]


def test_figures_alone_are_written_at_most_once_a_minute():
    world = World(demand=1.5, model=KNOWN).warmed()
    written = world.status_writes
    world.run(30)
    assert 0 < world.status_writes - written <= 30
    assert not world.events


def test_noise_in_the_figures_is_not_written_and_a_real_change_is():
    quick = {"args": ["--max-num-seqs=256", "--sim-step=5ms"]}
    model = quick | {"capacity": {"requestsPerSecond": 50}}
    world = World(demand=24, model=model, prewarm=NO_FORECAST)
    world.clients.output_tokens = 40
    world.warmed().run(3)
    written = world.status_writes
    world.run(30)
    assert world.status_writes == written
    world.demand = 12
    world.run(4)
    assert 10 < world.status.requests_per_second < 15


def test_status_keeps_the_last_ten_decisions():
    world = World(model=KNOWN)
    for minimum in range(1, 14):
        world.edit(model={"replicas": {"min": minimum, "max": 20}})
        world.step()
    assert len(world.status.decisions) == 10
    assert world.status.decisions[-1].message.startswith("Scaled chat from 12 to 13.")


def test_a_maximum_lowered_while_blind_takes_only_the_excess():
    world = World(model={"replicas": {"min": 8}}).warmed()
    world.sim.prometheus.down = True
    world.step()
    world.edit(model={"replicas": {"max": 6}})
    assert world.run(10) == [("only", 6)]


def test_a_stalled_pool_keeps_its_replicas_although_it_counts_no_arrivals():
    world = World(demand=13, model=KNOWN).warmed()
    world.fault("only", stall=True)
    world.run(1.5)
    world.demand = 0
    assert world.run(15) == []
    assert world.ordered() >= 4


def test_a_release_goes_down_to_the_most_that_the_delay_needed():
    world = World(demand=27, model=KNOWN, prewarm=NO_FORECAST | {"scaleDownDelay": "15m"}).warmed()
    world.demand = 15
    world.run(13)
    world.demand = 1
    world.run(5)
    assert world.ordered() == 5


def test_a_routed_pool_sleeps_at_zero_between_windows():
    window = {"name": "day", "start": "00:00", "end": "00:10", "replicas": 1}
    world = World(model={"replicas": {"min": 0}}, prewarm={"windows": [window]}, routing=GATEWAY)
    world.run(8)
    assert world.weight("only") == 100
    world.run_until(lambda: world.ordered() == 0, 10)
