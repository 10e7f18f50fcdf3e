"""Printing text that others wrote, so that a terminal shows it and does not obey it."""

import logging
import re

from rich.console import Console

_OBEYED = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
"""Controls, line breaks, changes of direction, and half characters, which cannot be encoded."""


def printable(text: object) -> str:
    """On one line, with each such character spelled out, as `\\x1b`."""
    return _OBEYED.sub(lambda found: ascii(found[0])[1:-1], str(text))


def indented(text: object, spaces: int = 2) -> str:
    """Printable, and its later lines are set in, so that none passes for a message of its own."""
    return f"\n{' ' * spaces}".join(map(printable, str(text).split("\n")))


def console() -> Console:
    return Console(highlight=False, markup=False, emoji=False)


class PrintableLog(logging.Formatter):
    def __init__(self, inner: logging.Formatter | None) -> None:
        super().__init__()
        self._inner = inner or logging.Formatter()

    def format(self, record: logging.LogRecord) -> str:
        return indented(self._inner.format(record))
