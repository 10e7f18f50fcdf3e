"""CSV as spreadsheets export it, and JSON Lines. What is ambiguous is refused, never guessed."""

import csv
import io
import itertools
import json
import re
from array import array
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.dtypes import StringDType
from numpy.typing import NDArray

LARGEST_BYTES = 100 << 20
MOST_LINES = 20_000_000
MOST_COLUMNS = 100_000
TOP_ROWS = 600_000
_SEPARATORS = ",;\t|"
_LINES_BEFORE_HEADER = 30
_QUOTED_CHARACTERS = 40
_LARGEST_NUMBER = 1e100
"""Sums and products of such numbers stay finite."""
_STARTS_WITH_OBJECT = re.compile(rb'(\xef\xbb\xbf)?\s*\{\s*"')
_JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
_JSON = json.JSONDecoder(parse_float=str, parse_int=str)
"""Numbers stay text, as they are in a CSV file."""

IsHeader = Callable[[Sequence[str]], bool]
Cells = np.ndarray[Any, StringDType]
"""A column of text, which takes a quarter of the memory of a list of strings."""


class TableError(Exception):
    """The message names the file, the line and the fix."""


class NoHeaderError(TableError):
    pass


@dataclass(frozen=True)
class Table:
    """A column is read when it is first asked for, so that those nobody wants take no memory."""

    path: Path
    data: bytes = field(repr=False)
    separator: str
    lines_above: int
    header: list[str]
    lines: NDArray[np.uint32]
    """The line of the file on which each row ends."""
    columns: dict[int, Cells] = field(default_factory=dict)

    def cells(self, column: int) -> Cells:
        if column not in self.columns:
            is_row = np.zeros(self.lines.max(initial=self.lines_above) + 1, bool)
            is_row[self.lines] = True
            cells = self._read(column, is_row[self.lines_above :].tobytes())
            self.columns[column] = as_cells(cells, len(self.lines))
        return self.columns[column]

    def _read(self, column: int, wanted: bytes) -> Iterator[str]:
        """`wanted` says of each line, counted from the header, whether a row ends on it."""
        reader = _reader(_lines(self.data, self.lines_above), self.separator)
        rows = (row for row in filter(None, reader) if wanted[reader.line_num])
        return (row[column].strip() if column < len(row) else "" for row in rows)

    def error(self, row: int, column: int, complaint: str) -> TableError:
        cell = self.cells(column)[row]
        quoted = repr(cell[:_QUOTED_CHARACTERS]) + "..." * (len(cell) > _QUOTED_CHARACTERS)
        place = f"{self.path}, line {self.lines[row]}"
        return TableError(f"{place}: {self.header[column]} is {quoted}, {complaint}")

    def only(self, kept: NDArray[np.bool_]) -> "Table":
        columns = {column: cells[kept] for column, cells in self.columns.items()}
        return replace(self, lines=self.lines[kept], columns=columns)

    def has_comma(self, column: int) -> bool:
        return any("," in cell for cell in self.cells(column))

    def numbers(self, column: int, *, whole: bool = False) -> Sequence[float]:
        """A column has one way of writing numbers, so its other cells settle what 1,234 means."""
        cells = self.cells(column)
        point, comma = (array("d", _numbers(cells, mark, whole)) for mark in ".,")
        readings = [reading for reading in (point, comma) if len(reading) == len(cells)]
        if not readings:
            row = max(len(point), len(comma))
            raise self.error(row, column, f"which is not a {'whole ' * whole}number of 0 or more")
        if (huge := np.greater(readings[0], _LARGEST_NUMBER)).any():
            raise self.error(int(huge.argmax()), column, "which is too large")
        # Where commas separate the cells, a point is a decimal point, and a count has no fraction.
        if readings[0] != readings[-1] and not (
            self.separator == "," and (whole or not self.has_comma(column))
        ):
            row = int(np.not_equal(point, comma).argmax())
            either = f"which may be {point[row]:g} or {comma[row]:g}"
            raise self.error(row, column, f"{either}. Export numbers without thousands separators")
        return readings[0]


@dataclass(frozen=True)
class JsonLines(Table):
    """The first object's fields are the columns. A nested field is headed like `usage.tokens`."""

    def _read(self, column: int, wanted: bytes) -> Iterator[str]:
        for number, line in enumerate(_lines(self.data), 1):
            if wanted[number]:
                # A log that is still being written may end in the middle of a line.
                unfinished = not line.endswith("\n") and not line.rstrip().endswith("}")
                fields = {} if unfinished else _fields(self.path, number, line)
                yield fields.get(self.header[column], "")


def _fields(path: Path, number: int, line: str) -> dict[str, str]:
    def flat(record: dict[str, Any], prefix: str) -> Iterator[tuple[str, str]]:
        for key, value in record.items():
            if isinstance(value, dict):
                yield from flat(value, f"{prefix}{key}.")
            else:
                yield prefix + key, value.strip() if isinstance(value, str) else ""

    try:
        return dict(flat(_JSON.decode(line), ""))
    except (ValueError, AttributeError, RecursionError) as error:
        raise TableError(
            f"{path}, line {number}, is not one whole JSON object, as in JSON Lines"
        ) from error


