"""YOLO's lines: a class, then a box, an oriented box or an outline, in shares of the image's sides."""

import re
from collections.abc import Callable, Mapping, Sequence

from nose_core.base.lines import Line

from .lines import MAX_POINTS, NUMBER, SEPARATOR
from .reader import LabelFile, Parsed, ReadOptions, read_each_file
from .words import ImageLabels, Word, box_corners
from .yolo_files import find_class_names

BOX_VALUES = 4  # The centre's x and y, the width and the height.

_LINE = re.compile(rf"\s*+\d{{1,6}}(?:\.0*)?(?:{SEPARATOR}{NUMBER}){{4,}}+[\s,]*+")
_MAX_OVERHANG = 1  # How far an oriented box's corner may leave the image, in sides of the image.


def read(files: Sequence[LabelFile], options: ReadOptions, problems: list[str]) -> Parsed:
    """Read a YOLO file of boxes or outlines for each image, adding a message to `problems` for a fault.

    In a detector's results, each line may end in a confidence.
    """

    def parse_word(line: Line, values: list[float]) -> Word:
        """Convert the numbers after a line's class, a box or a polygon's points, to a word.

        An odd one at the end is a confidence, which only a detector's results may have.
        """
        has_score = len(values) % 2 == 1
        if has_score and not options.results:
            raise line.error("a number too many or too few for a YOLO label; is the last one a confidence?")
        score = values.pop() if has_score else None
        if len(values) > BOX_VALUES:
            return Word(values, score=score)
        return word_from_box(line, values, score)

    return read_yolo_lines(files, parse_word, options, problems)


def read_yolo_lines(
    files: Sequence[LabelFile],
    parse_word: Callable[[Line, list[float]], Word],
    options: ReadOptions,
    problems: list[str],
) -> Parsed:
    """Read a YOLO file for each image, with coordinates from 0 to 1 and the classes as categories.

    `parse_word` makes a word from a line and the numbers after its class. A faulty file adds a message to
    `problems`.
    """
    class_names: Mapping[str, str] = options.class_names
    if not options.results:
        class_names = find_class_names(files[0].file, options)

    def read_file(label_file: LabelFile) -> ImageLabels:
        """Parse one image's file into words, each with its class's name, or else its class's number."""
        words = []
        for line in label_file.lines:
            class_id, values = _parse_line(line)
            word = parse_word(line, values)
            words.append(word._replace(category=class_names.get(class_id, class_id)))
        return ImageLabels(str(label_file.file), name=None, words=words, relative=True)

    return Parsed(read_each_file(files, read_file, problems), class_names=class_names)


def word_from_box(line: Line, box: Sequence[float], score: float | None) -> Word:
    """Return the word for a YOLO box: its centre's x and y, width and height. `line` is for errors."""
    x, y, width, height = box
    if min(width, height) < 0:
        raise line.error("a YOLO box is its centre, then its width and height, which cannot be negative")
    return Word(box_corners(x - width / 2, y - height / 2, width, height), score=score)


def _parse_line(line: Line) -> tuple[str, list[float]]:
    """Return a line's class number, as text, and the numbers after it."""
    expected = "expected a class and coordinates from 0 to 1, as in YOLO's other lines"
    if not _LINE.fullmatch(line.text):
        raise line.error(expected)
    class_id, *values = map(float, line.text.replace(",", " ").split())
    if not all(-_MAX_OVERHANG <= value <= 1 + _MAX_OVERHANG for value in values):
        raise line.error(expected)
    if len(values) > 2 * MAX_POINTS + 1:
        raise line.error(f"over the limit of {MAX_POINTS:,} points")
    return str(int(class_id)), values
