from shorttail.api.names import OWNER_LABEL
from tests.support.cluster import condition, eventually, resource, workload
from tests.support.specs import TWO_REGIONS, existing

ENGINE = {"image": "vllm/vllm-openai", "args": ["test", "--sim-cold-start=0s"]}
CHILDREN = "deployments,services,httproutes,podmonitors,poddisruptionbudgets"


def uids(pods):
    return {pod["metadata"]["uid"] for pod in pods}


def test_pools_are_made_in_their_regions_and_go_with_the_resource(ns):
    wanted = resource("chat", regions=TWO_REGIONS, routing=ns.routing)
    wanted["metadata"]["labels"] = {"app.kubernetes.io/instance": "argo"}
    ns.apply(wanted)
    ns.until_ready("chat", 2)

    assert sorted(pod["spec"]["nodeName"][:4] for pod in ns.pods()) == ["east", "west"]
    children = ns.get(CHILDREN)
    assert len(children) == 8
    for child in children:
        assert child["metadata"]["labels"][OWNER_LABEL] == "chat"
        assert "app.kubernetes.io/instance" not in child["metadata"]["labels"]
    heading, row = (line.split() for line in ns.kubectl("get", "aid").stdout.splitlines())
    assert " ".join(heading) == "NAME READY SLA LATENCY TARGET REPLICAS SHIFTED REASON AGE"
    assert {"True", "750ms", "2/2"} <= set(row)

    ns.patch("chat", {"regions": [{"name": "west"}]})
    eventually(lambda: [d["metadata"]["name"] for d in ns.get("deployments")] == ["chat-west"])
    (backend,) = ns.get("httproute", "chat")["spec"]["rules"][0]["backendRefs"]
    assert (backend["name"], backend["weight"]) == ("chat-west", 100)

    ns.kubectl("delete", "aid", "chat")
    eventually(lambda: not ns.get(CHILDREN))


def test_an_edit_that_cannot_be_carried_out_leaves_what_was_serving(ns):
    good = resource("chat", routing=ns.routing)
    ns.apply(good)
    ns.until_ready("chat")
    before = uids(ns.pods()), ns.get("httproute", "chat")["spec"]
    absent = {"deployment": "typo", "service": "typo", "port": 8000}
    broken = [
        ("UnknownTimeZone", {"prewarm": {"timeZone": "Europe/Dubln"}}, "Europe/Dublin"),
        ("DeploymentNotFound", {"model": existing(absent)}, "correct the name"),
        ("GatewayNotFound", {"routing": {"parentRefs": [{"name": "typo"}]}}, "parentRefs"),
        ("WriteRefused", {"model": {"podTemplate": {"spec": {"containers": 3}}}}, "containers"),
    ]
    for reason, changes, advice in broken:
        ns.apply(resource("chat", **{"routing": ns.routing} | changes))
        assert advice in ns.until_condition("chat", "Ready", f"False {reason}").summary
        assert (uids(ns.pods()), ns.get("httproute", "chat")["spec"]) == before

    ns.apply(resource("chat", routing=ns.routing, model={"image": "no/such", "command": ["false"]}))
    status = ns.until_condition("chat", "CapacityAvailable", "False PodFailing")
    assert condition(status, "Ready") == "True Serving"
    ns.apply(good)
    ns.until_condition("chat", "CapacityAvailable", "True Sufficient")
    assert before[0] <= uids(ns.pods())


def test_one_bad_resource_does_not_hold_up_another_and_no_object_is_taken_over(ns):
    ns.apply(*workload("theirs", ENGINE), resource("theirs"), resource("9.a-" + "x" * 200))
    assert "Deployment theirs" in ns.until_condition("theirs", "Ready", "False NameTaken").summary
    assert "ownerReferences" not in ns.get("deployment", "theirs")["metadata"]
    ns.until_ready("9.a-" + "x" * 200)


def test_an_existing_deployment_has_only_its_scale_written(ns):
    deployment, service = workload("theirs", ENGINE)
    pool = {"deployment": "theirs", "service": "theirs", "port": 8000}
    ns.apply(
        deployment, resource("chat", mode="Observe", model=existing(pool, replicas={"min": 2}))
    )
    assert "Service theirs" in ns.until_condition("chat", "Ready", "False ServiceNotFound").summary
    ns.apply(service)
    assert ns.until_ready("chat").replicas.desired == 2
    before = ns.get("deployment", "theirs")
    assert before["spec"]["replicas"] == 1

    ns.patch("chat", {"mode": "Enforce"})
    ns.until_ready("chat", 2)
    ns.kubectl("delete", "aid", "chat", "--cascade=foreground")
    after = ns.get("deployment", "theirs")
    assert after["spec"] == before["spec"] | {"replicas": 2}
    assert "ownerReferences" not in after["metadata"]


def test_drift_is_repaired_and_editing_the_sla_restarts_nothing(ns):
    ns.apply(resource("chat", routing=ns.routing))
    ns.until_ready("chat")
    template = ns.get("deployment", "chat")["spec"]["template"]
    ns.kubectl("delete", "service/chat", "httproute/chat")
    eventually(lambda: len(ns.get("services,httproutes")) == 2)
    labels = ns.get("podmonitor", "chat")["metadata"]["labels"]
    ns.kubectl("label", "podmonitor/chat", "app.kubernetes.io/managed-by-")
    eventually(lambda: ns.get("podmonitor", "chat")["metadata"]["labels"] == labels)

    window = {"name": "always", "start": "00:00", "end": "24:00", "replicas": 2}
    objectives = [{"metric": "EndToEnd", "target": "5s"}]
    ns.patch("chat", {"sla": {"objectives": objectives}, "prewarm": {"windows": [window]}})
    ns.until("chat", lambda status: status.replicas.ready == 2 and status.reason == "Window")
    assert ns.get("deployment", "chat")["spec"]["template"] == template


def test_with_no_free_gpu_the_schedulers_reason_is_shown(ns):
    ns.apply(resource("huge", model={"gpus": 9}))
    status = ns.until_condition("huge", "CapacityAvailable", "False GPUUnavailable")
    assert "Insufficient nvidia.com/gpu" in status.summary
