"""One writer at a time, through a Lease.

Each replica times the Lease on its own monotonic clock, so the clocks of nodes need not agree. The
holder may write for less time than the others wait.
"""

import asyncio
import contextlib
import logging
import os
import secrets
import socket
import time
from collections.abc import Callable
from datetime import UTC, datetime

from shorttail.kube import kinds
from shorttail.kube.client import ApiError, Client
from shorttail.kube.kinds import Body

DURATION_SECONDS = 13
WRITING_SECONDS = 10
RENEW_SECONDS = 2
WATCH_SECONDS = 1

log = logging.getLogger(__name__)


class Lease:
    def __init__(
        self, client: Client, namespace: str, name: str, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self.identity = (
            f"{os.environ.get('HOSTNAME') or socket.gethostname()}_{secrets.token_hex(4)}"
        )
        self._client, self._namespace, self._name, self._clock = client, namespace, name, clock
        self._writing_until = -1.0
        self._seen: tuple[str, float] = ("", 0)
        """The Lease's version, and when it was first seen."""
        self._ours: Body | None = None

    def seconds_left(self) -> float:
        return self._writing_until - self._clock()

    async def acquire(self) -> None:
        while not await self.attempt():
            await asyncio.sleep(WATCH_SECONDS)
        log.info("Leading, as %s", self.identity)

    async def keep(self) -> None:
        """Returns when another has held it, as what this one remembers is then out of date."""
        while True:
            await asyncio.sleep(RENEW_SECONDS)
            if await self.attempt() is False:
                return

    async def release(self) -> None:
        """Spares the next leader the wait. Nothing may be writing any more."""
        self._writing_until = -1
        if lease := self._ours:
            with contextlib.suppress(ApiError, TimeoutError):
                async with asyncio.timeout(RENEW_SECONDS):
                    await self._store(lease | {"spec": lease["spec"] | {"holderIdentity": ""}})

    async def attempt(self) -> bool | None:
        """Whether this replica holds it now. None if the API server could not say."""
        began = self._clock()
        try:
            async with asyncio.timeout(WRITING_SECONDS / 2):
                if (lease := self._claim(await self._read())) is None:
                    self._writing_until, self._ours = -1, None
                    return False
                self._ours = await self._store(lease)
        except (ApiError, TimeoutError) as error:
            log.warning("The Lease could not be read or written: %s", str(error) or "timed out")
            return None
        self._writing_until = began + WRITING_SECONDS
        return True

    def _claim(self, lease: Body) -> Body | None:
        spec, version = lease["spec"], lease["metadata"].get("resourceVersion", "")
        if version != self._seen[0]:
            self._seen = (version, self._clock())
        now = f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%S.%fZ}"
        if spec.get("holderIdentity") == self.identity:
            return lease | {"spec": spec | {"renewTime": now}}
        waited = self._clock() - self._seen[1]
        if self._ours or (
            spec.get("holderIdentity") and waited < spec.get("leaseDurationSeconds", 0)
        ):
            return None
        taken = {
            "holderIdentity": self.identity,
            "leaseDurationSeconds": DURATION_SECONDS,
            "acquireTime": now,
            "renewTime": now,
            "leaseTransitions": spec.get("leaseTransitions", -1) + 1,
        }
        return lease | {"spec": taken}

    async def _read(self) -> Body:
        try:
            return await self._client.get(kinds.LEASE, self._namespace, self._name)
        except ApiError as error:
            if error.status != 404:
                raise
        labels = {"app.kubernetes.io/managed-by": "shorttail"}
        return {"metadata": {"name": self._name, "labels": labels}, "spec": {}}

    async def _store(self, lease: Body) -> Body:
        """The version in it makes this fail if another replica has written since it was read."""
        if "resourceVersion" in lease["metadata"]:
            return await self._client.request(
                "PUT", kinds.LEASE.path(self._namespace, self._name), lease
            )
        return await self._client.request("POST", kinds.LEASE.path(self._namespace), lease)
