import os

import httpx
import pytest
import yaml

from shorttail.sandbox.network import HOST
from shorttail.sandbox.supervisor import chart
from tests.support import secured
from tests.support.cluster import OPERATOR, eventually, resource, run


@pytest.mark.xdist_group("peer")
def test_the_helm_values_reach_prometheus_behind_mutual_tls_a_token_and_a_prefix(
    spare_ns, tmp_path
):
    ns = spare_ns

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
            "matchers": {"job": "peer-pods"},
            "bearerToken": {"secretName": ns.name},
            "tls": {"caSecretName": ns.name, "clientSecretName": ns.name},
        }
        values = {"prometheus": prometheus, "podMonitors": {"labels": {"release": "stack"}}}
        ns.apply(resource("chat"))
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
            eventually(
                lambda: len(run("kubectl", "get", "pods", OPERATOR[0]).stdout.splitlines()) == 3
            )
            ns.patch("chat", {"sla": {"window": "11s"}})
            status = ns.until_condition("chat", "MetricsAvailable", "True Scraped")
            assert status.metrics.matchers == {"cluster": "peer", "job": "peer-pods"}
            assert ns.get("podmonitor", "chat")["metadata"]["labels"]["release"] == "stack"
        finally:
            run(*helm, "rollback", "shorttail", "--wait")
