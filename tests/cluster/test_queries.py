"""The queries on real Prometheus, given series in the shapes that real installations store."""

import os
import time

import httpx
import numpy as np
import pytest

from shorttail.api.vectorindex import VectorIndexSpec
from shorttail.observe import stores
from shorttail.observe.metrics import promql, results
from shorttail.observe.metrics.queries import Count, PodMetric
from shorttail.reconcile.intent import interpret
from shorttail.vectorindex import observe
from tests.support import history
from tests.support.objects import SETTINGS
from tests.support.specs import raw_spec

POD = "chat-5d8f7c9b6d-x2x4z"
AGO = np.arange(180, -1, -15)
FINISHED, RUNNING = "vllm:request_success_total", "vllm:num_requests_running"
CHAT = {"handler": "/v1/chat/completions", "method": "POST"}


class Store:
    """Three minutes of samples, in a namespace of their own."""

    def __init__(self):
        self.namespace, self.now = f"queries-{os.urandom(4).hex()}", round(time.time()) - 1

    def gauge(self, name, values, since=999, **labels):
        target = {"namespace": self.namespace, "pod": POD, "job": "a", "instance": "10.0.0.1:8000"}
        kept = since >= AGO
        values = np.broadcast_to(values, AGO.shape)[kept]
        history.write([({"__name__": name} | target | labels, self.now - AGO[kept], values)])

    def counter(self, name, rate, **labels):
        self.gauge(name, rate * (1000 - AGO), **labels)

    def raw(self, query):
        asked = {"query": promql.scoped(query, [self.namespace], ()), "time": self.now}
        request = httpx.Request("GET", f"{os.environ['PROMETHEUS_URL']}/api/v1/query", params=asked)
        assert len(str(request.url)) < 8000  # What nginx and many other proxies take.
        with httpx.Client() as client:
            return client.send(request).raise_for_status().json()["data"]["result"]

    def query(self, query):
        return results.parse(map(results.slim, self.raw(query)), [self.namespace])[self.namespace]

    def number(self, query):
        return round(self.query(query).numbers[POD], 6)


@pytest.fixture
def store():
    return Store()


def queries(engine="vLLM", metrics=None, **changes):
    spec = raw_spec(model={"engine": engine, "metrics": metrics}, **changes)
    return interpret(spec, SETTINGS).queries


def port(number, **labels):
    return {"instance": f"10.0.0.1:{number}"} | labels


@pytest.mark.parametrize(
    ("targets", "rate"),
    [
        pytest.param([port(n) for n in range(8000, 8004)], 20, id="four ports"),
        pytest.param(
            [port(n, job=str(n)) for n in range(8000, 8004)], 20, id="a job for each port"
        ),
        pytest.param([{"job": "a"}, {"job": "b"}], 5, id="two jobs"),
        pytest.param([{"service": "a"}, {"service": "b"}], 5, id="two Services"),
        pytest.param([{}, {"job": "b", "instance": POD}], 5, id="a job that hides the port"),
        pytest.param([{}, port(15020, job="b")], 5, id="through Istio too"),
        pytest.param([{"prometheus_replica": n} for n in "01"], 5, id="two Prometheus replicas"),
        pytest.param(
            [port(n, replica=r) for n in (8000, 8001) for r in "01"], 10, id="ports and replicas"
        ),
    ],
)
def test_ports_add_up_and_copies_do_not(store, targets, rate):
    for target in targets:
        store.counter(FINISHED, 5, **target)
    asked = queries()
    assert store.number(asked.rates[Count.FINISHED]) == rate
    assert store.number(asked.counts[Count.FINISHED]) == 120 * rate


def test_a_slow_engine_on_one_of_four_ports_is_in_the_histogram(store):
    name = "vllm:time_to_first_token_seconds"
    for number in range(4):
        store.counter(f"{name}_bucket", 5 * (number > 0), le="0.75", **port(8000 + number))
        store.counter(f"{name}_bucket", 5, le="+Inf", **port(8000 + number))
    assert store.query(queries().objectives[0].recent).histograms[POD].counts == (1800, 2400)


def test_an_application_beside_vllm_may_have_the_same_http_counter(store):
    store.gauge(RUNNING, 0)
    for number in (8000, 8080):
        store.counter("http_requests_total", 5, status="2xx", **CHAT, **port(number))
    assert store.query(queries().rates[Count.RESPONSES]).parts[POD] == {"status=2xx": 5}


def test_the_first_errors_of_a_pod_count_though_their_series_starts_above_zero(store):
    store.gauge(RUNNING, 0)
    store.gauge("up", 1)
    store.gauge("http_requests_total", 40, since=60, status="5xx", **CHAT)
    assert store.query(queries().counts[Count.RESPONSES]).parts[POD] == {"status=5xx": 40}


