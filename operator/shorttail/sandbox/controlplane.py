"""etcd, the API server, the controller manager and the scheduler."""

import secrets

import yaml

from shorttail.sandbox.programs import Programs
from shorttail.sandbox.site import API_PORT, Site


async def start(programs: Programs, site: Site) -> None:
    server, store = f"https://{site.host}:{API_PORT}", f"http://{site.loopback}:2379"
    token, tokens = secrets.token_hex(16), site.state / "tokens.csv"
    tokens.write_text(f"{token},admin,admin,system:masters\n")
    _write_kubeconfig(site, server, token)
    signing_key = site.state / "service-accounts.key"
    await programs.run(site, "openssl", "genrsa", "-traditional", "-out", str(signing_key), "2048")

    etcd = (
        f"--data-dir={site.state / 'etcd'}",
        f"--advertise-client-urls={store}",
        f"--listen-client-urls={store}",
        f"--listen-peer-urls=http://{site.loopback}:2380",
    )
    await programs.launch(site, "etcd", etcd, f"{store}/health")
    api_server = (
        f"--etcd-servers={store}",
        f"--advertise-address={site.host}",
        f"--bind-address={site.host}",
        f"--secure-port={API_PORT}",
        f"--cert-dir={site.certificate.parent}",
        f"--token-auth-file={tokens}",
        "--authorization-mode=RBAC",
        "--service-account-issuer=https://kubernetes.default.svc",
        f"--service-account-key-file={signing_key}",
        f"--service-account-signing-key-file={signing_key}",
        f"--service-cluster-ip-range={site.service_range}",
        "--kubelet-preferred-address-types=InternalIP",
        # The nodes send no heartbeats, so nothing may taint them for it.
        "--disable-admission-plugins=TaintNodesByCondition",
    )
    await programs.launch(site, "kube-apiserver", api_server, f"{server}/readyz")
    alone = (f"--kubeconfig={site.kubeconfig}", "--leader-elect=false", "--secure-port=0")
    controllers = (
        "--controllers=*,-node-lifecycle-controller",
        f"--root-ca-file={site.certificate}",
        # In step with the sandbox's scrapes, which are quicker than a real cluster's too.
        "--horizontal-pod-autoscaler-sync-period=2s",
        "--kube-api-qps=200",
        "--kube-api-burst=400",
    )
    await programs.launch(site, "kube-controller-manager", (*alone, *controllers))
    await programs.launch(site, "kube-scheduler", alone)


def _write_kubeconfig(site: Site, server: str, token: str) -> None:
    cluster = {"server": server, "certificate-authority": str(site.certificate)}
    kubeconfig = {
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": site.name,
        "clusters": [{"name": site.name, "cluster": cluster}],
        "users": [{"name": "admin", "user": {"token": token}}],
        "contexts": [{"name": site.name, "context": {"cluster": site.name, "user": "admin"}}],
    }
    site.kubeconfig.touch(0o600)
    site.kubeconfig.write_text(yaml.safe_dump(kubeconfig))
