"""ICDAR's label lines: those of 2013 and 2015, which SROIE shares, and MLT's, which add a script."""

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from nose_core.base.errors import noting, some_of, suggest
from nose_core.base.lines import Line

from ..boxes import DONT_CARE, Protocol
from .lines import NUMBER, SEPARATOR, parse_corners
from .outlines import refuse_other_meanings
from .reader import LabelFile, Options, Parsed
from .words import Listed, Word

SCRIPTS = ("Arabic", "Latin", "Chinese", "Japanese", "Korean", "Bangla", "Hindi", "Symbols", "Mixed", "None")

_SCRIPT_BY_LOWER_CASE = {script.lower(): script for script in SCRIPTS}
# After a comma, the text is not trimmed: to the official script, " ###" is a word like any other.
_QUAD = re.compile(r"\s*" + SEPARATOR.join([f"({NUMBER})"] * 8) + r"(?:\s*+$|\s*+,(.*)|\s++(.*))")
_TWO_CORNERS = re.compile(r"\s*" + SEPARATOR.join([f"({NUMBER})"] * 4) + SEPARATOR + r'(".*")\s*')
_SCRIPT_AND_TEXT = re.compile(r" *+([A-Za-z]++) *+[,\t](.*)")
_MEANT_AS_DONT_CARE = re.compile(rf'(?:^|[\s,"]){DONT_CARE}[\s,"]*+$')


class Row(NamedTuple):
    line: Line
    corners: list[float]
    tail: str | None  # whatever follows the coordinates
    two_corners: bool = False

    @property
    def script(self) -> str | None:
        found = _SCRIPT_AND_TEXT.match(self.tail or "")
        return _SCRIPT_BY_LOWER_CASE.get(found[1].lower()) if found else None

    def text(self, protocol: Protocol) -> str:
        tail = self.tail or ""
        if protocol == "mlt" and (found := _SCRIPT_AND_TEXT.match(tail)):
            return found[2]
        quoted = tail.strip()
        return quoted[1:-1] if len(quoted) > 1 and quoted[0] == quoted[-1] == '"' else tail


Rows = dict[LabelFile, list[Row]]


def read_icdar(files: Sequence[LabelFile], options: Options, problems: list[str]) -> Parsed:
    rows = parse_files(files, parse_line, problems)
    with noting(problems):
        refuse_other_meanings([(row.line, _with_a_numeric_text(row)) for row in every_row(rows)])
    return as_parsed(files, rows, "ic15", options)


def read_mlt(files: Sequence[LabelFile], options: Options, problems: list[str]) -> Parsed | None:
    rows = parse_files(files, parse_line, problems)
    scripted = [row for row in every_row(rows) if row.script]
    unscripted = [row for row in every_row(rows) if not row.script]
    # A word may be "Latin," but then no text follows it.
    is_mlt = any(row.text("mlt").strip() for row in scripted) or (scripted and not unscripted)
    if options.format != "mlt" and (not is_mlt or (options.legacy and unscripted)):
        return None
    if len(unscripted) > len(scripted) > 0:
        cause = "an MLT line among ICDAR 2015 labels; use one format, or if it is text, --format icdar"
        problems.append(str(scripted[0].line.error(cause)))
    elif unscripted:
        hint = suggest((unscripted[0].tail or "").partition(",")[0], SCRIPTS)
        problems.append(
            str(unscripted[0].line.error(f"MLT labels need script,text after the corners ({hint})"))
        )
    parsed = as_parsed(files, rows, "mlt", options)
    parsed.is_certain = True
    return parsed


def parse_line(line: Line) -> Row:
    if found := _QUAD.fullmatch(line.text):
        tail = found[9] if found[10] is None else found[10]
        return Row(line, parse_corners(line, found.groups()[:8]), tail)
    if found := _TWO_CORNERS.fullmatch(line.text):
        return Row(line, parse_corners(line, found.groups()[:4]), found[5], two_corners=True)
    raise line.error(
        'expected x1,y1,x2,y2,x3,y3,x4,y4,text (or ICDAR 2013\'s left,top,right,bottom,"text", '
        "or YOLO's class and coordinates from 0 to 1)"
    )


def parse_files(files: Sequence[LabelFile], parse: Callable[[Line], Row], problems: list[str]) -> Rows:
    rows: Rows = {}
    for each in files:
        rows[each] = []
        with noting(problems):
            own = [parse(line) for line in each.lines]
            bare = [row for row in own if row.tail is None]
            if 0 < len(bare) < len(own):  # a lost coordinate before a numeric word would look the same
                raise bare[0].line.error("a coordinate or the text is missing")
            rows[each] = own
    return rows


def every_row(rows: Rows) -> list[Row]:
    return [row for own in rows.values() for row in own]


def as_parsed(files: Sequence[LabelFile], rows: Rows, protocol: Protocol, options: Options) -> Parsed:
    def is_nearly_dont_care(row: Row) -> bool:
        text = row.text(protocol)
        return text != DONT_CARE and bool(_MEANT_AS_DONT_CARE.search(text))

    def word(row: Row) -> Word:
        ignore = row.text(protocol) == DONT_CARE or (options.for_training and is_nearly_dont_care(row))
        return Word(row.corners, ignore, script=(row.script or "None") if protocol == "mlt" else None)

    warnings = []
    if places := [row.line.place for row in every_row(rows) if is_nearly_dont_care(row)]:
        reading = (
            "taken as don't-care in training" if options.for_training else "scored as a word, as officially"
        )
        warnings.append(
            f"{DONT_CARE} with a space or anything else beside it is {reading}: {some_of(places)}"
        )
    return Parsed(
        [Listed(str(each.file), None, list(map(word, rows[each])), upright=False) for each in files],
        protocol if any(rows.values()) else None,
        two_corners=any(row.two_corners for row in every_row(rows)),
        warnings=warnings,
    )


def _with_a_numeric_text(row: Row) -> list[float]:
    text = (row.tail or "").strip()
    return [*row.corners, float(text)] if re.fullmatch(NUMBER, text) else row.corners
