"""The simulator's API server, with what only tests need: watches, JSON patches and hangs."""

import asyncio
import copy

import jsonpatch

from shorttail.api.times import stamp
from shorttail.kube.client import ApiError
from shorttail.sim.apiserver import ApiServer
from tests.support.objects import NOW


class FakeApi(ApiServer):
    def __init__(self):
        super().__init__(stamp(NOW - 1000))
        self.hangs = lambda path: False
        """Whether a write is never answered."""
        self.list_errors = {}
        """The status that answers a list, by kind and namespace."""
        self.hanging = self._gaps = 0

    def __getitem__(self, key):
        kind, name = key
        return self.objects[kind, "ns", name]

    def store(self, kind, body):
        return super().store(kind, copy.deepcopy(body))

    def delete(self, kind, name, namespace="ns"):
        return super().delete(kind, name, namespace)

    def lose_history(self):
        """As etcd's compaction does: every watch ends, and what it has not told is lost."""
        self.changes.clear()
        self._gaps += 1

    async def request(self, method, path, *rest, **options):
        await asyncio.sleep(0)
        if method != "GET" and self.hangs(path):
            self.hanging += 1
            await asyncio.Event().wait()
        return await super().request(method, path, *rest, **options)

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

    def _list(self, kind, namespace):
        if status := self.list_errors.get((kind, namespace)):
            raise ApiError(status, "cannot list")
        return super()._list(kind, namespace)

    def _carry_out(self, write, namespace, sent):
        if isinstance(sent, list):
            sent = jsonpatch.apply_patch(self.objects[write.kind, namespace, write.name], sent)
        return super()._carry_out(write, namespace, sent)