def _json_lines(path: Path, data: bytes, is_header: IsHeader, expected: str) -> Table:
    filled = ((n, line) for n, line in enumerate(_lines(data), 1) if not line.isspace())
    header = list(_fields(path, *(first := next(filled, (1, "")))))
    if not is_header(header):
        raise NoHeaderError(f"{path}, line {first[0]}, does not have {expected}")
    lines = np.fromiter((number for number, _ in itertools.chain([first], filled)), np.uint32)
    return JsonLines(path, data, ",", 0, header, lines)


def as_cells(texts: Iterable[str], count: int) -> Cells:
    cells: Cells = np.empty(count, StringDType())
    for row, text in enumerate(itertools.islice(texts, count)):
        cells[row] = text
    return cells


def plain(heading: str) -> str:
    """`Input Tokens` and `input_tokens` are one heading."""
    return re.sub("[^a-z0-9]", "", heading.lower())


def read(
    path: Path,
    is_header: IsHeader,
    expected: str,
    check_top: Callable[[Table], None] = lambda _: None,
) -> Table:
    """The table under the first line that `is_header`. Titles and empty rows are passed over.

    `check_top` is given the first rows of a long table, and may refuse it before the rest are read.
    """
    try:
        with path.open("rb") as file:
            data = file.read(LARGEST_BYTES + 1)
        if len(data) > LARGEST_BYTES:
            raise TableError(f"{path} is over the limit of {LARGEST_BYTES >> 20} MiB")
        if data.count(b"\n") + data.count(b"\r") - data.count(b"\r\n") > MOST_LINES:
            raise TableError(f"{path} is over the limit of {MOST_LINES:,} lines")
        if path.suffix in _JSON_SUFFIXES or _STARTS_WITH_OBJECT.match(data):
            return _json_lines(path, data, is_header, expected)
        for above, line in enumerate(itertools.islice(_lines(data), _LINES_BEFORE_HEADER)):
            for separator in _SEPARATORS:
                if line.count(separator) >= MOST_COLUMNS:
                    raise _too_wide(path, above + 1)
                if is_header([cell.strip() for cell in next(_reader([line], separator), [])]):
                    return _table(path, data, above, separator, is_header, check_top)
    except UnicodeDecodeError as error:
        raise TableError(f"{path} is not UTF-8. Save it as CSV UTF-8") from error
    except (OSError, csv.Error) as error:
        raise TableError(f"{path} cannot be read: {error}") from error
    raise NoHeaderError(f"{path} has no header line with {expected}")


def _lines(data: bytes, skipped: int = 0) -> Iterator[str]:
    return itertools.islice(io.TextIOWrapper(io.BytesIO(data), "utf-8-sig"), skipped, None)


def _reader(lines: Iterable[str], separator: str) -> Any:
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def _too_wide(path: Path, line: int) -> TableError:
    return TableError(f"{path}, line {line}, is over the limit of {MOST_COLUMNS:,} columns")


def _table(
    path: Path,
    data: bytes,
    above: int,
    separator: str,
    is_header: IsHeader,
    check_top: Callable[[Table], None],
) -> Table:
    rows, lines = _rows(path, data, above, separator), array("I")
    _, header = next(rows)
    if not is_header(header):
        raise TableError(f"{path}, line {above + 1}: a heading has a line break. Take it out")
    for line, row in rows:
        if not any(row) or row == header or row[0].startswith("# "):
            continue
        if len(row) > len(header) and any(row[len(header) :]):
            raise TableError(f"{path}, line {line}: there are more cells than headings")
        lines.append(line)
        if len(lines) == TOP_ROWS:
            check_top(Table(path, data, separator, above, header, np.array(lines)))
    if not lines:
        raise TableError(f"{path} has no rows under its header")
    return Table(path, data, separator, above, header, np.asarray(lines))


def _rows(path: Path, data: bytes, above: int, separator: str) -> Iterator[tuple[int, list[str]]]:
    """Each row, after the line on which it ends. Its width is checked before it is split."""
    ended = line = last_with_text = above
    width = 0

    def checked() -> Iterator[str]:
        nonlocal line, last_with_text, width
        for text in _lines(data, above):
            line, width = line + 1, width + text.count(separator)
            if width >= MOST_COLUMNS:
                raise _too_wide(path, line)
            if not text.isspace():
                last_with_text = line
            yield text
        # The csv module would take all the rows after an open quotation mark for one cell.
        if ended + 1 < last_with_text:
            raise TableError(f"{path}, line {ended + 1}: a quotation mark is never closed")

    try:
        for row in _reader(checked(), separator):
            ended, width = line, 0
            if row:
                yield line, list(map(str.strip, row))
    except csv.Error as error:
        raise TableError(
            f"{path}, line {ended + 1}: a cell is over the limit of {csv.field_size_limit():,}"
            " characters, or a quotation mark is never closed"
        ) from error


_NUMBERS = {
    mark: re.compile(
        rf"\+?(\d*|[1-9]\d{{0,2}}(?:[{other}'\s]\d{{3}})+)(?:[{mark}](\d*))?([eE][-+]?\d{{1,2}})?"
    )
    for mark, other in (".,", ",.")
}


def _numbers(cells: Cells, decimal_mark: str, whole: bool) -> Iterator[float]:
    """As many as can be read, from the top."""
    for cell in cells:
        if cell.isdecimal():
            yield float(cell)
            continue
        match = _NUMBERS[decimal_mark].fullmatch(cell)
        if not match or not (match[1] or match[2]):
            return
        units = "".join(filter(str.isdecimal, match[1]))
        value = float(f"{units}.{match[2] or 0}{match[3] or ''}")
        if whole and not value.is_integer():
            return
        yield value
