"""A stand-in for LeaderWorkerSet: an open schema with its /scale, and a very small controller.

As the real controller does, it makes a StatefulSet of leaders, and one of workers for each leader.
"""

import json
import threading
from contextlib import contextmanager

from shorttail.kube import kinds
from tests.support.cluster import eventually

GROUP = "leaderworkerset.x-k8s.io"
NAME, INDEX = (f"leaderworkerset.sigs.k8s.io/{label}" for label in ("name", "worker-index"))


def definition(group, kind, *, scalable=True):
    plural = f"{kind.lower()}s"
    scale = {
        "specReplicasPath": ".spec.replicas",
        "statusReplicasPath": ".status.replicas",
        "labelSelectorPath": ".status.hpaPodSelector",
    }
    version = {
        "name": "v1",
        "served": True,
        "storage": True,
        "schema": {
            "openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
        },
        "subresources": {"status": {}} | ({"scale": scale} if scalable else {}),
    }
    spec = {"group": group, "scope": "Namespaced", "names": {"kind": kind, "plural": plural}}
    return {
        "apiVersion": kinds.CRD.api_version,
        "kind": kinds.CRD.name,
        "metadata": {"name": f"{plural}.{group}"},
        "spec": spec | {"versions": [version]},
    }


def install(ns, group=GROUP, kind="LeaderWorkerSet", **options):
    crd = definition(group, kind, **options)
    # Two tests may do this at once, which only a server-side apply takes.
    ns.kubectl("apply", "--server-side", "-f", "-", stdin=json.dumps(crd))
    eventually(lambda: ns.api.get(f"/apis/{group}/v1/{kind.lower()}s").is_success)
    eventually(lambda: ns.api.get(f"/apis/{group}/v1").is_success)


def leader_labels(name):
    return {NAME: name, INDEX: "0"}


def stateful_set(name, labels, template, replicas, first=0):
    metadata = template.get("metadata", {}) | {"labels": labels}
    spec = {
        "replicas": replicas,
        "podManagementPolicy": "Parallel",
        "ordinals": {"start": first},
        "selector": {"matchLabels": labels},
        "template": template | {"metadata": metadata},
    }
    return {
        "apiVersion": "apps/v1",
        "kind": "StatefulSet",
        "metadata": {"name": name},
        "spec": spec,
    }


@contextmanager
def controlling(ns, name):
    path, over = f"/apis/{GROUP}/v1/namespaces/{ns.name}/leaderworkersets/{name}", threading.Event()

    def apply(where, body):
        headers = {"Content-Type": "application/apply-patch+yaml"}
        query = {"fieldManager": "stand-in", "force": "true"}
        ns.api.patch(where, json=body, headers=headers, params=query).raise_for_status()

    def reconcile():
        spec = ns.api.get(path).json()["spec"]
        group, replicas = spec["leaderWorkerTemplate"], spec["replicas"]
        sets = [stateful_set(name, leader_labels(name), group["leaderTemplate"], replicas)]
        for leader in (pod["metadata"] for pod in ns.pods(name)):
            if leader["labels"].get(INDEX) == "0":
                labels = {NAME: name, "leader": leader["name"]}
                workers = stateful_set(
                    leader["name"], labels, group["workerTemplate"], group["size"] - 1, 1
                )
                owner = {
                    "apiVersion": "v1",
                    "kind": "Pod",
                    "name": leader["name"],
                    "uid": leader["uid"],
                }
                workers["metadata"]["ownerReferences"] = [owner]
                sets.append(workers)
        for each in sets:
            apply(kinds.STATEFUL_SET.path(ns.name, each["metadata"]["name"]), each)
        selector = ",".join(f"{key}={value}" for key, value in leader_labels(name).items())
        status = {"replicas": replicas, "hpaPodSelector": selector}
        apply(
            f"{path}/status",
            {"apiVersion": f"{GROUP}/v1", "kind": "LeaderWorkerSet", "status": status},
        )

    def keep_going():
        while not over.wait(1):
            reconcile()

    thread = threading.Thread(target=keep_going)
    thread.start()
    try:
        yield
    finally:
        over.set()
        thread.join()
