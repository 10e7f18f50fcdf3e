import pytest

from shorttail.api.routing import ExistingRoute
from shorttail.kube import kinds
from shorttail.observe import conflicts
from shorttail.observe.cache.cluster import Key, View
from tests.support.objects import body, cluster_with
from tests.support.specs import raw_spec


@pytest.mark.parametrize(
    ("rules", "first", "second", "contested"),
    [
        (["main"], "main", "main", True),
        (["main"], None, "main", True),
        (["main"], "main", None, True),
        (["main", "batch"], "main", "batch", False),
    ],
)
def test_one_rule_has_one_writer_however_it_is_named(rules, first, second, contested):
    cluster = cluster_with()
    named = [{"name": name} for name in rules]
    cluster.put(kinds.HTTP_ROUTE, body("theirs", {"generation": 1}, spec={"rules": named}))
    for name, rule in (("first", first), ("second", second)):
        routing = {"existing": {"name": "theirs", "rule": rule}}
        cluster.put(kinds.AI_DEPLOYMENT, body(name, spec=raw_spec(routing=routing)))

    def rival_of(name, rule):
        key = Key(kinds.AI_DEPLOYMENT, "ns", name)
        theirs = ExistingRoute(name="theirs", rule=rule)
        return conflicts.on_route(cluster.get(key), theirs, View(cluster, key))

    assert not rival_of("first", first)
    assert bool(rival_of("second", second)) == contested
