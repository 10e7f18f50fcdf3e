"""Each kind of trouble, with noisy metrics and five-minute cold starts, from onset to recovery."""

import itertools

import pytest

from shorttail.api import overrides
from shorttail.api.times import stamp
from tests.support.specs import FALLBACK, GATEWAY, TWO_REGIONS
from tests.support.world import World

MOST = 8
MODEL = {"capacity": {"requestsPerSecond": 4}, "replicas": {"max": MOST}}
SMALL = FALLBACK | {"replicas": {"min": 2, "max": 4}, "maxTrafficPercent": 30}


def fleet(seed=0, demand=5.5, **changes):
    world = World(
        demand=demand,
        seed=seed,
        noise=0.05,
        **{"regions": TWO_REGIONS, "routing": GATEWAY, "model": MODEL} | changes,
    )
    world.run(40)
    assert world["east"].weight == 100
    return world


def follow(world, minutes):
    """East's weight at every step."""
    weights = []
    for _ in range(6 * minutes):
        world.step()
        weights.append(world["east"].weight)
        assert sum(plan.replicas for plan in world.plan.primary.pools) <= world.policy.max_replicas
        assert world.plan.splits is None or sum(world.plan.splits.default.values()) == 100
        assert not world.status.fallback or world.status.fallback.traffic_percent <= 30
    return weights


def swings(weights, size=15):
    """How often the weight turns round by more than `size` points."""
    turns, extreme, direction = 0, weights[0], 0
    for weight in weights:
        if (weight - extreme) * direction > 0:
            extreme = weight
        elif abs(weight - extreme) > size:
            turns, direction, extreme = turns + bool(direction), weight - extreme, weight
    return turns


def late_share(world, minutes):
    world.sent = world.slow = 0
    follow(world, minutes)
    return world.slow / world.sent


TROUBLES = {
    "a slow region": ({"slow_share": 1}, 5.5),
    "a failing region": ({"failing_share": 0.5}, 5.5),
    "a lost region": ({"lost": True}, 5.5),
    "a 3x burst": ({}, 16.5),
    "no free GPUs": ({"gpus": 2}, 16.5),
    "all pools full": ({}, 60),
}


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("restart", [False, True], ids=["", "restarted"])
@pytest.mark.parametrize("changes", [{}, {"fallback": SMALL}], ids=["", "fallback"])
@pytest.mark.parametrize("trouble", TROUBLES)
def test_weights_settle_and_then_return(trouble, changes, restart, seed):
    world = fleet(seed, **changes)
    faults, world.demand = TROUBLES[trouble]
    healthy = {name: getattr(world["east"], name) for name in faults}
    vars(world["east"]).update(faults)
    onset = follow(world, 3)
    assert onset[-1] < 100
    if restart:
        world.restart()
    onset += follow(world, 27)
    settled = follow(world, 20)
    assert max(settled) - min(settled) <= 15
    # Until the cover has loaded, a full pool's share follows the noise in demand.
    assert swings([100, *onset, *settled], size=25) <= 1
    assert swings([100, *onset[6 * 7 :], *settled]) <= 1

    vars(world["east"]).update(healthy)
    world.demand = 5.5
    recovery = follow(world, 40)
    assert swings(recovery) <= 1
    assert (recovery[-1], world.ordered("west")) == (100, 1)
    assert world.ordered() <= 4 + 2 * bool(changes)
    assert late_share(world, 10) < 0.05


def test_the_fallback_covers_a_burst_while_replicas_load_and_says_for_how_long():
    late = {}
    for name, changes in {"without": {}, "with": {"fallback": SMALL}}.items():
        world = fleet(**changes)
        world.demand = 19
        late[name] = late_share(world, 4)
    assert late["with"] < late["without"] / 2
    assert "fallback" in world.status.shifted
    assert world.status.fallback.since
    follow(world, 20)
    assert (world.status.fallback.traffic_percent, world.status.fallback.since) == (0, None)


def test_the_fallback_gets_nothing_while_a_primary_has_room():
    world = fleet(fallback=SMALL)
    world.demand = 10
    for _ in range(200):
        world.step()
        assert not world.plan.state.fallback_since


