import pytest

from shorttail.api.conditions import SlaState
from shorttail.decide.histogram import Samples
from shorttail.decide.inputs import Group, Load, Pool, Role, Snapshot
from shorttail.decide.loop import decide
from shorttail.decide.policy import resolve
from shorttail.decide.replicas.sizing import replicas_for
from shorttail.decide.state import GroupState, State
from shorttail.decide.tuning import DEFAULT_TUNING
from tests.support.specs import GATEWAY, TWO_REGIONS, spec
from tests.support.world import MONDAY, World

KNOWN = {"capacity": {"requestsPerSecond": 4}}
OFFICE = {"windows": [{"name": "office", "start": "01:00", "end": "02:00", "replicas": 4}]}


def test_a_quiet_resource_gets_its_minimum_and_then_no_writes_at_all():
    world = World()
    assert world.run(10) == [("only", 1)]
    written = world.status_writes
    assert world.run(120) == []
    assert world.status_writes == written


def test_loading_replicas_count_as_ordered():
    world = World(demand=2, model=KNOWN)
    world.run(10)
    world.demand = 13
    world.run(30)
    assert world.ordered() == 4
    assert world.most_replicas <= 6


@pytest.mark.parametrize(("patience", "seconds_to_clear"), [(30, 30), (3600, 300)])
def test_the_queue_of_a_cold_start_is_worked_off_by_replicas_that_then_go(
    patience, seconds_to_clear
):
    world = World(demand=3, model=KNOWN | {"replicas": {"max": 20}})
    world["only"].capacity, world["only"].patience = 4, patience
    world.run(10)
    world.demand = 10.5
    world.run(1)
    assert world.ordered() > world.plan.primary.sizing.for_demand
    assert f"queue {world.ordered()} (" in world.status.replicas.arithmetic
    world.run_until(lambda: world.ready() == world.ordered(), 6)
    # Clients that leave keep the queue short, and then it needs no replicas of its own.
    assert (world.ready() > world.plan.primary.sizing.for_demand) == (patience > world.cold_start)
    assert world.run_until(lambda: not world["only"].queue, 10) <= seconds_to_clear
    world.run(10)
    assert world.ordered() <= 4


def test_the_queue_of_a_slow_pool_orders_nothing():
    world = World(demand=5, model=KNOWN)
    world.run(20)
    world["only"].capacity = 1
    assert world.run(20) == []
    assert world["only"].queue
    world.demand = 9
    world.run(20)
    assert world.ordered() == 3


@pytest.mark.parametrize("fault", ["stalled", "lost"])
def test_a_queue_in_the_region_that_covers_orders_nothing_in_the_one_that_failed(fault):
    model = KNOWN | {"replicas": {"max": 40}}
    world = World(demand=30, model=model, regions=TWO_REGIONS, routing=GATEWAY)
    world.run(30)
    before = world.ordered("east")
    setattr(world["east"], fault, True)
    for _ in range(20):
        world.run(1)
        assert world.ordered("east") <= before + 1


def test_a_peak_that_passed_during_a_shortage_is_not_bought_after_it():
    world = World(demand=3, model=KNOWN | {"replicas": {"max": 40}})
    world.run(20)
    world["only"].gpus, world.demand = 2, 30
    world.run(10)
    world.demand = 11
    world.run(30)
    world["only"].gpus, world.most_replicas = 100, 0
    world.run(30)
    assert world.most_replicas <= 5


@pytest.mark.parametrize("capacity", [1.5, 1.6, 2.7])
def test_demand_that_exactly_fills_its_replicas_needs_no_more(capacity):
    assert replicas_for(DEFAULT_TUNING, 3 * capacity, capacity) == 3


@pytest.mark.parametrize(
    ("capacity", "rate", "replicas"),
    [(0.5, 0.95, 2), (0.5, 1.01, 3), (50, 91, 2), (50, 92, 3)],
    ids=["chance", "beyond capacity", "chance at scale", "beyond chance"],
)
def test_without_a_forecast_chance_orders_nothing_while_there_is_room(capacity, rate, replicas):
    policy = resolve(spec(model={"capacity": {"requestsPerSecond": capacity}}), scrape_seconds=15)
    pool = Pool("p", replicas=2, ready=2, load=Load(arriving=rate), evidence=(Samples(),))
    state = State({Role.PRIMARY: GroupState(load_replicas=2)})
    plan = decide(Snapshot((Group(policy, (pool,)),), (Samples(),)), state, MONDAY)
    assert plan.primary.replicas == replicas


def test_replicas_go_only_after_the_dip_has_lasted():
    world = World(demand=13, model=KNOWN)
    world.run(20)
    world.demand = 1
    assert world.run(1.5) == []
    world.run(5)
    assert world.ordered() == 1


def test_scale_down_delay_keeps_spare_replicas():
    world = World(demand=13, model=KNOWN)
    world.run(20)
    world.edit(model=KNOWN, prewarm={"scaleDownDelay": "30m"})
    world.demand = 1
    assert world.run(29) == []
    assert world.status.next.startswith("only shrinks to 3 at Mon 00:50")
    assert world.run(3)[-1] == ("only", 1)


