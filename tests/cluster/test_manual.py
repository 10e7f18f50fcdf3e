"""The manual's commands and examples, on the real API server."""

import json
import re

import pytest
import yaml

from shorttail.api.settings import Settings
from shorttail.sandbox.supervisor import chart
from tests.support.cluster import OPERATOR, ROOT, operator_uninstalled, run
from tests.support.specs import existing, raw_spec

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
OTHER_TOOLS = ("# Argo CD", "# Flux", "# KEDA")
"""Their kinds are not installed here, so these are only parsed."""


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


def resource(spec):
    """A fragment of a spec is put into the smallest whole one."""
    model = spec.get("model", {})
    if "workloads" in model:
        model = existing(**model) | {"existing": None}
    elif model.get("engine") == "Custom":
        model = model | {"source": None}
    kind = {"apiVersion": "shorttail.dev/v1alpha1", "kind": "AIDeployment"}
    return kind | {"metadata": {"name": "example"}, "spec": raw_spec(**spec | {"model": model})}


@pytest.mark.parametrize(
    "text",
    [
        pytest.param(text, id=f"{page.stem}-{number}")
        for page in PAGES
        for number, text in enumerate(blocks(page, "yaml"))
    ],
)
def test_every_yaml_example_is_accepted(shared_ns, text):
    example, tried = yaml.safe_load(text), ("--dry-run=server", "-f", "-")
    if text.startswith(OTHER_TOOLS):
        assert isinstance(example, dict)
    elif text.startswith("# A settings file"):
        Settings.model_validate(example)
    elif text.startswith("# Helm values"):
        options = (
            "--kube-version=1.34.0",
            "--set=prometheus.url=http://p",
            "--set=crds.install=false",
        )
        made = run("helm", "template", "example", str(chart()), *options, "-f", "-", stdin=text)
        # The example's own namespaces do not exist.
        here = re.sub(r"(?m)^  namespace: .*$", f"  namespace: {shared_ns.name}", made.stdout)
        shared_ns.kubectl("create", "--validate=strict", *tried, stdin=here)
    elif "status" in example:
        shared_ns.apply(resource({"mode": "Observe"}))
        patch = ("--subresource=status", "--type=merge", f"--patch={json.dumps(example)}")
        stored = shared_ns.kubectl("patch", "aid", "example", *patch, tried[0], "-o", "json").stdout
        assert json.loads(stored)["status"].items() >= example["status"].items()
    else:
        whole = example if "kind" in example else resource(example.pop("spec"))
        assert "kind" in example or not example
        run("kubectl", "create", "--validate=strict", *tried, stdin=json.dumps(whole))


@pytest.mark.alone
def test_the_tutorial_runs_as_it_is_written():
    starting, *steps = blocks(ROOT / "docs/tutorial.md", "sh")
    assert starting.endswith("shorttail sandbox run --no-install\n")
    script = f"cd {ROOT}; trap 'kill $(jobs -p) 2>/dev/null || true' EXIT\n{''.join(steps)}"
    with operator_uninstalled():
        try:
            printed = run("bash", "-ec", script, seconds=600).stdout
        finally:
            run("helm", OPERATOR[0], "uninstall", "shorttail", "--ignore-not-found")
    print(printed)
    shown = " ".join(printed.split())
    for said in (
        "Would scale east from 1 to 2",
        "Scaled west from 1 to 2",
        "The SLA was breached: a pool was",
        "There was 1 incident",
        "has its original weights",
    ):
        assert said in shown
