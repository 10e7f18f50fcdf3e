"""A pool's slots as one front door sees them: which pod has room, and how much."""

import math
from collections.abc import Collection

from shorttail.dispatch import pods
from shorttail.dispatch.fitness import Fitness
from shorttail.dispatch.limit import Limit, Reading, share
from shorttail.dispatch.pods import Pod
from shorttail.dispatch.settings import PoolSettings
from shorttail.dispatch.tickets import Ticket

READ_SECONDS, _CALM_READ_SECONDS = 0.2, 1
"""The time between readings of an engine's gauges, which cost its API server some milliseconds."""
_LIST_SECONDS = 60
"""For so long after its pods could last be used, a Service is taken to have as many as then."""
_REACH_SECONDS = 0.1
"""A request that was sent so long ago is in the engine's gauges."""
_PREFILL_FALL, _PREFILL_RISE = 0.2, 0.02
"""The usual prefill follows a quick first token sooner than a slow one, which may have waited."""


class Slots:
    def __init__(self, settings: PoolSettings) -> None:
        self.limit = Limit(settings.concurrency, settings.learns)
        self.pods: dict[str, Pod] = {}
        self.service = Pod("")
        """Where requests go while no pod can be addressed."""
        self.fitness = Fitness(settings, self.pods.values())
        self._settings = settings
        self._placed: dict[Ticket, Pod] = {}
        self._doors, self._rank = 1, 0
        self._last_listed = 1, -math.inf
        """How many pods could last be used, and when."""
        self._read_at = -math.inf
        self._prefill_seconds: float | None = None

    def set_pods(self, addresses: Collection[str]) -> None:
        """A pod can leave the list and return, and then still has the requests that it was sent."""
        known = {pod.address: pod for pod in self._placed.values()} | self.pods
        self.pods.clear()
        self.pods |= {address: known.get(address) or Pod(address) for address in sorted(addresses)}

    def set_doors(self, addresses: Collection[str], own: str) -> None:
        doors = sorted({*addresses, own})
        self._doors, self._rank = len(doors), doors.index(own)

    @property
    def reachable(self) -> list[Pod]:
        return [pod for pod in self.pods.values() if pod.reachable]

    @property
    def down(self) -> bool:
        return not (self.service.reachable or self.reachable)

    def find(self, ticket: Ticket, now: float) -> Pod | None:
        if not ticket.takes_slot:
            return self.service if self.service.reachable else None
        others = [pod for pod in self.reachable if pod.address != ticket.declined_by]
        # A pod that is ejected for being slow is better than none.
        usable = [pod for pod in others if pod.is_usable(now)]
        if usable := usable or [pod for pod in others if not pod.draining]:
            self._last_listed = len(usable), now
            with_room = [pod for pod in usable if self._has_room(pod, ticket)]
            return pods.choose(with_room, ticket.prompt) if with_room else None
        count, listed_at = self._last_listed
        # Nothing says how many pods are behind the Service, so a guess may hold up only batch work.
        unlimited = now - listed_at > _LIST_SECONDS and not ticket.terms.priority
        has_room = unlimited or self._has_room(self.service, ticket, count)
        return self.service if self.service.reachable and has_room else None

    @property
    def in_flight(self) -> int:
        return len(self._placed)

    def pod_of(self, ticket: Ticket) -> Pod:
        return self._placed[ticket]

    def take(self, ticket: Ticket, pod: Pod, now: float) -> None:
        ticket.address, ticket.sent_at = pod.address, now
        ticket.answering = ticket.judged = False
        self._placed[ticket] = pod
        pod.take(ticket, now)

    def release(self, ticket: Ticket) -> bool:
        """False if it had no slot."""
        if pod := self._placed.pop(ticket, None):
            pod.release(ticket)
        return pod is not None

    def answering(self, ticket: Ticket, now: float) -> None:
        ticket.answering, pod = True, self._placed[ticket]
        seconds = now - ticket.sent_at
        pod.starting.discard(ticket)
        self.fitness.first_token(pod, ticket, now)
        usual = self._prefill_seconds or seconds
        pull = _PREFILL_RISE if seconds > usual else _PREFILL_FALL
        self._prefill_seconds = usual + pull * (min(seconds, 2 * usual) - usual)

    def to_read(self, crowded: bool, now: float) -> str | None:
        """The pod whose gauges should be read now. A pool that keeps up is left alone."""
        limit, in_use = self.limit, [p for p in self.reachable if p.ejected_at is None]
        hurry = limit.in_doubt or (crowded and not limit.known)
        pause = READ_SECONDS if hurry else _CALM_READ_SECONDS
        if not (self._settings.learns and in_use) or now - self._read_at < pause:
            return None
        same = [
            p for p in in_use if limit.in_doubt and limit.last and p.address == limit.last.address
        ]
        pod = max(same or in_use, key=lambda pod: (_unanswered(pod, now), pod.load))
        outgrowing = not limit.known and 2 * pod.load * self._doors > limit.total
        if not (same or crowded or outgrowing or _unanswered(pod, now)):
            return None
        self._read_at = now
        return pod.address

    def read(
        self, address: str, gauges: tuple[float, float] | None, crowded: bool, now: float
    ) -> None:
        """`gauges` are the requests running and waiting, or None if they could not be read."""
        if (pod := self.pods.get(address)) is None:
            return
        if gauges is None:
            self.limit.unreadable()
            return
        own = sum(t.answering or now - t.sent_at >= _REACH_SECONDS for t in pod.tickets)
        self.limit.read(
            Reading(address, *gauges, own, self._prefill_seconds or 0), self._doors, crowded, now
        )

    def _has_room(self, pod: Pod, ticket: Ticket, count: int = 1) -> bool:
        """`count` is the number of pods that this one stands for."""
        limit, terms, turn = self.limit, ticket.terms, self._rank + pod.lot()
        on_trial = limit.trial if limit.last and limit.last.address == pod.address else 0
        if pod.load >= count * share(limit.total, self._doors, turn) + on_trial:
            return False

        def within(load: int, slots_share: float) -> bool:
            most = limit.for_class(slots_share, self._doors)
            return slots_share == 1 or load < count * share(most, self._doors, turn)

        together = self._settings.low_priority_share if terms.priority else 1
        own_class = within(pod.by_class[terms], terms.slots_share)
        return own_class and within(pod.low_priority_load, together)


def _unanswered(pod: Pod, now: float) -> int:
    return sum(not t.answering and now - t.sent_at >= READ_SECONDS for t in pod.tickets)
