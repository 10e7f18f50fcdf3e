"""What a resource's status says is wrong. Anyone may have written it, so no field is trusted."""

from collections.abc import Iterator
from typing import Any

from shorttail.api.conditions import Condition, ConditionType, Reason
from shorttail.api.fields import Model
from shorttail.api.status import AIDeploymentStatus
from shorttail.explain import events
from shorttail.kube.kinds import Body


def damage(resource: Body, model: type[Model]) -> str | None:
    _, dropped = model.salvaged(resource.get("status"))
    return f"status.{dropped[0]} cannot be read." if dropped else None


def conditions(body: Body) -> list[Condition]:
    """Of an object of any kind. One that is damaged still counts for what it does say."""
    found = _mapping(body.get("status")).get("conditions")
    return [_condition(_mapping(entry)) for entry in found] if isinstance(found, list) else []


def holds(body: Body, kind: str) -> bool:
    return any((c.type, c.status) == (kind, "True") for c in conditions(body))


def faults(resource: Body, model: type[Model]) -> Iterator[str]:
    """What keeps it from being Ready, unless that passes by itself, and an unreadable status."""
    ready = [each for each in conditions(resource) if each.type == ConditionType.READY]
    for notice in events.transitions((), ready):
        if notice.warning:
            yield f"{notice.reason}: {notice.message}"
    if unreadable := damage(resource, model):
        yield unreadable


def remarks(resource: Body, model: type[Model]) -> Iterator[str]:
    """What has not settled yet, and what is wrong though it serves, such as a breach."""
    if not (found := conditions(resource)):
        yield "It has no status. Check that the operator watches its namespace."
    elif resource["status"].get("observedGeneration") != resource["metadata"].get("generation"):
        yield "The operator has not seen the latest edit."
    for each in found:
        if each.status == "False" or (each.type == ConditionType.READY and each.status != "True"):
            yield f"{each.reason}: {each.message}"
    if isinstance(status := model.readable(resource.get("status")), AIDeploymentStatus):
        budget = status.sla and status.sla.budget and status.sla.budget.warning
        for warning in filter(None, (*(status.warnings or ()), budget)):
            yield f"{Reason.SPEC_WARNING}: {warning}"
        if status.reason in (Reason.TRAFFIC_CUT, Reason.SLOW_RETRIEVAL):
            yield f"{status.reason}: {status.summary}"


def _condition(entry: Body) -> Condition:
    said: Body = {
        name: str(entry.get(name, "")) for name in ("type", "status", "reason", "message")
    }
    return Condition.model_construct(**said)


def _mapping(value: Any) -> Body:
    return value if isinstance(value, dict) else {}
