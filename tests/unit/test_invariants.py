"""What holds for any snapshot and any state."""

import random
from dataclasses import replace

import pytest

from shorttail.api.conditions import Problem, Reason
from shorttail.api.sla import Metric
from shorttail.decide.inputs import Group, Load, Peer, Pool, Role, Snapshot
from shorttail.decide.loop import decide
from shorttail.decide.policy import Objective, Policy
from shorttail.decide.state import (
    FALLBACK_TARGET,
    Breaker,
    GroupState,
    OverflowShares,
    Phase,
    PoolState,
    Recommendation,
    State,
    peer_target,
)
from shorttail.forecast import Forecast
from tests.support.specs import samples

TROUBLE = Problem(Reason.NOT_SCRAPED, "")
EVIDENCE = [samples([]), samples([0.1] * 50), samples([3] * 50), TROUBLE]
LIMITS = [(Phase.OPEN, 0.02), (Phase.HALF_OPEN, 0.4), (Phase.PROBATION, 1)]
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
        (Objective(Metric.TIME_TO_FIRST_TOKEN, 95, 0.75),),
        chance.randint(1, maximum),
        maximum,
        capacity_rps=chance.choice([None, 0.5, 4]),
        routed=chance.random() < 0.8,
    )
    marks = sorted([0, 100, *(chance.randint(0, 100) for _ in pools[1:])])
    remembered = {
        pool.name: PoolState(
            weight=marks[at + 1] - marks[at],
            breaker=Breaker(*chance.choice(LIMITS), chance.uniform(0, NOW), 0)
            if chance.random() < 0.3
            else None,
            recommendations=chance.choice(
                [(), (Recommendation(9, 0),), (Recommendation(9, 0), Recommendation(3, NOW - 1))]
            ),
            ready=pool.ready,
            ready_since=0,
        )
        for at, pool in enumerate(pools)
    }
    forecast = chance.choice([None, Forecast(chance.uniform(0, 40), 1)])
    return (
        Snapshot((Group(policy, pools, forecast=forecast),), (EVIDENCE[1],)),
        State({Role.PRIMARY: GroupState(remembered, weights_since=NOW - 1)}),
    )


@pytest.mark.parametrize("seed", range(10))
def test_caps_residency_and_weights(seed):
    chance = random.Random(seed)
    for _ in range(300):
        snapshot, state = any_case(chance)
        plan, group = decide(snapshot, state, NOW).primary, snapshot.primary
        policy = group.policy
        running = sum(pool.replicas for pool in group.pools)
        qualified = any(pool.in_spec and pool.has_index for pool in group.pools)

        for each in plan.pools:
            pool = each.pool
            assert 0 <= each.replicas <= pool.max_replicas
            if each.replicas > max(pool.replicas, pool.min_replicas):
                assert plan.replicas <= policy.max_replicas + sum(
                    p.min_replicas for p in group.pools
                )
            if not pool.in_spec or (qualified and not pool.has_index):
                assert each.replicas <= pool.replicas
            if group.blind and pool.in_spec and running <= policy.max_replicas:
                assert each.replicas >= min(pool.replicas, pool.max_replicas)
            assert pool.ready or not each.weight
        if running <= policy.max_replicas and all(
            p.replicas >= p.min_replicas for p in group.pools
        ):
            assert plan.replicas <= policy.max_replicas
        if policy.routed and plan.ready:
            assert sum(each.weight for each in plan.pools) == 100
            assert min(each.weight for each in plan.pools) >= 0