def test_errors_that_the_windows_first_scrape_had_are_left_out_as_other_counters_are(store):
    store.gauge(RUNNING, 0)
    store.gauge("up", 1)
    store.gauge("http_requests_total", 7 + 5 * (AGO < 30), since=110, status="5xx", **CHAT)
    asked = queries(sla={"window": "110s"})
    assert store.query(asked.counts[Count.RESPONSES]).parts[POD] == {"status=5xx": 5}


def test_history_is_arrivals_by_the_best_counter_and_a_door_is_not_added_to_its_pods(store):
    def arrivals(**changes):
        (found,) = store.raw(queries(**changes).arrivals)
        return found["metric"]["workload"], round(float(found["value"][1]), 6)

    store.counter(FINISHED, 4)
    store.counter("vllm:admission_rejections_total", 1, reason="a")
    store.counter(RUNNING, 0.5)
    assert arrivals() == ("chat", 5.5)
    for status, rate in (("2xx", 10), ("4xx", 7), ("5xx", 1)):
        store.counter("http_requests_total", rate, status=status, **CHAT)
    assert arrivals() == ("chat", 11.5)
    for door in ("door-a", "door-b"):
        store.counter("shorttail_door_arrivals_total", 10, pod=door, pool="chat")
        store.counter(
            "shorttail_door_requests_total", 3.5, pod=door, pool="chat", outcome="invalid"
        )
    assert arrivals(frontDoor={}) == ("chat", 13)


@pytest.mark.parametrize(("rate", "piling"), [(0.2, True), (0, False)])
def test_connections_pile_up_only_if_they_keep_coming(store, rate, piling):
    store.gauge(RUNNING, 0)
    store.gauge("process_open_fds", 40 + rate * (1000 - AGO) + 50 * (AGO < 20))
    assert bool(store.query(queries().figures[PodMetric.PILING_UP]).numbers) == piling


@pytest.mark.parametrize("label", ["endpoint", "exported_endpoint"])
@pytest.mark.parametrize("prefix", ["sglang:", "sglang_"])
def test_sglang_under_either_spelling_and_either_label(store, prefix, label):
    path = {"endpoint": "http", label: "/v1/chat/completions"}
    store.counter(f"{prefix}http_responses_total", 5, status_code="500", **path)
    store.gauge(f"{prefix}num_running_reqs", 0)
    for rank in ({}, {"pp_rank": "1"}, {"tp_rank": "1"}, {"dp_rank": "1"}):
        store.gauge(f"{prefix}num_queue_reqs", 3, **rank)
        store.gauge(f"{prefix}num_queue_reqs", 3, priority="1", **rank)
    asked = queries("SGLang")
    assert store.query(asked.rates[Count.RESPONSES]).parts[POD] == {"status_code=500": 5}
    assert store.number(asked.figures[PodMetric.WAITING]) == 6
    assert store.number(asked.figures[PodMetric.SCRAPES]) >= 4
    assert store.raw(queries("SGLang", frontDoor={}).arrivals)


def test_sglang_has_made_progress_for_as_long_as_its_gauges_may_be_stale(store):
    store.gauge("sglang:realtime_tokens_total", AGO <= 15)
    quick = SETTINGS.prometheus.model_copy(update={"scrape_interval": "1s"})
    spec = raw_spec(model={"engine": "SGLang"})
    asked = interpret(spec, SETTINGS.model_copy(update={"prometheus": quick})).queries
    assert store.number(asked.figures[PodMetric.PROGRESS]) == 1


def test_names_with_dots_are_read_from_the_preset_and_from_an_override(store):
    name = "gen_ai.server.request.duration_seconds_count"
    store.counter(name, 9)
    store.counter(name, 1, **{"error.type": "timeout"})
    asked = queries("OpenTelemetry")
    assert [store.number(asked.rates[c]) for c in (Count.FINISHED, Count.ERRORS)] == [10, 1]
    own = queries("Custom", {"requests": {"name": name}})
    assert store.number(own.rates[Count.FINISHED]) == 10


def test_qdrants_rest_and_grpc_searches_add_up(store):
    for kind, path in (("rest", "/collections/{name}/points/query"), ("grpc", "/q.Points/Search")):
        name = f"{kind}_responses_duration_seconds_bucket"
        store.counter(name, 1, le="+Inf", endpoint="http", exported_endpoint=path)
    query = promql.bucketed(stores.STORES["Qdrant"].search_latency.names, 60)
    assert store.query(query).histograms[POD].counts == (120,)


def test_a_cloudnativepg_copy_with_no_receiver_is_cut_off_unless_it_is_the_primary(store):
    for pod, receiving, standby in (("apart", 0, 1), ("streaming", 1, 1), ("promoted", 0, 0)):
        store.gauge("cnpg_pg_replication_is_wal_receiver_up", receiving, pod=pod)
        store.gauge("cnpg_pg_replication_in_recovery", standby, pod=pod)
    spec = VectorIndexSpec(engine="pgvector", primary={"service": "a"}, copies=[{"service": "b"}])
    asked = observe.lag_queries(spec, 60, of_replicas=False)
    assert list(store.query(asked.cut_off).numbers) == ["apart"]
