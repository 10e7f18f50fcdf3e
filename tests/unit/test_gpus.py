"""What holds for any claims on a fixed number of GPUs."""

import random
from dataclasses import replace
from itertools import permutations

import pytest

from shorttail.decide.gpus.allocator import Bid, allocate
from shorttail.decide.tuning import DEFAULT_TUNING

SEEDS = range(5)


def bid(name, demand, replicas=0, risk=1.0, **changes):
    usual = Bid(name, 0, 1, replicas, replicas, 0, demand, demand, 100, lambda n: risk / (1 + n))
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
def test_minimums_are_granted_or_else_nothing_is_taken(seed):
    for gpus, bids, _, grants in cases(seed):
        fit = sum(capped(b, b.minimum) * b.gpus_per_replica for b in bids) <= gpus
        assert grants.minimums_fit == fit
        for b in bids:
            assert grants.entitled[b.name] >= capped(b, b.minimum if fit else b.replicas)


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
