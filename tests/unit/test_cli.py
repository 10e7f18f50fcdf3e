import logging

import pytest
import yaml
from typer.testing import CliRunner

from shorttail.cli import app
from shorttail.runtime import main
from tests.support import secured
from tests.support.cluster import ROOT


def kubeconfig(server, **cluster):
    config = {
        "current-context": "a",
        "contexts": [{"name": "a", "context": {"cluster": "a"}}],
        "clusters": [{"name": "a", "cluster": {"server": server} | cluster}],
    }
    return yaml.safe_dump(config)


def invoke(command, tmp_path, text):
    (tmp_path / "config").write_text(text)
    result = CliRunner().invoke(app, [command, f"--kubeconfig={tmp_path / 'config'}"])
    assert result.exit_code == 1
    return result.stderr


@pytest.mark.parametrize(
    "text",
    [
        "",
        "words",
        "a: [",
        kubeconfig("https://127.0.0.1:1", **{"certificate-authority-data": "AAAA"}),
    ],
)
def test_a_broken_kubeconfig_is_named(tmp_path, text):
    assert "config is missing, or names no usable cluster" in invoke("status", tmp_path, text)


def test_a_server_that_is_not_kubernetes_is_named(tmp_path):
    with secured.server(lambda _: (200, "<html>Sign in</html>")) as url:
        assert "not as Kubernetes does" in invoke("status", tmp_path, kubeconfig(url))


def test_doctor_does_not_pass_when_it_may_check_nothing(tmp_path):
    def forbid(request):
        return (200, "{}") if request.path == "/version" else (403, '{"message": "forbidden"}')

    with secured.server(forbid) as url:
        assert "nothing could be checked" in invoke("doctor", tmp_path, kubeconfig(url))


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [([], "say where Prometheus is"), (["--prometheus-url=localhost:9090"], "prometheus.url")],
)
def test_the_operator_does_not_start_without_an_address_for_prometheus(arguments, complaint):
    result = CliRunner().invoke(app, ["run", *arguments], env={"PROMETHEUS_URL": None})
    assert (result.exit_code, complaint in result.stderr) == (1, True)


def test_crds_prints_what_the_repository_holds():
    files = [yaml.safe_load(path.read_text()) for path in sorted((ROOT / "crds").iterdir())]
    printed = yaml.safe_load_all(CliRunner().invoke(app, ["crds"]).stdout)
    assert sorted(printed, key=lambda crd: crd["metadata"]["name"]) == files


@pytest.mark.parametrize(
    ("text", "complaint"),
    [("a: 2025-02-30", "is not YAML"), ("a: " + "{a: " * 600, "is nested too deeply")],
    ids=["no such date", "deep"],
)
def test_settings_that_cannot_be_read_are_named(tmp_path, text, complaint):
    (path := tmp_path / "settings.yaml").write_text(text)
    assert complaint in CliRunner().invoke(app, ["run", f"--config={path}"]).stderr


def test_text_in_the_operators_log_stays_text(monkeypatch):
    async def logs(*_):
        logging.warning("refused: %s", "\x1b[2J\nINFO forged")

    monkeypatch.setattr(main, "run", logs)
    monkeypatch.setattr(logging, "captureWarnings", lambda _: None)
    monkeypatch.setattr(logging, "root", logging.RootLogger(logging.INFO))
    result = CliRunner().invoke(app, ["run", "--prometheus-url=http://127.0.0.1:1"])
    assert result.stderr.endswith("WARNING refused: \\x1b[2J\n  INFO forged\n")
