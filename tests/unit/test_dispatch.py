"""The queue's decisions, with no network and no clock."""

import itertools
import math
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from shorttail.dispatch.dispatcher import Dispatcher
from shorttail.dispatch.latency import Latency
from shorttail.dispatch.limit import FIRST_GUESS, Limit, Reading, share
from shorttail.dispatch.settings import PoolSettings
from shorttail.dispatch.tickets import Declined, Fate, Prompt, Terms, Ticket

USUAL = Terms(max_wait_seconds=30)
BATCH = Terms("batch", 1, 600, 0.5)


class Pool:
    def __init__(self, pods="a", **settings):
        settings = {"first_token_seconds": 1, "concurrency": 1, "lists_pods": True} | settings
        self.now, self.demoted = 100.0, []
        self.queue = Dispatcher(PoolSettings(**settings), self.demoted.append)
        self.queue.slots.set_pods(list(pods))

    def ask(self, terms=USUAL, **fields):
        self.queue.submit(ticket := Ticket(self.now, lambda: None, terms, **fields), self.now)
        return ticket

    def start(self, **fields):
        self.queue.first_token(ticket := self.ask(**fields), self.now)
        return ticket

    def hold(self):
        ticket = self.ask()
        assert self.queue.unreachable(ticket)
        self.queue.submit(ticket, self.now)
        return ticket

    def wait(self, seconds):
        self.now += seconds
        self.queue.tick(self.now)

    def finish(self, ticket, *, failed=False, gap=0.02):
        if not failed:
            self.queue.first_token(ticket, self.now)
        self.queue.ended(ticket, failed, None if failed else gap, self.now)

    def serve(self, count, bad=""):
        """Requests in batches of one for each pod. Returns the pods that got them."""
        used = []
        for _ in range(count):
            for ticket in [self.ask() for _ in self.queue.slots.pods]:
                used.append(ticket.address)
                self.finish(ticket, failed=ticket.address in bad)
        return used


def test_a_free_slot_goes_to_the_oldest_that_can_be_on_time_and_then_to_the_oldest_late_one():
    pool = Pool()
    running, late, later = pool.ask(), pool.ask(), pool.ask()
    pool.wait(2)
    first = pool.ask()
    pool.wait(0.1)
    second = pool.ask()
    for expected in (first, second, late, later):
        assert expected.fate is Fate.WAITING
        pool.finish(running)
        assert expected.fate is Fate.SENT
        running = expected
    assert pool.demoted == [late, later]


def test_with_no_target_it_is_first_come_first_served():
    pool = Pool(first_token_seconds=None)
    running, old = pool.ask(), pool.ask()
    pool.wait(20)
    new = pool.ask()
    pool.finish(running)
    assert (old.fate, new.fate, pool.demoted) == (Fate.SENT, Fate.WAITING, [])


def test_a_request_that_does_not_stream_has_the_deadline_of_the_whole_request():
    pool = Pool(end_to_end_seconds=10)
    _, whole, stream = pool.ask(), pool.ask(streams=False), pool.ask()
    pool.wait(2)
    assert pool.demoted == [stream]
    pool.wait(8)
    assert pool.demoted == [stream, whole]


def test_a_long_prompt_must_start_sooner():
    pool = Pool()
    for characters in (1000, 5000, 2000, 4000):
        ticket = pool.ask(prompt=Prompt(characters))
        pool.now += characters / 10_000
        pool.finish(ticket)
    _, short, long = pool.ask(), pool.ask(prompt=Prompt(100)), pool.ask(prompt=Prompt(6000))
    assert (short.latest_start, long.latest_start) == pytest.approx(
        (pool.now + 0.89, pool.now + 0.3)
    )


def test_latency_is_forgotten_so_that_a_slow_pool_is_tried_again():
    latency = Latency(10)
    for now in range(3):
        latency.add(100, 2, now)
    assert (latency.expected(100, 5), latency.expected(100, 20)) == (2, 0)


def test_the_wait_is_bounded_and_the_longest_is_remembered_for_a_minute():
    pool = Pool()
    _, ticket = pool.ask(), pool.ask()
    pool.wait(29)
    assert ticket.fate is Fate.WAITING
    pool.wait(1)
    assert ticket.fate is Fate.EXPIRED
    assert [pool.queue.longest_wait(pool.now + later) for later in (59, 61)] == [30, 0]


