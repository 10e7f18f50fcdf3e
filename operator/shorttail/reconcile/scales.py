"""Reads the /scale of the workloads whose kinds are not watched, into the cluster's picture."""

from collections.abc import Collection, Iterable

from shorttail.api.conditions import Problem, Reason, shortened
from shorttail.api.model import ModelSpec, ScaleTarget
from shorttail.kube import kinds
from shorttail.kube.client import ApiError, Client
from shorttail.kube.kinds import Kind
from shorttail.observe import workloads
from shorttail.observe.cache.cluster import Cluster, Key
from shorttail.observe.workloads import Lookup

REFRESH_SECONDS = 15
"""A change of replicas shows in the pods sooner, and that has the /scale read again at once."""
PATIENCE_SECONDS = 10
"""How long a workload that has never been read holds up the resource's other pools."""


def unwatched(models: Iterable[ModelSpec | None]) -> list[ScaleTarget]:
    targets = (each.scale_target_ref for model in models if model for each in model.workloads or ())
    return list(
        dict.fromkeys(t for t in targets if (t.api_version, t.kind) not in workloads.WATCHED)
    )


class Scales:
    def __init__(self, client: Client, cluster: Cluster, namespace: str) -> None:
        self._client, self._cluster, self._namespace = client, cluster, namespace
        self.lookups: dict[ScaleTarget, Lookup] = {}
        self._read_at = 0.0
        self._asked: dict[ScaleTarget, float] = {}
        """When each was first asked for in vain."""

    async def refresh(self, targets: Collection[ScaleTarget], stale: bool, now: float) -> bool:
        """False while the API server has not answered for one of them, and may yet."""
        for target in self.lookups.keys() - targets:
            self._forget(target, self.lookups.pop(target).kind)
        if stale or abs(now - self._read_at) >= REFRESH_SECONDS or len(self.lookups) < len(targets):
            self._read_at = now
            for target in targets:
                lookup = await self._read(target)
                if isinstance(lookup, Lookup):
                    self.lookups[target] = lookup
                elif (
                    target not in self.lookups
                    and now - self._asked.setdefault(target, now) >= PATIENCE_SECONDS
                ):
                    self.lookups[target] = Lookup(problem=_unanswered(target, lookup))
        return len(self.lookups) == len(targets)

    def close(self) -> None:
        for target, lookup in self.lookups.items():
            self._forget(target, lookup.kind)

    async def _read(self, target: ScaleTarget) -> Lookup | ApiError:
        """The error, after a failure that may pass."""
        kind = self.lookups.get(target, Lookup()).kind
        try:
            if isinstance(found := kind or await self._discover(target), Problem):
                return Lookup(problem=found)
            path = (kind := found).path(self._namespace, target.name, "scale")
            scale = await self._client.request("GET", path)
        except ApiError as error:
            if error.status == 404:
                # The kind is looked up again next time, as it may be what has gone.
                self._forget(target, kind)
                return Lookup(problem=workloads.not_found(target) if kind else _no_kind(target))
            return Lookup(kind, _forbidden(target, kind)) if error.status == 403 and kind else error
        self._cluster.put_scale(Key(kind, self._namespace, target.name), scale)
        has_selector = scale.get("status", {}).get("selector")
        return Lookup(kind, None if has_selector else _no_selector(target))

    async def _discover(self, target: ScaleTarget) -> Kind | Problem:
        root = "/apis" if "/" in target.api_version else "/api"
        listed = (await self._client.request("GET", f"{root}/{target.api_version}"))["resources"]
        kind_of = {each["name"]: each["kind"] for each in listed if each["namespaced"]}
        plural = next(
            (n for n, kind in kind_of.items() if kind == target.kind and "/" not in n), None
        )
        if plural is None:
            return _no_kind(target)
        if f"{plural}/scale" not in kind_of:
            return Problem(
                Reason.NOT_SCALABLE,
                f"{target.kind} has no /scale subresource. Point scaleTargetRef at a workload that"
                " has one, such as a Deployment, a StatefulSet or a LeaderWorkerSet.",
            )
        return kinds.discovered(target.api_version, plural, target.kind)

    def _forget(self, target: ScaleTarget, kind: Kind | None) -> None:
        if kind:
            self._cluster.remove(Key(kind, self._namespace, target.name), 0)


def _no_kind(target: ScaleTarget) -> Problem:
    return Problem(
        Reason.WORKLOAD_NOT_FOUND,
        f"The cluster has no kind {target.kind} in {target.api_version}. Install its CRD, or"
        " correct scaleTargetRef.",
    )


def _forbidden(target: ScaleTarget, kind: Kind) -> Problem:
    return Problem(
        Reason.WORKLOAD_FORBIDDEN,
        f"The operator may not read the scale of {target.kind} {target.name}. Add"
        f' {{apiGroup: "{kind.group}", resource: {kind.plural}}} to the Helm value'
        " rbac.scaleTargets.",
    )


def _unanswered(target: ScaleTarget, error: ApiError) -> Problem:
    said = f"The /scale of {target.kind} {target.name} cannot be read: {shortened(str(error), 400)}"
    return Problem(Reason.NOT_SCALABLE, said)


def _no_selector(target: ScaleTarget) -> Problem:
    return Problem(
        Reason.NOT_SCALABLE,
        f"The /scale of {target.kind} {target.name} has no selector, so its pods cannot be found."
        " Check that its controller runs, and that its CRD has a labelSelectorPath.",
    )
