"""The pod template of a managed pool.

It depends on `spec.model`, `prewarm.requests`, the region and the link to the index alone, because
any change to it restarts every replica.
"""

import json
import math

from shorttail import warmup
from shorttail.act.engines import LAUNCHES, drains_itself
from shorttail.act.merging import overlay
from shorttail.act.renderings import Rules
from shorttail.api import names
from shorttail.api.aideployment import AIDeploymentSpec, WarmUpRequest
from shorttail.api.durations import seconds
from shorttail.api.fields import Model
from shorttail.api.model import Engine, ModelSpec
from shorttail.kube.kinds import Body

ENDPOINT_REMOVAL_SECONDS = 5
"""Gateways take a moment to notice that a pod is leaving, and send it requests meanwhile."""

RESTRICTED = {
    "allowPrivilegeEscalation": False,
    "capabilities": {"drop": ["ALL"]},
    "readOnlyRootFilesystem": True,
    "runAsNonRoot": True,
    "seccompProfile": {"type": "RuntimeDefault"},
}

_EXIT_SECONDS = 10
_PROBE_SECONDS = 2
_CACHE = "/model-cache"
_CACHE_VARIABLES = {"HF_HOME": "huggingface", "VLLM_CACHE_ROOT": "vllm", "LLAMA_CACHE": "llama.cpp"}
_VLLM_CACHE_VARIABLES = {
    # Kernels that are compiled and tuned outside torch.compile would go to the home directory.
    "TRITON_CACHE_DIR": f"{_CACHE}/triton",
    "FLASHINFER_WORKSPACE_BASE": f"{_CACHE}/flashinfer",
    # Keeps the measured size of the KV cache, so that later starts skip the memory profiling.
    "VLLM_ENABLE_STARTUP_PLAN": "1",
}


class IndexLink(Model):
    """What a pool's pods know of their index."""

    host: str
    port: int
    near: list[dict[str, str]]
    """Selectors for the copies' pods, whose zone is preferred."""


def port(model: ModelSpec) -> int:
    return model.port or LAUNCHES[model.engine].port


def metrics_port_name(model: ModelSpec) -> str:
    return "metrics" if LAUNCHES[model.engine].metrics_port else "http"


def startup_seconds(model: ModelSpec) -> int:
    return math.ceil(seconds(model.startup_timeout or "30m"))


def for_variant(spec: AIDeploymentSpec, name: str | None) -> AIDeploymentSpec:
    """The spec, with a variant's own fields put into its model."""
    model = spec.model
    if not (variant := next((each for each in model.variants or () if each.name == name), None)):
        return spec
    nodes = {"spec": {"nodeSelector": variant.node_selector}} if variant.node_selector else {}
    template = model.pod_template or {}
    for changes in (variant.pod_template or {}, nodes):
        template = overlay(template, changes, Rules.SECOND)
    own = {
        "gpus": model.gpus if variant.gpus is None else variant.gpus,
        "gpu_resource_name": variant.gpu_resource_name or model.gpu_resource_name,
        "args": [*(model.args or ()), *(variant.args or ())],
        "pod_template": template,
    }
    return spec.model_copy(update={"model": model.model_copy(update=own)})


def template(
    spec: AIDeploymentSpec,
    labels: dict[str, str],
    region: str | None,
    link: IndexLink | None,
    rules: Rules,
    helper_image: str,
) -> Body:
    model = spec.model
    drain_seconds = math.ceil(seconds(model.drain or "2m"))
    engine = _engine(model, drain_seconds, rules)
    pod: Body = {
        "containers": [engine],
        # Service links include VLLM_PORT, which vLLM takes for a setting of its own.
        "enableServiceLinks": False,
        "automountServiceAccountToken": False,
        "terminationGracePeriodSeconds": ENDPOINT_REMOVAL_SECONDS + drain_seconds + _EXIT_SECONDS,
        # Tensor-parallel workers talk through shared memory, and the default is only 64 MiB.
        "volumes": [{"name": "shm", "emptyDir": {"medium": "Memory"}}],
    }
    if model.gpus:
        pod["tolerations"] = [{"key": model.gpu_resource_name, "operator": "Exists"}]
    if link:
        terms = [
            {"labelSelector": {"matchLabels": selector}, "topologyKey": names.NODE_ZONE_LABEL}
            for selector in link.near
        ]
        preferences = [{"weight": 100, "podAffinityTerm": term} for term in terms]
        pod["affinity"] = {
            "podAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": preferences}
        }
    if cache := model.cache:
        on_node = {"hostPath": {"path": cache.host_path, "type": "DirectoryOrCreate"}}
        claimed = {"persistentVolumeClaim": {"claimName": cache.claim_name}}
        pod["volumes"].append({"name": "model-cache"} | (claimed if cache.claim_name else on_node))
    if spec.prewarm.requests:
        pod["initContainers"] = [_warm_up(spec, helper_image, rules)]
        # The kubelet runs this probe after every start of the engine, with or without the operator.
        engine["startupProbe"]["httpGet"] = {"path": warmup.PATH, "port": warmup.PORT}
    annotations = {
        "prometheus.io/scrape": "true",
        "prometheus.io/port": str(LAUNCHES[model.engine].metrics_port or port(model)),
    }

    generated = {"metadata": {"annotations": annotations}, "spec": pod}
    told = {}
    if link and region:
        told = {"REGION": region, "INDEX_HOST": link.host, "INDEX_PORT": str(link.port)}
    return finished(generated, model.pod_template, labels, region, told, rules)


