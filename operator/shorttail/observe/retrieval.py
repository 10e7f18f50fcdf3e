"""The index as an AIDeployment sees it: where it may be read, and who times the searches."""

from collections.abc import Collection
from dataclasses import dataclass, replace

from pydantic import ValidationError

from shorttail.api import names
from shorttail.api.aideployment import AIDeploymentSpec
from shorttail.api.conditions import Problem, Reason
from shorttail.api.durations import seconds
from shorttail.api.vectorindex import VectorIndexSpec
from shorttail.decide.inputs import Pool
from shorttail.decide.policy import Policy
from shorttail.kube import kinds
from shorttail.observe import searches, services, stores
from shorttail.observe.cache.cluster import View
from shorttail.observe.cache.records import Index, Service
from shorttail.observe.metrics.signals import Signal

_AFTER_EVERY_PRIORITY = 1000


@dataclass(frozen=True, slots=True)
class IndexView:
    """The index that a resource reads."""

    index: Index
    spec: VectorIndexSpec
    view: View

    @property
    def search_latency(self) -> Signal:
        return stores.preset_for(self.spec).search_latency

    def selectors(self, region: str) -> list[dict[str, str]]:
        """For the pods of each copy that the region may have."""
        copies = (self.spec.primary, *self.spec.copies)
        found = (self.view.get(kinds.SERVICE, copy.service, Service) for copy in copies)
        replica = {names.REPLICA_LABEL: names.replica_name(self.index.name, region)}
        return [*(service.selector for service in found if service and service.selector), replica]

    def searchers(self, exporters: Collection[str], region: str) -> tuple[list[str], bool]:
        """The pods that time the region's searches, and whether they are the index's own."""
        named = {c.service: c.metrics_service for c in (self.spec.primary, *self.spec.copies)}
        pods = {
            copy: [
                e.pod for e in services.ready_endpoints(self.view, named.get(copy) or copy) if e.pod
            ]
            for copy in {*named, *self.index.reads.values()}
        }
        copies = {pod for each in pods.values() for pod in each}
        service = self.index.reads.get(region, "")
        read = searches.pods_read(service, pods.get(service, ()), region, self.view)
        found = searches.timed_by(exporters, region, read, copies, self.view)
        return found, not copies.isdisjoint(found)


def find(spec: AIDeploymentSpec, view: View) -> IndexView | Problem | None:
    if spec.retrieval is None:
        return None
    name = spec.retrieval.index
    if (index := view.get(kinds.VECTOR_INDEX, name, Index)) is None:
        return Problem(
            Reason.INDEX_NOT_FOUND,
            f"There is no VectorIndex {name} in this namespace."
            " Create it, or correct spec.retrieval.index.",
        )
    try:
        return IndexView(index, VectorIndexSpec.model_validate(index.spec), view)
    except ValidationError:
        return Problem(Reason.INVALID_SPEC, f"See kubectl describe vix {name}.")


def placed(pool: Pool, spec: AIDeploymentSpec, policy: Policy, source: IndexView | Problem) -> Pool:
    """Beside a copy; or allowed to read remotely, and then chosen last; or without the index."""
    if isinstance(source, Problem):
        return replace(pool, has_index=False)
    index = source.index
    if pool.region in index.usable_in:
        return pool
    latencies = {r.name: seconds(r.network_latency or "0s") for r in spec.regions or ()}
    round_trip = max(
        latencies.get(region or "", 0) for region in (pool.region, *index.primary_regions)
    )
    preferred = spec.retrieval is not None and spec.retrieval.colocation == "Preferred"
    reachable = bool(index.usable_in) and pool.region in index.reads
    if preferred and reachable and round_trip <= policy.budget_slack_seconds:
        return replace(pool, remote=round_trip, priority=pool.priority + _AFTER_EVERY_PRIORITY)
    return replace(pool, has_index=False, remote=round_trip)
