"""Writes a resource's status: changes of state at once, and mere figures now and then."""

from collections.abc import Callable, Iterable, Sequence
from typing import Generic, TypeVar

from shorttail.act.writer import Writer
from shorttail.api.fields import Model
from shorttail.explain import events
from shorttail.explain.changes import FIGURES_SECONDS, worth_writing
from shorttail.explain.events import Event

S = TypeVar("S", bound=Model)


class Publisher(Generic[S]):
    """Statuses are kept as JSON, which takes a fifth of the memory."""

    def __init__(
        self,
        writer: Writer,
        stored: S,
        states: Callable[[S], object],
        damaged: Sequence[str],
        now: float,
    ) -> None:
        """`damaged` names the fields that were left out of the stored status."""
        self._writer, self._model, self._states = writer, type(stored), states
        self._latest = stored.model_dump_json()
        self._written_at = self._compared_at = now
        self._damaged = damaged
        self._in_doubt = bool(damaged)
        """What is stored may not be `_latest`: a write that failed may have been carried out."""

    def latest(self) -> S:
        """What was last stored or, after a failed write, what should have been."""
        return self._model.model_validate_json(self._latest)

    def may_write(self, previous: S, new: S, now: float) -> bool:
        """Whether the figures of a new status, which has only its states yet, are needed."""
        stale = abs(now - self._compared_at) >= FIGURES_SECONDS
        return self._in_doubt or stale or self._states(previous) != self._states(new)

    async def publish(self, previous: S, new: S, new_events: Iterable[Event], now: float) -> None:
        """`previous` is what `latest` gave for this pass."""
        text, waited = new.model_dump_json(), abs(now - self._written_at)
        self._compared_at = now
        if self._in_doubt or (
            text != self._latest and worth_writing(previous, new, waited, self._states)
        ):
            # Kept until it is stored, so that a failed write loses no decision.
            self._latest, self._in_doubt = text, True
            new_events, self._damaged = [*events.damage(self._damaged), *new_events], ()
            await self._writer.announce(new_events, now)
            await self._writer.status(new)
            self._written_at, self._in_doubt = now, False