def finished(
    generated: Body,
    changes: Body | None,
    labels: dict[str, str],
    region: str | None,
    variables: dict[str, str],
    rules: Rules,
) -> Body:
    """The selector's labels and the region go on after a podTemplate, which cannot undo them."""
    binding: Body = {"metadata": {"labels": labels}}
    if region:
        binding["spec"] = {"nodeSelector": {names.NODE_REGION_LABEL: region}}
    merged: Body = overlay(overlay(generated, changes or {}, rules), binding, rules)
    env = [{"name": f"SHORTTAIL_{name}", "value": value} for name, value in variables.items()]
    for field in ("initContainers", "containers"):
        # Whatever is not a list of containers is left for the API server to refuse.
        if env and isinstance(containers := merged["spec"].get(field), list):
            merged["spec"][field] = [overlay({"env": env}, each, rules) for each in containers]
    return merged


def _health_path(model: ModelSpec) -> str:
    return model.health_path or LAUNCHES[model.engine].health_path


def _literal(text: str, rules: Rules) -> str:
    """Escaped for the kubelet, which reads $$ as $, and $(NAME) as a variable."""
    return text.replace("$", "$$") if rules >= Rules.SECOND else text


def _engine(model: ModelSpec, drain_seconds: int, rules: Rules) -> Body:
    launch, graceful = LAUNCHES[model.engine], drains_itself(model)
    draining = launch.drain_arguments(drain_seconds) if graceful else []
    # An engine that drops its streams on SIGTERM is given the whole drain before it gets one.
    pause = ENDPOINT_REMOVAL_SECONDS + (0 if graceful else drain_seconds)
    probe = {
        "httpGet": {"path": _health_path(model), "port": "http"},
        "periodSeconds": _PROBE_SECONDS,
        # A busy engine answers late, and taking it out of service would overload the rest.
        "timeoutSeconds": 5,
    }
    attempts = max(1, math.ceil(startup_seconds(model) / _PROBE_SECONDS))
    generated = [*launch.arguments(model, port(model), rules), *draining]
    container: Body = {
        "name": "engine",
        "image": model.image,
        "ports": [{"name": "http", "containerPort": port(model)}],
        "startupProbe": probe | {"failureThreshold": attempts},
        "readinessProbe": probe,
        "lifecycle": {"preStop": {"sleep": {"seconds": pause}}},
        "volumeMounts": [{"name": "shm", "mountPath": "/dev/shm"}],
        "command": model.command or list(launch.command),
        # The user's own arguments are left for the kubelet, which expands $(NAME) in them.
        "args": [*(_literal(word, rules) for word in generated), *(model.args or ())],
        "env": [],
    }
    if launch.keep_alive_variable and rules >= Rules.SECOND:
        seconds_kept = str(names.KEEP_ALIVE_SECONDS)
        container["env"].append({"name": launch.keep_alive_variable, "value": seconds_kept})
    if launch.metrics_port:
        container["ports"].append({"name": "metrics", "containerPort": launch.metrics_port})
    if model.gpus:
        container["resources"] = {"limits": {model.gpu_resource_name: str(model.gpus)}}
    if model.cache:
        container["volumeMounts"].append({"name": "model-cache", "mountPath": _CACHE})
        more = _VLLM_CACHE_VARIABLES if model.engine is Engine.VLLM and rules >= Rules.THIRD else {}
        variables = {name: f"{_CACHE}/{folder}" for name, folder in _CACHE_VARIABLES.items()} | more
        container["env"] += [{"name": name, "value": value} for name, value in variables.items()]
    if token := model.hugging_face_token:
        container["env"].append(
            {"name": "HF_TOKEN", "valueFrom": {"secretKeyRef": token.to_json()}}
        )
    return {key: value for key, value in container.items() if value != []}


def _warm_up(spec: AIDeploymentSpec, image: str, rules: Rules) -> Body:
    model = spec.model
    bodies = (
        json.dumps(_chat(request, model), ensure_ascii=False) for request in spec.prewarm.requests
    )
    return {
        "name": "warmup",
        "image": image,
        "restartPolicy": "Always",
        "command": ["python3", "-m", warmup.__name__],
        # The kubelet would read $(NAME) in a prompt as a variable.
        "args": [
            str(port(model)),
            _literal(_health_path(model), rules),
            *(b.replace("$", "$$") for b in bodies),
        ],
        "resources": {"requests": {"cpu": "10m", "memory": "48Mi"}, "limits": {"memory": "128Mi"}},
        "securityContext": RESTRICTED,
    }


def _chat(request: WarmUpRequest, model: ModelSpec) -> Body:
    turns = (("system", request.system), ("user", request.prompt))
    name = model.name or model.source
    return {
        **({"model": name} if name else {}),
        "messages": [{"role": role, "content": text} for role, text in turns if text],
        "max_tokens": request.max_tokens,
        **(request.body or {}),
    }
