"""YOLO's pose labels: a class, a box, and then keypoints. The box is read, and the keypoints are not."""

import math
from collections.abc import Sequence

import numpy as np

from nose_core.base.lines import Line

from .reader import LabelFile, Options, Parsed, first_labelled
from .words import Word
from .yolo import box_word, read_lines_with
from .yolo_files import keypoint_shape

_SLACK = 0.1  # by which a keypoint may leave its box, as a share of the box's side
_LEAST_SPREAD = 0.6  # of the box's sides; an outline's points seldom fit so well by chance


def read(files: Sequence[LabelFile], options: Options, problems: list[str]) -> Parsed | None:
    shape = None if options.results else keypoint_shape(files[0].file, options)
    rows: list[list[float]] = []

    def word(line: Line, values: list[float]) -> Word:
        if shape and len(values) != 4 + math.prod(shape):
            raise line.error(
                f"expected a class, a box and {math.prod(shape)} numbers, as kpt_shape is {shape}"
            )
        has_score = options.results and not _could_be_pose(values)
        score = values.pop() if has_score and len(values) > 4 else None
        rows.append(values)
        return box_word(line, values[:4], score)

    parsed = read_lines_with(word, files, options, problems)
    if shape or options.format == "yolo-pose":
        parsed.is_certain = True
        return parsed
    # Without data.yaml, only the numbers tell these from outlines.
    if len({len(values) for values in rows}) != 1:
        return None
    parsed.is_certain = all(map(_has_visibility_flags, rows))
    question = "are the numbers after the box the keypoints of a pose, or is each line an outline?"
    parsed.doubt = f"{first_labelled(parsed.images)}: {question}"
    return parsed if parsed.is_certain or all(map(_could_be_pose, rows)) else None


def _has_visibility_flags(values: list[float]) -> bool:
    flags = values[6::3]
    return (
        len(values) % 3 == 1
        and len(flags) > 0
        and set(flags) <= {0, 1, 2}
        and (len(flags) > 1 or flags == [2])
    )


def _could_be_pose(values: list[float]) -> bool:
    return _has_visibility_flags(values) or any(_fills_its_box(values, dimensions) for dimensions in (2, 3))


def _fills_its_box(values: list[float], dimensions: int) -> bool:
    """Return whether the numbers after the box, taken as keypoints, lie in it and reach across it."""
    if len(values) <= 4 or (len(values) - 4) % dimensions:
        return False
    centre = np.array(values[:2])
    size = np.array(values[2:4])
    points = np.reshape(values[4:], (-1, dimensions))[:, :2]
    points = points[points.any(axis=1)]  # one that is not visible is at (0, 0)
    if not len(points) or (np.abs(points - centre) > (0.5 + _SLACK) * size).any():
        return False
    return bool((np.ptp(points, axis=0) >= _LEAST_SPREAD * size).all())
