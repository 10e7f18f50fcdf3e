"""Each kind of trouble, with five-minute cold starts, from onset to recovery."""

import itertools

import pytest

from shorttail.api import overrides
from shorttail.api.times import stamp
from shorttail.kube import kinds
from shorttail.sim.apiserver import Failure
from shorttail.sim.clients import Tally
from tests.support.specs import FALLBACK, GATEWAY, TWO_REGIONS
from tests.support.world import KNOWN, SLOW, TARGET_SECONDS, World

MOST = 8
MODEL = KNOWN | {"replicas": {"max": MOST}}
SMALL = FALLBACK | {"replicas": {"min": 2, "max": 4}, "maxTrafficPercent": 30}
ROUTED = {"regions": TWO_REGIONS, "routing": GATEWAY, "model": MODEL}


def fleet(seed=0, demand=5.5, **changes):
    world = World(demand=demand, seed=seed, **ROUTED | changes).warmed()
    assert world.weight("east") == 100
    return world


def follow(world, minutes, until=lambda: False):
    """East's weight at every pass."""
    weights = []
    while len(weights) < 4 * minutes and not until():
        world.step()
        weights.append(world.weight("east"))
        assert world.ordered("east") + world.ordered("west") <= MOST
        assert sum(world.weights().values()) == 100
        assert world.weight("fallback-east") + world.weight("fallback-west") <= 30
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


TROUBLES = {
    "a slow region": (SLOW, {}, 5.5),
    "a failing region": ({"error_percent": 50}, {}, 5.5),
    "a lost region": ({}, {"lost": True}, 5.5),
    "a 3x burst": ({}, {}, 16.5),
    "no free GPUs": ({}, {"gpus": 3}, 22),
    "all pools full": ({}, {}, 50),
}


@pytest.mark.parametrize(("seed", "restart"), [(0, False), (1, True)], ids=["", "restarted"])
@pytest.mark.parametrize("changes", [{}, {"fallback": SMALL}], ids=["", "fallback"])
@pytest.mark.parametrize("trouble", TROUBLES)
def test_weights_settle_and_then_return(trouble, changes, restart, seed):
    world = fleet(seed, **changes)
    faults, nodes, world.demand = TROUBLES[trouble]
    healthy = dict(vars(world.region("east")))
    vars(world.region("east")).update(nodes)
    world.fault("east", **faults)
    onset = follow(world, 3)
    assert onset[-1] < 100
    if restart:
        world.restart()
    onset += follow(world, 12)
    settled = follow(world, 10)
    assert max(settled) - min(settled) <= 15
    # Until the cover has loaded, a full pool's share follows the noise in demand.
    assert swings([100, *onset, *settled], size=25) <= 1
    assert swings([100, *onset[4 * 7 :], *settled]) <= 1

    def recovered():
        small = world.ordered() <= 4 + 2 * bool(changes)
        return small and (world.weight("east"), world.ordered("west")) == (100, 1)

    vars(world.region("east")).update(healthy)
    world.fault("east")
    world.demand = 5.5
    recovery = follow(world, 40, until=recovered)
    world.clients.tally = tally = Tally()
    assert swings([settled[-1], *recovery, *follow(world, 8)]) <= 1
    assert recovered()
    assert tally.late_share(TARGET_SECONDS) < 0.05


def test_the_fallback_covers_a_burst_while_replicas_load_and_says_for_how_long():
    late = {}
    for name, changes in {"without": {}, "with": {"fallback": SMALL}}.items():
        world = fleet(**changes)
        world.demand = 17
        late[name] = world.late_share(4)
    assert late["with"] < late["without"] / 2
    assert "fallback" in world.status.shifted
    assert world.status.fallback.since
    follow(world, 10)
    assert (world.status.fallback.traffic_percent, world.status.fallback.since) == (0, None)


def test_the_fallback_gets_nothing_while_a_primary_has_room():
    world = fleet(fallback=SMALL)
    world.demand = 10
    for _ in range(60):
        world.step()
        assert not world.status.fallback.since


def test_slow_retrieval_never_picks_the_fallback():
    budget = {"budget": {"target": "1s", "stages": [{"name": "retrieval", "target": "100ms"}]}}
    world = fleet(fallback=SMALL, sla=budget, retrieval={"index": "docs", "application": "InPod"})
    world.fault("east", search_seconds=1.5, **SLOW)
    for _ in range(40):
        world.step()
        assert not world.status.fallback.since
    assert world.weight("west") > 50


def test_with_no_primary_left_the_fallback_takes_everything_at_once():
    world = fleet(fallback=SMALL | {"replicas": {"min": 1, "max": 1}}, regions=[{"name": "east"}])
    pods = world.sim.kubernetes.pods
    pods.sort(key=lambda pod: "fallback" not in pod.name)  # The last are preempted first.
    world.region("east").gpus = 1
    world.step()
    assert world.weights() == {"fallback-east": 100}
    assert world.condition("Ready").status == "True"


