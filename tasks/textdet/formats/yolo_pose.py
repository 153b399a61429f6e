"""YOLO's pose labels: a class, a box, and then keypoints. The box is read, and the keypoints are not."""

import math
from collections.abc import Sequence

import numpy as np
import shapely

from nose_core.base.lines import Line

from .reader import LabelFile, Parsed, ReadOptions, first_labelled_place
from .words import Word
from .yolo import BOX_VALUES, read_yolo_lines, word_from_box
from .yolo_files import find_keypoint_shape

# Both are shares of a box's side.
_MAX_OVERHANG = 0.1  # How far a keypoint may leave its box.
_MIN_SPREAD = 0.6  # Keypoints that span this much fill their box, as an outline's points seldom do by chance.

_VISIBILITY_FLAGS = {0, 1, 2}
_VISIBLE = 2


def read(files: Sequence[LabelFile], options: ReadOptions, problems: list[str]) -> Parsed | None:
    """Read the boxes of pose labels, or return None if the lines are more likely to be YOLO's outlines."""
    shape = None if options.results else find_keypoint_shape(files[0].file, options)
    rows: list[list[float]] = []  # Each line's box and keypoints.

    def parse_word(line: Line, values: list[float]) -> Word:
        if shape and len(values) != BOX_VALUES + math.prod(shape):
            raise line.error(
                f"expected a class, a box and {math.prod(shape)} numbers, as kpt_shape is {shape}"
            )
        score = values.pop() if options.results and _ends_in_score(values) else None
        rows.append(values)
        return word_from_box(line, values[:BOX_VALUES], score)

    parsed = read_yolo_lines(files, parse_word, options, problems)
    if shape or options.format == "yolo-pose":
        parsed.is_certain = True
        return parsed

    # Without data.yaml, only the numbers tell these from outlines. Poses all have the same length.
    if len({len(values) for values in rows}) != 1:
        return None
    parsed.is_certain = all(_has_visibility_flags(values) for values in rows)
    if not parsed.is_certain and not _could_be_poses(rows):
        return None
    parsed.question = (
        f"{first_labelled_place(parsed.images)}: "
        "are the numbers after the box the keypoints of a pose, or is each line an outline?"
    )
    return parsed


def _ends_in_score(values: list[float]) -> bool:
    """Return whether a result's last number is a confidence, as the line is no whole pose with it."""
    return len(values) > BOX_VALUES and not _has_visibility_flags(values) and not _could_be_poses([values])


def _has_visibility_flags(values: list[float]) -> bool:
    """Return whether the numbers after the box are triples of x, y and a visibility flag."""
    keypoints = values[BOX_VALUES:]
    if not keypoints or len(keypoints) % 3:
        return False
    flags = keypoints[2::3]
    if len(flags) == 1:  # A lone 0 or 1 could be a coordinate or a confidence.
        return flags[0] == _VISIBLE
    return set(flags) <= _VISIBILITY_FLAGS


def _could_be_poses(rows: list[list[float]]) -> bool:
    """Return whether the keypoints all lie in their boxes, and some line is unlikely to be an outline."""
    keypoint_values = len(rows[0]) - BOX_VALUES
    if keypoint_values <= 0:
        return False
    for values_per_keypoint in (2, 3):
        if keypoint_values % values_per_keypoint:
            continue
        poses = [_keypoint_offsets(values, values_per_keypoint) for values in rows]
        if all(np.abs(offsets).max(initial=0) <= 0.5 + _MAX_OVERHANG for offsets in poses):
            return any(map(_fills_its_box, poses)) or not all(map(_is_valid_outline, rows))
    return False


def _keypoint_offsets(values: list[float], values_per_keypoint: int) -> np.ndarray:
    """Return the visible keypoints' offsets from the box's centre, in shares of its sides."""
    centre = values[:2]
    sides = np.maximum(values[2:BOX_VALUES], 1e-9)
    points = np.reshape(values[BOX_VALUES:], (-1, values_per_keypoint))[:, :2]
    visible = points[points.any(axis=1)]  # The others are at (0, 0).
    return (visible - centre) / sides


def _fills_its_box(offsets: np.ndarray) -> bool:
    return len(offsets) > 0 and np.ptp(offsets, axis=0).min() >= _MIN_SPREAD


def _is_valid_outline(values: list[float]) -> bool:
    """Return whether all the numbers, read as points, make a polygon that does not cross itself."""
    return len(values) % 2 == 0 and bool(shapely.polygons(np.reshape(values, (-1, 2))).is_valid)
