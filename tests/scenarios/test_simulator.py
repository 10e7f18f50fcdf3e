"""What the other scenarios rely on the simulator for."""

import pytest

from shorttail.sandbox.engine.batching import Hardware
from shorttail.sandbox.load import Request
from shorttail.sim.clients import Clients, Loss, RecordedClients
from shorttail.sim.engines import Faults
from shorttail.sim.simulation import Simulation
from tests.support.cluster import ROOT
from tests.support.specs import raw_spec
from tests.support.world import NO_FORECAST, World


def one_replica(coarse, *arguments):
    sim = Simulation(coarse=coarse, cold_start_seconds=10)
    sim.apply(
        "chat", raw_spec(model={"args": arguments, "replicas": {"max": 1}}, prewarm=NO_FORECAST)
    )
    sim.run(30)
    return sim


@pytest.mark.parametrize("coarse", [False, True])
def test_a_lone_request_takes_one_forward_pass_to_its_first_token(coarse):
    sim = one_replica(coarse)
    sim.clients["chat"] = clients = RecordedClients([Request(1, 1000, 50)], sim.now)
    sim.run(30)
    assert list(clients.tally.first_token_seconds) == [
        pytest.approx(Hardware().step(1, 1000), 1e-3)
    ]


@pytest.mark.parametrize(("rps", "least", "most"), [(3, 0, 0.01), (4.6, 0.1, 0.35), (6, 0.9, 1)])
def test_both_engines_turn_late_at_the_same_load(rps, least, most):
    shares = []
    for coarse in (False, True):
        sim = one_replica(coarse)
        sim.clients["chat"] = clients = Clients(rps)
        sim.run(900)
        shares.append(clients.tally.late_share(0.75))
    assert least <= min(shares) <= max(shares) <= most
    assert shares[0] == pytest.approx(shares[1], abs=0.05)


@pytest.mark.parametrize("coarse", [False, True])
def test_every_request_ends_once_whatever_happens_to_it(coarse):
    sim = one_replica(coarse, "--max-num-queued-reqs=40")
    sim.clients["chat"] = clients = Clients(8)
    clients.patience_seconds = 4
    for faults in (Faults(), Faults(stall=True), Faults(error_percent=20, delay=1)):
        sim.kubernetes.faults["chat"] = faults
        sim.run(30)
    sim.kubernetes.regions[""].lost = True
    sim.run(30)
    assert len(clients.tally.first_token_seconds) + clients.tally.lost.total() == clients.tally.sent
    assert set(clients.tally.lost) == set(Loss)


def test_clients_send_the_same_requests_however_time_is_cut():
    whole, parts = Clients(5, seed=3), Clients(5, seed=3)
    pieces = [call for start in range(60) for call in parts.send(start, start + 1)]
    assert [c.arrived_at for c in pieces] == pytest.approx(
        [c.arrived_at for c in whole.send(0, 60)]
    )


def test_a_run_repeats_exactly():
    runs = [World(demand=9, seed=4).warmed() for _ in range(2)]
    assert runs[0].status == runs[1].status
    assert runs[0].clients.tally == runs[1].clients.tally


def test_a_rollout_keeps_every_replica_serving():
    world = World(demand=2, cold_start=60, model={"replicas": {"min": 3}}).warmed()
    old = set(world.sim.kubernetes.pods)
    world.edit(model={"replicas": {"min": 3}, "args": ["--max-num-seqs=8"]})
    for _ in range(16):
        world.step()
        assert world.ready() >= 3
    assert old.isdisjoint(world.sim.kubernetes.pods)
    assert not world.clients.tally.lost


def test_requests_that_wait_for_ever_are_late():
    sim = one_replica(True)
    sim.kubernetes.faults["chat"], sim.clients["chat"] = Faults(stall=True), Clients(2)
    sim.run(60)
    assert sim.clients["chat"].tally.late_share(0.75) == 1


def test_one_long_answer_is_no_stall():
    sim = one_replica(True)
    sim.clients["chat"] = RecordedClients([Request(1, 10, 20_000)], sim.now)
    sim.run(200)
    assert not sim.status("chat").pools[0].stalled_pods


def test_what_is_not_modelled_is_refused():
    with pytest.raises(ValueError, match=r"no model of the engine SGLang, frontDoor\.cache"):
        Simulation().apply("chat", raw_spec(model={"engine": "SGLang"}, frontDoor={"cache": {}}))


def test_the_example_in_the_manual_moves_traffic(capsys):
    page = (ROOT / "docs/simulator.md").read_text()
    exec(page.partition("```python")[2].partition("```")[0], {})
    assert f"```text\n{capsys.readouterr().out}```" in page
    assert "traffic shifted to west" in page
