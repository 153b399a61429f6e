"""ICDAR's label lines: those of 2013 and 2015, which SROIE shares, and MLT's, which add a script."""

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from nose_core.base.errors import collect_problems, join_first_few, suggest
from nose_core.base.lines import Line

from ..boxes import DONT_CARE, IcdarProtocol
from .lines import NUMBER, QUAD_COORDINATES, SEPARATOR, numbers_pattern, parse_corners
from .outlines import require_pixel_corners
from .reader import LabelFile, Parsed, ReadOptions
from .words import ImageLabels, Word

SCRIPTS = ("Arabic", "Latin", "Chinese", "Japanese", "Korean", "Bangla", "Hindi", "Symbols", "Mixed", "None")

_SCRIPT_BY_LOWER_CASE = {script.lower(): script for script in SCRIPTS}
# After a comma, the text is not trimmed: to the official script, " ###" is a word like any other.
_QUAD = re.compile(
    rf"\s*{numbers_pattern(QUAD_COORDINATES)}(?:\s*+$|\s*+,(?P<after_comma>.*)|\s++(?P<after_space>.*))"
)
_TWO_CORNERS = re.compile(rf'\s*{numbers_pattern(4)}{SEPARATOR}(?P<text>".*")\s*')
_SCRIPT_AND_TEXT = re.compile(r" *+(?P<script>[A-Za-z]++) *+[,\t](?P<text>.*)")
_ENDS_IN_DONT_CARE = re.compile(rf'(?:^|[\s,"]){DONT_CARE}[\s,"]*+$')


class Row(NamedTuple):
    """A line, split into its coordinates and the rest."""

    line: Line
    corners: list[float]
    tail: str | None  # Whatever follows the coordinates.
    two_corners: bool = False  # Whether the line gave only two, as in ICDAR 2013.

    @property
    def script(self) -> str | None:
        """The writing system, such as "Latin", that MLT's labels name after the coordinates, or None."""
        match = _SCRIPT_AND_TEXT.match(self.tail or "")
        return _SCRIPT_BY_LOWER_CASE.get(match["script"].lower()) if match else None

    def text(self, protocol: IcdarProtocol) -> str:
        """Return the word's transcription, which is the rest of the line after the coordinates.

        With the protocol "mlt", a leading script such as "Latin," is removed. Otherwise enclosing quotes are.
        """
        tail = self.tail or ""
        if protocol == "mlt":
            match = _SCRIPT_AND_TEXT.match(tail)
            if match:
                return match["text"]
        stripped = tail.strip()
        is_quoted = len(stripped) > 1 and stripped[0] == stripped[-1] == '"'
        return stripped[1:-1] if is_quoted else tail


RowsByFile = dict[LabelFile, list[Row]]


def read_icdar(files: Sequence[LabelFile], options: ReadOptions, problems: list[str]) -> Parsed:
    """Read an ICDAR 2013 or 2015 label file for each image, adding a message to `problems` for a fault."""
    rows_by_file = parse_files(files, parse_line, problems)
    with collect_problems(problems):
        require_pixel_corners([(row.line, _numbers_in(row)) for row in all_rows(rows_by_file)])
    return rows_to_parsed(files, rows_by_file, "ic15", options)


def read_mlt(files: Sequence[LabelFile], options: ReadOptions, problems: list[str]) -> Parsed | None:
    """Read an MLT label file for each image, whose lines are corners, a script such as Latin, and text.

    Return None if the lines name no scripts, and so are of another format. Each fault adds a message to
    `problems`.
    """
    rows_by_file = parse_files(files, parse_line, problems)
    with_script = [row for row in all_rows(rows_by_file) if row.script]
    without_script = [row for row in all_rows(rows_by_file) if not row.script]
    if options.format != "mlt" and not _looks_like_mlt(with_script, without_script, options):
        return None

    # Blame the kind of line that is in the minority.
    if with_script and len(with_script) < len(without_script):
        cause = "an MLT line among ICDAR 2015 labels; use one format, or if it is text, --format icdar"
        problems.append(str(with_script[0].line.error(cause)))
    elif without_script:
        row = without_script[0]
        first_field = (row.tail or "").partition(",")[0]
        cause = f"MLT labels need script,text after the corners ({suggest(first_field, SCRIPTS)})"
        problems.append(str(row.line.error(cause)))
    parsed = rows_to_parsed(files, rows_by_file, "mlt", options)
    parsed.is_certain = True
    return parsed


