"""Observe, decide and answer for one GPUBudget. The members do the writing."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import cache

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
from shorttail.observe.gpubudgets import Entry
from shorttail.reconcile.controller import Controller
from shorttail.reconcile.shared import Shared

PATIENCE_SECONDS = 30
"""How long one member that has not posted its claims may hold up the others."""
_GARBAGE_COLLECTION_SECONDS = 30
"""A deleted resource's pods are not marked for deletion at once."""


class GPUBudgetController(Controller[GPUBudgetStatus]):
    def __init__(self, shared: Shared, key: Key, resource: Resource, now: float) -> None:
        super().__init__(shared, key, resource, now, GPUBudgetStatus, status.states)
        self._generation: int | None = None
        self._unheard_since: dict[int, float] = {}
        self._pods: dict[Key, tuple[int, Key, float]] = {}
        """The members' pods, each with its GPUs, its AIDeployment and when that last had it."""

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
            self._shared.tuning, spec, claimants, self._orphans(claimants, now), nodes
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
            return replace(claimant, pools=pools, trouble=listing.trouble, foreign_gpus=foreign)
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
        owned = gpus.owned_by(key, resource.uid, member, self._shared.cluster, self._key)
        return replace(claimant, trouble=Reason.MEMBER_UNREADABLE, unread_gpus=max([owned, *had]))

    def _find(self, member: Key) -> Resource | None:
        found = self._shared.cluster.get(member, self._key)
        return found if isinstance(found, Resource) and not found.deleting else None

    def _orphans(self, claimants: Sequence[Claimant], now: float) -> int:
        """The GPUs of pods that outlive their pool or their AIDeployment while they drain."""
        counted = {
            Key(kinds.POD, each.namespace, name): (count, _key_of(each), now)
            for each in claimants
            for pool in each.pools.values()
            for name, count in pool.use.pods
        }
        unread = {_key_of(each) for each in claimants if each.unread_gpus}
        orphans = {}
        for key in self._pods.keys() - counted.keys():
            _, member, seen_at = earlier = self._pods[key]
            pod = self._shared.cluster.get(key, self._key)
            if isinstance(pod, Pod) and pod.devices and not pod.gone_at and member not in unread:
                doomed = not self._find(member) and now - seen_at < _GARBAGE_COLLECTION_SECONDS
                if pod.leaving or doomed:
                    orphans[key] = earlier
        self._pods = counted | orphans
        return sum(count for count, _, _ in orphans.values())


def _key_of(claimant: Claimant) -> Key:
    return Key(kinds.AI_DEPLOYMENT, claimant.namespace, claimant.spec.name)
