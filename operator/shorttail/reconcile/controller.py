"""The boundary around one resource: whatever goes wrong with it ends in its own status."""

import json
import logging
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from typing import Generic, TypeVar

from shorttail.act.writer import Writer
from shorttail.api import metrics
from shorttail.api.conditions import Problem, Reason, shortened
from shorttail.api.gpubudget import GPUBudgetStatus
from shorttail.api.status import AIDeploymentStatus
from shorttail.api.vectorindex import VectorIndexStatus
from shorttail.explain import conditions, gauges
from shorttail.explain.events import Event
from shorttail.explain.gauges import Sample
from shorttail.observe.cache.cluster import Key, View
from shorttail.observe.cache.records import Resource
from shorttail.reconcile.publishing import Publisher
from shorttail.reconcile.shared import Shared

S = TypeVar("S", AIDeploymentStatus, VectorIndexStatus, GPUBudgetStatus)

log = logging.getLogger(__name__)


class Controller(ABC, Generic[S]):
    def __init__(
        self,
        shared: Shared,
        key: Key,
        resource: Resource,
        now: float,
        model: type[S],
        states: Callable[[S], object],
    ) -> None:
        self.uid = resource.uid
        self.gauges: Iterable[Sample] = ()
        self._shared, self._key = shared, key
        self._view = View(shared.cluster, key)
        self._writer = Writer(shared.client, shared.cluster, key, resource.uid)
        stored, dropped = model.salvaged(json.loads(resource.status))
        self._publisher: Publisher[S] = Publisher(self._writer, stored, states, dropped, now)

    @abstractmethod
    def adopt(self, resource: Resource) -> None:
        """Reads the spec, if it has changed, and says what to ask Prometheus for it."""

    @abstractmethod
    async def _run_pass(
        self, resource: Resource, previous: S, now: float
    ) -> tuple[S, list[Event]] | Problem | None:
        """The new status and its Events, or why the spec is unusable, or None to write nothing."""

    def close(self) -> None:
        """The resource has gone."""

    def _give_up(self) -> None:
        """The resource cannot be worked on for now."""

    async def reconcile(self, resource: Resource, now: float) -> bool:
        """False if it met a bug. Raises ApiError if the status cannot be written."""
        previous, sound = self._publisher.latest(), True
        try:
            self.adopt(resource)
            result = await self._run_pass(resource, previous, now)
        except Exception as error:
            result, sound = _internal(error), False
            # Once is enough, as the same bug is met on every pass.
            if all(each.message != result.message for each in previous.conditions):
                log.exception("%s/%s could not be reconciled", *self._key[1:])
        if isinstance(result, Problem):
            self._give_up()
            result = conditions.refusal(previous, result, resource.revision, now)
            self.gauges = self._gauges_when_refused(result[0])
        if result:
            await self._publisher.publish(previous, *result, now)
        return sound

    def _gauges_when_refused(self, status: S) -> list[Sample]:
        # Its pods stay as they are, and go on costing what they did.
        held: list[Sample] = [sample for sample in self.gauges if sample[0] is metrics.GPUS]
        return [*gauges.of_conditions(self._key.kind.name, status.conditions), *held]


def _internal(error: Exception) -> Problem:
    return Problem(
        Reason.INTERNAL_ERROR,
        f"The operator failed on this resource, with {shortened(repr(error), 200)}. Its pods and"
        " route stay as they are. Undo the last edit, and report the traceback in the operator's"
        " log as a bug.",
    )
