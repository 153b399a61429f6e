"""Fields that only restate the geometry, which are worked out again so that they do not go stale."""

import math

import numpy as np
import torch

from ..base.errors import NoseError
from .columns import Column, Columns, Path, Value, describe_key, name_of, shape_of
from .keypoints import visible_counts
from .kinds import Kind
from .pieces import Pieces


def derived_columns(pieces: Pieces, moved: Columns) -> Columns:
    """Return the new `num_keypoints`, and the `size` that DETR keeps beside `orig_size`."""
    targets = pieces.targets
    names = {name_of(key) for key in targets.columns}
    keypoints = targets.keys(Kind.KEYPOINTS, Kind.POINTS)
    columns = {}
    for key, given in targets.columns.items():
        if name_of(key) not in ("num_keypoints", "size") or targets.rules.role_of(key) == "keep":
            continue
        column = moved.get(key, given)
        if name_of(key) == "num_keypoints" and keypoints and _have_visibility(moved[keypoints[0]]):
            columns[key] = _recounted(key, column, moved[keypoints[0]])
        if name_of(key) == "size" and "orig_size" in names and shape_of(column) == (len(targets.sizes), 2):
            columns[key] = _column_like(column, [np.array(pieces.size[::-1])] * len(targets.sizes))
    return columns


def _recounted(key: Path, column: Column, keypoints: Column) -> Column:
    """Count each object's visible keypoints, in the types that `column` holds its counts in."""
    counts = [visible_counts(points) for points in keypoints]
    if [np.size(own) for own in counts] != [math.prod(shape_of(own)) for own in column]:
        raise NoseError(f"{describe_key(key)} must have a number for each object that has keypoints")
    return _column_like(column, counts)


def _have_visibility(column: Column) -> bool:
    return all(points.shape[-1] == 3 for points in column)


def _column_like(column: Column, values: list[np.ndarray]) -> Column:
    """Return a value for each image, in the types that `column` holds its own in."""
    if isinstance(column, list | tuple):
        return [_value_like(original, value) for original, value in zip(column, values, strict=True)]
    return _value_like(column, np.stack(values))


def _value_like(original: Value, value: np.ndarray) -> Value:
    value = np.reshape(value, shape_of(original))
    if torch.is_tensor(original):
        return torch.as_tensor(value).to(original)
    return value.astype(original.dtype) if isinstance(original, np.ndarray) else value.tolist()
