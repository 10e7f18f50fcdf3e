"""An API server in memory, behind the real client's requests, whose writes fail on demand."""

import asyncio
import copy
import itertools
import json
from collections import namedtuple
from enum import Enum

import jsonpatch

from shorttail.api.times import stamp
from shorttail.kube import kinds
from shorttail.kube.client import ApiError, Client
from shorttail.observe.cache.reading import READERS
from tests.support.objects import NOW

Write = namedtuple("Write", "method kind name part")


class Failure(Enum):
    REFUSED = 403
    UNAVAILABLE = 503
    TIMED_OUT = "timed out"
    ANSWER_LOST = "applied, and then the connection broke"
    HANGS = "never answered"


class FakeApi(Client):
    def __init__(self):
        self.objects, self.writes, self.events, self.changes = {}, [], [], []
        self.fails = lambda write: None
        """Gives the Failure of a write, if any."""
        self.list_errors = {}
        """The status that answers a list, by kind and namespace."""
        self._versions, self._gaps = itertools.count(1), 0

    def __getitem__(self, key):
        kind, name = key
        return self.objects[kind, "ns", name]

    def store(self, kind, body):
        body = copy.deepcopy(body)
        metadata = body["metadata"]
        key = kind, metadata.get("namespace", ""), metadata["name"]
        old = self.objects.get(key, {})
        body = ({"status": old["status"]} if "status" in old else {}) | body
        was = old.get("metadata") or {"uid": f"uid-{next(self._versions)}", "generation": 0}
        metadata |= {
            "uid": was["uid"],
            "generation": was["generation"] + (not old or old.get("spec") != body.get("spec")),
            "resourceVersion": was.get("resourceVersion"),
        }
        metadata.setdefault("creationTimestamp", stamp(NOW - 1000))
        if body != old:
            metadata["resourceVersion"] = str(next(self._versions))
            self.objects[key] = body
            self._record("MODIFIED", kind, body)
        return body

    def delete(self, kind, name, namespace="ns"):
        body = self.objects.pop((kind, namespace, name))
        version = {"resourceVersion": str(next(self._versions))}
        self._record("DELETED", kind, body | {"metadata": body["metadata"] | version})

    def lose_history(self):
        """As etcd's compaction does: every watch ends, and what it has not told is lost."""
        self.changes.clear()
        self._gaps += 1

    async def request(self, method, path, body=None, *, query=None, content_type=""):
        await asyncio.sleep(0)
        kind, namespace, name, part = _parse(path)
        if method == "GET":
            return self._list(kind, namespace)
        if kind is kinds.EVENT:
            self.events.append(body)
            return body
        self.writes.append(write := Write(method, kind, name, part))
        failure = self.fails(write)
        if failure is Failure.HANGS:
            await asyncio.Event().wait()
        if failure in (None, Failure.ANSWER_LOST):
            sent = json.loads(body) if isinstance(body, bytes) else body
            answer = self._carry_out(write, namespace, sent)
        if failure:
            raise ApiError(failure.value if isinstance(failure.value, int) else 0, failure.name)
        return answer

    async def watch(self, kind, namespace=None, since=None):
        gaps, version = self._gaps, int(since)
        while gaps == self._gaps:
            for change, its_kind, body in list(self.changes):
                metadata = body["metadata"]
                near = its_kind is kind and namespace in ("", metadata.get("namespace"))
                if near and int(metadata["resourceVersion"]) > version:
                    version = int(metadata["resourceVersion"])
                    yield change, body
            await asyncio.sleep(0.005)
        raise ApiError(410, "too old resource version")

    def _record(self, change, kind, body):
        self.changes.append((change, kind, body))

    def _list(self, kind, namespace):
        if status := self.list_errors.get((kind, namespace)):
            raise ApiError(status, "cannot list")
        near = (b for (k, ns, _), b in self.objects.items() if k is kind and namespace in ("", ns))
        return {"items": list(near), "metadata": {"resourceVersion": str(next(self._versions))}}

    def _carry_out(self, write, namespace, sent):
        old = copy.deepcopy(self.objects.get((write.kind, namespace, write.name)))
        if old is None and (write.part or write.method == "DELETE"):
            raise ApiError(404, "not found")
        if write.method == "DELETE":
            return self.delete(write.kind, write.name, namespace)
        if write.part == "status":
            sent = old | {"status": sent["status"]}
        elif write.part == "scale":
            sent = old | {"spec": old["spec"] | sent["spec"]}
        elif isinstance(sent, list):
            sent = jsonpatch.apply_patch(old, sent)
        return self.store(write.kind, sent)


def _parse(path):
    for kind in (*READERS, kinds.EVENT):
        if (rest := path.removeprefix(kind.path().removesuffix(kind.plural))) != path:
            parts = rest.split("/")
            namespace, parts = (parts[1], parts[2:]) if parts[0] == "namespaces" else ("", parts)
            if parts[0] == kind.plural:
                return kind, namespace, *[*parts, None, None][1:3]
    raise ApiError(404, path)