def test_slow_retrieval_never_picks_the_fallback():
    budget = {"budget": {"target": "1s", "stages": [{"name": "retrieval", "target": "100ms"}]}}
    world = fleet(fallback=SMALL, sla=budget, retrieval={"index": "docs", "application": "InPod"})
    world["east"].slow_retrieval = world["east"].slow_share = 1
    for _ in range(100):
        world.step()
        assert not world.plan.state.fallback_since
    assert world["west"].weight > 50


def test_with_no_primary_left_the_fallback_takes_everything():
    world = fleet(fallback=SMALL)
    world["east"].lost = world["west"].lost = True
    world.step()
    assert world["small-east"].weight + world["small-west"].weight == 100
    assert world.condition("Ready").status == "True"


def test_when_every_pool_is_full_the_load_is_spread_and_status_says_so():
    world = fleet()
    world.demand = 24
    follow(world, 2)
    assert (world["east"].weight, world["west"].weight) == (67, 33)
    assert world.status.reason == "AllPoolsFull"


def test_a_growing_queue_moves_traffic_before_a_long_window_shows_a_breach():
    world = fleet()
    world.run(60)
    world.edit(regions=TWO_REGIONS, routing=GATEWAY, model=MODEL, sla={"window": "1h"})
    world["east"].capacity = 1
    assert world.run_until(lambda: world["east"].weight < 100, 2) <= 60
    assert world.plan.verdicts[0].state == "Met"


def test_pending_pods_do_not_pile_up_and_the_region_is_used_again_when_it_has_gpus():
    world = fleet(model=MODEL | {"replicas": {"max": 20}})
    world["east"].gpus = 2
    pending = []
    for world.demand in itertools.chain([10] * 30, [20] * 30, [40] * 150):
        world.step()
        pending.append(world.ordered("east") - 2)
    assert max(pending) <= 2
    assert (pending[-1], world.status.reason) == (1, "GPUUnavailable")
    assert late_share(world, 10) < 0.05
    world["east"].gpus = 100
    world.run_until(lambda: world["east"].weight == 100 and world.ordered("west") == 1, 40)


def test_a_window_that_does_not_fit_is_met_in_the_next_region_even_at_the_maximum():
    window = {"name": "day", "start": "01:00", "end": "09:00", "replicas": MOST}
    world = fleet(demand=1, prewarm={"windows": [window]})
    world["east"].gpus = 3
    follow(world, 40)
    assert (world.ready("east"), world.ready("west")) == (3, 5)
    world.restart()
    assert world.run(60) == []


def test_a_pause_writes_nothing_until_its_time():
    world = fleet()
    world.annotations = {overrides.PAUSE_UNTIL: stamp(world.now + 600)}
    world["east"].slow_share, world.demand = 1, 20
    assert world.run(9.5) == []
    assert world.status.reason == "Paused"
    assert world.run(1)


def test_pinning_one_region_takes_no_replica_from_another_and_at_zero_moves_traffic_first():
    world = fleet()
    world.demand = 22
    world.run(30)
    before = world.ready("east")
    world.annotations = {
        overrides.PIN_UNTIL: "9999-12-31T23:59:59-05:00",
        overrides.PIN_REPLICAS: "west=6",
    }
    world.run(6)
    assert world.ready() >= before + 5
    world.annotations[overrides.PIN_REPLICAS] = "east=0"
    world.step()
    assert world["east"].weight == 0


def test_pins_hold_against_load_and_breaches_and_then_lapse():
    world = fleet()
    world.annotations = {
        overrides.PIN_UNTIL: stamp(world.now + 1800),
        overrides.PIN_WEIGHTS: "east=1, west=3",
        overrides.PIN_REPLICAS: "east=9",
    }
    world["west"].slow_share = 1
    world.run(25)
    assert (world["west"].weight, world.ordered("east"), world.status.reason) == (75, 9, "Pinned")
    world["west"].lost = True
    world.step()
    assert world["east"].weight == 100
    world.run(15)
    assert world.ordered() <= 4
