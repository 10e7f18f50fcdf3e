"""Requests that get no answer, through the gateway. `tests/engine` has more, on real vLLM."""

import pytest

from tests.support.cluster import eventually, resource

ROOMY = {"capacity": {"requestsPerSecond": 50}}


def test_refusals_are_a_breach_that_orders_replicas(ns):
    args = ["--sim-cold-start=1s", "--max-num-seqs=2", "--max-num-queued-reqs=2", "--sim-step=60ms"]
    ns.apply(resource("chat", model={"args": args, "replicas": {"max": 2}}, routing=ns.routing))
    ns.until_ready("chat")
    with ns.traffic(8):
        ns.until("chat", lambda status: "requests are refused" in status.summary)
        status = ns.until("chat", lambda status: status.replicas.desired == 2)
    assert (status.requests.source, status.requests.failed) == ("EngineHTTP", 0)
    assert status.requests.refused > 0


@pytest.mark.slow
def test_behind_a_door_clients_that_leave_a_slow_pool_move_traffic_only_after_the_target(ns):
    sla = {"objectives": [{"metric": "TimeToFirstToken", "target": "2s"}]}
    equals = [{"name": "east"}, {"name": "west"}]
    door = {"replicas": 1}
    ns.apply(
        resource("chat", sla=sla, model=ROOMY, regions=equals, frontDoor=door, routing=ns.routing)
    )
    eventually(lambda: ns.weights("chat") == {"chat-door-east": 50, "chat-door-west": 50})
    ns.fault(ns.pods("chat-east")[0], delay="20s")
    with ns.traffic(8, patience=0.2):
        status = ns.until_figures(
            "chat", lambda s: s.sla.state == "Met" and s.requests and s.requests.abandoned >= 20
        )
        assert status.requests.source == "FrontDoor"
        assert "TrafficCut" not in ns.event_reasons()
    with ns.traffic(8, patience=3):
        status = ns.until("chat", lambda status: status.pools[0].weight <= 2)
    assert status.pools[0].objectives[0].reason == "OverTarget"


def test_compliance_counts_what_a_stalled_pod_lost_and_the_stall_outlasts_the_traffic(ns):
    ns.apply(resource("chat", model=ROOMY | {"replicas": {"min": 2}}, routing=ns.routing))
    ns.until_ready("chat", 2)
    stuck = ns.pods()[0]
    ns.fault(stuck, stall="true")
    with ns.traffic(6, patience=2):
        status = ns.until_figures(
            "chat", lambda s: s.sla and s.sla.objectives[0].compliance_percent
        )
        ns.until_state("chat", "Stalled")
    objective = status.sla.objectives[0]
    assert objective.compliance_percent < 80
    assert objective.error_budget_left_percent < 0
    status = ns.until_figures("chat", lambda status: status.sla.objectives[0].state == "Idle")
    assert (status.sla.state, status.pools[0].stalled_pods) == (
        "Stalled",
        [stuck["metadata"]["name"]],
    )
