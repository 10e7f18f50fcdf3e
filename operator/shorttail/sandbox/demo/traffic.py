"""The demo's requests: generated, or from a per-request trace."""

import heapq
import itertools
import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from shorttail import tables
from shorttail.sandbox.load import Request

REQUESTS_PER_SECOND = 4
SECONDS = 300
MOST_TOKENS = 200_000

_COLUMNS = {
    "offset_seconds": ("offsetseconds", "offset", "offsets", "seconds"),
    "input_tokens": ("inputtokens", "prompttokens", "contexttokens", "requesttokens"),
    "output_tokens": ("outputtokens", "completiontokens", "generatedtokens", "responsetokens"),
}


@dataclass(frozen=True)
class Traffic:
    description: str
    requests: list[Request]


def generated() -> Traffic:
    chance = random.Random(0)
    gaps = (chance.expovariate(REQUESTS_PER_SECOND) for _ in range(REQUESTS_PER_SECOND * SECONDS))
    requests = [
        Request(offset, int(chance.lognormvariate(6.5, 0.7)), int(chance.lognormvariate(5.1, 0.5)))
        for offset in itertools.accumulate(gaps)
    ]
    return Traffic(f"generated, {REQUESTS_PER_SECOND} requests a second", requests)


def burst() -> list[Request]:
    """A replica with a batch of eight finishes about nine of these a second."""
    return [Request(number / 14, 200, 40 + number * 7 % 41) for number in range(14 * 12)]


def from_trace(path: Path) -> Traffic:
    """The trace's order, sizes and rhythm, at the mean rate that the demo's pools are sized for."""
    table = tables.read(path, lambda cells: len(_find(cells)) == 3, ", ".join(_COLUMNS))
    offsets, *sizes = _find(table.header)
    counts = [table.numbers(column, whole=True) for column in sizes]
    for column, values in zip(sizes, counts, strict=True):
        if max(values) > MOST_TOKENS:
            raise table.error(values.index(max(values)), column, f"over the limit of {MOST_TOKENS}")
    every = zip(table.numbers(offsets), *counts, strict=True)
    rows = heapq.nsmallest(REQUESTS_PER_SECOND * SECONDS, every)
    span = rows[-1][0] - rows[0][0]
    if span == 0:
        raise tables.TableError(f"{path} needs requests at two or more different offsets")

    speed = REQUESTS_PER_SECOND * span / (len(rows) - 1)
    once = [Request((at - rows[0][0]) / speed, int(read), int(made)) for at, read, made in rows]
    requests = list(itertools.takewhile(lambda request: request.offset < SECONDS, _looped(once)))
    pace = f"at {speed:.2g}× its own pace ({REQUESTS_PER_SECOND} requests a second)"
    return Traffic(f"{path.name}, {pace}", requests)


def _find(cells: Sequence[str]) -> list[int]:
    headings = [tables.plain(cell) for cell in cells]
    found = ([i for i, h in enumerate(headings) if h in names] for names in _COLUMNS.values())
    return [positions[0] for positions in found if len(positions) == 1]


def _looped(once: list[Request]) -> Iterator[Request]:
    period = len(once) / REQUESTS_PER_SECOND
    for lap in itertools.count():
        for request in once:
            yield Request(
                lap * period + request.offset, request.input_tokens, request.output_tokens
            )
