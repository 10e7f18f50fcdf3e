"""Both controllers without a cluster, against an API server whose writes fail on demand."""

import pytest

from shorttail.act import writes
from shorttail.api.conditions import Reason
from shorttail.api.vectorindex import VectorIndexStatus
from shorttail.kube import kinds
from shorttail.observe.metrics import peers
from shorttail.observe.metrics.queries import Count
from shorttail.observe.metrics.results import Table
from shorttail.reconcile import aideployment
from shorttail.reconcile.intent import interpret
from shorttail.sim.apiserver import Failure
from shorttail.vectorindex import controller as index_controller
from tests.support.cluster import condition
from tests.support.controllers import Controllers
from tests.support.objects import HEALTHY, SETTINGS
from tests.support.specs import FALLBACK, GATEWAY, TWO_REGIONS, existing

QUIET = {"prewarm": {"forecast": {"mode": "Disabled"}}}
ROUTED = QUIET | {"routing": GATEWAY, "model": {"capacity": {"requestsPerSecond": 4}}}
PGVECTOR = {
    "engine": "pgvector",
    "primary": {"service": "db-east", "port": 5432},
    "readReplicas": {"image": "pgvector", "secretName": "login", "storage": "1Gi"},
}


@pytest.fixture
def world():
    return Controllers()


def failing(world, failure, kind, part=None):
    world.api.fails = lambda write: failure if (write.kind, write.part) == (kind, part) else None


def theirs(*names, least=2, **changes):
    entries = ({"deployment": name, "service": name, "port": 8000} for name in names)
    model = existing(*entries, replicas={"min": least}, capacity={"requestsPerSecond": 4})
    return QUIET | {"model": model, "routing": GATEWAY} | changes


def story(world):
    """Makes every kind of write: pools, a route, an index's replica, a scale-up and a removal."""
    api = world.api
    api.add_workload("db-east", 5432)
    api.add_workload("legacy")
    api.put(kinds.VECTOR_INDEX, "docs", spec=PGVECTOR)
    api.apply_resource("other", **theirs("legacy"))
    api.apply_resource(
        regions=TWO_REGIONS, retrieval={"index": "docs", "colocation": "Preferred"}, **ROUTED
    )
    world.run(6)
    api.apply_resource(regions=[{"name": "east"}], retrieval={"index": "docs"}, **ROUTED)
    world.run(6, seconds_apart=200)


def outcome(world):
    specs = {key: body.get("spec") for key, body in world.api.objects.items()}
    stored = (
        body for (kind, *_), body in world.api.objects.items() if kind.group == "shorttail.dev"
    )
    ready = sorted((b["metadata"]["name"], b["status"]["conditions"][0]["reason"]) for b in stored)
    return {key: spec for key, spec in specs.items() if key[0] is not kinds.POD}, ready


@pytest.mark.parametrize("failure", Failure)
def test_whichever_write_fails_once_the_cluster_ends_up_the_same(failure):
    story(untroubled := Controllers())
    distinct = list(dict.fromkeys(untroubled.api.writes))
    assert {write.method for write in distinct} == {"PATCH", "DELETE"}
    assert {write.part for write in distinct} == {None, "scale", "status"}
    assert kinds.STATEFUL_SET in {write.kind for write in distinct}
    for unlucky in distinct:
        world = Controllers()
        tried = world.api.writes
        world.api.fails = lambda w, u=unlucky, t=tried: (
            failure if w == u and t.count(w) == 1 else None
        )
        story(world)
        assert (outcome(world), world.bugs) == (outcome(untroubled), 0), unlucky
        assert world.run(1) == [], unlucky


@pytest.mark.parametrize("failure", Failure)
@pytest.mark.parametrize("kind", [kinds.POD_MONITOR, kinds.DISRUPTION_BUDGET])
def test_a_write_that_carries_no_traffic_keeps_failing_and_all_else_is_done(world, kind, failure):
    failing(world, failure, kind)
    world.api.apply_resource(**ROUTED | {"model": {"replicas": {"min": 3}}})
    world.run(3)
    assert (world.api.replicas("chat"), world.api.weights()) == (3, {"chat": 100})
    status = world.api.status()
    assert (condition(status, "Ready"), status.replicas.ready) == ("False WriteRefused", 3)
    assert f"{kind.name} chat: {failure.name}" in status.summary
    world.api.apply_resource(**ROUTED | {"model": {"replicas": {"min": 1, "max": 1}}})
    world.run()
    assert world.api.replicas("chat") == 1