def _looks_like_mlt(with_script: list[Row], without_script: list[Row], options: ReadOptions) -> bool:
    """Return whether the labels are MLT's, given the lines that name a script, such as Latin, and the rest.

    With `options.legacy`, which reads as older runs did, every line must name one.
    """
    if not without_script:
        return bool(with_script)
    if options.legacy:
        return False
    # An ICDAR 2015 word may be "Latin," but then no text follows it.
    return any(row.text("mlt").strip() for row in with_script)


def parse_line(line: Line) -> Row:
    """Parse a line of four corners, or of two corners and a quoted text."""
    if match := _QUAD.fullmatch(line.text):
        corners = parse_corners(line, match.groups()[:QUAD_COORDINATES])
        tail = match["after_comma"]
        if tail is None:
            tail = match["after_space"]
        return Row(line, corners, tail)
    if match := _TWO_CORNERS.fullmatch(line.text):
        return Row(line, parse_corners(line, match.groups()[:4]), match["text"], two_corners=True)
    raise line.error(
        'expected x1,y1,x2,y2,x3,y3,x4,y4,text (or ICDAR 2013\'s left,top,right,bottom,"text", '
        "or YOLO's class and coordinates from 0 to 1)"
    )


def parse_files(files: Sequence[LabelFile], parse: Callable[[Line], Row], problems: list[str]) -> RowsByFile:
    """Apply `parse` to every line of the label files, and return each file's parsed lines, or rows.

    A faulty file adds a message to `problems`, and gives no rows.
    """
    rows_by_file: RowsByFile = {}
    for label_file in files:
        rows_by_file[label_file] = []
        with collect_problems(problems):
            rows = [parse(line) for line in label_file.lines]
            without_text = [row for row in rows if row.tail is None]
            # A line that lost a coordinate before a numeric word looks just like one without a text.
            if without_text and len(without_text) < len(rows):
                raise without_text[0].line.error("a coordinate or the text is missing")
            rows_by_file[label_file] = rows
    return rows_by_file


def all_rows(rows_by_file: RowsByFile) -> list[Row]:
    """Return the parsed lines of all the label files, in one list."""
    return [row for rows in rows_by_file.values() for row in rows]


def rows_to_parsed(
    files: Sequence[LabelFile], rows_by_file: RowsByFile, protocol: IcdarProtocol, options: ReadOptions
) -> Parsed:
    """Turn each label file's parsed lines into an image's labels, in the order of `files`.

    With the protocol "mlt", the lines also name each word's script. The result carries a warning if any text
    is nearly, but not exactly, the don't-care mark ###.
    """
    images = []
    for label_file in files:
        words = [_row_to_word(row, protocol, options) for row in rows_by_file[label_file]]
        images.append(ImageLabels(str(label_file.file), name=None, words=words, upright=False))

    rows = all_rows(rows_by_file)
    warnings = []
    if places := [row.line.location for row in rows if _is_nearly_dont_care(row.text(protocol))]:
        treatment = (
            "taken as don't-care in training" if options.for_training else "scored as a word, as officially"
        )
        warnings.append(
            f"{DONT_CARE} with a space or anything else beside it is {treatment}: {join_first_few(places)}"
        )
    return Parsed(
        images,
        protocol=protocol if rows else None,
        two_corners=any(row.two_corners for row in rows),
        warnings=warnings,
    )


def _row_to_word(row: Row, protocol: IcdarProtocol, options: ReadOptions) -> Word:
    """Convert a parsed label line to a word, with its script (writing system) if the labels are MLT's.

    It is don't-care if its text is ### or, for training, nearly that.
    """
    text = row.text(protocol)
    ignore = text == DONT_CARE or (options.for_training and _is_nearly_dont_care(text))
    script = None
    if protocol == "mlt":
        script = row.script or "None"
    return Word(row.corners, ignore=ignore, script=script)


def _is_nearly_dont_care(text: str) -> bool:
    """Return whether the text ends in ### but is not just that, so the official script would score it."""
    return text != DONT_CARE and bool(_ENDS_IN_DONT_CARE.search(text))


def _numbers_in(row: Row) -> list[float]:
    """Return a parsed label line's coordinates, followed by its text if that is a number."""
    text = (row.tail or "").strip()
    return [*row.corners, float(text)] if re.fullmatch(NUMBER, text) else row.corners
