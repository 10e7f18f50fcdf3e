"""What `kubectl apply` refuses, and that it names the field."""

import pytest
import yaml

from tests.support.cluster import resource, run, vector_index
from tests.support.specs import FALLBACK, GATEWAY, TWO_REGIONS, existing

POOL = {"deployment": "a", "service": "a", "port": 8000}
HEADER = {"name": "x-task", "value": "easy"}
PEER = {"name": "b", "peer": {"backendRef": {"name": "b", "port": 80}}}
PICKER = {"backendRef": {"kind": "InferencePool", "name": "a"}}
PREFILL_AND_DECODE = existing(*({"deployment": name} | PICKER for name in ("prefill", "decode")))
SHARED_BACKEND = {"model": PREFILL_AND_DECODE, "routing": GATEWAY}
TARGET = {"apiVersion": "apps/v1", "kind": "StatefulSet", "name": "a"}
WORKLOAD = {"name": "a", "scaleTargetRef": TARGET, "service": "a", "port": 8000}
ZONES = [{"name": f"zone-{number}"} for number in range(9)]


def adopted(*workloads, **model):
    return existing(**model) | {"existing": None, "workloads": list(workloads)}


def objective(**fields):
    return {"sla": {"objectives": [{"metric": "TimeToFirstToken", "target": "1s"} | fields]}}


def window(**fields):
    usual = {"name": "w", "start": "08:00", "end": "18:00", "replicas": 2}
    return {"prewarm": {"windows": [usual | fields]}}


def apply(changes):
    manifest = yaml.safe_dump(resource("check", **changes))
    return run("kubectl", "apply", "--dry-run=server", "-f", "-", stdin=manifest, check=False)


