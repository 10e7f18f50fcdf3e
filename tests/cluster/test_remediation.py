"""Evictions and trials, with the real Deployment controller, disruption budgets and gateway."""

import pytest

from tests.support.cluster import condition, eventually, resource, run

pytestmark = pytest.mark.slow

THREE = {"replicas": {"min": 3, "max": 3}, "capacity": {"requestsPerSecond": 8}, "drain": "5s"}
SLOW_POD = {"metadata": {"annotations": {"sandbox.shorttail.dev/delay": "1.5s"}}}


def names(ns):
    return {pod["metadata"]["name"] for pod in ns.pods()}


def test_a_bad_pod_is_evicted_only_as_its_disruption_budget_allows(ns):
    selector = {"matchLabels": {"shorttail.dev/pool": "chat"}}
    kind = {"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"name": "chat"}}
    ns.apply(kind | {"spec": {"selector": selector, "maxUnavailable": 0}})
    ns.apply(resource("chat", model=THREE, routing=ns.routing, remediation={"pods": "Replace"}))
    ns.until_ready("chat", 3)
    bad, *good = ns.pods()
    name = bad["metadata"]["name"]
    with ns.traffic(5) as load:
        ns.fault(bad, delay="1.5s")

        def advice(status):
            return next(c.message for c in status.conditions if c.type == "PodsHealthy")

        status = ns.until("chat", lambda s: "disruption budget" in advice(s))
        assert f"pod {name} on node {bad['spec']['nodeName']}" in advice(status)
        assert (condition(status, "Ready"), name in names(ns)) == ("True Serving", True)
        shown = run("shorttail", "status", "chat", "-n", ns.name).stdout
        assert all(pod["metadata"]["name"] in shown for pod in (bad, *good))

        ns.kubectl("patch", "pdb", "chat", "--type=merge", '--patch={"spec":{"maxUnavailable":1}}')
        eventually(lambda: name not in names(ns) and len(names(ns)) == 3)
        ns.until_condition("chat", "PodsHealthy", "True NoBadPod")
    assert {pod["metadata"]["name"] for pod in good} < names(ns)
    assert not [result.error for result in load.results if result.error]
    assert {"SlowPod", "Evicted"} <= set(ns.event_reasons())


def test_a_bad_revision_is_rolled_back_and_a_good_one_promoted(ns):
    model = THREE | {"replicas": {"min": 1, "max": 1}}
    # A pod may be late by chance on a busy host, which a p75 objective allows for.
    sla = {"objectives": [{"metric": "TimeToFirstToken", "target": "1s", "percentile": 75}]}
    door = {"routing": ns.routing, "frontDoor": {"replicas": 1, "queue": {}}}
    ns.apply(resource("chat", model=model, sla=sla, remediation={"rollouts": "RollBack"}, **door))
    eventually(lambda: list(ns.weights("chat")) == ["chat-door"])
    ns.until_ready("chat")
    before = names(ns)
    with ns.traffic(6) as load:
        ns.patch("chat", {"model": {"command": ["python3", "-c", "raise SystemExit(1)"]}})
        status = ns.until("chat", lambda s: condition(s, "Ready") == "False RolledBack", 150)
        assert status.rollout.ending == "NoStart"
        eventually(lambda: names(ns) == before)

        ns.patch("chat", {"model": {"command": None, "drain": "6s"}})
        status = ns.until("chat", lambda s: s.rollout.phase != "Trying", 180)
        assert status.rollout.ending == "NoWorse"
        assert any("trial" in result.served_by for result in load.results)

        def graces():
            engines = (pod for pod in ns.pods() if "door" not in pod["metadata"]["name"])
            return [
                ("trial" in p["metadata"]["name"], p["spec"]["terminationGracePeriodSeconds"])
                for p in engines
            ]

        eventually(lambda: graces() == [(False, 21)])
    assert not [result.error for result in load.results if result.error]


def test_a_revision_that_breaches_reaches_one_pod_of_two_regions(ns):
    regions = [{"name": "east"}, {"name": "west"}]
    model = THREE | {"replicas": {"min": 2, "max": 2}}
    changes = {"regions": regions, "routing": ns.routing, "remediation": {"rollouts": "RollBack"}}
    ns.apply(resource("chat", model=model, **changes))
    ns.until_ready("chat", 2)
    before = names(ns)
    with ns.traffic(8) as load:
        ns.patch("chat", {"model": {"podTemplate": SLOW_POD}})
        status = ns.until("chat", lambda s: condition(s, "Ready") == "False RolledBack", 240)
        eventually(lambda: names(ns) == before)
    assert len({result.served_by for result in load.results} - before - {""}) == 1
    assert status.rollout.figures[0].trial.missed > status.rollout.figures[0].last_good.missed
