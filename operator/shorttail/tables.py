"""CSV as spreadsheets and dashboards export it. What is ambiguous is refused, never guessed."""

import csv
import io
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

LARGEST_BYTES = 100 << 20
_SEPARATORS = ",;\t|"
_LINES_BEFORE_HEADER = 30


class TableError(Exception):
    """The message names the file, the line and the fix."""


@dataclass(frozen=True)
class Table:
    path: Path
    separator: str
    header: list[str]
    lines: list[int]
    rows: list[list[str]]

    def error(self, row: int, column: int, complaint: str) -> TableError:
        cell = f"{self.header[column]} is {self.rows[row][column][:40]!r}"
        return TableError(f"{self.path}, line {self.lines[row]}: {cell}, {complaint}")

    def only(self, rows: Sequence[int]) -> "Table":
        lines, kept = [self.lines[row] for row in rows], [self.rows[row] for row in rows]
        return replace(self, lines=lines, rows=kept)

    def numbers(self, column: int, *, whole: bool = False) -> list[float]:
        """A column has one way of writing numbers, so its other cells settle what 1,234 means."""
        cells = [row[column] for row in self.rows]
        point, comma = ([_number(c, mark, whole) for c in cells] for mark in ".,")
        readings = [[v for v in r if v is not None] for r in (point, comma) if None not in r]
        if not readings:
            row = max(point.index(None), comma.index(None))
            raise self.error(row, column, f"which is not a {'whole ' * whole}number of 0 or more")
        # Where commas separate the cells, a point is a decimal point, and a count has no fraction.
        settled = self.separator == "," and (whole or not any("," in cell for cell in cells))
        if len(readings) == 2 and point != comma and not settled:
            row = next(i for i, (a, b) in enumerate(zip(point, comma, strict=True)) if a != b)
            either = f"which may be {point[row]:g} or {comma[row]:g}"
            raise self.error(row, column, f"{either}. Export numbers without thousands separators")
        return readings[0]


def plain(heading: str) -> str:
    """`Input Tokens` and `input_tokens` are one heading."""
    return re.sub("[^a-z0-9]", "", heading.lower())


def read(path: Path, is_header: Callable[[Sequence[str]], bool], expected: str) -> Table:
    """The table under the first line that `is_header`. Titles and empty rows are passed over."""
    try:
        with path.open("rb") as file:
            data = file.read(LARGEST_BYTES + 1)
        if len(data) > LARGEST_BYTES:
            raise TableError(f"{path} is over the limit of {LARGEST_BYTES >> 20} MiB")
        lines = io.StringIO(data.decode("utf-8-sig"), newline=None).readlines()
        for start, line in enumerate(lines[:_LINES_BEFORE_HEADER]):
            for separator in _SEPARATORS:
                header = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
                if is_header([cell.strip() for cell in header]):
                    return _table(path, lines[start:], start, separator)
    except UnicodeDecodeError as error:
        raise TableError(f"{path} is not UTF-8. Save it as CSV UTF-8") from error
    except (OSError, csv.Error) as error:
        raise TableError(f"{path} cannot be read: {error}") from error
    raise TableError(f"{path} has no header line with {expected}")


def _table(path: Path, lines: list[str], skipped: int, separator: str) -> Table:
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    header = [cell.strip() for cell in next(reader)]
    table = Table(path, separator, header, [], [])
    for raw in reader:
        row, line = [cell.strip() for cell in raw], skipped + reader.line_num
        if not any(row) or row == header or row[0].startswith("# "):
            continue
        if any(row[len(header) :]):
            raise TableError(f"{path}, line {line}: there are more cells than headings")
        table.lines.append(line)
        table.rows.append(row + [""] * (len(header) - len(row)))
    if not table.rows:
        raise TableError(f"{path} has no rows under its header")
    return table


_NUMBERS = {
    mark: re.compile(
        rf"\+?(\d*|[1-9]\d{{0,2}}(?:[{other}'\s]\d{{3}})+)(?:[{mark}](\d*))?([eE][-+]?\d{{1,2}})?"
    )
    for mark, other in (".,", ",.")
}


def _number(cell: str, decimal_mark: str, whole: bool) -> float | None:
    match = _NUMBERS[decimal_mark].fullmatch(cell)
    if not match or not (match[1] or match[2]):
        return None
    units = re.sub(r"\D", "", match[1])
    value = float(f"{units}.{match[2] or 0}{match[3] or ''}")
    return None if whole and not value.is_integer() else value
