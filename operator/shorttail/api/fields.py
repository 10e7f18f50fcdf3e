"""The base model, and field types that carry their own validation into the CRD."""

import json
from collections import defaultdict
from collections.abc import Callable, Collection
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError, ValidationInfo
from pydantic.alias_generators import to_camel

from shorttail.api import durations, times

MOST_LEVELS = 64
"""Of nesting in a schemaless field. A pod template with affinity rules has about a dozen."""
_STORED = object()


class Model(BaseModel):
    model_config = ConfigDict(
        alias_generator=to_camel,
        populate_by_name=True,
        frozen=True,
        use_attribute_docstrings=True,
    )

    @classmethod
    def readable(cls, stored: Any) -> Self:
        """A stored status, without the fields that something else has mangled."""
        return cls.salvaged(stored)[0]

    @classmethod
    def salvaged(cls, stored: Any) -> tuple[Self, list[str]]:
        """What `readable` gives, and the paths of the fields that it leaves out."""
        kept = stored if isinstance(stored, dict) else {}
        dropped: list[str] = []
        while True:
            try:
                return cls.model_validate(kept, context=_STORED), dropped
            except ValidationError as invalid:
                # An object that lacks a field that it needs goes as a whole.
                paths = {
                    e["loc"][: -1 if e["type"] == "missing" else None] for e in invalid.errors()
                }
                dropped += sorted(".".join(map(str, path)) for path in paths)
                less = _without(kept, paths)
                kept = {} if less == kept else less

    def to_json(self) -> dict[str, Any]:
        return self.model_dump(mode="json", by_alias=True, exclude_none=True)


def _without(value: Any, paths: Collection[tuple[int | str, ...]]) -> Any:
    below = defaultdict(set)
    for first, *rest in paths:
        below[first].add(tuple(rest))
    entries = value.items() if isinstance(value, dict) else enumerate(value)
    kept = {
        key: _without(item, below[key]) if below[key] else item
        for key, item in entries
        if () not in below[key]
    }
    return kept if isinstance(value, dict) else list(kept.values())


def _when_stored(holds: Callable[[Any], bool]) -> AfterValidator:
    """A check on a stored status alone. It is not in the CRD, where it could refuse a write."""

    def check(value: Any, info: ValidationInfo) -> Any:
        if info.context is _STORED and not holds(value):
            raise ValueError("is out of range")
        return value

    return AfterValidator(check)


def rule(expression: str, message: str, field: str | None = None) -> dict[str, str]:
    """A CEL rule that the API server enforces, reported against `field`."""
    return {"rule": expression, "message": message} | ({"fieldPath": f".{field}"} if field else {})


def later_rules(expression: str, message: str, field: str) -> tuple[dict[str, Any], ...]:
    """A rule added after the first release. A stored spec that breaks it can still be edited."""
    on_create = rule(f"oldSelf.hasValue() || ({expression})", message, field)
    on_update = rule(
        f"({expression}) || !({expression.replace('self', 'oldSelf')})", message, field
    )
    return on_create | {"optionalOldSelf": True}, on_update


def rules(*checks: dict[str, Any]) -> dict[str, Any]:
    return {"x-kubernetes-validations": list(checks)}


def checked(*checks: dict[str, Any]) -> ConfigDict:
    return ConfigDict(json_schema_extra=rules(*checks))


def keyed_by(key: str) -> dict[str, Any]:
    """Makes the API server refuse two list entries with the same key."""
    return {"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": [key]}


def _spelled(pattern: str, message: str, max_length: int) -> Any:
    # A CEL rule can say what is wanted; a `pattern` would only show the user a regex.
    check = rule(f"self.matches(r'^({pattern})$')", message)
    return Field(max_length=max_length, json_schema_extra=rules(check))


def _parses(text: str) -> str:
    durations.seconds(text)
    return text


def _small_enough(content: dict[str, Any]) -> dict[str, Any]:
    # A schema cannot limit what it does not describe.
    level: list[Any] = [content]
    for _ in range(MOST_LEVELS):
        inside = (each.values() if isinstance(each, dict) else each for each in level)
        level = [item for items in inside for item in items if isinstance(item, dict | list)]
    if level:
        raise ValueError(f"must be nested at most {MOST_LEVELS} levels deep")
    if len(json.dumps(content)) > 1 << 16:
        raise ValueError("must be at most 64 KiB as JSON")
    return content


_DURATION = r"([0-9]{1,6}(\.[0-9]+)?(ms|s|m|h))+"
_DNS_LABEL = "[a-z0-9]([-a-z0-9]*[a-z0-9])?"
LABEL_NAME = "[a-zA-Z_][a-zA-Z0-9_.]*"

Duration = Annotated[
    str,
    _spelled(_DURATION, "must be a duration with a unit, such as 750ms, 1.5s or 2m", 24),
    AfterValidator(_parses),
]
Period = Annotated[
    str,
    _spelled(
        "([1-9]|[1-9][0-9]|[1-6][0-9]{2}|7[01][0-9]|720)h|([1-9]|[12][0-9]|3[01])d",
        "must be whole hours or days, up to 720h or 31d",
        4,
    ),
]
TimeOfDay = Annotated[
    str,
    _spelled(
        "([01]?[0-9]|2[0-3]):[0-5][0-9](:[0-5][0-9])?|24:00",
        'must be a 24-hour time, such as "08:00"',
        8,
    ),
]
Name = Annotated[str, Field(max_length=63, pattern=f"^{_DNS_LABEL}$")]
ObjectName = Annotated[str, Field(max_length=253, pattern=rf"^{_DNS_LABEL}(\.{_DNS_LABEL})*$")]
RegionName = Annotated[
    str, Field(max_length=63, pattern="^[a-zA-Z0-9]([-a-zA-Z0-9_.]*[a-zA-Z0-9])?$")
]
Hostname = Annotated[str, Field(max_length=253, pattern=rf"^(\*\.)?{_DNS_LABEL}(\.{_DNS_LABEL})*$")]
MetricName = Annotated[str, Field(max_length=200, pattern="^[a-zA-Z_:][a-zA-Z0-9_:.]*$")]
Labels = Annotated[
    dict[str, Annotated[str, Field(max_length=256)]],
    Field(
        max_length=8,
        json_schema_extra=rules(
            rule(
                f"self.all(k, k.matches('^{LABEL_NAME}$') && !k.startsWith('__'))",
                "keys must be Prometheus label names",
            )
        ),
    ),
]
Port = Annotated[int, Field(ge=1, le=65535)]
Replicas = Annotated[int, Field(ge=0, le=1000)]
Percentile = Annotated[float, Field(gt=0, lt=100)]
Text = Annotated[str, Field(min_length=1, max_length=512)]
AbsolutePath = Annotated[str, Field(max_length=256, pattern=r"^/\S*$")]
Schemaless = Annotated[dict[str, Any], AfterValidator(_small_enough)]
Argument = Annotated[str, Field(max_length=8192)]

# For the fields of a status that the next decision builds on.
Timestamp = Annotated[str, _when_stored(lambda text: 0 < times.moment(text) < times.FOR_EVER)]
Count = Annotated[int, _when_stored(lambda count: 0 <= count <= 1_000_000)]
Requests = Annotated[int, _when_stored(lambda count: 0 <= count < 1e12)]
Amount = Annotated[float, _when_stored(lambda amount: 0 <= amount < 1e12)]
Percent = Annotated[float, _when_stored(lambda percent: 0 <= percent <= 100)]
WholePercent = Annotated[int, _when_stored(lambda percent: 0 <= percent <= 100)]
