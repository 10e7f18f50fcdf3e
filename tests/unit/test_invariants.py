"""What holds for any snapshot and any memory."""

import random

import pytest

from shorttail.api.conditions import Problem, Reason
from shorttail.api.sla import Metric
from shorttail.decide.loop import decide
from shorttail.decide.memory import Cut, Level, Memory, PoolMemory
from shorttail.decide.policy import Goal, Policy
from shorttail.decide.snapshot import Load, Outlook, Pool, Snapshot
from tests.support.specs import samples

TROUBLE = Problem(Reason.NOT_SCRAPED, "")
EVIDENCE = [samples([]), samples([0.1] * 50), samples([3] * 50), TROUBLE]
NOW = 10_000


def any_pool(chance, name):
    replicas = chance.randint(0, 5)
    ready = chance.randint(0, replicas)
    rate = chance.choice([0, chance.uniform(0, 20)])
    return Pool(
        name,
        name,
        priority=chance.randint(0, 2),
        min_replicas=chance.randint(0, 1),
        max_replicas=chance.choice([2, 4, 1000]),
        in_spec=chance.random() > 0.15,
        has_index=chance.random() > 0.2,
        replicas=replicas,
        ready=ready,
        obstacle=TROUBLE if ready < replicas and chance.random() < 0.3 else None,
        blind=TROUBLE if chance.random() < 0.1 else None,
        load=Load(
            rate, rate * chance.random(), chance.uniform(0, 9), standing_queue=chance.random() < 0.2
        ),
        evidence=(chance.choice(EVIDENCE),),
        stalled=("pod",) * chance.randint(0, ready) * (chance.random() < 0.2),
    )


def any_case(chance):
    pools = tuple(any_pool(chance, name) for name in "abcd"[: chance.randint(1, 4)])
    maximum = chance.randint(len(pools), 14)
    policy = Policy(
        (Goal(Metric.TIME_TO_FIRST_TOKEN, 95, 0.75),),
        chance.randint(1, maximum),
        maximum,
        capacity=chance.choice([None, 0.5, 4]),
        routed=chance.random() < 0.8,
    )
    marks = sorted([0, 100, *(chance.randint(0, 100) for _ in pools[1:])])
    remembered = {
        pool.name: PoolMemory(
            weight=marks[at + 1] - marks[at],
            cut=Cut(chance.choice([0.02, 0.4, 1]), chance.uniform(0, NOW), 0)
            if chance.random() < 0.3
            else None,
            needed=chance.choice([(), (Level(9, 0),), (Level(9, 0), Level(3, NOW - 1))]),
            ready=pool.ready,
            ready_since=0,
        )
        for at, pool in enumerate(pools)
    }
    outlook = chance.choice([None, Outlook(chance.uniform(0, 40), 1)])
    return (
        policy,
        Snapshot(pools, (EVIDENCE[1],), outlook),
        Memory(remembered, weights_since=NOW - 1),
    )


@pytest.mark.parametrize("seed", range(10))
def test_caps_residency_and_weights(seed):
    chance = random.Random(seed)
    for _ in range(300):
        policy, snapshot, memory = any_case(chance)
        plan = decide(policy, snapshot, memory, NOW)
        running = sum(pool.replicas for pool in snapshot.pools)
        qualified = any(pool.in_spec and pool.has_index for pool in snapshot.pools)

        for each in plan.pools:
            pool = each.pool
            assert 0 <= each.replicas <= pool.max_replicas
            if each.replicas > max(pool.replicas, pool.min_replicas):
                assert plan.replicas <= policy.max_replicas + sum(
                    p.min_replicas for p in snapshot.pools
                )
            if not pool.in_spec or (qualified and not pool.has_index):
                assert each.replicas <= pool.replicas
            if snapshot.blind and pool.in_spec and running <= policy.max_replicas:
                assert each.replicas >= min(pool.replicas, pool.max_replicas)
            assert pool.ready or not each.weight
        if running <= policy.max_replicas and all(
            p.replicas >= p.min_replicas for p in snapshot.pools
        ):
            assert plan.replicas <= policy.max_replicas
        if policy.routed and plan.ready:
            assert sum(each.weight for each in plan.pools) == 100
            assert min(each.weight for each in plan.pools) >= 0
