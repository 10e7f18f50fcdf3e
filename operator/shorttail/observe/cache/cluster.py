"""The operator's picture of the cluster. It notes who read what, to tell them when it changes."""

from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeVar

from shorttail.kube import kinds
from shorttail.kube.kinds import Body, Kind
from shorttail.observe.cache.reading import read, read_scale
from shorttail.observe.cache.records import Deployment, Pod, Record

GONE_POD_SECONDS = 300
"""A deleted pod's requests still count towards demand until they have left the load window."""

R = TypeVar("R", bound=Record)


class Key(NamedTuple):
    kind: Kind
    namespace: str
    name: str

    @classmethod
    def of(cls, kind: Kind, body: Body) -> "Key":
        return cls(kind, body["metadata"].get("namespace", ""), body["metadata"]["name"])


class Cluster:
    def __init__(self, changed: Callable[[Key], None], namespaces: Sequence[str] = ()) -> None:
        self.namespaces = namespaces
        """Those that are watched. None named means all."""
        self.served: set[Kind] = set()
        """The kinds that the API server has. Gateway API and PodMonitors are optional."""
        self.unlisted: set[tuple[Kind, str]] = set()
        """The kinds whose first list is not whole yet, each in a namespace or, if empty, in all."""
        self.creating: dict[Key, str] = {}
        """The objects that are being created now, each with the uid of the resource that asks."""
        self.up_to_date: set[Key] = set()
        """A reader adds itself, and is taken out when anything that it has read changes."""
        self._changed = changed
        self._records: dict[Key, Record] = {}
        self._versions: dict[Key, int] = {}
        self._gone: deque[tuple[float, Key]] = deque()
        self._groups: defaultdict[Key, dict[str, Record]] = defaultdict(dict)
        self._readers: defaultdict[Key, set[Key]] = defaultdict(set)

    def put(self, kind: Kind, body: Body) -> None:
        key, version = Key.of(kind, body), int(body["metadata"]["resourceVersion"])
        # The answer to a write can overtake the watch, which then delivers older versions.
        if version >= self._versions.get(key, 0):
            record = read(kind, body, self._records.get(key))
            self._file(key, record)
            if record:
                self._versions[key] = version

    def put_scale(self, key: Key, body: Body) -> None:
        """For a kind that is not watched. Whoever puts it takes it out with `remove`."""
        self._file(key, read_scale(body))

    def mark_listed(self, source: tuple[Kind, str]) -> None:
        """That a kind is there, or that it has no more objects, can be news to any reader."""
        self.unlisted.discard(source)
        self.up_to_date.clear()

    def assume_scaled(self, key: Key, replicas: int) -> None:
        """`/scale` does not answer with the Deployment, and the watch may take a moment."""
        if isinstance(record := self._records.get(key), Deployment):
            self._file(key, replace(record, replicas=replicas))

    def assume_leaving(self, key: Key) -> None:
        """An eviction does not answer with the pod either."""
        if isinstance(record := self._records.get(key), Pod):
            self._file(key, replace(record, leaving=True))

    def remove(self, key: Key, now: float) -> None:
        record = self._records.get(key)
        if not isinstance(record, Pod):
            self._file(key, None)
        elif record.gone_at is None:
            self._file(key, replace(record, leaving=True, gone_at=now))
            self._gone.append((now, key))

    def forget_gone_pods(self, now: float) -> None:
        while self._gone and now - self._gone[0][0] >= GONE_POD_SECONDS:
            gone_at, key = self._gone.popleft()
            # A StatefulSet gives the same name to the next pod.
            if isinstance(pod := self._records.get(key), Pod) and pod.gone_at == gone_at:
                self._file(key, None)

    def keys(self, kind: Kind) -> list[Key]:
        return [key for key in self._records if key.kind is kind]

    def get(self, key: Key, reader: Key | None = None) -> Record | None:
        if reader:
            self._readers[key].add(reader)
        return self._records.get(key)

    def group(self, key: Key, reader: Key) -> list[Record]:
        self._readers[key].add(reader)
        return list(self._groups.get(key, {}).values())

    def _file(self, key: Key, new: Record | None) -> None:
        old = self._records.pop(key, None)
        for name in old.groups if old else ():
            group = key._replace(name=name)
            del self._groups[group][key.name]
            if not self._groups[group]:
                del self._groups[group]
        if new:
            self._records[key] = new
            for name in new.groups:
                self._groups[key._replace(name=name)][key.name] = new
        else:
            self._versions.pop(key, None)
        if new != old:
            for reader in self._affected(key, old, new):
                self.up_to_date.discard(reader)
                self._changed(reader)

    def _affected(self, key: Key, *records: Record | None) -> Iterator[Key]:
        if key.kind in (kinds.AI_DEPLOYMENT, kinds.VECTOR_INDEX, kinds.GPU_BUDGET):
            yield key
        yield from self._readers.pop(key, ())
        for record in records:
            for name in record.groups if record else ():
                yield from self._readers.pop(key._replace(name=name), ())


@dataclass(frozen=True, slots=True)
class View:
    """The cluster as one resource sees it: its own namespace, and the nodes."""

    cluster: Cluster
    reader: Key

    def get(self, kind: Kind, name: str, expected: type[R]) -> R | None:
        namespace = self.reader.namespace if kind.namespaced else ""
        record = self.cluster.get(Key(kind, namespace, name), self.reader)
        return record if isinstance(record, expected) else None

    def group(self, kind: Kind, name: str, expected: type[R]) -> list[R]:
        records = self.cluster.group(Key(kind, self.reader.namespace, name), self.reader)
        found = (record for record in records if isinstance(record, expected))
        return sorted(found, key=lambda record: record.name)

    def has_listed(self, kind: Kind) -> bool:
        return self.cluster.unlisted.isdisjoint({(kind, ""), (kind, self.reader.namespace)})

    def taken(self, kind: Kind, name: str, uid: str) -> bool:
        """Whether the object exists, or is about to, and is not that resource's."""
        if other := self.get(kind, name, Record):
            return other.owner != uid
        return self.cluster.creating.get(Key(kind, self.reader.namespace, name), uid) != uid
