"""What a front door knows of a pool's pods: their load, and which of them are fit to use."""

import math
import zlib
from collections import Counter, deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from statistics import median

from shorttail.dispatch.tickets import Prompt, Terms, Ticket

_RESULTS, _STRIKES = 6, 4
"""A pod is rested when so many of its last results are bad."""
_SIBLINGS_STRIKE_SHARE = 0.15
"""If more of the others' results are bad too, the fault is not this pod's."""
_SLOW_MULTIPLE = 3
_MEAN_PULL = 0.2
_FIRST_REST_SECONDS, _LONGEST_REST_SECONDS = 2, 30
_LONG_PROMPT_CHARACTERS = 2000
_LONG_PROMPT_SLACK, _CONVERSATION_SLACK, _CONVERSATION_MULTIPLE = 2, 4, 1.25
"""How many more requests than the least loaded pod one may have, and still keep a conversation."""


@dataclass(eq=False, slots=True)
class Pod:
    address: str
    reachable: bool = True
    tickets: set[Ticket] = field(default_factory=set)
    starting: set[Ticket] = field(default_factory=set)
    """The streams among them that have had no token yet."""
    by_class: Counter[Terms] = field(default_factory=Counter)
    strikes: deque[bool] = field(default_factory=lambda: deque(maxlen=_RESULTS))
    silent: bool = False
    """A request has waited too long for its first token, and still waits."""
    rested_at: float | None = None
    """Since when it has been out of use, but for a request now and then to try it."""
    rest_seconds: float = _FIRST_REST_SECONDS
    tried_at: float = 0.0
    means: dict[str, float] = field(default_factory=dict)
    """Its usual seconds, for each thing that is timed."""

    @property
    def load(self) -> int:
        return len(self.tickets)

    def lot(self, number: int = 0) -> int:
        """A random number that every front door draws alike."""
        return hash((zlib.crc32(self.address.encode()), number))

    def take(self, ticket: Ticket, now: float) -> None:
        self.tickets.add(ticket)
        self.starting.update([ticket] * ticket.streams)
        self.by_class[ticket.terms] += 1
        if self.rested_at is not None:
            self.tried_at = now
            self.rest_seconds = min(2 * self.rest_seconds, _LONGEST_REST_SECONDS)

    def release(self, ticket: Ticket) -> None:
        self.tickets.remove(ticket)
        self.starting.discard(ticket)
        self.by_class[ticket.terms] -= 1

    def rest(self, now: float) -> None:
        self.rested_at = self.tried_at = now

    def is_usable(self, now: float) -> bool:
        if self.rested_at is None:
            return True
        return not self.silent and now - self.tried_at >= self.rest_seconds

    def time(self, what: str, seconds: float) -> None:
        mean = self.means.get(what, seconds)
        self.means[what] = mean + _MEAN_PULL * (seconds - mean)


def slow_from(what: str, pod: Pod, pods: Iterable[Pod]) -> float:
    """The seconds from which a pod is slow beside its siblings."""
    usual = [each.means[what] for each in pods if each is not pod and what in each.means]
    return _SLOW_MULTIPLE * median(usual) if usual else math.inf


def judge(pod: Pod, ticket: Ticket, bad: bool, pods: Iterable[Pod], now: float) -> None:
    """Counts a request for or against its pod, once."""
    if ticket.judged:
        return
    ticket.judged = True
    pod.strikes.append(bad)
    if pod.rested_at is not None:
        if not bad and ticket.sent_at >= pod.rested_at:
            pod.rested_at = None
            pod.strikes.clear()
    elif sum(pod.strikes) >= _STRIKES and _others_can_cover(pod, pods):
        pod.rest(now)
    elif len(pod.strikes) == _RESULTS and not any(pod.strikes):
        pod.rest_seconds = _FIRST_REST_SECONDS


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


def _others_can_cover(pod: Pod, pods: Iterable[Pod]) -> bool:
    """At least half of the pods stay in use, and they must be doing well."""
    others = [each for each in pods if each is not pod and each.reachable]
    in_use = [each for each in others if each.rested_at is None]
    results = [bad for each in in_use for bad in each.strikes]
    well = bool(results) and sum(results) <= _SIBLINGS_STRIKE_SHARE * len(results)
    return well and 2 * len(in_use) > len(others)
