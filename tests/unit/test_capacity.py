from dataclasses import replace

import pytest

from shorttail.decide.assess import capacity
from shorttail.decide.assess.health import check
from shorttail.decide.inputs import Load, Pool
from shorttail.decide.policy import resolve
from shorttail.decide.state import Learned
from tests.support.specs import samples, spec

POLICY = resolve(spec(), scrape_seconds=15)
BEFORE = Learned(tokens_per_request=100, peak_tokens_per_second=240, trusted_tokens_per_second=360)
SATURATED = Load(5, finishing=3.5, running=4, standing_queue=True, output_tokens=100)
QUEUEING = Load(2.8, finishing=2.8, running=3.2, mean_waiting=2, batch_limit=4, output_tokens=100)


def learned_from(load):
    pool = Pool("p", replicas=1, ready=1, load=load, evidence=(samples([2] * 50),))
    return capacity.learn(POLICY, BEFORE, pool, check(POLICY, pool), True, 10)


def test_a_queue_that_comes_and_goes_teaches_the_same_as_one_that_stands():
    standing, passing = (capacity.known_rps(POLICY, learned_from(x)) for x in (SATURATED, QUEUEING))
    # M/M/4 at half of 3.5 a second: 17.4% wait, and e^(-1.75 × 0.75) of those, 4.7%, too long.
    assert standing == pytest.approx(passing) == pytest.approx(1.75)


def test_waiting_for_the_next_step_is_not_a_sign_of_load():
    assert learned_from(replace(QUEUEING, finishing=2.4, mean_waiting=0.1)) == BEFORE


def test_a_gauge_beyond_all_reason_is_taken_for_a_large_batch():
    huge, large = (learned_from(replace(SATURATED, running=n, queue_limit=n)) for n in (1e15, 1e4))
    assert huge == large
