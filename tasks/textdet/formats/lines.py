"""What the line-based formats share: their limits, their numbers, and how a spreadsheet saves them."""

import csv
from collections.abc import Sequence

from nose_core.base.files import File
from nose_core.base.lines import Line, read_at_most

MAX_TEXT_BYTES = 16 << 20
MAX_CATALOGUE_BYTES = 512 << 20
MAX_POINTS = 10_000  # In one polygon.
MAX_BOXES = 20_000  # In one image.
MAX_COORDINATE = 1e7

QUAD_COORDINATES = 8  # The x and y of four corners.

NUMBER = r"[-+]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?"
SEPARATOR = r"(?:\s*+,\s*+|\s++)"


def numbers_pattern(count: int) -> str:
    """Return a regular expression for this many numbers between commas or spaces, with a group for each."""
    return SEPARATOR.join([f"({NUMBER})"] * count)


def read_box_lines(file: File, *, is_spreadsheet: bool) -> list[Line]:
    """Return a label file's lines that are not blank. A spreadsheet's rows become plain comma lists."""
    lines = read_at_most(MAX_BOXES, "boxes in one image", file, MAX_TEXT_BYTES)
    if not is_spreadsheet:
        return lines
    plain_lines = [line._replace(text=_as_plain_line(line.text)) for line in lines]
    return [line for line in plain_lines if line.text]


def _as_plain_line(row: str) -> str:
    """Turn a spreadsheet's row into a plain line, undoing its quotes, empty cells and semicolons."""
    delimiter = ";" if row.count(";") >= QUAD_COORDINATES - 1 else ","
    trimmed = row[: csv.field_size_limit()].rstrip(f"{delimiter} ")
    [cells] = csv.reader([trimmed], delimiter=delimiter)
    if len(cells) == QUAD_COORDINATES:
        cells.append("")  # The transcription is empty.
    elif len(cells) == QUAD_COORDINATES + 1 and "," in cells[-1]:
        cells[-1] = f'"{cells[-1]}"'  # Quoted, a text such as 10,45 is not taken for a point.
    return ",".join(cells)


def parse_corners(line: Line, numbers: Sequence[str]) -> list[float]:
    """Convert coordinates to floats, expanding left, top, right, bottom to the x and y of four corners.

    `line` is the label line that they come from, for error messages.
    """
    values = [float(number) for number in numbers]
    if max(map(abs, values)) > MAX_COORDINATE:
        raise line.error(f"a coordinate is beyond ±{MAX_COORDINATE:,.0f}")
    if len(values) == 4:
        left, top, right, bottom = values
        if right < left or bottom < top:
            raise line.error("two corners must be left, top, right, bottom")
        return [left, top, right, top, right, bottom, left, bottom]
    return values
