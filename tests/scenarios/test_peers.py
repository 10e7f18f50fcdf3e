"""Two clusters, each with its own operator, which know each other only by exported figures."""

import math
from types import SimpleNamespace

import pytest

from shorttail.api import overrides
from shorttail.api.times import stamp
from shorttail.decide.state import peer_target
from tests.support.specs import FALLBACK, GATEWAY
from tests.support.world import World


class Pair:
    """Each has three replicas, for 12 requests a second."""

    def __init__(self, seed=0, cap=100, **changes):
        model = {"capacity": {"requestsPerSecond": 4}, "replicas": {"min": 3, "max": 3}}
        peer = {"backendRef": {"name": "gateway", "port": 80}, "maxTrafficPercent": cap}
        self.east, self.west = (
            World(
                demand=4,
                seed=seed + number,
                noise=0.05,
                routing=GATEWAY,
                model=model,
                regions=[{"name": here}, {"name": there, "priority": 1, "peer": peer}],
                **changes,
            )
            for number, (here, there) in enumerate([("east", "west"), ("west", "east")])
        )
        self.east.peers["west"], self.west.peers["east"] = self.west, self.east
        assert self.run(20)[-1] == (0, 0)

    def run(self, minutes):
        """The percentages that east and west send to each other, at every step."""
        sent = []
        for _ in range(6 * minutes):
            for world in (self.east, self.west):
                world.step()
            shares = self.east.share(peer_target("west")), self.west.share(peer_target("east"))
            sent.append(tuple(round(100 * share) for share in shares))
        return sent


@pytest.mark.parametrize("seed", range(3))
def test_a_full_cluster_spills_what_the_other_has_room_for_and_takes_it_back(seed):
    pair = Pair(seed)
    pair.east.demand = 16
    pair.run(10)
    pair.east.restart()
    for world in (pair.east, pair.west):
        world.sent = world.slow = 0
    sent = pair.run(60)
    assert all(15 <= east <= 45 and west == 0 for east, west in sent)
    assert pair.east.slow + pair.west.slow < 0.05 * (pair.east.sent + pair.west.sent)
    pair.east.demand = 4
    assert pair.run(6)[-1] == (0, 0)


@pytest.mark.parametrize("seed", range(3))
def test_a_peer_that_touches_its_fallback_gives_back_the_excess_and_not_everything(seed):
    pair = Pair(seed, fallback=FALLBACK)
    pair.east.demand = 20
    pair.run(10)
    assert all(5 <= east <= 45 and west == 0 for east, west in pair.run(60))


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("head_start", [0, 10])
@pytest.mark.parametrize("changes", [{}, {"fallback": FALLBACK}], ids=["", "fallback"])
def test_two_full_clusters_do_not_trade_traffic(changes, head_start, seed):
    pair = Pair(seed, **changes)
    pair.east.demand = 16
    pair.run(head_start)
    pair.west.demand = 16
    pair.run(5)
    assert set(pair.run(60)) == {(0, 0)}


def test_a_slow_cluster_spills_no_more_than_the_cap():
    pair = Pair(cap=20)
    pair.east["east"].slow_share = 1
    assert max(pair.run(10)) == (20, 0)


def test_a_peer_whose_figures_are_stale_gains_nothing():
    pair = Pair()
    pair.east.demand = 14
    before, _ = pair.run(10)[-1]
    pair.east.demand = 30
    pair.west.offers.extend([None] * 3)
    pair.east.run(5)
    assert round(100 * pair.east.share(peer_target("west"))) == before > 0


def test_a_pause_does_not_inflate_what_a_peer_is_then_sent():
    pair = Pair()
    pair.east.annotations = {overrides.PAUSE_UNTIL: stamp(pair.east.now + 600)}
    pair.east.demand = 30
    assert max(pair.run(12)) <= (30, 0)


def test_two_clusters_that_both_fail_withdraw_their_offers():
    pair = Pair()
    pair.east["east"].failing_share = pair.west["west"].failing_share = 0.3
    pair.run(3)
    assert set(pair.run(30)) == {(0, 0)}


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("local_pods", ["full", "lost"])
def test_a_peer_that_keeps_going_down_is_left_alone_until_it_has_been_steady(seed, local_pods):
    model = {"capacity": {"requestsPerSecond": 4}, "replicas": {"min": 3, "max": 3}}
    peer = {"backendRef": {"name": "gateway", "port": 80}}
    regions = [{"name": "east"}, *({"name": n, "priority": 1, "peer": peer} for n in ("a", "b"))]
    east = World(demand=4, seed=seed, routing=GATEWAY, model=model, regions=regions)
    east.peers = {name: SimpleNamespace(spilled_in={}, offers=[30]) for name in ("a", "b")}
    east.run(20)
    east.demand, east["east"].lost = 20, local_pods == "lost"
    east.run(10)
    assert east.share(peer_target("a")) >= 0.4

    shares = []
    for step in range(6 * 30):
        east.peers["a"].offers = [30 if step // 4 % 2 else -math.inf]
        east.restart() if step == 92 else None
        east.step()
        shares.append(east.share(peer_target("a")))
    assert set(shares) == {0}
    assert east.share(peer_target("b")) >= 0.4

    east.peers["a"].offers = [30]
    east.step()
    assert east.status.peers[0].note.startswith("It has lately been down")
    east.run_until(lambda: east.share(peer_target("a")) >= 0.3, minutes=20)


def test_a_peer_that_was_just_down_is_used_when_nothing_else_serves():
    pair = Pair()
    pair.east.demand = 16
    pair.run(10)
    pair.west.offers.extend([-math.inf] * 3)
    pair.east.step()
    assert pair.east.share(peer_target("west")) == 0
    pair.east["east"].lost = True
    pair.west.offers.extend([10] * 3)
    pair.east.step()
    assert pair.east.share(peer_target("west")) == 1


def test_a_peer_that_is_down_and_pinned_causes_no_stream_of_status_writes():
    pair = Pair()
    until = stamp(pair.east.now + 3600)
    pair.east.annotations = {overrides.PIN_UNTIL: until, overrides.PIN_WEIGHTS: "east=1,west=1"}
    pair.west.offers.extend([-math.inf] * 3)
    pair.east.run(3)
    cut, before = pair.east.status.peers[0].cut, pair.east.status_writes
    pair.east.run(10)
    assert cut and pair.east.status.peers[0].cut == cut
    assert pair.east.status_writes - before <= 10
