"""An AIDeployment from a file, read as kubectl would read it."""

from dataclasses import dataclass
from functools import cache
from itertools import chain, product
from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError

from shorttail.api import names
from shorttail.api.aideployment import AIDeploymentSpec
from shorttail.api.fields import Model, Name, ObjectName
from shorttail.replay import ReplayError

LARGEST_BYTES = 1 << 20
_LARGEST_EXPANDED = 4 * LARGEST_BYTES


class _Loader(yaml.SafeLoader):
    def construct_document(self, node: yaml.Node) -> Any:
        # A few lines of aliases can stand for gigabytes.
        @cache
        def size(node: yaml.Node) -> int:
            if isinstance(node, yaml.ScalarNode):
                return 1 + len(node.value)
            parts = chain(*node.value) if isinstance(node, yaml.MappingNode) else node.value
            return 1 + sum(map(size, parts))

        if size(node) > _LARGEST_EXPANDED:
            raise ValueError(f"its aliases expand to over {_LARGEST_EXPANDED >> 20} MiB")
        return super().construct_document(node)

    def construct_yaml_int(self, node: yaml.ScalarNode) -> Any:
        # To this library an unquoted 18:00 is the number 1080.
        return node.value if ":" in node.value else super().construct_yaml_int(node)

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        return {k: v for k, v in super().construct_mapping(node, deep).items() if v is not None}


_Loader.add_constructor("tag:yaml.org,2002:int", _Loader.construct_yaml_int)
# To kubectl an unquoted date is text.
_Loader.add_constructor("tag:yaml.org,2002:timestamp", lambda _, node: node.value)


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
        model, regions = self.spec.model, [None, *(each.name for each in self.spec.regions or ())]
        adopted = {pool.deployment for pool in model.existing or ()}
        adopted |= {each.scale_target_ref.name for each in model.workloads or ()}
        pairs = product(regions, model.variants or ())
        variants = {names.variant_pool_name(self.name, region, v.name) for region, v in pairs}
        return adopted or {names.pool_name(self.name, region) for region in regions} | variants


def read_manifest(path: Path) -> Manifest:
    try:
        with path.open("rb") as file:
            data = file.read(LARGEST_BYTES + 1)
        if len(data) > LARGEST_BYTES:
            raise ReplayError(f"{path} is over the limit of 1 MiB")
        documents = [d for d in yaml.load_all(data, _Loader) if isinstance(d, dict)]
    except RecursionError as error:
        raise ReplayError(f"{path} is nested too deeply") from error
    # The library lets through whatever a constructor raises, as for `!!bool maybe`.
    except (yaml.YAMLError, OSError, ValueError, LookupError, AttributeError) as error:
        raise ReplayError(f"{path} cannot be read: {error}") from error
    objects = chain(*(d["items"] if isinstance(d.get("items"), list) else [d] for d in documents))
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
