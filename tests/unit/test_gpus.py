"""What holds for any claims on a fixed number of GPUs."""

import random
from collections import Counter
from dataclasses import replace
from functools import partial
from itertools import permutations

import pytest

from shorttail.decide.gpus.allocator import Bid, allocate
from shorttail.decide.gpus.nodes import Footprint, NodeRoom, allocate_where_it_fits
from shorttail.decide.tuning import DEFAULT_TUNING

SEEDS = range(5)


def bid(name, demand, replicas=0, risk=1.0, **changes):
    usual = Bid(
        name, 0, 1, replicas, replicas, 0, demand, demand, 100, name, 100, lambda n: risk / (1 + n)
    )
    return replace(usual, **changes)


def grant(gpus, *bids, warm=False):
    return allocate(DEFAULT_TUNING, gpus, bids, warm_spare=warm)


def any_bid(chance, name, size):
    minimum, demand, replicas = chance.randint(0, 2), chance.randint(0, 12), chance.randint(0, 6)
    made = bid(
        name,
        demand,
        replicas,
        risk=10 ** chance.uniform(-4, 4),
        priority=chance.randint(0, 2),
        gpus_per_replica=size,
        gpus_in_use=(replicas + chance.choice([0, 0, 2])) * size,
        minimum=minimum,
        headroom=demand + chance.randint(0, 4),
        max_gpus=chance.choice([100, 100, chance.randint(0, 12)]),
    )
    return made if chance.random() < 0.8 else replace(made, late_rps=None)


def cases(seed, sizes=(1, 1, 2, 4, 8)):
    chance = random.Random(seed)
    for _ in range(300):
        bids = [
            any_bid(chance, name, chance.choice(sizes)) for name in "abcde"[: chance.randint(1, 5)]
        ]
        gpus, warm = chance.randint(1, 60), chance.random() < 0.5
        yield gpus, bids, warm, grant(gpus, *bids, warm=warm)


