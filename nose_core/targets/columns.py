"""Targets in any structure of dicts, as columns: under each path of keys, a value for each image."""

from collections.abc import Hashable, Mapping, Sequence
from itertools import chain
from typing import Any, TypeVar

import numpy as np
from PIL import Image

Path = tuple[Hashable, ...]
# A target as the user holds it: a tensor, an array, a PIL image, a scalar, or lists and dicts of those.
Value = Any
Column = Value  # a `Value` for each image of a batch
Columns = dict[Path, Column]

LISTS = (list, tuple)
Sliceable = TypeVar("Sliceable", np.ndarray, list[np.ndarray])


def columns_of(given: Value, count: int, path: Path = ()) -> Columns:
    """Flatten a batch's nested targets into columns: for each path of keys, all the images' values.

    Args:
        given: A dict of batched values, or a list with a dict for each image.
        count: The number of images.
        path: The keys that led to `given`, in a recursive call.
    """
    if isinstance(given, Mapping):
        branches = dict(given)
    elif are_dicts(given) and len(given) == count:
        branches = by_key(given)
    else:
        return {path: given}
    columns = {}
    for key, branch in branches.items():
        columns.update(columns_of(branch, count, (*path, key)))
    return columns


def by_key(rows: Sequence[Mapping[Hashable, Value]]) -> dict[Hashable, list[Value]]:
    """Turn a dict for each image into a list for each key. An image that lacks a key has None there."""
    keys = dict.fromkeys(chain.from_iterable(rows))
    return {key: [row.get(key) for row in rows] for key in keys}


def with_column(given: Value, path: Path, column: Column) -> Value:
    """Return a copy of a batch's nested targets, with `column` (a value for each image) at this path of keys.

    `given` is a dict of batched values, or a list with a dict for each image.
    """
    if not path:
        return column
    key = path[0]
    if isinstance(given, Mapping):
        return {**given, key: with_column(given.get(key), path[1:], column)}
    values = with_column([row.get(key) for row in given], path[1:], column)
    return [{**row, key: value} for row, value in zip(given, values, strict=True)]


def split(values: Sliceable, counts: Sequence[int]) -> list[Sliceable]:
    """Share out values, in order, into parts of these lengths."""
    parts = []
    start = 0
    for count in counts:
        parts.append(values[start : start + count])
        start += count
    return parts


def are_dicts(values: Value) -> bool:
    """Return whether this is a list of one or more dicts."""
    if not isinstance(values, LISTS) or not values or not isinstance(values[0], Mapping):
        return False
    return all(isinstance(value, Mapping) for value in values)


def name_of(key: Hashable) -> str:
    """Return a key's own name, which is the last part of a path."""
    if not isinstance(key, tuple):
        return str(key)
    return name_of(key[-1]) if key else "targets"


def describe_key(key: Hashable, row: int | None = None) -> str:
    """Return how an error refers to the target at this key or, given `row`, to that image's value of it."""
    name = name_of(key)
    quoted = f"the target at position {name}" if name.isdigit() else repr(name)
    return quoted if row is None else f"{quoted} of image {row}"


def length_of(value: Value) -> int | None:
    """Return the length of a list or an array, and None for anything else."""
    has_length = isinstance(value, LISTS) or getattr(value, "ndim", 0) > 0
    return len(value) if has_length else None


def shape_of(value: Value) -> tuple[int, ...]:
    """Return the shape of an array, of a PIL image, or of nested lists by their first entries."""
    if isinstance(value, Image.Image):
        return value.height, value.width
    if isinstance(value, LISTS):
        return (len(value), *shape_of(value[0])) if value else (0,)
    return tuple(getattr(value, "shape", ()))