def test_one_passing_failure_is_no_news(world):
    world.api.apply_resource(**ROUTED)
    world.run(4)
    failing(world, Failure.UNAVAILABLE, kinds.DEPLOYMENT)
    world.api.apply_resource(**ROUTED | {"model": {"replicas": {"min": 2}}})
    world.run()
    status = world.api.status()
    assert condition(status, "Ready") == "True Serving"
    assert (status.observed_generation, status.applied_generation) == (2, 1)


@pytest.mark.parametrize("failure", Failure)
def test_an_index_whose_monitor_cannot_be_written_has_its_addresses_and_a_status(world, failure):
    failing(world, failure, kinds.POD_MONITOR)
    world.api.add_workload("db-east", 5432)
    world.api.put(kinds.VECTOR_INDEX, "docs", spec=PGVECTOR)
    world.api.apply_resource(regions=TWO_REGIONS, retrieval={"index": "docs"})
    world.run(4)
    status = VectorIndexStatus.model_validate(world.api[kinds.VECTOR_INDEX, "docs"]["status"])
    assert [address.region for address in status.read_addresses] == ["east", "west"]
    assert condition(status, "Ready") == "False WriteRefused"


@pytest.mark.parametrize("failure", Failure)
def test_an_event_is_sent_once_however_often_the_status_fails(world, failure):
    world.api.apply_resource(**ROUTED)
    failing(world, failure, kinds.AI_DEPLOYMENT, "status")
    world.run(8)
    world.api.fails = lambda write: None
    world.run()
    assert [event["reason"] for event in world.api.events] == ["Minimum", "Serving"]
    assert [decision.reason for decision in world.api.status().decisions] == ["Minimum"]


@pytest.mark.parametrize(
    "failure", [Failure.REFUSED, Failure.UNAVAILABLE, Failure.TIMED_OUT, "undone"]
)
@pytest.mark.parametrize("outlet", ["peer", "fallback"])
def test_while_the_route_cannot_be_written_state_holds_the_weights_that_it_has(
    world, outlet, failure
):
    api, rate = world.api, 2.0
    api.add_workload("gateway", 80)
    peer = {"name": "west", "priority": 1, "peer": {"backendRef": {"name": "gateway", "port": 80}}}
    away = {
        "peer": {"regions": [{"name": "east"}, peer]},
        "fallback": {"regions": [{"name": "east"}], "fallback": FALLBACK},
    }
    api.apply_resource(**ROUTED, **away[outlet])
    intent = interpret(api[kinds.AI_DEPLOYMENT, "chat"]["spec"], SETTINGS)
    figures = (Table({"chat/west": figure}) for figure in (5, 100, 1))
    world.results = dict(zip(peers.queries(intent.spec, intent.policy), figures, strict=False))

    def share(pod):
        return rate / len(api.pods("chat-east")) if pod.startswith("chat-east") else 0

    world.figures = lambda pod: HEALTHY | {Count.FINISHED: share(pod)}
    world.run(10)
    route, run_pods = api[kinds.HTTP_ROUTE, "chat"], api.run_pods
    if failure == "undone":
        api.run_pods = lambda: (api.store(kinds.HTTP_ROUTE, route), run_pods())
    else:
        failing(world, failure, kinds.HTTP_ROUTE)
    # With its pods gone for a while, all of east's traffic is meant to go elsewhere.
    api.down, rate = {"chat-east"}, 5.5
    world.run(12)
    api.down = set()
    for _ in range(12):
        world.run()
        status = api.status()
        assert status.requests_per_second < 6.5
        assert api.replicas("chat-east") <= 2
        at_home = api.weights()["chat-east"]
        assert (status.shifted is None, status.pools[0].weight) == (at_home == 100, at_home)
    assert api.weights()["chat-east"] == 100

    api.fails, api.run_pods, api.down = lambda write: None, run_pods, {"chat-east"}
    world.run(seconds_apart=600)
    assert api.status().shifted.endswith(" 100%")