def test_with_every_primary_stalled_the_fallback_takes_all_but_their_probes():
    world = fleet(fallback=SMALL)
    for pool in ("east", "west"):
        world.fault(pool, stall=True)
    world.run_until(lambda: world.status.fallback.traffic_percent >= 98, 4)
    assert world.condition("Ready").status == "True"


def test_when_every_pool_is_full_the_load_is_spread_and_status_says_so():
    world = fleet()
    world.demand = 18
    follow(world, 2)
    assert world.weights() == {"east": 67, "west": 33}
    assert world.status.reason == "AllPoolsFull"


def test_a_growing_queue_moves_traffic_before_a_long_window_shows_a_breach():
    world = fleet(sla={"window": "1h"})
    world.run(30)
    world.fault("east", slowdown=5)
    assert world.run_until(lambda: world.weight("east") < 100, 2) <= 60
    assert world.status.sla.objectives[0].state == "Met"


def test_pending_pods_do_not_pile_up_and_the_region_is_used_again_when_it_has_gpus():
    world = fleet(model=MODEL | {"replicas": {"max": 20}})
    world.region("east").gpus = 2
    pending = []
    for world.demand in itertools.chain([10] * 20, [20] * 20, [40] * 40):
        world.step()
        pending.append(world.ordered("east") - 2)
    assert max(pending) <= 2
    assert (pending[-1], world.status.reason) == (1, "GPUUnavailable")
    assert world.late_share(3) < 0.05
    world.region("east").gpus = 100
    world.run_until(lambda: world.weight("east") == 100 and world.ordered("west") == 1, 40)


def test_a_window_that_does_not_fit_is_met_in_the_next_region_even_at_the_maximum():
    window = {"name": "day", "start": "00:15", "end": "09:00", "replicas": MOST}
    world = fleet(demand=1, prewarm={"windows": [window]})
    world.region("east").gpus = 3
    follow(world, 25)
    assert (world.ready("east"), world.ready("west")) == (3, 5)
    world.restart()
    assert world.run(15) == []


@pytest.mark.parametrize("failure", Failure)
def test_while_the_route_cannot_be_written_no_pool_shrinks_and_status_has_the_real_weights(failure):
    world = fleet()
    world.sim.api.fails = lambda write: failure if write.kind is kinds.HTTP_ROUTE else None
    world.fault("east", **SLOW)
    world.run(8)
    assert world.ordered("east") == 2
    assert {pool.region: pool.weight for pool in world.status.pools} == world.weights()
    world.sim.api.fails = lambda write: None
    world.run_until(lambda: world.weight("east") <= 2, 6)


def test_a_pause_writes_nothing_until_its_time():
    world = fleet()
    world.annotate({overrides.PAUSE_UNTIL: stamp(world.now + 600)})
    world.fault("east", **SLOW)
    world.demand = 20
    assert world.run(9.5) == []
    assert world.status.reason == "Paused"
    assert world.run(1)


def test_pinning_one_region_takes_no_replica_from_another_and_at_zero_moves_traffic_first():
    world = fleet(demand=22)
    before = world.ready("east")
    for_ever = "9999-12-31T23:59:59-05:00"
    world.annotate({overrides.PIN_UNTIL: for_ever, overrides.PIN_REPLICAS: "west=6"})
    world.run(6)
    assert world.ready() >= before + 5
    world.annotate({overrides.PIN_REPLICAS: "east=0"})
    world.step()
    assert world.weight("east") == 0


def test_pins_hold_against_load_and_breaches_and_then_lapse():
    world = fleet()
    world.annotate(
        {
            overrides.PIN_UNTIL: stamp(world.now + 900),
            overrides.PIN_WEIGHTS: "east=1, west=3",
            overrides.PIN_REPLICAS: "east=9",
        }
    )
    world.fault("west", **SLOW)
    world.run(10)
    assert (world.weight("west"), world.ordered("east"), world.status.reason) == (75, 9, "Pinned")
    world.region("west").lost = True
    world.step()
    assert world.weight("east") == 100
    world.run(15)
    assert world.ordered() <= 4


@pytest.mark.parametrize(
    "key", ["shorttail.dev/paused-until", "shorttail.io/pause-until", "pause-until"]
)
def test_a_misspelt_annotation_is_named_and_stops_nothing(key):
    world = World(demand=2, model=KNOWN).warmed()
    world.annotate({key: "2030-01-01T00:00:00Z", "example.com/pause-until": "never"})
    world.demand = 12
    assert world.run(3)
    [warning] = world.status.warnings
    assert f"The annotation {key} does nothing" in warning
    assert "shorttail.dev/pause-until" in warning
    assert world.events.count("SpecWarning") == 1
