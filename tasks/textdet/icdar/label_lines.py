"""Label lines as ICDAR writes them: those of 2013, 2015, MLT and SROIE, and polygons in the same style."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from nose_core.base.errors import NoseError, noting, some_of, suggest
from nose_core.base.lines import Line

from .boxes import DONT_CARE, Protocol
from .lines import MAX_COORDINATE, MAX_POINTS, NUMBER, SEPARATOR, parse_corners
from .outlines import from_ctw1500, reading_of, refuse_other_meanings
from .words import Word

SCRIPTS = ("Arabic", "Latin", "Chinese", "Japanese", "Korean", "Bangla", "Hindi", "Symbols", "Mixed", "None")

_SCRIPT_BY_LOWER_CASE = {script.lower(): script for script in SCRIPTS}
# After a comma, the text is not trimmed: to the official script, " ###" is a word like any other.
_QUAD = re.compile(r"\s*" + SEPARATOR.join([f"({NUMBER})"] * 8) + r"(?:\s*+$|\s*+,(.*)|\s++(.*))")
_TWO_CORNERS = re.compile(r"\s*" + SEPARATOR.join([f"({NUMBER})"] * 4) + SEPARATOR + r'(".*")\s*')
_SCRIPT_AND_TEXT = re.compile(r" *+([A-Za-z]++) *+[,\t](.*)")
_MEANT_AS_DONT_CARE = re.compile(rf'(?:^|[\s,"]){DONT_CARE}[\s,"]*+$')
_NEXT_NUMBER = re.compile(rf"\s*+({NUMBER})(?:\s*+,|\s++|$)")
_COMMA_FIRST = re.compile(rf"\s*+{NUMBER}\s*+,")
_THOUSANDS = re.compile(r"0\d")  # as in 1,000: no coordinate starts so
_IN_POLYGON_SETS = {"#": DONT_CARE, "#" * 7: DONT_CARE}  # as Total-Text and ABCNet's CTW1500 mark don't-care


class Parsed(NamedTuple):
    words: dict[str, list[Word]]  # by image
    protocol: Protocol | None = None  # None if there is no box to tell by
    two_corners: bool = False  # as in ICDAR 2013
    warnings: Sequence[str] = ()


class _Row(NamedTuple):
    line: Line
    corners: list[float]
    two_corners: bool
    tail: str | None  # whatever follows the coordinates

    @property
    def script(self) -> str | None:
        found = _SCRIPT_AND_TEXT.match(self.tail or "")
        return _SCRIPT_BY_LOWER_CASE.get(found[1].lower()) if found else None

    def text(self, protocol: Protocol | None) -> str:
        tail = self.tail or ""
        if protocol == "mlt" and (found := _SCRIPT_AND_TEXT.match(tail)):
            return found[2]
        quoted = tail.strip()
        return quoted[1:-1] if len(quoted) > 1 and quoted[0] == quoted[-1] == '"' else tail


def parse_label_lines(
    lines: dict[str, list[Line]], problems: list[str], for_training: bool, outlines: bool
) -> Parsed:
    """Read the lines of one set's images, adding what is wrong with them to `problems`."""
    rows = {name: _parse_file(file_lines, problems) for name, file_lines in lines.items()}
    if outlines:
        rows = _with_polygons(rows, problems)
    every_row = [row for file_rows in rows.values() for row in file_rows]
    protocol = _recognise(every_row, problems)
    with noting(problems):
        refuse_other_meanings([(row.line, _with_a_numeric_text(row)) for row in every_row])

    def nearly_dont_care(row: _Row) -> bool:
        return row.text(protocol) != DONT_CARE and bool(_MEANT_AS_DONT_CARE.search(row.text(protocol)))

    def word(row: _Row) -> Word:
        ignore = row.text(protocol) == DONT_CARE or (for_training and nearly_dont_care(row))
        return Word(row.corners, ignore, script=(row.script or "None") if protocol == "mlt" else None)

    warnings = []
    if places := [row.line.place for row in every_row if nearly_dont_care(row)]:
        reading = (
            "taken as don't-care in the training set" if for_training else "scored as a word, as officially"
        )
        warnings.append(
            f"{DONT_CARE} with a space or anything else beside it is {reading}: {some_of(places)}"
        )
    words = {name: list(map(word, file_rows)) for name, file_rows in rows.items()}
    return Parsed(words, protocol, any(row.two_corners for row in every_row), warnings)