@pytest.mark.parametrize("operator_is_down", [False, True])
def test_an_edit_is_carried_out_though_a_service_has_gone_missing(world, operator_is_down):
    api = world.api
    for name in ("east", "west", "north"):
        api.add_workload(name)
    api.apply_resource(**theirs("east", "west"))
    world.run(3)
    api.delete(kinds.SERVICE, "east")
    world.restart() if operator_is_down else world.run()
    api.apply_resource(**theirs("east", "west", "north", least=6))
    world.run(2)
    assert sum(map(api.replicas, ("east", "west", "north"))) >= 6
    assert set(api.weights()) == {"west", "north"}
    assert condition(api.status(), "Ready") == "False ServiceNotFound"


@pytest.mark.parametrize(
    "mistyped",
    [
        theirs("east", "wset", least=6),
        theirs(least=6)
        | {"model": existing({"deployment": "wset", "backendRef": {"name": "west", "port": 8000}})},
        theirs("east", "west", least=6, routing={"parentRefs": [{"name": "snadbox"}]}),
    ],
)
def test_an_edit_that_names_something_missing_changes_nothing(world, mistyped):
    for name in ("east", "west"):
        world.api.add_workload(name)
    world.api.apply_resource(**theirs("east", "west"))
    world.run(3)
    world.api.apply_resource(**mistyped)
    written = world.run(3)
    world.restart()
    assert {write.part for write in written + world.run(3)} == {"status"}


def test_of_two_resources_whose_names_collide_one_gets_every_object(world):
    world.api.apply_resource("a", regions=[{"name": "us-east"}])
    world.api.apply_resource("a-us", regions=[{"name": "east"}])
    written = [write for write in world.run(3) if write.name == "a-us-east"]
    assert len(written) == len(set(written)) == 3
    owners = (world.api[write.kind, write.name]["metadata"]["ownerReferences"] for write in written)
    assert {owner["name"] for (owner,) in owners} == {"a"}
    ready = [condition(world.api.status(name), "Ready") for name in ("a", "a-us")]
    assert ready == ["True Serving", "False NameTaken"]


def test_an_old_port_stays_until_the_old_pods_have_gone(world):
    def ports():
        return {port["port"] for port in world.api[kinds.SERVICE, "chat"]["spec"]["ports"]}

    api = world.api
    api.apply_resource(**ROUTED)
    world.run(3)
    (name,) = api.pods("chat")
    old = api[kinds.POD, name]
    leaving = old["metadata"] | {"name": "old", "deletionTimestamp": "2025-01-01T00:00:00Z"}
    api.store(kinds.POD, old | {"metadata": leaving})
    api.apply_resource(**ROUTED | {"model": {"port": 9000}})
    world.run(5)
    assert ports() == {8000, 9000}
    api.delete(kinds.POD, "old")
    world.run()
    assert ports() == {9000}


@pytest.mark.parametrize(
    ("module", "function"),
    [(aideployment, "decide"), (aideployment, "Lineage"), (index_controller, "decide")],
)
def test_a_bug_ends_in_that_resources_status_and_passes_with_its_cause(
    world, monkeypatch, module, function
):
    def reasons():
        bodies = (
            world.api[key] for key in ((kinds.AI_DEPLOYMENT, "chat"), (kinds.VECTOR_INDEX, "docs"))
        )
        return [body["status"]["conditions"][0]["reason"] for body in bodies]

    world.api.add_workload("db-east", 5432)
    world.api.put(kinds.VECTOR_INDEX, "docs", spec=PGVECTOR)
    world.api.apply_resource(**ROUTED)
    world.run(4)
    with monkeypatch.context() as patch:
        patch.setattr(module, function, None)
        assert [write.part for write in world.run(3)] == ["status"]
    assert sorted(reasons()) == [Reason.INTERNAL_ERROR, Reason.SERVING]
    assert (world.api.status().sla.state == "Met") == (module is index_controller)
    world.run()
    assert reasons() == [Reason.SERVING] * 2


