"""Statuses as a release stored them. Later ones must open them whole: add files, and edit none."""

from pathlib import Path

import pytest
import yaml

from shorttail.api.status import AIDeploymentStatus
from shorttail.api.vectorindex import VectorIndexStatus
from shorttail.decide.inputs import Role
from shorttail.explain.stored import from_status

STORED = Path(__file__).with_name("stored")


def stored(name):
    return yaml.safe_load((STORED / f"{name}.yaml").read_bytes())


@pytest.mark.parametrize(
    ("name", "model"),
    [("v1alpha1-aideployment", AIDeploymentStatus), ("v1alpha1-vectorindex", VectorIndexStatus)],
)
def test_a_stored_status_opens_whole(name, model):
    assert model.readable(stored(name)).to_json() == stored(name)


def test_a_stored_incident_is_taken_up_where_it_was_left():
    status = stored("v1alpha1-aideployment")
    state = from_status(AIDeploymentStatus.readable(status), now=0).of(Role.PRIMARY)
    east, west, *_ = status["pools"]
    assert [pool.weight for pool in state.pools.values()] == [east["weight"], west["weight"]]
    assert state.of("east").breaker.limit == east["cut"]["limitPercent"] / 100
    assert state.of("west").shortage.fits == west["shortage"]["fits"]
    assert state.learned.sla_tokens_per_second == status["capacity"]["tokensPerSecond"]
    assert list(state.cold_starts.seconds) == status["coldStart"]["recentSeconds"]
