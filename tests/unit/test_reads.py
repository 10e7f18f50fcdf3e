import math
import random
from dataclasses import replace

import pytest

from shorttail.lag import Lag, descends, position
from shorttail.vectorindex.decide import (
    IndexCopy,
    InferenceRegions,
    Standing,
    replica_regions,
    standing,
    target,
    usable_regions,
)

PRIMARY = IndexCopy("primary", ready=True, regions=("east",))
REPLICA = IndexCopy("replica", ready=True, regions=("west",), max_lag=5, lag=0)
SETTLE = 60


def follow(*steps, primary=PRIMARY):
    """A step is the replica's changes, 20 s after the last. Gives west's target and its use."""
    was, seen = Standing(), []
    for number, changes in enumerate(steps):
        copies = [primary, replace(REPLICA, **changes)]
        was = standing(copies[1], was, SETTLE, 1000 + 20 * number)
        standings = {"primary": Standing(primary.ready, primary.ready), "replica": was}
        usable = "west" in usable_regions(copies, standings)
        seen.append((target("west", copies, standings).service, usable))
    return seen


LOCAL, REMOTE, READS_ONLY_MOVE = ("replica", True), ("primary", False), ("primary", True)


def test_a_new_replica_is_read_as_soon_as_it_is_known_to_be_fresh():
    assert follow({"ready": False}, {"lag": None}, {"lag": 9}, {}) == [REMOTE] * 3 + [LOCAL]


@pytest.mark.parametrize("fault", [{"lag": 5.1}, {"ready": False}, {"cut_off": True}])
def test_reads_leave_at_once_and_return_only_after_a_quiet_spell(fault):
    assert follow({}, fault, {}, fault, {}, {}, {}) == [LOCAL, *[REMOTE] * 5, LOCAL]


def test_unknown_lag_is_not_fresh_and_moves_inference_only_if_it_lasts():
    assert follow({}, *[{"lag": None}] * 3) == [LOCAL, READS_ONLY_MOVE, READS_ONLY_MOVE, REMOTE]


def test_an_outage_of_prometheus_moves_reads_and_never_inference():
    blind = [{"lag": None, "blind": True}] * 9
    assert follow({}, *blind, {}, {}, {}) == [LOCAL, *[READS_ONLY_MOVE] * 11, LOCAL]


def test_with_the_primary_down_a_stale_replica_is_still_read():
    assert follow({"lag": 99}, primary=replace(PRIMARY, ready=False)) == [LOCAL]


def test_a_region_is_never_sent_to_a_dead_copy_while_another_answers():
    chance = random.Random(0)
    for _ in range(500):
        copies = [
            IndexCopy(name, ready=chance.random() < 0.6, regions=(chance.choice("abc"),))
            for name in "wxyz"
        ]
        standings = {c.service: Standing(c.ready and chance.random() < 0.5) for c in copies}
        chosen = target("a", copies, standings)
        assert chosen.ready or not any(copy.ready for copy in copies)
        assert standings[chosen.service].fresh or chosen is copies[0] or not copies[0].ready


@pytest.mark.parametrize(
    ("demand", "allowed", "primary_in", "expected"),
    [
        (
            InferenceRegions({"east", "west", "south"}, set(), set()),
            ["east", "west"],
            ("east",),
            ["west"],
        ),
        (InferenceRegions({"west"}, set(), set()), None, ("east",), ["west"]),
        (InferenceRegions({"east", "west"}, {"east", "west"}, {"west"}), None, (), ["west"]),
        (InferenceRegions(set(), {"west", "south"}, {"west", "north"}), None, ("east",), ["west"]),
        (InferenceRegions({"west"}, {"west"}, {"west"}), [], ("east",), []),
    ],
    ids=["allowed", "no limit", "primary not found", "kept for a leaving pool", "disallowed"],
)
def test_where_replicas_run(demand, allowed, primary_in, expected):
    assert replica_regions(demand, allowed, [Standing(regions=primary_in)]) == expected


def test_lag_is_none_while_the_primary_idles_and_grows_when_it_is_not_heard():
    lag = Lag()
    lag.primary_at(position("1/FF"), when=0)
    lag.replayed(position("0/FFFFFFFF"))
    assert math.isnan(lag.seconds(1))
    lag.primary_at(position("1/FF"), when=500)
    lag.replayed(position("1/FF"))
    assert (lag.seconds(500), lag.seconds(530)) == (0, 30)
    lag.primary_at(position("1/100"), when=540)
    lag.replayed(position("1/FF"))
    assert lag.seconds(540) == 40


def test_a_replica_stays_until_the_copy_that_replaces_it_can_be_read():
    demand = InferenceRegions({"west"}, {"west"}, {"west"})
    for fresh, expected in ((False, ["west"]), (True, [])):
        yours = [Standing(True, regions=("east",)), Standing(fresh, regions=("west",))]
        assert replica_regions(demand, None, yours) == expected


def test_a_replica_that_holds_more_than_the_new_timeline_kept_is_no_copy_of_it():
    history = "1\t0/3000000\tno recovery target specified\n\n2\t0/4000000\tbefore 2030-01-01\n"
    assert descends(history, 2, "0/4000000")
    assert not descends(history, 2, "0/4000001")
    assert not descends(history, 3, "0/1")
