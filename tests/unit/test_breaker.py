from dataclasses import replace

import pytest

from shorttail.api.status import AIDeploymentStatus
from shorttail.decide.inputs import Load, Role
from shorttail.decide.state import Breaker, Phase
from shorttail.explain.stored import from_status
from tests.support.objects import NOW
from tests.support.passes import decided

OPEN = Breaker(Phase.OPEN, 0.02, NOW - 130, NOW - 130)
HALF_OPEN = replace(OPEN, phase=Phase.HALF_OPEN, limit=0.15)
PROBATION = replace(OPEN, phase=Phase.PROBATION, limit=1)
WELL, SUSPECT, SOME_LATE, ALL_LATE = 0, 4, 20, 50


@pytest.mark.parametrize(
    ("before", "late", "after"),
    [
        (None, SUSPECT, None),
        (None, ALL_LATE, (Phase.OPEN, 0.02, 0)),
        (OPEN, SOME_LATE, (Phase.OPEN, 0.02, 0)),
        (OPEN, ALL_LATE, (Phase.OPEN, 0.01, 0)),
        (OPEN, SUSPECT, (Phase.OPEN, 0.02, 0)),
        (OPEN, WELL, (Phase.HALF_OPEN, 0.15, 0)),
        (replace(OPEN, relapses=1), WELL, (Phase.OPEN, 0.02, 1)),
        (HALF_OPEN, WELL, (Phase.HALF_OPEN, 0.38, 0)),
        (HALF_OPEN, SOME_LATE, (Phase.OPEN, 0.02, 1)),
        (replace(HALF_OPEN, limit=0.38), WELL, (Phase.PROBATION, 1, 0)),
        (PROBATION, SOME_LATE, (Phase.OPEN, 0.02, 1)),
        (replace(PROBATION, since=NOW - 1200), WELL, None),
    ],
)
def test_each_transition(before, late, after):
    breaker = decided(Load(1), late, capacity_rps=4, breaker=before).pools[0].after.breaker
    assert (breaker and (breaker.phase, breaker.limit, breaker.relapses)) == after


@pytest.mark.parametrize(
    ("stored", "phase"),
    [
        ({}, Phase.OPEN),
        ({"rising": True}, Phase.HALF_OPEN),
        ({"overloaded": True}, Phase.HALF_OPEN),
        ({"overloaded": True, "limitPercent": 100}, Phase.PROBATION),
    ],
)
def test_a_stored_limit_is_taken_up_in_its_phase(stored, phase):
    cut = {"limitPercent": 35, "since": "2025-01-01T00:00:00Z", "relapses": 0, "rising": False}
    pool = {"name": "p", "replicas": 1, "ready": 1, "state": "Met", "objectives": []}
    status = AIDeploymentStatus.model_validate({"pools": [pool | {"cut": cut | stored}]})
    assert from_status(status, NOW).of(Role.PRIMARY).of("p").breaker.phase is phase


def test_load_that_others_have_no_room_for_does_not_lift_a_slow_pools_limit():
    full = Load(6, finishing=5, standing_queue=True, waiting=30, busy_replicas=1)
    pool = decided(full, ALL_LATE, capacity_rps=4, breaker=OPEN).pools[0]
    assert (pool.diagnosis, pool.after.breaker.limit) == ("Overloaded", 0.02)