def capped(one, replicas):
    return min(replicas, one.max_gpus // one.gpus_per_replica)


def demand_of(one):
    return one.demand if one.late_rps else one.headroom


def a_minute_later(bids, grants):
    return [
        replace(b, replicas=(n := grants.replicas[b.name]), gpus_in_use=n * b.gpus_per_replica)
        for b in bids
    ]


@pytest.mark.parametrize("seed", SEEDS)
def test_nothing_grows_past_the_total_with_draining_pods_counted(seed):
    for gpus, bids, _, grants in cases(seed):
        added = sum(max(0, grants.replicas[b.name] - b.replicas) * b.gpus_per_replica for b in bids)
        assert added <= max(0, gpus - sum(b.gpus_in_use for b in bids))
        if grants.minimums_fit:
            assert sum(grants.entitled[b.name] * b.gpus_per_replica for b in bids) <= gpus
        for b in bids:
            assert (
                grants.replicas[b.name]
                <= grants.entitled[b.name]
                == capped(b, grants.entitled[b.name])
            )


@pytest.mark.parametrize("seed", SEEDS)
def test_minimums_are_granted_or_else_only_spare_replicas_are_taken(seed):
    for gpus, bids, _, grants in cases(seed):
        fit = sum(capped(b, b.minimum) * b.gpus_per_replica for b in bids) <= gpus
        assert grants.minimums_fit == fit
        for b in bids:
            without_spare = min(b.replicas, max(b.minimum, b.headroom))
            assert grants.entitled[b.name] >= capped(b, b.minimum if fit else without_spare)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_claim_is_unmet_only_if_all_weaker_ones_together_could_not_meet_it(seed):
    for gpus, bids, _, grants in cases(seed):
        for short in bids if grants.minimums_fit else ():
            has = grants.entitled[short.name]
            if has >= capped(short, short.headroom):
                continue
            stronger = 0
            for other in bids:
                claims = [other.minimum]
                if other.priority <= short.priority:
                    claims.append(demand_of(other))
                if other.priority < short.priority + (has >= demand_of(short)):
                    claims.append(other.headroom)
                stronger += min(grants.entitled[other.name], max(claims)) * other.gpus_per_replica
            assert gpus - stronger < short.gpus_per_replica


@pytest.mark.parametrize("seed", SEEDS)
def test_equals_share_a_shortage_in_proportion_to_demand_to_within_two_replicas(seed):
    for _, bids, _, grants in cases(seed, sizes=[1]):
        for short, other in permutations(bids, 2) if grants.minimums_fit else ():
            has = grants.entitled[short.name]
            if short.priority == other.priority and has < capped(short, short.demand):
                fair = (has + 1) / short.demand * max(1, other.demand)
                assert grants.entitled[other.name] <= max(other.minimum, fair + 1 + 1e-9)


@pytest.mark.parametrize("seed", SEEDS)
def test_steady_claims_come_to_rest_at_their_entitlement(seed):
    for gpus, bids, warm, grants in cases(seed):
        for _ in range(4):
            grants = grant(gpus, *(bids := a_minute_later(bids, grants)), warm=warm)
        assert grants.replicas == {b.name: b.replicas for b in bids} == grants.entitled


def test_a_donor_drains_before_the_recipient_grows():
    first, second = bid("a", 6, 2), bid("b", 6, 6, priority=1)
    assert grant(8, first, second).replicas == {"a": 2, "b": 2}
    assert grant(8, first, replace(second, replicas=2, gpus_in_use=3)).replicas == {"a": 5, "b": 2}


def test_free_gpus_are_saved_up_for_a_large_replica():
    large = bid("a", 1, gpus_per_replica=4)
    assert grant(5, large, bid("b", 1, priority=1), bid("c", 0, gpus_in_use=2)).replicas["b"] == 0


def test_spare_gpus_go_to_the_likelier_miss_and_stay_on_a_close_call():
    assert grant(4, bid("a", 1), bid("b", 1, risk=9)).replicas == {"a": 1, "b": 1}
    assert grant(4, bid("a", 1), bid("b", 1, risk=9), warm=True).replicas == {"a": 1, "b": 3}
    for risk, kept in ((1.2, 2), (2, 1)):
        assert grant(3, bid("a", 1, 2), bid("b", 1, 1, risk), warm=True).replicas["a"] == kept


@pytest.mark.parametrize("seed", SEEDS)
def test_the_pools_of_one_member_keep_to_its_cap_together(seed):
    chance = random.Random(seed)
    for gpus, bids, warm, _ in cases(seed):
        caps, used = {name: chance.randint(0, 16) for name in "xy"}, Counter()
        owners = [chance.choice("xy") for _ in bids]
        bids = [replace(b, member=m, max_gpus=caps[m]) for b, m in zip(bids, owners, strict=True)]
        grants = grant(gpus, *bids, warm=warm)
        for each in bids:
            used[each.member] += grants.entitled[each.name] * each.gpus_per_replica
        assert all(used[member] <= cap for member, cap in caps.items())


def test_a_members_draining_pods_count_towards_its_cap():
    east, west = bid("east", 0, 1, gpus_in_use=3), bid("west", 4)
    capped_at_four = (replace(each, member="one", max_gpus=4) for each in (east, west))
    assert grant(20, *capped_at_four).replicas == {"east": 0, "west": 1}


def test_a_surge_pod_comes_after_demand_and_before_headroom():
    surge = bid("extra", 0, surge=1, max_replicas=1, late_rps=None)
    assert grant(4, bid("a", 3, headroom=4), surge).entitled == {"a": 3, "extra": 1}
    assert grant(4, bid("a", 4), surge).entitled == {"a": 4, "extra": 0}


def test_spare_replicas_that_cannot_be_judged_go_only_to_a_real_claim():
    blind = bid("blind", 1, 3, late_rps=None, keeps_spare=True)
    assert grant(5, blind, bid("b", 1, risk=99), warm=True).entitled == {"blind": 3, "b": 2}
    assert grant(5, blind, bid("b", 1, headroom=4), warm=True).entitled == {"blind": 1, "b": 4}


def with_nodes(donor_nodes, free, selector=(), refused=False):
    """A replica of four GPUs wants the room of single ones. The last of those would go first."""
    bids = [bid("large", 1, gpus_per_replica=4), bid("small", 9, len(donor_nodes), priority=1)]
    footprints = {
        "large": Footprint("gpu", (4,), dict(selector), (), refused),
        "small": Footprint("gpu", (1,), {}, tuple(((n, 1),) for n in donor_nodes), False),
    }
    nodes = {name: NodeRoom({"name": name}, {"gpu": gpus}) for name, gpus in free.items()}
    divide = partial(allocate, DEFAULT_TUNING, 8, warm_spare=False)
    grants, held_back = allocate_where_it_fits(divide, bids, footprints, lambda: nodes)
    return grants.entitled["small"], "large" in held_back


def test_nothing_is_taken_unless_the_replica_would_then_fit_on_a_node():
    full, taken, kept = {"a": 0, "b": 0}, (4, False), (8, True)
    assert with_nodes("aaaabbbb", full) == taken
    assert with_nodes("abababab", full) == kept
    assert with_nodes("abababab", {"a": 0, "b": 2}) == taken
    assert with_nodes("aaaabbbb", full, selector={"name": "a"}) == kept
    assert with_nodes("aaaabbbb", full, refused=True) == kept


def test_free_gpus_are_granted_with_no_node_so_that_an_autoscaler_adds_one():
    assert with_nodes("aa", {"a": 0}) == (4, False)