def with_overflow(chance, snapshot, state):
    primary, before = snapshot.primary, state.of(Role.PRIMARY)
    fallback = tuple(replace(any_pool(chance, name), fallback=True) for name in ("x", "y"))
    withheld = TROUBLE if chance.random() < 0.2 else None
    peers = tuple(
        Peer(
            name,
            chance.randint(0, 2),
            chance.choice([0, 0.125, 0.5, 1]),
            spare=chance.choice([None, chance.uniform(-5, 20)]),
            problem=TROUBLE if chance.random() < 0.2 else None,
        )
        for name in "pq"[: chance.randint(0, 2)]
    )
    # Some of the first pool's weight was elsewhere, whatever the caps now say.
    first = before.pools["a"]
    target, moved = (
        chance.choice([FALLBACK_TARGET, *(peer_target(p.region) for p in peers)]),
        first.weight // 2,
    )
    pools = before.pools | {"a": replace(first, weight=first.weight - moved)}
    short = [
        replace(p, scheduled=p.ready, unschedulable=(p.replicas - p.ready) * bool(p.obstacle))
        for p in primary.pools
    ]
    policy = replace(primary.policy, routed=True, regional_callers=chance.random() < 0.5)
    capped = replace(policy, max_fallback_share=chance.choice([0, 0.125, 0.3, 1]))
    own = replace(policy, min_replicas=1, max_replicas=4, regional_callers=False)
    groups = (
        replace(primary, policy=capped, pools=tuple(short)),
        Group(own, fallback, Role.FALLBACK, withheld=withheld),
    )
    return replace(snapshot, groups=groups, peers=peers), State(
        {Role.PRIMARY: replace(before, pools=pools)},
        overflow_weights={target: moved},
        overflow_history=(OverflowShares(0, moved / 100, 0),),
    )


@pytest.mark.parametrize("seed", range(10))
def test_caps_hold_for_peers_and_the_fallback_in_every_rule(seed):
    chance = random.Random(seed)
    for _ in range(300):
        snapshot, state = with_overflow(chance, *any_case(chance))
        plan, policy = decide(snapshot, state, NOW), snapshot.primary.policy
        if plan.splits is None:
            assert not plan.primary.ready
            continue
        splits, fallback = plan.splits, snapshot.fallback
        peers = {peer_target(peer.region): peer for peer in snapshot.peers}
        ready = {
            pool.name
            for pool in snapshot.primary.pools + (() if fallback.withheld else fallback.pools)
            if pool.ready
        }
        for weights in (splits.default, *splits.by_region.values()):
            assert sum(weights.values()) == 100
            assert all(name in ready or not peers[name].problem for name, w in weights.items() if w)
        for weights in (splits.local, splits.primary, splits.fallback):
            assert {name for name, weight in weights.items() if weight} <= ready
        assert not splits.primary.keys() & {"x", "y"}

        for each in plan.all_pools:
            assert each.pool.in_spec or each.replicas <= each.pool.replicas
            others = [p for p in plan.all_pools if p.pool.fallback == each.pool.fallback]
            room = (p.eligible and not p.obstacle and p.pool.max_replicas == 1000 for p in others)
            if each.pool.unschedulable and any(room):
                assert each.replicas <= each.pool.replicas
        if any(pool.serving for pool in snapshot.primary.pools):
            assert plan.state.overflow_weights[FALLBACK_TARGET] <= 100 * policy.max_fallback_share
            for name, peer in peers.items():
                assert splits.default[name] <= 100 * peer.max_share
                assert peer.spare is not None or splits.default[name] <= state.overflow_weights.get(
                    name, 0
                )


@pytest.mark.parametrize("seed", range(5))
def test_no_pool_is_sent_more_than_it_can_serve_while_another_has_room(seed):
    chance = random.Random(seed)
    for _ in range(300):
        snapshot, _ = any_case(chance)
        policy = replace(snapshot.primary.policy, routed=True, capacity_rps=4)
        plan = decide(
            replace(snapshot, groups=(replace(snapshot.primary, policy=policy),)), State(), NOW
        )
        if plan.splits and (demand := plan.state.demand_rps):
            excess = [p.weight - 100 * 4 * p.pool.serving / demand for p in plan.primary.pools]
            assert max(excess) <= 1 or min(excess) >= -1
