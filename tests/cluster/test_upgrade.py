"""An upgrade from the released commit: its chart, its operator, and what that one made."""

import subprocess

import pytest
import yaml

from shorttail.sandbox.supervisor import chart
from tests.support.cluster import (
    OPERATOR,
    ROOT,
    condition,
    eventually,
    exporting,
    in_region,
    operator_uninstalled,
    resource,
    route,
    run,
    vector_index,
)
from tests.support.rag import until_index
from tests.support.specs import TWO_REGIONS, existing

RELEASED = "b90bc8c"
EDITED = "shorttail.dev/edited"


@pytest.fixture
def released(tmp_path):
    archive = subprocess.run(
        ["git", "-C", ROOT, "archive", RELEASED, "operator", "charts"], capture_output=True
    )
    if archive.returncode:
        pytest.skip(f"this checkout lacks commit {RELEASED}. Run: git fetch --unshallow")
    subprocess.run(["tar", "-x", "-C", tmp_path], input=archive.stdout, check=True)
    return tmp_path


def made_by_the_release(ns, code):
    """Each has something that is now rendered or validated in another way."""
    tiny = ["--sim-cold-start=1s", "--max-num-seqs=2", "--sim-step=60ms"]
    mounts = [{"name": "shm", "mountPath": "/elsewhere"}]
    odd = {
        "args": ["--sim-cold-start=1s", "--expert-parallel-size=2"],
        "gpus": 2,
        "podTemplate": {"spec": {"containers": [{"name": "engine", "volumeMounts": mounts}]}},
    }
    old_door = {"spec": {"containers": [{"name": "door", "env": [code]}]}}
    store = in_region("east", exporting("current", "store"))
    replicas = {"podTemplate": {"spec": store[0]["spec"]["template"]["spec"]}}
    pools = ({"deployment": name, "service": "store", "port": 8000} for name in ("store", "twin"))
    theirs = route(ns, "theirs", {"store": 1})
    theirs["spec"]["hostnames"] = [f"theirs.{ns.host}"]
    return [
        resource(
            "plain",
            model={"args": tiny, "replicas": {"max": 1}},
            frontDoor={"replicas": 1, "maxOutputTokens": 99, "podTemplate": old_door},
            routing=ns.routing,
        ),
        resource("warm", model=odd, prewarm={"requests": [{"prompt": "Hello"}]}),
        resource("reader", regions=TWO_REGIONS[1:], retrieval={"index": "docs"}),
        resource("shared", model=existing(*pools), routing={"existing": {"name": "theirs"}}),
        theirs,
        *store,
        exporting("current", "twin")[0],
        vector_index("docs", "Custom", {"service": "store"}, readReplicas=replicas),
    ]


def workloads(ns):
    found = ns.get("deployments,statefulsets")
    templates = {each["metadata"]["name"]: each["spec"]["template"] for each in found}
    return templates, {pod["metadata"]["uid"] for pod in ns.get("pods")}


@pytest.mark.slow
@pytest.mark.xdist_group("peer")
def test_an_upgrade_changes_no_pod_and_forgets_nothing(spare_ns, released):
    ns, helm = spare_ns, ("helm", OPERATOR[0])
    installed = yaml.safe_load(run(*helm, "get", "values", "shorttail", "-o", "yaml").stdout)
    # The released chart refuses a value that it does not know.
    del installed["rbac"]["evictPods"]
    values = yaml.safe_dump(installed)
    code = {"name": "PYTHONPATH", "value": str(released / "operator")}
    with operator_uninstalled():
        old_chart = str(released / "charts/shorttail")
        run(*helm, "install", "shorttail", old_chart, "--set=replicas=0", "-f", "-", stdin=values)
        try:
            # The sandbox runs this checkout for any image, so the old code is put before it.
            run("kubectl", "set", "env", *OPERATOR, f"PYTHONPATH={code['value']}")
            run("kubectl", "scale", *OPERATOR, "--replicas=1")
            ns.apply(*made_by_the_release(ns, code))
            for name in ("plain", "warm", "reader"):
                ns.until_ready(name)
            eventually(lambda: "plain-door" in ns.weights("plain"))
            with ns.traffic(6):
                ns.until("plain", lambda status: status.capacity.source == "Learned")
            run("kubectl", "scale", *OPERATOR, "--replicas=0")
            eventually(lambda: not run("kubectl", "get", "pods", OPERATOR[0], "-o", "name").stdout)
            before, stored = workloads(ns), ns.status("plain")
            assert stored.requests is None

            run("kubectl", "set", "env", *OPERATOR, "PYTHONPATH-")
            upgrade = ("upgrade", "shorttail", str(chart()), "--set=image.tag=next", "--wait")
            run(*helm, *upgrade, "-f", "-", stdin=values)
            check_the_upgrade(ns, before, stored)
        finally:
            ns.kubectl("delete", "aid,vix", "--all")
            run(*helm, "uninstall", "shorttail")


def check_the_upgrade(ns, before, stored):
    for name in ("plain", "warm", "reader", "shared"):
        # An edit that touches no pod shows when the new operator has been through everything.
        ns.patch(name, {"sla": {"compliancePeriod": "2h"}})
        ns.until(name, lambda status: status.applied_generation == status.observed_generation)
    ns.kubectl(
        "patch", "vix", "docs", "--type=merge", '--patch={"spec":{"allowedRegions":["west"]}}'
    )
    until_index(ns, lambda status: status.observed_generation == 2)
    assert workloads(ns) == before
    assert "one backend" in ns.status("shared").warnings[0]

    now = ns.status("plain")
    assert (now.capacity.source, now.capacity.learned_for) == (
        "Learned",
        stored.capacity.learned_for,
    )
    assert now.capacity.requests_per_second == pytest.approx(
        stored.capacity.requests_per_second, rel=0.1
    )
    assert now.cold_start == stored.cold_start
    with ns.traffic(2.5, output_tokens=2):
        counted = ns.until_figures("plain", lambda s: s.requests and s.sla.objectives[0].samples)
    assert (counted.requests.source, condition(counted, "MetricsAvailable")) == (
        "EngineHTTP",
        "True Scraped",
    )

    ns.patch("plain", {"model": {"podTemplate": {"metadata": {"annotations": {EDITED: "yes"}}}}})
    eventually(lambda: "KEEP_ALIVE" in yaml.safe_dump(ns.read("deployments", "plain")["spec"]))
