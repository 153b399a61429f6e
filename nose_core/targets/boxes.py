"""Reading boxes in the user's format, and writing them back in it."""

import numpy as np

from ..base.errors import NoseError
from ..base.sample import Size, describe
from .columns import Path, Value, describe_key
from .reading import Targets
from .rules import TargetRules
from .values import MOST_NORMALIZED, TINY_IMAGE, to_floats

_TO_CORNERS = {
    "xyxy": np.eye(4),
    "xywh": np.array([[1, 0, 1, 0], [0, 1, 0, 1], [0, 0, 1, 0], [0, 0, 0, 1]]),
    "cxcywh": np.array([[1, 0, 1, 0], [0, 1, 0, 1], [-0.5, 0, 0.5, 0], [0, -0.5, 0, 0.5]]),
}
_FROM_CORNERS = {name: np.linalg.inv(matrix) for name, matrix in _TO_CORNERS.items()}


def read_boxes(boxes: Value, size: Size, rules: TargetRules, name: str) -> np.ndarray:
    """Return one image's boxes as M×4 left, top, right and bottom, in pixels.

    `size` is the image's width and height, `rules` has the user's box format, and `name` is what an error
    calls the boxes.
    """
    values = to_floats(boxes, name)
    if not values.size:
        return np.zeros((0, 4))
    box_format = _format_of(boxes, rules)
    if values.shape[1:] != (4,) or box_format not in _TO_CORNERS:
        raise NoseError(
            f"{name} must be M×4 upright boxes, not {describe(boxes)}; give turned ones as polygons"
        )
    if _are_normalized(boxes, rules):
        if values.max() > MOST_NORMALIZED:
            raise NoseError(
                f"{name} reach {values.max():g}, so they are in pixels; leave out normalized_boxes"
            )
        values = values * np.tile(size, 2)
    return values if box_format == "xyxy" else values @ _TO_CORNERS[box_format]


def write_boxes(corners: np.ndarray, original: Value, size: Size, rules: TargetRules) -> np.ndarray:
    """Convert M×4 left, top, right and bottom, in pixels, back to the format of the `original` boxes.

    `rules` has the user's box format. Normalised boxes are divided by `size`, the new image's.
    """
    box_format = _format_of(original, rules)
    values = corners if box_format == "xyxy" else corners @ _FROM_CORNERS[box_format]
    return values / np.tile(size, 2) if _are_normalized(original, rules) else values


def read_all_boxes(targets: Targets, key: Path) -> np.ndarray:
    """Return the boxes under `key`, of all the images together, as M×4 left, top, right and bottom.

    They are in pixels. Boxes that cannot be in the format that the user stated are refused.
    """
    column = targets.columns[key]
    each = [
        read_boxes(own, size, targets.rules, describe_key(key, row))
        for row, (own, size) in enumerate(zip(column, targets.sizes, strict=True))
    ]
    boxes = np.concatenate(each)
    rows = np.arange(len(each)).repeat([len(own) for own in each])
    sizes = np.array(targets.sizes)[rows]
    starts = boxes[:, :2]
    ends = boxes[:, 2:]

    upright = np.isfinite(boxes).all(axis=1) & (ends >= starts).all(axis=1)
    if not upright.all():
        wrong = int(upright.argmin())
        raise NoseError(
            f"{describe_key(key, rows[wrong])} has the corners {boxes[wrong].tolist()}, "
            "which are not left, top, "
            'right and bottom; pass box_format="xywh" or "cxcywh" if that is their format'
        )

    has_area = (ends > starts).all(axis=1)
    if has_area.any() and boxes.max() <= MOST_NORMALIZED and sizes.min() > TINY_IMAGE:
        raise NoseError(
            f"{describe_key(key)} must be in pixels, but all lie from 0 to 1; pass normalized_boxes=True"
        )

    outside = has_area & ((starts >= sizes) | (ends <= 0)).any(axis=1)
    if outside.any():
        wrong = int(outside.argmax())
        width, height = sizes[wrong]
        raise NoseError(
            f"{describe_key(key, rows[wrong])} has a box at {boxes[wrong].tolist()}, "
            "wholly outside the image, "
            f"which is {width} wide and {height} high. If the image was resized, scale its boxes too; "
            "otherwise clip them to it"
        )
    return boxes


def _format_of(boxes: Value, rules: TargetRules) -> str:
    """Return the boxes' format, such as "xywh": their own if torchvision's, or else the user's setting."""
    return boxes.format.name.lower() if _is_torchvisions(boxes) else rules.box_format


def _are_normalized(boxes: Value, rules: TargetRules) -> bool:
    """Return whether the user says that boxes run from 0 to 1. torchvision's are in pixels regardless."""
    return rules.normalized_boxes and not _is_torchvisions(boxes)


def _is_torchvisions(boxes: Value) -> bool:
    """Return whether these are `BoundingBoxes`, which state their own format and are always in pixels."""
    return hasattr(boxes, "canvas_size")
