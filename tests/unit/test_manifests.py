import json
import re
from dataclasses import replace

import pytest

from shorttail.act import manifests
from shorttail.act.pods import IndexLink
from shorttail.api import names
from shorttail.api.vectorindex import VectorIndexSpec
from shorttail.decide.inputs import Pool
from shorttail.kube import kinds
from shorttail.observe.cache.reading import READERS
from shorttail.vectorindex.decide import IndexCopy
from shorttail.vectorindex.manifests import stateful_set
from tests.support.objects import body
from tests.support.specs import spec

OWNER = manifests.Owner("ns", "chat", "uid")
WARM_UP = {"requests": [{"prompt": "Hello"}]}


def stored(manifest):
    return READERS[kinds.DEPLOYMENT](body("chat-east", manifest["metadata"], spec=manifest["spec"]))


def deployment(live=None, helper="shorttail:1", **changes):
    return manifests.deployment(OWNER, spec(**changes), Pool("chat-east", "east"), 2, live, helper)


def pod(**changes):
    return deployment(**changes)["spec"]["template"]["spec"]


def engine(**model):
    return pod(model=model)["containers"][0]


@pytest.mark.parametrize("owner", ["chat", "9lives", "a.b", "x" * 253, "x" * 36 + "-" + "y" * 30])
@pytest.mark.parametrize("region", [None, "east", "EU_West.1", "r" * 63])
def test_any_name_gives_valid_children_whose_pods_can_be_traced_back(owner, region):
    name = names.pool_name(owner, region)
    assert re.fullmatch("[a-z]([-a-z0-9]{0,44}[a-z0-9])?", name)
    assert re.fullmatch("[a-z0-9]([-.a-z0-9]{0,61}[a-z0-9])?", names.owner_label(owner))
    assert names.workload_of_pod(f"{name}-5d8f7c9b6d-"[:58] + "x2x4z") == name


def test_names_that_are_shortened_alike_stay_apart():
    assert names.pool_name("a.b", None) != names.pool_name("a-b", None)
    assert names.pool_name("x" * 60, "east") != names.pool_name("x" * 60, "west")


@pytest.mark.parametrize("length", range(40, 70))
def test_pods_of_a_teams_long_named_deployment_are_traced_back(length):
    name = ("team-model-" * 7)[: length - 1] + "z"
    assert names.workload_of_pod(f"{name}-5d8f7c9b6d-"[:58] + "x2x4z") == name[:46]


def test_one_startup_timeout_sets_the_probe_and_a_longer_deadline():
    made = deployment(model={"startupTimeout": "20m"})["spec"]
    probe = made["template"]["spec"]["containers"][0]["startupProbe"]
    assert (
        probe["periodSeconds"] * probe["failureThreshold"] == 1200 < made["progressDeadlineSeconds"]
    )


@pytest.mark.parametrize(
    ("model", "flag", "pause"),
    [
        ({}, True, 5),
        ({"image": "vllm/vllm-openai:latest"}, True, 5),
        ({"image": "vllm/vllm-openai:v0.11.2"}, False, 305),
        ({"image": "vllm/vllm-openai@sha256:0a", "gracefulShutdown": False}, False, 305),
        ({"engine": "Custom", "source": None, "gracefulShutdown": True}, False, 5),
        ({"engine": "SGLang"}, False, 5),
        ({"engine": "llama.cpp"}, False, 305),
    ],
)
def test_one_drain_setting_covers_the_engine_the_hook_and_the_grace_period(model, flag, pause):
    made = pod(model=model | {"drain": "5m"})
    container = made["containers"][0]
    assert ("--shutdown-timeout=300" in container.get("args", ())) == flag
    assert container["lifecycle"]["preStop"]["sleep"]["seconds"] == pause
    assert made["terminationGracePeriodSeconds"] > 305


def test_bucket_edges_reach_each_engine_in_its_own_form():
    edges = {"timeToFirstToken": ["2s", "600ms", "0.6s"], "endToEnd": ["1m"]}
    (flag,) = (a for a in engine(bucketEdges=edges)["args"] if "buckets" in a)
    assert json.loads(flag.partition("=")[2]) == {
        "time_to_first_token": [0.6, 2],
        "request_latency": [60],
    }
    assert (
        "--enable-metrics --bucket-time-to-first-token 0.6 2.0 --bucket-e2e-request-latency 60.0"
        in " ".join(engine(engine="SGLang", bucketEdges=edges)["args"])
    )


