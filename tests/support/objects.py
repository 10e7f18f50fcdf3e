"""A cluster's picture and Prometheus's answers, made by hand, for what `observe` makes of them."""

import itertools

from shorttail.api.settings import Settings
from shorttail.api.times import stamp
from shorttail.kube import kinds
from shorttail.observe import pools
from shorttail.observe.answers import Readings, Table
from shorttail.observe.cluster import Cluster, Key, View
from shorttail.observe.coverage import no_target_hint
from shorttail.observe.measure import Inquiry, measure
from shorttail.observe.questions import Figure
from shorttail.runtime.intent import interpret
from tests.support.specs import histogram, raw_spec

NOW = 1_750_000_000
SETTINGS = Settings(prometheus={"url": "http://prometheus"})
KEY = Key(kinds.AI_DEPLOYMENT, "ns", "chat")
HEALTHY = {
    Figure.UP: 1,
    Figure.AGE: 5,
    Figure.SCRAPES: 4,
    Figure.REQUEST_RATE: 2,
    Figure.PROGRESS: 3,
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
    """`figures` gives each pod's numbers. A pod that has an age has fast samples too."""
    resource = cluster.get(KEY)
    intent = interpret(resource.spec, SETTINGS)
    tables = {query: Table() for query in intent.questions.recent}
    for name, numbers in figures.items():
        for figure, value in numbers.items():
            if value is not None and figure in intent.questions.figures:
                tables[intent.questions.figures[figure]].numbers[name] = value
        if numbers.get(Figure.AGE) is not None and name not in without_samples:
            tables[intent.questions.objectives[0].recent].histograms[name] = histogram([0.1] * 50)
    readings = Readings({query: {"ns": table} for query, table in tables.items()})
    hint = no_target_hint(intent.spec, with_pod_monitors=True)
    inquiry = Inquiry("ns", intent.policy, intent.questions, readings, Readings(), hint)
    layout = pools.survey(resource, intent.spec, None, intent.policy, View(cluster, KEY))
    return measure(inquiry, layout.sites, layout.index, NOW)[0]
