"""A team's own StatefulSet or LeaderWorkerSet, and the resource that adopts it."""

from tests.support import leaderworkerset as lws
from tests.support.cluster import resource, workload
from tests.support.specs import existing

ENGINE = {"image": "vllm/vllm-openai:v0.33.0", "args": ["test", "--sim-cold-start=1s"]}
IDLE = {"name": "worker", "image": "python", "command": ["sleep", "3600"]}


def adopting(api_version, kind, name, resource_name="chat", **changes):
    target = {"apiVersion": api_version, "kind": kind, "name": name}
    entry = {"name": "main", "scaleTargetRef": target, "service": name, "port": 8000}
    model = existing() | {"existing": None, "workloads": [entry]} | changes.pop("model", {})
    return resource(resource_name, model=model, **changes)


def started(ns, stack, kind, name, worker=IDLE):
    deployment, service = workload(name, ENGINE)
    template = deployment["spec"]["template"]
    if kind == "StatefulSet":
        ns.apply(lws.stateful_set(name, {"app": name}, template, 1), service)
        return "apps/v1"
    lws.install(ns)
    workers = {"spec": {"containers": [worker], "terminationGracePeriodSeconds": 0}}
    group = {"size": 2, "leaderTemplate": template, "workerTemplate": workers}
    service["spec"]["selector"] = lws.leader_labels(name)
    identity = {"apiVersion": f"{lws.GROUP}/v1", "kind": kind, "metadata": {"name": name}}
    ns.apply(identity | {"spec": {"replicas": 1, "leaderWorkerTemplate": group}}, service)
    stack.enter_context(lws.controlling(ns, name))
    return identity["apiVersion"]
