"""A request, as far as the queue knows it."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto


@dataclass(frozen=True, slots=True)
class Terms:
    """How a class of requests is treated."""

    name: str = ""
    priority: int = 0
    max_wait_seconds: float = math.inf
    slots_share: float = 1.0

    def label(self, pool: str) -> str:
        """The pool's label in metrics. A low priority has its own, so that no verdict counts it."""
        return f"{pool}/{self.name}" if self.priority else pool


@dataclass(frozen=True, slots=True)
class Prompt:
    characters: int = 0
    conversation: int | None = None
    """A digest of its first messages, which every turn of a conversation repeats."""
    continues: bool = False
    """It has an earlier answer in it, so some pod is likely to have most of it cached."""


class Fate(Enum):
    WAITING = auto()
    SENT = auto()
    AT_RISK = auto()
    """It is likely to be late here. It may be submitted again if no other pool takes it."""
    NO_ROOM = auto()
    EXPIRED = auto()
    NOT_READY = auto()
    """It was held for a pool that did not start."""


class Declined(Enum):
    """Why a pod answered a request without doing any work for it."""

    FOR_NOW = auto()
    DRAINING = auto()


@dataclass(eq=False, slots=True)
class Ticket:
    arrived_at: float
    notify: Callable[[], None]
    """Called when the ticket stops waiting. It must not call back into the dispatcher."""
    terms: Terms = Terms()
    prompt: Prompt = Prompt()
    size: int = 0
    """The bytes that it keeps while it waits."""
    streams: bool = True
    takes_slot: bool = True
    may_overflow: bool = False

    fate: Fate = Fate.WAITING
    due: float = 0.0
    """Its place in line, among those of its class."""
    latest_start: float = math.inf
    """If it is sent after this, it will be late."""
    at_risk_from: float = math.inf
    demoted: bool = False
    address: str = ""
    """The pod that it was sent to. Empty for the Service."""
    sent_at: float = 0.0
    declined_by: str | None = None
    """The pod that answered it without doing any work. It is sent again only once."""
    held: bool = False
    """It has tried the Service, and found no pod there."""
    answering: bool = False
    judged: bool = False
    """It has counted for or against its pod."""