def test_a_window_is_ready_by_its_start_and_released_after_its_end():
    world = World(prewarm=OFFICE)
    world.run(30)
    assert world.status.next == (
        "Warming starts at Mon 00:53:15 UTC for window office, Mon 01:00 UTC to Mon 02:00 UTC."
    )
    world.run_until(lambda: world.ready() == 4, 40)
    assert MONDAY + 3600 - 120 < world.now < MONDAY + 3600
    assert world.run(70) == [("only", 1)]


def test_lead_time_follows_the_measured_cold_start():
    world = World(prewarm=OFFICE, cold_start=1200)
    world.run_until(lambda: world.ready() == 4, 70)
    assert world.now < MONDAY + 3600


def test_a_late_prewarm_is_reported():
    world = World(prewarm=OFFICE, cold_start=60)
    world.run(5)
    world.cold_start = 900
    world.run(56)
    assert world.condition("CapacityAvailable").reason == "PrewarmLate"
    assert [n.reason for n in world.notices if n.warning] == ["PrewarmLate"]


def test_minimum_zero_is_empty_between_windows_and_ready_all_the_same():
    world = World(prewarm=OFFICE, model={"replicas": {"min": 0}})
    assert world.run(30) == []
    assert (world.condition("Ready").status, world.condition("Ready").reason) == (
        "True",
        "ScaledToZero",
    )
    assert world.run(120) == [("only", 4), ("only", 0)]


def test_a_cold_start_is_not_cancelled_because_there_is_no_traffic_yet():
    short = {"windows": [{"name": "blip", "start": "00:10", "end": "00:11", "replicas": 1}]}
    world = World(prewarm=short, model={"replicas": {"min": 0}}, cold_start=1500)
    world.run_until(lambda: world.ready() == 1, 30)
    assert world.writes == [("only", 1)]


def test_with_no_data_nothing_shrinks_and_the_state_is_unknown():
    world = World(demand=13, model=KNOWN)
    world.run(20)
    world.blind, world.demand = True, 0
    assert world.run(30) == []
    assert world.status.sla.state is SlaState.UNKNOWN
    assert world.condition("MetricsAvailable").status == "False"
    assert "nothing shrinks" in world.status.holding


def test_minimums_and_windows_work_without_prometheus():
    world = World(prewarm=OFFICE, model={"replicas": {"min": 2}})
    world.blind = True
    assert world.run(60) == [("only", 2), ("only", 4)]
    assert world.ready() == 4


def test_the_maximum_holds_and_says_so():
    world = World(demand=60, model=KNOWN)
    world.run(30)
    assert world.most_replicas == 8
    assert world.status.reason == "AtMaximum"


def test_a_lowered_maximum_applies_at_once():
    world = World(demand=20, model=KNOWN)
    world.run(20)
    world.edit(model=KNOWN | {"replicas": {"max": 2}})
    assert world.run(0.2) == [("only", 2)]


def test_observe_mode_shows_decisions_and_writes_nothing():
    world = World(mode="Observe", model={"replicas": {"min": 3}})
    assert world.run(10) == []
    assert [d.message.partition(".")[0] for d in world.status.decisions] == [
        "Would scale only from 0 to 3"
    ]


def test_figures_alone_are_written_at_most_once_a_minute():
    world = World(demand=2, model=KNOWN)
    world["only"].slow_share = 0
    world.run(15)
    written, announced = world.status_writes, len(world.notices)
    world.run(60)
    assert 0 < world.status_writes - written <= 60
    assert len(world.notices) == announced


def test_noise_in_the_figures_is_not_written_and_a_real_change_is():
    world = World(demand=24, model={"capacity": {"requestsPerSecond": 50}})
    world["only"].capacity, world["only"].slow_share = 100, 0
    world.run(15)
    written = world.status_writes
    world.run(120)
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
    assert world.status.decisions[-1].message.startswith("Scaled only from 12 to 13.")


def test_a_maximum_lowered_while_blind_takes_only_the_excess():
    world = World(model={"replicas": {"min": 8}})
    world.run(10)
    world.blind = True
    world.edit(model={"replicas": {"max": 6}})
    assert world.run(10) == [("only", 6)]


def test_a_stalled_pool_keeps_its_replicas_although_it_counts_no_arrivals():
    world = World(demand=13, model=KNOWN)
    world.run(20)
    world["only"].stalled = True
    world.run(1.2)
    world.demand = 0
    assert world.run(20) == []


def test_a_release_goes_down_to_the_most_that_the_delay_needed():
    world = World(demand=27, model=KNOWN, prewarm={"scaleDownDelay": "30m"})
    world.run(20)
    world.demand = 15
    world.run(28)
    world.demand = 1
    world.run(5)
    assert world.ordered() == 5


def test_a_routed_pool_sleeps_at_zero_between_windows():
    window = {"name": "day", "start": "00:00", "end": "01:00", "replicas": 1}
    world = World(model={"replicas": {"min": 0}}, prewarm={"windows": [window]}, routing=GATEWAY)
    world.run(30)
    assert world["only"].weight == 100
    world.run(60)
    assert world.ordered() == 0
