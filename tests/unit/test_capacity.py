from dataclasses import replace

import pytest

from shorttail.decide.assess import capacity
from shorttail.decide.inputs import Load
from shorttail.decide.state import Learned
from tests.support.objects import NOW
from tests.support.passes import POLICY, decided

BEFORE = Learned(POLICY.workload, 100, peak_tokens_per_second=240, trusted_tokens_per_second=360)
WORK = {"output_tokens": 100, "mean_waiting": 2}
SATURATED = Load(5, finishing=3.5, running=4, standing_queue=True, busy_replicas=1, **WORK)
QUEUEING = Load(2.8, finishing=2.8, running=3.2, busy_replicas=0.8, **WORK)


def learned_from(load, learned=BEFORE, **before):
    return decided(load, late=10, learned=learned, **before).state.learned


def test_a_queue_that_comes_and_goes_teaches_the_same_as_one_that_stands():
    standing, passing = (capacity.known_rps(POLICY, learned_from(x)) for x in (SATURATED, QUEUEING))
    # M/M/4 at half of 3.5 a second: 17.4% wait, and e^(-1.75 × 0.75) of those, 4.7%, too long.
    assert standing == pytest.approx(passing) == pytest.approx(1.75)


def test_waiting_for_the_next_step_is_not_a_sign_of_load():
    assert learned_from(replace(QUEUEING, finishing=2.4, mean_waiting=0.1)) == BEFORE


def test_what_draining_pods_finish_is_not_credited_to_those_that_stay():
    load = Load(6, finishing=6, draining=3, running=8, output_tokens=100)
    assert decided(load, late=0, learned=BEFORE).state.learned.peak_tokens_per_second == 300


def test_a_gauge_beyond_all_reason_is_taken_for_a_large_batch():
    huge, large = (learned_from(replace(SATURATED, running=n, queue_limit=n)) for n in (1e15, 1e4))
    assert huge.tokens_per_second == large.tokens_per_second


def test_nothing_is_learned_while_the_rates_still_hold_a_fault():
    assert learned_from(SATURATED, fault_at=NOW - 30) == BEFORE


@pytest.mark.parametrize(
    ("earlier_limit", "fault_ago", "retest_in"),
    [(None, 9000, 7 * 86400), (None, 120, 600), (180, 120, 7 * 86400), (300, 9000, 600)],
    ids=["first", "first, after a fault", "as before", "much lower"],
)
def test_a_limit_that_may_come_from_a_fault_is_retested_soon(earlier_limit, fault_ago, retest_in):
    before = replace(BEFORE, sla_tokens_per_second=earlier_limit, trusted_tokens_per_second=0)
    assert learned_from(SATURATED, before, fault_at=NOW - fault_ago).retest_at == NOW + retest_in