def test_a_status_whose_answer_was_lost_is_corrected(world):
    world.api.apply_resource(**ROUTED)
    world.run(4)
    failing(world, Failure.ANSWER_LOST, kinds.AI_DEPLOYMENT, "status")
    world.figures = lambda pod: {}
    world.run()
    assert world.api.status().sla.state == "Unknown"
    world.api.fails, world.figures = lambda write: None, lambda pod: HEALTHY
    world.run()
    assert world.api.status().sla.state == "Met"


def test_no_monitor_is_written_or_deleted_until_all_have_been_listed(world):
    world.cluster.unlisted.add((kinds.POD_MONITOR, "ns"))
    world.api.apply_resource(**ROUTED)
    assert kinds.POD_MONITOR not in {write.kind for write in world.run(3)}
    world.cluster.mark_listed((kinds.POD_MONITOR, "ns"))
    assert [write.kind for write in world.run()] == [kinds.POD_MONITOR]


def test_a_new_leader_mends_an_index_without_waiting_for_prometheus(world):
    world.api.add_workload("db-east", 5432)
    world.api.put(kinds.VECTOR_INDEX, "docs", spec=PGVECTOR)
    world.run(3)
    world.api.delete(kinds.SERVICE, "docs-read-east")
    world.restart()
    world.shared.recent.awaits_first_results = lambda key: True
    assert [write.name for write in world.run()] == ["docs-read-east"]


def test_a_colon_in_sglangs_model_name_is_warned_of(world):
    world.api.apply_resource(model={"engine": "SGLang", "name": "chat:8b"})
    world.run()
    assert "a colon in the name chat:8b" in world.api.status().warnings[0]
    assert world.api.replicas("chat") == 1


def test_a_front_door_that_a_quota_refuses_is_named_with_the_cause(world):
    world.api.down = {"chat-door"}
    world.api.apply_resource(frontDoor={}, **ROUTED)
    world.run(3)
    refused = {"type": "ReplicaFailure", "status": "True", "message": "failed quota: compute"}
    door, world.api.run_pods = world.api[kinds.DEPLOYMENT, "chat-door"], lambda: None
    world.api.store(kinds.DEPLOYMENT, door | {"status": {"conditions": [refused]}})
    world.run()
    (told,) = (c for c in world.api.status().conditions if c.reason == Reason.FRONT_DOOR_DOWN)
    assert told.message.endswith("failed quota: compute")


def test_a_broken_replica_that_an_edit_does_not_replace_is_to_be_deleted(world):
    api, name = world.api, "docs-replica-west"
    api.add_workload("db-east", 5432)
    api.put(kinds.VECTOR_INDEX, "docs", spec=PGVECTOR)
    api.apply_resource(regions=TWO_REGIONS, retrieval={"index": "docs"})
    world.run(4)
    api.run_pods = lambda: None
    api.delete(kinds.ENDPOINT_SLICE, name)
    running = api[kinds.STATEFUL_SET, name]
    for updated, advised in ((1, False), (0, True)):
        counts = {"replicas": 1, "updatedReplicas": updated}
        api.store(kinds.STATEFUL_SET, running | {"status": running["status"] | counts})
        world.run()
        note = api[kinds.VECTOR_INDEX, "docs"]["status"]["copies"][1]["note"]
        assert note.endswith("delete that pod.") == advised


def test_a_pass_that_finds_the_cluster_as_it_was_renders_nothing(world, monkeypatch):
    world.api.apply_resource(**ROUTED)
    world.run(5)
    rendered, needed = [], writes.needed
    monkeypatch.setattr(writes, "needed", lambda *given: rendered.append(1) or needed(*given))
    world.run(3)
    assert not rendered
    world.api.delete(kinds.SERVICE, "chat")
    assert kinds.SERVICE in {write.kind for write in world.run()}
