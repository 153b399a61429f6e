"""MSRA-TD500's lines: an index, a difficulty, a box, and the angle by which it is rotated."""

import math
import re
from collections.abc import Sequence

from nose_core.base.lines import Line

from .lines import MAX_COORDINATE, SEPARATOR, numbers_pattern
from .reader import LabelFile, Parsed, ReadOptions, read_each_file
from .words import ImageLabels, Word, box_corners

_LINE = re.compile(rf"\s*+\d++{SEPARATOR}([01]){SEPARATOR}{numbers_pattern(5)}[\s,]*+")


def read(files: Sequence[LabelFile], options: ReadOptions, problems: list[str]) -> Parsed:
    """Read an MSRA-TD500 label file for each image, adding a message to `problems` for each faulty one."""
    return Parsed(read_each_file(files, _read_file, problems))


def _read_file(label_file: LabelFile) -> ImageLabels:
    """Parse one image's label file, which has a word on each line, in the pixels before EXIF rotation."""
    words = [_parse_word(line) for line in label_file.lines]
    return ImageLabels(str(label_file.file), name=None, words=words, upright=False)


def _parse_word(line: Line) -> Word:
    """Parse one MSRA-TD500 line into a rotated box, which is don't-care if it is marked as difficult."""
    expected = "expected MSRA-TD500's index, difficulty (0 or 1), x, y, width, height and angle"
    match = _LINE.fullmatch(line.text)
    if not match:
        raise line.error(expected)
    numbers = [float(number) for number in match.groups()]
    difficulty, left, top, width, height, radians = numbers
    if max(map(abs, numbers)) > MAX_COORDINATE or min(width, height) < 0:
        raise line.error(expected)
    if abs(radians) > 2 * math.pi:
        raise line.error("the angle must be in radians")
    return Word(box_corners(left, top, width, height, radians), ignore=difficulty == 1)
