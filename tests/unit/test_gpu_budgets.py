"""Which budget a pool belongs to, and what the budget says when its list is wrong."""

import pytest

from shorttail.api.gpubudget import GPUBudgetStatus
from shorttail.kube import kinds
from tests.support.controllers import Controllers
from tests.support.specs import existing

HOME = "default"
"""The operator's namespace."""


@pytest.fixture
def world():
    made = Controllers()
    room = {"allocatable": {"nvidia.com/gpu": "64"}}
    ready = {"conditions": [{"type": "Ready", "status": "True"}]}
    made.api.put(kinds.NODE, "east", namespace="", status=room | ready)
    yield made
    assert not made.bugs


def model(world, name, replicas, namespace="ns"):
    """A window wants the replicas, so that they are demand and not a minimum."""
    always = {"name": "all", "start": "00:00", "end": "24:00", "replicas": replicas}
    prewarm = {"windows": [always], "forecast": {"mode": "Disabled"}}
    world.api.apply_resource(name, namespace, prewarm=prewarm)


def budget(world, gpus, *members, name="gpus", namespace="ns"):
    spec = {"gpus": gpus, "members": list(members)}
    world.api.put(kinds.GPU_BUDGET, name, namespace=namespace, spec=spec)
    world.run(6)
    return status(world, name, namespace)


def status(world, name="gpus", namespace="ns"):
    stored = world.api.objects[kinds.GPU_BUDGET, namespace, name]["status"]
    return GPUBudgetStatus.model_validate(stored)


def replicas(world, name, namespace="ns"):
    return world.api.objects[kinds.DEPLOYMENT, namespace, name]["spec"]["replicas"]


@pytest.mark.parametrize(
    ("wrong", "reason"),
    [
        ({"name": "absent"}, "MemberNotFound"),
        ({"name": "chat", "variant": "h100"}, "MemberNotFound"),
        ({"name": "theirs", "namespace": "other", "maxGPUs": 1}, "OtherNamespace"),
        ({"name": "on-cpus"}, "MemberHasNoGPUs"),
        ({"name": "chat", "maxGPUs": 1}, "InTwoBudgets"),
    ],
)
def test_a_wrong_entry_gives_a_condition_and_takes_nothing(world, wrong, reason):
    model(world, "chat", 3)
    model(world, "theirs", 3, "other")
    world.api.apply_resource("on-cpus", model={"gpus": 0})
    world.run(3)
    found = budget(world, 3, {"name": "chat"}, wrong)
    assert (found.reason, found.in_use, bool(found.members[1].note)) == (reason, 3, True)
    assert (replicas(world, "chat"), replicas(world, "theirs", "other")) == (3, 3)


def test_a_pool_in_two_budgets_of_equal_standing_keeps_its_replicas(world):
    model(world, "chat", 4)
    world.run(3)
    for name in ("a", "b"):
        spec = {"gpus": 1, "members": [{"name": "chat", "maxGPUs": 1}]}
        world.api.put(kinds.GPU_BUDGET, name, spec=spec)
    world.run(6)
    assert (replicas(world, "chat"), world.api.status().reason) == (4, "InTwoBudgets")
    for name in ("a", "b"):
        assert "InTwoBudgets" in [each.reason for each in status(world, name).conditions]

    world.api.delete(kinds.GPU_BUDGET, "a")
    world.run(6)
    assert replicas(world, "chat") == 1


def test_the_operators_budget_wins_and_tells_no_member_a_name_from_another_namespace(world):
    model(world, "chat", 6)
    model(world, "secret-project", 5, "other")
    budget(world, 100, {"name": "chat"})
    members = [
        {"namespace": "other", "name": "secret-project"},
        {"namespace": "ns", "name": "chat", "priority": 1},
    ]
    assert budget(world, 7, *members, namespace=HOME).short == "ns/chat (4)"
    assert (replicas(world, "chat"), status(world).reason) == (2, "Overridden")
    told = [world.api.status().model_dump_json(), status(world).model_dump_json()]
    told += [str(e) for e in world.api.events if e["involvedObject"]["namespace"] == "ns"]
    assert "models in other namespaces" in told[0]
    assert "secret-project" not in "".join(told)


def test_a_member_with_an_unusable_spec_is_still_counted_after_a_restart(world):
    model(world, "broken", 4)
    model(world, "chat", 1)
    budget(world, 6, {"name": "chat"}, {"name": "broken", "priority": 1})
    world.api.put(kinds.AI_DEPLOYMENT, "broken", spec={"model": 1})
    model(world, "chat", 6)
    world.restart()
    world.run(6)
    assert (replicas(world, "chat"), replicas(world, "broken")) == (2, 4)
    assert (status(world).reason, status(world).in_use) == ("MemberUnreadable", 6)


def test_a_teams_own_workload_is_counted_by_what_its_pods_ask_for(world):
    limits = {"amd.com/gpu": 2, "rdma/hca": "1k", "cpu": "500m"}
    pod = {"spec": {"containers": [{"name": "main", "resources": {"limits": limits}}]}}
    world.api.add_workload("own")
    world.api.put(kinds.DEPLOYMENT, "own", spec={"replicas": 3, "template": pod})
    entry = {"deployment": "own", "service": "own", "port": 8000}
    theirs = existing(entry, gpuResourceName="amd.com/gpu", replicas={"min": 3, "max": 8})
    world.api.apply_resource(model=theirs)
    assert budget(world, 10, {"name": "chat", "maxGPUs": 5}).in_use == 4
    assert replicas(world, "own") == 2


def test_a_steady_budget_writes_nothing(world):
    model(world, "chat", 5)
    budget(world, 3, {"name": "chat"})
    world.restart()
    assert not [write for write in world.run(8) if write.kind is kinds.GPU_BUDGET]


def test_a_member_that_was_never_readable_is_counted_by_its_deployments(world):
    model(world, "broken", 4)
    model(world, "chat", 1)
    world.run(3)
    world.api.put(kinds.AI_DEPLOYMENT, "broken", spec={"model": 1})
    budget(world, 6, {"name": "chat"}, {"name": "broken"})
    model(world, "chat", 6)
    world.run(6)
    assert replicas(world, "chat") == 2


def test_the_newer_of_two_budgets_does_not_take_a_disputed_pools_gpus_for_free(world):
    model(world, "chat", 6)
    model(world, "bulk", 1)
    budget(world, 8, {"name": "chat"}, name="a")
    budget(world, 8, {"name": "chat"}, {"name": "bulk"}, name="b")
    model(world, "bulk", 8)
    world.run(6)
    assert (replicas(world, "bulk"), status(world, "b").in_use) == (2, 8)


def test_an_unreadable_member_is_charged_only_to_the_budget_that_governs_it(world):
    model(world, "broken", 3)
    model(world, "chat", 4)
    budget(world, 8, {"namespace": "ns", "name": "broken"}, namespace=HOME)
    budget(world, 4, {"name": "broken"}, {"name": "chat"})
    world.api.put(kinds.AI_DEPLOYMENT, "broken", spec={"model": 1})
    world.run(6)
    assert (replicas(world, "chat"), status(world, namespace=HOME).in_use) == (4, 3)
