"""Writes the files that are made from the models or, with --check, says which are out of date."""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import chart
from prometheus_client import REGISTRY

from shorttail import counters  # noqa: F401 (fills the registry)
from shorttail.api import GROUP, crds, metrics
from shorttail.api.rights import RIGHTS

ROOT = Path(__file__).parents[1]
NOTICE = "Generated from operator/shorttail/api by `make generate`."


def files() -> Iterator[tuple[str, str]]:
    reference = ["# Reference", "", f"<!-- {NOTICE} -->", "", "`kubectl explain` shows the same."]
    for definition in crds.definitions():
        names = definition["spec"]["names"]
        text = f"# {NOTICE}\n{crds.to_yaml(definition)}"
        yield f"crds/{GROUP}_{names['plural']}.yaml", text
        yield f"charts/shorttail/generated/{GROUP}_{names['plural']}.yaml", text
        schema = definition["spec"]["versions"][0]["schema"]["openAPIV3Schema"]
        for part in ("spec", "status"):
            reference += ["", f"## {names['kind']} {part}", ""]
            reference += ["| Field | Type | Default | Meaning |", "|---|---|---|---|"]
            reference += rows(schema["properties"][part], "", {})
    yield "docs/reference.md", "\n".join([*reference, *metric_rows(), *right_rows()]) + "\n"
    values = (ROOT / "charts/shorttail/values.yaml").read_text(encoding="utf-8")
    for name, text in chart.files(values, NOTICE):
        yield f"charts/shorttail/{name}", text


def metric_rows() -> Iterator[str]:
    yield from (
        "",
        "## Metrics",
        "",
        "About a resource, with the labels `resource_namespace` and `resource`:",
    )
    yield from ("", "| Metric | More labels | Meaning |", "|---|---|---|")
    for gauge in metrics.GAUGES:
        yield f"| `{gauge.name}` | {', '.join(gauge.labels)} | {gauge.meaning} |"
    yield from ("", "About the operator:", "", "| Metric | Meaning |", "|---|---|")
    for family in REGISTRY.collect():
        if family.name.startswith("shorttail_"):
            name = family.name + "_total" * (family.type == "counter")
            yield f"| `{name}` | {family.documentation} |"


def right_rows() -> Iterator[str]:
    where = {"Watched": "Watched namespaces", "Cluster": "The cluster", "Own": "Its own namespace"}
    yield from (
        "",
        "## Permissions",
        "",
        "| Resources | Verbs | Where | Reason |",
        "|---|---|---|---|",
    )
    for right in RIGHTS:
        cells = (
            ", ".join(right.resources),
            ", ".join(right.verbs),
            where[right.scope],
            right.purpose + (f". Only with `{right.helm_value}`" if right.helm_value else ""),
        )
        yield f"| {' | '.join(cells)} |"


def rows(schema: dict[str, Any], prefix: str, seen: dict[str, str]) -> Iterator[str]:
    for name, field in schema["properties"].items():
        inner = field.get("items", field)
        path = prefix + name + ("[]" if "items" in field else "")
        kind = ", ".join(f"`{value}`" for value in inner.get("enum", ())) or inner["type"]
        default = "required" if name in schema.get("required", ()) else ""
        if field.get("default") not in (None, [], {}):
            default = f"`{field['default']}`"
        meaning = field.get("description") or inner.get("description", "")
        twin = seen.setdefault(repr(inner.get("properties")), path)
        if "properties" in inner and twin != path:
            yield f"| `{path}` | {kind} | {default} | {meaning} Fields as in `{twin}`. |"
            continue
        yield f"| `{path}` | {kind} | {default} | {meaning} |"
        if "properties" in inner:
            yield from rows(inner, f"{path}.", seen)


def main() -> None:
    stale = []
    for name, text in files():
        path = ROOT / name
        if not path.exists() or path.read_text(encoding="utf-8") != text:
            stale.append(name)
            if "--check" not in sys.argv:
                path.parent.mkdir(exist_ok=True)
                path.write_text(text, encoding="utf-8")
    if stale and "--check" in sys.argv:
        sys.exit(f"Out of date: {', '.join(stale)}. Run `make generate`.")


if __name__ == "__main__":
    main()
