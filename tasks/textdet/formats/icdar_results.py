"""ICDAR's result lines: a quad or a polygon, with a confidence after it on every line or on none."""

import math
import re
from collections.abc import Sequence

from nose_core.base.errors import collect_problems
from nose_core.base.lines import Line

from .lines import MAX_POINTS, NUMBER, QUAD_COORDINATES, SEPARATOR, parse_corners
from .outlines import classify_shape, require_pixel_corners
from .reader import LabelFile, Parsed, ReadOptions, read_each_file
from .words import ImageLabels, Word

_SEPARATOR = re.compile(SEPARATOR)
_NUMBER = re.compile(NUMBER)


def read(files: Sequence[LabelFile], options: ReadOptions, problems: list[str]) -> Parsed:
    """Read a detector's ICDAR result file for each image, adding a message to `problems` for a fault."""
    rows: list[tuple[Line, list[float]]] = []  # Every line so far, with its coordinates and any confidence.

    def read_file(label_file: LabelFile) -> ImageLabels:
        """Parse one image's detections, and add each line with its numbers to `rows`, which all files share.

        An odd count of numbers means that the last is a confidence. Every line must agree on that with the
        first line of all.
        """
        words = []
        for line in label_file.lines:
            points, score = _parse_line(line, options)
            numbers = points if score is None else [*points, score]
            rows.append((line, numbers))
            first_line, first_numbers = rows[0]
            if len(numbers) % 2 != len(first_numbers) % 2:
                raise line.error(
                    f"{len(numbers)} columns, but {first_line.location} has {len(first_numbers)}; "
                    "give a confidence on every line or on none"
                )
            words.append(Word(points, score=score))
        return ImageLabels(str(label_file.file), name=None, words=words)

    images = read_each_file(files, read_file, problems)
    with collect_problems(problems):
        require_pixel_corners(rows)
    return Parsed(images)


def _parse_line(line: Line, options: ReadOptions) -> tuple[list[float], float | None]:
    """Return a line's coordinates, and its confidence if it has one."""
    fields = _SEPARATOR.split(line.text.strip().removesuffix(",").rstrip())
    wrong_count = f"expected a quad or a polygon and perhaps a confidence, but found {len(fields)} columns"
    is_quad_or_polygon = QUAD_COORDINATES <= len(fields) <= 2 * MAX_POINTS + 1
    is_two_corners = options.has_two_corners and len(fields) in (4, 5)
    if not (is_quad_or_polygon or is_two_corners):
        raise line.error(wrong_count)
    for field in fields:
        if not _NUMBER.fullmatch(field) or not math.isfinite(float(field)):
            raise line.error(f"{field[:20]!r} is not a finite number")

    score = float(fields.pop()) if len(fields) % 2 else None
    points = parse_corners(line, fields)
    if len(points) > QUAD_COORDINATES and not _is_polygon(points, options):
        raise line.error(wrong_count)
    return points, score


def _is_polygon(points: list[float], options: ReadOptions) -> bool:
    """Return whether over eight numbers are a polygon's x and y, and not a quad with further columns.

    Such columns might be a confidence and a class. If the geometry allows both readings, the numbers are a
    polygon only if the ground truth has polygons too.
    """
    after_quad = points[QUAD_COORDINATES:]
    if len(after_quad) == 2 and any(0 < value < 1 for value in after_quad):
        return False
    shape = classify_shape(points)
    return shape == "polygon" or (shape == "either" and options.has_polygons())
