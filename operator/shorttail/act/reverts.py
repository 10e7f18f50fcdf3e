"""Notices when writes keep being undone, as by a GitOps tool that has `replicas` in Git."""

from dataclasses import dataclass

REVERTS = 3
SECONDS = 600
"""That many reverts within this long stop the writes, for as long again."""


@dataclass(frozen=True, slots=True)
class Reverts:
    """Of one object."""

    times: tuple[float, ...] = ()
    by: str | None = None

    def another(self, by: str | None, now: float) -> "Reverts":
        return Reverts((*self.times, now)[-REVERTS:], by or self.by)

    def persistent(self, now: float) -> bool:
        if len(self.times) < REVERTS:
            return False
        return self.times[-1] - self.times[0] < SECONDS and now - self.times[-1] < SECONDS