def _with_polygons(rows: dict[str, list[_Row]], problems: list[str]) -> dict[str, list[_Row]]:
    """A line that could also be a quad with numbers for its text is a polygon if others plainly are."""
    doubtful, any_plain = [], False
    for file_rows in rows.values():
        for number, row in enumerate(file_rows):
            try:
                longer = _as_polygon(row)
            except NoseError as error:
                problems.append(str(error))
                continue
            if longer and (reading := reading_of(longer.corners)) != "quad":
                file_rows[number], any_plain = longer, any_plain or reading == "polygon"
                doubtful += [row.line] * (reading == "either")
    if not any_plain:
        cause = (
            "is this a polygon, or four corners and a text that starts with numbers? "
            'Put such a text in "quotes", or give the polygon one more point along its first side'
        )
        problems += [str(line.error(cause)) for line in doubtful]
    return rows


def _as_polygon(row: _Row) -> _Row | None:
    """The row with the numbers that start its text as further points, if they can be."""
    tail, numbers, ends = row.tail or "", list[str](), [0]
    while (
        not row.two_corners
        and (found := _NEXT_NUMBER.match(tail, ends[-1]))
        and not _THOUSANDS.match(found[1])
    ):
        numbers.append(found[1])
        ends.append(found.end())
        if len(numbers) > 2 * MAX_POINTS:
            raise row.line.error(f"over the limit of {MAX_POINTS:,} points")
    count = len(numbers) // 2 * 2
    # Where commas part the coordinates, spaces part the words of the text.
    if not count or (_COMMA_FIRST.match(row.line.text) and tail[: ends[count]].count(",") < count - 1):
        return None
    if max(abs(float(number)) for number in numbers[:count]) > MAX_COORDINATE:
        return None
    points, text = [*row.corners, *map(float, numbers[:count])], tail[ends[count] :]
    points = (None if text else from_ctw1500(points)) or points
    return _Row(row.line, points, False, _IN_POLYGON_SETS.get(text.strip(), text))


def _with_a_numeric_text(row: _Row) -> list[float]:
    text = (row.tail or "").strip()
    return [*row.corners, float(text)] if re.fullmatch(NUMBER, text) else row.corners


def _parse_file(lines: list[Line], problems: list[str]) -> list[_Row]:
    try:
        rows = [_parse_line(line) for line in lines]
        bare = [row for row in rows if row.tail is None]
        if 0 < len(bare) < len(rows):  # a lost coordinate before a numeric word would look the same
            raise bare[0].line.error("a coordinate or the text is missing")
    except NoseError as error:
        problems.append(str(error))
        return []
    return rows


def _parse_line(line: Line) -> _Row:
    if found := _QUAD.fullmatch(line.text):
        tail = found[9] if found[10] is None else found[10]
        return _Row(line, parse_corners(line, found.groups()[:8]), False, tail)
    if found := _TWO_CORNERS.fullmatch(line.text):
        return _Row(line, parse_corners(line, found.groups()[:4]), True, found[5])
    raise line.error(
        'expected x1,y1,x2,y2,x3,y3,x4,y4,text (or ICDAR 2013\'s left,top,right,bottom,"text", '
        "or YOLO's class and coordinates from 0 to 1)"
    )


def _recognise(rows: Sequence[_Row], problems: list[str]) -> Protocol | None:
    """By the majority, since a word may happen to read "Latin,..." or "1,000,000,000"."""
    if not rows:
        return None
    if 2 * sum(row.script is not None for row in rows) > len(rows):
        for row in rows:
            if row.script is None:
                hint = suggest((row.tail or "").partition(",")[0], SCRIPTS)
                problems.append(
                    str(row.line.error(f"MLT labels need script,text after the corners ({hint})"))
                )
        return "mlt"
    for row in rows:
        if row.script and row.text("mlt").strip() == DONT_CARE:
            problems.append(
                str(row.line.error("an MLT line among ICDAR 2015 labels; use one format throughout"))
            )
    return "ic15"
