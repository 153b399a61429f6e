"""Polygons in the style of ICDAR's lines, as Total-Text, ArT and CTW1500 are converted to."""

import re
from collections.abc import Sequence

from nose_core.base.errors import noting
from nose_core.base.lines import Line

from ..boxes import DONT_CARE
from .icdar import Row, as_parsed, every_row, parse_files, parse_line
from .lines import MAX_COORDINATE, MAX_POINTS, NUMBER, SEPARATOR, parse_corners
from .outlines import are_fractions, from_ctw1500, reading_of
from .reader import LabelFile, Options, Parsed

_TRIANGLE = re.compile(
    r"\s*" + SEPARATOR.join([f"({NUMBER})"] * 6) + SEPARATOR + rf"((?![-+.\d]).+|{NUMBER}\s*)"
)
_NO_AREA = re.compile(rf"\s*(?:{NUMBER}{SEPARATOR}){{2,4}}#+\s*")  # a don't-care point or line
_NEXT_NUMBER = re.compile(rf"\s*+({NUMBER})(?:\s*+,|\s++|$)")
_COMMA_FIRST = re.compile(rf"\s*+{NUMBER}\s*+,")
_THOUSANDS = re.compile(r"0\d")  # as in 1,000: no coordinate starts so
_DONT_CARE_MARKS = {"#": DONT_CARE, "#" * 7: DONT_CARE}  # of Total-Text, and of ABCNet's CTW1500


def read(files: Sequence[LabelFile], options: Options, problems: list[str]) -> Parsed | None:
    """Read each line as a polygon, unless it is plainly four corners and a text that starts with numbers."""
    if not options.outlines:
        return None
    is_chosen = options.format == "polygons"
    rows = parse_files(files, _parse_line, problems)
    if are_fractions([row.corners for row in every_row(rows)]) and not is_chosen:
        return None
    rows = {each: [row for row in own if row.corners] for each, own in rows.items()}
    is_certain = is_chosen or any(len(row.corners) == 6 and row.tail == DONT_CARE for row in every_row(rows))
    doubtful = []
    unlikely = []  # as polygons, such as those that cross themselves
    for own in rows.values():
        for number, row in enumerate(own):
            with noting(problems):
                longer = _as_polygon(row)
                if longer is None:
                    continue
                reading = reading_of(longer.corners)
                if is_chosen or reading != "quad":
                    own[number] = longer
                    doubtful.append(row.line)
                elif longer.tail and not re.match(NUMBER, longer.tail):
                    unlikely.append((own, number, longer))
                is_certain |= reading == "polygon"
    if not (is_certain or doubtful or problems):
        return None
    if not is_certain and any(len(row.corners) == 6 for row in every_row(rows)):
        return None  # it is likelier to be a quad that lost a point
    if is_certain and not options.legacy:  # among polygons, numbers between the corners and a word are points
        for own, number, longer in unlikely:
            own[number] = longer

    has_scripts = all(row.script for row in every_row(rows))
    parsed = as_parsed(files, rows, "mlt" if has_scripts else "ic15", options)
    parsed.is_certain = is_certain
    if doubtful:
        question = "is this a polygon, or four corners and a text that starts with numbers?"
        parsed.doubt = f"{doubtful[0].place}: {question}"
    return parsed


def _parse_line(line: Line) -> Row:
    if _NO_AREA.fullmatch(line.text):  # Total-Text has some, and they can hide nothing
        return Row(line, [], DONT_CARE)
    if found := _TRIANGLE.fullmatch(line.text):
        return Row(
            line, parse_corners(line, found.groups()[:6]), _DONT_CARE_MARKS.get(found[7].strip(), found[7])
        )
    return parse_line(line)


def _as_polygon(row: Row) -> Row | None:
    """Return the row with the numbers that start its text as further points, if they can be."""
    if row.two_corners:
        return None
    tail = row.tail or ""
    numbers: list[float] = []
    ends = [0]
    while (found := _NEXT_NUMBER.match(tail, ends[-1])) and not _THOUSANDS.match(found[1]):
        numbers.append(float(found[1]))
        ends.append(found.end())
        if len(numbers) > 2 * MAX_POINTS:
            raise row.line.error(f"over the limit of {MAX_POINTS:,} points")
    count = len(numbers) // 2 * 2
    if not count or max(map(abs, numbers[:count])) > MAX_COORDINATE:
        return None
    # Where commas part the coordinates, spaces part the words of the text.
    if _COMMA_FIRST.match(row.line.text) and tail[: ends[count]].count(",") < count - 1:
        return None
    points = [*row.corners, *numbers[:count]]
    text = tail[ends[count] :]
    if not text:
        points = from_ctw1500(points) or points
    return Row(row.line, points, _DONT_CARE_MARKS.get(text.strip(), text))
