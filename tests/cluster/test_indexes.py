"""Stores that a team already runs, played by exporters of their metrics."""

import httpx
import pytest

from shorttail.api.names import workload_of_pod
from shorttail.kube import kinds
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


def spanning(kinds):
    """One Service, as a store's own chart has, over pods in two regions."""
    deployments = [store(region, kind, f"store-{region}")[0] for region, kind in kinds.items()]
    for deployment in deployments:
        deployment["spec"]["template"]["metadata"]["labels"] |= {"store": "docs"}
    ports = [{"name": "http", "port": 8000}]
    spec = {"selector": {"store": "docs"}, "ports": ports, "publishNotReadyAddresses": True}
    service = {"apiVersion": "v1", "kind": "Service", "metadata": {"name": "store"}, "spec": spec}
    return [*deployments, service]


def leads_to(ns, region):
    selector = f"kubernetes.io/service-name=docs-read-{region}"
    path = kinds.ENDPOINT_SLICE.path(ns.name)
    slices = ns.api.get(path, params={"labelSelector": selector}).json()["items"]
    endpoints = (e for each in slices for e in each.get("endpoints") or ())
    return sorted(workload_of_pod(e["targetRef"]["name"]) for e in endpoints)


def test_a_primary_that_spans_regions_is_read_in_each_through_its_own_pods(ns):
    objects = spanning({"east": "application", "west": "application"})
    ns.apply(*objects, vector_index("docs", "Custom", STORE))
    eventually(
        lambda: [leads_to(ns, r) for r in ("east", "west")] == [["store-east"], ["store-west"]]
    )
    address = eventually(lambda: ns.read("services", "docs-read-west").get("spec"))["clusterIP"]
    with httpx.Client(transport=httpx.HTTPTransport(retries=6)) as client:
        assert client.get(f"http://{address}:8000/").is_success

    ns.kubectl("delete", "deployment", "store-west")
    eventually(
        lambda: not ns.kubectl("get", "endpointslice", "docs-read-east-ipv4", check=False).stdout
    )
    eventually(lambda: leads_to(ns, "east") == ["store-east"])


def test_the_lag_of_a_copy_that_spans_regions_is_judged_by_region(ns):
    lag = {"lag": {"name": "behind_ms", "unit": "Milliseconds"}}
    index = vector_index(
        "docs", "Custom", {"service": "main"}, copies=[STORE], maxLag="2s", metrics=lag
    )
    ns.apply(
        *store("east", name="main"), *spanning({"east": "application", "west": "current"}), index
    )
    status = until_index(
        ns, lambda s: [c.lag for c in s.copies[1:]] == ["3s", "<1s"] and s.copies[2].fresh
    )
    assert [(c.regions, c.fresh) for c in status.copies[1:]] == [
        (["east"], False),
        (["west"], True),
    ]
    assert status.regions == ["east", "west"]
    eventually(lambda: [leads_to(ns, r) for r in ("east", "west")] == [["main"], ["store-west"]])


def test_weaviates_own_service_is_found_and_its_read_address_has_every_port(ns):
    deployment, service = store("east", "weaviate")
    service["spec"]["ports"] = [{"name": "http", "port": 80, "targetPort": 8080}]
    ns.apply(deployment, service, vector_index("docs", "Weaviate", {"service": "store"}))
    assert until_reading(ns, "east", "store").read_addresses[0].port == 80
    ports = ns.get("service", "docs-read-east")["spec"]["ports"]
    assert {port["port"]: port["targetPort"] for port in ports} == {80: 8080, 50051: 50051}


def test_a_quota_that_refuses_pods_is_named_for_a_replica_and_a_pool(ns):
    primary, service = store("east")
    ns.apply(primary, service)
    eventually(lambda: ns.pods("store"))
    ns.kubectl("create", "quota", "cpu", "--hard=limits.cpu=1")
    eventually(lambda: ns.get("quota", "cpu").get("status", {}).get("used"))
    template = {"spec": primary["spec"]["template"]["spec"]}
    ns.apply(
        resource("chat", regions=TWO_REGIONS, retrieval={"index": "docs"}),
        vector_index("docs", "Custom", STORE, readReplicas={"podTemplate": template}),
    )
    assert "quota" in until_index(ns, lambda status: status.reason == "PodFailing").copies[1].note
    assert "quota" in ns.until_condition("chat", "Ready", "False PodFailing").summary
