"""The requests that wait for a slot, in the order in which they are served.

A lower priority number comes first. Within a priority, those that can still be on time come first,
the most urgent at the head. Those that cannot are demoted: they wait behind, the oldest first.
"""

from bisect import insort
from collections.abc import Iterator
from itertools import chain
from operator import attrgetter

from shorttail.dispatch.tickets import Terms, Ticket

_DUE = attrgetter("due")


class Line:
    def __init__(self) -> None:
        self.bytes = 0
        self._lanes: dict[tuple[Terms, bool], list[Ticket]] = {}
        """A class has lanes of its own, so that one with no slots left holds up no other."""

    def __len__(self) -> int:
        return sum(map(len, self._lanes.values()))

    def __iter__(self) -> Iterator[Ticket]:
        """Tickets may be removed meanwhile."""
        return iter(list(chain.from_iterable(self._lanes.values())))

    def add(self, ticket: Ticket) -> None:
        insort(self._lanes.setdefault((ticket.terms, ticket.demoted), []), ticket, key=_DUE)
        self.bytes += ticket.size

    def remove(self, ticket: Ticket) -> None:
        lane = self._lanes[key := (ticket.terms, ticket.demoted)]
        lane.remove(ticket)
        self.bytes -= ticket.size
        if not lane:
            del self._lanes[key]

    def demote(self, now: float) -> list[Ticket]:
        """Returns those that have just lost their chance."""
        timely = (lane for (_, demoted), lane in self._lanes.items() if not demoted)
        late = [t for lane in timely if lane[0].due < now for t in lane if t.latest_start < now]
        for ticket in late:
            self.remove(ticket)
            ticket.demoted, ticket.due = True, ticket.arrived_at
            self.add(ticket)
        return late

    def heads(self) -> list[Ticket]:
        """The first of each lane, in the order in which they are offered a slot.

        One that a pod has declined may be unable to use that slot, so the next is offered it too.
        """
        found = []
        for lane in self._lanes.values():
            for ticket in lane:
                found.append(ticket)
                if not ticket.declined_by:
                    break
        return sorted(found, key=_rank)

    def last(self) -> Ticket:
        """The one that would be served last, and so is the first to be dropped."""
        return max((lane[-1] for lane in self._lanes.values()), key=_rank)

    def ahead_of(self, ticket: Ticket) -> int:
        rank = _rank(ticket)
        lanes = (lane for lane in self._lanes.values() if _rank(lane[0]) < rank)
        return sum(other.due < ticket.due for lane in lanes for other in lane)


def _rank(ticket: Ticket) -> tuple[int, bool, float]:
    return ticket.terms.priority, ticket.demoted, ticket.due
