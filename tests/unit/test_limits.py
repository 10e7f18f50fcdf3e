import json

import pytest

from shorttail.api import crds
from shorttail.reconcile.intent import interpret
from tests.support.objects import SETTINGS
from tests.support.specs import raw_spec


def unbounded(schema, path):
    limit = {"string": "maxLength", "array": "maxItems"}.get(schema["type"])
    if "additionalProperties" in schema:
        limit = "maxProperties"
    if limit and not schema.keys() & {limit, "enum", "format"}:
        yield path
    for key in ("items", "additionalProperties"):
        yield from unbounded(schema[key], f"{path}[]") if key in schema else ()
    for name, inner in schema.get("properties", {}).items():
        yield from unbounded(inner, f"{path}.{name}")


@pytest.mark.parametrize("definition", crds.definitions(), ids=lambda d: d["spec"]["names"]["kind"])
def test_every_list_and_string_has_a_limit_and_the_crd_fits_kubectl_apply(definition):
    spec = definition["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"]
    assert list(unbounded(spec, "spec")) == []
    # kubectl apply keeps it as compact JSON in an annotation, of which 256 KiB are allowed.
    assert len(json.dumps(definition, separators=(",", ":"))) < 200 * 1024


def test_what_no_schema_can_limit_is_limited_by_the_operator():
    huge = raw_spec(model={"podTemplate": {"metadata": {"annotations": {"a": "x" * 70_000}}}})
    assert (
        "spec.model.podTemplate: Value error, must be at most 64 KiB"
        in interpret(huge, SETTINGS).message
    )
