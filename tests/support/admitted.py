"""Hypothesis strategies for what the API server would store, made from the CRDs' own schemas."""

import copy
import re

import yaml
from hypothesis import strategies as st

from shorttail.api import crds
from tests.support.cluster import ROOT

TEXT = st.text(st.characters(codec="utf-8"), max_size=30) | st.sampled_from(
    ["__init__/x", "../etc", "Europe", "a$$b", "$(HOME)", "\x1b[2J", '"}', "😀", "1e999", "{0}"]
)
JSON = st.recursive(
    st.none()
    | st.booleans()
    | st.integers(-(2**63), 2**63 - 1)
    | st.floats(allow_nan=False, allow_infinity=False)
    | TEXT,
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(
            st.sampled_from(["spec", "metadata", "containers", "name", "env", "labels"]) | TEXT,
            inner,
            max_size=3,
        )
    ),
    max_leaves=8,
)


def schema_of(kind, part):
    (found,) = (crd for crd in crds.definitions() if crd["spec"]["names"]["kind"] == kind.name)
    return found["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"][part]


def examples_of(kind):
    files = sorted((ROOT / "examples").rglob("*.yaml"))
    documents = (each for path in files for each in yaml.safe_load_all(path.read_bytes()))
    return [each["spec"] for each in documents if each and each.get("kind") == kind.name]


def values_of(schema):
    """For a field that is no list or object, by its own limits."""
    if "enum" in schema:
        return st.sampled_from(schema["enum"])
    if schema["type"] in ("integer", "number"):
        return _numbers(schema)
    if schema["type"] != "string":
        return (
            st.booleans()
            if schema["type"] == "boolean"
            else st.dictionaries(TEXT, JSON, max_size=2) | JSON.map(lambda each: {"spec": each})
        )
    if schema.get("format") == "date":
        return st.dates().map(str) | st.sampled_from(["0001-01-01", "9999-12-31"])
    rules = "".join(rule["rule"] for rule in schema.get("x-kubernetes-validations", ()))
    spelled = re.search(r"self\.matches\(r'(.*?)'\)", rules)
    pattern = schema.get("pattern") or (spelled and spelled[1])
    texts = st.from_regex(re.compile(pattern, re.ASCII), fullmatch=True) if pattern else TEXT
    texts = texts.filter(lambda text: re.search(schema.get("contains", ""), text))
    return texts.filter(
        lambda text: schema.get("minLength", 0) <= len(text) <= schema.get("maxLength", 999)
    )


def _numbers(schema):
    low, high = schema.get("minimum"), schema.get("maximum")
    if schema["type"] == "integer":
        return st.integers(-(2**63) if low is None else low, 2**63 - 1 if high is None else high)
    open_ends = {
        "exclude_min": "exclusiveMinimum" in schema,
        "exclude_max": "exclusiveMaximum" in schema,
    }
    return st.floats(low, high, allow_nan=False, allow_infinity=False, **open_ends)


def fields_of(value, schema, path=()):
    """The path and schema of each simple field, set or not, of the objects in `value`."""
    if schema["type"] == "array":
        for at, item in enumerate(value or ()):
            yield from fields_of(item, schema["items"], (*path, at))
    elif "properties" in schema:
        rules = " ".join(rule["rule"] for rule in schema.get("x-kubernetes-validations", ()))
        for name, inner in schema["properties"].items() if value is not None else ():
            # Rules say which fields go together, so neither their choice nor their presence varies.
            decides = "enum" in inner and f"self.{name} " in rules
            if not (decides or (name not in value and f"has(self.{name})" in rules)):
                needs = re.search(rf"\|\| self\.{name}\.matches\('(.*?)'\)", rules)
                inner = inner | {"contains": needs[1]} if needs else inner
                yield from fields_of(value.get(name), inner, (*path, name))
    elif "additionalProperties" not in schema:
        yield path, schema


@st.composite
def varied(draw, value, schema, values=values_of):
    """`value`, with a few fields set to whatever their own schemas allow.

    Most rules between fields are not applied, so this gives more than the API server admits.
    """
    value = copy.deepcopy(value)
    fields = list(fields_of(value, schema))
    for path, field in draw(st.lists(st.sampled_from(fields), min_size=1, max_size=6)):
        inner = value
        for key in path[:-1]:
            inner = inner[key]
        inner[path[-1]] = draw(values(field))
    return value
