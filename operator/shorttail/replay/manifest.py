"""An AIDeployment from a file, read as kubectl would read it."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError

from shorttail.api import names
from shorttail.api.aideployment import AIDeploymentSpec
from shorttail.api.fields import Model, Name, ObjectName
from shorttail.replay import ReplayError

LARGEST_BYTES = 1 << 20


class _Loader(yaml.SafeLoader):
    def construct_yaml_int(self, node: yaml.ScalarNode) -> Any:
        # To this library an unquoted 18:00 is the number 1080.
        return node.value if ":" in node.value else super().construct_yaml_int(node)

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        return {k: v for k, v in super().construct_mapping(node, deep).items() if v is not None}


_Loader.add_constructor("tag:yaml.org,2002:int", _Loader.construct_yaml_int)


class _Metadata(Model):
    name: ObjectName
    namespace: Name | None = None


@dataclass(frozen=True)
class Manifest:
    name: str
    namespace: str | None
    spec: AIDeploymentSpec

    @property
    def workloads(self) -> set[str]:
        existing = {pool.deployment for pool in self.spec.model.existing or ()}
        regions = [region.name for region in self.spec.regions or ()]
        managed = {names.pool_name(self.name, region) for region in (*regions, None)}
        return {name[: names.WORKLOAD_NAME_LENGTH] for name in existing or managed}


def read_manifest(path: Path) -> Manifest:
    try:
        if path.stat().st_size > LARGEST_BYTES:
            raise ReplayError(f"{path} is over the limit of 1 MiB")
        documents = [d for d in yaml.load_all(path.read_bytes(), _Loader) if isinstance(d, dict)]
    except (OSError, ValueError, yaml.YAMLError) as error:
        raise ReplayError(f"{path} cannot be read: {error}") from error
    objects = (item for document in documents for item in document.get("items") or [document])
    found = [o for o in objects if isinstance(o, dict) and o.get("kind") == "AIDeployment"]
    if len(found) != 1:
        raise ReplayError(f"{path} has {len(found)} AIDeployments. Give a file with one")
    try:
        metadata = _Metadata.model_validate(found[0].get("metadata"))
        spec = AIDeploymentSpec.model_validate(found[0].get("spec"), extra="forbid")
    except ValidationError as invalid:
        first, part = invalid.errors()[0], "metadata" if invalid.title == "_Metadata" else "spec"
        field = ".".join(map(str, (part, *first["loc"])))
        raise ReplayError(f"{path}: {field}: {first['msg']}") from invalid
    return Manifest(metadata.name, metadata.namespace, spec)
