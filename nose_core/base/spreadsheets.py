"""CSV files: reading them as spreadsheets save them, and writing ones that are safe to open."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from .console import as_cell
from .errors import NoseError
from .files import File

_MOST_BYTES, _MOST_ROWS = 256 << 20, 5_000_000
_SEPARATORS = ",;\t"  # Excel takes a semicolon where a comma is the decimal mark
_FORMULA = re.compile(r"[\t\r]|\s*[=+\-@]")


class Row(NamedTuple):
    line: int
    cells: list[str]


def read_rows(file: File) -> Iterator[Row]:
    """Those that are not empty, with no spaces around their cells."""
    content, fix = file.read(_MOST_BYTES), "in Excel, save it as CSV UTF-8"
    if b"\0" in content:
        raise NoseError(f"{file}: not UTF-8 text (UTF-16, or a workbook, perhaps); {fix}")
    try:
        text = content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = len(error.object[: error.start + 1].splitlines())
        raise NoseError(f"{file}, line {line}: not UTF-8 text; {fix}") from None
    first = next((line for line in io.StringIO(text, newline="") if line.strip()), "")
    separator = max(_SEPARATORS, key=re.sub(r'"[^"]*"', "", first).count)
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
    line = 1
    try:
        for count, cells in enumerate(reader):
            if count > _MOST_ROWS:
                raise NoseError(f"{file}: over the limit of {_MOST_ROWS:,} rows")
            if any(cells := [cell.strip() for cell in cells]) and cells[0].lower() != "sep=":
                yield Row(line, cells)
            line = reader.line_num + 1
    except csv.Error as error:
        raise NoseError(f"{file}, line {line}: {error}; is a quotation mark left open?") from None


def as_csv(rows: Iterable[Sequence[object]]) -> str:
    """A spreadsheet would run text that starts like a formula, so such text gets an apostrophe."""
    text = io.StringIO()
    csv.writer(text).writerows(map(_cell, row) for row in rows)
    return text.getvalue()


def _cell(value: object) -> str:
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else as_cell(value)
