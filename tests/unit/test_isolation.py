"""A bad object, series or name stays in its own resource, which says what is wrong."""

import asyncio
import json
import re
from urllib.parse import parse_qs, urlsplit

import pytest

from shorttail.api.conditions import Problem, Reason, shortened
from shorttail.api.fields import MOST_LEVELS
from shorttail.api.settings import PrometheusSettings
from shorttail.api.times import stamp
from shorttail.decide.policy import resolve
from shorttail.decide.replicas.sizing import forecast_config
from shorttail.decide.state import GroupState
from shorttail.forecast import DAY
from shorttail.forecast.forecaster import Forecaster
from shorttail.kube import kinds
from shorttail.kube.decoding import decode
from shorttail.observe.cache.cluster import Cluster, Key, View
from shorttail.observe.cache.reading import READERS
from shorttail.observe.metrics import promql, results, splitting
from shorttail.observe.metrics.lineage import Lineage
from shorttail.observe.metrics.prometheus import Prometheus
from shorttail.reconcile.intent import interpret
from shorttail.runtime import forecasts
from shorttail.runtime.polling import Poller
from tests.support import secured
from tests.support.cluster import condition
from tests.support.controllers import Controllers
from tests.support.objects import KEY, NOW, SETTINGS, body, pod
from tests.support.specs import GATEWAY, TWO_REGIONS, raw_spec, spec

QUERY = promql.current([promql.Selector("queue")])


def nested(levels):
    return decode(b'{"a":' * levels + b"1" + b"}" * levels)


@pytest.mark.parametrize("zone", ["__init__/x", "__init__.py", "Europe", "../x", "a\0b", "x" * 500])
def test_a_name_that_is_no_time_zone_is_reported(zone):
    world = Controllers()
    world.api.apply_resource(prewarm={"timeZone": zone})
    world.run()
    assert condition(world.api.status(), "Ready") == "False UnknownTimeZone"


@pytest.mark.parametrize("levels", [MOST_LEVELS + 1, 190, 1100, 10_000])
def test_a_schemaless_field_that_is_nested_too_deeply_is_refused(levels):
    problem = interpret(raw_spec(model={"podTemplate": nested(levels)}), SETTINGS)
    assert problem.message.startswith(
        "spec.model.podTemplate: Value error, must be nested at most 64"
    )
    assert interpret(raw_spec(model={"podTemplate": nested(MOST_LEVELS)}), SETTINGS).spec


@pytest.mark.parametrize("kind", READERS, ids=lambda kind: kind.name)
@pytest.mark.parametrize("odd", [{}, {"spec": None}, {"spec": {"model": 1}, "status": [1]}])
def test_an_object_of_any_shape_is_filed_without_an_error(kind, odd):
    cluster = Cluster(lambda key: None)
    owned = {
        "ownerReferences": [{"kind": "StatefulSet", "name": "s", "uid": "u", "controller": True}]
    }
    labels = {"labels": {"kubernetes.io/service-name": "s"}}
    cluster.put(kind, body("odd", owned | labels, **odd))
    assert cluster.keys(kind) == [Key(kind, "ns", "odd")]


def test_a_damaged_status_loses_only_the_fields_that_cannot_be_read():
    world = Controllers()
    world.api.apply_resource(regions=TWO_REGIONS, routing=GATEWAY)
    world.run(5)
    stored = world.api[kinds.AI_DEPLOYMENT, "chat"]["status"]
    decisions = world.api.status().decisions
    stored["coldStart"] |= {"measuredUntil": "yesterday"}
    stored["pools"][0]["weight"] = -7
    stored["pools"][1]["cut"] = {"limitPercent": 2, "since": "soon", "relapses": 0, "rising": False}
    world.restart()
    world.run(2)
    (event,) = (each for each in world.api.events if each["reason"] == Reason.STATUS_DAMAGED)
    assert re.findall(r"status\.([\w.]*\w)", event["message"]) == [
        "coldStart.measuredUntil",
        "pools.0.weight",
        "pools.1.cut.since",
        "pools.1.cut",
    ]
    status = world.api.status()
    assert status.decisions[: len(decisions)] == decisions
    assert (condition(status, "Ready"), status.cold_start.recent_seconds) == (
        "True Serving",
        [100],
    )


