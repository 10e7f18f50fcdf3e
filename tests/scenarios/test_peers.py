"""Clusters that know each other only by their operators' metrics.

Each cluster is one resource of the same simulation, with a Service that leads to the other's route.
"""

import pytest

from shorttail.api import overrides
from shorttail.api.times import stamp
from shorttail.kube import kinds
from shorttail.sim.clients import Tally
from shorttail.sim.simulation import Simulation
from tests.support.specs import FALLBACK, GATEWAY
from tests.support.world import KNOWN, SLOW, TARGET_SECONDS, World


class Clusters:
    """Each has three replicas, for 12 requests a second, and every other as a peer."""

    def __init__(self, seed=0, cap=100, names=("east", "west"), **changes):
        self.sim, self.worlds = Simulation(coarse=True, seed=seed), []
        for number, here in enumerate(names):
            peers = [_peer(there, cap) for there in names if there != here]
            self.sim.put(kinds.SERVICE, f"to-{here}", spec={"ports": [{"port": 80}]})
            self.sim.gateway.leads_to[f"to-{here}"] = here
            self.connect(here)
            world = World(
                demand=4,
                seed=10 * seed + number,
                sim=self.sim,
                name=here,
                routing=GATEWAY,
                model=KNOWN | {"replicas": {"min": 3, "max": 3}},
                regions=[{"name": here}, *peers],
                **changes,
            )
            self.worlds.append(world)
        self.east, self.west, *_ = self.worlds
        self.east.warmed()
        assert self.run(1)[-1] == (0, 0)

    def connect(self, name, up=True):
        labels = {"labels": {"kubernetes.io/service-name": f"to-{name}"}}
        endpoints = [{"addresses": ["192.0.2.1"]}] * up
        self.sim.put(kinds.ENDPOINT_SLICE, f"to-{name}", labels, endpoints=endpoints)

    def run(self, minutes):
        """The percentages that east and west send to each other, at every pass."""
        sent = []
        for _ in range(round(4 * minutes)):
            self.east.step()
            sent.append((self.east.weight("to-west"), self.west.weight("to-east")))
        return sent


def _peer(name, cap):
    peer = {"backendRef": {"name": f"to-{name}", "port": 80}, "resource": name}
    return {"name": name, "priority": 1, "peer": peer | {"maxTrafficPercent": cap}}


@pytest.mark.parametrize("seed", range(2))
def test_a_full_cluster_spills_what_the_other_has_room_for_and_takes_it_back(seed):
    pair = Clusters(seed)
    pair.east.demand = 16
    pair.run(5)
    pair.east.restart()
    pair.east.clients.tally = pair.west.clients.tally = tally = Tally()
    assert all(15 <= east <= 45 and west == 0 for east, west in pair.run(20))
    assert tally.late_share(TARGET_SECONDS) < 0.05
    pair.east.demand = 4
    assert pair.run(6)[-1] == (0, 0)


@pytest.mark.parametrize("seed", range(2))
def test_a_peer_that_touches_its_fallback_gives_back_the_excess_and_not_everything(seed):
    pair = Clusters(seed, fallback=FALLBACK)
    pair.east.demand = 20
    pair.run(5)
    assert all(5 <= east <= 45 and west == 0 for east, west in pair.run(20))


@pytest.mark.parametrize(("seed", "head_start"), [(0, 0), (1, 5)])
@pytest.mark.parametrize("changes", [{}, {"fallback": FALLBACK}], ids=["", "fallback"])
def test_two_full_clusters_do_not_trade_traffic(changes, head_start, seed):
    pair = Clusters(seed, **changes)
    pair.east.demand = 16
    pair.run(head_start)
    pair.west.demand = 16
    pair.run(5)
    assert set(pair.run(15)) == {(0, 0)}


def test_a_slow_cluster_spills_no_more_than_the_cap():
    pair = Clusters(cap=20)
    pair.east.fault("east", **SLOW)
    assert max(pair.run(5)) == (20, 0)


def test_a_peer_whose_figures_are_stale_gains_nothing_and_then_loses_its_share():
    pair = Clusters()
    pair.east.demand = 14
    pair.run(5)
    pair.sim.unscraped.add("west")
    before, _ = pair.run(0.75)[-1]
    pair.east.demand = 30
    assert set(pair.run(1)) == {(before, 0)} != {(0, 0)}
    assert pair.run(1)[-1] == (0, 0)


def test_a_pause_does_not_inflate_what_a_peer_is_then_sent():
    pair = Clusters()
    pair.east.annotate({overrides.PAUSE_UNTIL: stamp(pair.east.now + 300)})
    pair.east.demand = 30
    assert (0, 0) < max(pair.run(7)) <= (30, 0)


def test_two_clusters_that_both_fail_withdraw_their_offers():
    pair = Clusters()
    pair.east.fault("east", error_percent=30)
    pair.west.fault("west", error_percent=30)
    pair.run(3)
    assert set(pair.run(15)) == {(0, 0)}


@pytest.mark.parametrize("local_pods", ["full", "lost"])
def test_a_peer_that_keeps_going_down_is_left_alone_until_it_has_been_steady(local_pods):
    clusters = Clusters(names=("east", "west", "zone"))
    east, lost = clusters.east, local_pods == "lost"
    for world in clusters.worlds[1:]:
        world.demand = 0.5
    east.demand, east.region("east").lost = 9 if lost else 20, lost
    east.run(4)
    assert east.weight("to-west") >= 30

    shares = []
    for step in range(4 * 12):
        clusters.connect("west", up=step // 3 % 2)
        east.restart() if step == 24 else None
        east.step()
        shares.append(east.weight("to-west"))
    assert set(shares) == {0}
    assert east.weight("to-zone") >= 30

    clusters.connect("west")
    east.step()
    assert east.status.peers[0].note.startswith("It has lately been down")
    east.run_until(lambda: east.weight("to-west") >= 30, minutes=20)


def test_a_peer_that_was_just_down_is_used_when_nothing_else_serves():
    pair = Clusters()
    pair.east.demand = 16
    pair.run(4)
    pair.connect("west", up=False)
    assert pair.run(0.25) == [(0, 0)]
    pair.east.region("east").lost = True
    pair.connect("west")
    assert pair.run(0.25) == [(100, 0)]


def test_a_peer_that_is_down_and_pinned_causes_no_stream_of_status_writes():
    pair = Clusters()
    until = stamp(pair.east.now + 3600)
    pair.east.annotate({overrides.PIN_UNTIL: until, overrides.PIN_WEIGHTS: "east=1,west=1"})
    pair.sim.unscraped.add("west")
    pair.run(4)
    cut, before = pair.east.status.peers[0].cut, pair.east.status_writes
    pair.run(10)
    assert cut and pair.east.status.peers[0].cut == cut
    assert pair.east.status_writes - before <= 10
