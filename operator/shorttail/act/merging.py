"""Merging a user's podTemplate over a generated one."""

from typing import Any

from shorttail.act.renderings import Rules

_KEYS = {
    "volumeMounts": ("mountPath",),
    "volumeDevices": ("devicePath",),
    # A port under a generated name moves that port, as two of one name would be refused.
    "ports": ("name", "containerPort"),
}
"""What identifies an entry of a list, where Kubernetes does not use its name."""


def overlay(base: Any, changes: Any, rules: Rules, field: str = "") -> Any:
    """Mappings merge by key. In a list of them, an entry merges with its like, or else is added."""
    if isinstance(base, dict) and isinstance(changes, dict):
        return base | {k: overlay(base.get(k), value, rules, k) for k, value in changes.items()}
    if not (isinstance(base, list) and isinstance(changes, list)):
        return changes
    entries = [*base, *changes]
    if not all(isinstance(entry, dict) for entry in entries):
        return changes
    if rules is Rules.FIRST:
        if not all(isinstance(entry.get("name"), str) for entry in entries):
            return entries
        generated, given = ({entry["name"]: entry for entry in each} for each in (base, changes))
        return list(overlay(generated, given, rules).values())

    merged = list(base)
    for change in changes:
        key = next((key for key in _KEYS.get(field, ()) if key in change), "name")
        like = (at for at, entry in enumerate(merged) if _same(entry, change, key))
        if (at := next(like, None)) is None:
            merged.append(change)
        else:
            merged[at] = overlay(merged[at], change, rules)
    return merged


def _same(entry: dict[str, Any], change: dict[str, Any], key: str) -> bool:
    one_protocol = entry.get("protocol", "TCP") == change.get("protocol", "TCP")
    return key in change and entry.get(key) == change[key] and one_protocol