@pytest.mark.parametrize("edge", ["0,25", "NaN", "-Inf", "1e300", "\x1b[2J"])
def test_a_bucket_edge_that_is_no_time_blinds_only_its_pool(edge):
    world = Controllers()
    world.api.apply_resource(regions=TWO_REGIONS, routing=GATEWAY)
    world.run(3)
    (bad,), usual = world.api.pods("chat-east"), world._readings
    query = interpret(raw_spec(), SETTINGS).queries.objectives[0].recent

    def with_the_edge(keys):
        readings = usual(keys)
        parsed = results.parse([("ns", bad, le, "", 5) for le in (edge, "+Inf")], ["ns"])["ns"]
        readings.table(query, "ns").unreadable.update(parsed.unreadable)
        return readings

    world._readings = with_the_edge
    world.run()
    status = world.api.status()
    assert [pool.state for pool in status.pools] == ["Unknown", "Met"]
    (told,) = (each for each in status.conditions if each.type == "MetricsAvailable")
    assert told.reason == Reason.METRIC_UNREADABLE
    assert f"Pod {bad} exports vllm:time_to_first_token_seconds" in told.message
    assert json.dumps(edge) in told.message


def answering(request, bad):
    query = parse_qs(urlsplit(request.path).query)["query"][0]
    named = re.search('namespace=~"(.*?)"', query)
    asked = named[1].split("|") if named else bad
    if culprits := [name for name in asked if name in bad]:
        return 422, f"found duplicate series in {culprits}"
    result = [{"metric": {"namespace": name, "pod": "p"}, "value": [0, "1"]} for name in asked]
    return 200, json.dumps({"status": "success", "data": {"result": result}})


@pytest.mark.parametrize("count", [2, 7, 300])
def test_series_that_make_a_query_fail_blind_only_their_namespace(count):
    namespaces = [f"team-{number}" for number in range(count)]
    bad = namespaces[1::150]
    with secured.server(lambda request: answering(request, bad)) as url:
        answer = asyncio.run(Prometheus(PrometheusSettings(url=url)).query(QUERY, namespaces))
    for name in namespaces:
        if name in bad:
            assert answer[name].message.endswith(f"duplicate series in {[name]}")
        else:
            assert answer[name].numbers == {"p": 1}


def test_a_query_that_always_fails_is_asked_a_bounded_number_of_times_and_quotes_nobody():
    asked, namespaces = [], [f"team-{number}" for number in range(1000)]

    async def ask(some):
        asked.append(some)
        return splitting.QueryFailed(Reason.QUERY_REFUSED, f"too many samples in {some}")

    found = asyncio.run(splitting.by_namespace(ask, namespaces))
    assert len(asked) == 1 + splitting.MOST_RETRIES
    assert not any("team-" in found[name].message for name in namespaces)


def test_the_search_for_a_bad_namespace_ends_at_a_timeout():
    failed = splitting.QueryFailed(Reason.QUERY_REFUSED, "duplicate series")
    results = [failed, Problem(Reason.PROMETHEUS_UNREACHABLE, "timed out")]

    async def ask(some):
        return results.pop(0)

    assert asyncio.run(splitting.by_namespace(ask, "abcd")).message == "timed out"


def test_one_miss_of_the_first_query_is_borne():
    clock = iter([True, False, True, False, False])

    def serve(request):
        return (503, "") if "vector" in request.path and not next(clock) else answering(request, [])

    async def polled(url):
        poller, blind = Poller(Prometheus(PrometheusSettings(url=url)), 10, 3600), []
        poller.want(KEY, [QUERY])
        for _ in range(5):
            await poller.poll()
            blind.append(isinstance(poller.readings.table(QUERY, "ns"), Problem))
        return blind

    with secured.server(serve) as url:
        assert asyncio.run(polled(url)) == [False, False, False, False, True]


class History:
    """Prometheus with 5 requests a second for every workload, after some failures."""

    def __init__(self, failures=0):
        self.failures = failures

    async def check(self):
        return None

    async def minutes(self, query, namespaces, span, *where):
        self.failures -= 1
        if self.failures >= 0:
            return Problem(Reason.PROMETHEUS_UNREACHABLE, "timed out")
        return {name: {"chat": dict.fromkeys(span[-DAY:], 5.0)} for name in namespaces}


def follow(following, namespace="ns"):
    key, ours = KEY._replace(namespace=namespace), Lineage(frozenset({"chat"}))
    return following.follow(key, QUERY, ours, forecast_config(resolve(spec(), 15), GroupState()))


@pytest.mark.parametrize("failures", [3, 8])
def test_history_that_cannot_be_had_is_asked_for_until_it_comes(failures):
    now, history = 0, History(failures)
    following = forecasts.Forecasts(history, lambda key: None, lambda: now)
    assert follow(following) is None
    for _ in range(10):
        asyncio.run(following._load_a_batch(1_000_000))
    assert history.failures == failures - forecasts.LOAD_ATTEMPTS
    assert follow(following).last_minute is None
    for _ in range(failures):
        now += forecasts.LONGEST_RETRY_SECONDS
        asyncio.run(following._load_a_batch(1_000_000))
    assert history.failures == -1
    assert follow(following).forecast(60 * 1_000_001).rate >= 5


