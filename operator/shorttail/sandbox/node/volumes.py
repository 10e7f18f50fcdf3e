"""A storage class whose volumes are directories, each bound to the region that first used it."""

import contextlib
from pathlib import Path

from shorttail.api.names import NODE_REGION_LABEL
from shorttail.kube.client import ApiError, Client
from shorttail.kube.kinds import Body, Kind

CLAIM = Kind("", "v1", "persistentvolumeclaims", "PersistentVolumeClaim")
_VOLUME = Kind("", "v1", "persistentvolumes", "PersistentVolume")
_CLASS = Kind("storage.k8s.io", "v1", "storageclasses", "StorageClass")
_NAME = "standard"


def directory(state: Path, claim: Body) -> Path:
    return state / "volumes" / str(claim["metadata"]["uid"])


async def offer(client: Client) -> None:
    annotations = {"storageclass.kubernetes.io/is-default-class": "true"}
    storage_class = {
        "metadata": {"name": _NAME, "annotations": annotations},
        "provisioner": "sandbox.shorttail.dev/directory",
        "volumeBindingMode": "WaitForFirstConsumer",
    }
    await client.request("POST", _CLASS.path(), storage_class)


async def provide(client: Client, state: Path, claim: Body, regions: dict[str, str]) -> None:
    metadata, spec = claim["metadata"], claim["spec"]
    node = metadata.get("annotations", {}).get("volume.kubernetes.io/selected-node")
    if node not in regions or spec.get("volumeName"):
        return
    near = {"key": NODE_REGION_LABEL, "operator": "In", "values": [regions[node]]}
    volume = {
        "accessModes": spec["accessModes"],
        "capacity": spec["resources"]["requests"],
        "claimRef": {key: metadata[key] for key in ("namespace", "name", "uid")},
        "hostPath": {"path": str(directory(state, claim))},
        "nodeAffinity": {"required": {"nodeSelectorTerms": [{"matchExpressions": [near]}]}},
        "storageClassName": _NAME,
    }
    body = {"metadata": {"name": f"pvc-{metadata['uid']}"}, "spec": volume}
    with contextlib.suppress(ApiError):  # Made already, for an earlier version of the claim.
        await client.request("POST", _VOLUME.path(), body)