@pytest.mark.parametrize("bound", [{"most_waiting": 2}, {"most_bytes": 200}])
def test_a_full_queue_drops_batch_work_then_the_late_and_then_the_newcomer(bound):
    pool = Pool(**bound)
    _, late, batch = pool.ask(size=100), pool.ask(size=100), pool.ask(BATCH, size=100)
    pool.wait(2)
    for dropped in (batch, late):
        assert (pool.ask(size=100).fate, dropped.fate) == (Fate.WAITING, Fate.NO_ROOM)
    pool.wait(0.01)
    assert pool.ask(size=100).fate is Fate.NO_ROOM


def test_batch_work_takes_half_of_the_slots_and_only_those_that_nobody_else_wants():
    pool = Pool(concurrency=4)
    batch = [pool.ask(BATCH) for _ in range(4)]
    assert [ticket.fate for ticket in batch].count(Fate.SENT) == 2
    *sent, third = (pool.ask() for _ in range(3))
    assert {ticket.fate for ticket in sent} == {Fate.SENT}
    pool.wait(5)
    pool.finish(batch[0])
    assert (third.fate, batch[2].fate) == (Fate.SENT, Fate.WAITING)
    pool.finish(third)
    assert batch[2].fate is Fate.SENT


def test_a_request_that_would_be_late_is_offered_elsewhere_once():
    pool = Pool()
    pool.ask()
    ticket = pool.ask(may_overflow=True)
    assert ticket.fate is Fate.AT_RISK
    pool.queue.submit(ticket, pool.now)
    pool.wait(5)
    assert ticket.fate is Fate.WAITING


def test_a_request_waits_for_its_own_pool_while_slots_come_free_quickly_enough():
    pool = Pool()
    for _ in range(5):
        quick = pool.start()
        pool.wait(0.05)
        pool.queue.ended(quick, False, None, pool.now)
    _, ticket = pool.ask(), pool.ask(may_overflow=True)
    pool.wait(0.5)
    assert ticket.fate is Fate.WAITING
    pool.wait(0.2)
    assert ticket.fate is Fate.AT_RISK


def test_a_held_request_has_its_whole_wait_again_once_the_pool_has_started():
    pool = Pool(pods="", hold_seconds=300)
    first, second = pool.hold(), pool.hold()
    pool.wait(200)
    pool.queue.slots.set_pods(["a"])
    pool.wait(29)
    assert (first.fate, second.fate) == (Fate.SENT, Fate.WAITING)
    pool.wait(1)
    assert second.fate is Fate.EXPIRED


def test_while_requests_are_held_a_new_one_still_tries_the_service():
    pool = Pool(pods="", hold_seconds=300, most_held=1)
    assert (pool.hold().fate, pool.ask().fate, pool.hold().fate) == (
        Fate.WAITING,
        Fate.SENT,
        Fate.NO_ROOM,
    )


def test_a_pod_that_leaves_the_list_and_returns_still_has_its_requests():
    pool = Pool(concurrency=2)
    tickets = [pool.ask() for _ in range(4)]
    pool.queue.slots.set_pods(["b"])
    pool.queue.slots.set_pods(["a"])
    pool.wait(0.1)
    assert [ticket.fate for ticket in tickets].count(Fate.SENT) == 2


def test_a_list_that_is_empty_for_a_while_lifts_no_limit_and_never_one_on_batch_work():
    pool = Pool("ab", concurrency=4)
    pool.finish(pool.ask())
    pool.queue.slots.set_pods([])
    usual = [pool.ask(Terms()) for _ in range(20)]
    batch = [pool.ask(BATCH) for _ in range(20)]
    assert [ticket.fate for ticket in usual].count(Fate.SENT) == 8
    pool.wait(61)
    for ticket in usual:
        pool.finish(ticket)
    assert [ticket.fate for ticket in batch].count(Fate.SENT) == 4


def test_a_declined_request_holds_up_none_that_could_use_that_pod():
    pool = Pool("ab")
    _, declined = pool.ask(), pool.ask()
    pool.queue.declined(declined, Declined.FOR_NOW, pool.now)
    pool.queue.submit(declined, pool.now)
    pool.wait(0.1)
    assert (pool.ask().address, declined.fate) == (declined.declined_by, Fate.WAITING)


