"""The pod template of a managed pool.

It depends on `spec.model` and the region alone, because any change to it restarts every replica.
"""

from shorttail.act.engines import LAUNCHES
from shorttail.api import names
from shorttail.api.model import ModelSpec
from shorttail.kube.kinds import Body

STARTUP_SECONDS = 1800
DRAIN_SECONDS = 120
ENDPOINT_REMOVAL_SECONDS = 5
"""Gateways take a moment to notice that a pod is leaving, and send it requests meanwhile."""

_PROBE_SECONDS = 2


def port(model: ModelSpec) -> int:
    return model.port or LAUNCHES[model.engine].port


def metrics_port_name(model: ModelSpec) -> str:
    return "metrics" if LAUNCHES[model.engine].metrics_port else "http"


def template(model: ModelSpec, labels: dict[str, str], region: str | None) -> Body:
    spec: Body = {
        "containers": [_engine(model)],
        # Service links include VLLM_PORT, which vLLM takes for a setting of its own.
        "enableServiceLinks": False,
        "automountServiceAccountToken": False,
        "terminationGracePeriodSeconds": ENDPOINT_REMOVAL_SECONDS + DRAIN_SECONDS,
        # Tensor-parallel workers talk through shared memory, and the default is only 64 MiB.
        "volumes": [{"name": "shm", "emptyDir": {"medium": "Memory"}}],
    }
    if region:
        spec["nodeSelector"] = {names.NODE_REGION_LABEL: region}
    if model.gpus:
        spec["tolerations"] = [{"key": model.gpu_resource_name, "operator": "Exists"}]
    annotations = {
        "prometheus.io/scrape": "true",
        "prometheus.io/port": str(LAUNCHES[model.engine].metrics_port or port(model)),
    }
    return {"metadata": {"labels": labels, "annotations": annotations}, "spec": spec}


def _engine(model: ModelSpec) -> Body:
    launch = LAUNCHES[model.engine]
    health = {"httpGet": {"path": model.health_path or launch.health_path, "port": "http"}}
    container: Body = {
        "name": "engine",
        "image": model.image,
        "ports": [{"name": "http", "containerPort": port(model)}],
        "startupProbe": health
        | {"periodSeconds": _PROBE_SECONDS, "failureThreshold": STARTUP_SECONDS // _PROBE_SECONDS},
        # A busy engine answers late, and taking it out of service would overload the rest.
        "readinessProbe": health | {"periodSeconds": _PROBE_SECONDS, "timeoutSeconds": 5},
        "lifecycle": {"preStop": {"sleep": {"seconds": ENDPOINT_REMOVAL_SECONDS}}},
        "volumeMounts": [{"name": "shm", "mountPath": "/dev/shm"}],
    }
    if command := model.command or list(launch.command):
        container["command"] = command
    if arguments := [*launch.arguments(model, port(model)), *(model.args or ())]:
        container["args"] = arguments
    if launch.metrics_port:
        container["ports"].append({"name": "metrics", "containerPort": launch.metrics_port})
    if model.gpus:
        container["resources"] = {"limits": {model.gpu_resource_name: str(model.gpus)}}
    return container
