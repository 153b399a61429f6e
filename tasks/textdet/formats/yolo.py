"""YOLO's lines: a class, then a box, an oriented box or an outline, in shares of the image's sides."""

import re
from collections.abc import Callable, Mapping, Sequence

from nose_core.base.lines import Line

from .lines import MAX_POINTS, NUMBER, SEPARATOR
from .reader import LabelFile, Options, Parsed, read_each
from .words import Listed, Word, rectangle
from .yolo_files import class_names

_LINE = re.compile(rf"\s*+\d{{1,6}}(?:\.0*)?(?:{SEPARATOR}{NUMBER}){{4,}}+[\s,]*+")
_MOST_OUTSIDE = 1  # sides, by which an oriented box's corner may leave the image


def read(files: Sequence[LabelFile], options: Options, problems: list[str]) -> Parsed:
    def word(line: Line, values: list[float]) -> Word:
        if len(values) % 2 and not options.results:
            raise line.error("a number too many or too few for a YOLO label; is the last one a confidence?")
        score = values.pop() if len(values) % 2 else None
        return Word(values, score=score) if len(values) > 4 else box_word(line, values, score)

    return read_lines_with(word, files, options, problems)


def read_lines_with(
    word: Callable[[Line, list[float]], Word],
    files: Sequence[LabelFile],
    options: Options,
    problems: list[str],
) -> Parsed:
    """Read every line's class, and leave the numbers after it to `word`."""
    names: Mapping[str, str] = options.class_names if options.results else class_names(files[0].file, options)

    def read_file(each: LabelFile) -> Listed:
        words = []
        for line in each.lines:
            number, values = _parse_line(line)
            words.append(word(line, values)._replace(category=names.get(number, number)))
        return Listed(str(each.file), None, words, relative=True)

    return Parsed(read_each(files, read_file, problems), class_names=names)


def box_word(line: Line, values: Sequence[float], score: float | None) -> Word:
    x, y, width, height = values
    if min(width, height) < 0:
        raise line.error("a YOLO box is its centre, then its width and height, which cannot be negative")
    return Word(rectangle(x - width / 2, y - height / 2, width, height), score=score)


def _parse_line(line: Line) -> tuple[str, list[float]]:
    wrong = "expected a class and coordinates from 0 to 1, as in YOLO's other lines"
    if not _LINE.fullmatch(line.text):
        raise line.error(wrong)
    number, *values = map(float, line.text.replace(",", " ").split())
    if not all(-_MOST_OUTSIDE <= value <= 1 + _MOST_OUTSIDE for value in values):
        raise line.error(wrong)
    if len(values) > 2 * MAX_POINTS + 1:
        raise line.error(f"over the limit of {MAX_POINTS:,} points")
    return str(int(number)), values
