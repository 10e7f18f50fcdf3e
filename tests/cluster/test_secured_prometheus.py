import pytest

from shorttail.sandbox.network import HOST
from tests.support import secured
from tests.support.cluster import OPERATOR, forwarded, resource, run, upgrade_operator


@pytest.mark.xdist_group("peer")
def test_the_helm_values_reach_prometheus_behind_mutual_tls_a_token_and_a_prefix(
    spare_ns, tmp_path
):
    ns = spare_ns

    def forward(request):
        wanted = (request.headers["Authorization"], request.headers["X-Scope-OrgID"])
        if wanted != ("Bearer sesame", "7") or "dedup=true" not in request.path:
            return 401, ""
        return forwarded(request.path.removeprefix("/mimir"))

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
            upgrade_operator(values)
            ns.patch("chat", {"sla": {"window": "11s"}})
            status = ns.until_condition("chat", "MetricsAvailable", "True Scraped")
            assert status.metrics.matchers == {"cluster": "peer", "job": "peer-pods"}
            assert ns.get("podmonitor", "chat")["metadata"]["labels"]["release"] == "stack"
        finally:
            run("helm", OPERATOR[0], "rollback", "shorttail", "--wait")
