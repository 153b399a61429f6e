"""CSV files: reading them as spreadsheets save them, and writing ones that are safe to open."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from .console import format_cell
from .errors import NoseError
from .files import File

MAX_TITLE_ROWS = 20  # above a header

_MAX_BYTES = 256 << 20
_MAX_ROWS = 5_000_000
_SAMPLED_LINES = 5 * MAX_TITLE_ROWS  # to detect the separator: enough to outnumber any title

# In order of preference. Excel uses a semicolon where a comma is the decimal mark, so a comma comes last.
_SEPARATORS = "\t;,"
_DECLARED_SEPARATOR = re.compile(r'\s*"?sep=(.)"?[,;\t]*(?:\r\n?|\n)', re.IGNORECASE)
_QUOTED = re.compile(r'"[^"]*"')
_ZERO_DECIMALS = re.compile(r"([-+]?\d+)(?:\.0+|,00?)")  # but 1,000 is a thousand
# What Excel, in any language, and pandas, R and databases write where there is no value.
_MISSING = re.compile(
    r"#(?:n/?[abdv]|[^\s]+[!?])|n/?a|n\.a\.|nan|<na>|null|\\n|err:\d+|\?+|-+|\[\]", re.IGNORECASE
)
_FLAGS = {"1": True, "true": True, "0": False, "false": False}
_FORMULA_START = re.compile(r"[\t\r]|\s*[=+\-@]")


class Row(NamedTuple):
    """A row of a CSV file, with the number of the line on which it starts."""

    line: int
    cells: list[str]


def read_rows(file: File) -> Iterator[Row]:
    """Yield the rows that are not empty, with the spaces around their cells stripped."""
    text = _read_utf8(file)
    separator = _detect_separator(text)
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
    line = 1
    try:
        for count, raw_cells in enumerate(reader):
            if count > _MAX_ROWS:
                raise NoseError(f"{file}: over the limit of {_MAX_ROWS:,} rows")
            cells = [cell.strip() for cell in raw_cells]
            if any(cells) and not cells[0].lower().startswith("sep="):
                yield Row(line, cells)
            line = reader.line_num + 1
    except csv.Error as error:
        raise NoseError(f"{file}, line {line}: {error}; is a quotation mark left open?") from None


def _read_utf8(file: File) -> str:
    """Return the file's text, or raise a `NoseError` that says how to save it as UTF-8."""
    fix = "in Excel, save it as CSV UTF-8"
    content = file.read(_MAX_BYTES)
    if b"\0" in content:
        raise NoseError(f"{file}: not UTF-8 text (UTF-16, or a workbook, perhaps); {fix}")
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        up_to_bad_byte = error.object[: error.start + 1]
        line = len(up_to_bad_byte.splitlines())
        raise NoseError(f"{file}, line {line}: not UTF-8 text; {fix}") from None


def _detect_separator(text: str) -> str:
    """Return the separator that a first line "sep=;" declares, or else the one that most lines have.

    The first line alone would not do, since a title above the table may contain any of them.
    """
    declared = _DECLARED_SEPARATOR.match(text)
    if declared:
        return declared[1]
    non_blank = (line for line in io.StringIO(text, newline="") if line.strip())
    unquoted = [_QUOTED.sub("", line).strip() for line in islice(non_blank, _SAMPLED_LINES)]

    def count_lines_with(separator: str) -> int:
        """Count the sampled lines of the CSV file that have this separator outside quotation marks."""
        return sum(1 for line in unquoted if separator in line)

    return max(_SEPARATORS, key=count_lines_with)


def is_missing(cell: str) -> bool:
    """Return whether the cell holds a mark for no value, such as #N/A."""
    return bool(_MISSING.fullmatch(cell))


def without_zero_decimals(cell: str) -> str:
    """Turn "1.0" into "1". pandas writes whole numbers that way once a column has a gap."""
    match = _ZERO_DECIMALS.fullmatch(cell)
    return match[1] if match else cell


def as_flag(cell: str) -> bool | None:
    """Parse 1, 0, true or false. Return None for anything else."""
    return _FLAGS.get(without_zero_decimals(cell).lower())


def as_csv(rows: Iterable[Sequence[object]]) -> str:
    """Format the rows as CSV text that is safe to open in a spreadsheet."""
    text = io.StringIO()
    writer = csv.writer(text)
    for row in rows:
        writer.writerow([_format_safely(value) for value in row])
    return text.getvalue()


def _format_safely(value: object) -> str:
    """Format a cell. Text that a spreadsheet would run as a formula gets an apostrophe in front."""
    if isinstance(value, str) and _FORMULA_START.match(value):
        return f"'{value}"
    return format_cell(value)
