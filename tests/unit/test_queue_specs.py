"""What a spec's queue comes to in a front door's configuration, and in status."""

from shorttail.api.frontdoor import DoorConfig, Queue
from shorttail.dispatch.settings import Classes
from shorttail.kube import kinds
from shorttail.observe import pools, warnings
from shorttail.observe.cache.cluster import View
from shorttail.reconcile.intent import interpret
from tests.support.objects import KEY, SETTINGS, body, cluster_with
from tests.support.specs import FALLBACK, GATEWAY, TWO_REGIONS, existing
from tests.support.world import World

QUEUE = {"frontDoor": {"queue": {}}}


def upstreams(door, **changes):
    world = World(**QUEUE | changes)
    world.step()
    pod = world.sim.api.objects[kinds.DEPLOYMENT, "sim", door]["spec"]["template"]["spec"]
    config = DoorConfig.model_validate_json(pod["containers"][0]["args"][0])
    return {each.pool: each for each in config.upstreams}


def warned(*objects, **changes):
    cluster = cluster_with(**QUEUE | changes)
    for kind, made in objects:
        cluster.put(kind, made)
    resource = cluster.get(KEY)
    intent = interpret(resource.spec, SETTINGS)
    layout = pools.survey(resource, intent.spec, None, intent.policy, View(cluster, KEY))
    return " ".join(warnings.find(intent.spec, None, layout.all_sites))


def test_a_class_may_fill_its_own_share_of_slots_or_else_half_at_a_low_priority():
    given = [{"priority": 1, "maxSlotsPercent": 20}, {"priority": 1}, {"priority": 0}]
    listed = [each | {"name": f"c{n}", "headers": {"x": str(n)}} for n, each in enumerate(given)]
    classes = Classes(Queue.model_validate({"classes": listed}))
    assert [classes.of({"x": str(n)}).slots_share for n in range(3)] == [0.2, 0.5, 1]


def test_the_fallback_and_each_variant_have_their_own_concurrency():
    variants = [{"name": "a"}, {"name": "b", "capacity": {"concurrency": 9}}]
    model = {"capacity": {"concurrency": 32}, "variants": variants}
    found = upstreams(
        "chat-door", model=model, fallback=FALLBACK | {"capacity": {"concurrency": 64}}
    )
    limits = {pool: each.pods.concurrency for pool, each in found.items()}
    assert limits == {"chat-a": 32, "chat-b": 9, "chat-fallback": 64}


def test_a_pool_overflows_to_the_other_regions_the_preferred_first():
    regions = [*TWO_REGIONS[::-1], {"name": "north", "priority": 2}]
    found = upstreams("chat-door-north", regions=regions, routing=GATEWAY, fallback=FALLBACK)
    assert list(found["chat-north"].overflow_to.items()) == [
        ("chat-east", "http://chat-door-east:8000"),
        ("chat-west", "http://chat-door-west:8000"),
    ]
    assert list(found["chat-north"].fallback_to) == ["chat-fallback-east", "chat-fallback-west"]
    assert found["chat-fallback-north"].overflow_to is None


def test_a_service_with_no_selector_is_warned_of():
    model = existing({"deployment": "chat", "service": "chat", "port": 8000})
    service = kinds.SERVICE, body("chat", spec={"ports": [{"port": 8000}]})
    said = warned(service, (kinds.DEPLOYMENT, body("chat", spec={})), model=model)
    assert "Service chat has no selector" in said


def test_an_engine_with_no_gauges_is_warned_of_unless_its_concurrency_is_given():
    model = {"engine": "Custom", "source": None}
    assert "Set spec.model.capacity.concurrency" in warned(model=model)
    assert not warned(model=model | {"capacity": {"concurrency": 8}})


def test_status_says_when_the_front_door_finds_no_pod():
    world = World(demand=2, routing=GATEWAY, **QUEUE)
    world.sim.doors._resolve = lambda deployment, now: []
    world.warmed().run(2)
    assert "can address no pod of chat" in world.status.queue.note
