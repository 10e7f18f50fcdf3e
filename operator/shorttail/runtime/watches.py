"""Keeps the Cluster current: each kind is listed, and then watched from the list's version."""

import asyncio
import logging
import time
from collections import defaultdict
from collections.abc import Callable
from typing import NamedTuple

from shorttail.api import crds
from shorttail.kube import kinds
from shorttail.kube.client import ApiError, Client
from shorttail.kube.kinds import Kind
from shorttail.observe.cache.cluster import Cluster, Key
from shorttail.observe.cache.reading import READERS

RETRY_SECONDS = 1
LISTS_AT_ONCE = 16
ABSENT_SECONDS = 5
"""How often to look for a kind that is not installed, or a namespace that may not be read."""
INCIDENTAL = (kinds.POD_MONITOR, kinds.SCALED_OBJECT, kinds.GPU_BUDGET)
"""Serving does not depend on these kinds, so the operator works on if they cannot be listed."""
OPTIONAL = (kinds.HTTP_ROUTE, kinds.GATEWAY, *INCIDENTAL)

log = logging.getLogger(__name__)


class _Source(NamedTuple):
    kind: Kind
    namespace: str
    """Empty for the whole cluster."""


class Watches:
    def __init__(
        self, client: Client, cluster: Cluster, scope_changed: Callable[[], None], home: str = ""
    ) -> None:
        """`scope_changed` is called when a kind comes or goes, or a namespace can be read again."""
        self._client, self._cluster, self._scope_changed = client, cluster, scope_changed
        self._sources = [
            _Source(kind, namespace)
            for kind in READERS
            for namespace in (kind.namespaced and cluster.namespaces) or [""]
        ]
        if home and cluster.namespaces and home not in cluster.namespaces:
            self._sources.append(_Source(kinds.GPU_BUDGET, home))
        self._versions: dict[_Source, str] = {}
        """What to watch from. A source that has none must be listed."""
        self._forbidden: set[_Source] = set()
        self._turns: defaultdict[Kind, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._lists = asyncio.Semaphore(LISTS_AT_ONCE)
        cluster.unlisted.update(self._sources)

    def shows_all_of(self, namespace: str) -> bool:
        """Acting on part of a namespace would take what cannot be seen for deleted."""
        needed = (source for source in self._forbidden if source.kind not in INCIDENTAL)
        return all(source.namespace != namespace for source in needed)

    async def list_all(self) -> None:
        """PodMonitors can wait. ScaledObjects cannot, as they say which pools to leave alone."""
        needed = (source for source in self._sources if source.kind is not kinds.POD_MONITOR)
        await asyncio.gather(*map(self._list_first, needed))

    async def _list_first(self, source: _Source) -> None:
        while True:
            try:
                await self._list(source)
                return
            except ApiError as error:
                # With its budget unseen for a moment, a member would take any GPU that it liked.
                passing = source.kind is kinds.GPU_BUDGET and error.retryable
                if source.kind in INCIDENTAL and not passing:
                    return
                if not error.retryable or error.status == 404:
                    raise
                log.warning("Listing %s failed: %s", source.kind.plural, error)
                await asyncio.sleep(RETRY_SECONDS)

    async def run(self) -> None:
        await asyncio.gather(*map(self._follow, self._sources))

    async def _follow(self, source: _Source) -> None:
        failures = 0
        while True:
            try:
                if source in self._versions or await self._list(source):
                    await self._watch(source)
                else:
                    await self._wait_for_access(source)
                failures = 0
            except ApiError as error:
                # A gap in a watch can hide a deletion, which only a new list shows.
                self._versions.pop(source, None)
                if error.status != 410:
                    log.warning("Watching %s failed: %s", source.kind.plural, error)
                await asyncio.sleep(RETRY_SECONDS * min(failures, ABSENT_SECONDS))
                failures += 1

    async def _wait_for_access(self, source: _Source) -> None:
        if source in self._forbidden:
            await asyncio.sleep(ABSENT_SECONDS)
            return
        # Namespaces take turns to look for a kind, so that a hundred ask no more often than one.
        async with self._turns[source.kind]:
            if source.kind not in self._cluster.served:
                await asyncio.sleep(ABSENT_SECONDS)

    async def _watch(self, source: _Source) -> None:
        soonest = time.monotonic() + RETRY_SECONDS
        async for change, body in self._client.watch(*source, self._versions[source]):
            if change == "DELETED":
                self._cluster.remove(Key.of(source.kind, body), time.time())
            elif change != "BOOKMARK":
                self._cluster.put(source.kind, body)
            self._versions[source] = body["metadata"]["resourceVersion"]
        # A proxy may end every watch at once.
        await asyncio.sleep(soonest - time.monotonic())

    async def _list(self, source: _Source) -> bool:
        """False if the kind is not installed, or the namespace may not be read."""
        kind, namespace = source
        installed = kind in self._cluster.served
        gone = {key for key in self._cluster.keys(kind) if namespace in ("", key.namespace)}
        try:
            async with self._lists:
                async for page in self._client.pages(kind, namespace):
                    for body in page["items"]:
                        gone.discard(Key.of(kind, body))
                        self._cluster.put(kind, body)
            self._versions[source] = page["metadata"]["resourceVersion"]
            self._cluster.served.add(kind)
        except ApiError as error:
            if error.status == 403 and namespace:
                # A namespace that is deleted takes its Role along. The others must go on.
                if all(other.namespace != namespace for other in self._forbidden):
                    log.warning("Namespace %s cannot be read whole: %s", namespace, error)
                self._forbidden.add(source)
                return False
            if error.status != 404:
                raise
            if kind not in OPTIONAL:
                said = f"the cluster has no {kind.name} kind. {crds.UPGRADE}"
                raise ApiError(404, said) from error
            self._cluster.served.discard(kind)
        for key in gone:
            self._cluster.remove(key, time.time())
        changed = source in self._forbidden or installed != (kind in self._cluster.served)
        self._forbidden.discard(source)
        if changed or source in self._cluster.unlisted:
            self._cluster.mark_listed(source)
        if changed:
            self._scope_changed()
        return source in self._versions
