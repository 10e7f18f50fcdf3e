"""etcd, the API server, the controller manager and the scheduler."""

import secrets
from dataclasses import dataclass
from pathlib import Path

import yaml

from shorttail.sandbox.network import HOST
from shorttail.sandbox.programs import Program, Programs

API_PORT = 6443
_SERVER = f"https://{HOST}:{API_PORT}"
_ETCD = "http://127.0.0.1:2379"


@dataclass(frozen=True)
class Files:
    state: Path

    @property
    def kubeconfig(self) -> Path:
        return self.state / "kubeconfig"

    @property
    def certificate(self) -> Path:
        return self.state / "certificates" / "apiserver.crt"

    @property
    def certificate_key(self) -> Path:
        return self.certificate.with_suffix(".key")


async def start(programs: Programs, files: Files) -> None:
    token, tokens = secrets.token_hex(16), files.state / "tokens.csv"
    tokens.write_text(f"{token},admin,admin,system:masters\n")
    _write_kubeconfig(files, token)
    signing_key = files.state / "service-accounts.key"
    await programs.run("openssl", "genrsa", "-traditional", "-out", str(signing_key), "2048")

    etcd = (f"--data-dir={files.state / 'etcd'}", f"--advertise-client-urls={_ETCD}")
    await programs.start(
        Program("etcd", (*etcd, f"--listen-client-urls={_ETCD}"), f"{_ETCD}/health")
    )
    api_server = (
        f"--etcd-servers={_ETCD}",
        f"--advertise-address={HOST}",
        f"--secure-port={API_PORT}",
        f"--cert-dir={files.certificate.parent}",
        f"--token-auth-file={tokens}",
        "--authorization-mode=RBAC",
        "--service-account-issuer=https://kubernetes.default.svc",
        f"--service-account-key-file={signing_key}",
        f"--service-account-signing-key-file={signing_key}",
        "--service-cluster-ip-range=10.96.0.0/16",
        "--kubelet-preferred-address-types=InternalIP",
        # The nodes send no heartbeats, so nothing may taint them for it.
        "--disable-admission-plugins=TaintNodesByCondition",
    )
    await programs.start(Program("kube-apiserver", api_server, f"{_SERVER}/readyz"))
    alone = (f"--kubeconfig={files.kubeconfig}", "--leader-elect=false", "--secure-port=0")
    controllers = (
        "--controllers=*,-node-lifecycle-controller",
        f"--root-ca-file={files.certificate}",
        "--kube-api-qps=200",
        "--kube-api-burst=400",
    )
    await programs.start(Program("kube-controller-manager", (*alone, *controllers)))
    await programs.start(Program("kube-scheduler", alone))


def _write_kubeconfig(files: Files, token: str) -> None:
    cluster = {"server": _SERVER, "certificate-authority": str(files.certificate)}
    kubeconfig = {
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": "sandbox",
        "clusters": [{"name": "sandbox", "cluster": cluster}],
        "users": [{"name": "admin", "user": {"token": token}}],
        "contexts": [{"name": "sandbox", "context": {"cluster": "sandbox", "user": "admin"}}],
    }
    files.kubeconfig.touch(0o600)
    files.kubeconfig.write_text(yaml.safe_dump(kubeconfig))
