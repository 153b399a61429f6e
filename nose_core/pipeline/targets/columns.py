"""Targets in any structure of dicts, as columns: under each path of keys, a value for each image."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

from PIL import Image

Path = tuple[Hashable, ...]


def columns_of(given: Any, count: int, path: Path = ()) -> dict[Path, Any]:
    """From a dict with a value for each image under each key, or a list with a dict for each image."""
    if isinstance(given, Mapping):
        branches = dict(given)
    elif are_dicts(given) and len(given) == count:
        branches = by_key(given)
    else:
        return {path: given}
    return {
        inner: column
        for key in branches
        for inner, column in columns_of(branches[key], count, (*path, key)).items()
    }


def by_key(rows: Sequence[Mapping[Any, Any]]) -> dict[Any, list[Any]]:
    """From a dict for each image. One that lacks a key has None there."""
    keys = dict.fromkeys(key for row in rows for key in row)
    return {key: [row.get(key) for row in rows] for key in keys}


def with_column(given: Any, path: Path, column: Any) -> Any:
    """A copy of the structure, with this column in place of its own."""
    if not path:
        return column
    key, rest = path[0], path[1:]
    if isinstance(given, Mapping):
        return {**given, key: with_column(given[key], rest, column)}
    values = with_column([each.get(key) for each in given], rest, column)
    return [{**each, key: value} for each, value in zip(given, values, strict=True)]


def are_dicts(values: Any) -> bool:
    return (
        isinstance(values, list | tuple)
        and bool(values)
        and all(isinstance(each, Mapping) for each in values)
    )


def name_of(key: Hashable) -> str:
    return str(key) if not isinstance(key, tuple) else name_of(key[-1]) if key else "targets"


def label(key: Hashable, row: int | None = None) -> str:
    """For messages."""
    name = f"the target at position {name_of(key)}" if name_of(key).isdigit() else repr(name_of(key))
    return name if row is None else f"{name} of image {row}"


def length_of(value: Any) -> int | None:
    return len(value) if isinstance(value, list | tuple) or getattr(value, "ndim", 0) > 0 else None


def shape_of(value: Any) -> tuple[int, ...]:
    if isinstance(value, Image.Image):
        return value.size[::-1]
    if isinstance(value, list | tuple):
        return (len(value), *(shape_of(value[0]) if value else ()))
    return tuple(getattr(value, "shape", ()))
