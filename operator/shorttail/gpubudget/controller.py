"""Observe, decide and answer for one GPUBudget. The members do the writing."""

from collections import defaultdict
from collections.abc import Container, Sequence
from dataclasses import replace
from functools import cache
from typing import NamedTuple

from pydantic import ValidationError

from shorttail.api.conditions import Problem, Reason
from shorttail.api.gpubudget import GPUBudgetSpec, GPUBudgetStatus, Member
from shorttail.decide.gpus.allotment import Answer
from shorttail.explain import conditions
from shorttail.explain.events import Event
from shorttail.gpubudget import status
from shorttail.gpubudget.claimants import Claimant, in_use
from shorttail.gpubudget.divide import divide
from shorttail.kube import kinds
from shorttail.observe import gpus
from shorttail.observe.cache.cluster import Key
from shorttail.observe.cache.records import Pod, Resource
from shorttail.observe.gpubudgets import Entry, naming
from shorttail.reconcile.controller import Controller
from shorttail.reconcile.shared import Shared

PATIENCE_SECONDS = 30
"""How long one member that has not posted its claims may hold up the others."""
_GARBAGE_COLLECTION_SECONDS = 30
"""A deleted resource's pods are not marked for deletion at once."""
_OVERDUE_SECONDS = 60
"""A pod that is still there this long after its grace period is not about to free its GPUs."""


class _Seen(NamedTuple):
    gpus: int
    member: Key | None
    at: float


class GPUBudgetController(Controller[GPUBudgetStatus]):
    def __init__(self, shared: Shared, key: Key, resource: Resource, now: float) -> None:
        super().__init__(shared, key, resource, now, GPUBudgetStatus, status.states)
        self._generation: int | None = None
        self._unheard_since: dict[int, float] = {}
        self._pods: dict[Key, _Seen] | None = None
        """The members' pods. None until the first division since the operator started."""

    def adopt(self, resource: Resource) -> None:
        if resource.revision != self._generation:
            self._spec: GPUBudgetSpec | Problem
            try:
                self._spec = GPUBudgetSpec.model_validate(resource.spec)
            except ValidationError as invalid:
                self._spec = conditions.invalid_spec(invalid)
            self._generation, self._unheard_since = resource.revision, {}

    def close(self) -> None:
        self._shared.board.close(self._key)

    def _give_up(self) -> None:
        self._shared.board.close(self._key)

    async def _run_pass(
        self, resource: Resource, previous: GPUBudgetStatus, now: float
    ) -> tuple[GPUBudgetStatus, list[Event]] | Problem | None:
        if isinstance(spec := self._spec, Problem):
            return spec
        found = [
            self._claimant(Entry(self._key, (self.uid, resource.revision), n), each, previous, now)
            for n, each in enumerate(spec.members)
        ]
        # With some claims missing, as after a restart, their GPUs would go to the others.
        if len(claimants := [each for each in found if each]) < len(found):
            return None

        nodes = cache(lambda: gpus.room_on_nodes(self._shared.cluster))
        division = divide(
            self._shared.tuning, spec, claimants, self._orphans(claimants, previous, now), nodes
        )

        answers: defaultdict[Key, dict[str, Answer]] = defaultdict(dict)
        for claimant, own in zip(claimants, division.answers, strict=True):
            answers[_key_of(claimant)] |= own
        self._shared.board.answer(self._key, {key: own for key, own in answers.items() if own}, now)
        described = status.describe(spec, claimants, division, previous, resource.revision, now)
        self.gauges = list(status.samples(spec, described[0]))
        return described

    def _claimant(
        self, entry: Entry, member: Member, previous: GPUBudgetStatus, now: float
    ) -> Claimant | None:
        """None while it has yet to post its claims."""
        home, requests = self._key.namespace, self._shared.board.requests
        claimant = Claimant(entry.number, member.namespace or home, member)
        if home not in (claimant.namespace, self._shared.home):
            return replace(claimant, trouble=Reason.OTHER_NAMESPACE)
        if not (resource := self._find(key := _key_of(claimant))):
            return replace(claimant, trouble=Reason.MEMBER_NOT_FOUND)
        if (request := requests.get(key)) and (
            listing := next((each for each in request.listings if each.entry == entry), None)
        ):
            self._unheard_since.pop(entry.number, None)
            pools = {name: request.pools[name] for name in listing.pools}
            foreign = sum(in_use(request.pools[name]) for name in listing.governed_elsewhere)
            overdue = {
                name: sum(count for count, due in pool.use.draining if now > due + _OVERDUE_SECONDS)
                for name, pool in pools.items()
            }
            return replace(
                claimant,
                pools=pools,
                trouble=listing.trouble,
                foreign_gpus=foreign,
                overdue_gpus=overdue,
            )
        given_up = key in requests and request is None
        if (
            not given_up
            and now - self._unheard_since.setdefault(entry.number, now) < PATIENCE_SECONDS
        ):
            return None
        same = claimant.namespace, member.name, member.variant, member.region
        had = (
            m.in_use for m in previous.members if (m.namespace, m.name, m.variant, m.region) == same
        )
        cluster, stronger = self._shared.cluster, self._shared.home
        entries = naming(key, stronger, cluster, self._key) if home != stronger else ()
        overriding = [each for _, _, each in entries]
        owned = gpus.owned_by(key, resource.uid, member, overriding, cluster, self._key)
        return replace(claimant, trouble=Reason.MEMBER_UNREADABLE, unread_gpus=max([owned, *had]))

    def _find(self, member: Key) -> Resource | None:
        found = self._shared.cluster.get(member, self._key)
        return found if isinstance(found, Resource) and not found.deleting else None

    def _orphans(self, claimants: Sequence[Claimant], previous: GPUBudgetStatus, now: float) -> int:
        """The GPUs of pods that outlive their pool or their AIDeployment while they drain."""
        counted = {
            Key(kinds.POD, each.namespace, name): _Seen(count, _key_of(each), now)
            for each in claimants
            for pool in each.pools.values()
            for name, count in pool.use.pods
        }
        if self._pods is None:
            self._pods = self._from_before_a_restart(claimants, counted, previous, now)
        unread = {_key_of(each) for each in claimants if each.unread_gpus}
        orphans = {}
        for key in self._pods.keys() - counted.keys():
            seen, pod = self._pods[key], self._shared.cluster.get(key, self._key)
            if isinstance(pod, Pod) and pod.devices and not pod.gone_at:
                deleted = seen.member is not None and not self._find(seen.member)
                doomed = deleted and now - seen.at < _GARBAGE_COLLECTION_SECONDS
                if seen.member not in unread and (pod.leaving or doomed):
                    orphans[key] = seen
        self._pods = counted | orphans
        return sum(seen.gpus for seen in orphans.values())

    def _from_before_a_restart(
        self,
        claimants: Sequence[Claimant],
        counted: Container[Key],
        previous: GPUBudgetStatus,
        now: float,
    ) -> dict[Key, _Seen]:
        """GPUs that the status counted, and that no member has, are taken to be still draining."""
        missing, found = (previous.in_use or 0) - sum(each.in_use for each in claimants), {}
        namespaces = {
            each.namespace for each in claimants if each.trouble is not Reason.OTHER_NAMESPACE
        }
        for key, count in gpus.draining_in(namespaces, self._shared.cluster) if missing > 0 else ():
            if key not in counted and count <= missing:
                found[key], missing = _Seen(count, None, now), missing - count
        return found


def _key_of(claimant: Claimant) -> Key:
    return Key(kinds.AI_DEPLOYMENT, claimant.namespace, claimant.spec.name)
