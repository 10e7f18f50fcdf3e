"""Sends one resource's writes, skipping those that would change nothing."""

import logging
from collections.abc import Iterable
from typing import NamedTuple

from shorttail import counters
from shorttail.act.reverts import Reverts
from shorttail.act.writes import Apply, Delete, Patch, Scale, Write
from shorttail.api.conditions import Problem, Reason
from shorttail.api.fields import Model
from shorttail.api.names import FIELD_MANAGER
from shorttail.api.times import stamp
from shorttail.explain.notices import Notice
from shorttail.explain.situation import Outcome
from shorttail.kube import kinds
from shorttail.kube.client import ApiError, Client
from shorttail.observe.cluster import Cluster, Key
from shorttail.observe.records import Deployment, Record, Route

log = logging.getLogger(__name__)


class _Sent(NamedTuple):
    intent: int
    uid: str
    revision: int


class Writer:
    def __init__(self, client: Client, cluster: Cluster, key: Key, uid: str) -> None:
        self._client, self._cluster, self._key, self._uid = client, cluster, key, uid
        self._sent: dict[Key, _Sent] = {}
        self._reverts: dict[Key, Reverts] = {}

    async def send(self, writes: Iterable[Write], now: float) -> Outcome:
        """A refusal goes into the outcome. A passing failure is raised, for the next pass."""
        scaled, rerouted, overruled, failure = set(), False, False, None
        for write in list(writes):
            key = Key(write.kind, self._key.namespace, write.name)
            before = self._cluster.get(key)
            # The route may be what failed or was undone, in which case the traffic is still there.
            if (failure or overruled) and (isinstance(write, Delete) or _growth(write, before) < 0):
                continue
            try:
                sent = await self._send(key, write, before, now)
            except ApiError as error:
                if error.passing:
                    raise
                message = f"The API server refused {write.kind.name} {write.name}: {error}"
                failure = failure or Problem(Reason.WRITE_REFUSED, message[:800])
                continue
            overruled |= write.kind is kinds.HTTP_ROUTE and self._reverts.get(
                key, Reverts()
            ).persistent(now)
            rerouted |= sent and write.kind is kinds.HTTP_ROUTE
            if sent and _growth(write, before):
                scaled.add(write.name)
        return Outcome(frozenset(scaled), rerouted, failure, self._contest(now))

    async def status(self, status: Model) -> None:
        metadata = {"name": self._key.name, "namespace": self._key.namespace, "uid": self._uid}
        body = {"metadata": metadata, "status": status.to_json()}
        await self._client.apply(self._key.kind, body, "status")

    async def announce(self, notices: Iterable[Notice], now: float) -> None:
        kind, namespace, name = self._key
        for notice in dict.fromkeys(notices):
            log.info(
                "%s %s/%s: %s: %s",
                kind.name,
                namespace,
                name,
                notice.reason,
                notice.message,
                extra={
                    "kind": kind.name,
                    "namespace": namespace,
                    "resource": name,
                    "reason": notice.reason,
                },
            )
            counters.EVENTS.labels(notice.reason).inc()
            event = {
                "metadata": {"generateName": f"{name[:50].rstrip('.-')}-"},
                "involvedObject": {
                    "apiVersion": kind.api_version,
                    "kind": kind.name,
                    "namespace": namespace,
                    "name": name,
                    "uid": self._uid,
                },
                "type": "Warning" if notice.warning else "Normal",
                "reason": notice.reason,
                "message": notice.message[:1024],
                "source": {"component": FIELD_MANAGER},
                "firstTimestamp": stamp(now),
                "lastTimestamp": stamp(now),
                "count": 1,
            }
            try:
                await self._client.request("POST", kinds.EVENT.path(namespace), event)
            except ApiError as error:
                log.warning("An Event for %s/%s was not recorded: %s", namespace, name, error)

    async def _send(self, key: Key, write: Write, live: Record | None, now: float) -> bool:
        path = key.kind.path(key.namespace, key.name)
        if isinstance(write, Delete):
            await self._client.request("DELETE", path, {"preconditions": {"uid": write.uid}})
            self._cluster.remove(key, now)
            self._sent.pop(key, None)
            return True

        intent, last = hash(write.intent), self._sent.get(key)
        again = (
            live is not None and last is not None and (last.intent, last.uid) == (intent, live.uid)
        )
        if again and live and last and last.revision == live.revision:
            return False  # Nobody has edited the object since, so there is no drift to repair.
        reverts = self._reverts.get(key, Reverts())
        # New weights still go out, as a failover is worth having even if it is soon undone.
        if reverts.persistent(now) and (again or isinstance(write, Scale)):
            return False

        match write:
            case Apply(body=body):
                self._cluster.put(key.kind, await self._client.apply(key.kind, body))
            case Scale(replicas=replicas):
                await self._client.merge(f"{path}/scale", {"spec": {"replicas": replicas}})
                self._cluster.assume_scaled(key, replicas)
            case Patch(operations=operations):
                self._cluster.put(key.kind, await self._client.patch(path, operations))
        if after := self._cluster.get(key):
            self._sent[key] = _Sent(intent, after.uid, after.revision)
        if again and after != live:
            by = live.other_writer if isinstance(live, Deployment | Route) else None
            self._reverts[key] = reverts.another(by, now)
        return True

    def _contest(self, now: float) -> Problem | None:
        for key, reverts in self._reverts.items():
            if reverts.persistent(now):
                return Problem(
                    Reason.WRITES_REVERTED,
                    f"{reverts.by or 'Something'} keeps undoing what is written to {key.kind.name}"
                    f" {key.name}, so it is left alone for ten minutes."
                    " Have that writer ignore the field.",
                )
        return None


def _growth(write: Write, before: Record | None) -> int:
    had = before.replicas if isinstance(before, Deployment) else 0
    if isinstance(write, Apply) and write.kind is kinds.DEPLOYMENT:
        return int(write.body["spec"]["replicas"]) - had
    return write.replicas - had if isinstance(write, Scale) else 0