@pytest.mark.parametrize(
    ("changes", "field", "complaint"),
    [
        (objective(target="750"), "objectives[0].target", "a duration with a unit"),
        (objective(target=750), "objectives[0].target", "must be of type string"),
        (objective(target="0s"), "objectives[0].target", "above zero"),
        (objective(metric="TTFT"), "objectives[0].metric", '"TimeToFirstToken"'),
        (objective(percentile=100), "objectives[0].percentile", "less than 100"),
        (objective(metric="ErrorRate"), "maxErrorPercent", "required for ErrorRate"),
        (objective(metric="Histogram", histogram="a{b}"), "histogram", "should match"),
        (
            objective(metric="Histogram", histogram="a", labels={'x="': "z"}),
            "labels",
            "label names",
        ),
        ({"sla": {"window": "120"}}, "sla.window", "a duration with a unit"),
        ({"sla": {"window": "2h"}}, "sla.window", "between 5s and 1h"),
        ({"model": {"replicas": {"min": 9}}}, "replicas.min", "must not be above max"),
        ({"model": {"replicas": {"min": 0}}}, "replicas.min", "needs a window"),
        ({"model": {"existing": [POOL]}}, "model.image", "exactly one of image and existing"),
        ({"model": {"workloads": [WORKLOAD]}}, "model.image", "or else workloads"),
        ({"model": adopted(WORKLOAD, variants=ZONES)}, "model.variants", "no effect with"),
        (
            {"model": adopted(WORKLOAD, WORKLOAD | {"name": "b"})},
            "workloads",
            "same scaleTargetRef",
        ),
        ({"model": adopted(WORKLOAD), "regions": [{"name": "a"}]}, "workloads", "a region from"),
        (
            {"model": adopted(WORKLOAD), "remediation": {"rollouts": "RollBack"}},
            "rollouts",
            "image",
        ),
        ({"model": {"variants": ZONES}, "regions": TWO_REGIONS}, "variants", "need spec.routing"),
        ({"model": {"variants": ZONES}, "frontDoor": {}}, "frontDoor", "needs a queue or"),
        (
            {"model": {"variants": ZONES}, "regions": TWO_REGIONS, "routing": GATEWAY},
            "spec.model",
            "16 backends",
        ),
        ({"model": {"variants": [{"name": "a", "minReplicas": 9}]}}, "variants", "add up to more"),
        ({"model": {"source": None}}, "model.source", "is required"),
        ({"model": existing(POOL, gpus=1)}, "model.gpus", "no effect with existing"),
        ({"model": existing(POOL, engine="Custom")}, "model.metrics", "required"),
        ({"model": existing(POOL), "regions": [{"name": "a"}]}, "model.existing", "a region from"),
        ({"regions": [{"name": "a"}, {"name": "a"}]}, "regions[1]", "Duplicate"),
        ({"regions": [{"name": "a", "minReplicas": 9}]}, "spec.regions", "add up to more"),
        ({"retrieval": {"index": "docs"}}, "spec.retrieval", "needs spec.regions"),
        ({"regions": [{"name": "a"}], "retrieval": {"index": "d", "port": 1}}, "port", "InPod"),
        ({"fallback": FALLBACK}, "spec.fallback", "needs spec.routing"),
        ({"model": {"capacity": {}}}, "requestsPerSecond", "or concurrency"),
        ({"model": {"capacity": {"concurrency": 8}}}, "concurrency", "without frontDoor.queue"),
        (
            {"frontDoor": {"queue": {"classes": [{"name": "a", "headers": {"x y": "1"}}]}}},
            "headers",
            "names of headers",
        ),
        (
            {"fallback": FALLBACK | {"name": "x"}, "routing": GATEWAY},
            "fallback.name",
            "clients send",
        ),
        ({"routing": GATEWAY | {"existing": {"name": "r"}}}, "parentRefs", "exactly one"),
        ({"routing": {"existing": {"name": "r"}, "timeout": "1m"}}, "timeout", "existing route"),
        ({"routing": GATEWAY | {"fallbackHeaders": [HEADER]}}, "fallbackHeaders", "needs spec.f"),
        ({"regions": [{"name": "a"}, PEER]}, "spec.regions", "needs routing.parentRefs"),
        ({"regions": [PEER], "routing": GATEWAY}, "spec.regions", "in this cluster"),
        ({"model": existing({"deployment": "a"})}, "service", "give service or backendRef"),
        ({"frontDoor": {"hedging": {"after": "1s"}}}, "frontDoor.hedging", "a second pool"),
        ({"frontDoor": {"easy": {"maxPromptCharacters": 9}}}, "frontDoor.easy", "needs a fallback"),
        (
            {"frontDoor": {"cache": {"valkey": {"url": "valkey://u:secret@v"}}}},
            "valkey.url",
            "match",
        ),
        (SHARED_BACKEND, "model.existing", "one backend"),
        (
            {"model": existing(POOL, POOL | {"deployment": "b"}), "routing": GATEWAY},
            "existing",
            "one b",
        ),
        (
            {"regions": [{"name": n, **PICKER} for n in "ab"], "routing": GATEWAY},
            "regions",
            "one b",
        ),
        ({"model": {"engine": "SGLang", "name": "qwen:7b"}}, "model.name", "a colon"),
        ({"routing": GATEWAY | {"timeout": "1m", "omitTimeout": True}}, "omitTimeout", "not go"),
        (window(start="8am"), "windows[0].start", "24-hour time"),
        (window(replicas=9), "prewarm.windows", "above model.replicas.max"),
        (window(days=["Mon"], date="2030-01-01"), "windows[0].date", "not both"),
        (window(date="2030-02-30"), "windows[0].date", "date"),
    ],
)
def test_a_bad_spec_is_refused(changes, field, complaint):
    result = apply(changes)
    assert result.returncode
    assert field in result.stderr
    assert complaint in result.stderr


@pytest.mark.parametrize(
    "changes",
    [
        objective(percentile=99.9, target="1m30.5s"),
        window(start="8:00", end="24:00"),
        objective(metric="Histogram", histogram="gen_ai.wait", labels={"error.type": ""}),
        {"model": PREFILL_AND_DECODE},
    ],
)
def test_an_unusual_spec_is_accepted(changes):
    assert apply(changes).stderr == ""


@pytest.mark.parametrize(
    ("engine", "changes", "complaint"),
    [
        ("pgvector", {"readReplicas": {"image": "pg", "storage": "1Gi"}}, "secretName: Invalid"),
        ("pgvector", {"readReplicas": {"storage": "20GB"}}, "readReplicas.storage"),
        ("pgvector", {"maxLag": "5"}, "a duration with a unit"),
        ("pgvector", {"copies": [{"service": "db"}]}, "must not repeat the primary"),
        ("Qdrant", {"readReplicas": {"image": "qdrant"}}, "take a podTemplate"),
        ("Qdrant", {"maxLag": "5s"}, "needs metrics.lag"),
    ],
)
def test_a_bad_index_is_refused(engine, changes, complaint):
    manifest = yaml.safe_dump(vector_index("check", engine, {"service": "db"}, **changes))
    result = run("kubectl", "apply", "--dry-run=server", "-f", "-", stdin=manifest, check=False)
    assert complaint in result.stderr