def test_each_engine_has_its_own_name_for_the_edges_between_tokens():
    edges = {"interTokenLatency": ["75ms"]}
    assert '{"inter_token_latency": [0.075]}' in " ".join(engine(bucketEdges=edges)["args"])
    sglang = engine(engine="SGLang", bucketEdges=edges)
    assert "--bucket-inter-token-latency 0.075" in " ".join(sglang["args"])


def test_another_engine_runs_its_own_command_on_its_own_port():
    container = engine(
        engine="TGI", source=None, command=["serve"], args=["-x"], port=3000, healthPath="/ok"
    )
    assert (container["command"], container["args"]) == (["serve"], ["-x"])
    assert container["ports"][0]["containerPort"] == 3000
    assert container["readinessProbe"]["httpGet"]["path"] == "/ok"


@pytest.mark.parametrize(
    ("cache", "kind"),
    [({"claimName": "c"}, "persistentVolumeClaim"), ({"hostPath": "/c"}, "hostPath")],
)
def test_the_cache_and_the_token_reach_the_engine(cache, kind):
    made = pod(model={"cache": cache, "huggingFaceToken": {"name": "hf"}})
    environment = {
        e["name"]: e.get("value") or e["valueFrom"] for e in made["containers"][0]["env"]
    }
    assert kind in made["volumes"][1]
    assert environment["HF_HOME"].startswith(made["containers"][0]["volumeMounts"][1]["mountPath"])
    assert environment["HF_TOKEN"] == {"secretKeyRef": {"name": "hf", "key": "token"}}


def test_the_pod_template_merges_by_name_and_cannot_change_the_selector_or_region():
    changes = {
        "metadata": {"labels": {names.POOL_LABEL: "other", "team": "a"}},
        "spec": {
            "nodeSelector": {names.NODE_REGION_LABEL: "west", "gpu": "h100"},
            "tolerations": [{"key": "spot", "operator": "Exists"}],
            "containers": [
                {"name": "engine", "resources": {"limits": {"memory": "9Gi"}}},
                {"name": "app"},
            ],
        },
    }
    made = deployment(model={"podTemplate": changes})["spec"]["template"]
    assert made["metadata"]["labels"] == OWNER.pool_labels("chat-east") | {"team": "a"}
    assert made["spec"]["nodeSelector"] == {names.NODE_REGION_LABEL: "east", "gpu": "h100"}
    assert [t["key"] for t in made["spec"]["tolerations"]] == ["nvidia.com/gpu", "spot"]
    merged, added = made["spec"]["containers"]
    assert merged["resources"]["limits"] == {"nvidia.com/gpu": "1", "memory": "9Gi"}
    assert added == {"name": "app"}


def test_a_pool_keeps_its_helper_image_until_its_own_template_changes():
    live = stored(deployment(prewarm=WARM_UP))

    def helper(**changes):
        return pod(live=live, helper="shorttail:2", prewarm=WARM_UP, **changes)["initContainers"][
            0
        ]["image"]

    assert helper(sla={"window": "9m"}, model={"replicas": {"max": 3}}) == "shorttail:1"
    assert helper(model={"source": "org/other"}) == "shorttail:2"


def test_a_node_drain_is_never_blocked_for_good():
    budget = manifests.disruption_budget(OWNER, Pool("chat"))["spec"]
    assert (budget["maxUnavailable"], budget["unhealthyPodEvictionPolicy"]) == (1, "AlwaysAllow")


def test_every_gpu_is_used_unless_the_arguments_say_how():
    assert "--tensor-parallel-size=2" in engine(gpus=2)["args"]
    assert "--tp-size=2" in engine(gpus=2, engine="SGLang")["args"]
    assert (
        "--tensor-parallel-size=2"
        not in engine(gpus=2, args=["--pipeline-parallel-size=2"])["args"]
    )


def test_a_misspelt_index_leaves_the_pods_as_they_are():
    link = IndexLink(host="docs-read-east", port=5432, near=[])
    reading = spec(retrieval={"index": "docs"}, regions=[{"name": "east"}])
    live = stored(
        manifests.deployment(OWNER, reading, Pool("chat-east", "east"), 1, None, "h", link)
    )
    misspelt = spec(retrieval={"index": "dcos"}, regions=[{"name": "east"}])
    assert manifests.index_link(misspelt, "east", None, live) == link


