import pytest

from shorttail.api.conditions import Reason
from shorttail.kube import kinds
from shorttail.observe.cache.cluster import Cluster, Key, View
from shorttail.observe.cache.reading import READERS
from shorttail.observe.cache.records import Pod, Service
from shorttail.observe.metrics.queries import Count, PodMetric
from shorttail.reconcile.aideployment import interpret
from tests.support.objects import (
    HEALTHY,
    KEY,
    NOW,
    SETTINGS,
    body,
    cluster_with,
    leaving,
    observed,
    pod,
)
from tests.support.specs import raw_spec


def test_demand_is_finishes_plus_growth_of_what_is_in_flight():
    growing = HEALTHY | {Count.RUNNING_GROWTH: 0.5, PodMetric.WAITING_GROWTH: 90}
    (pool,) = observed(cluster_with(pod("a"), pod("b")), {"a": growing, "b": HEALTHY}).primary.pools
    assert (pool.load.finishing, pool.load.arriving, pool.blind) == (4, 6, None)
    assert pool.evidence[0].count == 100


def test_an_empty_answer_is_no_data_and_not_zero():
    snapshot = observed(cluster_with(pod("a")), {})
    assert snapshot.primary.blind == snapshot.evidence[0]
    assert snapshot.primary.blind.reason is Reason.NOT_SCRAPED


def test_not_scraped_points_to_the_pod_monitors_release_label():
    message = observed(cluster_with(pod("a")), {}).primary.blind.message
    assert "`release`" in message
    assert "podMonitors.labels" in message


@pytest.mark.parametrize(
    ("figures", "reason", "said"),
    [
        ({}, Reason.NOT_SCRAPED, "no target for pod b"),
        ({PodMetric.UP: 0}, Reason.NOT_SCRAPED, "fails to scrape pod b"),
        ({PodMetric.UP: 1}, Reason.METRIC_MISSING, "vllm:num_requests_running"),
        (HEALTHY | {PodMetric.AGE: 200}, Reason.STALE_METRICS, "is old"),
        (HEALTHY | {PodMetric.SCRAPES: 1}, Reason.STALE_METRICS, "scrapeInterval"),
    ],
)
def test_one_pod_without_fresh_metrics_makes_the_verdict_unknown(figures, reason, said):
    (problem,) = observed(cluster_with(pod("a"), pod("b")), {"a": HEALTHY, "b": figures}).evidence
    assert problem.reason is reason
    assert said in problem.message


def test_a_new_pod_is_given_time_to_be_scraped():
    assert (
        observed(cluster_with(pod("a"), pod("b", ready_for=20)), {"a": HEALTHY}).primary.blind
        is None
    )
    assert (
        observed(cluster_with(pod("b", ready_for=20)), {}).primary.blind.reason
        is Reason.AWAITING_METRICS
    )


@pytest.mark.parametrize(
    ("changing", "scrapes"),
    [
        pytest.param(pod("b", ready_for=20), 2, id="new"),
        pytest.param(pod("b", ready_for=90), 1, id="found late by Prometheus"),
        pytest.param(pod("b") | {"status": {}}, 4, id="loading or crashed"),
        pytest.param(leaving(pod("b")), 4, id="leaving"),
    ],
)
def test_a_pod_that_comes_or_goes_between_two_queries_lacks_no_metric(changing, scrapes):
    figures = {"a": HEALTHY, "b": HEALTHY | {PodMetric.SCRAPES: scrapes}}
    (samples,) = observed(cluster_with(pod("a"), changing), figures, {"b"}).evidence
    assert samples.count == 50


def test_a_settled_pod_without_the_histogram_is_not_hidden_by_those_with_it():
    figures = {"a": HEALTHY, "b": HEALTHY}
    (problem,) = observed(cluster_with(pod("a"), pod("b", ready_for=60)), figures, {"b"}).evidence
    assert problem.reason is Reason.METRIC_MISSING
    assert "vllm:time_to_first_token_seconds" in problem.message


def test_an_engine_whose_series_appear_on_first_use_may_have_an_idle_pod():
    cluster = cluster_with(pod("a"), pod("b"), model={"engine": "SGLang"})
    assert observed(cluster, {"a": HEALTHY, "b": {PodMetric.UP: 1}}).primary.blind is None


def test_a_deleted_pods_requests_count_but_its_gauges_and_strangers_do_not():
    cluster = cluster_with(pod("a"), pod("gone"))
    cluster.remove(Key(kinds.POD, "ns", "gone"), NOW)
    queued = HEALTHY | {PodMetric.WAITING: 50, PodMetric.LEAST_WAITING: 50}
    (pool,) = observed(cluster, {"a": HEALTHY, "gone": queued, "stranger": queued}).primary.pools
    assert (pool.load.finishing, pool.load.waiting, pool.load.standing_queue) == (4, 0, False)
    cluster.forget_gone_pods(NOW + 301)
    assert [p.name for p in View(cluster, KEY).group(kinds.POD, "chat", Pod)] == ["a"]


