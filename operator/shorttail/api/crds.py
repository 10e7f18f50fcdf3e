"""CustomResourceDefinitions, generated from the models."""

from collections.abc import Iterator
from typing import Any

import yaml
from pydantic import BaseModel

from shorttail.api import GROUP, VERSION
from shorttail.api.aideployment import AIDeploymentSpec
from shorttail.api.gpubudget import GPUBudgetSpec, GPUBudgetStatus
from shorttail.api.status import AIDeploymentStatus
from shorttail.api.vectorindex import VectorIndexSpec, VectorIndexStatus

Schema = dict[str, Any]

UPGRADE = "Install or upgrade the chart, or run: shorttail crds | kubectl apply -f -"
OPTIONAL = {f"gpubudgets.{GROUP}"}
"""The operator runs without these."""

_READY = '.status.conditions[?(@.type=="Ready")]'
_AGE = {"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"}


def definitions() -> list[Schema]:
    return [
        _definition(
            "AIDeployment",
            "aideployments",
            "aid",
            AIDeploymentSpec,
            AIDeploymentStatus,
            [
                _column("Ready", f"{_READY}.status"),
                _column("SLA", ".status.sla.state"),
                _column("Latency", ".status.sla.latency"),
                _column("Target", ".status.sla.target"),
                _column("Replicas", ".status.replicas.display"),
                _column("Shifted", ".status.shifted"),
                _column("Reason", ".status.reason"),
                _AGE,
                _column("Mode", ".spec.mode", wide=True),
                _column("Req/s", ".status.requestsPerSecond", wide=True),
                _column("Samples", ".status.sla.objectives[0].samples", wide=True),
                _column("Compliance", ".status.sla.objectives[0].compliancePercent", wide=True),
                _column("Next", ".status.next", wide=True),
            ],
        ),
        _definition(
            "VectorIndex",
            "vectorindexes",
            "vix",
            VectorIndexSpec,
            VectorIndexStatus,
            [
                _column("Engine", ".spec.engine"),
                _column("Primary", ".status.primaryRegion"),
                _column("Copies", ".status.readyCopies"),
                _column("Lag", ".status.worstLag"),
                _column("Retrieval", ".status.retrieval"),
                _column("Ready", f"{_READY}.status"),
                _column("Reason", ".status.reason"),
                _AGE,
            ],
        ),
        _definition(
            "GPUBudget",
            "gpubudgets",
            "gpub",
            GPUBudgetSpec,
            GPUBudgetStatus,
            [
                _column("Total", ".spec.gpus"),
                _column("In use", ".status.inUse"),
                _column("Spare", ".status.spare"),
                _column("Short", ".status.short"),
                _column("Reason", ".status.reason"),
                _AGE,
                _column("When idle", ".spec.spare", wide=True),
            ],
        ),
    ]


def skew(wanted: Schema, installed: Schema) -> str | None:
    if absent := sorted(_fields(wanted) - _fields(installed)):
        return f"{wanted['metadata']['name']} is old, and would drop {absent[0]}. {UPGRADE}"
    return None


def _fields(definition: Schema) -> set[str]:
    def walk(schema: Schema, path: str) -> Iterator[str]:
        for name, inner in schema.get("items", schema).get("properties", {}).items():
            yield path + name
            yield from walk(inner, f"{path}{name}.")

    versions = definition["spec"]["versions"]
    return {field for v in versions for field in walk(v["schema"]["openAPIV3Schema"], "")}


def to_yaml(*documents: Schema) -> str:
    return yaml.safe_dump_all(documents, sort_keys=False, width=100, explicit_start=True)


def _column(name: str, path: str, *, wide: bool = False) -> Schema:
    return {"name": name, "type": "string", "jsonPath": path} | ({"priority": 1} if wide else {})


def _definition(
    kind: str,
    plural: str,
    short_name: str,
    spec: type[BaseModel],
    status: type[BaseModel],
    columns: list[Schema],
) -> Schema:
    schema = {
        "description": spec.__doc__,
        "type": "object",
        "required": ["spec"],
        "properties": {
            "apiVersion": {"type": "string"},
            "kind": {"type": "string"},
            "metadata": {"type": "object"},
            "spec": _schema(spec, defaults=True),
            # Defaults in status would make what is stored differ from what was written.
            "status": _schema(status, defaults=False),
        },
    }
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {
            "name": f"{plural}.{GROUP}",
            # Deleting a CRD deletes its resources, and with them every model pod.
            "annotations": {"helm.sh/resource-policy": "keep"},
        },
        "spec": {
            "group": GROUP,
            "scope": "Namespaced",
            "names": {
                "kind": kind,
                "plural": plural,
                "singular": kind.lower(),
                "shortNames": [short_name],
                "categories": ["shorttail"],
            },
            "versions": [
                {
                    "name": VERSION,
                    "served": True,
                    "storage": True,
                    "subresources": {"status": {}},
                    "additionalPrinterColumns": [dict(column) for column in columns],
                    "schema": {"openAPIV3Schema": schema},
                }
            ],
        },
    }


def _schema(model: type[BaseModel], *, defaults: bool) -> Schema:
    """JSON Schema as Kubernetes takes it: no references, no nulls, OpenAPI 3.0 bounds."""
    root = model.model_json_schema()
    named = root.pop("$defs", {})

    def convert(node: Schema) -> Schema:
        node = dict(node)
        if "anyOf" in node:
            (inner,) = (option for option in node.pop("anyOf") if option != {"type": "null"})
            return convert(inner | node)
        if "$ref" in node:
            return convert(named[node.pop("$ref").rpartition("/")[2]] | node)
        node.pop("title", None)
        if node.get("default") is None or not defaults:
            node.pop("default", None)
        elif "properties" in node:
            node["default"] = {}
        if "const" in node:
            node["enum"] = [node.pop("const")]
        for exclusive, bound in (("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")):
            if exclusive in node:
                node[bound], node[exclusive] = node[exclusive], True
        if "description" in node:
            node["description"] = " ".join(node["description"].split())
        if "properties" in node:
            node["properties"] = {key: convert(value) for key, value in node["properties"].items()}
        if node.get("additionalProperties") is True:
            node["x-kubernetes-preserve-unknown-fields"] = node.pop("additionalProperties")
        for key in ("items", "additionalProperties"):
            if key in node:
                node[key] = convert(node[key])
        return node

    return convert(root)
