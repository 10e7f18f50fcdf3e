import pytest

from shorttail.decide.histogram import Samples
from shorttail.decide.inputs import Group, Load, Pool, Role, Snapshot
from shorttail.decide.loop import decide
from shorttail.decide.policy import resolve
from shorttail.decide.replicas.sizing import replicas_for
from shorttail.decide.state import GroupState, State
from shorttail.decide.tuning import DEFAULT_TUNING
from tests.support.objects import NOW
from tests.support.specs import spec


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
    plan = decide(Snapshot((Group(policy, (pool,)),), (Samples(),)), state, NOW)
    assert plan.primary.replicas == replicas
