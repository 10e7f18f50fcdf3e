"""Stores that a team already runs, played by exporters of their metrics."""

import pytest

from tests.support.cluster import (
    condition,
    eventually,
    exporting,
    in_region,
    resource,
    vector_index,
)
from tests.support.rag import until_index, until_reading
from tests.support.specs import TWO_REGIONS

STORE = {"service": "store", "port": 8000}


def store(region, kind="application", name="store"):
    return in_region(region, exporting(kind, name))


def test_inference_goes_where_the_index_is_or_says_what_is_missing(ns):
    ns.apply(resource("chat", regions=TWO_REGIONS, retrieval={"index": "docs"}))
    ns.until_condition("chat", "Ready", "False IndexNotFound")
    ns.apply(vector_index("docs", "Custom", {"service": "store"}))
    ns.until("chat", lambda status: "There is no Service store" in status.summary)

    ns.apply(*store("west"))
    assert condition(ns.until_ready("chat"), "Colocated") == "True BesideIndex"
    assert [pod["spec"]["nodeName"][:4] for pod in ns.pods("chat")] == ["west"]
    assert ns.get("vix", "docs")["status"]["primaryRegion"] == "west"

    template = ns.get("deployment", "chat-west")["spec"]["template"]
    ns.kubectl("delete", "vix", "docs")
    assert ns.until_condition("chat", "Colocated", "False IndexNotFound").replicas.ready == 1
    assert ns.get("deployment", "chat-west")["spec"]["template"] == template


@pytest.mark.parametrize(
    ("engine", "p95"), [("Qdrant", "20-50ms"), ("Milvus", "16-32ms"), ("Weaviate", "10-50ms")]
)
def test_a_preset_reads_search_latency_in_its_own_unit(ns, engine, p95):
    ns.apply(*store("east", engine.lower()), vector_index("docs", engine, STORE))
    assert until_index(ns, lambda status: status.retrieval).retrieval == f"p95 {p95}"


def test_searches_may_be_timed_under_another_name_by_a_service_beside_the_store(ns):
    timed = {"searchLatency": {"name": "retrieval_seconds"}}
    index = vector_index("docs", "Custom", STORE | {"metricsService": "timer"}, metrics=timed)
    ns.apply(*store("east", "llama_cpp"), *store("west", name="timer"), index)
    assert until_index(ns, lambda status: status.retrieval).retrieval == "p95 50-100ms"


def test_a_store_outside_the_cluster_has_its_region_declared(ns):
    outside = {"apiVersion": "v1", "kind": "Service", "metadata": {"name": "hosted"}}
    outside["spec"] = {"type": "ExternalName", "externalName": "db.example.com"}
    ns.apply(outside, vector_index("docs", "pgvector", {"service": "hosted"}))
    unknown = until_index(ns, lambda status: status.reason == "RegionUnknown")
    assert "topology.kubernetes.io/region" in unknown.conditions[0].message
    ns.apply(vector_index("docs", "pgvector", {"service": "hosted", "region": "east"}))
    (address,) = until_reading(ns, "east", "hosted").read_addresses
    assert (address.host, address.port) == (f"docs-read-east.{ns.name}.svc", 5432)
    assert ns.get("service", "docs-read-east")["spec"]["externalName"] == "db.example.com"


def test_another_engines_replica_comes_from_a_template_and_reports_its_lag(ns):
    primary, service = store("east")
    template = primary["spec"]["template"] | {
        "metadata": primary["spec"]["template"]["metadata"] | {"labels": {}}
    }
    spec = {
        "readReplicas": {"podTemplate": template, "storage": "1Gi"},
        "metrics": {"lag": {"name": "behind_ms", "unit": "Milliseconds"}},
    }
    reader = resource("chat", regions=TWO_REGIONS, retrieval={"index": "docs"}, routing=ns.routing)
    ns.apply(primary, service, reader, vector_index("docs", "Custom", STORE, maxLag="2s", **spec))
    assert until_index(ns, lambda status: status.reason == "CopyStale").worst_lag == "3s"
    (replica,) = ns.pods("docs-replica-west")
    assert replica["spec"]["nodeName"].startswith("west")
    assert {v["name"]: v["value"] for v in replica["spec"]["containers"][0]["env"]} == {
        "SHORTTAIL_REGION": "west",
        "SHORTTAIL_PRIMARY_HOST": "store",
        "SHORTTAIL_PRIMARY_PORT": "8000",
    }
    assert not ns.pods("chat-west")

    spec["readReplicas"]["storage"] = "2Gi"
    ns.apply(vector_index("docs", "Custom", STORE, maxLag="3s", **spec))
    assert until_reading(ns, "west", "docs-replica-west").reason == "Serving"
    ns.until_ready("chat", 2)
    eventually(lambda: ns.served_by({"x-shorttail-region": "west"}) == {"chat-west"})
    assert ns.weights("chat", rule=0) == {"chat-east": 100, "chat-west": 0}
