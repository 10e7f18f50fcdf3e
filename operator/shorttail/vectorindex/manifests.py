"""An index's read replicas and read addresses.

A replica is a StatefulSet, whose volume claim outlives it. The operator has no right to touch one.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from importlib import resources

from shorttail.act import pods, renderings, writes
from shorttail.act.manifests import Owner
from shorttail.act.renderings import Rules
from shorttail.act.writes import Apply, Write
from shorttail.api import names
from shorttail.api.settings import Settings
from shorttail.api.vectorindex import ReadReplicas, Store, VectorIndexSpec
from shorttail.kube import kinds
from shorttail.kube.kinds import Body
from shorttail.observe import stores
from shorttail.observe.cache.cluster import View
from shorttail.observe.cache.records import Deployment, Service
from shorttail.vectorindex import addresses, observe
from shorttail.vectorindex.decide import IndexCopy

_SCRIPT = resources.files(__package__).joinpath("standby.sh").read_text(encoding="utf-8")
_SHARED = "/run/shorttail"
_LAG_PORT = 15901
_POSTGRES_USER = 999


def needed(
    owner: Owner,
    spec: VectorIndexSpec,
    settings: Settings,
    copies: Sequence[IndexCopy],
    regions: Sequence[str],
    targets: Mapping[str, IndexCopy],
    view: View,
) -> Iterator[Write]:
    """Reads move first, so that a replica is deleted only after they have left it."""
    services, sets = {names.read_service(owner.name, region) for region in targets}, set()
    primary, found = copies[0], (view.get(kinds.SERVICE, copy.service, Service) for copy in copies)
    # Changing a Service's type frees its address, which clients' DNS caches would still hold.
    by_name = any(service and not service.selector for service in found)
    slices, first = set(), view.get(kinds.SERVICE, primary.service, Service)
    for region, target in targets.items():
        live = view.get(kinds.SERVICE, target.service, Service)
        if not (live and primary.port and target.port):
            continue
        name = names.read_service(owner.name, region)
        # With the primary's Service gone, the address keeps the ports that it has.
        ported = first or view.get(kinds.SERVICE, name, Service)
        ported = _with_ports(ported or replace(live, ports={}, port_names={}), spec)
        ends = addresses.End(ported, primary.port), addresses.End(live, target.port)
        if by_name:
            yield addresses.alias(owner, name, live, settings.cluster_domain)
        elif only := observe.region_read(target, region, spec, view):
            due = list(addresses.one_region(owner, name, *ends, only, view))
            slices |= {write.name for write in due}
            yield from due
        else:
            yield addresses.whole(owner, name, *ends)

    port = observe.replica_port(spec, view)
    for region in regions:
        sets.add(name := names.replica_name(owner.name, region))
        if spec.read_replicas and port and primary.port:
            labels = owner.labels | {names.REPLICA_LABEL: name}
            address = {"selector": labels, "ports": [{"name": "index", "port": port}]}
            body = {"metadata": owner.metadata(name, labels), "spec": address}
            yield Apply(kinds.SERVICE, name, body)
            running = view.get(kinds.STATEFUL_SET, name, Deployment)
            body = stateful_set(owner, spec, region, port, primary, running, settings.helper_image)
            yield Apply(kinds.STATEFUL_SET, name, body)

    monitor, ports = names.pool_name(owner.name, "replicas"), ["metrics"] if sets else []
    yield from writes.monitoring(owner, monitor, names.REPLICA_LABEL, ports, settings, view)
    kept = {kinds.STATEFUL_SET: sets, kinds.SERVICE: services | sets, kinds.ENDPOINT_SLICE: slices}
    yield from writes.leftovers(owner, kept, view)


def _with_ports(service: Service, spec: VectorIndexSpec) -> Service:
    apart = [port for port in stores.STORES[spec.engine].ports_apart if port not in service.ports]
    return replace(
        service,
        ports=service.ports | {port: port for port in apart},
        port_names=service.port_names | {port: f"port-{port}" for port in apart},
    )


def stateful_set(
    owner: Owner,
    spec: VectorIndexSpec,
    region: str,
    port: int,
    primary: IndexCopy,
    live: Deployment | None,
    helper_image: str,
) -> Body:
    wanted = spec.read_replicas or ReadReplicas()
    name = names.replica_name(owner.name, region)
    labels = owner.labels | {names.REPLICA_LABEL: name}
    told = {"REGION": region, "PRIMARY_HOST": primary.service, "PRIMARY_PORT": str(primary.port)}

    def render(rules: Rules, image: str) -> Body:
        if spec.engine is Store.PGVECTOR:
            return pods.finished(
                _standby(wanted, port, image), wanted.pod_template, labels, region, told, rules
            )
        template = pods.finished({}, wanted.pod_template, labels, region, told, rules)
        return _with_readiness(template, stores.STORES[spec.engine], port)

    template, annotations = renderings.kept(render, live, helper_image)
    annotations[names.REGION_ANNOTATION] = region
    return {
        "metadata": owner.metadata(name, labels) | {"annotations": annotations},
        "spec": {
            "replicas": 1,
            "serviceName": name,
            "selector": {"matchLabels": labels},
            # Otherwise a pod that never became ready would block the edit that mends it.
            "podManagementPolicy": "Parallel",
            "persistentVolumeClaimRetentionPolicy": {
                "whenDeleted": "Retain",
                "whenScaled": "Retain",
            },
            "volumeClaimTemplates": live.claims if live else _claims(wanted),
            "template": template,
        },
    }


def _claims(wanted: ReadReplicas) -> list[Body]:
    claim = {
        "accessModes": ["ReadWriteOnce"],
        "resources": {"requests": {"storage": wanted.storage}},
    }
    of_class = {"storageClassName": wanted.storage_class_name} if wanted.storage_class_name else {}
    return [{"metadata": {"name": "data"}, "spec": claim | of_class}] if wanted.storage else []


def _with_readiness(template: Body, preset: stores.StorePreset, port: int) -> Body:
    match template["spec"].get("containers"):
        case [dict(first), *others]:
            get = {"path": preset.readiness_path, "port": preset.readiness_port or port}
            check = {"httpGet": get} if preset.readiness_path else {"tcpSocket": {"port": port}}
            probed = {"readinessProbe": check | {"periodSeconds": 2}} | first
            return template | {"spec": template["spec"] | {"containers": [probed, *others]}}
    return template


def _standby(wanted: ReadReplicas, port: int, helper_image: str) -> Body:
    connection = [
        {"name": "PGHOST", "value": "$(SHORTTAIL_PRIMARY_HOST)"},
        {"name": "PGPORT", "value": "$(SHORTTAIL_PRIMARY_PORT)"},
        *(
            {"name": name, "valueFrom": {"secretKeyRef": {"name": wanted.secret_name, "key": key}}}
            for name, key in (("PGUSER", "username"), ("PGPASSWORD", "password"))
        ),
    ]
    shared = {"name": "shared", "mountPath": _SHARED}
    accepting = f"pg_isready -q -h {_SHARED} -p {port} -d postgres"
    readable = ["sh", "-c", f"test ! -e {_SHARED}/foreign && {accepting}"]
    postgres = {
        "name": "postgres",
        "image": wanted.image,
        # The kubelet would read $(...) as a variable of its own.
        "command": ["sh", "-c", _SCRIPT.replace("$", "$$"), "standby"],
        "args": wanted.args or [],
        "env": [
            *connection,
            {"name": "PGDATA", "value": "/replica/data"},
            {"name": "REPLICA_PORT", "value": str(port)},
        ],
        "ports": [{"name": "index", "containerPort": port}],
        "readinessProbe": {"exec": {"command": readable}, "periodSeconds": 3, "timeoutSeconds": 5},
        # The sidecar leaves this file, to have the replica seeded again or its limits raised.
        "livenessProbe": {
            "exec": {"command": ["test", "!", "-e", f"{_SHARED}/restart"]},
            "periodSeconds": 3,
            "timeoutSeconds": 5,
        },
        "lifecycle": {"preStop": {"sleep": {"seconds": pods.ENDPOINT_REMOVAL_SECONDS}}},
        "securityContext": pods.RESTRICTED,
        "volumeMounts": [
            shared,
            {"name": "data", "mountPath": "/replica"},
            {"name": "shm", "mountPath": "/dev/shm"},
        ],
    }
    lag = {
        "name": "lag",
        "image": helper_image,
        "command": ["python3", "-m", "shorttail.lag"],
        "args": [_SHARED, str(port), str(_LAG_PORT)],
        "env": connection,
        "ports": [{"name": "metrics", "containerPort": _LAG_PORT}],
        "resources": {"requests": {"cpu": "10m", "memory": "48Mi"}, "limits": {"memory": "128Mi"}},
        "securityContext": pods.RESTRICTED,
        "volumeMounts": [shared],
    }
    annotations = {"prometheus.io/scrape": "true", "prometheus.io/port": str(_LAG_PORT)}
    return {
        "metadata": {"annotations": annotations},
        "spec": {
            "containers": [postgres, lag],
            "enableServiceLinks": False,
            "automountServiceAccountToken": False,
            "securityContext": {"runAsUser": _POSTGRES_USER, "fsGroup": _POSTGRES_USER},
            "volumes": [
                {"name": "shared", "emptyDir": {}},
                {"name": "shm", "emptyDir": {"medium": "Memory"}},
            ],
        },
    }
