"""What a front door knows of a pool's pods: their load, and how they have been doing."""

import zlib
from collections import Counter, deque
from collections.abc import Sequence
from dataclasses import dataclass, field

from shorttail.dispatch.tickets import Prompt, Terms, Ticket

RESULTS = 6
FIRST_EJECTION_SECONDS, _LONGEST_EJECTION_SECONDS = 2, 30
_MEAN_PULL = 0.2
_LONG_PROMPT_CHARACTERS = 2000
_LONG_PROMPT_SLACK, _CONVERSATION_SLACK, _CONVERSATION_MULTIPLE = 2, 4, 1.25
"""How many more requests than the least loaded pod one may have, and still keep a conversation."""


@dataclass(eq=False, slots=True)
class Pod:
    address: str
    reachable: bool = True
    draining: bool = False
    tickets: set[Ticket] = field(default_factory=set)
    starting: set[Ticket] = field(default_factory=set)
    """The streams among them that have had no token yet."""
    heard_at: float = 0.0
    by_class: Counter[Terms] = field(default_factory=Counter)
    strikes: deque[bool] = field(default_factory=lambda: deque(maxlen=RESULTS))
    silent: bool = False
    """A request has waited too long for any answer, and still waits."""
    ejected_at: float | None = None
    """Since when it has been out of use, but for a request now and then to try it."""
    ejection_seconds: float = FIRST_EJECTION_SECONDS
    tried_at: float = 0.0
    means: dict[str, float] = field(default_factory=dict)
    """Its usual seconds, for each thing that is timed."""

    @property
    def load(self) -> int:
        return len(self.tickets)

    def lot(self, number: int = 0) -> int:
        """A random number that every front door draws alike."""
        return hash((zlib.crc32(self.address.encode()), number))

    @property
    def low_priority_load(self) -> int:
        return sum(count for terms, count in self.by_class.items() if terms.priority)

    def take(self, ticket: Ticket, now: float) -> None:
        self.tickets.add(ticket)
        self.starting.update([ticket] * ticket.streams)
        self.by_class[ticket.terms] += 1
        if self.ejected_at is not None:
            self.tried_at = now
            self.ejection_seconds = min(2 * self.ejection_seconds, _LONGEST_EJECTION_SECONDS)

    def release(self, ticket: Ticket) -> None:
        self.tickets.remove(ticket)
        self.starting.discard(ticket)
        self.by_class[ticket.terms] -= 1

    def eject(self, now: float) -> None:
        self.ejected_at = self.tried_at = now

    def is_usable(self, now: float) -> bool:
        if self.ejected_at is None:
            return True
        return not self.silent and now - self.tried_at >= self.ejection_seconds

    def time(self, what: str, seconds: float) -> None:
        mean = self.means.get(what, seconds)
        self.means[what] = mean + _MEAN_PULL * (seconds - mean)


def choose(with_room: Sequence[Pod], prompt: Prompt) -> Pod:
    """The least loaded pod, unless the conversation's own is not far behind it.

    Prompts that have yet to be read count first, or a new pod would get them all at once.
    A conversation's pod comes from a hash, so that front doors agree on it with no shared state.
    """
    candidates = [pod for pod in with_room if not pod.silent] or with_room
    least = min(candidates, key=lambda pod: (len(pod.starting), pod.load))
    if (conversation := prompt.conversation) is None:
        return least
    home = max(candidates, key=lambda pod: pod.lot(conversation))
    allowed: float = least.load
    if prompt.continues:
        allowed = _CONVERSATION_MULTIPLE * least.load + _CONVERSATION_SLACK
    elif prompt.characters >= _LONG_PROMPT_CHARACTERS:
        allowed += _LONG_PROMPT_SLACK
    prompts_ahead = len(home.starting) - len(least.starting)
    return home if home.load <= allowed and prompts_ahead <= prompt.continues else least
