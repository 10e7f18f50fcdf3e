"""The chart's generated parts: its roles, its values schema and its dashboard."""

import json
import math
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import yaml

from shorttail.api.rights import RIGHTS

_DURATION = {"pattern": r"^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$"}
_REFINED: dict[str, dict[str, Any]] = {
    "image.pullPolicy": {"enum": ["Always", "IfNotPresent", "Never"]},
    "logFormat": {"enum": ["JSON", "Text"]},
    "namespaces": {"items": {"type": "string", "minLength": 1}, "uniqueItems": True},
    "prometheus.scrapeInterval": _DURATION,
    "prometheus.timeout": _DURATION,
    "prometheus.url": {"pattern": "^(https?://.+)?$"},
    "rbac.scaleTargets": {
        "items": {
            "type": "object",
            "required": ["apiGroup", "resource"],
            "additionalProperties": False,
            "properties": {
                "apiGroup": {"type": "string", "pattern": "^[-a-z0-9.]*$"},
                "resource": {"type": "string", "pattern": "^[a-z][-a-z0-9]*$"},
            },
        }
    },
    "replicas": {"minimum": 0},
    # To YAML, a tag such as 2 is a number.
    "image.tag": {"type": ["string", "integer"]},
}
_OPEN = ("resources", "dashboard.labels", "global")
_TYPES = {bool: "boolean", int: "integer", str: "string", list: "array", dict: "object"}

_SOURCE = {"type": "prometheus", "uid": "${datasource}"}
_CHOSEN = '{resource_namespace=~"$namespace", resource=~"$resource"}'
_PANELS = (
    (
        "Latency against target",
        "s",
        "objective",
        ("objective_latency_seconds", "objective_target_seconds"),
    ),
    (
        "Demand against forecast",
        "reqps",
        None,
        ("demand_requests_per_second", "forecast_requests_per_second"),
    ),
    ("Replicas", "none", "pool", ("recommended_replicas", "ready_replicas")),
    ("Weights", "percent", "pool", ("traffic_percent",)),
    ("Error budget burn rate", "none", "objective", ("objective_burn_rate",)),
    ("Queue", "none", "state", ("queue_requests",)),
    ("Longest wait in the queue", "s", None, ("queue_longest_wait_seconds",)),
    ("Index lag", "s", "copy", ("copy_lag_seconds",)),
)
_BUDGET_PANELS = (
    ("GPUs of the budget", "state", "gpu_budget_gpus{%s}"),
    ("GPUs in use, by member", "member", 'gpu_budget_member_gpus{%s, state="in_use"}'),
    ("GPUs short, by member", "member", 'gpu_budget_member_gpus{%s, state="short"}'),
)


def files(values: str, notice: str) -> Iterator[tuple[str, str]]:
    rules: defaultdict[str, str] = defaultdict(str)
    for right in RIGHTS:
        rule = {"apiGroups": [right.group], "resources": right.resources, "verbs": right.verbs}
        name = (right.helm_value or right.scope).removeprefix("rbac.").lower()
        rules[name] += f"# {right.purpose}\n{yaml.safe_dump([rule], default_flow_style=None)}"
    for name, text in rules.items():
        yield f"generated/rules-{name}.yaml", f"# {notice}\n{text}"
    schema = _schema(yaml.safe_load(values) | {"global": {}}, "")
    yield "values.schema.json", json.dumps(schema, indent=2) + "\n"
    yield "generated/dashboard.json", json.dumps(_dashboard(), indent=2) + "\n"


def _schema(default: Any, path: str) -> dict[str, Any]:
    """A value must be of its default's type, and a misspelt key is refused."""
    schema: dict[str, Any] = {"type": _TYPES[type(default)]}
    if isinstance(default, dict) and default and path not in _OPEN:
        inner = {key: _schema(value, f"{path}.{key}".lstrip(".")) for key, value in default.items()}
        schema |= {"additionalProperties": False, "properties": inner}
    return schema | _REFINED.get(path, {})


def _dashboard() -> dict[str, Any]:
    variables: list[dict[str, Any]] = [
        {"name": "datasource", "type": "datasource", "query": "prometheus"}
    ]
    for name, query in (
        ("namespace", "label_values(shorttail_condition, resource_namespace)"),
        (
            "resource",
            'label_values(shorttail_sla_state{resource_namespace=~"$namespace"}, resource)',
        ),
        ("gpu_budget", "label_values(shorttail_gpu_budget_gpus, resource)"),
    ):
        variables.append(
            {"name": name, "type": "query", "datasource": _SOURCE, "query": query, "refresh": 2}
        )
    panels = []
    for number, (title, unit, by, metrics) in enumerate(_PANELS):
        # An index has a name of its own, so every one in the namespace is shown.
        chosen = '{resource_namespace=~"$namespace"}' if by == "copy" else _CHOSEN
        targets = [
            {
                "refId": metric,
                "expr": f"max by ({by or ''}) (shorttail_{metric}{chosen})",
                "legendFormat": f"{metric.removeprefix('objective_').partition('_')[0]}"
                + (f" {{{{{by}}}}}" if by else ""),
            }
            for metric in metrics
        ]
        place = {"x": 12 * (number % 2), "y": 8 * (number // 2), "w": 12, "h": 8}
        panels.append(_panel(title, unit, place, targets))
    top = 8 * math.ceil(len(panels) / 2)
    row = {"x": 0, "y": top, "w": 24, "h": 1}
    panels.append({"type": "row", "title": "GPU budget", "gridPos": row})
    for number, (title, by, series) in enumerate(_BUDGET_PANELS):
        query = f"max by ({by}) (shorttail_{series})" % 'resource=~"$gpu_budget"'
        target = {"refId": by, "expr": query, "legendFormat": f"{{{{{by}}}}}"}
        panels.append(
            _panel(title, "none", {"x": 8 * number, "y": top + 1, "w": 8, "h": 8}, [target])
        )
    return {
        "uid": "shorttail",
        "title": "Shorttail",
        "schemaVersion": 39,
        "time": {"from": "now-6h", "to": "now"},
        "templating": {"list": variables},
        "panels": [{"id": number + 1} | panel for number, panel in enumerate(panels)],
    }


def _panel(
    title: str, unit: str, place: dict[str, int], targets: list[dict[str, str]]
) -> dict[str, Any]:
    return {
        "type": "timeseries",
        "title": title,
        "datasource": _SOURCE,
        "gridPos": place,
        "fieldConfig": {"defaults": {"unit": unit, "min": 0}, "overrides": []},
        "targets": targets,
    }
