"""Inside a sandbox with real root: the chart's pods under a real kubelet and containerd."""

import json
import os
import subprocess
from contextlib import contextmanager
from pathlib import Path

import yaml

from shorttail.sandbox import addons, linux, tools
from shorttail.sandbox.isolation import STATE_VARIABLE
from shorttail.sandbox.network import HOST
from shorttail.sandbox.supervisor import chart
from tests.image.build import ARCHIVES, IMAGE, NODE, PAUSE
from tests.support.cluster import OPERATOR, Namespace, eventually, namespace, resource, run

STATE = Path(os.environ[STATE_VARIABLE]) / "real"
SOCKET = STATE / "containerd.sock"
# The kubelet would set these for the whole machine.
SYSCTLS = (
    *("vm/overcommit_memory", "vm/panic_on_oom", "kernel/panic", "kernel/panic_on_oops"),
    *("kernel/keys/root_maxkeys", "kernel/keys/root_maxbytes"),
)
CONTAINERD = f"""version = 2
root = "{STATE}/root"
state = "{STATE}/state"
[grpc]
address = "{SOCKET}"
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "{PAUSE}"
restrict_oom_score_adj = true
containerd.snapshotter = "native"
cni = {{ bin_dir = "/usr/lib/cni", conf_dir = "{STATE}/cni" }}
"""
NETWORK = {
    "cniVersion": "0.4.0",
    "name": "pods",
    "type": "bridge",
    "bridge": "pods",
    "ipam": {
        "type": "host-local",
        "dataDir": f"{STATE}/addresses",
        "ranges": [[{"subnet": "10.250.0.0/16", "rangeStart": "10.250.200.1", "gateway": HOST}]],
        "routes": [{"dst": "0.0.0.0/0", "gw": HOST}],
    },
}
KUBELET = {
    "apiVersion": "kubelet.config.k8s.io/v1beta1",
    "kind": "KubeletConfiguration",
    "containerRuntimeEndpoint": f"unix://{SOCKET}",
    "port": 10251,
    "authentication": {"anonymous": {"enabled": True}, "webhook": {"enabled": False}},
    "authorization": {"mode": "AlwaysAllow"},
    "cgroupsPerQOS": False,
    "enforceNodeAllocatable": [],
    "failSwapOn": False,
    "oomScoreAdj": 0,
    "makeIPTablesUtilChains": False,
    "evictionHard": {"nodefs.available": "0%", "imagefs.available": "0%"},
    "imageGCHighThresholdPercent": 100,
    "podLogsDir": f"{STATE}/logs",
}


def start(name, *command):
    with (STATE / f"{name}.log").open("w") as log:
        subprocess.Popen(command, stdout=log, stderr=log)


def start_node():
    (STATE / "cni").mkdir(parents=True)
    for name in SYSCTLS:
        real, mask = Path("/proc/sys") / name, STATE / name.replace("/", "-")
        mask.write_text(real.read_text())
        linux.bind(mask, real)
    for directory in ("/run", "/var/lib", "/var/log"):
        linux.mount("tmpfs", Path(directory))
    (STATE / "containerd.toml").write_text(CONTAINERD)
    (STATE / "cni/pods.conf").write_text(json.dumps(NETWORK))
    (STATE / "kubelet.yaml").write_text(yaml.safe_dump(KUBELET))
    start("containerd", "containerd", f"--config={STATE}/containerd.toml")
    eventually(SOCKET.exists)
    for archive in ARCHIVES.glob("*.tar"):
        run(
            "ctr",
            f"--address={SOCKET}",
            "-n=k8s.io",
            "images",
            "import",
            "--no-unpack",
            str(archive),
        )
    start(
        "kubelet",
        tools.ensure(NODE) / "kubelet",
        *(f"--config={STATE}/kubelet.yaml", f"--kubeconfig={os.environ['KUBECONFIG']}"),
        *(
            "--hostname-override=real",
            f"--node-ip={HOST}",
            "--register-with-taints=real=yes:NoSchedule",
        ),
    )
    eventually(lambda: "real" in run("kubectl", "get", "nodes").stdout)


@contextmanager
def explained():
    try:
        yield
    except AssertionError:
        print(run("kubectl", "describe", "pods", OPERATOR[0]).stdout[-3000:])
        print(*(log.read_text()[-3000:] for log in STATE.glob("*.log")), sep="\n")
        print(*(log.read_text()[-3000:] for log in STATE.glob("logs/*/*/*.log")), sep="\n")
        raise


def main():
    start_node()
    repository, tag = IMAGE.split(":")
    values = {
        "image": {"repository": repository, "tag": tag, "pullPolicy": "Never"},
        "prometheus": {"url": addons.PROMETHEUS_URL, "scrapeInterval": addons.SCRAPE_INTERVAL},
        "nodeSelector": {"kubernetes.io/hostname": "real"},
        "tolerations": [{"key": "real", "operator": "Exists"}],
    }
    system = Namespace("shorttail-system")
    run("kubectl", "create", "namespace", system.name)
    run(
        "kubectl",
        "label",
        "namespace",
        system.name,
        "pod-security.kubernetes.io/enforce=restricted",
    )
    install = ("helm", "install", "shorttail", str(chart()), OPERATOR[0], "--wait", "--timeout=2m")
    run(*install, "-f", "-", stdin=yaml.safe_dump(values))

    pod = system.pods()[0]["metadata"]["name"]
    inside = (
        "id -u; grep ' / ' /proc/mounts | cut -d' ' -f4 | cut -d, -f1; grep CapEff /proc/1/status"
    )
    seen = system.kubectl("exec", pod, "--", "sh", "-c", inside).stdout.split()
    assert seen == ["65532", "ro", "CapEff:", "0" * 16], seen
    system.kubectl("exec", pod, "--", "python3", "-c", "import shorttail.warmup, shorttail.lag")
    with namespace() as ns:
        ns.apply(resource("chat", prewarm={"timeZone": "Europe/Dublin"}, routing=ns.routing))
        ns.until_ready("chat")
        ns.until_condition("chat", "MetricsAvailable", "True Scraped")
        print(
            ns.kubectl("get", "aid").stdout,
            system.kubectl("get", "pods", "-o", "wide").stdout,
            sep="",
        )
    run("helm", "uninstall", "shorttail", OPERATOR[0])
    eventually(lambda: not system.get("pods"))
    print("The image ran as user 65532, read-only and with no capabilities, and reconciled.")


if __name__ == "__main__":
    with explained():
        main()
