import jsonpatch
import pytest

from shorttail.act import routes
from shorttail.act.manifests import Owner
from shorttail.api import names
from shorttail.decide.plan import Splits
from shorttail.observe.cache.reading import read_route
from shorttail.reconcile.naming import verdict
from tests.support.objects import body
from tests.support.specs import FALLBACK, GATEWAY, existing, spec

OWNER = Owner("ns", "chat", "uid")
POOLS = {name: {"group": "", "kind": "Service", "name": name, "port": 80} for name in ("a", "b")}


def theirs(**weights):
    refs = [{"name": name, "port": 80, "weight": weight} for name, weight in weights.items()]
    rules = [{"backendRefs": [{"name": "a", "port": 80}]}, {"name": "chat", "backendRefs": refs}]
    return body("route", {"generation": 1, "annotations": {"team": "x"}}, spec={"rules": rules})


def reweighed(route, **weights):
    return jsonpatch.apply_patch(
        route, routes.reweighed(read_route(route), 1, weights, POOLS, {"b"}, OWNER)
    )


def weights_of(route):
    return [ref["weight"] for ref in route["spec"]["rules"][1]["backendRefs"]]


def test_other_backends_keep_their_share_and_the_first_weights_come_back():
    original = theirs(a=45, canary=10, b=45)
    changed = reweighed(reweighed(original, a=2, b=98), a=30, b=70)
    assert weights_of(changed) == [27, 10, 63]
    assert jsonpatch.apply_patch(changed, routes.restored(read_route(changed))) == original


@pytest.mark.parametrize("other", [{"kind": "ServiceImport"}, {"namespace": "elsewhere"}])
def test_a_backend_that_only_shares_a_pools_name_is_not_taken_for_it(other):
    original = theirs(a=400, b=400)
    original["spec"]["rules"][1]["backendRefs"] += [
        {"name": "a", "port": 80, "weight": 200} | other
    ]
    changed = reweighed(reweighed(original, a=2, b=98), a=70, b=30)
    assert weights_of(changed) == [560, 240, 200]
    assert jsonpatch.apply_patch(changed, routes.restored(read_route(changed))) == original


def test_a_pool_that_has_left_the_spec_hands_its_traffic_over():
    route = reweighed(theirs(a=50, b=50), a=100)
    patch = routes.reweighed(read_route(route), 1, {"b": 100}, {"b": POOLS["b"]}, (), OWNER)
    assert weights_of(jsonpatch.apply_patch(route, patch)) == [0, 100]


def test_coarse_weights_never_give_the_fallback_more_than_its_share():
    assert weights_of(reweighed(theirs(a=1, b=1, canary=0), a=70, b=30)) == [2, 0, 0]


def test_alone_in_the_rule_the_pools_get_percentages():
    assert weights_of(reweighed(theirs(a=1, b=1), a=2, b=98)) == [2, 98]


@pytest.mark.parametrize(
    ("route", "weights"),
    [
        (theirs(a=0, b=0, other=1), {"a": 100}),
        (theirs(a=1, other=1), {"b": 100}),
        (theirs(a=60, b=40), {"a": 60, "b": 40}),
    ],
    ids=["parked by the team", "would be all zeros", "as it should be"],
)
def test_nothing_is_written(route, weights):
    assert routes.reweighed(read_route(route), 1, weights, POOLS, {"b"}, OWNER) == []


@pytest.mark.parametrize(
    ("judged", "answered", "refusal"),
    [
        ([(2, "True")], True, None),
        ([(2, "True"), (2, "False")], True, "Why: because"),
        ([(1, "True")], False, None),
        ([(1, "False")], False, None),
        ([(1, "False"), (2, "True")], True, None),
    ],
)
def test_only_verdicts_on_the_routes_current_generation_count(judged, answered, refusal):
    said = {"type": "Accepted", "reason": "Why", "message": "because"}
    parents = [
        {"conditions": [said | {"observedGeneration": generation, "status": status}]}
        for generation, status in judged
    ]
    route = read_route(body("route", {"generation": 2}, spec={}, status={"parents": parents}))
    assert (route.answered, route.refusal) == (answered, refusal)


POOL = {"deployment": "small", "service": "small", "port": 80}


@pytest.mark.parametrize(
    ("changes", "answers", "trusted"),
    [
        ({}, [None], True),
        ({"name": "test"}, [["test"], ["other"]], False),
        ({"args": ["--served-model-name=x"]}, [None], False),
        (existing(POOL), [None], False),
        (existing(POOL), [None, ["alias", "test"]], True),
        (existing(POOL, name="test"), [None], True),
    ],
)
def test_the_fallback_is_trusted_only_if_it_is_known_to_serve_the_name(changes, answers, trusted):
    assert (verdict(spec(routing=GATEWAY, fallback=FALLBACK | changes), answers) is None) == trusted


def test_an_owned_route_names_the_listener_and_the_pools_that_may_take_a_hedge():
    routing = spec(routing={"parentRefs": [{"name": "edge", "sectionName": "https"}]}).routing
    marks = routes.Marks(has_peers=False, easy_percent=None, hedge_pools=["a", "b"])
    made = routes.owned(OWNER, routing, Splits({"a": 100}), POOLS, {}, marks)["spec"]
    assert made["parentRefs"][0]["sectionName"] == "https"
    assert made["rules"][0]["filters"][0]["requestHeaderModifier"] == {
        "set": [{"name": names.HEDGE_POOLS_HEADER, "value": "a,b"}],
        "remove": [names.HEDGE_HEADER],
    }
