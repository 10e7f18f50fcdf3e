import shutil
from pathlib import Path

import pytest
import yaml

from shorttail.api.settings import Settings
from shorttail.sandbox import addons
from shorttail.sandbox.supervisor import chart
from tests.conftest import unavailable
from tests.support.cluster import eventually, namespace, operator_uninstalled, resource, run

URL = f"--set=prometheus.url={addons.PROMETHEUS_URL}"


def may(who, verb, resource, where):
    return not run(
        "kubectl", "auth", "can-i", verb, resource, f"--as={who}", "-n", where, check=False
    ).returncode


@pytest.mark.xdist_group("peer")
def test_helm_4_installs_everything_for_one_namespace_under_the_restricted_policy(spare_ns):
    ns, extras = spare_ns, ("serviceMonitor", "alerts", "dashboard", "networkPolicy")
    values = {name: {"enabled": True} for name in extras} | {"namespaces": [ns.name]}
    values |= {"crds": {"install": False}, "alerts": {"enabled": True, "labels": {"release": 1}}}
    values["prometheus"] = {"scrapeInterval": addons.SCRAPE_INTERVAL}
    with operator_uninstalled(), namespace() as home, namespace() as other:
        run(
            "kubectl",
            "label",
            "namespace",
            home.name,
            "pod-security.kubernetes.io/enforce=restricted",
        )
        helm = ("helm4", f"--namespace={home.name}")
        run(
            *helm,
            "install",
            "team",
            str(chart()),
            URL,
            "--wait",
            "-f",
            "-",
            stdin=yaml.safe_dump(values),
        )
        try:
            other.apply(resource("chat"))
            ns.apply(resource("chat", regions=[{"name": "west"}], routing=ns.routing))
            ns.until_ready("chat")
            assert not other.status("chat").conditions
            assert len(home.get("servicemonitors,prometheusrules,networkpolicies,pdb")) == 4
            found_by_grafana = home.kubectl("get", "cm", "-l", "grafana_dashboard=1", "-o", "name")
            assert found_by_grafana.stdout.split() == ["configmap/team-shorttail-dashboard"]
            assert "FAIL" not in run("shorttail", "doctor", check=False).stdout

            members = [{"namespace": ns.name, "name": "chat"}]
            home.apply(
                resource("gpus") | {"kind": "GPUBudget", "spec": {"gpus": 3, "members": members}}
            )
            eventually(lambda: home.read("gpubudgets", "gpus").get("status", {}).get("inUse") == 1)

            operator = f"system:serviceaccount:{home.name}:team-shorttail"
            assert may(operator, "list", "pods", ns.name)
            assert not may(operator, "list", "pods", other.name)
            assert not may(operator, "get", "secrets", ns.name)
            assert not may(operator, "delete", "persistentvolumeclaims", ns.name)
            for role in ("view", "edit"):
                ns.kubectl("create", "rolebinding", role, f"--clusterrole={role}", f"--user={role}")
            assert may("view", "list", "aideployments", ns.name)
            assert [may(role, "create", "aideployments", ns.name) for role in ("view", "edit")] == [
                False,
                True,
            ]
        finally:
            run(*helm, "uninstall", "team")


@pytest.mark.parametrize("helm", ["helm", "helm4"])
@pytest.mark.parametrize(
    ("value", "field"),
    [("prometheus.scrapeInterval=15", "scrapeInterval"), ("alert.enabled=true", "alert")],
)
def test_a_wrong_value_is_refused(helm, value, field):
    result = run(
        helm, "template", str(chart()), "--kube-version=1.34.0", URL, f"--set={value}", check=False
    )
    assert "schema" in result.stderr
    assert field in result.stderr


def test_the_alerts_fire_when_they_should():
    if not shutil.which("promtool"):
        unavailable("promtool is not installed")
    run("promtool", "test", "rules", str(Path(__file__).with_name("alerts.yaml")))


def rendered(helm="helm", **values):
    command = (helm, "template", "shorttail", str(chart()), "--kube-version=1.34.0", URL, "-f", "-")
    text = run(*command, stdin=yaml.safe_dump(values)).stdout
    made = [each for each in yaml.safe_load_all(text) if each]
    return text, {(each["kind"], each["metadata"]["name"]): each for each in made}


@pytest.mark.parametrize("helm", ["helm", "helm4"])
def test_values_reach_the_pod_and_its_settings(helm):
    text, made = rendered(
        helm,
        imagePullSecrets=[{"name": "registry"}],
        podAnnotations={"prometheus.io/scrape": False, "team": "a: b"},
        logFormat="Text",
        clusterDomain="prod.example",
        prometheus={"basicAuth": {"secretName": "login"}},
        networkPolicy={"enabled": True, "egress": [{"ports": [{"port": 53}]}]},
        rbac={"aggregateToDefaultRoles": False},
    )
    pod = made["Deployment", "shorttail"]["spec"]["template"]
    assert pod["spec"]["imagePullSecrets"] == [{"name": "registry"}]
    assert {"name": "basic", "secret": {"secretName": "login"}} in pod["spec"]["volumes"]
    given = {"prometheus.io/scrape": "false", "team": "a: b"}
    assert given.items() <= pod["metadata"]["annotations"].items()
    assert text.count("prometheus.io/scrape") == 1
    assert made["NetworkPolicy", "shorttail"]["spec"]["policyTypes"] == ["Ingress", "Egress"]
    assert "aggregate-to" not in text

    settings = settings_in(made)
    assert (settings.log_format, settings.cluster_domain) == ("Text", "prod.example")
    assert settings.prometheus.basic_auth.password_file.parent == Path("/etc/shorttail/basic")


@pytest.mark.parametrize("helm", ["helm", "helm4"])
def test_a_long_number_keeps_its_digits(helm):
    build = {"build": 20240101}
    alerts = {"enabled": True, "labels": build}
    text, _ = rendered(helm, image={"tag": 4821907}, podAnnotations=build, alerts=alerts)
    assert (text.count('shorttail:4821907"'), text.count('"build": "20240101"')) == (2, 2)


def test_a_release_alerts_when_its_own_series_are_gone():
    _, made = rendered(alerts={"enabled": True})
    rule = made["PrometheusRule", "shorttail"]
    own = f'absent(shorttail_leader{{namespace="{rule["metadata"]["namespace"]}"}})'
    assert own in rule["spec"]["groups"][0]["rules"][-1]["expr"]


def test_the_operators_own_token_can_be_sent_to_prometheus():
    _, made = rendered(prometheus={"bearerToken": {"useServiceAccount": True}})
    assert settings_in(made).prometheus.bearer_token_file.parts[-2:] == ("serviceaccount", "token")


def test_a_scale_target_adds_the_right_to_its_scale_and_nothing_else():
    def rules(**rbac):
        roles = (
            each for (kind, _), each in rendered(rbac=rbac)[1].items() if kind.endswith("Role")
        )
        return [rule for role in roles for rule in role["rules"]]

    usual = rules()
    granted = rules(scaleTargets=[{"apiGroup": "argoproj.io", "resource": "rollouts"}])
    assert [rule for rule in granted if rule not in usual] == [
        {"apiGroups": ["argoproj.io"], "resources": ["rollouts/scale"], "verbs": ["get", "patch"]}
    ]


def settings_in(made):
    text = made["ConfigMap", "shorttail"]["data"]["settings.yaml"]
    return Settings.model_validate(yaml.safe_load(text))
