"""Keeps the Cluster current: kopf for changes, and our own listing for what a watch can miss.

Only kopf's event handlers are used. Its timers and change handlers put finalizers and annotations
on objects, and a finalizer would block deletion once the operator is gone.
"""

import asyncio
import logging
import time
from collections.abc import AsyncIterator
from datetime import UTC, datetime, timedelta
from typing import Any, cast

import kopf

from shorttail.api import crds
from shorttail.kube import client as kube
from shorttail.kube import kinds
from shorttail.kube.client import ApiError, Client
from shorttail.kube.kinds import Body, Kind
from shorttail.observe.cluster import Cluster, Key
from shorttail.observe.records import READERS

RELIST_SECONDS = 300
ABSENT_KIND_SECONDS = 5
OPTIONAL = (kinds.HTTP_ROUTE, kinds.GATEWAY, kinds.POD_MONITOR, kinds.SCALED_OBJECT)

log = logging.getLogger(__name__)


class Watches:
    def __init__(self, client: Client, cluster: Cluster) -> None:
        self._client, self._cluster = client, cluster
        self._lost: set[str] = set()
        self._restart = asyncio.Event()
        self._heard: dict[Kind, set[Key]] = {}

    async def list_all(self) -> None:
        for kind in READERS:
            await self._list(kind)

    async def keep_listing(self) -> None:
        """Heals deletions that happened while a watch was down, and notices new kinds."""
        listed_at = time.monotonic()
        while True:
            await asyncio.sleep(ABSENT_KIND_SECONDS)
            everything = time.monotonic() - listed_at >= RELIST_SECONDS
            try:
                for kind in READERS:
                    absent = kind not in self._cluster.served
                    if everything or absent:
                        await self._list(kind)
                    if absent and kind in self._cluster.served and self._cluster.namespaces:
                        log.info(
                            "%s has been installed. Ending, to start again and watch it", kind.name
                        )
                        self._restart.set()
                listed_at = time.monotonic() if everything else listed_at
                for namespace in sorted(self._lost):
                    if await self._may_list(namespace):
                        log.info("Namespace %s is back. Ending, to start again", namespace)
                        self._restart.set()
            except ApiError as error:
                log.warning("Listing failed, and will be tried again: %s", error)

    async def watch(self) -> None:
        """Returns on SIGTERM or SIGINT."""
        registry = kopf.OperatorRegistry()
        kopf.on.login(registry=registry)(_login)
        for kind in READERS:
            register = kopf.on.event(
                kind.group, kind.version, kind.plural, registry=registry, param=kind
            )
            register(self._on_event)
        settings = kopf.OperatorSettings()
        settings.posting.enabled = False
        # kopf strips its finalizer from whatever it watches, and the default name is shared.
        settings.persistence.finalizer = "shorttail.dev/unused"
        settings.watching.server_timeout = 300
        settings.watching.client_timeout = 330
        settings.watching.connect_timeout = 10
        settings.watching.chunk_size = 50
        # kopf's worker for an object holds its whole body for as long as it idles.
        settings.queueing.idle_timeout = 0.1
        settings.networking.request_timeout = 30
        settings.networking.trust_env = True
        # Scanning for kinds goes with scanning for namespaces, which Roles do not allow.
        namespaces = self._cluster.namespaces
        settings.scanning.disabled = bool(namespaces)
        await kopf.operator(
            registry=registry,
            settings=settings,
            standalone=True,
            # Or else kopf looks up the user's name, and a container's user has none.
            identity=cast(Any, "shorttail"),
            clusterwide=not namespaces,
            namespaces=[each for each in namespaces if each not in self._lost],
            stop_flag=self._restart,
        )

    async def _on_event(self, event: kopf.RawEvent, param: Any = None, **_: Any) -> None:
        body = dict(event["object"])
        key = Key.of(param, body)
        if key.namespace in self._lost:
            return
        self._heard.get(param, set()).add(key)
        if event["type"] == "DELETED":
            self._cluster.remove(key, time.time())
        else:
            self._cluster.put(param, body)

    async def _items(self, kind: Kind, namespace: str) -> AsyncIterator[Body]:
        if namespace in self._lost:
            return
        try:
            async for body in self._client.items(kind, namespace):
                yield body
        except ApiError as error:
            if not (namespace and error.status == 403):
                raise
            # A namespace that is deleted takes its Role along. The others must go on.
            log.warning("Namespace %s is left out until it can be read: %s", namespace, error)
            self._lost.add(namespace)
            # Acting on part of a namespace would take what cannot be seen for deleted.
            for resource in (kinds.AI_DEPLOYMENT, kinds.VECTOR_INDEX):
                for key in [k for k in self._cluster.keys(resource) if k.namespace == namespace]:
                    self._cluster.remove(key, time.time())

    async def _may_list(self, namespace: str) -> bool:
        for kind in (kind for kind in READERS if kind.namespaced):
            try:
                await self._client.request("GET", kind.path(namespace), query={"limit": "1"})
            except ApiError as error:
                if error.status != 404:
                    return False
        return True

    async def _list(self, kind: Kind) -> None:
        # What the watch reports during the listing is newer than the listing.
        heard = self._heard[kind] = set()
        unlisted = set(self._cluster.keys(kind))
        try:
            for namespace in (kind.namespaced and self._cluster.namespaces) or [""]:
                async for body in self._items(kind, namespace):
                    key = Key.of(kind, body)
                    unlisted.discard(key)
                    if key not in heard:
                        self._cluster.put(kind, body)
            self._cluster.served.add(kind)
        except ApiError as error:
            if error.status != 404:
                raise
            if kind not in OPTIONAL:
                raise ApiError(
                    404, f"the cluster has no {kind.name} kind. {crds.UPGRADE}"
                ) from error
            self._cluster.served.discard(kind)
        finally:
            del self._heard[kind]
        for key in unlisted - heard:
            self._cluster.remove(key, time.time())


async def _login(**_: Any) -> kopf.ConnectionInfo:
    """The same credentials as for writes. They expire, so that kopf picks up a rotated token."""
    configuration, _namespace = await kube.configure()
    bearer = (await configuration.auth_settings()).get("BearerToken", {})
    scheme, _space, token = (bearer.get("value") or "").partition(" ")
    return kopf.ConnectionInfo(
        server=configuration.host,
        ca_path=configuration.ssl_ca_cert,
        insecure=not configuration.verify_ssl,
        scheme=scheme or None,
        token=token or None,
        certificate_path=configuration.cert_file,
        private_key_path=configuration.key_file,
        trust_env=True,
        expiration=datetime.now(UTC) + timedelta(minutes=10),
    )
