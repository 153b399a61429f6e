"""Polygons in the style of ICDAR's lines, as Total-Text, ArT and CTW1500 are converted to."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from nose_core.base.errors import collect_problems
from nose_core.base.lines import Line

from ..boxes import DONT_CARE
from .icdar import Row, RowsByFile, all_rows, parse_files, parse_line, rows_to_parsed
from .lines import MAX_COORDINATE, MAX_POINTS, NUMBER, SEPARATOR, numbers_pattern, parse_corners
from .outlines import Shape, are_relative, classify_shape, decode_ctw1500
from .reader import LabelFile, Parsed, ReadOptions

_TRIANGLE_COORDINATES = 6
_TRIANGLE = re.compile(
    rf"\s*{numbers_pattern(_TRIANGLE_COORDINATES)}{SEPARATOR}(?P<text>(?![-+.\d]).+|{NUMBER}\s*)"
)
_NO_AREA = re.compile(rf"\s*(?:{NUMBER}{SEPARATOR}){{2,4}}#+\s*")  # A don't-care point or line.
_NEXT_NUMBER = re.compile(rf"\s*+({NUMBER})(?:\s*+,|\s++|$)")
_COMMA_SEPARATED = re.compile(rf"\s*+{NUMBER}\s*+,")
_THOUSANDS = re.compile(r"0\d")  # The second part of 1,000. No coordinate starts so.
_DONT_CARE_MARKS = ("#", "#######")  # Those of Total-Text, and of ABCNet's CTW1500.


class _Candidate(NamedTuple):
    """A line that has numbers after its fourth corner, which may be more points or the start of its text."""

    label_file: LabelFile
    position: int  # Among that file's rows.
    polygon: Row  # The line, if they are points.
    shape: Shape  # What the geometry suggests.


def read(files: Sequence[LabelFile], options: ReadOptions, problems: list[str]) -> Parsed | None:
    """Read a file for each image, whose lines are a polygon's coordinates and then its text.

    Numbers after the fourth corner are taken as more points, unless they are plainly the start of the text.
    Return None if nothing suggests that the files hold polygons. Otherwise the result says whether that is
    certain, and what to ask the user if ICDAR's format fits too. Each fault adds a message to `problems`.
    """
    if not options.outlines:
        return None
    is_chosen = options.format == "polygons"
    rows_by_file = parse_files(files, _parse_line, problems)
    for label_file, rows in rows_by_file.items():
        rows_by_file[label_file] = [row for row in rows if row.corners]
    if not is_chosen and are_relative([row.corners for row in all_rows(rows_by_file)]):
        return None

    triangles = [row for row in all_rows(rows_by_file) if len(row.corners) == _TRIANGLE_COORDINATES]
    candidates = _find_candidates(rows_by_file, problems)
    is_certain = (
        is_chosen
        or any(row.tail == DONT_CARE for row in triangles)
        or any(candidate.shape == "polygon" for candidate in candidates)
    )
    polygons = [candidate for candidate in candidates if is_chosen or candidate.shape != "quad"]
    if not is_certain and not polygons and not problems:
        return None
    if not is_certain and triangles:  # A triangle is likelier to be a quad that lost a point.
        return None

    question = _question_about(polygons[0]) if polygons else ""
    if is_certain and not options.legacy:
        # Among polygons, numbers between the corners and a word are points, even if the outline then
        # crosses itself.
        polygons += [candidate for candidate in candidates if _ends_in_word(candidate.polygon)]
    for candidate in polygons:
        rows_by_file[candidate.label_file][candidate.position] = candidate.polygon

    has_scripts = all(row.script for row in all_rows(rows_by_file))
    parsed = rows_to_parsed(files, rows_by_file, "mlt" if has_scripts else "ic15", options)
    parsed.is_certain = is_certain
    parsed.question = question
    return parsed


def _parse_line(line: Line) -> Row:
    """Split a label line into its first three or four points, and the rest.

    A don't-care mark on a mere point or segment gives no corners.
    """
    if _NO_AREA.fullmatch(line.text):  # Total-Text has some, and they can hide nothing.
        return Row(line, [], DONT_CARE)
    if match := _TRIANGLE.fullmatch(line.text):
        corners = parse_corners(line, match.groups()[:_TRIANGLE_COORDINATES])
        return Row(line, corners, _normalise_dont_care(match["text"]))
    return parse_line(line)


def _find_candidates(rows_by_file: RowsByFile, problems: list[str]) -> list[_Candidate]:
    """Find the label lines, parsed as quads, whose text starts with numbers that could be more points.

    Each candidate holds the line's file and index, the line read as a polygon, and which reading its geometry
    suggests. A line with too many points adds a message to `problems`.
    """
    candidates = []
    for label_file, rows in rows_by_file.items():
        for position, row in enumerate(rows):
            with collect_problems(problems):
                polygon = _as_polygon(row)
                if polygon is not None:
                    shape = classify_shape(polygon.corners)
                    candidates.append(_Candidate(label_file, position, polygon, shape))
    return candidates


def _as_polygon(row: Row) -> Row | None:
    """Reread a parsed label line, taking the numbers that start its text as further points of a polygon.

    `row.tail` is what follows the corners already parsed. Return None if it cannot start with points.
    """
    if row.two_corners:
        return None
    numbers, ends = _leading_numbers(row)
    count = len(numbers) - len(numbers) % 2  # An odd one out is the text.
    coordinates = numbers[:count]
    if not coordinates or max(map(abs, coordinates)) > MAX_COORDINATE:
        return None
    tail = row.tail or ""
    text_start = ends[count - 1]
    # Where commas part the coordinates, spaces part the words of the text.
    if _COMMA_SEPARATED.match(row.line.text) and tail[:text_start].count(",") < count - 1:
        return None

    points = [*row.corners, *coordinates]
    text = tail[text_start:]
    if not text:
        points = decode_ctw1500(points) or points
    return Row(row.line, points, _normalise_dont_care(text))


def _leading_numbers(row: Row) -> tuple[list[float], list[int]]:
    """Return the numbers that start `row.tail`, the text after a line's corners, and where each ends."""
    tail = row.tail or ""
    numbers: list[float] = []
    ends = []
    match = _NEXT_NUMBER.match(tail)
    while match and not _THOUSANDS.match(match[1]):
        numbers.append(float(match[1]))
        ends.append(match.end())
        if len(numbers) > 2 * MAX_POINTS:
            raise row.line.error(f"over the limit of {MAX_POINTS:,} points")
        match = _NEXT_NUMBER.match(tail, match.end())
    return numbers, ends


def _ends_in_word(row: Row) -> bool:
    """Return whether the coordinates are followed by a text that does not start with a number."""
    return bool(row.tail and not re.match(NUMBER, row.tail))


def _question_about(candidate: _Candidate) -> str:
    """Return the question for the user about a line that may be a polygon, or a quad and a numeric text."""
    place = candidate.polygon.line.location
    return f"{place}: is this a polygon, or four corners and a text that starts with numbers?"


def _normalise_dont_care(text: str) -> str:
    """Return the text, with another dataset's don't-care mark replaced by ICDAR's."""
    return DONT_CARE if text.strip() in _DONT_CARE_MARKS else text
