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
    """Read the boxes in a YOLO pose file for each image, and pass over the keypoints after them.

    Return None if the lines are more likely to be YOLO's outlines. Otherwise the result says whether poses
    are certain, and what to ask the user if outlines fit too. A faulty file adds a message to `problems`.
    """
    shape = None if options.results else find_keypoint_shape(files[0].file, options)
    rows: list[list[float]] = []  # Each line's box and keypoints.

    def parse_word(line: Line, values: list[float]) -> Word:
        """Return the word for the box that starts `values`, the numbers after a line's class.

        Check their count against `shape`, data.yaml's `kpt_shape`, if there is one. The box and keypoints are
        also added to `rows`, which later tell poses from outlines.
        """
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
    """Return whether a detection's last number is a confidence, and not part of a keypoint.

    `values` are the numbers after the line's class. They end in one if they are no box and whole keypoints.
    """
    return len(values) > BOX_VALUES and not _has_visibility_flags(values) and not _could_be_poses([values])


def _has_visibility_flags(values: list[float]) -> bool:
    """Return whether `values`, a box and then keypoints, has keypoints of x, y and a visibility flag."""
    keypoints = values[BOX_VALUES:]
    if not keypoints or len(keypoints) % 3:
        return False
    flags = keypoints[2::3]
    if len(flags) == 1:  # A lone 0 or 1 could be a coordinate or a confidence.
        return flags[0] == _VISIBLE
    return set(flags) <= _VISIBILITY_FLAGS


def _could_be_poses(rows: list[list[float]]) -> bool:
    """Return whether YOLO's lines can be a box and keypoints each, rather than a polygon's outline.

    Each row has the numbers after a line's class. The keypoints must all lie in their boxes, and some line
    must be unlikely as an outline: its keypoints fill its box, or its numbers make no valid polygon.
    """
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
    """Return the visible keypoints' K×2 offsets from their box's centre, in shares of its sides.

    `values` is the box's centre x and y, width and height, and then the keypoints, each starting with x, y.
    """
    centre = values[:2]
    sides = np.maximum(values[2:BOX_VALUES], 1e-9)
    points = np.reshape(values[BOX_VALUES:], (-1, values_per_keypoint))[:, :2]
    visible = points[points.any(axis=1)]  # The others are at (0, 0).
    return (visible - centre) / sides


def _fills_its_box(offsets: np.ndarray) -> bool:
    """Return whether keypoints, as K×2 offsets in shares of their box's sides, span most of both sides."""
    return len(offsets) > 0 and np.ptp(offsets, axis=0).min() >= _MIN_SPREAD


def _is_valid_outline(values: list[float]) -> bool:
    """Return whether all the numbers, read as points, make a polygon that does not cross itself."""
    return len(values) % 2 == 0 and bool(shapely.polygons(np.reshape(values, (-1, 2))).is_valid)
