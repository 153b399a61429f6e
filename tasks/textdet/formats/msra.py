"""MSRA-TD500's lines: an index, a difficulty, a box, and the angle by which it is turned."""

import math
import re
from collections.abc import Sequence

from .lines import MAX_COORDINATE, NUMBER, SEPARATOR
from .reader import LabelFile, Options, Parsed, read_each
from .words import Listed, Word, rectangle

_LINE = re.compile(rf"\s*+\d++{SEPARATOR}([01])" + rf"{SEPARATOR}({NUMBER})" * 5 + r"[\s,]*+")


def read(files: Sequence[LabelFile], options: Options, problems: list[str]) -> Parsed:
    return Parsed(read_each(files, _read_file, problems))


def _read_file(each: LabelFile) -> Listed:
    words = []
    for line in each.lines:
        found = _LINE.fullmatch(line.text)
        numbers = [float(number) for number in found.groups()] if found else []
        if not numbers or max(map(abs, numbers)) > MAX_COORDINATE or min(numbers[3:5]) < 0:
            raise line.error(
                "expected MSRA-TD500's index, difficulty (0 or 1), x, y, width, height and angle"
            )
        if abs(numbers[5]) > 2 * math.pi:
            raise line.error("the angle must be in radians")
        words.append(Word(rectangle(*numbers[1:]), ignore=bool(numbers[0])))
    return Listed(str(each.file), None, words, upright=False)