@pytest.mark.parametrize(
    ("changes", "stalled"),
    [
        ({PodMetric.LEAST_RUNNING: 1, PodMetric.PROGRESS: 0}, ("b",)),
        ({PodMetric.LEAST_WAITING: 1, PodMetric.PROGRESS: 0}, ("b",)),
        ({PodMetric.PROGRESS: 0}, ()),
        ({PodMetric.LEAST_RUNNING: 1}, ()),
        ({PodMetric.LEAST_RUNNING: 1, PodMetric.PROGRESS: None}, ()),
    ],
)
def test_a_stall_is_requests_held_with_no_progress(changes, stalled):
    figures = {"a": HEALTHY, "b": HEALTHY | changes}
    assert observed(cluster_with(pod("a"), pod("b")), figures).primary.pools[0].stalled == stalled


def test_a_failure_counter_that_the_engine_lacks_is_not_zero_failures():
    sla = {
        "objectives": [
            {"metric": "TimeToFirstToken", "target": "1s"},
            {"metric": "ErrorRate", "maxErrorPercent": 1},
        ]
    }
    _, errors = observed(cluster_with(pod("a"), sla=sla), {"a": HEALTHY}).evidence
    assert errors.reason is Reason.METRIC_MISSING
    assert 'vllm:request_success_total{finished_reason="error"}' in errors.message


def test_a_readiness_blip_is_not_a_cold_start():
    first = pod("a", ready_for=3000)
    cluster = cluster_with(first | {"status": {}}, first)
    cluster.put(kinds.POD, first | {"status": pod("a", ready_for=10)["status"]})
    (start,) = observed(cluster, {}).primary.pools[0].starts
    assert (start.seconds, start.witnessed) == (100, True)


def test_resources_that_are_alike_ask_the_same_questions():
    other = {
        "sla": {"objectives": [{"metric": "TimeToFirstToken", "target": "9s", "percentile": 50}]}
    }
    first, second = (interpret(raw_spec(**c), SETTINGS).queries for c in ({}, other))
    assert (first.recent, first.past) == (second.recent, second.past)


@pytest.mark.parametrize(
    ("signal", "replaced"),
    [
        ("waiting", "vllm:num_requests_waiting"),
        ("promptTokens", "rate(vllm:prompt_tokens_total"),
        ("outputTokens", "rate(vllm:generation_tokens_total"),
        ("interTokenLatency", "vllm:inter_token_latency_seconds"),
        ("timePerOutputToken", "vllm:request_time_per_output_token_seconds"),
    ],
)
def test_any_preset_metric_can_be_renamed(signal, replaced):
    objectives = [
        {"metric": "InterTokenLatency", "target": "50ms"},
        {"metric": "OutputTokensPerSecond", "minTokensPerSecond": 20},
    ]
    usual, renamed = (
        " ".join(interpret(raw_spec(sla={"objectives": objectives}, model=model), SETTINGS).recent)
        for model in ({}, {"metrics": {signal: {"name": "my:own"}}})
    )
    assert (replaced in usual, replaced in renamed, "my:own" in renamed) == (True, False, True)


@pytest.mark.parametrize("zone", ["Mars/Olympus", "../etc", "Europe", "/etc/localtime", "a\0b"])
def test_no_time_zone_name_can_crash_a_pass(zone):
    intent = interpret(raw_spec(prewarm={"timeZone": zone}), SETTINGS)
    assert intent.blocker.reason is Reason.UNKNOWN_TIME_ZONE


def test_a_spec_that_an_older_crd_let_through_names_its_field():
    problem = interpret(raw_spec(sla={"window": "soon"}), SETTINGS)
    assert (problem.reason, problem.message[:15]) == (Reason.INVALID_SPEC, "spec.sla.window")


def test_only_readers_are_woken_and_an_old_event_does_not_undo_a_new_one():
    woken = []
    cluster = Cluster(woken.append)
    view = View(cluster, KEY)
    assert view.get(kinds.SERVICE, "mine", Service) is None
    old, new = (body("mine", spec={"ports": [{"port": port}]}) for port in (1, 2))
    for event in (body("other", spec={}), new, old):
        cluster.put(kinds.SERVICE, event)
    assert woken == [KEY]
    assert view.get(kinds.SERVICE, "mine", Service).ports == {2: 2}


@pytest.mark.parametrize(
    ("conditions", "usable"),
    [
        (None, True),
        ({}, True),
        ({"ready": True, "serving": True, "terminating": False}, True),
        ({"ready": False}, False),
        ({"ready": True, "serving": False}, False),
        ({"ready": True, "serving": True, "terminating": True}, False),
    ],
)
def test_an_endpoint_takes_traffic_unless_a_condition_says_otherwise(conditions, usable):
    labels = {"labels": {"kubernetes.io/service-name": "store"}}
    listed = body("a", labels, endpoints=[{"addresses": ["10.0.0.1"], "conditions": conditions}])
    assert bool(READERS[kinds.ENDPOINT_SLICE](listed).ready) == usable
