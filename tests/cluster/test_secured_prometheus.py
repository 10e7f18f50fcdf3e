import os

import httpx
import pytest
import yaml

from shorttail.sandbox.network import HOST
from shorttail.sandbox.supervisor import chart
from tests.support import secured
from tests.support.cluster import OPERATOR, resource, run


@pytest.mark.alone
def test_the_helm_values_reach_prometheus_behind_mutual_tls_a_token_and_a_prefix(ns, tmp_path):
    def forward(request):
        wanted = (request.headers["Authorization"], request.headers["X-Scope-OrgID"])
        if wanted != ("Bearer sesame", "7") or "dedup=true" not in request.path:
            return 401, ""
        answer = httpx.get(os.environ["PROMETHEUS_URL"] + request.path.removeprefix("/mimir"))
        return answer.status_code, answer.text

    tls = secured.certificates(tmp_path, HOST)
    files = (f"--from-file={tmp_path / name}" for name in ("ca.crt", "tls.crt", "tls.key"))
    run(
        "kubectl",
        OPERATOR[0],
        "create",
        "secret",
        "generic",
        ns.name,
        *files,
        "--from-literal=token=sesame",
    )
    helm = ("helm", OPERATOR[0])
    with secured.server(forward, HOST, tls) as url:
        prometheus = {
            "url": f"{url}/mimir/",
            "headers": {"X-Scope-OrgID": 7},
            "params": {"dedup": True},
            "matchers": {"job": "pods"},
            "bearerToken": {"secretName": ns.name},
            "tls": {"caSecretName": ns.name, "clientSecretName": ns.name},
        }
        values = {"prometheus": prometheus, "podMonitors": {"labels": {"release": "stack"}}}
        values["image"] = {"tag": "next"}
        ns.apply(resource("chat", prewarm={"requests": [{"prompt": "Hi"}]}))
        ns.until_ready("chat")
        template = ns.get("deployment", "chat")["spec"]["template"]
        try:
            run(
                *helm,
                "upgrade",
                "shorttail",
                str(chart()),
                "--reuse-values",
                "--wait",
                "-f",
                "-",
                stdin=yaml.safe_dump(values),
            )
            ns.patch("chat", {"sla": {"window": "11s"}})
            status = ns.until_condition("chat", "MetricsAvailable", "True Scraped")
            assert status.metrics.matchers == {"job": "pods"}
            assert ns.get("podmonitor", "chat")["metadata"]["labels"]["release"] == "stack"
            assert ns.get("deployment", "chat")["spec"]["template"] == template
        finally:
            run(*helm, "rollback", "shorttail", "--wait")
