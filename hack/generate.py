"""Writes the files that are made from the models or, with --check, says which are out of date."""

import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import chart
from prometheus_client import REGISTRY

from shorttail import counters  # noqa: F401 (fills the registry)
from shorttail.api import GROUP, crds, metrics
from shorttail.api.rights import RIGHTS

ROOT = Path(__file__).parents[1]
NOTICE = "Generated from operator/shorttail/api by `make generate`."


_PAGES = {
    "sla": ("AIDeployment: the SLA", "spec", ("mode", "sla"), "objectives"),
    "model": ("AIDeployment: the model", "spec", ("model", "fallback"), "pods"),
    "scaling": ("AIDeployment: scaling ahead of time", "spec", ("prewarm",), "scaling"),
    "regions": (
        "AIDeployment: regions and routing",
        "spec",
        ("regions", "routing", "retrieval"),
        "regions",
    ),
    "front-door": ("AIDeployment: the front door", "spec", ("frontDoor",), "frontdoor"),
    "remediation": ("AIDeployment: bad pods and rollouts", "spec", ("remediation",), "remediation"),
    "status-sla": (
        "AIDeployment status: latency and requests",
        "status",
        ("sla", "requests", "requestsPerSecond", "queue", "signals", "metrics"),
        "objectives",
    ),
    "status-scaling": (
        "AIDeployment status: scaling",
        "status",
        ("replicas", "capacity", "forecast", "coldStart", "variants", "formerPools"),
        "scaling",
    ),
    "status-pools": (
        "AIDeployment status: pools and traffic",
        "status",
        ("pools", "shifted", "fallback", "peers"),
        "regions",
    ),
    "status": (
        "AIDeployment status: conditions, decisions and rollouts",
        "status",
        None,
        "reasons",
    ),
}
"""Each page's title, the fields that it has, and the page that explains them. None is the rest."""
_GUIDES = {"VectorIndex": "retrieval", "GPUBudget": "gpu-budgets"}


def files() -> Iterator[tuple[str, str]]:
    pages: dict[str, tuple[str, list[str]]] = {}
    for definition in crds.definitions():
        names = definition["spec"]["names"]
        text = f"# {NOTICE}\n{crds.to_yaml(definition)}"
        yield f"crds/{GROUP}_{names['plural']}.yaml", text
        yield f"charts/shorttail/generated/{GROUP}_{names['plural']}.yaml", text
        schema = definition["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]
        if guide := _GUIDES.get(names["kind"]):
            tables = (line for part in ("spec", "status") for line in table(schema, part, None))
            pages[names["singular"]] = names["kind"], [see(guide), *tables]
        else:
            pages |= aideployment_pages(schema)
    pages["metrics"] = "The operator's metrics", list(metric_rows())
    pages["permissions"] = "The operator's permissions", list(right_rows())
    for name, (title, lines) in pages.items():
        yield f"docs/reference/{name}.md", page(title, lines)
    yield "docs/reference/README.md", page("Reference", index(pages))
    values = (ROOT / "charts/shorttail/values.yaml").read_text(encoding="utf-8")
    for name, text in chart.files(values, NOTICE):
        yield f"charts/shorttail/{name}", text


def aideployment_pages(schema: dict[str, Any]) -> dict[str, tuple[str, list[str]]]:
    pages, left = {}, {part: list(schema[part]["properties"]) for part in ("spec", "status")}
    for name, (title, part, fields, guide) in _PAGES.items():
        pages[name] = title, [see(guide), *table(schema, part, fields or left[part])]
        left[part] = [field for field in left[part] if field not in (fields or ())]
    if left["spec"]:
        sys.exit(f"No page of the reference has {left['spec']}. Add it to _PAGES.")
    return pages


def page(title: str, lines: Iterable[str]) -> str:
    return "\n".join((f"# {title}", "", f"<!-- {NOTICE} -->", "", *lines, ""))


def see(guide: str) -> str:
    return f"[The manual](../{guide}.md) explains these fields, with examples."


def index(pages: dict[str, tuple[str, list[str]]]) -> Iterator[str]:
    yield "Look up any field, metric or permission here. For a field, `kubectl explain` shows the"
    yield "same text, as in `kubectl explain aid.spec.sla.objectives`."
    yield ""
    yield from (f"- [{title}]({name}.md)" for name, (title, _) in pages.items())
    yield "- [The front door's metrics](front-door-metrics.md)"
    yield "- [Helm values](../../charts/shorttail/values.yaml)"


def table(schema: dict[str, Any], part: str, fields: Iterable[str] | None) -> Iterator[str]:
    known = schema[part]["properties"]
    chosen = schema[part] | {"properties": {name: known[name] for name in fields or known}}
    yield from ("", f"| Field of `{part}` | Type | Default | Meaning |", "|---|---|---|---|")
    yield from rows(chosen, "", {})


def metric_rows() -> Iterator[str]:
    yield "The operator serves these on port 8080, at `/metrics`. This table is about resources."
    yield "Each of its metrics has the labels `resource_namespace` and `resource`."
    yield from ("", "| Metric | More labels | Meaning |", "|---|---|---|")
    for gauge in metrics.GAUGES:
        yield f"| `{gauge.name}` | {', '.join(gauge.labels)} | {gauge.meaning} |"
    yield from ("", "These are about the operator itself:", "", "| Metric | Meaning |", "|---|---|")
    for family in REGISTRY.collect():
        if family.name.startswith("shorttail_"):
            name = family.name + "_total" * (family.type == "counter")
            yield f"| `{name}` | {family.documentation} |"


def right_rows() -> Iterator[str]:
    where = {"Watched": "Watched namespaces", "Cluster": "The cluster", "Own": "Its own namespace"}
    yield from (
        "The chart gives the operator these rights. [Security](../security.md) has more on them.",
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
