"""What the demo prints: headings, the rows of `kubectl get aid` as they change, and a table."""

import re
import time
from collections.abc import Sequence

from rich.console import Console
from rich.table import Table

from shorttail.api.durations import spell
from shorttail.sandbox.load import Result, first_token_percentile

_WIDTHS = (8, 6, 9, 15, 7, 9, 10, 0)
_COLOURS = {"Met": "green", "Breached": "red", "Stalled": "red", "Unknown": "yellow"}


class Screen:
    def __init__(self) -> None:
        self.console = Console(highlight=False, markup=False, soft_wrap=True)
        self._began = time.monotonic()
        self._last_row = ""

    def heading(self, text: str) -> None:
        self.console.print(f"\n{text}", style="bold")
        self._last_row = ""

    def say(self, text: str, style: str = "") -> None:
        minutes, seconds = divmod(round(time.monotonic() - self._began), 60)
        self.console.print(f"  {minutes}:{seconds:02}  {text}", style=style)

    def kubectl(self, output: str) -> None:
        """kubectl sizes its columns anew each time. Fixed ones, without AGE, read as one table."""
        header, row = output.splitlines()[:2]
        starts = [match.start() for match in re.finditer(r"\S+", header)]
        spans = list(zip(starts, starts[1:], _WIDTHS, strict=False))
        header, row = (
            " ".join(line[a:b].strip().ljust(width) for a, b, width in spans)
            for line in (header, row)
        )
        if row != self._last_row:
            if not self._last_row:
                self.console.print(f"        {header}", style="dim")
            self.say(row, next((c for state, c in _COLOURS.items() if f" {state} " in row), ""))
            self._last_row = row

    def measurements(self, phases: dict[str, Sequence[Result]], target: float) -> None:
        table = Table("Phase", box=None, padding=(0, 0, 0, 2))
        for heading in ("Requests", "Failed", "p50", "p95", f"Over {spell(target)}"):
            table.add_column(heading, justify="right")
        for phase, results in phases.items():
            waits = (first_token_percentile(results, percentile) for percentile in (50, 95))
            over = sum(r.is_late(target) for r in results)
            table.add_row(
                phase,
                str(len(results)),
                str(sum(not result.complete for result in results)),
                *(spell(wait) if wait < float("inf") else "-" for wait in waits),
                str(over),
            )
        self.console.print(table)
