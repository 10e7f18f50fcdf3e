"""A cluster's picture and Prometheus's answers, made by hand, for what `observe` makes of them."""

import itertools

from shorttail.api.settings import Settings
from shorttail.api.times import stamp
from shorttail.decide.histogram import Histogram
from shorttail.decide.inputs import Snapshot
from shorttail.kube import kinds
from shorttail.observe import pools
from shorttail.observe.cache.cluster import Cluster, Key, View
from shorttail.observe.metrics.coverage import no_target_hint
from shorttail.observe.metrics.lineage import Lineage
from shorttail.observe.metrics.measure import MetricsView, measure
from shorttail.observe.metrics.queries import Buckets, Count, PodMetric
from shorttail.observe.metrics.results import Readings, Table
from shorttail.reconcile.intent import interpret
from tests.support.specs import histogram, raw_spec

NOW = 1_750_000_000
SETTINGS = Settings(prometheus={"url": "http://prometheus"})
WINDOW = 120
KEY = Key(kinds.AI_DEPLOYMENT, "ns", "chat")
HEALTHY = {
    PodMetric.UP: 1,
    PodMetric.AGE: 5,
    PodMetric.SCRAPES: 4,
    Count.FINISHED: 2,
    PodMetric.PROGRESS: 3,
}

_versions = itertools.count(1)


def body(name, metadata=None, **rest):
    identity = {
        "name": name,
        "namespace": "ns",
        "uid": name,
        "resourceVersion": str(next(_versions)),
    }
    return {"metadata": identity | (metadata or {})} | rest


def pod(name, ready_for=600):
    metadata = {
        "labels": {"pod-template-hash": "abc"},
        "ownerReferences": [
            {"kind": "ReplicaSet", "name": "chat-abc", "uid": "rs", "controller": True}
        ],
        "creationTimestamp": stamp(NOW - ready_for - 100),
    }
    ready = {"type": "Ready", "status": "True", "lastTransitionTime": stamp(NOW - ready_for)}
    return body(name, metadata, spec={}, status={"conditions": [ready]})


def leaving(pod):
    return pod | {"metadata": pod["metadata"] | {"deletionTimestamp": stamp(NOW)}}


def cluster_with(*pods, **changes):
    cluster = Cluster(lambda key: None)
    cluster.put(kinds.AI_DEPLOYMENT, body("chat", spec=raw_spec(**changes)))
    for each in pods:
        cluster.put(kinds.POD, each)
    return cluster


def observed(cluster, figures, without_samples=()):
    """`figures` gives each pod's numbers, counts as rates. A pod with an age has fast samples."""
    resource = cluster.get(KEY)
    intent = interpret(resource.spec, SETTINGS)
    readings = readings_of(intent.queries, figures, without_samples)
    hint = no_target_hint(intent.spec, with_pod_monitors=True)
    ours = Lineage(frozenset({"chat"}))
    metrics = MetricsView("ns", intent.policy, intent.queries, readings, Readings(), hint, ours)
    layout = pools.survey(resource, intent.spec, None, intent.policy, View(cluster, KEY))
    measured = measure(metrics, layout.sites, layout.index, NOW)
    return Snapshot((measured.group,), measured.evidence)


def readings_of(asked, figures, without_samples=()):
    tables = {query: Table() for query in asked.recent}
    for name, numbers in figures.items():
        for figure, value in numbers.items():
            spans = ((asked.figures, 1), (asked.rates, 1), (asked.counts, WINDOW))
            for queries, times in spans if value is not None else ():
                if figure in queries:
                    file(tables[queries[figure]], name, value, times)
        timed = isinstance(asked.objectives[0], Buckets) and name not in without_samples
        if timed and numbers.get(PodMetric.AGE) is not None:
            tables[asked.objectives[0].recent].histograms[name] = histogram([0.1] * 50)
    return Readings({query: {"ns": table} for query, table in tables.items()})


def file(table, pod, value, times=1):
    if isinstance(value, Histogram):
        table.histograms[pod] = value
    elif isinstance(value, dict):
        table.parts[pod] = {part: number * times for part, number in value.items()}
    else:
        table.numbers[pod] = value * times
