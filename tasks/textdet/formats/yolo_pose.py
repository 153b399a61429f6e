"""YOLO's pose labels: a class, a box, and then keypoints. The box is read, and the keypoints are not."""

import math
from collections.abc import Sequence

import numpy as np
import shapely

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
        has_score = options.results and not (_has_visibility_flags(values) or _could_be_poses([values]))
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
    return parsed if parsed.is_certain or _could_be_poses(rows) else None


def _has_visibility_flags(values: list[float]) -> bool:
    flags = values[6::3]
    return (
        len(values) % 3 == 1
        and len(flags) > 0
        and set(flags) <= {0, 1, 2}
        and (len(flags) > 1 or flags == [2])
    )


def _could_be_poses(rows: list[list[float]]) -> bool:
    """Return whether the keypoints all lie in their boxes, and some line is unlikely to be an outline."""
    for dimensions in (2, 3):
        if len(rows[0]) <= 4 or (len(rows[0]) - 4) % dimensions:
            continue
        shares = [_shares_of_the_box(values, dimensions) for values in rows]
        if all(np.abs(points).max(initial=0) <= 0.5 + _SLACK for points in shares):
            fills_a_box = any(
                len(points) and np.ptp(points, axis=0).min() >= _LEAST_SPREAD for points in shares
            )
            return fills_a_box or not all(map(_is_an_outline, rows))
    return False


def _shares_of_the_box(values: list[float], dimensions: int) -> np.ndarray:
    """Return the visible keypoints from the box's centre, in shares of its sides."""
    points = np.reshape(values[4:], (-1, dimensions))[:, :2]
    visible = points[points.any(axis=1)]  # the others are at (0, 0)
    return (visible - values[:2]) / np.maximum(values[2:4], 1e-9)


def _is_an_outline(values: list[float]) -> bool:
    return len(values) % 2 == 0 and bool(shapely.polygons(np.reshape(values, (-1, 2))).is_valid)