def test_a_forecast_that_fails_does_not_stop_the_others(monkeypatch):
    following, observe = forecasts.Forecasts(History(), lambda key: None), Forecaster.observe
    outcomes = iter([lambda *_: 1 / 0, observe])
    monkeypatch.setattr(Forecaster, "observe", lambda *given: next(outcomes)(*given))
    assert [follow(following, name) for name in "ab"] == [None, None]
    asyncio.run(following._load_a_batch(1_000_000))
    assert [follow(following, name).last_minute for name in "ab"] == [None, 1_000_000]


@pytest.mark.parametrize("shared", [46, 47, 52, 56, 57, 58, 70])
@pytest.mark.parametrize("endings", [("a", "b"), ("", "-canary"), ("", "-8b"), ("-blue", "-green")])
def test_deployments_whose_names_start_alike_keep_their_histories_apart(shared, endings):
    cluster, rates = Cluster(lambda key: None), {}
    both = ["long-name-".ljust(shared, "x") + ending for ending in endings]
    for number, name in enumerate(both):
        cluster.put(kinds.DEPLOYMENT, body(name, spec={}))
        made = pod(f"{name}-5d8f7c9b6d-"[:58] + f"x2x4{number}")
        made["metadata"]["ownerReferences"][0]["name"] = f"{name}-abc"
        cluster.put(kinds.POD, made)
        rates[made["metadata"]["name"]] = {0: 10.0**number}
    for number, name in enumerate(both):
        lineage = Lineage.of([name], View(cluster, KEY))
        assert list(results.total(lineage.series(rates))[1]) == [10**number]
        assert [rates[each][0] for each in results.Table(rates).pods_of(lineage)] == [10**number]


@pytest.mark.parametrize("length", range(46, 64))
def test_a_long_name_has_the_history_of_its_past_pods_and_its_door_counts_once(length):
    name = "long-name-".ljust(length, "x")
    found = {f"{name}-5d8f7c9b6d-"[:58] + suffix: {0: 2.0, 1: 2.0} for suffix in ("x2x4z", "b7k9q")}
    found[promql.as_pod(name)] = {1: 5.0}
    assert list(results.total(Lineage(frozenset({name})).series(found))[1]) == [4, 5]


def waiting_pod(world, spec, message="", created=NOW):
    made = pod("chat-new")
    made["metadata"]["creationTimestamp"] = stamp(created)
    unscheduled = {"type": "PodScheduled", "reason": "Unschedulable", "message": message}
    gpu = [{"resources": {"limits": {"nvidia.com/gpu": "1"}}}]
    made |= {"spec": {"containers": gpu} | spec, "status": {"conditions": [unscheduled]}}
    world.api.apply_resource(model={"replicas": {"min": 2}})
    world.run(2)
    world.api.delete(kinds.POD, world.api.pods("chat")[1])
    world.api.run_pods = lambda: None
    world.api.store(kinds.POD, made)
    world.run()
    return next(each for each in world.api.status().conditions if each.type == "CapacityAvailable")


def test_pods_under_a_scheduling_gate_are_reported():
    gated = {"schedulingGates": [{"name": "kueue.x-k8s.io/admission"}]}
    assert waiting_pod(Controllers(), gated, created=NOW + 25).reason == Reason.SUFFICIENT
    told = waiting_pod(Controllers(), gated)
    assert (told.status, told.reason) == ("False", Reason.SCHEDULING_GATED)
    assert "kueue.x-k8s.io/admission" in told.message


@pytest.mark.parametrize("tried", ["", " no new claims to deallocate,"])
@pytest.mark.parametrize("taints", [1, 60])
def test_a_schedulers_message_ends_with_its_sentence(tried, taints):
    causes = ", ".join(f"1 node(s) had untolerated taint {{team-{n}: }}" for n in range(taints))
    said = f"0/90 nodes are available: {causes}, 30 Insufficient nvidia.com/gpu."
    world = Controllers()
    told = waiting_pod(world, {}, f"{said}{tried} preemption: 0/90 nodes are available: no help.")
    assert (told.reason, told.message.endswith(said)) == (Reason.GPU_UNAVAILABLE, True)
    event = world.api.events[-1]["message"]
    assert event == told.message or (len(event) <= 1024 and event.endswith(" [...]"))


def test_a_long_message_is_cut_between_words_and_marked():
    assert shortened("one two three four", 15) == "one two [...]"
    assert shortened("x" * 20, 10) == "xxxx [...]"
