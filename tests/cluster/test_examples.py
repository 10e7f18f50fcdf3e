import pytest

from tests.support.cluster import ROOT, run


@pytest.mark.parametrize(
    "path", sorted((ROOT / "examples").glob("*.yaml")), ids=lambda path: path.name
)
def test_the_example_becomes_ready(ns, path):
    ns.kubectl("apply", "-f", str(path))
    ns.kubectl("wait", "--for=condition=Ready", "--timeout=120s", "shorttail", "--all")


def test_the_fields_explain_themselves():
    assert (
        "longest acceptable time"
        in run("kubectl", "explain", "aid.spec.sla.objectives.target").stdout
    )


@pytest.mark.alone
def test_the_demo_tells_its_whole_story():
    try:
        told = run("shorttail", "sandbox", "demo").stdout
    finally:
        run("kubectl", "annotate", "nodes", "--all", "sandbox.shorttail.dev/delay-")
        run("kubectl", "delete", "namespace", "demo", "--wait=false")
    assert "ok: all traffic is back in east" in told
    assert "Breached" in told
    assert "ok: with the queue, fewer requests are late" in told
