"""Fields that only restate the geometry, which are worked out again so that they do not go stale."""

import math

import numpy as np
import torch

from ..base.devices import upload
from ..base.errors import NoseError
from .columns import Column, Columns, Path, Value, describe_key, name_of, shape_of
from .keypoints import visible_counts
from .kinds import Kind
from .pieces import Pieces

_DERIVED = ("num_keypoints", "size")


def derived_columns(pieces: Pieces, moved: Columns) -> Columns:
    """Recompute the targets that only restate the geometry, after a batch has been augmented.

    Those are COCO's `num_keypoints`, and the `size` that DETR keeps beside `orig_size`.

    Args:
        pieces: The augmented batch's layout, which has the original targets and the new image size.
        moved: The targets that have already been moved, by key.

    Returns:
        By key, each image's new value.
    """
    targets = pieces.targets
    names = {name_of(key) for key in targets.columns}
    if names.isdisjoint(_DERIVED):
        return {}
    keypoints = targets.keys(Kind.KEYPOINTS, Kind.POINTS)
    columns = {}
    for key, given in targets.columns.items():
        if name_of(key) not in _DERIVED or targets.rules.role_of(key) == "keep":
            continue
        column = moved.get(key, given)
        if name_of(key) == "num_keypoints" and keypoints and _have_visibility(moved[keypoints[0]]):
            columns[key] = _recounted(key, column, moved[keypoints[0]])
        if name_of(key) == "size" and "orig_size" in names and shape_of(column) == (len(targets.sizes), 2):
            columns[key] = _column_like(column, [np.array(pieces.size[::-1])] * len(targets.sizes))
    return columns


def _recounted(key: Path, column: Column, keypoints: Column) -> Column:
    """Count each object's visible keypoints again, after augmenting.

    `column` has each image's old counts, whose types the result takes, and `key` names it in an error.
    """
    counts = [visible_counts(points) for points in keypoints]
    if [np.size(own) for own in counts] != [math.prod(shape_of(own)) for own in column]:
        raise NoseError(f"{describe_key(key)} must have a number for each object that has keypoints")
    return _column_like(column, counts)


def _have_visibility(column: Column) -> bool:
    """Return whether every image's keypoints have a third value, their visibility, after x and y."""
    return all(points.shape[-1] == 3 for points in column)


def _column_like(column: Column, values: list[np.ndarray]) -> Column:
    """Convert new values, one for each image, to the form of the old `column`: a list or one array."""
    if isinstance(column, list | tuple):
        return [_value_like(original, value) for original, value in zip(column, values, strict=True)]
    return _value_like(column, np.stack(values))


def _value_like(original: Value, value: np.ndarray) -> Value:
    """Give a new value the original's shape and type: a tensor, an array, or plain Python."""
    value = np.reshape(value, shape_of(original))
    if torch.is_tensor(original):
        return upload(torch.as_tensor(value, dtype=original.dtype), original.device)
    return value.astype(original.dtype) if isinstance(original, np.ndarray) else value.tolist()
