"""Reports where a VectorIndex can be read."""

from shorttail.act.writer import Writer
from shorttail.api.conditions import ConditionType, Reason
from shorttail.api.vectorindex import CopyStatus, VectorIndexSpec, VectorIndexStatus
from shorttail.explain import conditions, notices
from shorttail.explain.conditions import Finding
from shorttail.observe import indexes
from shorttail.observe.cluster import Key, View
from shorttail.observe.records import Resource
from shorttail.runtime.shared import Shared


class VectorIndexController:
    def __init__(self, shared: Shared, key: Key, resource: Resource) -> None:
        self.uid = resource.uid
        self._view = View(shared.cluster, key)
        self._writer = Writer(shared.client, shared.cluster, key, resource.uid)
        self._status = VectorIndexStatus.readable(resource.status)

    async def reconcile(self, resource: Resource, now: float) -> None:
        copies = indexes.locate(VectorIndexSpec.model_validate(resource.spec), self._view)
        primary, old = copies[0], self._status.conditions
        regions = sorted({region for copy in copies for region in copy.regions})
        finding = (
            Finding.against(primary.problem)
            if primary.problem
            else Finding(True, Reason.SERVING, f"The index is ready in {', '.join(regions)}.")
        )
        ready = conditions.stamped(ConditionType.READY, finding, old, resource.revision, now)
        status = VectorIndexStatus(
            observed_generation=resource.revision,
            conditions=[ready],
            primary_region=",".join(primary.regions) or None,
            ready_copies=f"{sum(copy.ready for copy in copies)}/{len(copies)}",
            regions=regions,
            copies=[
                CopyStatus(service=c.service, ready=c.ready, regions=c.regions) for c in copies
            ],
        )
        if status != self._status:
            await self._writer.status(status)
            self._status = status
            await self._writer.announce(notices.transitions(old, [ready]), now)
