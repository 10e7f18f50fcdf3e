"""A revision: the fields of a spec that shape the primary model's pods.

Each pool's Deployment carries its revision in an annotation. So the last good one outlives both
the operator and the resource's status.
"""

import json
from typing import Any, Self

from pydantic.alias_generators import to_camel

from shorttail.api.aideployment import AIDeploymentSpec
from shorttail.api.fields import Model
from shorttail.api.names import digest

LONGEST_TEXT = 1 << 17
"""Half of what Kubernetes allows for all the annotations of an object."""

_POD_FIELDS = {
    *("image", "source", "command", "args", "health_path", "gpus", "gpu_resource_name"),
    *("startup_timeout", "drain", "graceful_shutdown", "cache", "hugging_face_token"),
    *("pod_template", "bucket_edges"),
}


class Revision(Model):
    interface: dict[str, Any]
    """What two pods must share to serve side by side: the engine, the model's name and the port."""
    model: dict[str, Any]
    warm_up: list[dict[str, Any]]

    @classmethod
    def of(cls, spec: AIDeploymentSpec) -> Self:
        model = spec.model
        return cls(
            interface={"engine": model.engine.value, "name": spec.public_name, "port": model.port},
            # Without defaults, a field that a later release adds changes no revision.
            model=model.model_dump(
                mode="json", by_alias=True, exclude_defaults=True, include=_POD_FIELDS
            ),
            warm_up=[request.to_json() for request in spec.prewarm.requests],
        )

    @property
    def text(self) -> str:
        return json.dumps(dict(self), sort_keys=True, separators=(",", ":"))

    @property
    def name(self) -> str:
        return digest(self.text)

    def put_into(self, spec: dict[str, Any]) -> dict[str, Any]:
        """A spec as it is stored, with this revision in place of its own."""
        own = set(map(to_camel, _POD_FIELDS))
        model = {field: value for field, value in spec["model"].items() if field not in own}
        # The name may have been left to the source, which is about to change.
        model |= {"name": name} if (name := self.interface.get("name")) else {}
        prewarm = spec.get("prewarm", {}) | {"requests": self.warm_up}
        return spec | {"model": model | self.model, "prewarm": prewarm}