def test_a_read_replica_claims_its_storage_from_the_class_that_is_named():
    wanted = {"image": "pgvector", "secretName": "s", "storage": "1Gi", "storageClassName": "fast"}
    index = VectorIndexSpec(engine="pgvector", primary={"service": "db"}, readReplicas=wanted)
    made = stateful_set(OWNER, index, "west", 5432, IndexCopy("db", 5432), None, "h")
    assert made["spec"]["volumeClaimTemplates"][0]["spec"]["storageClassName"] == "fast"


@pytest.mark.parametrize(
    ("argument", "added"),
    [
        *(
            (a, False)
            for a in (
                "-tp",
                "-dp=2",
                "--tp-size",
                "--data_parallel_size=2",
                "--pp-size=2",
                "--pipeline-parallel=2",
            )
        ),
        *(
            (a, True)
            for a in ("--expert-parallel-size=2", "--data-parallel-backend=ray", "--dp-attention")
        ),
    ],
)
def test_only_a_size_for_tensors_pipelines_or_data_replaces_tensor_parallelism(argument, added):
    assert ("--tensor-parallel-size=2" in engine(gpus=2, args=[argument])["args"]) == added


@pytest.mark.parametrize(
    ("kind", "variable"),
    [("vLLM", "VLLM_HTTP_TIMEOUT_KEEP_ALIVE"), ("SGLang", "SGLANG_TIMEOUT_KEEP_ALIVE")],
)
def test_an_engine_keeps_idle_connections_for_longer_than_a_gateway_unless_told(kind, variable):
    assert engine(engine=kind)["env"] == [{"name": variable, "value": "3700"}]
    own = [{"name": variable, "value": "60"}]
    template = {"spec": {"containers": [{"name": "engine", "env": own}]}}
    assert engine(engine=kind, podTemplate=template)["env"] == own


def test_a_released_pool_gets_the_new_rules_only_with_its_next_change():
    def has_them(live, **model):
        made = deployment(live, model=model)
        return "env" in made["spec"]["template"]["spec"]["containers"][0], stored(made)

    _, live = has_them(None)
    unchanged, live = has_them(replace(live, template=None))
    assert (unchanged, has_them(live, replicas={"max": 3})[0]) == (False, False)
    changed, live = has_them(live, source="org/other")
    assert (changed, has_them(live, source="org/other")[0]) == (True, True)


def test_an_edit_that_the_first_rules_would_drop_is_a_change():
    def mounted(live, *paths):
        mounts = [{"name": "a", "mountPath": path} for path in paths]
        template = {"spec": {"containers": [{"name": "engine", "volumeMounts": mounts}]}}
        made = deployment(live, model={"podTemplate": template})
        return len(made["spec"]["template"]["spec"]["containers"][0]["volumeMounts"]), stored(made)

    _, live = mounted(replace(mounted(None, "/b")[1], template=None), "/b")
    assert mounted(live, "/a", "/b")[0] == 3


@pytest.mark.parametrize(
    ("field", "given", "merged"),
    [
        (
            "volumeMounts",
            [{"name": "a", "mountPath": "/a"}, {"name": "a", "mountPath": "/b"}],
            [("shm", "/dev/shm"), ("a", "/a"), ("a", "/b")],
        ),
        ("volumeMounts", [{"name": "big", "mountPath": "/dev/shm"}], [("big", "/dev/shm")]),
        ("volumeMounts", [{"name": "shm", "readOnly": True}], [("shm", "/dev/shm", True)]),
        ("ports", [{"containerPort": 8000, "hostPort": 80}], [("http", 8000, 80)]),
        ("ports", [{"name": "http", "containerPort": 81}], [("http", 81)]),
        ("ports", [{"name": "m", "containerPort": 8000}], [("http", 8000), ("m", 8000)]),
        ("volumeMounts", [{"name": "shm", "subPath": p} for p in "ab"], [("shm", "/dev/shm", "b")]),
        ("ports", [{"containerPort": 8000, "protocol": "UDP"}], [("http", 8000), (8000, "UDP")]),
    ],
)
def test_lists_merge_by_kubernetes_own_keys(field, given, merged):
    template = {"spec": {"containers": [{"name": "engine", field: given}]}}
    assert [tuple(entry.values()) for entry in engine(podTemplate=template)[field]] == merged
