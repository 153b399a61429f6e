"""CSV files: reading them as spreadsheets save them, and writing ones that are safe to open."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from .console import as_cell
from .errors import NoseError
from .files import File

_MOST_BYTES, _MOST_ROWS = 256 << 20, 5_000_000
MOST_TITLE_ROWS = 20  # above a header
_SEPARATORS = "\t;,"  # Excel takes a semicolon where a comma is the decimal mark, so a comma comes last
_DECLARED_SEPARATOR = re.compile(r'\s*"?sep=(.)"?[,;\t]*(?:\r\n?|\n)', re.IGNORECASE)
_QUOTED = re.compile(r'"[^"]*"')
_ZERO_DECIMALS = re.compile(r"([-+]?\d+)(?:\.0+|,00?)")  # 1,000 is a thousand
# What Excel, in any language, and pandas, R and databases write where there is no value.
_MISSING = re.compile(
    r"#(?:n/?[abdv]|[^\s]+[!?])|n/?a|n\.a\.|nan|<na>|null|\\n|err:\d+|\?+|-+|\[\]", re.IGNORECASE
)
_FLAGS = {"1": True, "true": True, "0": False, "false": False}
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
    declared = _DECLARED_SEPARATOR.match(text)
    separator = declared[1] if declared else _separator_in(text)
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
    line = 1
    try:
        for count, cells in enumerate(reader):
            if count > _MOST_ROWS:
                raise NoseError(f"{file}: over the limit of {_MOST_ROWS:,} rows")
            cells = [cell.strip() for cell in cells]
            if any(cells) and not cells[0].lower().startswith("sep="):
                yield Row(line, cells)
            line = reader.line_num + 1
    except csv.Error as error:
        raise NoseError(f"{file}, line {line}: {error}; is a quotation mark left open?") from None


def is_missing(cell: str) -> bool:
    """Return whether the cell holds a mark for no value, such as #N/A."""
    return bool(_MISSING.fullmatch(cell))


def without_zero_decimals(cell: str) -> str:
    """Turn 1.0 into 1. pandas writes whole numbers so once a column has a gap."""
    found = _ZERO_DECIMALS.fullmatch(cell)
    return found[1] if found else cell


def as_flag(cell: str) -> bool | None:
    return _FLAGS.get(without_zero_decimals(cell).lower())


def _separator_in(text: str) -> str:
    """Return the separator that the table's lines have. A title above them may have any."""
    filled = (line for line in io.StringIO(text, newline="") if line.strip())
    lines = [_QUOTED.sub("", line) for line in islice(filled, 5 * MOST_TITLE_ROWS)]
    return max(_SEPARATORS, key=lambda separator: sum(separator in line.strip() for line in lines))


def as_csv(rows: Iterable[Sequence[object]]) -> str:
    """A spreadsheet would run text that starts like a formula, so such text gets an apostrophe."""
    text = io.StringIO()
    csv.writer(text).writerows(map(_cell, row) for row in rows)
    return text.getvalue()


def _cell(value: object) -> str:
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else as_cell(value)
