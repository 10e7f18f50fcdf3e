"""What became of a pool's requests. Demand, verdicts, capacity and status all start from this."""

from collections.abc import Iterable
from dataclasses import dataclass, fields
from operator import attrgetter


@dataclass(frozen=True, slots=True)
class Account:
    """The requests that ended in some span of time, or for each second of it.

    A client's own mistake is in none of these: it is neither demand nor a miss.
    """

    answered: float = 0.0
    cut: float = 0.0
    """Failed after the first token."""
    cancelled: float = 0.0
    """The client left after the first token."""
    abandoned: float = 0.0
    """The client left before it."""
    failed: float = 0.0
    """Failed before it."""
    refused: float = 0.0
    """The engine had no room."""
    shed: float = 0.0
    """The front door had no room."""

    @classmethod
    def total(cls, accounts: Iterable["Account"]) -> "Account":
        return cls(*map(sum, zip(*map(_endings, accounts), strict=True)))

    def scaled(self, factor: float) -> "Account":
        return self if factor == 1 else Account(*(count * factor for count in _endings(self)))

    @property
    def served(self) -> float:
        """Requests that the engine worked on."""
        return self.answered + self.cut + self.cancelled

    @property
    def unserved(self) -> float:
        return self.abandoned + self.failed + self.refused + self.shed

    @property
    def ended(self) -> float:
        return self.served + self.unserved

    @property
    def left(self) -> float:
        return self.abandoned + self.cancelled

    @property
    def errors(self) -> float:
        return self.failed + self.cut


_endings = attrgetter(*(field.name for field in fields(Account)))