def test_a_request_that_a_pod_declines_waits_for_a_slot_on_another():
    pool, tickets = Pool("ab", concurrency=2), []
    for _ in range(10):
        tickets.append(ticket := pool.ask())
        if ticket.address == "b":
            pool.queue.declined(ticket, Declined.FOR_NOW, pool.now)
            pool.queue.submit(ticket, pool.now)
        if ticket.fate is Fate.SENT:
            pool.queue.first_token(ticket, pool.now)
    assert pool.queue.slots.pods["a"].load == 2


@pytest.mark.parametrize("whole", [60, None])
def test_a_request_is_offered_elsewhere_before_it_expires(whole):
    pool = Pool(end_to_end_seconds=whole)
    quick = pool.ask(streams=False)
    pool.wait(0.1)
    pool.queue.ended(quick, False, None, pool.now)
    _, ticket = pool.ask(), pool.ask(streams=False, may_overflow=True)
    assert ticket.fate is Fate.WAITING
    pool.wait(25)
    assert ticket.fate is Fate.AT_RISK


def test_a_request_with_no_deadline_passes_no_stream_that_came_before_it():
    pool = Pool()
    running, stream = pool.ask(), pool.ask()
    pool.wait(0.4)
    whole = pool.ask(streams=False)
    pool.finish(running)
    assert (stream.fate, whole.fate) == (Fate.SENT, Fate.WAITING)


def test_classes_of_a_low_priority_have_one_cap_between_them():
    pool = Pool(concurrency=4, low_priority_share=0.5)
    tickets = [pool.ask(terms) for terms in (BATCH, Terms("other", 2, 600, 0.5)) * 3]
    assert [ticket.fate for ticket in tickets].count(Fate.SENT) == 2


def test_a_silent_pod_is_found_with_requests_that_do_not_stream():
    pool, lost = Pool("ab", concurrency=8, end_to_end_seconds=2), 0
    for _ in range(10):
        tickets = [pool.ask(streams=False) for _ in range(4)]
        pool.wait(0.5)
        for ticket in (ticket for ticket in tickets if ticket.address == "a"):
            pool.queue.ended(ticket, False, None, pool.now)
        pool.wait(2)
        for ticket in (ticket for ticket in tickets if ticket.address == "b"):
            pool.queue.leave(ticket, pool.now)
            lost += 1
    assert pool.queue.slots.pods["b"].ejected_at
    assert lost <= 10


@given(st.integers(1, 300), st.integers(1, 12), st.integers())
def test_the_doors_shares_add_up_to_the_limit_and_none_is_empty(total, doors, lot):
    shares = [share(total, doors, rank + lot) for rank in range(doors)]
    assert sum(shares) == max(total, doors)
    assert 1 <= min(shares) >= max(shares) - 1


def test_slots_are_shared_out_again_as_doors_come_and_go():
    pool = Pool(concurrency=6)
    pool.queue.slots.set_doors(["x", "y"], "z")
    tickets = [pool.ask() for _ in range(8)]
    for doors, sent in ((["x", "y", "z"], 2), (["x"], 3), ([], 6)):
        pool.queue.slots.set_doors(doors, "z")
        pool.wait(0.01)
        assert [ticket.fate for ticket in tickets].count(Fate.SENT) == sent


CLOCK = itertools.count(0, 0.2)


def read(limit, *gauges, prefill=0):
    for running, waiting in gauges:
        limit.read(Reading("a", running, waiting, running + waiting, prefill), 1, True, next(CLOCK))
    return limit.total


def test_requests_that_wait_while_a_long_prompt_is_read_show_no_limit():
    limit = Limit(None, learns=True)
    assert (read(limit, *[(3, 1)] * 8, (4, 0), prefill=0.5), limit.known) == (FIRST_GUESS, False)


def test_a_queue_in_the_engine_shows_the_limit_only_once_the_number_running_stops_rising():
    limit = Limit(None, learns=True)
    assert (read(limit, (2, 5), (4, 3), (6, 1), (7, 0)), limit.known) == (FIRST_GUESS, False)
    assert read(limit, (30, 0)) == 60
    assert (read(limit, (40, 2), (40, 5), (40, 9)), limit.known) == (40, True)


