"""An API server in memory, behind the real client's requests. Its writes fail on demand."""

import itertools
import json
from collections.abc import Callable, Mapping
from enum import Enum
from typing import Any, NamedTuple

from shorttail.kube import kinds
from shorttail.kube.client import ApiError, Client
from shorttail.kube.kinds import Body, Kind
from shorttail.observe.cache.cluster import Key
from shorttail.observe.cache.reading import READERS


class Write(NamedTuple):
    method: str
    kind: Kind
    name: str
    part: str | None
    """The subresource, such as `status`."""


class Failure(Enum):
    REFUSED = 403
    OVER_DISRUPTION_BUDGET = 429
    UNAVAILABLE = 503
    TIMED_OUT = "timed out"
    ANSWER_LOST = "applied, and then the connection broke"


class ApiServer(Client):
    """It checks no schema, and an apply replaces the object: there is one field manager."""

    def __init__(self, created: str) -> None:
        self.default_namespace = "default"
        self.objects: dict[tuple[Kind, str, str], Body] = {}
        """None is ever changed in place."""
        self.changes: list[tuple[str, Kind, Body]] = []
        """What a watch would deliver, and evictions."""
        self.writes: list[Write] = []
        """Those that were tried."""
        self.events: list[Body] = []
        self.fails: Callable[[Write], Failure | None] = lambda write: None
        self.may_disrupt: Callable[[str], bool] = lambda pod: True
        self._created, self._versions = created, itertools.count(1)

    def store(self, kind: Kind, body: Body) -> Body:
        key = Key.of(kind, body)
        old = self.objects.get(key, {})
        was = old.get("metadata") or {"uid": f"uid-{next(self._versions)}", "generation": 0}
        metadata = {"creationTimestamp": self._created} | body["metadata"]
        metadata |= {
            "uid": was["uid"],
            "generation": was["generation"] + (not old or old.get("spec") != body.get("spec")),
            "resourceVersion": was.get("resourceVersion"),
        }
        body = (
            ({"status": old["status"]} if "status" in old else {}) | body | {"metadata": metadata}
        )
        if body != old:
            metadata["resourceVersion"] = str(next(self._versions))
            self.objects[key] = body
            self.changes.append(("MODIFIED", kind, body))
        return body

    def delete(self, kind: Kind, name: str, namespace: str) -> Body:
        body = self.objects.pop((kind, namespace, name))
        metadata = body["metadata"] | {"resourceVersion": str(next(self._versions))}
        self.changes.append(("DELETED", kind, body | {"metadata": metadata}))
        return body

    async def request(
        self,
        method: str,
        path: str,
        body: Any = None,
        *,
        query: Mapping[str, str] | None = None,
        content_type: str = "",
    ) -> Body:
        kind, namespace, name, part = _parse(path)
        if method == "GET":
            return self._list(kind, namespace)
        if kind is kinds.EVENT:
            self.events.append(body)
            return {}
        self.writes.append(write := Write(method, kind, name, part))
        failure = self.fails(write)
        if failure in (None, Failure.ANSWER_LOST):
            sent = json.loads(body) if isinstance(body, bytes) else body
            answer = self._carry_out(write, namespace, sent)
        if failure:
            raise ApiError(failure.value if isinstance(failure.value, int) else 0, failure.name)
        return answer

    def _list(self, kind: Kind, namespace: str) -> Body:
        near = (b for (k, ns, _), b in self.objects.items() if k is kind and namespace in ("", ns))
        return {"items": list(near), "metadata": {"resourceVersion": str(next(self._versions))}}

    def _carry_out(self, write: Write, namespace: str, sent: Any) -> Body:
        old = self.objects.get((write.kind, namespace, write.name), {})
        if not old and (write.part or write.method == "DELETE"):
            raise ApiError(404, "not found")
        if write.method == "DELETE":
            return self.delete(write.kind, write.name, namespace)
        if write.part == "eviction":
            if not self.may_disrupt(write.name):
                raise ApiError(429, "It would violate the pod's disruption budget.")
            self.changes.append(("EVICTED", write.kind, old))
            return {}
        if write.part == "status":
            sent = old | {"status": sent["status"]}
        elif write.part == "scale":
            sent = old | {"spec": old["spec"] | sent["spec"]}
        return self.store(write.kind, sent)


def _parse(path: str) -> tuple[Kind, str, str, str | None]:
    for kind in (kinds.AI_DEPLOYMENT, *READERS, kinds.EVENT):
        if (rest := path.removeprefix(kind.path().removesuffix(kind.plural))) != path:
            parts = rest.split("/")
            namespace, parts = (parts[1], parts[2:]) if parts[0] == "namespaces" else ("", parts)
            if parts[0] == kind.plural:
                _, name, part, *_ = *parts, "", ""
                return kind, namespace, name, part or None
    raise ApiError(404, path)
