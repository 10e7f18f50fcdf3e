"""Tables for a terminal."""

import io
from collections.abc import Iterable, Sequence

from rich.console import Console, RenderableType
from rich.table import Table


def table(headings: Sequence[str], rows: Iterable[Sequence[str]], text_columns: int = 2) -> Table:
    """The columns after the first `text_columns` hold figures."""
    drawn = Table(box=None, pad_edge=False)
    for position, heading in enumerate(headings):
        is_text = position < text_columns
        drawn.add_column(heading, justify="left" if is_text else "right", overflow="fold")
    for row in rows:
        drawn.add_row(*row)
    return drawn


def printed(*parts: RenderableType) -> str:
    text = io.StringIO()
    console = Console(file=text, width=110, markup=False, highlight=False, emoji=False)
    for part in parts:
        console.print(part)
    return "".join(f"{line.rstrip()}\n" for line in text.getvalue().splitlines())
