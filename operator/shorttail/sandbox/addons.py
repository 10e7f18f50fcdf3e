"""What a platform team would have installed already: Prometheus, DNS, storage and a gateway."""

import signal
from collections.abc import Sequence
from pathlib import Path

import yaml

from shorttail.kube import kinds
from shorttail.kube.kinds import Body
from shorttail.sandbox import SandboxError
from shorttail.sandbox.network import HOST
from shorttail.sandbox.programs import Programs
from shorttail.sandbox.site import Site

PROMETHEUS_URL = f"http://{HOST}:9090"
SCRAPE_INTERVAL = "1s"

_GATEWAY_GROUP = kinds.GATEWAY.group
# Traefik waits for all of these before it serves any route.
_GATEWAY_KINDS = {
    "GatewayClass": "gatewayclasses",
    "Gateway": "gateways",
    "HTTPRoute": "httproutes",
    "GRPCRoute": "grpcroutes",
    "TLSRoute": "tlsroutes",
    "BackendTLSPolicy": "backendtlspolicies",
    "ReferenceGrant": "referencegrants",
}


async def start_prometheus(programs: Programs, sites: Sequence[Site]) -> None:
    """One Prometheus for every cluster. Called again, it takes in those that are new."""
    meta = "__meta_kubernetes_pod"
    annotation = f"{meta}_annotation_prometheus_io"
    relabelling = [
        {"source_labels": [f"{annotation}_scrape"], "regex": "true", "action": "keep"},
        {"source_labels": [f"{meta}_phase"], "regex": "Running", "action": "keep"},
        {
            "source_labels": [f"{meta}_ip", f"{annotation}_port"],
            "separator": ":",
            "target_label": "__address__",
        },
        {
            "source_labels": [f"{annotation}_path"],
            "regex": "(.+)",
            "target_label": "__metrics_path__",
        },
        {"source_labels": ["__meta_kubernetes_namespace"], "target_label": "namespace"},
        {"source_labels": [f"{meta}_name"], "target_label": "pod"},
        # Prometheus Operator sets this one, which renames a program's own label of that name.
        {"target_label": "endpoint", "replacement": "http"},
    ]
    jobs = [
        {
            "job_name": site.label("pods"),
            "kubernetes_sd_configs": [{"role": "pod", "kubeconfig_file": str(site.kubeconfig)}],
            "relabel_configs": [
                *relabelling,
                {"target_label": "cluster", "replacement": site.name},
            ],
        }
        for site in sites
    ]
    home = sites[0]
    config = home.state / "prometheus.yaml"
    config.write_text(
        yaml.safe_dump({"global": {"scrape_interval": SCRAPE_INTERVAL}, "scrape_configs": jobs})
    )
    arguments = (
        f"--config.file={config}",
        "--storage.tsdb.retention.time=40d",
        f"--storage.tsdb.path={home.state / 'prometheus'}",
        f"--web.listen-address={HOST}:9090",
        "--web.enable-remote-write-receiver",
    )
    programs.signal("prometheus", signal.SIGHUP)
    await programs.launch(home, "prometheus", arguments, f"{PROMETHEUS_URL}/-/ready")


async def start_gateway(programs: Programs, site: Site, upstream_crds: Path | None) -> None:
    definitions = _read_crds(upstream_crds) if upstream_crds else _open_crds()
    await apply(programs, site, definitions)
    await programs.run(site, "kubectl", "wait", "--for=condition=Established", "crd", "--all")
    version = {"apiVersion": kinds.GATEWAY.api_version}
    listener = {"name": "web", "protocol": "HTTP", "port": 80}
    listener["allowedRoutes"] = {"namespaces": {"from": "All"}}
    gateway_class = {
        "kind": "GatewayClass",
        "metadata": {"name": "traefik"},
        "spec": {"controllerName": "traefik.io/gateway-controller"},
    }
    gateway = {
        "kind": "Gateway",
        "metadata": {"name": "sandbox", "namespace": "default"},
        "spec": {"gatewayClassName": "traefik", "listeners": [listener]},
    }
    await apply(programs, site, [version | gateway_class, version | gateway])
    arguments = (
        "--providers.kubernetesgateway",
        "--providers.providersThrottleDuration=100ms",
        f"--entryPoints.web.address={site.host}:80",
        f"--entryPoints.traefik.address={site.loopback}:10280",
        "--ping",
        "--global.checkNewVersion=false",
        "--global.sendAnonymousUsage=false",
    )
    await programs.launch(site, "traefik", arguments, f"http://{site.loopback}:10280/ping")


async def start_dns(programs: Programs, site: Site) -> None:
    config = site.state / "Corefile"
    config.write_text(
        f"""cluster.local {{
            bind {site.host}
            kubernetes {{
                kubeconfig {site.kubeconfig} {site.name}
            }}
        }}"""
    )
    await programs.launch(site, "coredns", (f"-conf={config}",))


async def apply(programs: Programs, site: Site, objects: list[Body]) -> None:
    manifest = yaml.dump_all(objects, Dumper=yaml.CSafeDumper)
    await programs.run(site, "kubectl", "apply", "--server-side", "-f", "-", stdin=manifest)


def _read_crds(folder: Path) -> list[Body]:
    documents = (
        document
        for path in sorted(folder.rglob("*.yaml"))
        for document in yaml.load_all(path.read_bytes(), yaml.CSafeLoader)
    )
    definitions = [d for d in documents if d and d.get("kind") == kinds.CRD.name]
    if absent := _GATEWAY_KINDS.keys() - {d["spec"]["names"]["kind"] for d in definitions}:
        raise SandboxError(f"{folder} has no CRD for {', '.join(sorted(absent))}")
    return definitions


def _open_crds() -> list[Body]:
    """Definitions that accept any content, so that no schema has to be downloaded."""
    return [
        *(open_crd(_GATEWAY_GROUP, kind, plural) for kind, plural in _GATEWAY_KINDS.items()),
        *(
            open_crd(kinds.POD_MONITOR.group, kind, f"{kind.lower()}s")
            for kind in ("PodMonitor", "ServiceMonitor", "PrometheusRule")
        ),
    ]


def open_crd(group: str, kind: str, plural: str) -> Body:
    anything = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    return {
        "apiVersion": kinds.CRD.api_version,
        "kind": kinds.CRD.name,
        "metadata": {
            "name": f"{plural}.{group}",
            "annotations": {"api-approved.kubernetes.io": "unapproved, a stand-in"},
        },
        "spec": {
            "group": group,
            "scope": "Cluster" if kind == "GatewayClass" else "Namespaced",
            "names": {"kind": kind, "plural": plural},
            "versions": [
                {
                    "name": version,
                    "served": True,
                    "storage": version == "v1",
                    "subresources": {"status": {}},
                    "schema": {"openAPIV3Schema": dict(anything)},
                }
                for version in ("v1", "v1beta1")
            ],
        },
    }
