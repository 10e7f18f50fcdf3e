import yaml

from shorttail.kube import kinds
from shorttail.sandbox.addons import open_crd
from tests.support import adapter
from tests.support.cluster import ROOT, condition, eventually, query, resource, run, workload
from tests.support.specs import existing

ENGINE = {"image": "vllm/vllm-openai", "args": ["test", "--sim-cold-start=0s"]}
POOL = {"deployment": "theirs", "service": "theirs", "port": 8000}


def scaling_to(name, replicas):
    return resource(name, model=existing(POOL, replicas={"min": replicas}))


def replicas(ns):
    return ns.read("deployments", "theirs")["spec"]["replicas"]


def until_declined(ns, name, because):
    def declined(status):
        return any(c.type == "SoleWriter" and because in c.message for c in status.conditions)

    assert condition(ns.until(name, declined), "SoleWriter").startswith("False")


def test_another_scaler_is_named_and_offered_a_recommendation(ns):
    ns.apply(*workload("theirs", ENGINE), adapter.autoscaler("theirs", 4, 1, 8, 300))
    ns.apply(scaling_to("chat", 2))
    until_declined(ns, "chat", "HorizontalPodAutoscaler theirs")
    eventually(
        lambda: query(f'shorttail_recommended_replicas{{resource_namespace="{ns.name}"}} == 2')
    )

    # KEDA arrives after the operator has started.
    keda = kinds.SCALED_OBJECT
    definition = open_crd(keda.group, keda.name, keda.plural)
    definition["spec"]["versions"][1]["name"] = keda.version
    run("kubectl", "apply", "-f", "-", stdin=yaml.safe_dump(definition))
    run("kubectl", "wait", "--for=condition=Established", "crd", definition["metadata"]["name"])
    scaled = {"apiVersion": keda.api_version, "kind": keda.name, "metadata": {"name": "by-queue"}}
    ns.apply(scaled | {"spec": {"scaleTargetRef": {"name": "theirs"}}})
    until_declined(ns, "chat", "ScaledObject by-queue")
    assert replicas(ns) == 1

    ns.kubectl("delete", "hpa/theirs", "scaledobject/by-queue")
    assert condition(ns.until_ready("chat", 2), "SoleWriter") == "True Uncontested"
    ns.apply(scaling_to("later", 3))
    until_declined(ns, "later", "AIDeployment chat had theirs first")
    assert replicas(ns) == 2


def test_a_writer_that_keeps_reverting_replicas_is_named_and_left_to_it(ns):
    deployment, service = workload("theirs", ENGINE)
    deployment["spec"]["replicas"] = 1
    sync = (
        "apply",
        "--server-side",
        "--force-conflicts",
        "--field-manager=argocd-controller",
        "-f",
        "-",
    )
    ns.apply(service, scaling_to("chat", 2))
    for _ in range(4):
        ns.kubectl(*sync, stdin=yaml.safe_dump(deployment))
        eventually(lambda: replicas(ns) == 2)
    until_declined(ns, "chat", "argocd-controller keeps undoing")

    ns.kubectl(*sync, stdin=yaml.safe_dump(deployment))
    ns.patch("chat", {"model": {"replicas": {"min": 3}}})
    assert ns.until("chat", lambda status: status.replicas.desired == 3)
    assert replicas(ns) == 1


def test_replicas_leave_git_without_a_reset_after_the_documented_handover(ns):
    def apply_as(manager, manifest):
        flags = ("--server-side", f"--field-manager={manager}", "-f", "-")
        ns.kubectl("apply", *flags, stdin=yaml.safe_dump(manifest))

    deployment, _ = workload("theirs", ENGINE)
    apply_as("kustomize-controller", deployment | {"spec": deployment["spec"] | {"replicas": 3}})
    recipe = (ROOT / "docs/gitops.md").read_text().partition("handover -f - <<EOF\n")[2]
    apply_as("handover", yaml.safe_load(recipe.splitlines()[0].replace("chat-east", "theirs")))
    apply_as("kustomize-controller", deployment)
    assert replicas(ns) == 3
