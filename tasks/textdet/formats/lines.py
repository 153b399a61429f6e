"""What the formats of lines share: their limits, their numbers, and how a spreadsheet saves them."""

import csv
from collections.abc import Sequence

from nose_core.base.files import File
from nose_core.base.lines import Line, read_at_most

MAX_TEXT_BYTES = 16 << 20
MAX_CATALOGUE_BYTES = 512 << 20
MAX_POINTS = 10_000  # in one polygon
MAX_BOXES = 20_000  # in one image
MAX_COORDINATE = 1e7

NUMBER = r"[-+]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?"
SEPARATOR = r"(?:\s*+,\s*+|\s++)"


def box_lines(file: File, *, from_a_spreadsheet: bool) -> list[Line]:
    lines = read_at_most(MAX_BOXES, "boxes in one image", file, MAX_TEXT_BYTES)
    if not from_a_spreadsheet:
        return lines
    return [line._replace(text=text) for line in lines if (text := _as_plain_line(line.text))]


def _as_plain_line(row: str) -> str:
    """Turn a spreadsheet's row into a plain line, undoing its quotes, empty cells and semicolons."""
    delimiter = ";" if row.count(";") >= 7 else ","
    [cells] = csv.reader([row[: csv.field_size_limit()].rstrip(f"{delimiter} ")], delimiter=delimiter)
    if len(cells) == 9 and "," in cells[8]:
        cells[8] = f'"{cells[8]}"'
    if len(cells) == 8:
        cells.append("")  # an empty transcription
    return ",".join(cells)


def parse_corners(line: Line, numbers: Sequence[str]) -> list[float]:
    """Return the coordinates, with those of two opposite corners made into four."""
    values = [float(number) for number in numbers]
    if max(map(abs, values)) > MAX_COORDINATE:
        raise line.error(f"a coordinate is beyond ±{MAX_COORDINATE:,.0f}")
    if len(values) == 4:
        left, top, right, bottom = values
        if right < left or bottom < top:
            raise line.error("two corners must be left, top, right, bottom")
        return [left, top, right, top, right, bottom, left, bottom]
    return values
