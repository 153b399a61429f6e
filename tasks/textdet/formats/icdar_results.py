"""ICDAR's result lines: a quad or a polygon, with a confidence after it on every line or on none."""

import math
import re
from collections.abc import Sequence

from nose_core.base.errors import noting
from nose_core.base.lines import Line

from .lines import MAX_POINTS, NUMBER, SEPARATOR, parse_corners
from .outlines import reading_of, refuse_other_meanings
from .reader import LabelFile, Options, Parsed, read_each
from .words import Listed, Word

_SEPARATOR = re.compile(SEPARATOR)
_NUMBER = re.compile(NUMBER)


def read(files: Sequence[LabelFile], options: Options, problems: list[str]) -> Parsed:
    rows: list[tuple[Line, list[float]]] = []

    def word(line: Line) -> Word:
        points, score = _parse_line(line, options)
        rows.append((line, points if score is None else [*points, score]))
        first_line, first_numbers = rows[0]
        if len(first_numbers) % 2 != len(rows[-1][1]) % 2:
            raise line.error(
                f"{len(rows[-1][1])} columns, but {first_line.place} has {len(first_numbers)}; "
                "give a confidence on every line or on none"
            )
        return Word(points, score=score)

    images = read_each(
        files, lambda each: Listed(str(each.file), None, list(map(word, each.lines))), problems
    )
    with noting(problems):
        refuse_other_meanings(rows)
    return Parsed(images)


def _parse_line(line: Line, options: Options) -> tuple[list[float], float | None]:
    fields = _SEPARATOR.split(line.text.strip().removesuffix(",").rstrip())
    wrong = f"expected a quad or a polygon and perhaps a confidence, but found {len(fields)} columns"
    if not (8 <= len(fields) <= 2 * MAX_POINTS + 1 or (options.has_two_corners and len(fields) in (4, 5))):
        raise line.error(wrong)
    for field in fields:
        if not _NUMBER.fullmatch(field) or not math.isfinite(float(field)):
            raise line.error(f"{field[:20]!r} is not a finite number")
    points = parse_corners(line, fields[: len(fields) // 2 * 2])
    if len(points) > 8 and not _is_polygon(points, options):
        raise line.error(wrong)
    return points, float(fields[-1]) if len(fields) % 2 else None


def _is_polygon(points: list[float], options: Options) -> bool:
    """Tell it from four corners with a confidence and a class, say."""
    if len(points) == 10 and any(0 < value < 1 for value in points[8:]):
        return False
    reading = reading_of(points)
    return reading == "polygon" or (reading == "either" and options.has_polygons())
