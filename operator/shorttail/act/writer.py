"""Sends one resource's writes, skipping those that would change nothing."""

import logging
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from shorttail import counters
from shorttail.act.reverts import Reverts
from shorttail.act.writes import Apply, Delete, Evict, Patch, Scale, Write
from shorttail.api.conditions import Problem, Reason, shortened
from shorttail.api.fields import Model
from shorttail.api.names import FIELD_MANAGER
from shorttail.api.times import stamp
from shorttail.explain.events import Event
from shorttail.explain.situation import Outcome
from shorttail.kube import kinds
from shorttail.kube.client import ApiError, Client
from shorttail.observe.cache.cluster import Cluster, Key
from shorttail.observe.cache.records import Deployment, Record, Route

_CARRY_NO_TRAFFIC = (kinds.POD_MONITOR, kinds.DISRUPTION_BUDGET)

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
        self._failed: set[Key] = set()

    async def send(self, writes: Iterable[Write], now: float) -> Outcome:
        """Every write that is safe is tried, whatever became of those before it."""
        due = {Key(write.kind, self._key.namespace, write.name): write for write in writes}
        # Names can collide, and the first resource to ask must get all of them and not a part.
        new = [key for key in due if self._cluster.get(key) is None]
        self._cluster.creating |= dict.fromkeys(new, self._uid)
        try:
            return await self._send_all(due, now)
        finally:
            for key in new:
                self._cluster.creating.pop(key, None)

    async def _send_all(self, due: Mapping[Key, Write], now: float) -> Outcome:
        scaled, rerouted, unsafe, route_stuck = set(), False, False, False
        errors: dict[Key, ApiError] = {}
        evictions: dict[str, str | None] = {}
        for key, write in due.items():
            before, is_route = self._cluster.get(key), key.kind is kinds.HTTP_ROUTE
            # After a write that failed or was undone, traffic may still be where it was.
            needed = isinstance(write, Delete) and not write.dispensable
            if unsafe and (needed or _growth(write, before) < 0):
                continue
            if isinstance(write, Evict):
                evictions[write.name] = await self._evict(key, write)
                continue
            try:
                sent = await self._send(key, write, before, now)
            except ApiError as error:
                errors[key] = error
                dispensable = isinstance(write, Apply) and write.dispensable
                unsafe |= not dispensable and key.kind not in _CARRY_NO_TRAFFIC
                route_stuck |= is_route and not isinstance(write, Delete)
                continue
            route_stuck |= is_route and self._reverts.get(key, Reverts()).persistent(now)
            unsafe |= route_stuck
            rerouted |= sent and is_route
            if sent and _growth(write, before):
                scaled.add((isinstance(write, Scale) and write.pool) or write.name)
        # A conflict or a timeout happens every day, and is no news until it comes twice in a row.
        lasting = (
            _failure(k, e) for k, e in errors.items() if not e.retryable or k in self._failed
        )
        failure, self._failed = next(lasting, None), set(errors)
        return Outcome(
            scaled=frozenset(scaled),
            rerouted=rerouted,
            complete=not errors,
            route_stuck=route_stuck,
            failure=failure,
            contest=self._contest(now),
            evictions=evictions,
        )

    async def status(self, status: Model) -> None:
        metadata = {"name": self._key.name, "namespace": self._key.namespace, "uid": self._uid}
        body = {"metadata": metadata, "status": status.to_json()}
        await self._client.apply(self._key.kind, body, "status")

    async def announce(self, events: Iterable[Event], now: float) -> None:
        kind, namespace, name = self._key
        for event in dict.fromkeys(events):
            log.info(
                "%s %s/%s: %s: %s",
                kind.name,
                namespace,
                name,
                event.reason,
                event.message,
                extra={
                    "kind": kind.name,
                    "namespace": namespace,
                    "resource": name,
                    "reason": event.reason,
                },
            )
            counters.EVENTS.labels(event.reason).inc()
            body = {
                "metadata": {"generateName": f"{name[:50].rstrip('.-')}-"},
                "involvedObject": {
                    "apiVersion": kind.api_version,
                    "kind": kind.name,
                    "namespace": namespace,
                    "name": name,
                    "uid": self._uid,
                },
                "type": "Warning" if event.warning else "Normal",
                "reason": event.reason,
                "message": shortened(event.message, 1024),
                "source": {"component": FIELD_MANAGER},
                "firstTimestamp": stamp(now),
                "lastTimestamp": stamp(now),
                "count": 1,
            }
            try:
                await self._client.request("POST", kinds.EVENT.path(namespace), body)
            except ApiError as error:
                log.warning("An Event for %s/%s was not recorded: %s", namespace, name, error)

    async def _evict(self, key: Key, write: Evict) -> str | None:
        """Why the API server refused, if it did. It refuses what a disruption budget forbids."""
        body = {
            "apiVersion": "policy/v1",
            "kind": "Eviction",
            "metadata": {"name": key.name, "namespace": key.namespace},
            "deleteOptions": {"preconditions": {"uid": write.uid}},
        }
        try:
            await self._client.request("POST", key.kind.path(*key[1:], "eviction"), body)
        except ApiError as error:
            return shortened(str(error), 400)
        self._cluster.assume_leaving(key)
        return None

    async def _send(
        self, key: Key, write: Apply | Scale | Patch | Delete, live: Record | None, now: float
    ) -> bool:
        path = key.kind.path(key.namespace, key.name)
        if isinstance(write, Delete):
            try:
                await self._client.request("DELETE", path, {"preconditions": {"uid": write.uid}})
            except ApiError as error:
                if error.status != 404:
                    raise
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


def _failure(key: Key, error: ApiError) -> Problem:
    verb = "could not write" if error.retryable else "refused"
    message = f"The API server {verb} {key.kind.name} {key.name}: {error}"
    return Problem(Reason.WRITE_REFUSED, shortened(message, 800))


def _growth(write: Write, before: Record | None) -> int:
    had = before.replicas if isinstance(before, Deployment) else 0
    if isinstance(write, Apply) and write.kind is kinds.DEPLOYMENT:
        return int(write.body["spec"]["replicas"]) - had
    return write.replicas - had if isinstance(write, Scale) else 0