def test_a_limit_falls_in_steps_and_rises_by_trials_that_double():
    limit = Limit(None, learns=True)
    read(limit, *[(40, 1)] * 3)
    assert [read(limit, (20, 9), (20, 9)) for _ in range(3)] == [30, 22.5, 20]
    read(limit, *[(20, 9)] * 6)
    trials = []
    for _ in range(4):
        read(limit, (round(limit.total) + limit.trial, 0))
        trials.append(limit.trial)
    assert (trials, limit.total) == ([1, 2, 4, 8], 27)
    assert (read(limit, (30, 5)), limit.trial) == (30, 0)


def test_with_no_gauges_to_read_a_guess_holds_nothing_back_and_a_learned_limit_stands():
    guessed, learned = Limit(None, learns=True), Limit(None, learns=True)
    read(learned, *[(8, 1)] * 3)
    guessed.unreadable()
    assert guessed.total == FIRST_GUESS
    for limit in (guessed, learned) * 5:
        limit.unreadable()
    assert (guessed.total, learned.total) == (math.inf, 8)


def test_a_failing_pod_is_ejected_tried_ever_less_often_and_used_again_when_it_is_well():
    pool = Pool("abc", concurrency=8)
    assert pool.serve(20, bad="b").count("b") == 4
    tried = []
    for second in range(1, 16):
        pool.wait(1)
        tried += [second] * pool.serve(1, bad="b").count("b")
    assert tried == [2, 6, 14]
    pool.wait(30)
    assert pool.serve(10).count("b") == 10


def test_when_every_pod_fails_none_is_ejected():
    pool = Pool("abc", concurrency=8)
    assert pool.serve(20, bad="abc").count("b") == 20


def test_a_pod_whose_tokens_come_far_slower_than_its_siblings_is_ejected():
    pool = Pool("abc", concurrency=8)
    for _ in range(6):
        for ticket in [pool.ask() for _ in range(3)]:
            pool.finish(ticket, gap=0.08 if ticket.address == "c" else 0.02)
    assert set(pool.serve(5)) == {"a", "b"}


def test_a_silent_pod_gets_nothing_more_while_another_has_room():
    pool = Pool("ab", concurrency=8)
    pool.serve(3)
    stuck = pool.ask()
    pool.wait(1.5)
    assert stuck.address not in {pool.ask().address for _ in range(8)}


def test_a_new_pod_gets_the_requests_but_not_many_prompts_at_once():
    pool = Pool("ab", concurrency=50)
    for _ in range(40):
        pool.start()
    pool.queue.slots.set_pods(["a", "b", "new"])
    assert {pool.start().address for _ in range(5)} == {"new"}
    assert sorted(pool.ask().address for _ in range(3)) == ["a", "b", "new"]


def test_every_door_keeps_a_conversation_on_the_same_pod_until_that_is_far_busier():
    turns = [Prompt(100, number, continues=True) for number in range(30)]
    homes = [
        [Pool(pods, concurrency=20).ask(prompt=t).address for t in turns] for pods in ("abc", "cba")
    ]
    assert homes[0] == homes[1]
    assert set(homes[0]) == set("abc")
    pool = Pool("abc", concurrency=20)
    used = [pool.start(prompt=turns[0]).address for _ in range(6)]
    assert used[:5] == [homes[0][0]] * 5
    assert used[5] != used[0]


@given(st.integers())
def test_whatever_happens_no_pod_is_overfilled_no_slot_idles_and_nothing_is_left_behind(seed):
    chance, pool, tickets = random.Random(seed), Pool("ab", concurrency=3, most_waiting=6), []
    slots = pool.queue.slots
    for _ in range(150):
        action, ticket = chance.randrange(6), chance.choice(tickets) if tickets else None
        if action < 3:
            tickets.append(pool.ask(chance.choice([USUAL, USUAL, BATCH])))
        elif action == 3 and ticket:
            tickets.remove(ticket)
            pool.queue.leave(ticket, pool.now)
        elif action == 4:
            slots.set_pods(chance.sample("abc", chance.randint(1, 3)))
        pool.wait(chance.expovariate(3))
        assert all(pod.load <= 3 and pod.by_class[BATCH] <= 1 for pod in slots.pods.values())
        assert len(pool.queue.line) <= 6
        assert not pool.queue.waiting or all(pod.load == 3 for pod in slots.pods.values())
    for ticket in tickets:
        pool.queue.leave(ticket, pool.now)
    assert (len(pool.queue.line), sum(pod.load for pod in slots.pods.values())) == (0, 0)
