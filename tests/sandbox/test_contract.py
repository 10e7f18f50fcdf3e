"""The sandbox and the package as a whole, from outside. Each test boots a cluster of its own."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.cluster import ROOT, eventually, run

pytestmark = pytest.mark.usefixtures("sandbox_can_run")

SANDBOX = (sys.executable, "-m", "shorttail", "sandbox", "run", "--no-install", "--")


def descendants(pid):
    tasks = Path(f"/proc/{pid}/task").glob("*/children")
    children = [int(child) for task in tasks for child in task.read_text().split()]
    return [*children, *(grandchild for child in children for grandchild in descendants(child))]


def test_ctrl_c_leaves_no_process_and_no_file_behind(tmp_path):
    command = (*SANDBOX, "sh", "-c", "setsid sleep 600 & echo up; sleep 600")
    environment = os.environ | {"TMPDIR": str(tmp_path), "KUBECONFIG": "/no/such/file"}
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, env=environment, start_new_session=True
    ) as sandbox:
        try:
            assert sandbox.stdout.readline() == b"up\n"
            started = descendants(sandbox.pid)
        finally:
            os.killpg(sandbox.pid, signal.SIGINT)
    assert len(started) > 8
    assert sandbox.returncode == 130
    eventually(lambda: not any(Path(f"/proc/{pid}").exists() for pid in started), seconds=10)
    assert not list(tmp_path.iterdir())


def test_an_installed_wheel_reconciles_and_notices_gateway_api_arriving(tmp_path):
    """The dependencies are this environment's, to save installing them again."""
    site = tmp_path / "site"
    run(sys.executable, "-m", "pip", "install", "--no-deps", f"--target={site}", str(ROOT))
    assert (site / "shorttail/sandbox/chart/Chart.yaml").exists()
    script = f"""
        set -ex
        cd {tmp_path}
        export PYTHONPATH={site}
        python -c 'import shorttail; assert "{site}" in shorttail.__file__'
        shorttail run 2>&1 | grep 'shorttail crds | kubectl apply'
        kubectl get crd httproutes.gateway.networking.k8s.io -o json > httproutes.json
        kubectl delete -f httproutes.json
        shorttail crds | kubectl apply -f -
        kubectl wait --for=condition=Established crd --all
        shorttail run &
        kubectl apply -f {ROOT}/examples/minimal.yaml -f {ROOT}/examples/existing.yaml
        kubectl wait --timeout=90s aid/helpdesk --for=condition=Ready
        kubectl wait --timeout=90s aid/chat --for=jsonpath=.status.reason=GatewayAPIMissing
        kubectl create -f httproutes.json
        kubectl wait --timeout=90s aid/chat --for=condition=Ready
        exit 7
    """
    result = run(*SANDBOX, "sh", "-c", script, check=False)
    assert result.returncode == 7, result.stderr
